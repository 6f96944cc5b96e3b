"""What is on show, as URL parameters: a configuration, its chip, a baseline, caveats, and the place in the views."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.caveats import TOPICS, Caveat, caveats_on
from explorer.versions import is_other_version
from sim import Chip, InputError
from sim.chips import preset, presets
from sim.chips.catalog import find_preset
from sim.chips.chip import FITTED_TO_USER
from sim.frontends.recorded import Recorded
from sim.kernels.loading import is_kernel_file
from sim.kernels.registry import config_class
from sim.lang.config import Config, Constant, plain_name, spell_value
from sim.offers.rules import Rules
from sim.support.errors import suggestion

_BASELINE, _FIGURE, _CAVEAT = "baseline.", "chip.", "caveat."
# A user's constant may be named like a parameter of ours. One of the two then takes its prefix.
_CONSTANT, _VIEW = "constant.", "view."
_CHIP_NAME, _FITTED = "chip.name", "chip.fitted"
UPLOAD = "listing"  # stands for what no link can hold
_PLACE = ("tab", "block", "item", "line", "theme")
_RESERVED = ("tab", "block", "item", "theme")  # `line` is left to a constant of that name
_MOST_CAVEATS, _LONGEST_CAVEAT = 24, 1000
_BLOCK = Constant(0, "block", "", "", minimum=0, maximum=2**31)


class Setup(NamedTuple):
    config: Config
    chip: Chip

    def check_size(self) -> None:
        """Raises InputError if it is too large to simulate. A user's code may be slow, so it is left to a job."""
        if self.config.is_builtin:
            Rules.of(self.config, self.chip).rejections()


class Link(NamedTuple):
    """None stands for the page's default."""

    setup: Setup
    baseline: Setup | None = None
    tab: str | None = None
    block: int | None = None
    theme: str | None = None
    item: int | None = None
    line: str | None = None
    caveats: tuple[Caveat, ...] = ()  # that hold for `setup`


def parameters(link: Link, start: Setup) -> dict[str, str]:
    """Only what differs from the `start` that the page opens with."""
    found = {UPLOAD: "upload"} if is_upload(link.setup, start) else _parameters(link.setup, start)
    if link.baseline and not (is_upload(link.baseline, start) or is_other_version(link.baseline.config, start.config)):
        pinned = {"kernel": link.baseline.config.kernel} | _parameters(link.baseline, start)
        found |= {_BASELINE + name: value for name, value in pinned.items()}
    place = {name: str(value) for name in _PLACE if (value := getattr(link, name)) is not None}
    if "line" in place and link.setup.config.constant_named("line"):
        place[_VIEW + "line"] = place.pop("line")
    return found | place | ({} if UPLOAD in found else _caveat_parameters(link.caveats))


def read_parameters(given: Mapping[str, str], start: Setup, tabs: Sequence[str]) -> tuple[Link, list[str]]:
    """The link, and a message for each unknown name and each bad value, which is left as it is in `start`."""
    given = {plain_name(name): text for name, text in given.items() if not name.startswith("bokeh-")}
    messages: list[str] = []
    own = {name: text for name, text in given.items() if not name.startswith((_BASELINE, _CAVEAT))}
    place = {name: own.pop(name) for name in _PLACE if name in own}
    is_served = own.get("kernel", start.config.kernel).lower() == start.config.kernel.lower()
    if "line" in place and is_served and start.config.constant_named("line"):
        own["line"] = place.pop("line")
    place |= {name: own.pop(_VIEW + name) for name in _PLACE if _VIEW + name in own}
    pinned = {name.removeprefix(_BASELINE): text for name, text in given.items() if name.startswith(_BASELINE)}
    link = Link(_setup(own, start, messages), _setup(pinned, start, messages) if pinned else None)
    kinds = {"tab": _choice(tabs), "block": _BLOCK, "item": _BLOCK, "theme": _choice(("light", "dark"))}
    link = link._replace(line=place.get("line") or None)  # only ever a key, and never a path
    link = link._replace(caveats=_caveats(given, link.setup.config))
    for name in (name for name in kinds if name in place):
        try:
            link = link._replace(**{name: kinds[name].parse(name, place[name].rpartition(" ")[2])})  # type: ignore[arg-type]
        except InputError as error:
            messages.append(_refusal(error))
    return link, messages


def figure_value(name: str, text: str) -> object:
    """A chip's figure from its text, or the text itself for the chip to refuse."""
    figure = Chip.figures().get(name)
    if figure and figure.kind is bool:
        return {"1": True, "0": False}.get(text, text)
    try:
        return float(text)
    except ValueError:
        return text[:40]


def nearest_preset(chip: Chip) -> Chip:
    """The preset that a chip is named after, else the one from which it differs least."""
    return find_preset(chip.name.split()[0]) or min(presets(), key=lambda each: len(_differing(chip, each)))


