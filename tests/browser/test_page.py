import json
import re

import pytest
from playwright.sync_api import expect

from explorer.views.upload import UPLOAD_LIMIT
from sim import Attention, Matmul, simulate
from sim.offers.facts import Facts

pytestmark = pytest.mark.browser


def expect_time(tab, config, chip="910B2"):
    expect(tab.page.locator(".fa-time")).to_have_text(f"{simulate(config, chip).time_us:.2f} µs")


def upload(tab, name, content):
    tab.page.locator("input[type=file]").last.set_input_files({"name": name, "mimeType": "", "buffer": content})


def saved(tab, button):
    with tab.page.expect_download() as download:
        tab.page.get_by_text(button, exact=True).click()
    return download.value.path().read_bytes()


def test_changing_the_tile_changes_the_time_and_the_charts(tab, app):
    tab.open(app)
    expect_time(tab, Attention())
    tab.until("work", "Math.max(...model.data.tile) === 3")
    figure, fifo, traffic = (
        tab.model("Gantt", "model.id"),
        *(tab.model(n, "[...model.data.end]") for n in ("fifo", "traffic")),
    )
    tab.enter("TILE_S1", 512)
    expect_time(tab, Attention(tile_s1=512))
    tab.until("work", "Math.max(...model.data.tile) === 1")
    tab.until("fifo", f"model.data.end.at(-1) !== {fifo[-1]}")
    tab.until("traffic", f"model.data.end.at(-1) !== {traffic[-1]}")
    assert tab.model("Gantt", "model.id") == figure

    for bad, cause in (("0", "at least 1"), ("<b>x", "whole number, not '<b>x'")):
        tab.enter("S1", bad)
        expect(tab.page.locator(".fa-message")).to_contain_text(cause)
    tab.enter("S1", 2048)
    tab.page.get_by_label("CAUSAL_MASK").check()
    expect_time(tab, Attention(tile_s1=512, s1=2048, causal_mask=True))
    expect(tab.page.locator(".fa-message")).to_have_count(0)


def test_a_deadlock_is_explained_and_fixed_in_one_click(tab, app):
    tab.open(app)
    tab.click("Deadlock")
    expect(tab.page.locator(".fa-verdict")).to_have_text("deadlock")
    expect(tab.page.locator(".fa-finding").first).to_contain_text(re.compile(r"cube waits .* tile 16 .* flag 1"))
    tab.until("marks", "model.data.text.some((text) => text.includes('flag 3'))")
    tab.click("Fix: QK_PRELOAD = 7")
    expect(tab.page.locator(".fa-verdict")).to_have_text("ok")
    expect(tab.page.get_by_label("QK_PRELOAD", exact=True)).to_have_value("7")


def test_a_click_inspects_a_bar_and_the_critical_path_is_marked(tab, app):
    tab.open(app)
    tab.until("work", "model.get_length() > 0")
    lanes, begins, ends = (tab.model("work", f"[...model.data.{name}]") for name in ("lane", "begin", "end"))
    first_mmad = lanes.index(2)
    tab.page.mouse.click(*tab.point("Gantt", (begins[first_mmad] + ends[first_mmad]) / 2, 2))
    inspector = tab.page.locator(".fa-inspector")
    for text in ("mmad L0C@0:128x128", "QK of tile 0 on cube.M", "65,536 bytes", "event MTE1→M 0"):
        expect(inspector).to_contain_text(text)
    tab.until("arrows", "model.get_length() === 3")
    tab.page.get_by_label("Critical path").check()
    tab.until("critical", "model.get_length() > 10")


def test_zooming_loads_single_instructions_and_a_change_keeps_the_zoom(tab, app):
    tab.open(f"{app}?s1=32768")
    tab.until("work", "Math.max(...model.data.count) > 1")
    tab.page.locator(".bk-Figure").first.wait_for()
    tab.page.mouse.move(*tab.point("Gantt", 100, 5))
    while tab.model("time", "model.end - model.start") > 8:
        tab.page.mouse.wheel(0, -400)
        tab.page.wait_for_timeout(50)
    tab.until("work", "model.get_length() > 20 && Math.max(...model.data.count) === 1")
    zoom = tab.model("time", "[model.start, model.end]")
    tab.enter("QK_PRELOAD", 2)
    expect_time(tab, Attention(s1=32768, qk_preload=2))
    assert tab.model("time", "[model.start, model.end]") == zoom


