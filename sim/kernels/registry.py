"""The one list of our kernels."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from sim.kernels.attention import in_cpp
from sim.kernels.attention import offers as attention
from sim.kernels.decode import offers as decode
from sim.kernels.layer import offers as layer
from sim.kernels.matmul import offers as matmul
from sim.lang.config import Config
from sim.lang.declaring import body_of
from sim.offers.forms import Forms
from sim.support.errors import InputError, suggestion

_OURS = (attention, layer, decode, matmul)
# By the name in saved files.
CONFIGS: dict[str, type[Config]] = {each.CONSTANTS.kernel: each.CONSTANTS for each in _OURS}
# They are not in the kernels' own files, since they would not hold for an edited copy.
for _each in _OURS:
    body_of(_each.CONSTANTS).offers = _each.OFFERS
# What `new` hands out: the very files that we run.
STARTING_POINTS = {
    name: Path(__file__).parent / name / f"{name}.py" for name in ("minimal", "attention", "layer", "decode", "lite")
}
CPP_EXAMPLE = Path(__file__).parent / "attention" / "example.cpp"
ENTRY_POINT = in_cpp  # a C++ file that defines this one's needs no call
FORMS = [Forms.kind_for(kind)() for kind in CONFIGS.values()]


def config_class(kernel: str) -> type[Config]:
    if kernel not in CONFIGS:
        known = ", ".join(CONFIGS)
        raise InputError(f"unknown kernel {kernel[:40]!r} (known: {known}).{suggestion(kernel[:40], CONFIGS)}")
    return CONFIGS[kernel]


def forms_of(config: Config) -> Forms:
    """The kernel's own, or for a copy of one of ours, that one's. Later ones in the list ask for more."""
    own = Forms.kind_for(config)
    return own() if own is not Forms else next((forms for forms in reversed(FORMS) if forms.suits(config)), own())


def lasting(kind: type[Config], names: Iterable[str]) -> set[str]:
    """Of these constants of ours, those that a user's copy has, whichever release it was made from."""
    return {*names} - {*Forms.kind_for(kind).later_constants}


def taker_of(problem: Mapping[str, object]) -> type[Config] | None:
    """The kernel that serves this problem of a layer better than the layer does."""
    return next((kind for kind, forms in zip(CONFIGS.values(), FORMS, strict=True) if forms.takes_over(problem)), None)


def forms_to_read(base: Config) -> Forms:
    """A file may be in the forms of another kernel than the one selected."""
    return forms if (forms := forms_of(base)).case_syntax else FORMS[0]
