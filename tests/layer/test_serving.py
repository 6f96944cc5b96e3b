"""Mixed lengths, a window, the cache in HBM, and the advice to split the keys."""

import numpy as np
import pytest

from sim import Decode, Layer, check, explain, load_chip, load_kernel, simulate
from sim.answers.advice import levers
from sim.kernels.layer.splitting import split_keys
from sim.kernels.loading import starting_text
from sim.lang.declaring import declaration
from tests.attention.shapes import rules

CHIP = load_chip("910B2")
CHUNK = {"causal_mask": True, "mask_align": "bottom-right"}
DECODING = Layer(heads=28, kv_heads=4, s0=1, s1=32768, ragged=True, pack_heads=True, **CHUNK)


def random_inputs(kernel):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=(each.rows, each.cols)) for name, each in kernel.declared.tensors.items()}


def row_by_row(config, inputs):
    q, k, v, rows = iter(inputs["q"]), inputs["k"], inputs["v"], []
    for s0, s1 in [(n, n) for n in config.lengths] or [(config.s0, config.s1)] * config.batch:
        for head in range(config.heads):
            top = head // (config.heads // config.kv_heads) * s1
            for end in range(s1 - s0 + 1, s1 + 1):
                seen = slice(top + max(end - (config.window or end), 0), top + end)
                weights = np.exp(k[seen] @ next(q) / config.head_size**0.5)
                rows.append(weights @ v[seen] / weights.sum())
        k, v = k[config.kv_heads * s1 :], v[config.kv_heads * s1 :]
    return np.array(rows)


@pytest.mark.parametrize(
    "constants", [{"lengths": (5, 1, 40)}, {"lengths": (9, 30), "window": 7}, {"batch": 2, "s0": 3, "window": 100}]
)
def test_the_reference_is_attention_a_row_at_a_time(constants):
    config = Layer(heads=4, kv_heads=2, **CHUNK, **constants)
    kernel = declaration(config, CHIP)
    expected = row_by_row(config, inputs := random_inputs(kernel))
    assert kernel.reference(slice(0, len(expected)), inputs) == pytest.approx(expected)
    assert kernel.reference(slice(7, 23), inputs) == pytest.approx(expected[7:23])


def test_equal_lengths_are_a_batch_and_a_window_past_the_keys_is_the_mask():
    batch = Layer(batch=2, heads=3, s0=1024, s1=1024, causal_mask=True)
    others = Layer(heads=3, lengths=(1024, 1024), causal_mask=True), batch.replace({"window": 1024, "causal_mask": 0})
    assert {(each.time_us, each.tflops) for each in map(simulate, others)} == {
        ((same := simulate(batch)).time_us, same.tflops)
    }


def test_tiles_that_the_window_hides_are_not_loaded():
    short, long = (simulate(DECODING.replace({"s1": s1, "window": 1024})) for s1 in (1024, 32768))
    assert (long.time_us, long.gm_bytes) == (short.time_us, short.gm_bytes)


@pytest.mark.parametrize(("s0", "verdict"), [(138, "ok"), (139, "rejected")])
def test_a_row_needs_a_key_in_its_window(s0, verdict):
    result = check(Layer(s0=s0, s1=129, window=10))
    assert (result.verdict, "rows-without-keys" in rules(result)) == (verdict, verdict != "ok")


def test_long_and_short_sequences_load_the_groups_evenly():
    result = simulate(Layer(heads=8, lengths=(100, 700, 3000, 50), causal_mask=True))
    assert result.breakdown["imbalance"] < 0.1 * result.time_us


@pytest.mark.parametrize(
    ("constants", "share"),
    [
        ({"s0": 1024}, 0),
        ({"lengths": (100, 900)}, 0),
        ({"causal_mask": True}, 0),
        ({}, 7 / 8),
        (CHUNK, 7 / 8),
        (CHUNK | {"window": 129}, 1 / 2),
    ],
)
def test_the_keys_from_before_this_step_come_from_hbm(constants, share):
    tensors = declaration(Layer(**constants), CHIP).declared.tensors
    assert [tensors[name].from_hbm for name in "qkv"] == [0, share, share]


def test_decoding_is_no_faster_than_hbm_unless_the_cache_is_warm():
    config = DECODING.replace({"batch": 6, "s1": 4096})
    least_us = 6 * 4 * 4096 * 128 * 2 * 2 / CHIP.hbm_gb_s / 1000
    assert simulate(config, CHIP.edited({"starts_warm": True}, "test")).kernel_us < least_us
    assert simulate(config, CHIP).kernel_us > least_us


def test_idle_groups_bring_the_advice_to_split_the_keys():
    (lever,) = (each for each in explain(DECODING).to_dict()["levers"] if each["opens"])
    opened = Decode(**lever["opens"]["config"])
    assert opened == Decode(heads=28, kv_heads=4, s1=32768)
    assert "Split the keys" in lever["title"]
    assert lever["time_us"] == pytest.approx(simulate(opened).time_us)
    assert not any(each.opens for each in levers(simulate(DECODING.replace({"batch": 6, "s1": 2048}))))


@pytest.mark.parametrize("constants", [{"s0": 3}, {"s0": 64, "window": 70, **CHUNK}])
def test_the_advice_keeps_the_work(constants):
    config = Layer(batch=2, heads=4, kv_heads=2, s1=200, ragged=True, **constants)
    other = Decode().replace(split_keys(config, CHIP).constants)
    assert declaration(other, CHIP).flops == declaration(config, CHIP).flops


def test_more_rows_than_decode_takes_get_the_advice_in_words():
    rows = Decode.constants()["s0"].maximum
    most, more = (Layer(s0=s0, s1=4096, ragged=True, **CHUNK) for s0 in (rows, rows + 1))
    assert split_keys(more, CHIP) is None
    assert not any("no item" in note for note in check(most).notes)
    assert "23 of the 24 core groups get no item" in check(more).notes[0]
    assert split_keys(most.replace({"mask_align": "top-left"}), CHIP) is None


@pytest.mark.parametrize("chip", ["910B2", "A5"])
def test_a_copy_is_our_kernel_on_either_chip(tmp_path, chip):
    (tmp_path / "mine.py").write_bytes(starting_text("layer"))
    constants = {"heads": 2, "lengths": (100, 300), "window": 150}
    ours, copy = simulate(Layer(**constants), chip), simulate(load_kernel(tmp_path / "mine.py")(**constants), chip)
    assert (copy.verdict, copy.time_us, copy.instructions, copy.notes) == (
        "ok",
        ours.time_us,
        ours.instructions,
        ours.notes,
    )
