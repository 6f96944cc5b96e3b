"""Rules, interpreter, scheduler and engine are separate routes to one verdict. These hold them together."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sim import Attention, check, load_chip, simulate, verify
from sim.kernels.attention.flag_rules import highest_count
from sim.kernels.attention.program import build
from sim.numerics.interpreter import interpret
from sim.program.instructions import LANE_NAMES
from sim.program.scheduler import CUBE_AHEAD, CUBE_LOADS_LATE, VECTORS_AHEAD, Schedule, Walk, can_finish
from tests.attention.shapes import A2, A5, pipeline, rules, small

VARIANTS = [(A2, 0), (A2, 0), (A5, 0), (A5, 1), (A5, 2)]
pipelines = st.builds(pipeline, st.integers(1, 7), st.integers(1, 5), st.integers(1, 5))


@st.composite
def cases(draw, most_tiles=7):
    """Configurations that compile."""
    chip, mode = draw(st.sampled_from(VARIANTS))
    f = draw(st.sampled_from([1, 1, 1, 2] if mode else [1, 2, 3]))
    m = 32 if mode == 1 else 16 * f
    n, tiles, causal = draw(st.sampled_from([m, 16])), draw(st.integers(1, most_tiles)), draw(st.booleans())
    constants = draw(pipelines)
    constants["qk_preload"] = min(max(constants["qk_preload"], min(f, 2)), 2 if mode == 1 else 99)
    config = Attention(
        s0=m * min(max(tiles * n * f // m, 1), most_tiles) if causal else m,
        s1=tiles * n * f + draw(st.sampled_from([0, 0, 0, 0, 0, 8, -8])),
        head_size=draw(st.sampled_from([16, 32])),
        cube_s0=m,
        cube_s1=n,
        tile_s1=n * f,
        causal_mask=causal,
        fifo_mode=mode,
        **constants,
    )
    return config, chip


@st.composite
def sound_cases(draw):
    """Configurations that only their pipeline can spoil. FIFO_MODE 1 is left out: it relies on timing."""
    chip, mode = draw(st.sampled_from([variant for variant in VARIANTS if variant[1] != 1]))
    f, tiles = 1 if mode else draw(st.integers(1, 2)), draw(st.integers(2, 6))
    masked = {"s0": 48, "causal_mask": True} if f == 1 and tiles > 2 and draw(st.booleans()) else {}
    return small(tiles, f, fifo_mode=mode, **masked), chip


def safe(config, chip, constants):
    changed = config.replace(constants)
    return changed.replace(check(changed, chip).fix or {})


def output_under(schedule, result):
    experiment, outputs = result.experiment, result.experiment.new_outputs()
    for block in experiment.blocks:
        interpret(experiment.program, block, schedule, {**experiment.inputs, **outputs}, result.chip.arch)
    return experiment.result(outputs)


@settings(max_examples=50)
@given(cases())
def test_rules_and_interpreter_agree(case):
    result = verify(*case)
    assert result.verdict != "rejected"
    assert result.passed == (result.verdict == "ok")


@settings(max_examples=20)
@given(sound_cases(), pipelines, st.permutations(range(len(LANE_NAMES))))
def test_no_schedule_changes_an_ok_result(case, constants, ranks):
    result = verify(safe(*case, constants), case[1])
    assume(result.config.fifo_mode != 1)
    assert np.array_equal(output_under(Schedule("any", tuple(ranks)), result), result.output)


@settings(max_examples=15)
@given(sound_cases(), pipelines)
def test_output_is_bit_identical_across_safe_pipelines(case, constants):
    config, chip = case
    other = safe(config, chip, constants)
    assume(other.changes_from(config).keys() <= constants.keys())
    assert verify(config, chip).output.tobytes() == verify(other, chip).output.tobytes()


@settings(max_examples=25)
@given(cases(most_tiles=45), st.integers(0, 8))
def test_shortened_rows_hang_as_whole_ones_do(case, further):
    config, chip = case
    config = config.replace({"qk_preload": config.qk_preload + further * (config.fifo_mode != 1)})
    result = simulate(config, chip)
    assert (check(config, chip).verdict == "deadlock") == (not result.trace.finished)
    if result.verdict == "deadlock":
        first = result.findings[0].block
        assert not can_finish(result.trace.program, first)
        assert first == 0 or can_finish(result.trace.program, first - 1)


@pytest.mark.parametrize(
    ("chip", "config"),
    [
        (A2, small(14, **pipeline(2, 9, 1))),
        (A2, small(14, 2, **pipeline(5, 7, 4))),
        (A2, small(12, **pipeline(6, 3, 2))),
        (A5, small(14, **pipeline(2, 9, 1))),
        (A5, small(12, **pipeline(6, 3, 2))),
        (A5, small(14, **pipeline(6, 9, 3), fifo_mode=2)),
        (A5, small(14, **pipeline(1, 9, 2), fifo_mode=1, cube_s0=32)),
    ],
)
def test_highest_count_is_what_the_flags_reach(chip, config):
    program, peaks = build(config, load_chip(chip)), Counter()
    one_late = [Schedule(late, tuple(int(lane == late) for lane in LANE_NAMES)) for late in LANE_NAMES[:7]]
    for schedule in (CUBE_AHEAD, VECTORS_AHEAD, *one_late):
        peaks |= Walk(program, 0, schedule).finish().flag_peaks
    count, flag = highest_count(config, load_chip(chip))
    assert count == peaks[flag] == max(peaks.values())


@pytest.mark.parametrize("preload", [1, 2])
def test_the_l1_race_shows_when_the_cube_loads_late(preload):
    result = verify(small(cube_s0=32, fifo_mode=1, qk_preload=preload), A5)
    spoiled = np.abs(output_under(CUBE_LOADS_LATE, result) - result.output).max() > 1e-2
    assert result.passed
    assert spoiled == ("l1-race" in rules(result, "warning")) == (preload == 2)
