"""What `tune` leaves out loses nothing: bounds, points that run alike, and points far from the fastest."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sim import Attention, Decode, Layer, Matmul, load_chip, simulate
from sim.answers.results import Check, unproved_time_us
from sim.checker.findings import DEADLOCK, Finding
from sim.kernels.attention import tilings
from sim.kernels.matmul.constants import MODES
from sim.offers.search import Search
from sim.search.ranking import FAR, TOO_SLOW
from sim.search.tune import tune

# With no cost of a launch or of dispatch to hide in, and each resource the limit on some.
BARE = {"launch_us": 0, "dispatch_cycles": 0, "cube_cores": 2}
CHIPS = [
    load_chip(name).edited(BARE | changes)
    for name in ("910B2", "3510")
    for changes in ({"flag_service_cycles": 0}, {"pool_rate": 40}, {"flag_service_cycles": 3000}, {"mmad_rate": 200})
]
SIZES = st.sampled_from([1, 100, 129, 256, 400, 900])
MASKS = [{}, {"causal_mask": True}, {"causal_mask": True, "mask_align": "bottom-right"}, {"window": 200}]
layers = st.builds(
    lambda mask, **shape: Layer(kv_heads=1, **shape, **mask),
    st.sampled_from(MASKS),
    heads=st.sampled_from([1, 3]),
    s0=SIZES,
    s1=SIZES,
    lengths=st.just(()) | st.lists(SIZES, min_size=2, max_size=4).map(tuple),
)
matmuls = st.builds(
    Matmul,
    m=SIZES,
    n=SIZES,
    k=SIZES,
    mode=st.sampled_from(MODES),
    epilogue=st.sampled_from(["none", "add", "gelu"]),
    single_core_m=st.sampled_from([0, 512]),
)


def bound_and_time(grid, part, chip):
    (bounded,) = grid.split(part, with_bounds=True)
    return bounded.bound_us, unproved_time_us(part.base.replace(part.variations[-1]), chip)


@settings(max_examples=40)
@given(layers | matmuls, st.sampled_from(CHIPS), st.data())
def test_no_run_beats_its_bound(config, chip, data):
    grid = Search.of(config, chip).grid()
    assume(grid.parts())
    part = data.draw(st.sampled_from(grid.parts()))
    assume(Search.of(part.base, chip).may_be_ok())
    bound, time = bound_and_time(grid, part, chip)
    assert 0 < bound <= time


@pytest.mark.parametrize("config", [Layer(heads=8, kv_heads=2, s0=640, s1=1024), Matmul(m=1024, n=2000, k=1280)])
def test_pruning_lists_what_the_exhaustive_search_lists_in_half_the_simulations(config):
    pruned, exhaustive = (tune(config, "910B2", top=2, exhaustive=flag) for flag in (False, True))
    assert (pruned.listed, pruned.recommended) == (exhaustive.listed, exhaustive.recommended)
    assert pruned.runs <= exhaustive.runs / 2
    assert pruned.dropped[TOO_SLOW] > 0
    totals = {len(each.simulated) + sum(each.dropped.values()) for each in (pruned, exhaustive)}
    assert len(totals) == 1


def test_the_search_moves_on_from_its_scouts_to_the_fastest_pipeline(monkeypatch):
    monkeypatch.setattr(tilings, "tilings", lambda config, chip: [config])
    shape = Attention(s0=512, s1=4096)
    pruned, exhaustive = (tune(shape, "910B2", top=1, exhaustive=flag) for flag in (False, True))
    fastest = pruned.best[0]
    assert fastest.time_us == exhaustive.best[0].time_us
    assert not pruned.grid.is_scout(shape, fastest.constants)
    assert pruned.dropped[FAR] > pruned.runs


def test_what_a_bound_ruled_out_comes_back_if_the_faster_ones_fail_the_check(monkeypatch):
    def hanging_unless_low(config, chip):
        return Check(config, chip, [Finding("deadlock", DEADLOCK, "It hangs.")] * (config.cube_s0 == 128))

    shape = Layer(heads=6, kv_heads=6, s0=512, s1=512)
    assert all(each.config.cube_s0 == 128 for each in tune(shape, "910B2", top=1).simulated)
    monkeypatch.setattr("sim.search.tune.check", hanging_unless_low)
    pruned, exhaustive = (tune(shape, "910B2", top=1, exhaustive=flag) for flag in (False, True))
    assert pruned.best == exhaustive.best
    assert pruned.best[0].config.cube_s0 == 64


def test_a_decoders_own_choice_shares_a_simulation_with_the_same_choice_spelt_out():
    tuning = tune(Decode(batch=3, heads=8, kv_heads=8, s1=600), "910B2")
    assert tuning.runs < len(tuning.grid.points())
    assert [each.time_us for each in tuning.listed] == [simulate(each.config).time_us for each in tuning.listed]
