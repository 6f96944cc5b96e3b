import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sim import Attention, InputError, load_chip, simulate
from sim.search import sweep as sweep_module
from sim.search.sweep import Point, grid, sweep

POINTS = grid(Attention(), {"tile_s1": [128, 256], "qk_preload": [1, 4]})


def test_the_last_name_changes_fastest():
    assert [(c.tile_s1, c.qk_preload) for c in POINTS] == [(128, 1), (128, 4), (256, 1), (256, 4)]


def test_rows_are_those_of_run_in_order_on_any_executor():
    seen = []
    expected = [simulate(config).to_dict() for config in POINTS]
    assert list(sweep(POINTS, progress=lambda *state: seen.append(state))) == expected
    assert seen == [(done, 4) for done in range(5)]
    with ThreadPoolExecutor(3) as threads:
        assert list(sweep(POINTS, threads)) == expected


def test_a_point_may_have_its_own_chip():
    rows = sweep([Attention(), Point(Attention(), load_chip("910B2"))], chip="910B4")
    assert [row["config"]["chip"] for row in rows] == ["910B4", "910B2"]


def test_cancelling_leaves_the_other_points_unstarted(monkeypatch):
    started = []
    row_of = sweep_module.row_of
    monkeypatch.setattr(sweep_module, "row_of", lambda *point: started.append(point) or row_of(*point))

    def cancel(done, total):
        if done:
            raise InterruptedError

    with ThreadPoolExecutor(1) as thread, pytest.raises(InterruptedError):
        list(sweep(POINTS * 500, thread, cancel))
    assert len(started) < 1000


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="1,000,000,000 points, past the limit of 100,000"):
        grid(Attention(), dict.fromkeys(("s0", "s1", "tile_s1"), range(1, 1001)))


def test_vary_takes_any_spelling_and_the_chip(command):
    swept = command("sweep --vary tile-s1=128,256 CV_FIFO_CONS_SYNC_PERIOD=2 --vary chip=910B2,910B4 --s1 512 --json")
    shown = [[r["config"][key] for key in ("s1", "tile_s1", "cons_sync_period", "chip")] for r in swept.records]
    assert swept.status == 0
    assert shown == [[512, tile, 2, chip] for tile in (128, 256) for chip in ("910B2", "910B4")]


def test_each_case_is_a_base(command):
    swept = command("sweep --case 128,128,512,128;64,256,512,128 --vary qk_preload=1,2 --json")
    shown = [(r["config"]["s0"], r["verdict"]) for r in swept.records]
    assert (swept.status, shown) == (0, [(128, "rejected"), (128, "ok"), (256, "rejected"), (256, "ok")])


def test_the_table_has_a_column_for_what_varies(command):
    heading, titles, rejected, ok, *_ = command("sweep --vary qk_preload=1,4 --s1 2048").out.splitlines()
    assert heading == "2 rows (1 rejected, 1 ok) on 910B2, all with S1 = 2048, revision = 2026-03"
    assert titles.split()[:2] == ["qk_preload", "verdict"]
    assert rejected.endswith("preload-too-small")
    assert ok.endswith("measured")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--vary tile_s1", "takes NAME=A,B,C"),
        ("--vary tile_s1=", "takes NAME=A,B,C"),
        ("--vary tile_s2=1", "Did you mean tile_s1?"),
        ("--vary s0=128 S0=256", "names s0 twice"),
        ("--vary s0=128,big", "s0 must be a whole number, not 'big'"),
        ("--vary s1=1,024", "ambiguous"),
        ("--vary chip=910Z", "910Z"),
        ("--vary s1=1024,1048576 --cube-s1 16 --tile-s1 16", "past the limit"),
        ("--vary s0=128 -o nowhere/rows.csv", "cannot write"),
        ("--vary s0=128 -o .", "not a regular file"),
    ],
)
def test_bad_input_names_its_cause(refusal, flags, cause):
    assert cause in refusal(f"sweep {flags}")


def test_a_missing_dask_names_the_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "dask[distributed]" in refusal("sweep --vary s0=128 --scheduler unused")
