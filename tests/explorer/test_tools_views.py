"""Search, Files, Your board and Chips on a store with no browser, where every job runs at once."""

import pytest

from explorer.links import Setup
from explorer.state import Store
from explorer.views.board import BoardView
from explorer.views.chips import ChipsView
from explorer.views.files import FilesView
from explorer.views.search import SearchView
from sim import Attention, Matmul, simulate
from sim.chips import preset
from tests.board.test_subjects import HEADER, SCORE

SMALL = Attention(s0=32, s1=256, head_size=32)
CHANGES = [{"config": Attention(s1=512)}, {"config": Matmul()}, {"chip": preset("910B4")}]


def opened(kind, config, chip="910B2"):
    store = Store(Setup(config, preset(chip)))
    store.load()
    view = kind(store)
    view.open()
    return view


def luminance(colour):
    channels = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("change", CHANGES)
def test_a_map_outlives_a_click_but_no_other_change(change):
    view = opened(SearchView, Attention())
    view._start_map()
    view.map.source.selected.indices = [8]
    assert view.store.setup.config == Attention(qk_preload=2, cv_fifo_size=16)
    assert view._map_part.visible
    view.store.load(**change)
    changed = view.store.setup
    view.map.source.selected.indices = [8]
    assert (view._map_part.visible, view._dots_part.visible, view.store.setup) == (False, False, changed)


def test_every_cell_can_be_read():
    view = opened(SearchView, Attention(s1=6144))
    view._start_map()
    cells = view.map.source.data
    assert len(set(cells["colour"])) > 4
    for pair in zip(cells["colour"], cells["ink"], strict=True):
        dark, light = sorted(map(luminance, pair))
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_refused_map_is_forgotten_with_its_cause():
    view = opened(SearchView, Attention())
    view.axes[1].name.value = "qk_preload"
    view._start_map()
    assert "two different constants" in view.mapped.status.object
    view.axes[1].name.value = "tile_s1"
    assert view.mapped.status.object == ""


def test_of_points_that_overlap_the_recommended_one_loads():
    view = opened(SearchView, SMALL)
    view._start_tuning()
    tuning = view.tuned.value
    view.trade_off.source.selected.indices = list(range(len(view.trade_off.source.data["x"])))
    assert (view.store.setup.config, view.tuned.value) == (tuning.recommended.config, tuning)
    view.store.change({"causal_mask": True})
    assert view._tuning.object == ""


def test_the_times_of_cases_are_dropped_while_their_view_is_closed():
    view = opened(FilesView, Matmul())
    view.cases.pasted.enter("LaunchTFA<128, 128, 2048, 128>\nLaunchTFA<128, 128, 512, 128>")
    assert view.store.setup.config == Attention(s1=2048)
    assert "µs" in view.cases.table.object
    view.close()
    view.store.change({"chip": "910B4"})
    assert "µs" not in view.cases.table.object
    view.open()
    assert f"{simulate(Attention(s1=512), '910B4').time_us:.2f} µs" in view.cases.table.object


@pytest.mark.parametrize("change", [*CHANGES, None])
def test_a_fit_outlives_its_use_but_no_other_change(change):
    view = opened(BoardView, Attention(), "910B3")
    rows = "".join(f"{s1},{1.2 * simulate(Attention(s1=s1), '910B3').time_us}\n" for s1 in (512, 1024, 2048))
    view._receive({"board.csv": f"s1,time_us\n{rows}".encode()})
    view._start_fit()
    view._use_fit()
    assert (view.store.setup.chip.name, view._fit_part.visible) == ("910B3-fitted", True)
    view.close()
    if change:
        view.store.load(**change)
    else:
        view._receive({"other.csv": b"no measurements"})
    assert (view._fit_part.visible, view._comparison.visible) == (False, False)


def test_the_chips_keep_their_rows_but_not_their_times():
    view = opened(ChipsView, Attention())
    view._table.click("3")
    assert view.store.setup.chip.name == "910B4"
    assert view.times.source.data["x"][3] == view.store.result.time_us
    view.close()
    view.store.change({"s1": 512})
    assert "910B4" in view._table.object
    assert "µs" not in view._table.object
    assert not view.times.source.data["x"]


def test_your_board_takes_the_kernel_from_the_file_and_picks_an_op():
    view = opened(BoardView, Attention(), "910B2")
    view._receive({"board.csv": b"m,n,k,time_us\n256,512,64,9\n"})
    assert [row.result.config.kernel for row in view.compared.value.rows] == ["matmul"]
    view._receive({"profile.csv": (HEADER + SCORE).encode()})
    assert "no row of this kernel" in view.compared.status.object
    view._op.value = "FlashAttentionScore"
    assert "(another kernel)" in view._rows.object
