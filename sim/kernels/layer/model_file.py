"""A Hugging Face model's config.json as a layer's constants, with notes on what it lacks and what we leave out."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sim.errors import InputError
from sim.files import decode
from sim.kernels.layer.layer import Layer
from sim.lang.config import Value

_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads")
_HEAD_SIZE = ("head_dim", "d_kv", "kv_channels", "attention_head_dim")
_WIDTH = ("hidden_size", "n_embd", "n_embed", "d_model", "dim")
_NESTS = ("thinker_config", "text_config", "llm_config", "language_config")
_INHERITED = ("torch_dtype", "dtype", "quantization_config", "architectures", "model_type")
_TYPES = {"float16": "fp16", "half": "fp16", "fp16": "fp16", "bfloat16": "bf16", "bf16": "bf16"}
_DECODER = re.compile(r"CausalLM|LMHead|ConditionalGeneration")
_ENCODER = re.compile(r"MaskedLM|bert|electra|mpnet|clip|siglip|dino|wav2vec|\bvit\b", re.IGNORECASE)
_GEMMAS_HEAD_SIZE = 256  # its files leave out what is at the library's default

Facts = Mapping[str, Any]


def read_model(data: bytes, origin: str, chosen: Collection[str] = ()) -> tuple[dict[str, Value], list[str]]:
    """The constants that the user has not `chosen`, and notes."""
    text = decode(data, origin)
    try:
        outermost = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}, line {error.lineno}: broken JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{origin} is nested too deeply, or has a number that is too long") from None
    if not isinstance(outermost, dict):
        raise InputError(f"{origin} is not a model's config.json, which is one JSON object")
    reader = _Reader(_language_model(outermost))
    try:
        constants = {name: find(reader) for name, find in _FINDERS.items() if name not in chosen}
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return constants, [*reader.notes, *(f"Not modelled: {each}." for each in _not_modelled(reader.facts))]


def _language_model(facts: Facts) -> Facts:
    """Of a model that also sees or hears. A null is as good as a missing key."""
    facts = {key: value for key, value in facts.items() if value is not None}
    if nest := next((facts[key] for key in _NESTS if isinstance(facts.get(key), dict)), None):
        return {key: facts[key] for key in _INHERITED if key in facts} | dict(_language_model(nest))
    attention = facts.get("attn_config")
    return (attention if isinstance(attention, dict) else {}) | facts


class _Reader:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.notes = facts, list[str]()
        self.family = str(facts.get("model_type", "")).lower()
        self.is_latent = "qk_nope_head_dim" in facts

    def number(self, *keys: str, minimum: int = 1) -> int | None:
        """Under the first of these keys that the file has."""
        for key in (key for key in keys if self.facts.get(key) is not None):
            value = self.facts[key]
            if not re.fullmatch(r"\d{1,9}(\.0)?", str(value)) or float(value) < minimum:
                raise InputError(f"{key} must be one whole number from {minimum}, not {json.dumps(value)[:40]}")
            return int(float(value))
        return None

    def heads(self) -> int:
        if (heads := self.number(*_HEADS)) is None:
            raise InputError(
                "it has no num_attention_heads (or n_head). If it is a model's config.json that leaves them to its "
                "library's defaults, add them, or set heads, kv_heads and head_size yourself"
            )
        return heads

    def kv_heads(self) -> int:
        facts = self.facts
        if self.is_latent:
            return self.heads()
        if facts.get("multi_query_attention"):
            return self.number("multi_query_group_num") or 1
        # Falcon-7B's file has num_kv_heads = 71, which its library overrules.
        if facts.get("multi_query", self.family in ("falcon", "gpt_bigcode")) and not facts.get(
            "new_decoder_architecture"
        ):
            return 1
        if (kv_heads := self.number(*_KV_HEADS)) is None:
            kv_heads = self.heads()
            self.notes.append(
                f"The model has no num_key_value_heads, so each of its {kv_heads} heads has its own keys."
            )
        return kv_heads

    def head_size(self) -> int:
        if self.is_latent:
            size = sum(self.number(key, minimum=0) or 0 for key in ("qk_nope_head_dim", "qk_rope_head_dim"))
        elif (size := self.number(*_HEAD_SIZE) or 0) == 0:
            size = self._derived_head_size()
        return self._noted(size, "head size")

    def _derived_head_size(self) -> int:
        if self.family.startswith("gemma"):
            self.notes.append(f"The model has no head_dim, so it is taken as Gemma's default, {_GEMMAS_HEAD_SIZE}.")
            return _GEMMAS_HEAD_SIZE
        if (width := self.number(*_WIDTH)) is None:
            raise InputError("it has neither head_dim nor hidden_size (or n_embd): add one, or set head_size yourself")
        if width % self.heads():
            raise InputError(f"it has no head_dim, and its {self.heads()} heads do not divide its width of {width}")
        return width // self.heads()

    def v_head_size(self) -> int:
        size = self.number("v_head_dim")
        return self._noted(size, "value head size") if size else Layer.v_head_size

    def _noted(self, size: int, what: str) -> int:
        if size not in range(64, 257, 16):
            self.notes.append(f"Not modelled: the {what} of {size}. The kernel takes multiples of 16 from 64 to 256.")
        return size

    def dtype(self) -> str:
        stated = str(self.facts.get("dtype") or self.facts.get("torch_dtype") or "").lower().removeprefix("torch.")
        if not stated:
            self.notes.append(f"The model has no torch_dtype, so {Layer.dtype} is assumed.")
        elif stated not in _TYPES:
            self.notes.append(f"Not modelled: the type {stated[:30]}. Attention is taken in {Layer.dtype}.")
        return _TYPES.get(stated, Layer.dtype)

    def causal_mask(self) -> bool:
        facts, classes = self.facts, str(self.facts.get("architectures", ""))
        if facts.get("is_encoder_decoder"):
            self.notes.append(
                "The model also has an encoder. This is its decoder's self-attention; the rest has no mask."
            )
        elif not self.is_decoder:
            self.notes.append("The model is an encoder, so it has no mask.")
        elif not (self.family or classes):
            self.notes.append("The model names no architecture, so it is taken as a decoder, with the causal mask.")
        return self.is_decoder

    @property
    def is_decoder(self) -> bool:
        facts, classes = self.facts, str(self.facts.get("architectures", ""))
        if facts.get("is_decoder") or facts.get("is_encoder_decoder") or _DECODER.search(classes):
            return True
        return not _ENCODER.search(f"{self.family} {classes}")

    def mask_align(self) -> str:
        """A decoder's new rows follow the keys in its cache."""
        return "bottom-right" if self.is_decoder else Layer.mask_align