def edited_chip(chip: Chip, changes: Mapping[str, object]) -> Chip:
    """With a name of its own, unless the changes bring it back to a preset."""
    changed, base = chip.edited(changes), nearest_preset(chip)
    if changed.values() == base.values():
        return base
    return changed.edited({}, name=f"{base.name} edited") if changed.name == base.name else changed


def is_upload(setup: Setup, start: Setup) -> bool:
    return isinstance(setup.config, Recorded) and setup.config != start.config


def _caveat_parameters(caveats: Sequence[Caveat]) -> dict[str, str]:
    """`caveat.TOPIC.1` and so on hold the texts, and `caveat.TOPIC` the constants that are their cause."""
    found = {}
    for topic in TOPICS:
        for number, caveat in enumerate((each for each in caveats if each.topic == topic), 1):
            found[_CAVEAT + topic] = " ".join(name for name, _ in caveat.cause)
            found[f"{_CAVEAT}{topic}.{number}"] = caveat.text
    return found


def _caveats(given: Mapping[str, str], config: Config) -> tuple[Caveat, ...]:
    found = []
    for topic in TOPICS:
        texts = [text[:_LONGEST_CAVEAT] for name, text in given.items() if name.startswith(f"{_CAVEAT}{topic}.")]
        found += caveats_on(topic, texts[:_MOST_CAVEATS], config, given.get(_CAVEAT + topic, "").split())
    return tuple(found)


def _differing(chip: Chip, base: Chip) -> dict[str, object]:
    return {name: value for name, value in chip.values().items() if value != getattr(base, name)}


def _choice(choices: Sequence[str]) -> Constant:
    return Constant(choices[0], "", "", "", choices=tuple(choices))


def _refusal(error: InputError) -> str:
    return f"In the link, {str(error).rstrip('.')}. The default is used."


def _text(value: object) -> str:
    return spell_value(int(value) if isinstance(value, bool) else value)


def _parameters(setup: Setup, start: Setup) -> dict[str, str]:
    config, chip = setup
    same_kernel = config.kernel == start.config.kernel
    found: dict[str, object] = {} if same_kernel else {"kernel": config.kernel}
    changes = config.changes_from(start.config if same_kernel else type(config)())
    found |= {_CONSTANT * (plain_name(name) in _RESERVED) + name: value for name, value in changes.items()}
    if chip != start.chip:
        base = nearest_preset(chip)
        figures = _differing(chip, base)
        found |= {"chip": base.name} | {_FIGURE + name: value for name, value in figures.items()}
        if chip.name != edited_chip(base, figures).name:
            found[_CHIP_NAME] = chip.name
        if fitted := chip.marked(FITTED_TO_USER):
            found[_FITTED] = " ".join(fitted)
    return {name: _text(value) for name, value in found.items()}


def _our_kernel(name: str) -> Config:
    if is_kernel_file(name):  # never load_kernel: a link must not name a file on the server
        raise InputError(f"the kernel {name[:40]!r} is not served: only the file that the server was started on is run")
    return config_class(name)()


def _setup(given: Mapping[str, str], start: Setup, messages: list[str]) -> Setup:
    config, chip = start

    def apply(name: str, text: str) -> None:
        nonlocal config, chip
        if name == "kernel":
            config = config if text.lower() == config.kernel.lower() else _our_kernel(text.lower())
        elif name == UPLOAD and not config.constant_named(
            name
        ):  # never a path: a link must not name a file on the server
            messages.append("A link cannot hold a listing. Load the file again under Files.")
        elif name == "chip":
            chip = preset(text)  # never load_chip: a link must not name a file on the server
        elif name == _CHIP_NAME:
            if (namesake := find_preset(text)) and _differing(chip, namesake):
                raise InputError(f"{_CHIP_NAME} is that of the preset {namesake.name}, whose figures differ")
            chip = chip.edited({}, name=text.strip()[:80])
        elif name == _FITTED:
            chip = chip.edited({figure: chip.values().get(figure) for figure in text.split()}, FITTED_TO_USER)
        elif name.startswith(_FIGURE):
            figure = name.removeprefix(_FIGURE)
            chip = edited_chip(chip, {figure: figure_value(figure, text)})
        elif constant := config.constant_named(name.removeprefix(_CONSTANT)):
            is_bare_switch = not text and isinstance(getattr(config, constant), bool)
            config = config.replace({constant: is_bare_switch or text})
        else:
            hint = suggestion(name[:40], [*config.constants(), "kernel", "chip", *_PLACE])
            messages.append(f"The link's parameter {name[:40]!r} is unknown, and is ignored.{hint}")

    order = {"kernel": 0, "chip": 0, _CHIP_NAME: 2, _FITTED: 2}
    for name in sorted(given, key=lambda name: order.get(name, 1)):
        try:
            apply(name, given[name])
        except InputError as error:
            messages.append(_refusal(error))
    try:
        Setup(config, chip).check_size()
    except InputError as error:
        messages.append(f"In the link, {error}. The defaults are used.")
        return start
    return Setup(config, chip)
