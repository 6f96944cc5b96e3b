"""Tables for notebooks."""

from collections.abc import Generator

import pandas as pd
import pytest

from sim import Attention, load_kernel, simulate
from sim.kernels.registry import STARTING_POINTS
from sim.search.sweep import grid, sweep
from sim.search.tune import tune

Minimal = load_kernel(STARTING_POINTS["minimal"])


def test_a_trace_names_its_lanes_stages_and_operations():
    result = simulate(Attention())
    trace, frame = result.trace, result.trace.to_frame()
    assert set(frame.stage) >= {"QK", "P", "PV", "GU"}
    assert list(frame.op) == [trace.instruction(row).op for row in trace.work.row]
    busy = (frame.end - frame.begin).groupby(frame.lane).sum().to_dict()
    assert busy == pytest.approx({lane: time.busy_us for lane, time in result.pipes.items()})
    assert list(pd.DataFrame(trace.work).tile) == list(frame.tile)


def test_a_sweep_is_still_a_generator_and_its_frame_has_every_point():
    points = grid(Minimal(), {"slots": [1, 2], "tile_rows": [16, 17]})
    rows = sweep(points)
    assert isinstance(rows, Generator)
    first, frame = next(rows), rows.to_frame()
    assert list(frame.slots) == [1, 1, 2, 2]
    assert list(frame.verdict) == ["ok", "rejected"] * 2
    assert frame.time_us[0] == first["time_us"]
    assert frame.equals(rows.to_frame())

    closed = sweep(points)
    next(closed)
    closed.close()
    assert (list(closed), len(closed.to_frame())) == ([], 1)


def test_a_tuning_has_a_row_for_each_candidate():
    tuning = tune(Minimal(rows=256), "910B2")
    frame = tuning.to_frame()
    assert list(frame.time_us) == [candidate.time_us for candidate in tuning.simulated]
    assert list(frame[frame.recommended].slots) == [tuning.recommended.config.slots]
