"""The views on a store with no browser, where every job runs at once."""

import numpy as np
import pytest
from bokeh.document import Document
from bokeh.models import ColumnDataSource

from explorer import Explorer
from explorer.dashboard import TABS
from explorer.examples import EXAMPLES
from explorer.links import Setup
from explorer.markup.diagram import Diagram
from explorer.state import Store
from explorer.views.accuracy import AccuracyView
from explorer.views.board import BoardView
from explorer.views.buffers import BuffersView
from explorer.views.compare import CompareView
from explorer.views.numerics import NumericsView
from explorer.views.search import SearchView
from explorer.views.sidebar import Sidebar
from explorer.views.stalls import StallsView
from explorer.views.timeline import TimelineView
from sim import Attention, InputError, Matmul, simulate
from sim.analysis.snapshot import Snapshots
from sim.analysis.traffic import Traffic
from sim.chips import preset

OVERWRITE = Attention(s0=32, cube_s0=32, s1=3072, qk_preload=8)


def opened(kind, config, chip="910B2"):
    store = Store(Setup(config, preset(chip)))
    store.load()
    view = kind(store)
    view.open()
    return view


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
    store = opened(BuffersView, Attention()).store
    store.change({"s1": "many"})
    assert "s1 must be a whole number" in store.message
    assert store.result.config == Attention()


def test_a_closed_view_waits_until_it_is_opened():
    view = opened(BuffersView, Attention())
    view.close()
    view.store.change({"head_size": 64})
    assert "Q: 32,768 bytes at 0" in view.map.slots.data["what"]
    view.open()
    assert "Q: 16,384 bytes at 0" in view.map.slots.data["what"]


def test_no_update_has_more_than_20000_bars():
    view = opened(CompareView, Attention(s1=6144, qk_preload=13))
    long_row = Attention(s0=16, cube_s0=16, s1=65536, cube_s1=32, tile_s1=32)
    for gantt in view.gantts:
        gantt.show(simulate(long_row))
    view.axis.fit(view.gantts[0].length)
    sources = [source for gantt in view.gantts for source in gantt.figure.select(ColumnDataSource)]
    assert len(view.gantts[0].trace.work) > 50_000
    assert 2000 < sum(len(next(iter(source.data.values()))) for source in sources) <= 20_000


def test_an_overwrite_is_marked_on_the_timeline_and_on_the_buffer_map():
    marks = opened(TimelineView, OVERWRITE).gantt.marks.data
    assert marks["text"] == ["P 9 writes slot 1 of exp_max ring", "GU 1 reads that slot"]
    assert marks["end"][0] <= marks["begin"][1]
    assert "slot 1 of exp_max ring" in opened(BuffersView, OVERWRITE).map.clashes.data["text"][0]


def test_the_numerics_open_where_a_wrong_run_departs():
    charts = opened(NumericsView, OVERWRITE).charts
    assert charts.tile[0].figure.title.text == "O of tile 1"
    rescale = charts.running["rescale"].source.data
    assert abs(rescale["kernel"][1] - rescale["fp64"][1]) > 0.01
    assert charts.error.source.data["image"][0].max() > 0.01


def test_the_breakdown_of_each_pipe_fills_the_run():
    view = opened(StallsView, Attention(s0=3072))
    parts = view.breakdown.source.data
    assert np.bincount(parts["lane"], parts["us"]) == pytest.approx([view.store.result.kernel_us] * 10)
    assert "slowed by shared bandwidth" in parts["part"]


def test_the_traffic_adds_up_to_the_bytes_moved():
    result = simulate(Attention())
    times = np.linspace(*result.trace.window, 50)
    read, written, _ = Traffic(result.trace).rates(times)
    moved = [1000 * rate @ np.diff(times) for rate in (read, written)]
    assert moved == pytest.approx(list(result.gm_bytes.values()))


def test_the_snapshot_follows_tiles_and_credits():
    result = simulate(Attention(s1=4096, cons_sync_period=2))
    trace, snapshots = result.trace, Snapshots(result.trace)
    times = np.linspace(*trace.window, 400)
    assert max(len(snapshots.fifo("qk", time)) for time in times) == result.rings["qk"]["peak"]
    credits = [snapshots.credits("pv", time) for time in times]
    assert (credits[0], min(credits), credits[-1]) == (0, 0, 0)
    assert max(credits) >= 3
    last_keys = next(held for region, held in snapshots.buffers(0, times[-1]).items() if region.name == "K")
    assert [slot.tile for slot in last_keys.values()] == [15, 15]
    assert "load → Q" in Diagram(trace).at(0.1)


def test_tuning_lists_its_best_and_a_point_loads_it():
    view = opened(SearchView, Attention(s0=32, s1=256, head_size=32))
    view._start_tuning()
    assert "recommended" in view._tuning.object
    points = view.trade_off.source
    points.selected.indices = [0]
    assert view.store.result.time_us == pytest.approx(points.data["y"][0])


def test_measurements_are_compared_and_fitted():
    view = opened(BoardView, Attention())
    rows = "".join(f"{s1},{1.2 * simulate(Attention(s1=s1)).time_us}\n" for s1 in (512, 1024, 2048, 4096))
    view._receive({"board.csv": f"s1,time_us\n{rows}".encode()})
    assert "-16.7%" in view._rows.object
    view._start_fit()
    assert simulate(Attention(), view.fitted.value.chip).time_us == pytest.approx(
        1.2 * view.store.result.time_us, rel=0.03
    )


def test_the_accuracy_view_plots_every_published_row():
    points = opened(AccuracyView, Attention()).chart.source.data
    assert len(points["x"]) == 70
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
    view = opened(CompareView, Attention(), "3510")
    view.store.change({"fused_update": True})
    assert view.store.tab == "Compare"
    assert view.store.result.time_us < view.store.baseline.time_us
    assert "Fma update" in view._table.object
    assert "largest error" in view._table.object


def test_the_sidebar_keeps_an_edited_chip_when_a_preset_is_picked():
    view = opened(Sidebar, Attention())
    edited = preset("910B4").edited({"mhz": 900}, name="mine")
    view.store.load(chip=edited)
    assert (view._chip.value, view.store.setup.chip) == ("mine", edited)
    view._chip.value = "910B3"
    assert (view.store.result.chip.name, view.store.message) == ("910B3", "")
    view._chip.value = "mine"
    assert view.store.result.chip == edited
