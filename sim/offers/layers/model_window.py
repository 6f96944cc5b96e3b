"""The sliding window in a model's config.json, and which of its layers have it."""

import json
import re

from sim.offers.layers.model_mask import Facts, family_of

_KEYS = ("sliding_window", "sliding_window_size", "window_size", "window_length", "attention_window")
_LONGEST = 2**20  # a window of this many keys hides nothing at any length that we take
_SLIDING, _FULL = {"sliding_attention", "local"}, {"full_attention", "global"}
# Without layer_types, these still have full layers between the others.
_ALTERNATING = re.compile(r"gemma[234]|cohere2|gpt_oss|olmo3|exaone4|vaultgemma")
_PATTERNS = ("sliding_window_pattern", "_sliding_window_pattern", "interleaved_sliding_window", "hybrid_layer_pattern")


def layer_types(facts: Facts) -> list[str]:
    kinds = facts.get("layer_types") or facts.get("attention_layers")
    return list(map(str, kinds)) if isinstance(kinds, list) else []


def window_of(facts: Facts, has_one_shape: bool, is_causal: bool) -> tuple[int, list[str]]:
    """The keys that a row sees, or 0 for all, and notes."""
    key, types = next((key for key in _KEYS if facts.get(key)), None), layer_types(facts)
    first, count = facts.get("max_window_layers", 0), facts.get("num_hidden_layers", "")
    starts_later = not types and type(first) is int and first > 0  # Qwen's layers before that one are full
    never_starts = starts_later and type(first) is type(count) is int and first >= count
    is_unused = _SLIDING.isdisjoint(types) if types else never_starts
    if key is None or is_unused or not facts.get("use_sliding_window", not starts_later):
        return 0, []
    window, shown = facts[key], f"{key} = {json.dumps(facts[key])[:30]}"
    if type(window) is not int or not is_causal:
        return 0, [f"Not modelled: the sliding window ({shown}). The layers that use it do less work than this."]
    if not 0 < window < _LONGEST:
        return 0, []
    if not has_one_shape:
        return 0, [f"This is without the sliding window. For the layers that use it, give --window {window}."]
    if types and _FULL.isdisjoint(types):
        return window, []
    if types:
        some = f"{sum(each in _SLIDING for each in types)} of its {len(types)} layers"
    elif starts_later or _ALTERNATING.match(family_of(facts)) or any(map(facts.get, _PATTERNS)):
        some = "only some of its layers"
    else:
        return window, []
    return window, [f"The model has a window of {window} in {some}. For those that see every key, give --window 0."]
