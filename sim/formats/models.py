"""A model's config.json, for whichever kernel has whole layers."""

from collections.abc import Mapping

from sim.errors import InputError
from sim.formats.cases import Case
from sim.kernels.registry import CONFIGS, forms_of
from sim.lang.config import Config

__all__ = ["parse_model"]


def takes_models(kind: type[Config]) -> bool:
    return forms_of(kind()).is_of_layers


def layer_kind() -> type[Config]:
    """The kernel that a model implies."""
    return next(filter(takes_models, CONFIGS.values()))


def parse_model(data: bytes, base: Config, origin: str, chosen: Mapping[str, object] | None = None) -> Case:
    """`base` with the model's heads, sizes, type and mask, and then with `chosen`. The notes say what is left out."""
    if not takes_models(type(base)):
        raise InputError(f"a model needs the constants of {layer_kind().kernel}, and {base.kernel} lacks them")
    constants, notes = forms_of(base).read_model(data, origin, chosen or {})
    return Case(base.replace({**constants, **(chosen or {})}), notes=tuple(notes))
