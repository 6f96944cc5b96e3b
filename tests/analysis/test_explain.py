"""Breakdowns and changes add up, and the one run's sentence agrees with the simulated what-ifs."""

import dataclasses
import random
import re
from pathlib import Path

import pytest

from sim import Attention, Decode, InputError, Layer, Matmul, explain, load_chip, load_kernel, simulate
from sim.analysis.bottleneck import limits
from sim.analysis.resources import RESOURCES, doubled
from sim.answers.advice import advice, levers
from sim.answers.explanation import Explanation
from sim.answers.fixing import TIE
from sim.answers.what_ifs import what_ifs
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.kernels.registry import STARTING_POINTS

Lite, Minimal, Copy = (load_kernel(STARTING_POINTS[name]) for name in ("lite", "minimal", "attention"))
SOMETHING = 0.02  # of the kernel's time
# How the sentence spells each resource that it can blame.
WORDS = {
    "vector unit": ["vector arithmetic"],
    "cube": ["matrix unit"],
    "L2 bandwidth": ["L2 bandwidth"],
    "HBM bandwidth": ["HBM bandwidth"],
    "flag service": ["cross-core flag service"],
    "data paths": ["loads", "moves", "stores"],
    "dispatch": ["blocks' dispatch"],
    "scalar issue": ["scalar unit"],
}


def attention(draw, kind=Attention, **fixed):
    return kind(
        s0=draw([128, 384, 640, 1024]),
        s1=draw([1024, 2048]),
        causal_mask=draw([False, True]),
        cons_sync_period=draw([1, 4]),
        **fixed,
    )


def listing(draw):
    result = simulate(Attention(s1=draw([512, 1024])))
    return parse_listing("\n".join(full_listing(result.trace.program, 0)))


KERNELS = {
    "attention": ("910B2", attention),
    "august": ("910B2", lambda draw: attention(draw, revision="2026-08")),
    "a5": ("A5", lambda draw: attention(draw, fifo_mode=draw([0, 2]))),
    "file": ("910B2", lambda draw: attention(draw, Copy)),
    "layer": ("910B2", lambda draw: Layer(heads=draw([1, 3]), s0=512, causal_mask=draw([0, 1]), groups=draw([2, 4]))),
    "matmul": ("910B2", lambda draw: Matmul(m=draw([256, 768]), n=512, k=1024, epilogue=draw(["none", "gelu"]))),
    "split": ("910B2", lambda draw: Matmul(m=draw([128, 384]), n=256, k=2048, split_k=draw([2, 4]))),
    "lite": ("A5", lambda draw: Lite(s0=draw([128, 640]), version=draw(["v0", "v2", "v4", "v8"]), groups=draw([0, 2]))),
    "minimal": ("910B2", lambda draw: Minimal(block_rows=draw([32, 256]), slots=draw([1, 2, 3]))),
    "listing": ("910B2", listing),
}


def drawn(kernel, seed):
    """A small problem, on a chip with few cores and some scarce resources."""
    draw, (name, make) = random.Random(f"{kernel} {seed}").choice, KERNELS[kernel]
    chip = load_chip(name)
    scales = {
        "pool_rate": [1, 0.15, 0.08],
        "hbm_gb_s": [1, 0.1],
        "l2_bytes": [1, 1, 0],
        "flag_service_cycles": [1, 5, 10],
        "mmad_rate": [1, 1, 0.5],
    }
    changes = {figure: getattr(chip, figure) * draw(factors) for figure, factors in scales.items()}
    return simulate(make(draw), chip.edited(changes | {"cube_cores": draw([2, 3, 4])}))


