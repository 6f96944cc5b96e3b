"""What must hold for every run, on A2 and in each mode of A5."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.simpy_replay import replay_us
from sim import Attention, load_chip, simulate
from sim.analysis.stalls import stalls
from sim.checker.proof import prove

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

A2, A5 = load_chip("910B2"), load_chip("A5")


@st.composite
def cases(draw, blocks=(1, 2, 5, 9), may_hang=False):
    """A configuration that compiles and a chip, which has few groups and sometimes little bandwidth."""
    chip, mode = draw(st.sampled_from([(A2, 0), (A2, 0), (A5, 0), (A5, 1), (A5, 2)]))
    m, n = draw(st.sampled_from([64, 128])), draw(st.sampled_from([64, 128]))
    f = 1 if mode else draw(st.sampled_from([1, 2, 4]))
    if may_hang:
        slots, period, preload = draw(st.integers(1, 4)), draw(st.integers(1, 4)), draw(st.integers(2, 8))
    else:
        slots, period, preload = draw(st.sampled_from([(8, 4, 4), (8, 1, 2), (4, 2, 2), (5, 1, 4)]))
    config = Attention(
        s0=m * draw(st.sampled_from(blocks)),
        s1=n * f * draw(st.sampled_from([2, 5, 12])),
        head_size=draw(st.sampled_from([64, 128])),
        cube_s0=m,
        cube_s1=n,
        tile_s1=n * f,
        qk_preload=2 if mode == 1 else preload,
        cv_fifo_size=slots,
        cons_sync_period=period,
        causal_mask=draw(st.booleans()),
        intermediate_check=chip is A2 and draw(st.booleans()),
        fifo_mode=mode,
    )
    figures = {"cube_cores": draw(st.sampled_from([2, 4])), "pool_rate": draw(st.sampled_from([150, 3000]))}
    return config, chip.edited(figures)


def tiles_and_sub_tiles(config):
    """For each block, its tiles and the sub-tiles that the cube computes."""
    for first_row in range(0, config.s0, config.cube_s0):
        last_key = first_row if config.causal_mask else config.s1 - 1
        yield last_key // config.tile_s1 + 1, last_key // config.cube_s1 + 1


@settings(max_examples=60)
@given(cases())
def test_busy_and_idle_time_add_up(case):
    result = simulate(*case)
    assert len(result.pipes) == 10
    for busy, idle in result.pipes.values():
        assert busy + sum(idle.values()) == pytest.approx(result.kernel_us)
    trace = result.trace
    assert trace.launch.idle.min() >= 0
    for group, totals in enumerate(trace.launch.busy + trace.launch.idle.sum(axis=2)):
        assert totals == pytest.approx(trace.launch.blocks.end[trace.launch.blocks.group == group].max())


@settings(max_examples=60)
@given(cases())
def test_no_pipe_overlaps_itself(case):
    trace = simulate(*case).trace
    work, blocks = trace.work, trace.launch.blocks
    same_pipe = work.lane[1:] == work.lane[:-1]
    assert (work.begin[1:] >= work.end[:-1])[same_pipe].all()
    assert (work.end - work.begin >= work.alone - 1e-9).all()
    assert blocks.start[trace.block] <= work.begin.min() < work.end.max() <= blocks.end[trace.block]
    for group in set(blocks.group):
        own = blocks.where(blocks.group == group)
        assert (own.start[1:] >= own.end[:-1]).all()


@settings(max_examples=60)
@given(cases())
def test_bytes_moved_match_the_closed_form(case):
    config = case[0]
    m, n, h, t = config.cube_s0, config.cube_s1, config.head_size, config.tile_s1
    read, written = 2 * config.s0 * h, 4 * config.s0 * h
    for tiles, sub_tiles in tiles_and_sub_tiles(config):
        read += sub_tiles * 4 * n * h
        written += tiles * 4 * m * config.intermediate_check
        if config.fifo_mode != 1:
            read, written = read + sub_tiles * 2 * m * n, written + tiles * 2 * m * t
        if config.fifo_mode == 0:
            read, written = read + tiles * 4 * m * (t + h), written + 4 * m * (sub_tiles * n + tiles * h)
    assert simulate(*case).gm_bytes == {"read": read, "written": written}


@settings(max_examples=60)
@given(cases())
def test_no_result_beats_the_cube_or_the_memory(case):
    (config, chip), result = case, simulate(*case)
    sub_tiles = sum(count for _, count in tiles_and_sub_tiles(config))
    multiplications = 2 * sub_tiles * config.cube_s0 * config.cube_s1 * config.head_size
    cycles = result.kernel_us * chip.mhz
    assert cycles >= multiplications / (chip.mmad_rate * min(chip.cube_cores, config.blocks))
    assert cycles >= sum(result.gm_bytes.values()) / chip.pool_rate


@settings(max_examples=30)
@given(cases())
def test_runs_repeat_exactly_whichever_block_is_recorded(case):
    first, again, other = simulate(*case, block=0), simulate(*case, block=0), simulate(*case)
    assert np.array_equal(first.trace.steps.end, again.trace.steps.end)
    assert (first.time_us, first.pipes) == (other.time_us, other.pipes)


@settings(max_examples=40)
@given(cases(blocks=(1,)))
def test_the_stalls_of_a_lone_block_are_the_totals(case):
    trace = simulate(*case).trace
    found, totals = stalls(trace), np.zeros_like(trace.launch.idle[0])
    np.add.at(totals, (found.lane, found.cause), found.end - found.begin)
    assert totals == pytest.approx(trace.launch.idle[0], abs=1e-9)


@settings(max_examples=80)
@given(cases(blocks=(1, 5), may_hang=True))
@example((Attention(s1=8192, qk_preload=12), A2))
@example((Attention(s1=8192, qk_preload=13), A2))
def test_the_engine_freezes_exactly_when_the_checker_is_stuck(case):
    result = simulate(*case)
    program = result.trace.program
    stuck = any(finding.rule == "deadlock" for finding in prove(program, range(program.blocks)))
    assert result.trace.launch.finished != stuck
    assert (result.verdict == "deadlock") == stuck == (result.time_us is None)


@settings(max_examples=30)
@given(cases(blocks=(1, 3, 5)))
@example((Attention(s0=3328, s1=1024, cons_sync_period=1), A2))
@example((Attention(s0=4736, s1=256, tile_s1=128, qk_preload=2, fifo_mode=1), A5))
def test_simpy_predicts_the_same_time(case):
    result = simulate(*case)
    # Two flags that are sent in the same cycle may be served in either order.
    assert replay_us(result.trace.program, result.chip) == pytest.approx(result.kernel_us, rel=0.005)
