"""The forms in which a layer's shapes come, and the public kernels to which it is compared."""

from collections.abc import Collection, Iterator
from typing import Any

from sim.chips import Chip
from sim.kernels.layer import profiled
from sim.kernels.layer.fork import FORKS_CONSTANTS
from sim.kernels.layer.layer import Layer
from sim.kernels.layer.model_file import read_model
from sim.lang.config import Changes, Config, Value
from sim.offers.forms import Forms, Rival
from sim.offers.operators import Operator, Problem

_PROBLEM = {name for name, spec in Layer.constants().items() if spec.group == "Problem"}
_LENGTH = ("length", "seq_len", "seq_length", "sequence_length")  # of a prefill, so both S0 and S1


class LayerForms(Forms):
    aliases = {  # noqa: RUF012
        "s0": (*_LENGTH, "q_len"),
        "s1": (*_LENGTH, "kv_len"),
        "batch": ("batch_size",),
        "heads": ("num_heads", "num_attention_heads"),
        "kv_heads": ("num_kv_heads", "num_key_value_heads"),
        "head_size": ("head_dim",),
        "qk_preload": ("preload",),
        "causal_mask": ("causal",),
    }
    is_of_layers, later_constants = True, ("lengths", "window")
    block_word, listed_constants, operator_types = "group", FORKS_CONSTANTS, profiled.TYPES

    def problem_of(self, operator: Operator, given: Changes) -> Problem:
        return profiled.problem_of(operator, given)

    def suits(self, config: Config) -> bool:
        return config.constants().keys() >= _PROBLEM

    def read_model(self, data: bytes, origin: str, chosen: Collection[str]) -> tuple[dict[str, Value], list[str]]:
        return read_model(data, origin, chosen)

    def rivals(self, config: Config, chip: Chip) -> Iterator[Rival]:
        shape = Layer().replace({name: getattr(config, name) for name in _PROBLEM})
        yield _rival(
            Rival("fork", "the fork", Layer.kernel, edits=False),
            shape,
            ("batch", "heads", "kv_heads", "s0", "s1", "causal_mask"),
            {
                "is for A2/A3": chip.direct_paths,
                f"has only heads of {Layer.head_size}": not shape.head_size == shape.v_size == Layer.head_size,
                f"needs S0 to be a multiple of {Layer.cube_s0}": shape.s0 % Layer.cube_s0,
                f"needs S1 to be a multiple of {Layer.tile_s1}": shape.s1 % Layer.tile_s1,
            },
        )
        yield _rival(
            Rival("separate", "LaunchTFA", "attention", launches=shape.batch * shape.heads),
            shape,
            ("s0", "s1", "head_size", "causal_mask"),
            {
                "has one head size for Q, K and V": shape.v_size != shape.head_size,
                "needs S0 to be a multiple of 16": shape.s0 % 16,
            },
        )


def _rival(rival: Rival, shape: Layer, taken: Collection[str], obstacles: dict[str, Any]) -> Rival:
    obstacles = obstacles | {"aligns its mask top-left": shape.causal_mask and shape.diagonal}
    if found := [obstacle for obstacle, applies in obstacles.items() if applies]:
        return rival._replace(note=f"it {', and '.join(found)}")
    note = "in fp16, its only type" * (shape.dtype != "fp16")
    return rival._replace(constants={name: getattr(shape, name) for name in taken}, note=note)
