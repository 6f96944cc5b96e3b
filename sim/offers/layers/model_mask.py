"""Whether a model's config.json shows that its self-attention is causal, or that it is not."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Facts = Mapping[str, Any]


def _families(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(names.split())})(?:_text|_text_model)?")


# By model_type, for files whose class does not tell. A name must match whole: llama_bidirec is no llama.
_DECODERS = _families(
    r"""bloom chatglm clip codegen cohere2? dbrx deepseek_v\d+ falcon gemma[234]? gemma3n glm4?(_moe)? gpt2 gptj
    gpt_(bigcode|neox?|oss) granite(moe)? imagegpt internlm[23]? llama4? metaclip_2 mi[sx]tral ministral3? mpt
    nemotron(-nas|_h)? olmo[23e]? opt phi3? qwen[23](_5)?(_vl)?(_moe)? qwen3_next smollm3
    stablelm starcoder2 zamba2?"""
)
_ENCODERS = _families(
    r"""albert audio-spectrogram-transformer beit bert camembert data2vec-(audio|text|vision) deberta(-v2)? deit
    dinov2(_with_registers)? dinov3_vit distilbert electra ernie esm hubert ijepa layoutlm(v[23])? megatron-bert
    modernbert mpnet nomic_bert rembert (xlm-)?roberta(-xl|-prelayernorm)? roc_bert roformer sew(-d)? siglip2?
    (clip|siglip2?)_vision_model unispeech(-sat)? videomae vit(_mae|_msn)? vivit wav2vec2(-bert|-conformer)? wavlm
    xmod"""
)
# Their classes are named as decoders' are, but they see a whole prompt or block at once.
_MISLEADING = re.compile(r"bidirec|diffusion|llada|dream|sdar|cpmant|hrm|paligemma|retriev", re.IGNORECASE)
_DECODER_CLASS = re.compile(r"CausalLM|LMHead")
_ENCODER_CLASS = re.compile(
    r"T5Encoder|For(Masked|CTC|XVector|(Audio|AudioFrame|Image|Video)Classification|SemanticSegmentation)"
)
# Of diffusers. Those that generate frame after frame have a mask, and so do a few that are no DiT by name.
_DIFFUSION_CLASS = re.compile(r"Transformer[123]DModel|DiT|^(Wan|VaceWan)Model$")
_STEPWISE_CLASS = re.compile(r"Causal|FAR|SanaWM|SkyReelsV2|QwenImage21")

# What detects objects, forecasts or speaks may have a decoder too, but one that decodes all at once.
_STEPWISE_KEYS = ("decoder_start_token_id", "use_cache")


class Mask(NamedTuple):
    is_causal: bool
    note: str = ""


def mask_of(facts: Facts) -> Mask | None:
    """None without evidence. What the file states outranks its names, since fine-tuning can remove a mask."""
    return _stated(facts) or _by_name(facts)


def family_of(facts: Facts) -> str:
    return str(facts.get("model_type", "")).lower()


def _stated(facts: Facts) -> Mask | None:
    both_ways = facts.get("use_bidirectional_attention")
    if both_ways in (True, "all"):
        return _none("has use_bidirectional_attention")
    if facts.get("attn_type") == "bi":
        return _none("has attn_type = bi")
    for key in ("is_causal", "causal", "causal_attention", "attention_causal"):
        if isinstance(facts.get(key), bool):
            return Mask(True) if facts[key] else _none(f"has {key} = false")
    return None


def _by_name(facts: Facts) -> Mask | None:
    family, classes = family_of(facts), str(facts.get("architectures", ""))
    if name := str(facts.get("_class_name", "")):
        is_plain = _DIFFUSION_CLASS.search(name) and not _STEPWISE_CLASS.search(name)
        return _none("is a diffusion transformer") if is_plain else None
    if _MISLEADING.search(f"{family} {classes}"):
        return None
    if _ENCODERS.fullmatch(family):
        return Mask(True) if facts.get("is_decoder") else _none("is an encoder")
    if _ENCODER_CLASS.search(classes):
        return None if _DECODERS.fullmatch(family) else _none("is an encoder")
    if facts.get("is_encoder_decoder"):
        if facts.keys().isdisjoint(_STEPWISE_KEYS):
            return None
        return Mask(True, "The model also has an encoder. This is its decoder's self-attention; the rest has no mask.")
    if facts.get("is_decoder") or _DECODERS.fullmatch(family) or _DECODER_CLASS.search(classes):
        return Mask(True)
    # A model that sees or hears, and generates text with this part.
    return Mask(True) if "ForConditionalGeneration" in classes and facts.get("use_cache") else None


def _none(because: str) -> Mask:
    return Mask(False, f"The model {because}, so it has no mask.")
