"""A model's config.json. These are written for the tests, in the keys that each family uses."""

import json
from pathlib import Path

import pytest

from sim import Decode, InputError, Layer
from sim.formats.models import parse_flags, parse_model

LLAMA = Path(__file__).parent / "models" / "llama.json"
PLAIN = json.loads(LLAMA.read_text("utf-8"))
FALCON = {"model_type": "falcon", "hidden_size": 4544, "num_attention_heads": 71, "num_kv_heads": 71}
LATENT = {"num_attention_heads": 16, "head_dim": 64, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
BARE = {"hidden_size": 768, "num_attention_heads": 12, "num_key_value_heads": 12}
FLUX = {"_class_name": "FluxTransformer2DModel", "num_attention_heads": 24, "attention_head_dim": 128}
ZAMBA = {"model_type": "zamba2", "hidden_size": 2560, "num_attention_heads": 32, "kv_channels": 80}
GEMMA = {"model_type": "gemma4_text", "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
NEMOTRON = {"architectures": ["DeciLMForCausalLM"], "hidden_size": 8192, "num_attention_heads": 64}


def blocks(*groups):
    return [{"attention": {"n_heads_in_group": group, "no_op": group is None}} for group in groups]


def named(family, kind=None, **more):
    return BARE | {"model_type": family, "architectures": kind and [kind]} | more


def read(facts, **chosen):
    return parse_model(json.dumps(facts).encode(), Layer(), "config.json", chosen)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (PLAIN, (32, 8, 128, 128, "bf16", True)),
        (PLAIN | {"head_dim": None, "num_key_value_heads": None, "dtype": "float16"}, (32, 32, 128, 128, "fp16", True)),
        (PLAIN | {"model_type": "gemma", "head_dim": 256}, (32, 8, 256, 256, "bf16", True)),
        ({"model_type": "gpt2", "n_head": 12, "n_embd": 768}, (12, 12, 64, 64, "fp16", True)),
        ({"model_type": "gpt_bigcode", "n_head": 48, "n_embd": 6144}, (48, 1, 128, 128, "fp16", True)),
        (FALCON | {"multi_query": True}, (71, 1, 64, 64, "fp16", True)),
        (FALCON | {"multi_query": True, "new_decoder_architecture": True}, (71, 71, 64, 64, "fp16", True)),
        (PLAIN | LATENT | {"num_key_value_heads": 1}, (16, 16, 192, 128, "bf16", True)),
        (NEMOTRON | {"block_configs": blocks(8, None, 8)}, (64, 8, 128, 128, "fp16", True)),
        (ZAMBA | {"attention_head_dim": 160}, (32, 32, 160, 160, "fp16", True)),
        (ZAMBA | {"kv_channels": None}, (32, 32, 160, 160, "fp16", True)),
        (FLUX, (24, 24, 128, 128, "fp16", False)),
        (GEMMA | {"global_head_dim": 256}, (8, 4, 256, 256, "fp16", True)),
        (PLAIN | {"per_layer_config": {"1": {"intermediate_size": 64}}}, (32, 8, 128, 128, "bf16", True)),
        (BARE | {"model_type": "bert", "true_hidden_size": 384}, (12, 12, 32, 32, "fp16", False)),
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
    ("more", "word"),
    [
        ({"sliding_window": 4096}, None),
        ({"sliding_window": [256, 512]}, "sliding_window = [256, 512]"),
        ({"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"]}, "1 of its 2 layers"),
        ({"sliding_window": 128, "model_type": "cohere2"}, "only some of its layers"),
        ({"sliding_window": 4096, "use_sliding_window": False}, None),
        ({"sliding_window": 4096, "layer_types": ["full_attention"]}, None),
        ({"sliding_window": None, "alibi": False, "attn_logit_softcapping": None}, None),
        ({"attn_logit_softcapping": 50.0}, "soft-capping"),
        ({"attn_config": {"alibi": True}}, "ALiBi"),
        ({"model_type": "gpt_oss"}, "sinks"),
        ({"torch_dtype": "float32"}, "float32"),
        ({"torch_dtype": None}, "no torch_dtype"),
        ({"quantization_config": {"quant_method": "fp8"}}, "fp8"),
        ({"use_bidirectional_attention": "vision"}, "tokens of an image"),
        ({"head_dim": 32}, "head size of 32"),
        (LATENT, "keys and values for every head"),
    ],
)
def test_what_is_missing_or_not_modelled_is_named(more, word):
    assert [word in note for note in read(PLAIN | more).notes] == [True] * bool(word)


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
    assert read({"torch_dtype": "float16"}, heads=4, kv_heads=2, head_size=64, causal_mask=True).config.heads == 4


