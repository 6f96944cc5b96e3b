import numpy as np
import pytest

from sim import Attention, InputError, verify
from sim.answers.verification import tile_errors
from sim.kernels.attention import numerics
from sim.offers.patterns import PATTERNS
from tests.attention.shapes import A2, A5, attention, generate, pipeline, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

CAUSAL = small(3, 2, cube_s1=32, tile_s1=64, s0=160, s1=160, causal_mask=True)


@pytest.mark.parametrize("causal", [False, True])
def test_reference_is_plain_attention(causal):
    config = small(s0=2560, s1=2560, causal_mask=causal)  # longer than one chunk of keys
    inputs = generate(config, "normal", 0)
    q, k, v = (inputs[name].astype(float) for name in "qkv")
    weights = np.exp(q[-16:] @ k.T / 4)
    weights = np.tril(weights, 2560 - 16) if causal else weights
    assert attention(config, inputs, config.blocks - 1) == pytest.approx(weights @ v / weights.sum(1, keepdims=True))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("config", "chip"), [(Attention(s1=768), A2), (CAUSAL, A2), (small(9, fifo_mode=2), A5)])
def test_every_pattern_passes(pattern, config, chip):
    result = verify(config, chip, inputs=pattern)
    assert result.passed
    assert result.departure is None


def test_rising_maximum_rescales_at_every_tile():
    factors = verify(small(6), inputs="rising-max").stages["rescale"].computed
    assert (np.median(factors[1:], axis=(1, 2)) < 0.5).all()


def test_constant_rows_give_the_mean_of_v():
    result = verify(small(), inputs="constant-rows")
    assert np.allclose(result.output, result.experiment.inputs["v"].rows().astype(float).mean(axis=0), atol=1e-5)


