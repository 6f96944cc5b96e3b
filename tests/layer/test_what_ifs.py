"""Our own design beyond the fork."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import Layer, check, load_chip, simulate, verify
from sim.frontends import record
from tests.attention.shapes import rules
from tests.lang.test_recorder import plainly, streams

LLAMA = {"heads": 32, "kv_heads": 8, "causal_mask": True}
WARM = load_chip("910B2").edited({"starts_warm": True}, "test")  # or HBM would hide much of what packing saves


@st.composite
def layers(draw):
    kv_heads, m, n = draw(st.integers(1, 2)), draw(st.sampled_from([32, 64])), draw(st.sampled_from([32, 64]))
    slots, period = draw(st.sampled_from([(2, 1), (3, 3), (4, 2), (8, 4)]))
    return Layer(
        batch=draw(st.integers(1, 2)),
        heads=kv_heads * draw(st.integers(1, 3)),
        kv_heads=kv_heads,
        s0=draw(st.sampled_from([1, 5, 32, 47, 64, 100])),
        s1=draw(st.sampled_from([1, 17, 64, 100, 128, 250, 384])),
        lengths=draw(st.just(()) | st.lists(st.integers(1, 200), min_size=1, max_size=3).map(tuple)),
        causal_mask=draw(st.booleans()),
        window=draw(st.just(0) | st.sampled_from([1, 2, 31, 64, 100, 1000])),
        head_size=draw(st.sampled_from([64, 80, 192, 256])),
        v_head_size=draw(st.sampled_from([0, 64, 128])),
        dtype=draw(st.sampled_from(["fp16", "bf16"])),
        mask_align=draw(st.sampled_from(["top-left", "bottom-right"])),
        cube_s0=m,
        cube_s1=n,
        tile_s1=n * draw(st.sampled_from([1, 2])),
        groups=draw(st.sampled_from([2, 24])),
        qk_preload=draw(st.integers(2, min(slots, 4))),
        cv_fifo_size=slots,
        cons_sync_period=period,
        ragged=draw(st.sampled_from([True, True, False])),
        pack_heads=draw(st.booleans()),
    )


@settings(max_examples=50)
@given(layers(), st.sampled_from([load_chip("910B2"), load_chip("A5").edited({"direct_paths": False}, "test")]))
def test_what_is_ok_verifies_and_the_rest_has_a_fix(config, chip):
    result = verify(config, chip)
    assert result.passed == (result.verdict == "ok")
    if result.verdict == "ok":
        assert "what-if" in rules(result, "warning")
        assert rules(result, "warning") <= {"what-if", "stale-columns", "keys-never-read"}
    elif "rows-without-keys" not in rules(result):
        assert verify(config.replace(result.fix), chip).passed


@settings(max_examples=8)
@given(layers())
def test_repeats_give_the_instructions_of_a_plain_run(config):
    config = config.replace({"ragged": True, "mask_align": "top-left", "s1": max(config.s0, config.s1)})
    assert streams(record(config, load_chip("910B2"))) == streams(plainly(config))


@pytest.mark.parametrize(
    ("constants", "fix"),
    [
        ({"s0": 512, "s1": 512}, None),
        ({"s0": 3000, "s1": 3000}, {"ragged": True}),
        ({"s0": 32768, "s1": 32768}, None),
        ({"s0": 512, "s1": 8192, "mask_align": "bottom-right"}, None),
        ({"s0": 1, "s1": 4096, "mask_align": "bottom-right", "pack_heads": True}, {"ragged": True}),
        ({"s0": 512, "s1": 512, "head_size": 256}, {"cube_s0": 64}),
        ({"s0": 512, "s1": 512, "head_size": 192, "v_head_size": 128}, None),
    ],
)
def test_llamas_heads_get_an_ok_configuration(constants, fix):
    result = check(Layer(**LLAMA, **constants))
    assert result.fix == fix
    assert check(result.config.replace(fix or {})).verdict == "ok"


def test_the_fix_also_offers_padding():
    assert (
        "pad to S0 = 3072, S1 = 3072: that is 4.9% more scores, and exact"
        in check(Layer(s0=3000, s1=3000, **LLAMA)).notes[0]
    )
    assert "not exact" in check(Layer(s1=1000)).notes[0]


def test_packed_heads_read_each_key_once():
    decoding = Layer(s0=1, s1=4096, ragged=True, mask_align="bottom-right", batch=3, **LLAMA)
    apart, packed = simulate(decoding, WARM), simulate(decoding.replace({"pack_heads": True}), WARM)
    assert apart.gm_bytes["read"] > 3.5 * packed.gm_bytes["read"]
    assert apart.kernel_us > 2.5 * packed.kernel_us


def test_bf16s_error_is_shown_beside_fp16s():
    result = verify(Layer(s1=512, dtype="bf16"))
    assert result.passed
    assert 3 < result.max_abs_error / result.to_dict()["beside"]["type = fp16"] < 20


def test_the_fix_for_decoding_packs_the_heads():
    decoding = Layer(batch=8, heads=32, kv_heads=8, s0=1, s1=4096)
    checked = check(decoding, WARM)
    assert checked.fix == {"ragged": True, "pack_heads": True}
    assert checked.fix_us < simulate(decoding.replace({"ragged": True}), WARM).time_us / 2