@pytest.mark.parametrize(
    ("facts", "is_causal"),
    [
        (named("new", "NewForCausalLM"), True),
        (named("new", is_causal=True), True),
        (named("qwen3", "Qwen3Model"), True),
        (named("bert", "BertLMHeadModel", is_decoder=True), True),
        (named("bart", is_encoder_decoder=True, use_cache=True), True),
        (named("gemma4_text", use_bidirectional_attention="vision", global_head_dim=256), True),
        ({"architectures": ["NewForConditionalGeneration"], "text_config": named("new_text", use_cache=True)}, True),
        ({"architectures": ["CLIPModel"], "text_config": named("clip_text_model")}, True),
        (named("beit"), False),
        (named("deit", "DeiTModel"), False),
        (named("wavlm", "WavLMModel"), False),
        (named("new", "NewForMaskedLM"), False),
        (named("new", "NewForCTC"), False),
        (named("roberta", "RobertaForCausalLM", is_decoder=False), False),
        (named("t5", "T5EncoderModel", is_encoder_decoder=True, use_cache=True), False),
        (named("xlnet", "XLNetLMHeadModel", attn_type="bi"), False),
        (named("xlm", "XLMWithLMHeadModel", causal=False), False),
        (named("qwen2", "Qwen2ForCausalLM", is_causal=False), False),
        (named("gemma3_text", "Gemma3TextModel", use_bidirectional_attention=True), False),
        (named("gemma4_text", use_bidirectional_attention="all", global_head_dim=256), False),
        ({"is_causal": False, "text_config": PLAIN}, False),
    ],
)
def test_the_mask_follows_the_evidence(facts, is_causal):
    config = read(facts).config
    assert (config.causal_mask, config.mask_align) == (is_causal, "bottom-right" if is_causal else "top-left")


@pytest.mark.parametrize(
    "facts",
    [
        BARE,
        named("new", "NewModel"),
        named("llama", "LlamaBidirectionalModel"),
        named("llada", "LLaDAForCausalLM"),
        named("detr", "DetrForObjectDetection", is_encoder_decoder=True),
        FLUX | {"_class_name": "PriorTransformer"},
        FLUX | {"_class_name": "CausalWanTransformer3DModel"},
        {"model_type": "paligemma", "text_config": named("gemma2", "Gemma2ForCausalLM")},
    ],
)
def test_without_evidence_the_mask_is_asked_for(facts):
    with pytest.raises(InputError, match="give --causal-mask or --no-causal-mask"):
        read(facts)
    configs = [read(facts, causal_mask=flag).config for flag in (True, False)]
    assert [(each.causal_mask, each.mask_align) for each in configs] == [(True, "bottom-right"), (False, "top-left")]


@pytest.mark.parametrize(
    ("facts", "choices"),
    [
        (GEMMA, "--head-size 256, or --head-size 512"),
        (GEMMA | {"per_layer_config": {"05": {"head_dim": 128}}}, "--head-size 256, or --head-size 128"),
        (
            {"text_config": GEMMA | {"global_head_dim": 512, "num_global_key_value_heads": 1}},
            "--kv-heads 4 --head-size 256, or --kv-heads 1 --head-size 512",
        ),
        (GEMMA | {"num_global_key_value_heads": 1, "attention_k_eq_v": False}, "--head-size 256, or --head-size 512"),
        (NEMOTRON | {"block_configs": blocks(8, None, 16, 8)}, "--kv-heads 8, or --kv-heads 4"),
        (PLAIN | {"swa_num_key_value_heads": 4}, "--kv-heads 8, or --kv-heads 4"),
        (PLAIN | {"model_type": "mimo_v2_flash"}, "--kv-heads 8, or --kv-heads 16"),
        (PLAIN | {"head_dim": 128, "num_attention_heads_per_layer": [48, 64, 48]}, "--heads 48, or --heads 64"),
    ],
)
def test_of_several_kinds_of_layer_the_user_chooses_one(facts, choices):
    with pytest.raises(InputError, match=f"choose one kind: {choices}$"):
        read(facts)
    chosen = parse_flags(choices.split(", or ")[1])
    config = read(facts, **chosen).config
    assert {name: str(getattr(config, name)) for name in chosen} == chosen


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"num_key_value_heads": None, "kv_heads": 8}, "it has kv_heads, .* give --kv-heads"),
        ({"num_key_value_heads": None, "model_type": "mistral"}, "library's default: give --kv-heads"),
        ({"size_per_head": 64}, "it has size_per_head, .* give --head-size"),
        ({"block_configs": blocks(5)}, "n_heads_in_group = 5 does not divide"),
        ({"down_block_types": ["CrossAttnDownBlock2D"]}, "differs by stage"),
        ({"model_type": "mamba2"}, "mamba2 has no softmax"),
        ({"_class_name": "SanaTransformer2DModel"}, "has no softmax"),
    ],
)
def test_a_doubtful_shape_is_not_guessed(more, cause):
    with pytest.raises(InputError, match=cause):
        read(PLAIN | more)


