"""A large launch is timed from a sample, which must agree with running every instruction."""

import functools

import numpy as np
import pytest

from benchmarks.steady import attention, drawn, layer
from sim import Attention, Layer, Matmul, check, load_chip, load_kernel, simulate
from sim.answers.results import unproved_time_us
from sim.engine.run import run_program
from sim.frontends import record
from sim.steady.estimate import Estimate
from sim.steady.plan import plan
from sim.support.progress import stoppable

LARGE = Attention(s0=128 * 600, s1=128 * 600, causal_mask=True)
_MOST_INSTRUCTIONS = 20_000_000  # so that the exact runs stay quick


def assert_agree(config, chip):
    carried, exact = (simulate(config, chip, exact=each) for each in (False, True))
    assert exact.shortcut is None
    assert carried.verdict == exact.verdict
    assert carried.time_us == pytest.approx(exact.time_us, rel=0.01)
    assert carried.instructions == pytest.approx(exact.instructions, rel=0.01)
    assert carried.gm_bytes == pytest.approx(exact.gm_bytes, rel=0.01)
    for pipe in carried.pipes.values():
        assert pipe.busy_us + sum(pipe.idle_us.values()) == pytest.approx(carried.kernel_us)
    return carried


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize(("kind", "seed"), [*((attention, seed) for seed in range(4)), (layer, 1), (layer, 2)])
def test_the_shortcut_is_within_one_percent(kind, seed):
    assert_agree(*drawn(kind, seed, _MOST_INSTRUCTIONS))


def test_blocks_are_sampled_out_of_step_with_their_tiles():
    config = Attention(s0=73728, s1=73728, causal_mask=True, tile_s1=1024, cv_fifo_size=12)
    assert assert_agree(config, load_chip("910B4")).shortcut


def test_lists_whose_speed_depends_on_which_items_meet_are_run_in_full_or_say_so(monkeypatch):
    config = Layer(heads=64, s0=11365, s1=11365, window=4096, tile_s1=256, groups=20)  # a sample is 4% off
    assert simulate(config).shortcut is None
    monkeypatch.setattr("sim.steady.plan._MOST_IN_FULL", 0)
    assert "within 5%" in simulate(config).shortcut


def test_the_items_that_few_rows_leave_are_timed_as_they_are():
    config = Layer(batch=2, heads=24, kv_heads=12, s0=13633, s1=13633, causal_mask=True, tile_s1=256, ragged=True)
    found = plan(config, chip := load_chip("910B4"))
    estimate, units = Estimate(found), found.units
    short = int(np.flatnonzero(units.counts[units.kind, 0] == 107 * 65)[-1])  # sub-tiles times rows
    block = int(units.block[short])
    alone = run_program(found.record({block: None}).rearranged([block], 1), chip, None, misses=estimate.misses)
    assert estimate.unit_times[units.block == block].sum() == pytest.approx(alone.launch.duration, rel=0.003)


@pytest.mark.parametrize("version", ["v2", "v8"])
def test_it_serves_a_users_kernel(command, version):
    assert command("new mine.py --from lite").status == 0
    config = load_kernel("mine.py")().replace({"version": version, "s0": 65536, "s1": 131072})
    chip = load_chip(config.default_chip)
    assert plan(config, chip)
    assert unproved_time_us(config, chip) == pytest.approx(unproved_time_us(config, chip, exact=True), rel=0.01)


@pytest.mark.parametrize("config", [Attention(s0=16384, s1=16384), Attention(s1=2**20), Matmul(m=4096, n=4096, k=4096)])
def test_a_launch_of_few_waves_is_simulated_in_full(config):
    assert plan(config, load_chip("910B2")) is None


def test_groups_that_drift_into_step_have_no_steady_state():
    config = Layer(batch=4, heads=64, kv_heads=16, s0=27136, s1=512, qk_preload=2)
    chip = load_chip("910B2").edited({"l2_bytes": 2**36})  # misses would shake them out of step
    assert plan(config, chip)
    assert simulate(config, chip).shortcut is None


@functools.cache
def large():
    return simulate(LARGE, block=37)


def test_the_result_says_so_and_the_flag_turns_it_off(command):
    assert "carried over all 600 blocks" in dict(large().summary())["shortcut"]
    flags = "run --json --s0 65536 --s1 49152"
    assert [bool(command(flags, *more).records[0]["shortcut"]) for more in ([], ["--exact"])] == [True, False]


def test_the_block_on_show_is_real_instructions_at_its_place_in_the_run():
    trace, real = large().trace, record(LARGE, large().chip, {37: None})
    assert [list(stream) for stream in trace.streams] == [list(real.stream(37, core)) for core in range(3)]
    assert trace.window[0] == pytest.approx(trace.launch.blocks.start[37])
    assert trace.window[1] - trace.window[0] == pytest.approx(
        trace.launch.blocks.end[37] - trace.launch.blocks.start[37], rel=0.25
    )
    assert np.isfinite(trace.to_frame()["end"]).all()


def test_a_persistent_group_waits_for_its_dispatch_only_once():
    config = Layer(heads=32, kv_heads=8, s0=16384, s1=16384, causal_mask=True)
    trace = simulate(config).trace
    assert trace.launch.shortcut
    assert trace.launch.idle[..., trace.launch.causes.index("dispatch")].max() < 10
    assert trace.launch.busy + trace.launch.idle.sum(axis=-1) == pytest.approx(
        trace.launch.blocks.end[:, None].repeat(10, axis=1)
    )


def test_a_fault_in_a_large_launch_is_still_found():
    assert check(LARGE.replace({"qk_preload": 8})).verdict == simulate(LARGE.replace({"qk_preload": 8})).verdict != "ok"


def test_a_carried_run_can_be_explained():
    assert sum(large().breakdown.values()) == large().time_us
    ideal = large().kernel_us * large().occupancy  # with no group ever empty
    assert ideal * 0.99 < large().timing.with_longest_first() < large().kernel_us


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("calls", [1, 30])
def test_a_simulation_stops_when_asked(exact, calls):
    left = iter(range(calls))

    def stop():
        if next(left, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), stoppable(stop):
        simulate(LARGE, exact=exact)
