"""The attention layer of a Hugging Face `config.json`, as constants."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.lang.config import Config, Value
from sim.numerals import whole_number

_NESTS = ("text_config", "llm_config", "language_config")
_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads")
_HEAD_SIZE = ("head_dim", "d_kv", "kv_channels", "attention_head_dim")
_WIDTH = ("hidden_size", "n_embd", "d_model", "n_embed", "dim")
_LATENT = ("qk_nope_head_dim", "qk_rope_head_dim")
_TYPES = {"float16": "fp16", "fp16": "fp16", "half": "fp16", "bfloat16": "bf16", "bf16": "bf16"}
_KEYS = {"heads": _HEADS[0], "kv_heads": _KV_HEADS[0], "head_size": _HEAD_SIZE[0], "v_head_size": "v_head_dim"}
_NOT_MODELLED = {
    "attention_chunk_size": "attention within chunks",
    "attn_logit_softcapping": "the cap on scores",
    "index_topk": "the choice of a few keys for each query",
    "alibi": "the ALiBi bias on scores",
    "relative_attention_num_buckets": "the relative bias on scores",
    "quantization_config": "quantisation",
}


class ModelShape(NamedTuple):
    origin: str
    constants: dict[str, Value]
    notes: tuple[str, ...]

    def applied(self, base: Config, given: Mapping[str, object]) -> tuple[Config, list[str]]:
        """`base` with the model's constants, as far as its kernel has them, and then the `given` ones. And notes."""
        known = {name: value for name, value in self.constants.items() if name in base.constants()}
        if not known and self.constants.keys() - given.keys():
            raise InputError(f"{base.kernel} has no constant that {self.origin} gives: use the layer kernel")
        taken = {name: value for name, value in known.items() if name not in given}
        config = base.replace(taken | dict(given))
        shown = {name: value for name, value in taken.items() if value}
        notes = [f"From {self.origin}: {config.spell(shown)}."] * bool(shown)
        if lost := {name: value for name, value in self.constants.items() if value and name not in known}:
            notes.append(f"Left out, as {base.kernel} has no such constants: {config.spell(lost)}. See --kernel layer.")
        return config, [*notes, *self.notes]


def read_model(text: str, origin: str, given: Mapping[str, object] | None = None) -> ModelShape:
    """What the file lacks is an error, unless it is among the constants `given`."""
    try:
        outer = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_members)
        if not isinstance(outer, dict):
            raise InputError("expected a JSON object, as a model's config.json is")
        nest = next((key for key in _NESTS if isinstance(outer.get(key), dict)), None)
        model = outer[nest] if nest else outer
        sizes, notes = _sizes(model, given or {}, f" under {nest}" if nest else "")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}, line {error.lineno}: broken JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{origin}: the JSON is nested too deeply, or a number in it is too long") from None
    stated = next(filter(None, (each.get(key) for each in (model, outer) for key in ("dtype", "torch_dtype"))), "")
    dtype = _TYPES.get(str(stated).strip().lower().removeprefix("torch."))
    if dtype is None and "dtype" not in (given or {}):
        what = f"The model's type, {stated!s:.20}, is not modelled" if stated else f"{origin} names no torch_dtype"
        notes.append(f"{what}: only fp16 and bf16 are timed.")
    notes += _not_modelled({"quantization_config": outer.get("quantization_config")} | model)
    notes += [f"Only the language model, under {nest}, is read."] * bool(nest)
    return ModelShape(origin, sizes | ({"dtype": dtype} if dtype else {}), tuple(notes))


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key.strip().lower(), value) != value and key in (
            *_HEADS,
            *_KV_HEADS,
            *_HEAD_SIZE,
            *_WIDTH,
        ):
            raise InputError(f"{key} is given twice, with different values")
    return members


