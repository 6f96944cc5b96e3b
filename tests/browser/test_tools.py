"""Search, Files, Your board and Chips: what they show belongs to what was asked."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from explorer.views.upload import UPLOAD_LIMIT
from sim import Attention, simulate
from sim.chips import dump_chip, preset
from sim.search.tune import tune
from tests.explorer.test_views import OVERWRITE

pytestmark = pytest.mark.browser


def time_of(config, chip="910B2"):
    return f"{simulate(config, chip).time_us:.2f} µs"


def field(tab, label):
    return tab.page.get_by_label(label, exact=True)


def expect_fields(tab, **values):
    for label, value in values.items():
        expect(field(tab, label)).to_have_value(str(value))


def expect_refusal(tab, label, cause):
    expect(field(tab, label)).to_have_attribute("aria-invalid", "true")
    expect(tab.page.locator(".fa-field", has=field(tab, label)).get_by_text(cause)).to_be_in_viewport()


def upload(tab, name, content):
    tab.page.locator("input[type=file]").last.set_input_files({"name": name, "mimeType": "", "buffer": content})


def saved(tab, button):
    with tab.page.expect_download() as download:
        tab.page.get_by_text(button, exact=True).click()
    return download.value.path().read_text()


def rows(tab):
    return tab.page.locator("tr[data-key]")


def tap(tab, chart, x, y):
    """Once the chart is laid out and stays where it is, and too long after the last tap to make a double one."""
    tab.settle()
    tab.until(chart, "((view) => view?.frame.bbox.width > 100 && view.has_finished())(Bokeh.index.find_one(model))")
    place = None
    while place != (place := tab.point(chart, x, y)):
        tab.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    tab.page.mouse.click(*place)


def test_a_map_loads_its_cells_and_goes_with_its_shape(tab, app):
    tab.open(app)
    tab.show("Search")
    tab.enter("Across: values", "2, many")
    expect_refusal(tab, "Across: values", "QK_PRELOAD must be a whole number")
    field(tab, "Across: values").fill("2, 3")
    tab.click("Map")
    tab.until("map", "model.get_length() === 10")
    for _ in range(2):
        tap(tab, "SweepMap", 1, 3)
        expect_fields(tab, QK_PRELOAD=3, CV_FIFO_SIZE=16)
        tab.enter("QK_PRELOAD", 4)
        expect(tab.page).to_have_url(f"{app}?cv_fifo_size=16&tab=search")
    tab.enter("S1", 2048)
    expect(tab.page.get_by_text("The map was for other settings")).to_be_visible()
    expect(tab.page.locator(".bk-Figure:visible")).to_have_count(0)


def test_the_winning_point_and_a_row_load_themselves(tab, app):
    tuning = tune(Attention(s0=64, s1=256, head_size=64), "910B2")
    tab.open(f"{app}?s0=64&s1=256&head_size=64")
    tab.show("Search")
    tab.click("Tune this shape")

    def expect_loaded(found):
        expect_fields(tab, **{Attention.constants()[name].label: value for name, value in found.constants.items()})
        expect(tab.page.locator(".fa-time")).to_have_text(time_of(found.config))

    expect(tab.page.get_by_role("button", name="Load the winner")).to_be_in_viewport()
    expect(tab.page.get_by_text("The others fell out")).to_be_hidden()
    rows(tab).last.click()
    expect_loaded([each for each in tuning.best if each is not tuning.recommended][-1])
    tap(tab, "Scatter", tuning.recommended.workspace_bytes / 1024, tuning.recommended.time_us)
    expect_loaded(tuning.recommended)
    field(tab, "Chip").select_option("910B4")
    expect(rows(tab)).to_have_count(0)


@pytest.mark.thorough
def test_save_writes_what_was_just_typed_or_says_why_not(tab, app):
    tab.open(app)
    tab.show("Files")
    field(tab, "S1").fill("4096")
    assert json.loads(saved(tab, "Save configuration"))["config"]["s1"] == 4096
    field(tab, "S1").fill("8192")
    assert time_of(Attention(s1=8192)) in saved(tab, "Save report")

    field(tab, "TILE_S1").fill("100")
    tab.page.get_by_text("Save Chrome trace", exact=True).click()
    refusal = tab.page.get_by_text("a rejected configuration has no timeline")
    expect(refusal).to_be_in_viewport()
    field(tab, "TILE_S1").fill("512")
    assert json.loads(saved(tab, "Save Chrome trace"))["traceEvents"]
    expect(refusal).to_have_count(0)


def test_cases_take_their_own_defaults_and_follow_the_chip(tab, app):
    paste, lines = "Or paste case strings or LaunchTFA<…> lines", "128,128,2048,128\n128,256,4096,128"
    tab.open(f"{app}?cv_fifo_size=6")
    tab.show("Files")
    tab.enter(paste, "1,2")
    expect_refusal(tab, paste, "line 1")
    tab.enter(paste, lines)
    expect_fields(tab, S1=2048, CV_FIFO_SIZE=8)
    rows(tab).nth(1).click()
    expect_fields(tab, S1=4096)
    field(tab, paste).press("Enter")
    expect_fields(tab, S1=2048)
    field(tab, "Chip").select_option("910B4")
    expect(rows(tab).nth(1)).to_contain_text(time_of(Attention(s0=256, s1=4096), "910B4"))

    upload(tab, "two.csv", b"s1,chip\n512,\n1024,910B1\n")
    for number, chip in ((1, "910B1"), (0, "910B4")):  # the first names none
        expect(rows(tab).nth(number)).to_contain_text(chip)
        rows(tab).nth(number).click()
        expect_fields(tab, Chip=chip)

    upload(tab, "large.csv", b"0" * (UPLOAD_LIMIT + 2**20))
    expect(tab.page.get_by_text("the upload limit is")).to_be_in_viewport()
    upload(tab, "plain.csv", b"s1\n512\n")
    expect(tab.page.get_by_text("taken from the sidebar")).to_contain_text("CV_FIFO_SIZE = 8")
    expect(tab.page.locator(".fa-message")).to_have_count(0)


def test_a_fit_stays_while_it_is_used_and_goes_with_its_chip(tab, app):
    times = "".join(f"run,{s1},{1.2 * simulate(Attention(s1=s1), '910B3').time_us}\n" for s1 in (512, 1024, 2048, 4096))
    tab.open(f"{app}?chip=910B3")
    tab.show("Your board")
    upload(tab, "board.csv", f"name,s1,time_us\n{times}".encode())
    expect(tab.page.locator("tr", has_text="S1 = 2048")).to_contain_text("run")
    tab.click("Fit the chip to them")
    tab.click("Use the fitted chip")
    expect(tab.page.get_by_text("predicted for 910B3-fitted")).to_be_visible()
    expect(tab.page.get_by_text("Fit: 910B3-fitted, in use")).to_be_visible()
    tab.show("Chips")
    tab.enter("Clock (MHz)", 900)
    expect(rows(tab).last).to_contain_text(re.compile("910B3-fitted edited.*unvalidated"))
    expect(rows(tab).nth(-2)).to_contain_text(re.compile(r"910B3-fitted\d.*extrapolated"))
    tab.show("Your board")
    expect(tab.page.get_by_text("predicted for 910B3-fitted edited")).to_be_visible()
    expect(tab.page.get_by_text("Save the fitted chip")).to_be_hidden()


def test_chips_load_from_a_row_or_a_file_and_mark_a_refused_figure(tab, app):
    tab.open(app)
    tab.show("Chips")
    tab.enter("S1", 2048)
    expect(rows(tab).nth(3)).to_contain_text(time_of(Attention(s1=2048), "910B4"))
    rows(tab).nth(3).click()
    expect_fields(tab, Chip="910B4")
    tab.enter("Launch cost (µs)", "soon")
    expect_refusal(tab, "Launch cost (µs)", "must be a number")
    upload(tab, "slow.toml", dump_chip(preset("910B4").edited({"mhz": 900})).encode())
    expect(rows(tab).last).to_contain_text("910B4 from slow")
    expect(field(tab, "Clock (MHz)")).to_have_value("900")
    expect(tab.page.locator(".fa-message")).to_have_count(0)


def test_numerics_starts_with_where_the_run_departs_and_follows_the_choice(tab, app):
    tab.open(f"{app}?{urlencode(OVERWRITE.changes_from(Attention()))}&tab=numerics")
    expect(tab.page.get_by_text("The run departs from fp64 in block 0, at tile")).to_be_in_viewport()
    tab.open(f"{app}?kernel=layer&heads=3&s1=512&groups=1&item=1&tab=numerics")
    expect(tab.page.get_by_text("The chosen item 1 of block 0 agrees with fp64")).to_be_in_viewport()
