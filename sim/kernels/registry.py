"""The one list of our kernels."""

from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.model import AttentionModel
from sim.kernels.forms import Forms
from sim.kernels.layer.layer import Layer
from sim.kernels.layer.model import LayerModel
from sim.kernels.matmul.matmul import Matmul
from sim.kernels.matmul.model import MatmulModel
from sim.kernels.model import Model
from sim.lang.config import Config

Attention.model, Layer.model, Matmul.model = AttentionModel(), LayerModel(), MatmulModel()
# By the name in saved files.
CONFIGS: dict[str, type[Config]] = {kind.kernel: kind for kind in (Attention, Layer, Matmul)}
KERNELS: dict[str, Model[Any]] = {name: kind.model for name, kind in CONFIGS.items()}
# What `new` hands out: the very files that we run.
STARTING_POINTS = {
    name: Path(__file__).parent / name / f"{name}.py" for name in ("minimal", "attention", "layer", "lite")
}
INPUT_PATTERNS = tuple(dict.fromkeys(pattern for model in KERNELS.values() for pattern in model.input_patterns))
FORMS = [model.forms for model in KERNELS.values() if model.forms]
_FROM_FILE_ALONE, _NO_FORMS = Model[Any](), Forms()


def kernel_of(config: Config) -> Model[Any]:
    if not isinstance(config, Config):
        raise InputError(f"expected a configuration such as Attention(...), not a {type(config).__name__}")
    if config.model is None and not hasattr(config, "body"):
        raise InputError(f"{type(config).__name__} has no kernel: write `class Mine(Kernel[{type(config).__name__}])`")
    model: Model[Any] = config.model or _FROM_FILE_ALONE
    return model


def forms_of(config: Config) -> Forms:
    """The kernel's own, or for a user's copy of one of ours, that one's."""
    if config.model is not None:
        return config.model.forms or _NO_FORMS
    return next((forms for forms in reversed(FORMS) if forms.suits(config)), _NO_FORMS)  # later ones ask for more


def forms_to_read(base: Config) -> Forms:
    """A file may be in the forms of another kernel than the one selected."""
    return forms if (forms := forms_of(base)).case_syntax else FORMS[0]
