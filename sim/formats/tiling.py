"""The fused matmul's tiling in a file: the FusionTilingData struct of ATB's tiling_data.h, or JSON."""

import json
import struct

from sim.errors import InputError, suggestion
from sim.files import decode
from sim.formats.json_rows import read_json_rows
from sim.formats.saved import FORMAT_VERSION, check_version
from sim.kernels.matmul.config import Matmul
from sim.numerals import whole_number

FORMAT = "fa-explorer-tiling"
# The constants behind the struct's fields, in its order. Their labels are the fields' names.
FIELDS = (
    *("tiling_key", "tile_m", "tile_n", "tile_k", "process_m", "process_n", "process_k", "split_k"),
    *("swizzle_dir", "swizzle_count", "shuffle_k", "workspace_reuse", "workspace_buffers", "p_tiles", "ub_max_bits"),
)
_STRUCT = struct.Struct(f"<{len(FIELDS)}q")
_SPECS = {name: Matmul.constants()[name] for name in FIELDS}
_BY_KEY = {key.lower(): name for name, spec in _SPECS.items() for key in (name, spec.label)}


def tiling_fields(config: Matmul) -> dict[str, int]:
    """Under the struct's names. A kernel cannot work out an automatic base block, so that is spelled out."""
    values = config.as_dict() | {"process_m": config.base_m, "process_n": config.base_n, "process_k": config.base_k}
    return {spec.label: int(values[name]) for name, spec in _SPECS.items()}


def tiling_struct(config: Matmul) -> bytes:
    return _STRUCT.pack(*tiling_fields(config).values())


def tiling_json(config: Matmul) -> str:
    return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **tiling_fields(config)}, indent=2) + "\n"


def parse_tiling(data: bytes, base: Matmul, origin: str) -> Matmul:
    """`base` supplies the problem, and any field that a JSON file lacks."""
    fields = _read_fields(data, origin)
    try:
        return base.replace({name: _SPECS[name].parse(_SPECS[name].label, value) for name, value in fields.items()})
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _read_fields(data: bytes, origin: str) -> dict[str, object]:
    try:
        text = decode(data, origin)
    except InputError:  # as for any sensible struct, which is mostly zero bytes
        text = ""
    if text.lstrip().startswith(("{", "[")):
        return _json_fields(text, origin)
    if text or len(data) != _STRUCT.size:
        found = f"text that starts with {text[:20]!r}" if text else f"{len(data):,} bytes"
        raise InputError(
            f"{origin} holds {found}; a tiling is the {_STRUCT.size}-byte FusionTilingData or a JSON object"
        )
    return dict(zip(FIELDS, _STRUCT.unpack(data), strict=True))


def _json_fields(text: str, origin: str) -> dict[str, object]:
    rows = read_json_rows(text, origin, max_rows=1)
    fields: dict[str, object] = {}
    try:
        members = [pair for row in rows for pair in zip(row.header.titles, row.cells, strict=True)]
        for key, value in members:
            if key == "format_version":
                check_version(whole_number(key, value))
        for key, value in members:
            if key in ("format", "format_version"):
                continue
            if (name := _BY_KEY.get(key.strip().lower())) is None:
                labels = (spec.label for spec in _SPECS.values())
                raise InputError(f"FusionTilingData has no field {key[:40]!r}.{suggestion(key[:40], labels)}")
            if name in fields:
                raise InputError(f"{_SPECS[name].label} is given twice")
            fields[name] = whole_number(key, value or "null")
        if not fields:
            raise InputError("there is no field of FusionTilingData, such as mTile")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return fields
