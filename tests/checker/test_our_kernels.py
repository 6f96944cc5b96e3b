"""Our rules vouch for the blocks that `check` does not look at. Here the checker looks at all, with no rules."""

import dataclasses
import random

import pytest

from sim import Layer, Matmul, check, load_chip, record, verify
from sim.kernels.matmul.constants import MODES, OUTPUT_TYPES
from sim.offers.rules import Rules
from tests.attention.shapes import A2, A5


def a_matmul(draw):
    pick, between = draw.choice, draw.randint
    options = {
        **{f"process_{axis}": pick([16, 32]) for axis in "mnk"},
        **{name: between(1, 4) for name in ("step_ka", "step_kb", "split_k", "swizzle_count", "workspace_buffers")},
        **{name: between(1, 40) for name in ("depth_a1", "depth_b1")},
        **{name: between(0, 1) for name in ("swizzle_dir", "shuffle_k", "p_tiles")},
        **{name: pick([True, False]) for name in ("l0_ping_pong", "workspace_reuse", "relu", "quant_per_column")},
        **{name: between(20, 200) for name in ("single_core_m", "single_core_n", "offset_o")},
        **{"stride_o": between(200, 300), "ub_max_bits": between(1, 400_000), "out_dtype": pick(list(OUTPUT_TYPES))},
        **{"unit_flag": pick(["on", "off"]), "shared_operand": pick("ab")},
    }
    return Matmul(
        **{axis: between(1, 200) for axis in "mnk"},
        **{f"tile_{axis}": pick([16, 32, 48, 64, 128]) for axis in "mnk"},
        **{name: value for name, value in options.items() if draw.random() < 0.4},
        mode=pick(MODES),
        epilogue=pick(["none", "add", "gelu"]),
        cores=between(1, 4),
    )


def a_layer(draw):
    pick, kv_heads, n = draw.choice, draw.randint(1, 2), draw.choice([16, 32, 48, 64, 128, 256])
    slots, period = pick([(3, 3), (4, 2), (8, 4)])
    return Layer(
        **{name: pick([True, False]) for name in ("causal_mask", "pack_heads")},
        **{"heads": kv_heads * draw.randint(1, 3), "kv_heads": kv_heads, "batch": draw.randint(1, 2)},
        **{
            "s0": pick([1, 5, 32, 47, 128, 257]),
            "s1": pick([1, 17, 64, 250, 384, 1001]),
            "ragged": draw.random() < 0.8,
        },
        **{"head_size": pick([64, 80, 192, 256]), "v_head_size": pick([0, 64, 128]), "dtype": pick(["fp16", "bf16"])},
        **{"cube_s0": pick([16, 32, 64, 128]), "cube_s1": n, "tile_s1": n * pick([1, 2, 4]), "groups": pick([2, 24])},
        **{"qk_preload": draw.randint(2, slots - 1), "cv_fifo_size": slots, "cons_sync_period": period},
        mask_align=pick(["top-left", "bottom-right"]),
    )


@pytest.mark.parametrize("chip", [A2, A5])
@pytest.mark.parametrize(("make", "allowed"), [(a_matmul, set()), (a_layer, {"unwritten-read"})])
def test_what_the_rules_accept_has_no_hazard_race_gap_or_broken_limit(make, allowed, chip):
    draw, chip, accepted = random.Random(0), load_chip(chip), 0
    while accepted < 40:
        if not Rules.of(config := make(draw), chip).rejections():
            accepted += 1
            result = check(dataclasses.replace(record(config, chip), origin=None), all_blocks=True)
            assert {finding.rule for finding in result.findings} <= allowed, config


@pytest.mark.parametrize("changes", [{"depth_a1": 8, "depth_b1": 8}, {"mode": "ib-share"}, {"depth_a1": 12}], ids=str)
def test_more_slots_than_events_share_them(changes):
    config = Matmul(m=512, n=256, k=700, cores=1, mode="norm").replace(changes)
    result = verify(config)
    assert (result.findings, result.passed) == ([], True)
