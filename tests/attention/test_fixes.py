import itertools
import random

import pytest

from sim import Attention, check, load_chip, simulate
from sim.kernels.attention.fixes import passes_rules, sound_tilings
from sim.program.instructions import padded
from tests.attention.shapes import A2, A5, pipeline, rules, small


@pytest.mark.parametrize(
    ("changes", "chip", "fix"),
    [
        ({"s1": 6144, "qk_preload": 8}, A2, {"qk_preload": 7}),  # as near as CV_FIFO_SIZE = 9
        ({"s1": 6144, "qk_preload": 13}, A2, {"qk_preload": 7}),
        ({"qk_preload": 1}, A2, {"qk_preload": 2}),
        ({"s0": 3072, "s1": 128 * 37}, A2, {"tile_s1": 128}),
        ({"cv_fifo_size": 5000}, A2, {"cv_fifo_size": 76}),
        ({"cv_fifo_size": 257, "cube_s0": 32, "s1": 8192}, A2, {"cv_fifo_size": 255}),
        ({"fifo_mode": 2, "fused_update": True}, A2, {"fifo_mode": 0, "fused_update": False}),
        ({"fifo_mode": 1, "tile_s1": 128, "qk_preload": 3}, A5, {"qk_preload": 1}),  # 2 would race
        ({}, "310P3", {"chip": "910B2"}),
        ({"head_size": 300}, A2, None),
        ({"s0": 2048, "causal_mask": True}, A2, {"s1": 2048}),
        ({"s0": 3072, "s1": 3000, "causal_mask": True}, A2, {"s1": 3072}),
        ({"s0": 5000, "s1": 5000, "causal_mask": True}, A2, {"s0": 5120, "s1": 5120}),
        ({"s0": 5008, "s1": 5008, "causal_mask": True}, A2, {"s0": 5120, "s1": 5120}),  # though tiles of 16 serve it
    ],
)
def test_fix(changes, chip, fix):
    assert check(Attention(**changes), chip).fix == fix


@pytest.mark.thorough(one_in=5)
@pytest.mark.parametrize("seed", range(24))
def test_a_padding_fix_is_about_as_quick_as_the_users_tiling_on_the_next_length(seed):
    draw = random.Random(seed)
    m, n, t = draw.choice([(128, 128, 256), (128, 128, 512), (64, 128, 128), (64, 64, 128), (128, 128, 128)])
    causal, s0 = draw.random() < 0.5, draw.randrange(1, 6000) | 1
    s1 = s0 if causal else draw.randrange(1, 6000)
    config = Attention(s0=s0, s1=s1, causal_mask=causal, cube_s0=m, cube_s1=n, tile_s1=t)
    plain = simulate(
        config.replace({"s0": padded(s0, m), "s1": padded(s1, n) if causal else max(padded(s1, t), 2 * t)})
    )
    checked = check(config)
    fixed = simulate(config.replace(checked.fix))
    assert (plain.verdict, fixed.verdict) == ("ok", "ok")
    assert checked.fix_us == fixed.time_us <= 1.1 * plain.time_us


@pytest.mark.parametrize(
    ("config", "chip", "spaces"),
    [
        (Attention(head_size=32, cube_s0=32), A2, {"UB", "L0C"}),
        (Attention(head_size=32, cube_s0=32), A5, {"L0C"}),
        (Attention(head_size=32, cube_s0=64, cube_s1=16, tile_s1=16), A2, {"UB"}),
        (small(), A2, {"UB"}),  # no tile of 16 rows is large enough, so the fix pads
    ],
)
def test_the_fix_for_a_pipe_hazard_is_a_larger_tile(config, chip, spaces):
    result = check(config, chip)
    assert {(f.rule, f.space) for f in result.findings} == {("pipe-hazard", space) for space in spaces}
    fixed = config.replace(result.fix)
    assert fixed.cube_s0 * fixed.cube_s1 > config.cube_s0 * config.cube_s1
    assert check(fixed, chip).verdict == "ok"


