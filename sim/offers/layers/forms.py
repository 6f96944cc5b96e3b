"""The forms that prefill and decoding share."""

from collections.abc import Mapping

from sim.lang.config import Changes
from sim.offers.forms import Forms
from sim.offers.layers import profiled
from sim.offers.operators import Operator, Problem

LENGTH = ("length", "seq_len", "seq_length", "sequence_length")


class HeadsForms(Forms):
    aliases: Mapping[str, tuple[str, ...]] = {
        "s0": ("q_len",),
        "s1": (*LENGTH, "kv_len"),
        "batch": ("batch_size",),
        "heads": ("num_heads", "num_attention_heads"),
        "kv_heads": ("num_kv_heads", "num_key_value_heads"),
        "head_size": ("head_dim",),
        "qk_preload": ("preload",),
    }
    reads_models, block_word, operator_types = True, "group", profiled.TYPES

    def problem_of(self, operator: Operator, given: Changes) -> Problem:
        return profiled.problem_of(operator, given)