def check_properties(result, other):
    found = Explanation(result.config, result.chip, result.findings, result.trace, what_ifs(result), baseline=other)
    assert sum(found.breakdown.values()) == found.time_us
    assert min(found.breakdown.values()) > 0
    assert sum(found.change.values()) == pytest.approx(found.time_us - other.time_us, abs=1e-9)
    assert found.change.keys() == found.breakdown.keys() | other.breakdown.keys()
    empty = sum(found.breakdown.get(cause, 0) for cause in ("idle groups", "imbalance", "dispatch"))
    assert found.occupancy == pytest.approx(1 - empty / found.kernel_us)

    times = [each["time_us"] for each in found.what_if]
    assert (times, {each["resource"] for each in found.what_if}) == (sorted(times), set(RESOURCES))
    blamed = {resource for resource, words in WORDS.items() if any(word in found.bottleneck for word in words)}
    assert blamed == {load.resource for load in limits(result.trace.launch)}
    assert blamed or "waiting" in found.bottleneck
    assert (len(blamed) > 1) == ("together" in found.bottleneck)
    if blamed:
        time = next(each.time_us for each in found.doublings if set(each.resources) == blamed)
        assert found.time_us - time > SOMETHING * found.kernel_us, (found.bottleneck, found.doublings)


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize("kernel", KERNELS)
def test_parts_add_up_and_the_sentence_agrees_with_the_what_ifs(kernel):
    other = drawn("minimal", 0)
    for seed in range(4):
        check_properties(result := drawn(kernel, seed), other)
        other = result


def test_they_do_so_too_where_the_steady_state_is_carried_forward():
    chip = load_chip("910B2").edited({"cube_cores": 4, "pool_rate": 400})
    result = simulate(Attention(s0=81920, s1=81920, causal_mask=True), chip)
    assert result.shortcut
    check_properties(result, drawn("minimal", 0))


def test_a_causal_mask_is_imbalance_and_the_longest_blocks_should_start_first():
    result = simulate(Attention(s0=4096, s1=4096, causal_mask=True))
    assert result.bottleneck.startswith("Limited by imbalance")
    assert result.occupancy == pytest.approx(0.55, abs=0.05)
    assert any("longest blocks first" in lever.title for lever in levers(result))


def test_one_block_is_idle_groups_and_the_large_levers_come_first():
    found = explain(Attention(s1=4096))
    assert "idle groups: 23 of 24" in found.bottleneck
    assert found.occupancy == pytest.approx(1 / 24)
    fusing, smaller, *_ = found.levers
    assert fusing.time_us == simulate(Layer(heads=24, kv_heads=24, s1=4096)).time_us / 24
    assert smaller.title.startswith("More and smaller blocks")
    assert smaller.time_us == simulate(found.config.replace(found.advice.changes)).time_us
    assert "unvalidated" in found.advice.sentence


def test_a_full_chip_is_limited_by_both_shared_resources():
    result = simulate(Attention(s0=16384, s1=16384))
    assert {load.resource for load in limits(result.trace.launch)} == {"L2 bandwidth", "flag service"}
    assert all(words in result.bottleneck for words in ("L2 bandwidth", "flag service", "together"))


def test_a_credit_for_every_tile_costs_flag_service():
    ours, theirs = (simulate(Attention(s0=3072, s1=16384, cons_sync_period=period)) for period in (1, 4))
    found = Explanation(ours.config, ours.chip, ours.findings, ours.trace, baseline=theirs)
    assert max(found.change, key=lambda cause: abs(found.change[cause])) == "flag service"
    assert re.search(r"more than the baseline \(\+[\d.]+% time\): flag service \+", found.attribution)


def test_misses_are_blamed_on_hbm():
    chip = load_chip("910B2").edited({"l2_bytes": 0, "hbm_gb_s": 100})
    found = explain(Matmul(m=512, n=512, k=1024), chip)
    assert "HBM bandwidth" in found.bottleneck
    assert found.what_if[0]["resource"] == "HBM bandwidth"


