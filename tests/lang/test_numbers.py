"""One wrong key fails, and a right kernel passes with a factor of two to spare."""

import numpy as np
import pytest

from sim import InputError, Matmul, check, verify
from sim.interpreter.tensors import Tensor
from sim.offers.patterns import PATTERNS
from sim.program.program import GlobalTensor
from tests.attention.shapes import rules
from tests.lang.kernels import NAMED, Product, Rows

MASK = "row + cfg.diagonal - start"
DECODING = {"ragged": True, "causal_mask": True, "mask_align": "bottom-right", "head_size": 64}


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize(
    ("s0", "s1", "off"), [(1, 32768, "- 1"), (1, 65001, "- 1"), (2, 32768, "+ 1"), (70, 8200, "+ 1")]
)
def test_one_wrongly_masked_key_fails(edited, dtype, s0, s1, off):
    config = edited("layer", MASK, f"row + cfg.diagonal {off} - start")(s0=s0, s1=s1, dtype=dtype, **DECODING)
    assert rules(check(config)) == {"replay-failed"}


def test_verify_fails_what_check_fails_and_shows_that_replay(edited):
    config = edited("layer", MASK, "row + cfg.diagonal - 1 - start")(s0=1, s1=65536, dtype="bf16", **DECODING)
    result = verify(config)
    assert (result.verdict, result.passed, result.experiment.pattern) == ("wrong", False, "every-key")
    assert result.max_abs_error > 10 * result.replay.tolerance


@pytest.mark.parametrize(
    ("s1", "edit"),
    [
        (32760, ("t, sight.s1 - sight", "t, sight.s1 - 1 - sight")),
        (
            32768,
            ("work.key_top + t * cfg.tile_s1 + j *", "work.key_top + t * cfg.tile_s1 + (j - (t == 9 and j == 2)) *"),
        ),
        (8192, ("self.factors[t][:rows]", "self.factors[t % 7][:rows]")),
    ],
    ids=["a stale weight", "a wrong tile of K", "a late factor"],
)
def test_one_row_is_enough_to_show(edited, s1, edit):
    assert rules(check(edited("layer", *edit)(s0=1, s1=s1, ragged=True, dtype="bf16"))) == {"replay-failed"}


def test_an_output_left_from_the_last_item_fails(edited):
    edit = ("work.first_tile, c.half", "work.first_tile + (u == 6), c.half")
    assert rules(check(edited("layer", *edit)(heads=4, s1=1536, groups=1, dtype="bf16"))) == {"replay-failed"}


def test_a_lost_tile_of_a_long_row_fails(edited):
    config = edited("lite", "cfg.s1 // SIDE\n", "cfg.s1 // SIDE - 1\n")(s0=128, s1=32768)
    assert rules(check(config)) == {"replay-failed"}


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("start", "constants"),
    [
        ("attention", {"s0": 512, "causal_mask": True}),
        ("layer", DECODING | {"s0": 3, "s1": 4099, "heads": 4, "kv_heads": 2, "dtype": "bf16", "pack_heads": True}),
        ("lite", {"s0": 128, "s1": 2048, "version": "v8"}),
    ],
)
def test_attention_has_room_under_every_pattern(edited, start, constants, pattern):
    result = verify(edited(start)(**constants), inputs=pattern)
    assert (result.passed, result.replay.slack) == (True, 1)
    assert result.replay.used <= 0.5


@pytest.mark.parametrize(
    "config",
    [
        *(Rows(recipe=recipe, dtype=dtype) for recipe in NAMED for dtype in ("fp16", "fp32")),
        *(Product(dtype=dtype, k=1024) for dtype in ("fp16", "fp32")),
        *(Matmul(m=256, n=256, k=512, out_dtype=each) for each in ("fp16", "bf16", "fp32", "int8")),
        *(Matmul(m=256, n=256, k=512, epilogue=each) for each in ("add", "gelu")),
    ],
    ids=lambda config: config.describe(),
)
def test_other_kernels_have_room(config):
    result = verify(config)
    assert result.passed
    assert result.replay.used <= 0.5


def test_rounding_widens_the_tolerance_and_a_slip_does_not(edited):
    assert verify(Rows(recipe="softmax")).replay.slack > 2
    assert rules(check(Product(dtype="fp32", k=1024, lost=3))) == {"replay-failed"}
    slight = verify(edited("minimal", 'np.exp(inputs["x"][rows])', '1.0001 * np.exp(inputs["x"][rows])')())
    assert (slight.passed, slight.replay.slack) == (False, 1)


@pytest.mark.parametrize(("tolerance", "passed"), [(0.25, False), (1, True)])
def test_a_kernels_own_tolerance_is_absolute(edited, tolerance, passed):
    edits = ("self.search_space =", f"self.tolerance = {tolerance}; _ =", "return np.exp", "return 0.5 + np.exp")
    result = verify(edited("minimal", *edits)())
    assert (result.passed, result.replay.tolerance) == (passed, tolerance)


def test_a_tensor_larger_than_memory_is_replayed_with_progress(edited):
    edits = ('"x", cfg.rows', '"x", 2**30', "self.x[top : top + cfg.tile_rows]", "self.x.part(16, 256, top + 2**29)")
    config, seen = edited("minimal", *edits, 'inputs["x"][rows]', 'inputs["x"][2**29 :][rows]')(), []
    result = check(config, progress=lambda done, total: seen.append(total))
    assert (result.verdict, result.caveat, result.proof.replayed) == ("ok", "", "all 4 blocks, 100% of the output")
    assert max(seen) > 100


def test_the_replay_is_spread_over_the_launch(edited):
    result = verify(edited("minimal")(rows=2**17, cols=8))
    assert set(np.array(result.experiment.blocks) // 128) == {0, 1, 2, 3}
    assert result.to_dict()["replayed_share"] == len(result.experiment.blocks) / 512


def test_all_blocks_of_a_huge_output_are_refused(edited, monkeypatch):
    monkeypatch.setattr("sim.answers.experiment.MOST_JUDGED", 1000)
    with pytest.raises(InputError, match="to replay all blocks"):
        verify(edited("minimal")(), all_blocks=True)


@pytest.mark.parametrize(
    "use",
    [
        "x[5:9]", "x[-3:, 2]", "x[7]", "x[[3, -1]]", "x[::9000]", "x.T[1]", "(x @ np.ones(16))[:5]", "np.sum(x)",
        "x.reshape(4, -1, 16)[-1, 2:5]", "x.reshape(2, 4, -1, 16)[1][2][:3]", "x.reshape(2, 4, -1, 16)[:, 1, 7]",
        "x.reshape(-1, 32)[9]", "x.reshape((4, -1, 16))[1:3, 5]", "x.__isub__(1)[4]", "(len(x), x.shape, x.ndim)[0]",
    ],
)  # fmt: skip
def test_a_large_input_acts_as_its_array(use):
    form = GlobalTensor("input", 2**17, 16, "float32", 24, offset=8)
    tensor = Tensor("x", form, lambda rows: np.add.outer(np.array(rows), np.arange(16) / 16))
    lazily, whole = (eval(use, {"x": x, "np": np}) for x in (tensor.widened(), tensor.rows().astype(float)))
    assert np.array_equal(lazily, whole)
