"""Each view, on our own kernels."""

import numpy as np
import pytest
from bokeh.document import Document
from bokeh.models import ColumnDataSource

from explorer import Explorer
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.dashboard import TABS
from explorer.examples import EXAMPLES
from explorer.links import Setup
from explorer.state import Store
from explorer.views.accuracy import AccuracyView
from sim import Attention, InputError, Matmul, simulate
from sim.analysis.traffic import Traffic
from sim.chips import preset
from tests.explorer.page import Page

OVERWRITE = Attention(s0=32, cube_s0=32, s1=3072, qk_preload=8)


def opened(kind, config, chip="910B2"):
    store = Store(Setup(config, preset(chip)))
    store.load()
    view = kind(store)
    view.open()
    return view


def drawn(page, kind, title):
    (chart,) = (each for each in page.charts(kind) if each.title.text.startswith(title))
    return chart.renderers[0].data_source.data


def test_every_view_follows_every_kind_of_result():
    store = Store(Setup(Attention(s1=512), preset("910B2")))
    store.pin(store.setup)
    for kind in set(TABS.values()) - {AccuracyView}:
        kind(store).open().get_root(Document())
    cases = [
        (Attention(cube_s0=1, tile_s1=64), "910B2", "rejected"),
        (Attention(s1=128), "910B2", "wrong"),
        (Attention(s0=256, s1=128, causal_mask=True), "910B2", "wrong"),
        (Attention(s1=6144, qk_preload=13), "910B2", "deadlock"),
        (Attention(), "310P3", "rejected"),
        (Attention(s1=512, tile_s1=128, qk_preload=2, fifo_mode=1), "3510", "ok"),
        (Matmul(m=200, n=300, k=256, split_k=2), "910B2", "ok"),
        (Matmul(tile_m=512), "910B2", "rejected"),
    ]
    for config, chip, verdict in cases:
        store.load(config, preset(chip))
        assert (store.result.config, store.result.verdict, store.message) == (config, verdict, "")


def test_bad_input_leaves_the_result_and_says_why():
    page = Page(Attention())
    page.enter("S1", "many")
    assert "s1 must be a whole number" in page.widget("S1").error
    assert (page.store.result.config, page.verdict) == (Attention(), "ok")


def test_a_closed_view_waits_until_it_is_opened():
    page = Page(Attention(), "buffers")
    (source,) = page.sources("buffers")
    page.show("files").enter("HEAD_SIZE", 64)
    assert "Q: 32,768 bytes at 0" in source.data["what"]
    page.show("buffers")
    assert "Q: 16,384 bytes at 0" in source.data["what"]


def test_no_update_has_more_than_20000_bars(without_pipe_hazards):
    result, axis = simulate(Attention(s0=16, cube_s0=16, s1=65536, cube_s1=32, tile_s1=32)), TimeAxis()
    gantts = Gantt(axis), Gantt(axis)  # as in Compare
    for gantt in gantts:
        gantt.show(result)
    axis.fit(gantts[0].length)
    sources = [source for gantt in gantts for source in gantt.figure.select(ColumnDataSource)]
    assert len(result.trace.work) > 50_000
    assert 2000 < sum(len(next(iter(source.data.values()))) for source in sources) <= 20_000


def test_an_overwrite_is_marked_on_the_timeline_and_on_the_buffer_map():
    page = Page(OVERWRITE)
    marks = page.data("marks")
    assert marks["text"] == ["P 9 writes slot 1 of exp_max ring", "GU 1 reads that slot"]
    assert marks["end"][0] <= marks["begin"][1]
    assert "slot 1 of exp_max ring" in page.show("buffers").data("clashes")["text"][0]


def test_the_numerics_open_where_a_wrong_run_departs():
    page = Page(OVERWRITE, "numerics")
    assert (page.widget("Stage").value, page.widget("Tile").text) == ("O", "1")
    rescale = drawn(page, "TileSeries", "Rescale")
    assert abs(rescale["kernel"][1] - rescale["fp64"][1]) > 0.01
    assert drawn(page, "Matrix", "Error against fp64")["image"][0].max() > 0.01