_FINDERS = {
    name: getattr(_Reader, name)
    for name in ("heads", "kv_heads", "head_size", "v_head_size", "dtype", "causal_mask", "mask_align")
}


def _not_modelled(facts: Facts) -> Iterator[str]:
    def shown(key: str) -> str:
        return f"{key} = {json.dumps(facts[key])[:30]}"

    family, kinds = str(facts.get("model_type", "")).lower(), facts.get("layer_types") or facts.get("attention_layers")
    layers = set(map(str, kinds)) if isinstance(kinds, list) else set()
    in_use = facts.get("use_sliding_window", True) and (not layers or layers & {"sliding_attention", "local"})
    for key in ("sliding_window", "sliding_window_size", "window_size"):
        if facts.get(key) and in_use:
            yield f"the sliding window ({shown(key)}). Past that length, the layers that use it do less work than this"
    if facts.get("attention_chunk_size"):
        yield f"attention in chunks ({shown('attention_chunk_size')}), which does less work past that length"
    if layers & {"linear_attention", "mamba", "conv"}:
        yield "the layers without softmax attention (layer_types)"
    if "index_topk" in facts:
        yield f"sparse attention ({shown('index_topk')})"
    if facts.get("attn_logit_softcapping"):
        yield f"logit soft-capping ({shown('attn_logit_softcapping')}), which adds vector work to every score"
    if facts.get("alibi") or family == "bloom" or str(facts.get("position_embedding_type")).lower() == "alibi":
        yield "ALiBi, which adds a bias to every score"
    if facts.get("relative_attention_num_buckets"):
        yield "the relative position bias, which is added to every score"
    if family == "gpt_oss" or any("sink" in key and value for key, value in facts.items()):
        yield "attention sinks"
    if isinstance(quantised := facts.get("quantization_config"), dict):
        method = str(quantised.get("quant_method", "method not stated"))[:30]
        yield f"the quantised weights ({method}). Q, K and V stay at 16 bits"
    if "qk_nope_head_dim" in facts:
        yield (
            "latent attention's absorbed form, in which decoding reads one shared latent head. This is the expanded "
            "form of prefill, with keys and values for every head"
        )
