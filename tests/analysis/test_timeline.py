"""Occupancy, stalls, hand-overs and the critical path of real traces."""

import itertools

import numpy as np
import pytest

from sim import Attention, simulate
from sim.analysis.accesses import accesses, occupancy, stays
from sim.analysis.flow import critical_path, hand_overs
from sim.analysis.stalls import frozen_waits, gap_before, stalls
from sim.program.instructions import LANE_NAMES

RUNS = {
    "A2": (Attention(s1=3072), "910B2"),
    "causal, second wave": (Attention(s0=3200, s1=3200, causal_mask=True), "910B2"),
    "A5 direct": (Attention(tile_s1=128, qk_preload=1, fifo_mode=1), "3510"),
}


@pytest.fixture(scope="module", params=RUNS)
def result(request):
    return simulate(*RUNS[request.param])


@pytest.fixture(scope="module")
def frozen():
    return simulate(Attention(s1=6144, qk_preload=13)).trace


def test_busy_and_idle_make_up_the_run(result):
    assert list(result.pipes) == list(LANE_NAMES)
    for pipe in result.pipes.values():
        assert pipe.busy_us + sum(pipe.idle_us.values()) == pytest.approx(result.kernel_us)


def test_work_and_stalls_fill_each_lane_of_the_block(result):
    trace, idle = result.trace, stalls(result.trace)
    start, finish = trace.window
    for lane in range(len(LANE_NAMES)):
        spent = sum((rows.end - rows.begin)[rows.lane == lane].sum() for rows in (trace.work, idle))
        assert spent == pytest.approx(finish - start, rel=0.01)


def test_every_tile_is_written_then_read(result):
    for ring in result.trace.program.rings.values():
        held = stays(result.trace, ring)
        tiles = range(result.config.tiles(result.trace.block))
        # On the direct path the first PV goes straight to the running output.
        assert held.tile.tolist() == list(tiles[ring.region.name == "PV" :])
        assert ((held.begin < held.written) & (held.written < held.end)).all()


def test_occupancy_counts_the_tiles_that_are_staying(result):
    for name, ring in result.trace.program.rings.items():
        held, (times, slots) = stays(result.trace, ring), occupancy(result.trace, ring)
        assert slots.tolist() == [((held.begin <= time) & (time < held.end)).sum() for time in times]
        assert slots[0] == slots[-1] == 0
        assert result.rings[name]["peak"] == slots.max() <= result.config.qk_preload + 1


def test_a_deeper_preload_fills_more_slots():
    shallow, deep = (simulate(Attention(s1=4096, qk_preload=preload)).rings for preload in (2, 7))
    assert max(ring["peak"] for ring in shallow.values()) < max(ring["peak"] for ring in deep.values())


def test_accesses_are_those_of_one_buffer():
    trace = simulate(Attention()).trace
    writes, all_of_them = accesses(trace, "qk_ring", writes_only=True), accesses(trace, "qk_ring")
    assert writes.tile.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert len(all_of_them) - len(writes) == len(accesses(trace, "qk_ring", "P")) == 4 * 2 * 2 * 2


def test_each_stage_hands_each_tile_to_the_next():
    givers, takers = hand_overs(simulate(Attention()).trace)
    assert [*zip(givers.tile, givers.stage, strict=True)] == [(tile, stage) for tile in range(4) for stage in range(3)]
    assert np.array_equal(takers.tile, givers.tile)
    assert np.array_equal(takers.stage, givers.stage + 1)
    assert (givers.end <= takers.begin)[givers.stage != 1].all()  # PV loads V before it waits for P


def test_the_critical_path_is_a_chain_to_the_last_instruction(result):
    trace = result.trace
    path = trace.steps.where(critical_path(trace))
    assert (np.diff(path.end) >= 0).all()
    assert path.end[-1] == trace.work.end.max()
    assert (path.end - path.begin).sum() > 0.7 * (trace.window[1] - trace.window[0])


@pytest.mark.parametrize(
    ("figure", "value", "limit"),
    [("mmad_rate", 200, "matrix unit"), ("repeat_cycles", 20, "vector arithmetic"), ("pool_rate", 10, "bandwidth")],
)
def test_the_bottleneck_is_what_was_made_slow(figure, value, limit):
    chip = simulate(Attention()).chip.edited({figure: value})
    assert limit in simulate(Attention(s1=4096), chip).bottleneck


def test_a_deadlock_leaves_tiles_in_the_ring_and_every_pipe_waiting(frozen):
    assert occupancy(frozen, frozen.program.rings["qk"])[1][-1] > 0
    assert {frozen.instruction(row).op for row in frozen_waits(frozen)} == {"xwait"}
    assert len(frozen_waits(frozen)) == len(LANE_NAMES)


def test_a_gap_lists_every_cause_and_they_fill_it():
    trace = simulate(Attention(s0=2048, s1=2048, causal_mask=True)).trace
    work, several = trace.work, 0
    for before, row in itertools.pairwise(range(len(work))):
        if work.lane[before] == work.lane[row]:
            gap = gap_before(trace, int(work.row[row]))
            assert (gap.end - gap.begin).sum() == pytest.approx(work.begin[row] - work.end[before], abs=1e-9)
            several += len(set(gap.cause.tolist())) > 1
    assert several > 10
