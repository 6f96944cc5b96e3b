"""A Hugging Face model's config.json as a layer's constants, with notes on what it lacks and what we leave out."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from sim.lang.config import Value
from sim.offers.layers.model_layers import layer_kinds
from sim.offers.layers.model_mask import Facts, family_of, mask_of
from sim.offers.layers.model_window import layer_types, window_of
from sim.support.errors import InputError
from sim.support.files import decode

_HEADS = (
    "num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads", "decoder_attention_heads",
    "decoder_num_attention_heads",
)  # fmt: skip
_KV_HEADS = (
    "num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads",
    "decoder_num_key_value_heads", "num_query_groups", "num_attention_groups",
)  # fmt: skip
# Zamba2 has a kv_channels too, which its attention does not use.
_HEAD_SIZE = ("head_dim", "attention_head_dim", "d_kv", "kv_channels", "d_head", "dim_head", "attention_head_size")
_WIDTH = ("true_hidden_size", "hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim")
_LIKE_KV_HEADS = re.compile(
    r"(?:n_|num_)?(?:(?:kv|key_value|k|key)_(?:n_|attention_)?(?:heads?|groups)|heads?_kv|gqa\w*)(?:_\w+)?"
)
_LIKE_HEAD_SIZE = re.compile(r"(?:attn_|attention_|qk_)?(?:head_?(?:size|dim)|(?:size|dim)_per_head|head_ratio)")
_NESTS = ("thinker_config", "text_config", "llm_config", "language_config", "decoder")
_INHERITED = ("torch_dtype", "dtype", "quantization_config", "model_type", "is_causal", "use_bidirectional_attention")
_NO_SOFTMAX = re.compile(
    r"(?:falcon_)?mamba2?|xlstm|autoformer|rwkv\w*|retnet|gla|(?:gated_)?delta_?net|Sana(?:Video)?Transformer\w+"
)
_TYPES = {"float16": "fp16", "half": "fp16", "fp16": "fp16", "bfloat16": "bf16", "bf16": "bf16"}
_USUAL_TYPE = "fp16"
# A file may leave out what is at its library's default.
_GEMMAS_HEAD_SIZE = 256
_GROUPED_BY_DEFAULT = re.compile(r"gemma|mi[sx]tral|ministral|qwen[23](?!_audio)|llama4")


def read_model(
    data: bytes, origin: str, chosen: Collection[str] = (), *, decoding: bool = False
) -> tuple[dict[str, Value], list[str]]:
    """The constants that the user has not `chosen`, and notes. In `decoding`, latent attention is absorbed."""
    text = decode(data, origin)
    try:
        outermost = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}, line {error.lineno}: broken JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{origin} is nested too deeply, or has a number that is too long") from None
    if not isinstance(outermost, dict):
        raise InputError(f"{origin} is not a model's config.json, which is one JSON object")
    facts = _language_model(outermost)
    if _NO_SOFTMAX.fullmatch(name := str(facts.get("_class_name", family_of(facts)))):
        raise InputError(f"{origin}: {name[:40]} has no softmax self-attention")
    readers = [_Reader(kind, decoding) for kind in layer_kinds(facts)]
    try:
        constants = _constants(readers, [*chosen, "causal_mask"] if decoding else chosen)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    mask = mask_of(facts)
    window, window_notes = window_of(facts, _are_alike(readers), mask is None or mask.is_causal)
    constants |= {} if "window" in chosen else {"window": window}
    constants |= {"latent": readers[0].is_absorbed} if decoding else {}
    notes = ["This is the attention of the model's text part."] * (
        "vision_config" in outermost and "text_config" in outermost
    )
    notes += (note for reader in readers for note in reader.notes)
    notes += window_notes * ("window" not in chosen)
    notes += (f"Not modelled: {each}." for reader in readers for each in _not_modelled(reader.facts))
    return constants, list(dict.fromkeys(notes))


def _constants(readers: Sequence["_Reader"], chosen: Collection[str]) -> dict[str, Value]:
    """One launch is of one kind of layer, so the user must choose where the kinds differ."""
    kinds = [{name: find(reader) for name, find in _FINDERS.items() if name not in chosen} for reader in readers]
    if differing := [name for name in kinds[0] if any(kind[name] != kinds[0][name] for kind in kinds)]:
        flags = (" ".join(f"--{name.replace('_', '-')} {kind[name]}" for name in differing) for kind in kinds)
        raise InputError(f"its attention layers differ, so choose one kind: {', or '.join(dict.fromkeys(flags))[:300]}")
    return kinds[0]


def _are_alike(readers: Sequence["_Reader"]) -> bool:
    """Whether its kinds of layer have one shape, whatever the user has chosen."""
    try:
        return not readers[1:] or bool(_constants([_Reader(each.facts, False) for each in readers], ("causal_mask",)))
    except InputError:
        return False


def _language_model(facts: Facts) -> Facts:
    """Of a model that also sees or hears. A null is as good as a missing key."""
    facts = {key: value for key, value in facts.items() if value is not None}
    if nest := next((facts[key] for key in _NESTS if isinstance(facts.get(key), dict)), None):
        inner = _language_model(nest)
        # The whole may use its text part otherwise than that part's own class does.
        classes = [facts.get("model_type"), facts.get("architectures"), inner.get("architectures")]
        return {key: facts[key] for key in _INHERITED if key in facts} | {**inner, "architectures": classes}
    attention = facts.get("attn_config")
    return (attention if isinstance(attention, dict) else {}) | facts


class _Reader:
    def __init__(self, facts: Facts, decoding: bool) -> None:
        self.facts, self.notes = facts, list[str]()
        self.family = family_of(facts)
        self.is_latent = "qk_nope_head_dim" in facts
        self.is_absorbed = self.is_latent and decoding

    def number(self, *keys: str, minimum: int = 1) -> int | None:
        """Under the first of these keys that the file has."""
        for key in (key for key in keys if self.facts.get(key) is not None):
            value = self.facts[key]
            if not re.fullmatch(r"\d{1,9}(\.0)?", str(value)) or float(value) < minimum:
                raise InputError(f"{key} must be one whole number from {minimum}, not {json.dumps(value)[:40]}")
            return int(float(value))
        return None

    def refuse_keys_like(self, pattern: re.Pattern[str], flag: str) -> None:
        """Before a value is assumed: the file may state it in words that we do not know."""
        for key in filter(pattern.fullmatch, self.facts):
            raise InputError(f"it has {key[:40]}, whose meaning is not known here: give {flag}")

    def refuse_stages(self) -> None:
        """Of a U-Net or a pyramid. In a U-Net, attention_head_dim may even count the heads."""
        if not self.facts.keys().isdisjoint(("down_block_types", "num_attention_heads_per_stage")):
            raise InputError("its attention differs by stage: give --heads, --kv-heads and --head-size")

    def heads(self) -> int:
        self.refuse_stages()
        if (heads := self.number(*_HEADS)) is None:
            raise InputError(
                "it has no num_attention_heads (or n_head). If it is a model's config.json that leaves them to its "
                "library's defaults, add them, or give --heads, --kv-heads and --head-size"
            )
        return heads

    def kv_heads(self) -> int:
        facts = self.facts
        if self.is_latent:
            form = "one latent head that all heads share" if self.is_absorbed else "keys and values for every head"
            self.notes.append(f"Latent attention {'decodes on' if self.is_absorbed else 'prefills with'} {form}.")
            return 1 if self.is_absorbed else self.heads()
        if group := self.number("n_heads_in_group"):
            if self.heads() % group:
                raise InputError(f"n_heads_in_group = {group} does not divide its {self.heads()} heads")
            return self.heads() // group
        if facts.get("multi_query_attention"):
            return self.number("multi_query_group_num") or 1
        # Falcon-7B's file has num_kv_heads = 71, which its library overrules.
        if facts.get("multi_query", self.family in ("falcon", "gpt_bigcode")) and not facts.get(
            "new_decoder_architecture"
        ):
            return 1
        if facts.get("attn_type") == "multiquery_attention":
            return 1
        if (kv_heads := self.number(*_KV_HEADS)) is None:
            self.refuse_keys_like(_LIKE_KV_HEADS, "--kv-heads")
            if _GROUPED_BY_DEFAULT.match(self.family):
                raise InputError("it leaves num_key_value_heads to its library's default: give --kv-heads")
            kv_heads = self.heads()
            self.notes.append(
                f"The model has no num_key_value_heads, so each of its {kv_heads} heads has its own keys."
            )
        return kv_heads

    def head_size(self) -> int:
        self.refuse_stages()
        if self.is_absorbed:
            return self._latent_rank() + (self.number("qk_rope_head_dim", minimum=0) or 0)
        if self.is_latent:
            size = sum(self.number(key, minimum=0) or 0 for key in ("qk_nope_head_dim", "qk_rope_head_dim"))
        elif (size := self.number(*_HEAD_SIZE) or 0) == 0:
            size = self._derived_head_size()
        return self._noted(size, "head size")

    def _derived_head_size(self) -> int:
        self.refuse_keys_like(_LIKE_HEAD_SIZE, "--head-size")
        if self.family.startswith("gemma"):
            self.notes.append(f"The model has no head_dim, so it is taken as Gemma's default, {_GEMMAS_HEAD_SIZE}.")
            return _GEMMAS_HEAD_SIZE
        if (width := self.number(*_WIDTH)) is None:
            raise InputError("it has neither head_dim nor hidden_size (or n_embd): add one, or give --head-size")
        if self.family.startswith("zamba"):
            width *= 2  # it attends to the hidden state and the embedding side by side
        if width % self.heads():
            raise InputError(f"it has no head_dim, and its {self.heads()} heads do not divide its width of {width}")
        return width // self.heads()

    def _latent_rank(self) -> int:
        if (rank := self.number("kv_lora_rank")) is None:
            raise InputError(
                "it has latent attention, but no kv_lora_rank: add it, or give --head-size and --v-head-size"
            )
        return rank

    def v_head_size(self) -> int:
        if self.is_absorbed:
            return self._latent_rank()
        size = self.number("v_head_dim")
        return self._noted(size, "value head size") if size else 0

    def _noted(self, size: int, what: str) -> int:
        if size not in range(64, 257, 16):
            self.notes.append(f"Not modelled: the {what} of {size}. The kernel takes multiples of 16 from 64 to 256.")
        return size

    def dtype(self) -> str:
        stated = str(self.facts.get("dtype") or self.facts.get("torch_dtype") or "").lower().removeprefix("torch.")
        if not stated:
            self.notes.append(f"The model has no torch_dtype, so {_USUAL_TYPE} is assumed.")
        elif stated not in _TYPES:
            self.notes.append(f"Not modelled: the type {stated[:30]}. Attention is taken in {_USUAL_TYPE}.")
        return _TYPES.get(stated, _USUAL_TYPE)

    def causal_mask(self) -> bool:
        if (mask := mask_of(self.facts)) is None:
            raise InputError("it does not show whether its attention is causal: give --causal-mask or --no-causal-mask")
        self.notes += filter(None, [mask.note])
        return mask.is_causal

    def mask_align(self) -> str:
        """A decoder's new rows follow the keys in its cache."""
        return "bottom-right"


_FINDERS = {
    name: getattr(_Reader, name)
    for name in ("heads", "kv_heads", "head_size", "v_head_size", "dtype", "causal_mask", "mask_align")
}


def _not_modelled(facts: Facts) -> Iterator[str]:
    def shown(key: str) -> str:
        return f"{key} = {json.dumps(facts[key])[:30]}"

    family, layers = family_of(facts), set(layer_types(facts))
    if facts.get("attention_chunk_size"):
        yield f"attention in chunks ({shown('attention_chunk_size')}), which does less work past that length"
    if layers & {"linear_attention", "mamba", "conv"}:
        yield "the layers without softmax attention (layer_types)"
    if facts.get("use_bidirectional_attention") == "vision":
        yield "the tokens of an image, which see each other both ways"
    if facts.get("attention_type") in ("block_sparse", "prob"):
        yield f"sparse attention ({shown('attention_type')})"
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
