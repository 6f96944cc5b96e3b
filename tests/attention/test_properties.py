"""Rules, interpreter, checker and engine are separate routes to one verdict. These hold them together."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sim import Attention, check, simulate, verify
from sim.answers.replay import replay
from sim.checker.schedules import at_random
from sim.kernels.attention.attention import REVISIONS
from sim.kernels.attention.fixes import is_ordered
from tests.attention.shapes import A2, A5, pipeline, rules, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

VARIANTS = [(A2, 0), (A2, 0), (A5, 0), (A5, 1), (A5, 2)]
pipelines = st.builds(pipeline, st.integers(1, 7), st.integers(1, 5), st.integers(1, 5))


@st.composite
def cases(draw, most_tiles=7):
    """Configurations that compile."""
    chip, mode = draw(st.sampled_from(VARIANTS))
    revision = draw(st.sampled_from(REVISIONS))
    f = draw(st.sampled_from([1, 2, 3] if not mode else [1, 1, 1, 2] if revision == REVISIONS[0] else [1]))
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
        revision=revision,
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


@settings(max_examples=90)
@given(cases())
def test_rules_and_interpreter_agree(case):
    result = verify(*case)
    assert result.verdict != "rejected"
    assert result.passed == (result.verdict == "ok")
    # A rule that has words for a race or an overrun is matched by the checker's own finding.
    for finding in result.findings if result.verdict != "deadlock" else ():
        assert finding.instructions or not finding.explains


@settings(max_examples=20)
@given(sound_cases(), pipelines, st.integers(0, 999))
def test_no_schedule_changes_an_ok_result(case, constants, seed):
    result = verify(safe(*case, constants), case[1])
    assume(result.config.fifo_mode != 1)
    assert np.array_equal(replay(result.experiment, at_random(seed)).output, result.output)


@settings(max_examples=15)
@given(sound_cases(), pipelines)
def test_output_is_bit_identical_across_safe_pipelines(case, constants):
    config, chip = case
    other = safe(config, chip, constants)
    assume(other.changes_from(config).keys() <= constants.keys())
    assert verify(config, chip).output.tobytes() == verify(other, chip).output.tobytes()


@settings(max_examples=25)
@given(cases(most_tiles=45), st.integers(0, 8))
def test_a_few_blocks_and_shortened_rows_stand_for_all(case, further):
    config, chip = case
    config = config.replace({"qk_preload": config.qk_preload + further * (config.fifo_mode != 1)})
    result, whole = simulate(config, chip), check(config, chip, all_blocks=True)
    assert (result.verdict, rules(result)) == (whole.verdict, rules(whole))
    assert (result.verdict == "deadlock") == (not result.trace.launch.finished)
    assert result.verdict != "deadlock" or not is_ordered(config, result.chip)


@pytest.mark.parametrize("preload", [1, 2])
def test_mode_1_names_its_assumptions_and_the_error_where_they_break(preload):
    result = verify(small(cube_s0=32, fifo_mode=1, qk_preload=preload), A5)
    assumed = {"staging-race", "l1-race"} if preload == 2 else {"staging-race"}
    assert (result.passed, rules(result, "warning") - {"ub-past-chip"}) == (True, assumed)
    assert {each["name"] for each in result.to_dict()["assumptions"] if each["max_abs_error"] > 1e-2} == assumed
