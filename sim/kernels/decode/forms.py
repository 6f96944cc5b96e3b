"""The forms in which a decoding step comes: a layer's, with few rows."""

from collections.abc import Collection, Mapping
from typing import Any

from sim.kernels.decode.stacks import Decode
from sim.lang.config import Changes, Config, Value
from sim.offers.layers.forms import HeadsForms
from sim.offers.layers.model_file import read_model
from sim.offers.layers.profiled_serving import MOST_SPECULATED, is_absorbed

_PROBLEM = {name for name, spec in Decode.constants().items() if spec.group == "Problem"}


class DecodeForms(HeadsForms):
    aliases = {**HeadsForms.aliases, "page_size": ("block_size",)}  # noqa: RUF012

    def takes_over(self, problem: Mapping[str, Any]) -> bool:
        """A few rows that see their whole cache. Under a top-left mask they would see only its first keys."""
        rows, keys = problem.get("s0", 0), max(problem.get("lengths") or [problem.get("s1", 0)])
        is_masked = problem.get("causal_mask") or problem.get("window")
        is_top_left = is_masked and problem.get("mask_align") == "top-left"
        return bool(0 < rows <= MOST_SPECULATED and (rows < keys or keys <= 1) and not is_top_left)

    def implied_by(self, stated: Changes) -> Changes:
        return {"latent": True} if is_absorbed(stated) else {}

    def suits(self, config: Config) -> bool:
        return config.constants().keys() >= _PROBLEM

    def read_model(self, data: bytes, origin: str, chosen: Collection[str]) -> tuple[dict[str, Value], list[str]]:
        return read_model(data, origin, chosen, decoding=True)