@pytest.mark.parametrize(("resource", "lane"), [("vector unit", "vec0.V"), ("cube", "cube.M")])
@pytest.mark.parametrize(("config", "chip"), [(Attention(), "910B2"), (Attention(), "A5"), (Lite(), "A5")])
def test_twice_as_fast_halves_all_of_a_unit_s_work(config, chip, resource, lane):
    slow, fast = (simulate(config, each) for each in (chip, doubled(load_chip(chip), [resource])))
    assert fast.pipes[lane].busy_us == pytest.approx(slow.pipes[lane].busy_us / 2)


@pytest.mark.parametrize(
    ("config", "chip"),
    [
        (Layer(heads=8, groups=2), "910B2"),
        (Lite(s0=1024, groups=2), "A5"),
        (Matmul(m=512, n=512, k=4096, cores=2), "910B2"),
    ],
)
def test_twice_the_cores_helps_a_kernel_that_fixes_its_groups(config, chip):
    assert next(each for each in what_ifs(simulate(config, chip)) if each.resource == "core count").gain > 0.3


def test_no_button_for_a_gain_inside_the_error():
    result = simulate(Attention(s1=2048))
    while changes := advice(result).changes:
        before, result = result.time_us, simulate(result.config.replace(changes))
        assert result.time_us <= before * (1 - TIE)
    assert result.config != Attention(s1=2048)


def test_idle_groups_do_not_take_the_blame_for_a_change_in_the_one_that_works():
    found = explain(Minimal(rows=256), baseline={"slots": 1})
    assert "idle groups" not in found.attribution
    assert "less than the baseline" in found.attribution


def test_a_baseline_is_a_configuration_a_result_or_changes():
    config, other = Minimal(), Minimal(slots=1)
    changes = [explain(config, baseline=each).change for each in (other, simulate(other), {"SLOTS": "1"})]
    assert changes[0] == changes[1] == changes[2] != {}
    assert explain(config, baseline=dataclasses.replace(config)).attribution == "It takes as long as the baseline."
    with pytest.raises(InputError, match="a baseline is"):
        explain(config, baseline=3)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("chip=910B4", {"chip": "910B4"}),
        ("revision=2026-08 QK_PRELOAD=2", {"revision": "2026-08", "qk_preload": 2}),
        ("kernel=layer", {"heads": 1}),
        ("kernel=mine.py tile-s1=128", {"tile_s1": 128}),
    ],
)
def test_the_command_takes_any_baseline(command, words, expected):
    Path("mine.py").write_bytes(STARTING_POINTS["attention"].read_bytes())
    status, (record,) = (outcome := command(f"explain --s1 512 --json --baseline {words}")).status, outcome.records
    assert status == 0
    assert record["baseline"]["config"].items() >= {"s1": 512, **expected}.items()
    assert sum(record["change"].values()) == pytest.approx(record["time_us"] - record["baseline"]["time_us"])
    assert record.keys() >= {"occupancy", "breakdown", "what_if", "pipes", "bottleneck"}


def test_the_command_for_people_and_without_a_time(command, refusal):
    status, out, _ = command("explain --s1 512 --baseline tile_s1=128")
    assert status == 0
    assert all(words in out for words in ("filling and draining", "twice as fast", "no such chip", "change"))
    hung = command("explain --s1 6144 --qk-preload 13 --json --baseline qk_preload=4")
    assert (hung.status, *map(hung.records[0].get, ("breakdown", "what_if", "change"))) == (1, None, [], None)
    assert "its verdict is rejected" in command("explain --s1 512 --baseline cube_s0=48").out
    assert "Did you mean" in refusal("explain --baseline qk_prelod=2")
    assert "NAME=VALUE" in refusal("explain --baseline chip")
    assert "twice" in refusal("explain --baseline s1=512 s1=1024")


def test_groups_that_idle_beside_a_full_hbm_are_not_blamed():
    result = simulate(Decode(batch=8, s1=8192))
    assert len(result.trace.launch.busy) < result.chip.cube_cores / 2
    assert result.bottleneck.startswith("Limited by HBM bandwidth")