@pytest.mark.thorough
def test_a_link_carries_the_baseline_to_a_tab_that_shares_nothing(new_tab, app):
    first, second = new_tab(), new_tab()
    first.open(f"{app}?s1=abc&s0=256")
    expect(first.page.locator(".fa-message")).to_contain_text("s1 must be a whole number")
    expect_time(first, Attention(s0=256))
    first.click("Pin as baseline")
    first.show("Compare")
    first.enter("TILE_S1", 128)
    expect(first.page.locator(".fa-columns")).to_contain_text("TILE_S1256128")
    expect(first.page.locator(".fa-columns")).to_contain_text("largest error")
    expect(first.page).to_have_url(re.compile(r"tile_s1=128.*baseline\.s0=256"))

    second.open(first.page.url)
    second.show("Compare")
    expect(second.page.locator(".fa-columns")).to_contain_text("TILE_S1256128")
    second.enter("S1", 4096)
    expect_time(second, Attention(s0=256, s1=4096, tile_s1=128))
    expect_time(first, Attention(s0=256, tile_s1=128))


@pytest.mark.thorough
def test_every_view_draws_in_the_dark_theme_and_clicks_load(tab, app):
    tab.open(f"{app}?s0=512&causal_mask=1")
    tab.click("Dark")
    views = {"Stalls": "breakdown", "Buffers": "buffers", "Numerics": "series", "Chips": "chips", "Blocks": "blocks"}
    for name, source in views.items():
        tab.show(name)
        tab.until(source, "model.get_length() > 0")
    tab.settle()
    tab.page.mouse.click(*tab.point("Overview", tab.model("blocks", "model.data.end[1]") - 1, 1))
    expect(tab.page.get_by_label("Block (0–3)")).to_have_value("1")

    tab.show("Search")
    tab.click("Map")
    tab.until("map", "model.data.text.includes('preload too\\nsmall')")
    tab.settle()
    tab.page.mouse.click(*tab.point("SweepMap", 1, 3))
    expect_time(tab, Attention(s0=512, causal_mask=True, qk_preload=2, cv_fifo_size=16))


def test_files_go_in_and_out(tab, app):
    tab.open(f"{app}?s1=2048")
    tab.show("Files")
    configuration = saved(tab, "Save configuration")
    assert json.loads(saved(tab, "Save Chrome trace"))["traceEvents"]
    assert b'class="fa-verdict' in saved(tab, "Save report")
    upload(tab, "large.csv", b"0" * (UPLOAD_LIMIT + 2**20))
    expect(tab.page.locator(".fa-message")).to_contain_text("upload limit")
    upload(tab, "cases.csv", b"name;s1\r\n<i>first</i>;4096\r\nsecond;256\r\n")
    expect(tab.page.locator(".fa-table", has_text="<i>first</i>")).to_contain_text("wrong")
    expect_time(tab, Attention(s1=4096))
    upload(tab, "saved.json", configuration)
    expect_time(tab, Attention(s1=2048))

    tab.show("Your board")
    expect(tab.page.get_by_role("button", name="Fit the chip to them")).to_be_disabled()
    upload(tab, "board.csv", b"s1,time_us\n1024,21.5\n")
    expect(tab.page.locator(".fa-table", has_text="measured").last).to_contain_text("21.50 µs")


