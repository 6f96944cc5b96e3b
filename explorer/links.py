"""A configuration, its chip and a baseline as URL parameters."""

from collections.abc import Mapping
from typing import NamedTuple

from sim import Chip, InputError
from sim.chips import preset
from sim.formats.saved import config_class
from sim.kernels.config import Config
from sim.kernels.registry import kernel_of

_BASELINE, _FIGURE = "baseline.", "chip."


class Setup(NamedTuple):
    config: Config
    chip: Chip

    def check_size(self) -> None:
        """Raises InputError if it is too large to simulate."""
        kernel_of(self.config).rejections(self.config, self.chip)


def parameters(setup: Setup, baseline: Setup | None, start: Setup) -> dict[str, str]:
    """Only what differs from the `start` that the page opens with."""
    found = _parameters(setup, start)
    if baseline:
        pinned = {"kernel": baseline.config.kernel} | _parameters(baseline, start)
        found |= {_BASELINE + name: value for name, value in pinned.items()}
    return found


def read_parameters(given: Mapping[str, str], start: Setup) -> tuple[Setup, Setup | None, list[str]]:
    """The setup, the baseline, and a message for each bad value, which is left as it is in `start`."""
    messages: list[str] = []
    pinned = _under(_BASELINE, given)
    return _setup(given, start, messages), _setup(pinned, start, messages) if pinned else None, messages


def figure_value(name: str, text: str) -> object:
    """A chip's figure from its text, or the text itself for the chip to refuse."""
    figure = Chip.figures().get(name)
    if figure and figure.kind is bool:
        return {"1": True, "0": False}.get(text, text)
    try:
        return float(text)
    except ValueError:
        return text[:40]


def _under(prefix: str, given: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(prefix): text for name, text in given.items() if name.startswith(prefix)}


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _parameters(setup: Setup, start: Setup) -> dict[str, str]:
    config, chip = setup
    same_kernel = config.kernel == start.config.kernel
    found: dict[str, object] = {} if same_kernel else {"kernel": config.kernel}
    found |= config.changes_from(start.config if same_kernel else type(config)())
    if chip != start.chip:
        base = nearest_preset(chip)
        found["chip"] = base.name
        found |= {_FIGURE + name: value for name, value in chip.values().items() if value != getattr(base, name)}
    return {name: _text(value) for name, value in found.items()}


def nearest_preset(chip: Chip) -> Chip:
    """The preset that a chip is named after, else that of its arch, else the default."""
    for name in (chip.name.split()[0], str(chip.arch)):
        try:
            return preset(name)
        except InputError:
            continue
    return preset("2201")


def edited_chip(chip: Chip, changes: Mapping[str, object]) -> Chip:
    """With a name of its own, unless the changes bring it back to a preset."""
    changed, base = chip.edited(changes), nearest_preset(chip)
    if changed.values() == base.values():
        return base
    return changed.edited({}, name=f"{base.name} edited") if changed.name == base.name else changed


def _setup(given: Mapping[str, str], start: Setup, messages: list[str]) -> Setup:
    config, chip = start

    def apply(name: str, text: str) -> None:
        nonlocal config, chip
        if name == "kernel" and text != config.kernel:
            config = config_class(text)()
        elif name == "chip":
            chip = preset(text)  # never load_chip: a link must not name a file on the server
        elif name.startswith(_FIGURE):
            figure = name.removeprefix(_FIGURE)
            chip = edited_chip(chip, {figure: figure_value(figure, text)})
        elif name in config.constants():
            config = config.replace({name: text})

    for name in sorted(given, key=lambda name: name not in ("kernel", "chip")):
        try:
            apply(name, given[name])
        except InputError as error:
            messages.append(f"In the link, {str(error).rstrip('.')}. The default is used.")
    try:
        Setup(config, chip).check_size()
    except InputError as error:
        messages.append(f"In the link, {error}. The defaults are used.")
        return start
    return Setup(config, chip)
