"""The decoding kernel: its numbers, its work lists, and the times that its defaults reach."""

import dataclasses
import random

import numpy as np
import pytest

from sim import Decode, InputError, check, load_chip, load_kernel, simulate, verify
from sim.kernels.joining import joined
from sim.lang.declaring import declared

CHIPS = ("910B2", "950PR_9579")
LATENT = {"heads": 128, "head_size": 576, "latent": True}
GROUPED = {"heads": 28, "kv_heads": 4}


def drawn(seed):
    pick = random.Random(seed).choice
    s0, kv_heads, latent = pick([1, 1, 2, 3, 4, 7]), pick([1, 2]), pick([False, False, True])
    return Decode(
        heads=kv_heads * pick([1, 2, 3, 7, 17]),
        kv_heads=kv_heads,
        s0=s0,
        lengths=tuple(pick([s0, s0 + 1, 77, 128, 129, 130, 513, 700]) for _ in range(pick([1, 2, 3]))),
        head_size=pick([576, 320]) if latent else pick([16, 64, 80, 128, 256]),
        v_head_size=pick([0, 0, 64, 272]),
        dtype=pick(["fp16", "bf16"]),
        page_size=pick([128, 128, 16, 48, 256]),
        latent=latent,
        window=pick([0, 0, 0, 1, 2, 128, 300]),
        splits=pick([0, 0, 1, 2, 5]),
        cube_s0=pick([0, 0, 16, 128]),
        tile_s1=pick([0, 0, 128, 384]),
        groups=pick([0, 1, 3]),
        qk_preload=pick([1, 2, 2, 6]),
    )


@pytest.mark.parametrize("seed", range(24))
def test_what_is_ok_verifies_and_what_is_not_has_a_fix_that_does(seed):
    config, chip = drawn(seed), CHIPS[seed % 2]
    checked = check(config, chip)
    if checked.verdict != "ok":
        assert checked.verdict == "rejected"
        config = config.replace(checked.fix)
    result = verify(config, chip, seed=seed, inputs=("normal", "sparse-values", "every-key")[seed % 3])
    assert (result.verdict, result.passed) == ("ok", True)
    assert [finding.rule for finding in result.findings] == ["what-if"]


def test_a_long_list_of_splits_is_replayed_with_all_that_the_second_phase_reads():
    result = verify(Decode(heads=4, kv_heads=2, lengths=(513, 2, 200), splits=5, groups=1))
    assert result.proof.excerpt
    assert result.passed


def test_the_reference_is_attention_over_each_rows_own_pages():
    config = Decode(heads=4, kv_heads=2, s0=2, lengths=(40, 9), head_size=16, page_size=8, window=20)
    kernel, rng = declared(config, load_chip("910B2")), np.random.default_rng(0)
    inputs = {name: rng.normal(size=(each.rows, each.cols)) for name, each in kernel.declared.tensors.items()}
    pages = [page for table in kernel.tables for page in table]
    assert sorted(pages) == list(range(7)) != pages
    found = kernel.reference(slice(0, 16), inputs)
    for row, (sequence, head, token) in enumerate(np.ndindex(2, 4, 2)):
        end = config.lengths[sequence] - 1 + token
        k, v = (inputs[name].reshape(7, 8, 2, 16)[kernel.tables[sequence], :, head // 2] for name in "kv")
        k, v = (each.reshape(-1, 16)[max(end - 20, 0) : end] for each in (k, v))
        weights = np.exp(k @ inputs["q"][row] / 4)
        assert found[row] == pytest.approx(weights @ v / weights.sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(c.tri, last_seen + 1)", "(c.tri, last_seen + 2)"),
        ("table[page] * size", "page * size"),
        ("c.mul(sums, sums, maxima)", "pass"),
        ("c.wait(self.weights_free)", "pass"),
    ],
)
def test_a_slip_in_a_copy_is_found(right, wrong, tmp_path):
    text = joined(Decode).text.decode()
    assert text.count(right) == 1
    (path := tmp_path / "mine.py").write_text(text.replace(right, wrong), encoding="utf-8")
    assert check(load_kernel(path)(heads=2, s0=2, s1=600, splits=2, groups=1)).verdict == "wrong"


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "problem", [{"s1": 1}, {"s1": 131072}, {"batch": 25}, {"lengths": (7, 30000, 900), "window": 999}]
)
@pytest.mark.parametrize("heads", [GROUPED, LATENT])
def test_the_items_take_each_visible_key_once(heads, problem, chip):
    config = Decode(**heads, **problem)
    kernel = declared(config, load_chip(chip))
    assert not kernel.declared.failures
    ends = {}
    for item in sorted(item for items in kernel.lists[: kernel.second_phase] for item in items):
        assert ends.get(item[:3], config.first_key(config.key_counts[item.sequence])) == item.start < item.end
        ends[item[:3]] = item.end
    assert list(ends.values()) == [keys for keys in config.key_counts for _ in range(4 if heads is GROUPED else 2)]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "problem", [GROUPED | {"s1": 16384}, GROUPED | {"lengths": (100, 9000, 2000)}, LATENT | {"s1": 2048}]
)
def test_the_chosen_splits_are_about_the_best(problem, chip):
    chosen, *given = (simulate(Decode(**problem, splits=splits), chip).time_us for splits in (0, 1, 3, 6, 12))
    assert chosen < 1.05 * min(given)
    assert chosen < 0.75 * given[0]


@pytest.mark.parametrize("chip", CHIPS)
def test_the_cache_streams_at_what_hbm_delivers_unless_it_is_warm(chip):
    config, chip = Decode(**GROUPED, batch=4, s1=8192), load_chip(chip)
    time, least = simulate(config, chip).time_us, 4 * 4 * 8192 * 512 / chip.delivered_gb_s / 1000
    assert least < time < 2 * least
    assert simulate(config, dataclasses.replace(chip, starts_warm=True)).time_us < 0.8 * time


def test_a_window_costs_only_the_keys_in_it():
    long, short = Decode(**GROUPED, s1=100_000, window=1000), Decode(**GROUPED, s1=1000)
    assert simulate(long).time_us == pytest.approx(simulate(short).time_us, rel=0.1)


@pytest.mark.parametrize(
    ("constants", "rule", "fix"),
    [
        ({"heads": 7, "kv_heads": 2}, "heads", {"heads": 8}),
        ({"head_size": 72}, "head", {"head_size": 80}),
        ({"tile_s1": 100}, "whole-sub-tiles", {"tile_s1": 0}),
        ({"s0": 4, "lengths": (100, 3)}, "rows-without-keys", None),
        ({"latent": True, "v_head_size": 256}, "latent", None),
    ],
)
def test_what_it_cannot_run_is_rejected_by_name(constants, rule, fix):
    checked = check(Decode(**constants))
    assert (checked.verdict, checked.findings[0].rule, checked.fix) == ("rejected", rule, fix)


def test_a_launch_past_the_size_limit_is_refused_at_once():
    with pytest.raises(InputError, match="loads of K are past the size limit"):
        Decode(batch=4096, heads=8, kv_heads=8, s1=2**20)
