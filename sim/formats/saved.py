"""Our own saved configuration. `cases.parse_cases` reads it back."""

import json

from sim.chips import Chip, dump_chip, presets
from sim.lang.config import Config
from sim.support.errors import InputError

FORMAT = "fa-explorer-config"
FORMAT_VERSION = 2  # has the revision, which a reader of version 1 would skip without a word


def dump_config(config: Config, chip: Chip) -> str:
    """A chip that is not a preset is saved whole, so that the file opens by itself."""
    saved = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kernel": config.kernel,
        "config": config.as_dict(),
        "chip": chip.name,
    } | ({} if chip in presets() else {"chip_file": dump_chip(chip)})
    return json.dumps(saved, indent=2) + "\n"


def check_version(version: object, newest: int = FORMAT_VERSION) -> None:
    """Refuse a saved configuration or a sweep that this release might misread."""
    text = str(version)[:20]
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"format_version must be a whole number from 1, not {text!r}")
    if int(text) > newest:
        raise InputError(
            f"the file has format version {text}, and this fa-explorer reads up to {newest}: "
            "a newer release wrote it, so upgrade"
        )
