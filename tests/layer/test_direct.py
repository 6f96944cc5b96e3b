"""The layer on a chip with direct paths."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import Layer, check, load_chip, simulate, verify
from sim.frontends import record
from sim.search.tune import tune
from tests.attention.shapes import rules
from tests.lang.test_recorder import plainly, streams

CHIP = load_chip("950PR_9579")
PREFILL = Layer(heads=32, kv_heads=8, s0=1024, s1=1024, causal_mask=True)


@st.composite
def layers(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    kv_heads = one_of(1, 2)
    return Layer(
        batch=one_of(1, 2),
        heads=kv_heads * one_of(1, 2, 3),
        kv_heads=kv_heads,
        s0=one_of(1, 5, 32, 47, 129),
        s1=one_of(1, 17, 128, 250, 384),
        lengths=tuple(draw(st.lists(st.integers(1, 200), max_size=3))) * draw(st.booleans()),
        causal_mask=draw(st.booleans()),
        window=one_of(0, 0, 1, 50, 128),
        head_size=one_of(64, 80, 128, 256),
        v_head_size=one_of(0, 64, 144),
        dtype=one_of("fp16", "bf16"),
        mask_align=one_of("top-left", "bottom-right"),
        cube_s0=one_of(32, 48, 128),
        cube_s1=one_of(48, 128, 256),
        groups=one_of(0, 1, 3),
        qk_preload=one_of(1, 2, 4, 7),
        pack_heads=draw(st.booleans()),
    )


def instructions(config):
    return [each for template in record(config, CHIP).templates for each in template.instructions]


@settings(max_examples=40)
@given(layers())
def test_what_is_ok_verifies_and_the_rest_has_a_fix(config):
    result = verify(config, CHIP)
    assert result.verdict in ("ok", "rejected")
    assert result.passed == (result.verdict == "ok")
    if result.passed:
        assert rules(result, "warning") <= {"what-if", "what-if-chip", "keys-never-read"}
    elif "rows-without-keys" not in rules(result):
        assert verify(config.replace(result.fix), CHIP).passed


@pytest.mark.parametrize("problem", [{"s0": 47, "s1": 300, "mask_align": "bottom-right"}, {"lengths": (1, 77, 200)}])
def test_repeats_give_the_instructions_of_a_plain_run(problem):
    config = Layer(heads=3, window=90, pack_heads=True, v_head_size=144, cube_s0=32, cube_s1=48, groups=2, **problem)
    assert streams(record(config, CHIP)) == streams(plainly(config, CHIP))


@pytest.mark.parametrize("changes", [{}, {"s0": 1000, "s1": 1000}, {"head_size": 256}])
def test_the_defaults_serve_any_shape_on_all_groups(changes):
    result = simulate(PREFILL.replace(changes), CHIP)
    assert result.verdict == "ok"
    assert result.facts.derived()["groups"] == CHIP.cube_cores


def test_only_inputs_and_the_output_pass_through_global_memory():
    found = instructions(Layer())
    assert {"move_split", "insert", "fused"} <= {each.op for each in found}
    assert {operand.space for each in found for operand in each.operands if operand.is_global} == set("qkvo")
    assert check(Layer(), CHIP).facts.workspace_bytes() == 0


@pytest.mark.parametrize("switch", ["direct_paths", "register_vectors"])
def test_a_chip_that_lacks_either_feature_runs_the_fork(switch):
    result = check(Layer(), CHIP.edited({switch: False}, "a test"))
    assert result.verdict == "ok"
    assert result.facts.workspace_bytes() > 0


def test_short_items_cost_little_more_than_their_tiles_in_one_long_item():
    short, long = (simulate(Layer(s0=s0, s1=s1, groups=1), CHIP) for s0, s1 in ((4096, 256), (128, 8192)))
    assert short.kernel_us < 1.25 * long.kernel_us


def test_a_window_skips_the_tiles_that_it_hides():
    whole = Layer(s0=4096, s1=4096, causal_mask=True, groups=2)
    assert simulate(whole.replace({"window": 256}), CHIP).kernel_us < simulate(whole, CHIP).kernel_us / 3


def test_the_constants_of_global_rings_change_nothing_and_a_note_says_so():
    config = Layer(s1=2048, tile_s1=256, cv_fifo_size=4)  # on A2/A3, this overwrites a rescale factor
    result = simulate(config, CHIP)
    assert (result.verdict, result.time_us) == ("ok", simulate(Layer(s1=2048), CHIP).time_us)
    assert any("TILE_S1 = 256, CV_FIFO_SIZE = 4 changes nothing" in note for note in result.notes)


def test_tuning_packs_the_heads_of_short_rows_and_leaves_the_idle_constants():
    config = Layer(batch=8, heads=32, kv_heads=4, s0=8, s1=256)
    best = tune(config, CHIP).best[0].config
    assert best.pack_heads
    assert best.changes_from(config).keys() <= {"pack_heads", "cube_s0", "cube_s1", "qk_preload"}