def test_the_seed_decides_the_inputs():
    first, again, other = (verify(small(), seed=seed).output for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_tolerance_scales_with_v():
    inputs = generate(small(), "normal", 0)
    plain, large = (verify(small(), inputs={**inputs, "v": inputs["v"] * scale}) for scale in (1, 64))
    assert plain.replay.tolerance == pytest.approx(2e-3, rel=0.25)
    assert large.replay.tolerance == pytest.approx(64 * plain.replay.tolerance)
    assert large.passed


def test_a_read_out_of_bounds_is_reported_and_gives_nan():
    result = verify(small(2, s0=48, causal_mask=True))
    assert np.isfinite(result.output[:32]).all()
    assert np.isnan(result.output[32:]).all()
    assert (result.max_abs_error, result.passed, result.upstream_passes) == (None, False, False)
    assert result.to_dict()["out_of_bounds"][0] == "cube reads bytes 1,024 to 1,536 of k, which has 1,024"


def test_output_that_is_never_written_holds_garbage():
    result = verify(small(s1=8))
    assert np.isfinite(result.output).all()
    assert np.abs(result.output).min() > 100
    assert not result.passed


@pytest.mark.parametrize(
    ("config", "departure"),
    [
        (small(6, **pipeline(4, 4)), (1, "rescale")),
        (small(4, **pipeline(3, 3, 2)), (0, "QK")),
        (small(s1=72), (3, "O")),
        (small(cube_s1=512, tile_s1=512, s1=1024), (0, "PV")),
    ],
)
def test_first_departure(config, departure):
    result = verify(config)
    assert result.departure == departure
    assert dict(result.summary())["departs"] == "block 0, first at tile {}, in {}".format(*departure)


def test_stages_follow_their_references():
    stages = verify(small(3, 2)).stages
    assert list(stages) == ["QK", "max", "P", "sum", "PV", "rescale", "O"]
    assert stages["P"].computed.shape == (3, 32, 32)
    assert max(tile_errors(values).max() for values in stages.values()) < 5e-3


def test_a_long_row_keeps_its_first_tiles(monkeypatch):
    monkeypatch.setattr(numerics, "_KEPT_VALUES", 3 * 2 * 16 * 32)
    errors = tile_errors(verify(small(6)).stages["O"])
    assert len(errors) == 3
    assert errors.max() < 5e-3


def test_a_large_problem_replays_chosen_blocks_and_says_which():
    result = verify(small(2, s0=16 * 230))
    blocks = result.to_dict()["blocks"]
    assert (blocks[0], blocks[-1], {block // 23 for block in blocks}) == (0, 229, set(range(10)))
    assert len(blocks) < 115
    assert any(f"{len(blocks)} blocks of 230" in line for _, line in result.summary())


def test_all_blocks_on_request_with_progress(monkeypatch):
    seen = []
    result = verify(small(2, s0=48), all_blocks=True, progress=lambda *step: seen.append(step))
    assert (result.passed, result.output.shape) == (True, (48, 16))
    assert seen[:3] == [(done, 3) for done in range(3)]  # the proof, then three blocks under two schedules
    assert [done / total for done, total in seen[3:9]] == pytest.approx([done / 6 for done in range(6)])
    assert seen[-1][0] == seen[-1][1]


def test_given_outputs_are_compared():
    inputs = generate(small(), "normal", 0)
    truth = attention(small(), inputs, 0)
    result = verify(small(), inputs={**inputs, "o": truth + 0.5, "o_out": truth * np.nan})
    assert result.given_errors == {"o": pytest.approx(0.5), "o_out": None}
    assert result.differences == {"o": pytest.approx(0.5, abs=2e-3), "o_out": None}


@pytest.mark.parametrize(
    ("spoilt", "passed", "word"), [(0, True, "passes"), (np.nan, False, "fails"), (0.1, False, "fails")]
)
def test_a_given_output_that_is_wrong_fails(spoilt, passed, word):
    inputs = generate(small(), "normal", 0)
    result = verify(small(), inputs={**inputs, "o_out": attention(small(), inputs, 0) + spoilt})
    assert (result.verdict, result.passed) == ("ok", passed)
    assert dict(result.summary())["o_out"].startswith(word)
    assert dict(result.summary())["replay"].startswith("passed")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"q": np.zeros((16, 8))}, r"q has shape \(16, 8\).*\(16, 16\)"),
        ({"o": np.zeros((8, 16))}, r"o has shape \(8, 16\).*\(16, 16\)"),
        ({"q": np.full((16, 16), 1e6)}, "too large for fp16"),
        ({"q": np.full((16, 16), "a")}, "not real numbers"),
    ],
)
def test_bad_tensors_are_named(changes, words):
    with pytest.raises(InputError, match=words):
        verify(small(), inputs={**generate(small(), "normal", 0), **changes})


@pytest.mark.parametrize(("options", "words"), [({"inputs": "uniform"}, "rising-max"), ({"seed": -1}, "seed")])
def test_bad_options_are_named(options, words):
    with pytest.raises(InputError, match=words):
        verify(small(), **options)


@pytest.mark.parametrize("config", [small(s0=24), small(30, **pipeline(20))])
def test_what_does_not_compile_or_finish_has_no_output(config):
    result = verify(config)
    assert (result.output, result.max_abs_error, result.passed, result.stages) == (None, None, False, {})


@pytest.mark.parametrize(("spoilt", "error", "not_finite"), [(np.nan, None, 1), (0.5, pytest.approx(0.5), 0)])
def test_a_given_output_is_compared_outside_the_replayed_blocks_too(monkeypatch, spoilt, error, not_finite):
    config = small(2, s0=230 * 16)
    inputs = generate(config, "normal", 0)
    board = np.concatenate([attention(config, inputs, block) for block in range(230)])
    board[260, 3] += spoilt
    result = verify(config, inputs={**inputs, "o_out": board})
    assert 260 not in result.experiment.rows
    assert result.given_errors == {"o_out": error}
    worst = {"row": 260, "column": 3, "not_finite": not_finite, "past_tolerance": 1, "elements": 3680 * 16}
    assert result.to_dict()["given_worst"] == {"o_out": worst}
    assert "row 260, column 3" in dict(result.summary())["o_out"]
