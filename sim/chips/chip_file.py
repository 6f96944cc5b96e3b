"""The project's own chip file: TOML, with every figure or with a `base` preset and the changes."""

import tomllib
from pathlib import PurePath
from typing import Any

import tomli_w

from sim.chips.catalog import find_preset, preset
from sim.chips.chip import FITTED_TO_USER, Chip
from sim.support.errors import InputError, suggestion

FORMAT = "fa-explorer-chip"
FORMAT_VERSION = 1
MAX_CHARACTERS = 50_000
MAX_DOTS_IN_A_LINE = 200  # tomllib's time and memory grow with the square of a dotted key's parts
_HEADER_KEYS = ("format", "format_version", "name", "base", "sources")
# A fit from before these figures took all of HBM's losses into its rate, so they must not count twice.
_AS_DELIVERED = {"hbm_efficiency": 1, "miss_overhead_bytes": 0}


def dump_chip(chip: Chip) -> str:
    """The chip as TOML that reads back exactly, with each figure's meaning as a comment."""
    lines = [tomli_w.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "name": chip.name})]
    for name, figure in Chip.figures().items():
        assignment = tomli_w.dumps({name: getattr(chip, name)}).strip()
        unit = f"[{figure.unit}] " if figure.unit else ""
        lines.append(f"{assignment:<30} # {unit}{figure.doc}")
    return "\n".join([*lines, "", tomli_w.dumps({"sources": dict(chip.sources)})])


def parse_chip_file(text: str, file: PurePath) -> Chip:
    table = _read_toml(text)
    _check_format(table)
    _check_keys(table, [*Chip.figures(), *_HEADER_KEYS], "a chip file")
    values = {name: table[name] for name in Chip.figures() if name in table}
    sources = dict.fromkeys(values, f"given in {file.name}") | _sources(table)
    if sources.get("hbm_gb_s", "").startswith(FITTED_TO_USER) and values.keys().isdisjoint(_AS_DELIVERED):
        values, sources = values | _AS_DELIVERED, sources | dict.fromkeys(_AS_DELIVERED, "part of the fitted hbm_gb_s")

    if "base" in table:
        base = preset(table["base"])
        values, sources = base.values() | values, {**base.sources, **sources}
    typical = find_preset(str(values.get("arch")))
    for name in Chip.optional().keys() - values.keys():
        values[name] = getattr(typical, name) if typical else Chip.optional()[name]
        sources.setdefault(name, typical.sources[name] if typical else f"left out of {file.name}")
    if missing := [name for name in Chip.figures() if name not in values]:
        listed = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise InputError(f'missing {listed}. Give every figure, or start from a preset with base = "910B2".')
    return Chip(name=table.get("name", file.stem), sources=sources, **values)


def _read_toml(text: str) -> dict[str, Any]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the file is larger than a chip file's limit of {MAX_CHARACTERS:,} characters")
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") > MAX_DOTS_IN_A_LINE:
            raise InputError(f"line {number} is past the limit of {MAX_DOTS_IN_A_LINE} dots")
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = ". The file has no-break spaces, which TOML does not take for spaces." if "\xa0" in text else ""
        raise InputError(f"not valid TOML: {error}{hint}") from None
    for key, value in table.items():
        if isinstance(value, int) and value.bit_length() > 63:
            raise InputError(f"{key[:40]!r} is too large for a TOML integer")
    return table


def _check_format(table: dict[str, Any]) -> None:
    if table.get("format", FORMAT) != FORMAT:
        raise InputError(f"format must be {FORMAT!r}, not {table['format']!r}")
    version = table.get("format_version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise InputError(f"format_version must be a whole number from 1, not {version!r}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"format_version {version} is newer than this fa-explorer reads ({FORMAT_VERSION}). Upgrade fa-explorer."
        )


def _check_keys(table: dict[str, Any], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} has no key {key[:40]!r}.{suggestion(key, known)}")


def _sources(table: dict[str, Any]) -> dict[str, str]:
    sources = table.get("sources", {})
    if not isinstance(sources, dict):
        raise InputError("sources must be a table: [sources]")
    _check_keys(sources, list(Chip.figures()), "[sources]")
    for name, source in sources.items():
        if not isinstance(source, str):
            raise InputError(f"{name} under [sources] must be text. Figures go above that table.")
    return sources
