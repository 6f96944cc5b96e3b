"""The forms in which a layer's shapes come, and the public kernels to which it is compared."""

from collections.abc import Collection, Iterator
from typing import Any

from sim.chips import Chip
from sim.kernels.layer.fork import FORKS_CONSTANTS
from sim.kernels.layer.heads import Layer
from sim.lang.config import Config, Value
from sim.offers.forms import Rival
from sim.offers.layers.forms import LENGTH, HeadsForms
from sim.offers.layers.model_file import read_model

_PROBLEM = {name for name, spec in Layer.constants().items() if spec.group == "Problem"}


class LayerForms(HeadsForms):
    # A length is that of a prefill, so both S0 and S1.
    aliases = {**HeadsForms.aliases, "s0": (*LENGTH, "q_len"), "causal_mask": ("causal",)}  # noqa: RUF012
    is_of_layers, later_constants, listed_constants = True, ("lengths", "window"), FORKS_CONSTANTS
    earlier_defaults = {"groups": 24}  # noqa: RUF012

    def suits(self, config: Config) -> bool:
        return config.constants().keys() >= _PROBLEM - {*self.later_constants}

    def read_model(self, data: bytes, origin: str, chosen: Collection[str]) -> tuple[dict[str, Value], list[str]]:
        return read_model(data, origin, chosen)

    def rivals(self, config: Config, chip: Chip) -> Iterator[Rival]:
        shape = Layer().replace({name: getattr(config, name) for name in _PROBLEM & config.constants().keys()})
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
    obstacles = obstacles | {
        "aligns its mask top-left": shape.causal_mask and shape.diagonal,
        "has no window": 0 < shape.window < shape.s1,
    }
    if shape.lengths:
        obstacles = {"takes one length for the whole batch": True}
    if found := [obstacle for obstacle, applies in obstacles.items() if applies]:
        return rival._replace(note=f"it {', and '.join(found)}")
    note = "in fp16, its only type" * (shape.dtype != "fp16")
    return rival._replace(constants={name: getattr(shape, name) for name in taken}, note=note)
