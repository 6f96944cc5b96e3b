import numpy as np
import pytest

from sim import Attention, InputError, load_chip, simulate, verify
from sim.answers.advice import advice
from sim.chips.chip import FITTED_TO_USER
from sim.program.spelling import listing
from tests.attention.shapes import A2, A5, pipeline, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")


@pytest.mark.parametrize(
    ("changes", "chip", "evidence"),
    [
        ({}, A2, "measured"),
        ({"s0": 3072, "cons_sync_period": 1}, A2, "measured"),
        ({"s0": 3200}, A2, "extrapolated"),
        ({"s1": 512}, A2, "extrapolated"),
        ({"qk_preload": 2}, A2, "extrapolated"),
        ({"causal_mask": True}, A2, "extrapolated"),
        ({}, "910B3", "unvalidated"),
        ({}, A5, "unvalidated"),
        ({}, load_chip(A2).edited({"mhz": 900}), "unvalidated"),
        ({}, load_chip(A2).edited({"pool_rate": 3000}, FITTED_TO_USER), "extrapolated"),
    ],
)
def test_evidence(changes, chip, evidence):
    assert simulate(Attention(**changes), chip).evidence == evidence


def test_counts_are_those_of_the_listings_and_the_tensors():
    result = simulate(small(3, 2, s0=64))
    lines = [line for block in (0, 1) for line in listing(result.trace.program, block) if line[0] != "["]
    assert result.instructions == len(lines)
    rings = 64 * 96 * (4 + 2) + 3 * 64 * 16 * 4
    assert result.gm_bytes == {"read": rings + 2 * (64 * 16 + 2 * 2 * 96 * 16), "written": rings + 4 * 64 * 16}


@pytest.mark.parametrize(("causal", "pairs"), [(False, 64 * 64), (True, 64 * 65 // 2)])
def test_tflops_count_the_pairs_that_the_mask_leaves(causal, pairs):
    result = simulate(small(s0=64, causal_mask=causal))
    assert result.time_us == pytest.approx(result.kernel_us + result.chip.launch_us)
    assert result.tflops == pytest.approx(4 * pairs * 16 / result.time_us / 1e6)


def test_a_wrong_configuration_keeps_its_time_and_is_marked():
    assert dict(simulate(small(1)).summary())["time"].endswith("for a wrong result")


def test_a_deadlock_has_a_trace_but_no_time():
    result = simulate(small(s0=320, s1=320, causal_mask=True, **pipeline(4, 2, 2)))
    assert (result.verdict, result.time_us, result.pipes) == ("deadlock", None, None)
    assert result.trace.block == result.findings[0].block > 0


def test_a_block_that_never_starts_gives_way_to_one_that_hangs():
    config = small(10, s0=16 * 30, **pipeline(4, 2, 2))
    assert [simulate(config, block=block).trace.block for block in (3, 29)] == [3, 0]


def test_a_block_that_does_not_exist_is_bad_input():
    with pytest.raises(InputError, match="between 0 and 1, not 2"):
        simulate(small(s0=32), block=2)


def test_traffic_falls_from_mode_0_to_2_to_1():
    runs = [simulate(Attention(tile_s1=128, qk_preload=2, fifo_mode=mode), A5) for mode in (0, 2, 1)]
    through_memory, mixed, direct = (sum(run.gm_bytes.values()) for run in runs)
    assert through_memory > mixed > direct == 2 * 128 * (128 + 2 * 1024) + 4 * 128 * 128


@pytest.mark.parametrize(("chip", "waves"), [("910B2", 1), ("910B3", 2)])
def test_waves_of_3072_rows(chip, waves):
    assert np.bincount(simulate(Attention(s0=3072), chip).trace.launch.blocks.group).max() == waves


def test_fused_update_saves_time_and_rounds_differently():
    plain, fused = (Attention(s1=768, fused_update=on) for on in (False, True))
    assert simulate(fused, A5).time_us < simulate(plain, A5).time_us
    assert 0 < np.abs(verify(fused, A5).output - verify(plain, A5).output).max() < 1e-5


def test_advice_is_a_change_that_is_ok_and_faster():
    result = simulate(Attention(s1=2048, tile_s1=128, qk_preload=1))
    changes, sentence, _ = advice(result)
    better = simulate(result.config.replace(changes))
    assert better.verdict == "ok"
    assert better.time_us < result.time_us
    assert f"{better.time_us:.1f} µs" in sentence
    assert result.config.spell(changes) in sentence


def test_notebook_table_escapes_the_chips_name():
    page = simulate(small(), load_chip(A2).edited({}, name="<b>"))._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
