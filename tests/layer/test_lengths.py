"""From a model to a table."""

import pytest

from sim import Attention, Layer, check, simulate
from sim.search.lengths import tune_length, tune_lengths
from sim.search.tune import tune
from tests.layer.test_models import LLAMA

DECODER = Layer(heads=4, kv_heads=2, causal_mask=True, mask_align="bottom-right")


@pytest.fixture(autouse=True)
def few_pipelines(monkeypatch):
    pipeline = {"qk_preload": 4, "cv_fifo_size": 8, "cons_sync_period": 4}
    monkeypatch.setattr("sim.kernels.attention.tilings.PIPELINES", [pipeline])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"s0": 100, "s1": 100}, {"ragged": True}),
        ({"s0": 128, "s1": 256, "head_size": 256}, {"ragged": False}),
        ({"s0": 128, "s1": 256, "head_size": 192, "v_head_size": 128}, {"ragged": False}),
        ({"s0": 1, "s1": 512, "batch": 10}, {"ragged": True, "pack_heads": True}),
        ({"s0": 128, "s1": 128, "batch": 10}, {"groups": 20}),
    ],
)
def test_tune_finds_what_the_shape_needs_in_a_few_dozen_simulations(shape, expected):
    tuning = tune(DECODER.replace(shape), "910B4", top=1)
    (best,) = tuning.listed
    assert best.config.as_dict().items() >= (shape | expected).items()
    assert (check(best.config, "910B4").verdict, best.needs_edit) == ("ok", True)
    assert tuning.runs <= 48


def test_the_rivals_times_are_those_of_their_own_kernels():
    row = tune_length(DECODER.replace({"s0": 512, "s1": 512, "batch": 2, "dtype": "bf16"}), "910B2")
    fork, separate = row.beside["fork"], row.beside["separate"]
    assert "what-if" not in [finding.rule for finding in check(fork.found.config).findings]
    assert fork.time_us == simulate(fork.found.config).time_us >= row.best.time_us
    assert separate.time_us == 8 * tune(Attention(s0=512, s1=512, causal_mask=True), "910B2", top=1).best[0].time_us
    assert "fp16" in fork.note
    peak_tflops = 2 * 4096 * 24 * row.tuning.chip.mhz / 1e6
    assert row.peak_share(row.best) == pytest.approx(simulate(row.best.config).tflops / peak_tflops)


def test_progress_only_rises():
    shares = []
    shapes = [DECODER.replace({"s0": length, "s1": length}) for length in (16, 100)]
    assert len(tune_lengths(shapes, "910B2", lambda done, total: shares.append(done / total))) == 2
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_table_and_its_json(command, tmp_path):
    (tmp_path / "lengths.csv").write_text("s0,s1\n512,512\n128,512\n")
    line = "tune --kernel layer --cases lengths.csv --heads 2 --kv-heads 1 --dtype fp16 --model"
    tuned = command(line, LLAMA, "--json")
    prefill, chunk = (record for record in tuned.records if record["rank"] == 1)
    (fork,) = (record for record in tuned.records if record["best_without_edit"])
    assert (tuned.status, prefill["fork_us"], fork["needs_edit"]) == (0, fork["time_us"], False)
    assert prefill["time_us"] < prefill["separate_us"]
    assert (chunk["separate_us"], chunk["fork_us"], chunk["needs_edit"]) == (None, None, True)
    assert "top-left" in chunk["separate_note"]

    _, titles, first, second, *remarks = command(line, LLAMA).out.splitlines()
    assert titles.endswith("time µs  of peak  fork µs  separate µs")
    assert first.split()[-1] == f"{prefill['separate_us']:.1f}"
    assert second.split()[-3:] == [f"{chunk['peak_share']:.1%}", "–", "–"]
    assert any("no public source builds it" in remark for remark in remarks)


def test_a_length_is_no_axis_of_a_sweep(refusal):
    assert "no constant 'length'" in refusal("sweep --kernel layer --vary length=128,256")


def test_a_spreadsheets_error_among_lengths_is_not_skipped(refusal, tmp_path):
    (tmp_path / "lengths.csv").write_text("length\n# short\n512\n#DIV/0!\n")
    assert "line 4: s0 must be a whole number" in refusal("check --kernel layer --cases lengths.csv")
