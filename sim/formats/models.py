"""A model's config.json and its lengths, for the kernels that serve whole layers."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sim.formats.cases import Case
from sim.kernels.registry import CONFIGS, forms_of, taker_of
from sim.lang.config import Config, plain_name
from sim.support.errors import InputError

__all__ = ["parse_model"]

_SETTING = re.compile(r"\b(\w+)\s*=\s*([^\s,;]+)")


_SHAPE = ("heads", "kv_heads", "head_size", "v_head_size")  # which the two forms of latent attention need not share
_SHORTEST_USUAL = 64  # of the lengths that people list


class Model(NamedTuple):
    """One attention layer, as it prefills and as it decodes."""

    layer: Config
    decoder: Config

    def serving(self, asked: Config) -> Config:
        """A row of its table, on the kernel that is made for it."""
        if not asked.is_builtin or taker_of(asked.as_dict()) is None:
            return asked
        differing = asked.changes_from(self.layer).keys() & {*_SHAPE}
        return _with_problem(self.decoder, asked, {*_SHAPE} - differing)


def model_kinds() -> list[type[Config]]:
    """The kernels that a model implies: the layer, and the decoder."""
    return [kind for kind in CONFIGS.values() if forms_of(kind()).reads_models]


def layer_kind() -> type[Config]:
    return model_kinds()[0]


def model_of(config: Config, known: Model | None = None) -> Model:
    """The model that this is a form of: the known one if it has its heads, or else one with as much of its problem."""
    place = int(forms_of(config).reads_models and not forms_of(config).is_of_layers)
    is_known = known and known[place].kernel == config.kernel and not config.changes_from(known[place]).keys() & _SHAPE
    if known and is_known:
        forms = [_with_problem(each, config, (*_SHAPE, "s0", "s1", "lengths")) for each in known]
    else:
        forms = [_with_problem(kind(), config) for kind in model_kinds()]
        forms[0] = forms[0].replace({"causal_mask": True, "mask_align": "bottom-right"}) if place else forms[0]
    if forms_of(config).reads_models:
        forms[place] = config
    return Model(*forms)


def _with_problem(config: Config, other: Config, but: Collection[str] = ()) -> Config:
    specs = config.constants()
    shared = {n: v for n, v in other.as_dict().items() if n in specs and specs[n].group == "Problem" and n not in but}
    with contextlib.suppress(InputError):
        return config.replace(shared)
    for name, value in shared.items():
        with contextlib.suppress(InputError):  # a user's constant may only share the name
            config = config.replace({name: value})
    return config


def parse_decoder(data: bytes, origin: str, chosen: Mapping[str, object], base: Config | None = None) -> Case:
    """The model as it decodes, with those of a layer's `chosen` constants that state the problem."""
    decoder, specs = base or model_kinds()[1](), layer_kind().constants()
    unshared = {name for name in specs if specs[name].group != "Problem"} | {"s0", "s1", "lengths"}
    kept = {name: value for name, value in chosen.items() if name in decoder.constants().keys() - unshared}
    return parse_model(data, decoder, origin, kept)


def parse_model(data: bytes, base: Config, origin: str, chosen: Mapping[str, object] | None = None) -> Case:
    """`base` with the model's heads, sizes, type and mask, and then with `chosen`. The notes say what is left out."""
    if not forms_of(base).reads_models:
        raise InputError(f"a model needs the constants of {layer_kind().kernel}, and {base.kernel} lacks them")
    constants, notes = forms_of(base).read_model(data, origin, chosen or {})
    window = constants.get("window")
    constants = {name: value for name, value in constants.items() if name in base.constants()}
    if not base.replace({**constants, **(chosen or {})}).as_dict().get("causal_mask", True):
        constants.pop("mask_align", None)
        constants |= {"window": 0} if "window" in constants else {}  # it would bring the mask back
    if window and not constants.get("window"):
        notes.append(f"Not modelled: the sliding window of {window}, which takes a kernel with a window, and the mask.")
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
    configs, no_lists = [], dict.fromkeys(base.replaced().values(), ())
    for word in filter(None, re.split(r"[\s,;]+", joined)):
        if not (match := re.fullmatch(r"([1-9]\d*)(?:x([1-9]\d*))?", word)):
            raise InputError(f"a length is a number such as 1024, or S0 and S1 as in 512x8192, not {word[:20]!r}")
        configs.append(base.replace({"s0": match[1], "s1": match[2] or match[1], **no_lists}))
    if not configs:
        raise InputError("give at least one length")
    return configs


def _refuse_thousands(word: str, longest: int) -> None:
    """`256,512` is a plain list. `1,500` and `131,072` are not, nor is `262,144`, a round 256K."""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3}){1,3}", word) and (whole := int(word.replace(",", ""))) <= longest:
        if int(word.partition(",")[0]) >= _SHORTEST_USUAL and ",0" not in word and whole % 1024:
            return
        several = "" if ",0" in word else f", or {word.replace(',', ', ')} for several"
        raise InputError(f"the comma in {word} is ambiguous: write {whole} for one length{several}")
