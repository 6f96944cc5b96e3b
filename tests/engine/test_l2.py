"""What misses L2, and what that costs."""

import pytest

from sim import Attention, Layer, Matmul, load_chip, simulate
from sim.search.tune import tune

SMALL_L2 = load_chip("910B4")
SPILLING = Attention(s0=2560, s1=32768, tile_s1=1024)


def cold(chip="910B2", **changes):
    return load_chip(chip).edited({"starts_cold": True, **changes})


@pytest.mark.parametrize("config", [Attention(s0=1024, s1=4096), Layer(heads=4, kv_heads=2, s0=512, s1=512), Matmul()])
def test_inputs_that_fit_are_warm_and_a_cold_start_loads_each_once(config):
    warm, started_cold = simulate(config), simulate(config, cold())
    inputs = sum(tensor.nbytes for tensor in warm.trace.program.tensors.values() if tensor.given)
    assert warm.hbm_bytes == 0
    assert started_cold.hbm_bytes == pytest.approx(inputs, rel=0.02)
    assert simulate(config, cold(hbm_gb_s=10)).time_us > inputs / 10e3 > warm.time_us


def test_the_flag_starts_cold_and_says_so(command):
    warm, started_cold = (command("run --json", *flags).records[0] for flags in ([], ["--cold"]))
    assert (warm["hbm_bytes"], started_cold["hbm_bytes"] > 0) == (0, True)
    assert "L2 starts empty" in " ".join(started_cold["notes"])


def test_rings_past_l2_cost_time_and_get_a_warning():
    fitting, past, far = (simulate(SPILLING.replace({"cv_fifo_size": slots}), SMALL_L2) for slots in (5, 8, 32))
    assert [[f.rule for f in each.findings] for each in (fitting, past, far)] == [[], *[["rings-past-l2"]] * 2]
    assert fitting.time_us * 1.1 < past.time_us < far.time_us / 1.1
    assert "HBM" in far.bottleneck
    assert simulate(past.config, SMALL_L2.edited({"hbm_gb_s": 10})).time_us > 10 * past.time_us


def test_fewer_cores_can_be_faster_once_their_rings_fit():
    config = Attention(s0=128 * 48, s1=32768, tile_s1=1024, cv_fifo_size=8)
    few, many = (simulate(config, SMALL_L2.edited({"cube_cores": cores})).time_us for cores in (16, 24))
    assert few < many


def test_tune_sees_it():
    config, chip = Attention(s0=2560, s1=4096), SMALL_L2.edited({"l2_bytes": 24 * 2**20})
    roomy, tight = (tune(config, each, top=1).best[0] for each in (SMALL_L2, chip))
    assert tight.time_us == simulate(tight.config, chip).time_us < simulate(roomy.config, chip).time_us
    assert tight.workspace_bytes < roomy.workspace_bytes


def test_a_matmul_that_outgrows_l2_loads_its_operands_again():
    config, chip = Matmul(m=4096, n=4096, k=4096), load_chip("910B2")
    missed = [simulate(config, chip.edited({"l2_bytes": size << 20})).hbm_bytes for size in (192, 48, 8, 0)]
    assert missed == sorted(set(missed))
    assert missed[0] == 0
    assert missed[-1] == pytest.approx(sum(simulate(config).gm_bytes.values()), rel=0.01)
