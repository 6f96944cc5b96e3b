"""From whatever the user names as a chip to a Chip."""

import os
from pathlib import PurePath

from sim.chips.catalog import find_preset, preset
from sim.chips.chip import Chip
from sim.chips.chip_file import parse_chip_file
from sim.chips.platform_ini import looks_like_platform_ini, parse_platform_ini
from sim.support.errors import InputError
from sim.support.files import PathLike, as_text, decode, read_bytes

MAX_CHIP_BYTES = 2**20


def load_chip(chip: Chip | int | PathLike) -> Chip:
    """A preset by product name or arch number, a .toml chip file, or a vendor platform .ini.

    Text with a dot or a slash is a path. For a name that comes from a URL, call `preset`: it opens no file.
    """
    if isinstance(chip, Chip):
        return chip
    if isinstance(chip, os.PathLike) or (isinstance(chip, str) and set(chip) & set("./\\")):
        return parse_chip(read_bytes(chip, MAX_CHIP_BYTES), str(chip))
    return preset(chip)


def parse_chip(data: bytes, origin: str) -> Chip:
    """The chip in a .toml or .ini file's bytes. `origin` is the file's name, for messages and sources."""
    if len(data) > MAX_CHIP_BYTES:
        raise InputError(f"{origin} is larger than the limit of {MAX_CHIP_BYTES / 2**20:g} MiB")
    text = decode(data, origin)
    if not text.strip():
        raise InputError(f"{origin} is empty")
    file = PurePath(as_text(PurePath(origin).name))
    is_ini = looks_like_platform_ini(text) or file.suffix.lower() == ".ini"
    try:
        chip = parse_platform_ini(text, file) if is_ini else parse_chip_file(text, file)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return _apart_from_presets(chip, file)


def _apart_from_presets(chip: Chip, file: PurePath) -> Chip:
    """A preset's name stands for its figures, so a chip with others gets a name of its own."""
    namesake = find_preset(chip.name)
    if namesake is None or namesake.values() == chip.values():
        return chip
    return chip.edited({}, name=f"{chip.name} from {'file' if find_preset(file.stem) else file.stem}")
