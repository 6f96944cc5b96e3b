"""Search, Files, Your board and Chips."""

import asyncio

import pytest

from sim import Attention, Matmul, simulate
from sim.chips import dump_chip, preset
from sim.chips.chip import FITTED_TO_USER
from tests.board.test_subjects import HEADER, SCORE
from tests.explorer.page import Page

PASTE = "Or paste case strings or LaunchTFA<…> lines"
CHANGES = [{"config": Attention(s1=512)}, {"config": Matmul()}, {"chip": preset("910B4")}]


def time_of(config, chip="910B4"):
    return f"{simulate(config, chip).time_us:.2f} µs"


def times_on_opening(page, view, title):
    """Those of a table at once, and once its job is done."""

    def times():
        return [row["time"] for row in page.table(title)]

    async def steps():
        page.show(view)
        at_once = times()
        while "…" in times():
            await asyncio.sleep(0.01)
        return at_once, times()

    return asyncio.run(asyncio.wait_for(steps(), 60))


def luminance(colour):
    channels = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize("change", CHANGES)
def test_a_map_outlives_a_click_but_no_other_change(change):
    page = Page(Attention(), "search")
    page.click("Map")
    page.tap("map", 8)
    assert page.store.setup.config == Attention(qk_preload=2, cv_fifo_size=16)
    (cells,) = page.sources("map")
    page.store.load(**change)
    changed = page.store.setup
    cells.selected.indices = [8]  # a click that was on its way
    assert (page.sources("map"), page.sources("points"), page.store.setup) == ([], [], changed)


def test_every_cell_can_be_read():
    page = Page(Attention(s1=6144), "search")
    page.click("Map")
    cells = page.data("map")
    assert len(set(cells["colour"])) > 4
    for pair in zip(cells["colour"], cells["ink"], strict=True):
        dark, light = sorted(map(luminance, pair))
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_refused_map_is_forgotten_with_its_cause():
    page = Page(Attention(), "search")
    page.enter("Up", "qk_preload")
    page.click("Map")
    assert "two different constants" in page.text
    page.enter("Up", "tile_s1")
    assert "two different constants" not in page.text


def test_the_times_of_cases_are_dropped_while_their_view_is_closed():
    page = Page(Matmul(), "files")
    page.enter(PASTE, "LaunchTFA<128, 128, 2048, 128>\nLaunchTFA<128, 128, 512, 128>")
    assert page.store.setup.config == Attention(s1=2048)
    assert page.table("case")[1]["time"] == time_of(Attention(s1=512), "910B2")
    page.show("buffers").enter("Chip", "910B4")
    assert times_on_opening(page, "files", "case") == (["…"] * 2, [time_of(Attention(s1=s1)) for s1 in (2048, 512)])


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize("change", [*CHANGES, None])
def test_a_fit_outlives_its_use_but_no_other_change(change):
    page = Page(Attention(), "board", "910B3")
    rows = "".join(f"{s1},{1.2 * simulate(Attention(s1=s1), '910B3').time_us}\n" for s1 in (512, 1024, 2048))
    page.upload("Measurements", {"board.csv": f"s1,time_us\n{rows}"})
    page.click("Fit the chip to them")
    page.click("Use the fitted chip")
    assert (page.store.setup.chip.name, "Fit: 910B3-fitted, in use" in page.text) == ("910B3-fitted", True)
    if change:
        page.show("buffers").store.load(**change)
    else:
        page.upload("Measurements", {"other.csv": "no measurements"})
        assert not page.table("measured")
    assert "Fit: " not in page.show("board").text
    assert page.widget("Save the fitted chip") is None


def test_nothing_takes_the_name_or_the_evidence_of_a_fitted_chip():
    fitted = preset("910B3").edited({"launch_us": 9.5}, FITTED_TO_USER, name="mine")
    page = Page(Attention(), "chips", fitted)
    for mhz in (900, 800):
        page.enter("Clock (MHz)", mhz)
        assert (page.store.setup.chip.name, page.store.result.evidence) == ("mine edited", "unvalidated")
    page.enter("Clock (MHz)", fitted.mhz)
    assert (page.store.setup.chip, page.store.result.evidence) == (fitted, "extrapolated")
    page.upload("Load a .toml or a platform .ini", {"mine.toml": dump_chip(fitted.edited({"mhz": 700}))})
    assert (page.store.setup.chip.name, page.store.own_chips["mine"]) == ("mine (2)", fitted)


def test_the_chip_editor_folds_all_but_a_few_figures():
    page = Page(Attention(), "chips")
    assert page.widget("has_fma") is page.widget("l1_bytes (bytes)") is None
    page.enter("All other figures", True)
    page.enter("l1_bytes (bytes)", 2**20)
    assert page.store.setup.chip.l1_bytes == 2**20


def test_the_chips_keep_their_rows_but_not_their_times():
    page = Page(Attention(), "chips")
    page.click("910B4")
    assert page.store.setup.chip.name == "910B4"
    assert page.data("chips")["x"][3] == page.store.result.time_us
    page.show("buffers").enter("S1", 512)
    at_once, later = times_on_opening(page, "chips", "core groups")
    assert (at_once, later[3]) == (["…"] * 5, time_of(Attention(s1=512)))


def test_your_board_takes_the_kernel_from_the_file_and_picks_an_op():
    page = Page(Attention(), "board")
    page.upload("Measurements", {"board.csv": "m,n,k,time_us\n256,512,64,9\n"})
    assert [row["predicted"] for row in page.table("measured")] == [time_of(Matmul(m=256, n=512, k=64), "910B2")]
    page.upload("Measurements", {"profile.csv": HEADER + SCORE})
    assert "(another kernel)" in page.text
    page.enter("Op in a profile", "Softmax")
    assert "no row of the op" in page.text