def test_the_fix_is_shown_with_its_time_or_said_to_be_missing():
    assert dict(check(Attention(qk_preload=1)).summary())["fix"] == "QK_PRELOAD = 2, which takes 17.0 µs"
    assert dict(check(Attention(head_size=300)).summary())["fix"] == "none, since no change of constants helps"


def test_a_fix_is_never_too_large_to_check():
    config = Attention(s0=2**18 - 16, s1=2**18 - 16)  # only tiles past the limit on sub-tiles serve it
    assert check(config).fix == {"s0": 2**18, "s1": 2**18}


@pytest.mark.parametrize(
    ("changes", "chip", "rule"),
    [
        ({"cv_fifo_size": 257, "cube_s0": 32, "s1": 8192}, A2, "fifo-size"),
        ({"cons_sync_period": 256, "revision": "2026-08"}, A5, "period-size"),
    ],
)
def test_a_count_that_wraps_in_8_bits_is_wrong(changes, chip, rule):
    result = check(Attention(**changes), chip)
    assert (result.verdict, rules(result)) == ("wrong", {rule})


def distance(config, changes):
    return sum(abs(value - getattr(config, name)) / max(getattr(config, name), 1) for name, value in changes.items())


@pytest.mark.parametrize(
    ("config", "chip"),
    [
        (small(7, **pipeline(9, 6, 4)), A2),
        (small(5, **pipeline(12, 4, 3)), A2),
        (small(6, 3, head_size=32, **pipeline(5)), A5),
        (small(30, fifo_mode=2, **pipeline(9, 12, 12)), A5),
        (small(17, fifo_mode=2, **pipeline(7, 8, 8)), A5),
    ],
)
def test_no_single_change_is_nearer_than_the_fix(without_pipe_hazards, config, chip):
    fix = check(config, chip).fix
    assert len(fix) == 1
    assert check(config.replace(fix), chip).verdict == "ok"
    counts = itertools.product(("qk_preload", "cv_fifo_size", "cons_sync_period"), range(1, 32))
    sizes = itertools.product(("cube_s0", "cube_s1", "tile_s1"), range(16, 257, 16))
    nearer = [dict([each]) for each in (*counts, *sizes) if distance(config, dict([each])) < distance(config, fix)]
    assert [changes for changes in nearer if check(config.replace(changes), chip).verdict == "ok"] == []


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize("chip", [A2, A5])
@pytest.mark.parametrize("value", [1, 65536])
def test_any_constant_at_an_extreme_is_ok_or_can_be_fixed(chip, value):
    for name in (name for name, spec in Attention.constants().items() if type(spec.default) is int):
        config = Attention(**{name: value})
        if (name, value) == ("head_size", 65536):
            assert check(config, chip).fix is None  # no tiling serves it, and a fix never shrinks the problem
            continue
        fixed = check(config.replace(check(config, chip).fix or {}), chip)
        assert fixed.verdict == "ok", name
        assert "l1-race" not in rules(fixed, "warning")


@pytest.mark.parametrize(
    "config",
    [
        Attention(s0=96, s1=384, head_size=48),
        Attention(s0=96, s1=96, head_size=256, causal_mask=True),
        Attention(s0=32, s1=16, head_size=512, causal_mask=True),
    ],
)
def test_sound_tilings_are_all_that_pass_the_rules(config):
    chip = load_chip(A2)
    sizes = itertools.product(range(16, 97, 16), range(16, 385, 16), range(1, 7))
    tilings = [{"cube_s0": m, "cube_s1": n, "tile_s1": n * f} for m, n, f in sizes]
    passing = [tiling for tiling in tilings if passes_rules(config.replace(tiling | pipeline(2, 3, 1)), chip)]
    assert passing
    assert list(sound_tilings(config, chip)) == passing
