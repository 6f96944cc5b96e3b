"""A model's config.json and its lengths, for whichever kernel has whole layers."""

import contextlib
import re
import unicodedata
from collections.abc import Mapping

from sim.formats.cases import Case
from sim.kernels.registry import CONFIGS, forms_of
from sim.lang.config import Config, plain_name
from sim.support.errors import InputError

__all__ = ["parse_model"]

_SETTING = re.compile(r"\b(\w+)\s*=\s*([^\s,;]+)")


def takes_models(kind: type[Config]) -> bool:
    return forms_of(kind()).is_of_layers


def layer_kind() -> type[Config]:
    """The kernel that a model implies."""
    return next(filter(takes_models, CONFIGS.values()))


def layer_like(config: Config) -> Config:
    """Itself if it is a layer. Else ours, with as much of its problem as a layer has too."""
    if forms_of(config).is_of_layers:
        return config
    layer = layer_kind()()
    for name, value in config.as_dict().items():
        if name in layer.constants() and layer.constants()[name].group == "Problem":
            with contextlib.suppress(InputError):  # a user's constant may only share the name
                layer = layer.replace({name: value})
    return layer


def parse_model(data: bytes, base: Config, origin: str, chosen: Mapping[str, object] | None = None) -> Case:
    """`base` with the model's heads, sizes, type and mask, and then with `chosen`. The notes say what is left out."""
    if not takes_models(type(base)):
        raise InputError(f"a model needs the constants of {layer_kind().kernel}, and {base.kernel} lacks them")
    constants, notes = forms_of(base).read_model(data, origin, chosen or {})
    if not base.replace({**constants, **(chosen or {})}).as_dict()["causal_mask"]:
        constants.pop("mask_align", None)
    return Case(base.replace({**constants, **(chosen or {})}), notes=tuple(notes))


def parse_flags(text: str) -> dict[str, object]:
    """As the page spells constants, `HEAD_SIZE = 256, CAUSAL_MASK = off`, or `--head-size 256 --no-causal-mask`."""
    stray, *flags = re.split(r"(?:^|\s)--", text.strip())
    if rest := _SETTING.sub("", stray).strip(" ,;"):
        raise InputError(f"expected constants such as CAUSAL_MASK = off or HEAD_SIZE = 128, not {rest[:20]!r}")
    chosen: dict[str, object] = {plain_name(name): value for name, value in _SETTING.findall(stray)}
    for flag in flags:
        name, _, value = flag.replace("=", " ").partition(" ")
        chosen[plain_name(name.removeprefix("no-"))] = value.strip() or not name.startswith("no-")
    return chosen


def parse_lengths(text: str, base: Config) -> list[Config]:
    """As they are typed: `512` is S0 = S1 = 512, and `512x8192` is S0 and S1."""
    joined = re.sub(r"\s*[xX×*]\s*", "x", unicodedata.normalize("NFKC", text))
    for word in re.split(r"[\s;x]+", joined):
        _refuse_thousands(word.strip(","), base.constants()["s1"].maximum)
    configs = []
    for word in filter(None, re.split(r"[\s,;]+", joined)):
        if not (match := re.fullmatch(r"([1-9]\d*)(?:x([1-9]\d*))?", word)):
            raise InputError(f"a length is a number such as 1024, or S0 and S1 as in 512x8192, not {word[:20]!r}")
        configs.append(base.replace({"s0": match[1], "s1": match[2] or match[1]}))
    if not configs:
        raise InputError("give at least one length")
    return configs


def _refuse_thousands(word: str, longest: int) -> None:
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3}){1,3}", word) and (whole := int(word.replace(",", ""))) <= longest:
        several = "" if ",0" in word else f", or {word.replace(',', ', ')} for several"
        raise InputError(f"the comma in {word} is ambiguous: write {whole} for one length{several}")
