"""A kernel's tiling in a file: the struct that its launch takes, or JSON."""

import json
import struct
from typing import TypeVar

from sim.formats.json_rows import read_json_rows
from sim.formats.saved import check_version
from sim.lang.config import Config
from sim.offers.forms import Forms, TilingStruct
from sim.support.errors import InputError, suggestion
from sim.support.files import decode
from sim.support.numerals import whole_number

FORMAT_VERSION = 1
FORMAT = "fa-explorer-tiling"
C = TypeVar("C", bound=Config)


def tiling_fields(config: Config) -> dict[str, int]:
    """Under the struct's names."""
    tiling = _tiling_of(config)
    return {
        config.constants()[name].label: int(getattr(config, tiling.in_force.get(name, name))) for name in tiling.fields
    }


def tiling_struct(config: Config) -> bytes:
    return _packing(_tiling_of(config)).pack(*tiling_fields(config).values())


def tiling_json(config: Config) -> str:
    return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **tiling_fields(config)}, indent=2) + "\n"


def parse_tiling(data: bytes, base: C, origin: str) -> C:
    """`base` supplies the problem, and any field that a JSON file lacks."""
    fields, specs = _read_fields(data, base, origin), base.constants()
    try:
        return base.replace({name: specs[name].parse(specs[name].label, value) for name, value in fields.items()})
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def notes_on_saving(config: Config) -> list[str]:
    """What a file of this tiling will not bring back."""
    tiling = _tiling_of(config)
    fixed = {name: getattr(config, value) for name, value in tiling.in_force.items() if not getattr(config, name)}
    notes = [f"Automatic fields are written as numbers: {config.spell(fixed)}."] * bool(fixed)
    return notes + [f"{config.spell({name: getattr(config, name)})} is no part of a tiling." for name in tiling.lacks]


def frozen_fields(base: Config, loaded: Config) -> dict[str, object]:
    """Those that a file has taken out of automatic."""
    names = _tiling_of(base).in_force
    return {name: value for name in names if (value := getattr(loaded, name)) and not getattr(base, name)}


def notes_on_loading(base: Config, loaded: Config, origin: str) -> list[str]:
    """First the one on its frozen fields, if it has any, and then what it has left to `base`."""
    tiling, fixed = _tiling_of(base), frozen_fields(base, loaded)
    frozen = f"{origin} turns automatic fields into numbers, which no longer follow the tile: {base.spell(fixed)}."
    notes = [f"{frozen} 0 makes a field automatic again."] * bool(fixed)
    for name in tiling.lacks:
        label, kept = base.constants()[name].label, base.spell({name: getattr(base, name)})
        notes.append(f"The {label} is no part of a tiling, so {kept} does not come from {origin}.")
    return notes


def _tiling_of(config: Config) -> TilingStruct:
    if (tiling := Forms.kind_for(config)().tiling_struct) is None:
        raise InputError(f"{config.kernel} has no tiling struct")
    return tiling


def _packing(tiling: TilingStruct) -> struct.Struct:
    return struct.Struct(f"<{len(tiling.fields)}q")


def _read_fields(data: bytes, base: Config, origin: str) -> dict[str, object]:
    packing = _packing(tiling := _tiling_of(base))
    try:
        text = decode(data, origin)
    except InputError:  # as for any sensible struct, which is mostly zero bytes
        text = ""
    if text.lstrip().startswith(("{", "[")):
        return _json_fields(text, base, origin)
    if text or len(data) != packing.size:
        found = f"text that starts with {text[:20]!r}" if text else f"{len(data):,} bytes"
        raise InputError(f"{origin} holds {found}; a tiling is the {packing.size}-byte {tiling.name} or a JSON object")
    return dict(zip(tiling.fields, packing.unpack(data), strict=True))


def _json_fields(text: str, base: Config, origin: str) -> dict[str, object]:
    rows, tiling = read_json_rows(text, origin, max_rows=1), _tiling_of(base)
    labels = {name: base.constants()[name].label for name in tiling.fields}
    by_key = {key.lower(): name for name, label in labels.items() for key in (name, label)}
    fields: dict[str, object] = {}
    try:
        members = [pair for row in rows for pair in zip(row.header.titles, row.cells, strict=True)]
        for key, value in members:
            if key == "format_version":
                check_version(whole_number(key, value), FORMAT_VERSION)
        for key, value in members:
            if key in ("format", "format_version"):
                continue
            if (name := by_key.get(key.strip().lower())) is None:
                raise InputError(f"{tiling.name} has no field {key[:40]!r}.{suggestion(key[:40], labels.values())}")
            if name in fields:
                raise InputError(f"{labels[name]} is given twice")
            fields[name] = whole_number(key, value or "null")
        if not fields:
            raise InputError(f"there is no field of {tiling.name}, such as {labels[tiling.fields[1]]}")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return fields