def test_the_breakdown_of_each_pipe_fills_the_run():
    page = Page(Attention(s0=3072), "stalls")
    parts = page.data("breakdown")
    assert np.bincount(parts["lane"], parts["us"]) == pytest.approx([page.store.result.kernel_us] * 10)
    assert "slowed by shared bandwidth" in parts["part"]


def test_the_traffic_adds_up_to_the_bytes_moved():
    result = simulate(Attention())
    times = np.linspace(*result.trace.window, 50)
    read, written, _ = Traffic(result.trace).rates(times)
    moved = [1000 * rate @ np.diff(times) for rate in (read, written)]
    assert moved == pytest.approx(list(result.gm_bytes.values()))


def test_measurements_are_compared_and_fitted():
    page = Page(Attention(), "board")
    before = page.store.result.time_us
    rows = "".join(f"{s1},{1.2 * simulate(Attention(s1=s1)).time_us}\n" for s1 in (512, 1024, 2048, 4096))
    page.upload("Measurements", {"board.csv": f"s1,time_us\n{rows}"})
    assert [row["error"] for row in page.table("measured")] == ["-16.7%"] * 4
    page.click("Fit the chip to them")
    page.click("Use the fitted chip")
    assert page.store.result.time_us == pytest.approx(1.2 * before, rel=0.03)


def test_the_accuracy_view_plots_every_published_row():
    page = Page(Attention(), "accuracy")
    assert "time other people's kernels" in page.text
    assert sum(int(row["count"]) for row in page.table("ours over theirs")) == 118
    assert page.table("theirs µs")[0]["theirs µs"] == "146.1"
    points = page.data("points")
    assert len(points["x"]) == 84
    assert len(set(points["colour"])) == 5
    assert np.median(np.abs(np.divide(points["y"], points["x"]) - 1)) < 0.05


@pytest.mark.parametrize(("name", "cause"), [("No preload", "data from"), ("Starved FIFO", "FIFO credit")])
def test_an_example_shows_what_it_claims(name, cause):
    def idle(result):
        return sum(us for pipe in result.pipes.values() for why, us in pipe.idle_us.items() if why.startswith(cause))

    lesson, baseline = simulate(EXAMPLES[name].config), simulate(EXAMPLES[name].baseline)
    assert lesson.verdict == "ok"
    assert lesson.time_us > 1.05 * baseline.time_us
    assert idle(lesson) > 1.5 * idle(baseline)


def test_the_explorer_takes_constants_and_shows_a_view_alone():
    explorer = Explorer(s0=256, chip="910b3")
    assert (explorer.result.config, explorer.result.chip.name) == (Attention(s0=256), "910B3")
    assert explorer.view("timeline").get_root(Document()).select_one({"name": "work"}).data["lane"].size > 100
    with pytest.raises(InputError, match="Did you mean buffers"):
        explorer.view("buffer")
    with pytest.raises(InputError, match="no constant 's2'"):
        Explorer(s2=1)


def test_the_fma_switch_shows_what_it_changes():
    page = Page(Attention(), chip="3510")
    page.enter("Fma update", True)
    assert page.store.result.time_us < page.store.baseline.time_us
    assert page.table("baseline") == [{"": "Fma update", "baseline": "off", "current": "on"}]
    assert "largest error" in page.text


def test_the_sidebar_keeps_an_edited_chip_when_a_preset_is_picked():
    page, edited = Page(Attention()), preset("910B4").edited({"mhz": 900}, name="mine")
    page.store.load(chip=edited)
    assert (page.widget("Chip").value, page.store.setup.chip) == ("mine", edited)
    page.enter("Chip", "910B3")
    assert (page.store.result.chip.name, page.store.message) == ("910B3", "")
    page.enter("Chip", "mine")
    assert page.store.result.chip == edited
