"""The one list of our kernels."""

from pathlib import Path

from sim.kernels.attention import in_cpp
from sim.kernels.attention import offers as attention
from sim.kernels.layer import offers as layer
from sim.kernels.matmul import offers as matmul
from sim.lang.config import Config
from sim.lang.declaring import body_of
from sim.offers.forms import Forms
from sim.support.errors import InputError, suggestion

# By the name in saved files.
CONFIGS: dict[str, type[Config]] = {each.CONSTANTS.kernel: each.CONSTANTS for each in (attention, layer, matmul)}
# They are not in the kernels' own files, since they would not hold for an edited copy.
for _each in (attention, layer, matmul):
    body_of(_each.CONSTANTS).offers = _each.OFFERS
# What `new` hands out: the very files that we run.
STARTING_POINTS = {
    name: Path(__file__).parent / name / f"{name}.py" for name in ("minimal", "attention", "layer", "lite")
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


def forms_to_read(base: Config) -> Forms:
    """A file may be in the forms of another kernel than the one selected."""
    return forms if (forms := forms_of(base)).case_syntax else FORMS[0]