@pytest.mark.thorough
def test_the_matmul_has_the_same_views(tab, app):
    tab.open(app)
    tab.page.get_by_label("Kernel", exact=True).select_option(label=Facts.kind_for(Matmul).title)
    tab.page.get_by_label("epilogue", exact=True).select_option("gelu")
    expect_time(tab, Matmul(epilogue="gelu"))
    expect(tab.page.locator(".fa-shut")).to_have_css("height", "0px")
    tab.enter("cores", 4)  # folded away, but on the page
    expect(tab.page.locator(".fa-shut")).to_have_count(0)
    expect(tab.page).to_have_url(re.compile("cores=4"))
    tab.until("fifo", "model.get_length() > 0")
    tab.show("Blocks")
    tab.until("tiles", "model.get_length() > 0")
    tab.show("Numerics")
    expect(tab.page.locator(".fa-table", has_text="quant mode")).to_contain_text("F322BF16")


def test_a_field_marks_a_refusal_and_steps_by_key_and_by_button(tab, app):
    tab.open(app)
    s1 = tab.page.get_by_label("S1", exact=True)
    tab.enter("S1", "many")
    expect(s1).to_have_attribute("aria-invalid", "true")
    expect(tab.page.locator(".fa-field", has=s1).locator(".fa-message")).to_be_in_viewport()
    tab.page.get_by_label("QK_PRELOAD", exact=True).press("ArrowDown")
    expect_time(tab, Attention(qk_preload=3))
    expect(s1).to_have_value("1024")
    expect(s1).to_have_attribute("aria-invalid", "false")
    s1.press("ArrowUp")
    s1.press("ArrowUp")
    tab.page.locator(".fa-field", has=s1).get_by_title("Previous value").click()
    expect_time(tab, Attention(qk_preload=3, s1=2048))


def test_the_first_screen_holds_the_answer_and_the_inspector_covers_no_lane(tab, app):
    tab.open(f"{app}?s0=2048&s1=2048&causal_mask=1")
    expect(tab.page.locator(".fa-offer").first).to_be_in_viewport(ratio=1)
    tab.settle()
    box = "Bokeh.index.find_one(model).el.getBoundingClientRect().toJSON()"
    expect(tab.page.locator(".fa-warning")).to_be_in_viewport(ratio=1)
    expect(tab.page.locator(".fa-verdict")).to_be_in_viewport(ratio=1)
    assert tab.model("Gantt", box)["bottom"] <= 720
    assert "µs" in tab.model("Gantt", "model.below[0].visible && model.below[0].axis_label")

    lanes, begins, ends = (tab.model("idle", f"[...model.data.{name}]") for name in ("lane", "begin", "end"))
    longest = max((n for n, lane in enumerate(lanes) if lane == 0), key=lambda n: ends[n] - begins[n])
    tab.page.mouse.click(*tab.point("Gantt", (begins[longest] + ends[longest]) / 2, 0))
    inspector = tab.page.locator(".fa-inspector")
    expect(inspector).to_contain_text(re.compile("cube.MTE2 is idle.*data from P.*flag service", re.DOTALL))
    tab.settle()
    assert tab.model("Gantt", box)["right"] <= inspector.bounding_box()["x"]
    tab.click("Close")
    expect(inspector).to_have_count(0)


@pytest.mark.thorough
def test_the_zoom_is_bounded_and_starts_afresh_for_another_block_or_an_example(tab, app):
    def zoom(turn):
        tab.settle()
        tab.page.mouse.move(*tab.point("Gantt", tab.model("time", "0.8 * model.start + 0.2 * model.end"), 5))
        tab.page.mouse.wheel(0, turn)

    def open_example():
        tab.click("Causal imbalance")
        expect(tab.page.locator(".fa-tab[aria-selected=true]")).to_have_text("Blocks")
        tab.show("Timeline")

    whole, part = "model.start === model.reset_start && model.end === model.reset_end", "model.end < model.reset_end"
    tab.open(f"{app}?s0=512")
    tab.until("time", f"{whole} && model.end > 10")
    for reset in (lambda: zoom(2000), lambda: tab.enter("Block (0–3)", 1), open_example):
        zoom(-200)  # one turn out nearly doubles the span, so from here it would pass both ends
        tab.until("time", part)
        tab.settle()
        reset()
        tab.until("time", whole)
    for side in ("S1", "S0"):  # a longer run is shown whole too
        tab.enter(side, 8192)
    tab.until("time", f"{whole} && model.end > 50")