def test_the_command_asks_for_the_mask_and_takes_it(command, refusal, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(BARE))
    assert "--causal-mask or --no-causal-mask" in refusal("check --model config.json")
    (record,) = command("check --json --model config.json --no-causal-mask").records
    assert (record["config"]["heads"], record["config"]["causal_mask"]) == (12, False)


def test_the_flag_implies_the_kernel_and_other_flags_win(command, refusal, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(PLAIN | {"sliding_window": 512}))
    (record,) = command("check --json --model config.json --heads 4 --set kv_heads=2 --no-causal-mask").records
    assert record["kernel"] == "layer"
    assert [record["config"][name] for name in ("heads", "kv_heads", "causal_mask", "dtype")] == [4, 2, False, "bf16"]
    assert "sliding window" in record["notes"][0]
    assert "attention lacks them" in refusal("check --model config.json --kernel attention")
    assert "cannot read" in refusal("check --model meta-llama/none")


QWEN = {"sliding_window": 512, "max_window_layers": 20, "num_hidden_layers": 28}


@pytest.mark.parametrize(
    ("more", "window"),
    [
        ({"sliding_window": 512}, 512),
        ({"sliding_window": 512, "layer_types": ["full_attention", "sliding_attention"]}, 512),
        ({"sliding_window": 512, "is_causal": False}, 0),
        ({"sliding_window": 10**9}, 0),
        (QWEN, 0),
        (QWEN | {"use_sliding_window": True}, 512),
        (QWEN | {"use_sliding_window": True, "max_window_layers": 28}, 0),
        ({}, 0),
    ],
)
@pytest.mark.parametrize("base", [Layer(window=64), Decode(window=64)])
def test_a_model_brings_its_window(more, window, base):
    assert parse_model(json.dumps(PLAIN | more).encode(), base, "f").config.window == window


def test_a_models_table_sends_decoding_rows_to_decode_in_the_absorbed_form(command, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(PLAIN | LATENT | {"kv_lora_rank": 512}))
    (tmp_path / "lengths.csv").write_text("batch,s0,s1\n1,16,16\n2,1,256\n")
    prefill, *_, step = command("tune --model config.json --cases lengths.csv --json").records
    names = ("batch", "heads", "head_size", "v_head_size", "s0", "s1")
    assert (prefill["kernel"], *map(prefill["config"].get, names)) == ("layer", 1, 16, 192, 128, 16, 16)
    assert (step["kernel"], *map(step["config"].get, names)) == ("decode", 2, 16, 576, 512, 1, 256)
    assert (step["config"]["latent"], step["config"]["kv_heads"], step["verdict"]) == (True, 1, "ok")


def test_a_copy_of_the_layer_takes_a_model_and_lengths(command, tmp_path):
    command("new mine.py --from layer")
    (tmp_path / "lengths.csv").write_text("seq_len\n100\n")
    (record,) = command("check --json --kernel mine.py --cases lengths.csv --model", LLAMA).records
    assert [record["config"][name] for name in ("heads", "s0", "s1")] == [32, 100, 100]
    assert (record["kernel"], record["verdict"]) == ("mine.py", "rejected")
