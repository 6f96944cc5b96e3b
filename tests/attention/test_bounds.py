"""What pruning rests on: bounds are never above a time, and equal keys mean equal times."""

import functools

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sim import Attention, check, load_chip, simulate
from sim.kernels.attention.attention import REVISIONS
from sim.kernels.attention.bounds import TilingBound
from sim.kernels.attention.fixes import gentlest, sound_tilings
from sim.kernels.attention.tilings import PIPELINES, TilingGrid
from sim.offers.facts import Facts

CHIPS = [
    load_chip("910B2"),
    load_chip("3510"),
    load_chip("910B2").edited({"cube_cores": 3, "flag_service_cycles": 0, "dispatch_cycles": 4000}),
    load_chip("910B2").edited({"cube_cores": 2, "mmad_rate": 200, "flag_service_cycles": 0}),
    load_chip("910B2").edited({"pool_rate": 90}),
    load_chip("3510").edited({"cube_cores": 5, "flag_service_cycles": 3000}),
]


@functools.cache
def tilings_of(problem, chip):
    """The narrowest are slow to simulate, and far above their bound."""
    return [tiling for tiling in sound_tilings(problem, chip) if tiling["cube_s0"] * tiling["cube_s1"] >= 2048]


@st.composite
def legal_runs(draw):
    chip, causal = draw(st.sampled_from(CHIPS)), draw(st.booleans())
    s0 = draw(st.sampled_from([128, 384, 640]))
    problem = Attention(s0=s0, s1=max(s0, 512), head_size=draw(st.sampled_from([64, 128])), causal_mask=causal)
    problem = problem.replace({"revision": draw(st.sampled_from(REVISIONS))})
    config = problem.replace(draw(st.sampled_from(tilings_of(problem, chip))) | draw(st.sampled_from(PIPELINES)))
    if chip.direct_paths and config.sub_tiles == 1:
        config = config.replace({"fifo_mode": draw(st.sampled_from([0, 1, 2]))})
    assume(check(config, chip).verdict == "ok")
    return config, chip


@settings(max_examples=50)
@given(legal_runs())
def test_no_run_beats_its_bound(run):
    config, chip = run
    period = Facts.of(config, chip).derived()["period in force"]
    assert TilingBound(gentlest(config), chip).time_us(period) <= simulate(config, chip).time_us


@settings(max_examples=15)
@given(legal_runs(), st.data())
def test_equal_stream_keys_take_equal_times(run, data):
    config, chip = run
    stream_key = TilingGrid(config, chip, {}).run_key
    twins = [
        twin
        for pipeline in PIPELINES
        if (twin := config.replace(pipeline)) != config and stream_key(twin) == stream_key(config)
    ]
    assume(twins)
    twin = simulate(data.draw(st.sampled_from(twins)), chip)
    assume(twin.verdict == "ok")
    assert twin.time_us == simulate(config, chip).time_us


def test_the_bound_is_close_whichever_resource_limits():
    config = Attention(s0=1024, s1=8192)
    for changes in ({"vector_cycles": 200}, {"mmad_rate": 200}, {"pool_rate": 90}, {"flag_service_cycles": 3000}):
        chip = load_chip("910B2").edited(changes)
        assert TilingBound(config, chip).time_us(4) > 0.9 * simulate(config, chip).time_us, changes
