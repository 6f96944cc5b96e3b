"""A model's config.json. These are written for the tests, in the keys that each family uses."""

import json
from pathlib import Path

import pytest

from sim import InputError, Layer
from sim.formats.models import parse_model

LLAMA = Path(__file__).parent / "models" / "llama.json"
PLAIN = json.loads(LLAMA.read_text("utf-8"))
FALCON = {"model_type": "falcon", "hidden_size": 4544, "num_attention_heads": 71, "num_kv_heads": 71}
LATENT = {"num_attention_heads": 16, "head_dim": 64, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}


def read(facts, **chosen):
    return parse_model(json.dumps(facts).encode(), Layer(), "config.json", chosen)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (PLAIN, (32, 8, 128, 128, "bf16", True)),
        (PLAIN | {"head_dim": None, "num_key_value_heads": None, "dtype": "float16"}, (32, 32, 128, 128, "fp16", True)),
        (PLAIN | {"model_type": "gemma", "head_dim": 256}, (32, 8, 256, 256, "bf16", True)),
        ({"model_type": "gpt2", "n_head": 12, "n_embd": 768}, (12, 12, 64, 64, "fp16", True)),
        ({"n_head": 48, "n_embd": 6144, "multi_query": True}, (48, 1, 128, 128, "fp16", True)),
        (FALCON | {"multi_query": True}, (71, 1, 64, 64, "fp16", True)),
        (FALCON | {"multi_query": True, "new_decoder_architecture": True}, (71, 71, 64, 64, "fp16", True)),
        (LATENT | {"num_key_value_heads": 1}, (16, 16, 192, 128, "fp16", True)),
        ({"model_type": "bert", "hidden_size": 768, "num_attention_heads": 12}, (12, 12, 64, 64, "fp16", False)),
        (
            {
                "torch_dtype": "bfloat16",
                "hidden_size": 1152,
                "vision_config": {"num_attention_heads": 16},
                "text_config": {"model_type": "gemma3_text", "num_attention_heads": 8, "num_key_value_heads": 4},
            },
            (8, 4, 256, 256, "bf16", True),
        ),
    ],
)
def test_families(facts, expected):
    c = read(facts).config
    assert (c.heads, c.kv_heads, c.head_size, c.v_size, c.dtype, c.causal_mask) == expected


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"sliding_window": 4096}, "sliding_window = 4096"),
        ({"sliding_window": 4096, "use_sliding_window": False}, None),
        ({"sliding_window": 4096, "layer_types": ["full_attention"]}, None),
        ({"sliding_window": None, "alibi": False, "attn_logit_softcapping": None}, None),
        ({"attn_logit_softcapping": 50.0}, "soft-capping"),
        ({"attn_config": {"alibi": True}}, "ALiBi"),
        ({"model_type": "gpt_oss"}, "sinks"),
        ({"torch_dtype": "float32"}, "float32"),
        ({"torch_dtype": None}, "no torch_dtype"),
        ({"quantization_config": {"quant_method": "fp8"}}, "fp8"),
        ({"head_dim": 32}, "head size of 32"),
        (LATENT, "absorbed form"),
    ],
)
def test_what_is_missing_or_not_modelled_is_named(more, named):
    assert [named in note for note in read(PLAIN | more).notes] == [True] * bool(named)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"n_head": 12,\n', "line 2: broken JSON"),
        ("[1]", "one JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"hidden_size": 768}', "no num_attention_heads"),
        ('{"n_head": 12}', "neither head_dim nor hidden_size"),
        ('{"n_head": 7, "n_embd": 768}', "do not divide"),
        ('{"n_head": 0}', "n_head must be one whole number from 1, not 0"),
        ('{"n_head": [4, 8]}', "not \\[4, 8\\]"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_its_cause(text, cause):
    with pytest.raises(InputError, match=f"^config.json.*{cause}"):
        parse_model(text.encode(), Layer(), "config.json")


def test_the_user_can_supply_what_the_file_lacks():
    assert read({"torch_dtype": "float16"}, heads=4, kv_heads=2, head_size=64).config.heads == 4


def test_the_flag_implies_the_kernel_and_other_flags_win(command, refusal, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(PLAIN | {"sliding_window": 512}))
    (record,) = command("check --json --model config.json --heads 4 --set kv_heads=2 --no-causal-mask").records
    assert record["kernel"] == "layer"
    assert [record["config"][name] for name in ("heads", "kv_heads", "causal_mask", "dtype")] == [4, 2, False, "bf16"]
    assert "sliding window" in record["notes"][0]
    assert "attention lacks them" in refusal("check --model config.json --kernel attention")
    assert "cannot read" in refusal("check --model meta-llama/none")


def test_a_copy_of_the_layer_takes_a_model_and_lengths(command, tmp_path):
    command("new mine.py --from layer")
    (tmp_path / "lengths.csv").write_text("seq_len\n100\n")
    (record,) = command("check --json --kernel mine.py --cases lengths.csv --model", LLAMA).records
    assert [record["config"][name] for name in ("heads", "s0", "s1")] == [32, 100, 100]
    assert (record["kernel"], record["verdict"]) == ("mine.py", "rejected")