def _count(model: Mapping[str, Any], *keys: str, least: int = 1) -> int | None:
    """The first of these that is stated."""
    for key in (key for key in keys if model.get(key) is not None):
        if isinstance(model[key], list):
            raise InputError(f"{key} is a list: layers that differ are not modelled. Write one layer's value there")
        if (count := whole_number(key, str(model[key]))) < least:
            raise InputError(f"{key} must be at least {least}, not {count}")
        return count
    return None


def _sizes(model: Mapping[str, Any], given: Mapping[str, object], where: str) -> tuple[dict[str, Value], list[str]]:
    heads, width, notes = _count(model, *_HEADS), _count(model, *_WIDTH), []
    sizes = {"heads": heads, "kv_heads": _key_heads(model), "head_size": _count(model, *_HEAD_SIZE), "v_head_size": 0}
    heads_in_use = whole_number("heads", str(given["heads"])) if "heads" in given else heads
    if any(model.get(key) is not None for key in (*_LATENT, "kv_lora_rank")):
        parts = [_count(model, key, least=0) for key in _LATENT]
        if None in parts and "head_size" not in given:
            raise InputError(f"{_LATENT[parts.index(None)]} is missing{where}. Add it, or give --head-size")
        sizes["head_size"] = None if None in parts else sum(filter(None, parts))
        sizes |= {"kv_heads": heads_in_use, "v_head_size": _count(model, "v_head_dim")}
        notes.append(
            "Latent attention is timed as prefill runs it, with K and V expanded for every head. Not modelled: "
            "that expansion, and the absorbed form on the latent cache, which decoding uses."
        )
    # Gemma's files omit what equals its class's defaults, which follow from no other key.
    elif "gemma" not in str(model.get("model_type")).lower():
        if sizes["kv_heads"] is None and heads_in_use and "kv_heads" not in given:
            sizes["kv_heads"] = heads_in_use
            notes.append(f"There is no {_KV_HEADS[0]}, so each query head has a key head of its own.")
        if sizes["head_size"] is None and width and (divisor := heads or heads_in_use) and "head_size" not in given:
            if width % divisor:
                raise InputError(f"{divisor} heads do not divide a width of {width}. Add head_dim, or give --head-size")
            sizes["head_size"] = width // divisor
        sizes["v_head_size"] = _count(model, "v_head_dim") or 0
    if missing := [name for name, size in sizes.items() if size is None and name not in given]:
        keys, flags = (", ".join(_KEYS[name] for name in missing), " ".join(f"--{name} N" for name in missing))
        verb, them = ("is", "it") if len(missing) == 1 else ("are", "them")
        raise InputError(f"{keys} {verb} missing{where}. Add {them}, or give {flags.replace('_', '-')}")
    if sizes["v_head_size"] == sizes["head_size"]:
        sizes["v_head_size"] = 0
    return {name: size for name, size in sizes.items() if size is not None}, notes


def _key_heads(model: Mapping[str, Any]) -> int | None:
    if _is_on(model.get("multi_query")) and not _is_on(model.get("new_decoder_architecture")):  # Falcon, StarCoder
        return 1
    return _count(model, *["multi_query_group_num"] * _is_on(model.get("multi_query_attention")), *_KV_HEADS)


def _is_on(value: object) -> bool:
    return bool(value) and str(value).strip().lower() not in ("false", "0", "none", "null")


def _not_modelled(model: Mapping[str, Any]) -> Iterator[str]:
    window = model.get("sliding_window")
    if _is_on(window) and _is_on(model.get("use_sliding_window", True)):
        yield f"Not modelled: the sliding window of {window!s:.20} keys. Rows see all keys, so longer ones are overstated."
    for key, what in _NOT_MODELLED.items():
        if _is_on(model.get(key)):
            yield f"Not modelled: {what} ({key})."
    if isinstance(kinds := model.get("layer_types"), list):
        others = sorted({str(kind)[:40] for kind in kinds} - {"full_attention", "sliding_attention", "attention"})
        yield from [f"Not modelled: the layers of type {', '.join(others[:5])}."] * bool(others)
