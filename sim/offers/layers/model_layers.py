"""The kinds of attention layer in a model's config.json, each as the facts of a model that has no other."""

import json
from collections.abc import Iterator
from typing import Any

from sim.offers.layers.model_mask import Facts, family_of

# What a second kind of layer has in place of the usual key.
_OF_FULL_LAYERS = {"global_head_dim": "head_dim", "num_global_key_value_heads": "num_key_value_heads"}
_OF_SLIDING_LAYERS = {
    "num_sliding_attention_heads": "num_attention_heads",
    **{f"swa_{key}": key for key in ("num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim")},
}
_LISTS = {f"{key}_per_layer": key for key in ("num_attention_heads", "num_key_value_heads")}
_GEMMA_4S_FULL_HEAD_SIZE = 512  # the library's default


def layer_kinds(facts: Facts) -> list[Facts]:
    """At least one. Two may still agree in all that the kernel takes."""
    changes = [*_of_blocks(facts)] or [*_of_lists(facts)] or [*_of_overrides(facts)] or [{}, *_of_second_kind(facts)]
    distinct = {json.dumps(change, sort_keys=True): change for change in changes}
    return [{**facts, **_present(change)} for change in distinct.values()]


def _of_blocks(facts: Facts) -> Iterator[Facts]:
    """Nemotron's, of which some have no attention."""
    for block in _typed(facts.get("block_configs"), list):
        attention = _typed(_typed(block, dict).get("attention"), dict)
        if attention and not (attention.get("no_op") or attention.get("replace_with_linear")):
            yield attention


def _of_lists(facts: Facts) -> Iterator[Facts]:
    lists = {usual: facts[key] for key, usual in _LISTS.items() if isinstance(facts.get(key), list)}
    return (dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=False))


def _of_overrides(facts: Facts) -> Iterator[Facts]:
    overrides = _typed(facts.get("per_layer_config"), dict)
    if overrides and len(overrides) != facts.get("num_hidden_layers"):
        yield {}
    yield from (_typed(each, dict) for each in overrides.values())


def _of_second_kind(facts: Facts) -> Iterator[Facts]:
    full = {usual: facts[key] for key, usual in _OF_FULL_LAYERS.items() if key in facts}
    if family_of(facts).startswith("gemma4") and "per_layer_config" not in facts:
        full.setdefault("head_dim", _GEMMA_4S_FULL_HEAD_SIZE)
    if facts.get("attention_k_eq_v") is False:  # Gemma 4 then ignores its global key heads
        full.pop("num_key_value_heads", None)
    yield full
    if set(map(str, _typed(facts.get("layer_types"), list))) != {"full_attention"}:
        sliding = {usual: facts[key] for key, usual in _OF_SLIDING_LAYERS.items() if key in facts}
        if family_of(facts) == "mimo_v2_flash" and isinstance(kv_heads := facts.get("num_key_value_heads"), int):
            sliding.setdefault("num_key_value_heads", 2 * kv_heads)  # as its library does
        yield sliding
        yield _typed(facts.get("attention_other_setting"), dict)


def _typed(value: object, kind: type[Any]) -> Any:
    return value if isinstance(value, kind) else kind()


def _present(facts: Facts) -> Facts:
    return {key: value for key, value in facts.items() if value is not None}
