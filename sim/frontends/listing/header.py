"""The `#:` lines of a full listing: all that a program has besides its instructions."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from sim.chips import Chip, preset
from sim.frontends.listing.versions import FORMAT_VERSION, USUAL
from sim.lang.config import Config
from sim.program.instructions import ELEMENT_BYTES, EVERY_LAYOUT, LOCAL_SPACES, ON_CHIP, SECOND_VECTOR, TABLES
from sim.program.memory_map import Region
from sim.program.program import CORES_OF_LAUNCH, Assumption, Fifo, FlagLabel, GlobalTensor
from sim.program.validity import MAX_ADDRESS
from sim.support.errors import InputError

MAX_ENTRIES, _MAX_LINE = 4096, 32768
_MAX_ON_CHIP, _MAX_PRIVATE, _MAX_BLOCK = 2**26, 2**31, 2**24
_MAX_SLOTS = 2**18
_TEXT, _SIZE, _SWITCH, _SHARE = str, range(MAX_ADDRESS + 1), bool, float
_FIELDS: Mapping[str, Mapping[str, Any]] = {
    "kernel": {"name": _TEXT, "constants": dict},
    "launch": {
        "block": range(_MAX_BLOCK),
        "unit_flag": _SWITCH,
        "point_to_point": _SWITCH,
        "any_pipe": _SWITCH,
        "cores": tuple(CORES_OF_LAUNCH),
    },
    "capacities": dict.fromkeys(ON_CHIP, range(1, _MAX_ON_CHIP + 1)),
    "tensor": {"name": _TEXT, "nbytes": _SIZE, "given": _SWITCH, "from_hbm": _SHARE},
    "buffer": {
        **{"space": _TEXT, "name": _TEXT, "address": _SIZE, "slot_bytes": range(1, _MAX_PRIVATE)},
        **{
            "slots": range(1, _MAX_SLOTS + 1),
            "dtype": tuple(ELEMENT_BYTES),
            "layout": EVERY_LAYOUT,
            "of_group": _SWITCH,
            "stride": range(_MAX_PRIVATE),
        },
    },
    "flag": {"id": range(SECOND_VECTOR), "meaning": _TEXT, "cause": _TEXT},
    "ring": {
        **dict.fromkeys(("name", "region", "producer", "consumer"), _TEXT),
        "credit_flag": range(-1, SECOND_VECTOR),
    },
    "assumption": {"name": _TEXT, "buffer": _TEXT, "claim": _TEXT, "unavoidable": _SWITCH},
}
_REQUIRED = ("format_version", "chip", "launch", "capacities")


class Header:
    chip: Chip

    def __init__(self, kernel_named: Callable[[str], type[Config] | None]) -> None:
        self._kernel_named = kernel_named
        self.origin: Config | None = None
        self.launch: dict[str, Any] = {}
        self.stages: list[str] = []
        self.capacities: dict[str, int] = {}
        self.tensors: dict[str, GlobalTensor] = {}
        self.regions: dict[str, Region] = {}
        self.flags: dict[int, FlagLabel] = {}
        self.rings: dict[str, Fifo] = {}
        self.assumptions: list[Assumption] = []
        self._keys: list[str] = []
        self._private_bytes = 0

    @property
    def spaces(self) -> list[str]:
        return [*ON_CHIP, *TABLES, *self.tensors, *(region.space for region in self.regions.values())]

    def read(self, text: str) -> None:
        """One line, less its `#:`."""
        key, value = [*text.split(maxsplit=1), "", ""][:2]
        if len(text) > _MAX_LINE or len(self._keys) == MAX_ENTRIES:
            raise InputError(f"the header is past its limit of {MAX_ENTRIES:,} lines of {_MAX_LINE:,} characters")
        if (key := key.lower()) not in (*_FIELDS, *_REQUIRED, "stages"):
            raise InputError(f"the header has no entry {key[:40]!r}")
        if key in self._keys and key in (*_REQUIRED, "kernel", "stages"):
            raise InputError(f"the header gives {key} twice; a file holds one listing")
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(f"{key} must be followed by JSON") from None
        self._keys.append(key)
        self._take(key, _validated(key, parsed) if key in _FIELDS else parsed)

    def require_whole(self) -> None:
        if not self._keys:
            raise InputError(
                "no `#:` header comes first. A plain listing has no strides: write one with program --full"
            )
        for key in (key for key in _REQUIRED if key not in self._keys):
            raise InputError(f"the header lacks its `#: {key}` line")

    def _take(self, key: str, value: Any) -> None:
        if key == "format_version":
            if value not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"this release reads listings of format_version 1 to {FORMAT_VERSION}, not {str(value)[:20]}"
                )
        elif key == "stages":
            if not isinstance(value, list) or not all(isinstance(stage, str) for stage in value):
                raise InputError("stages must be a list of names")
            self.stages = list(dict.fromkeys(value))
        elif key == "kernel":
            kind = self._kernel_named(value["name"])
            self.origin = kind().replace(value["constants"]) if kind else None
        elif key == "chip":
            self.chip = _chip(value)
        elif key in ("launch", "capacities"):
            getattr(self, key).update(value)
        elif key == "tensor":
            if value["from_hbm"] and not value["given"]:
                raise InputError("only a tensor that is given can have from_hbm")
            tensor = GlobalTensor.of_bytes(value["nbytes"], value["given"], float(value["from_hbm"]))
            self.tensors[self._new_space(value["name"])] = tensor
        elif key == "buffer":
            self._add_region(Region(**value))
        elif key == "flag":
            self.flags[value["id"]] = FlagLabel(value["meaning"], value["cause"])
        elif key == "ring":
            for stage in {value["producer"], value["consumer"]} - set(self.stages):
                raise InputError(f"{stage[:40]!r} is not one of the stages above")
            credit = value["credit_flag"] if value["credit_flag"] >= 0 else None
            self.rings[value["name"]] = Fifo(
                self._region(value["region"]), value["producer"], value["consumer"], credit
            )
        else:
            self._region(value["buffer"])
            self.assumptions.append(Assumption(**value))

    def _add_region(self, region: Region) -> None:
        if region.name in self.regions:
            raise InputError(f"there are two buffers named {region.name[:40]!r}")
        if (end := region.end + self._private_bytes) > _MAX_PRIVATE:
            raise InputError(f"a block's buffers may take {_MAX_PRIVATE:,} bytes at most, not {end:,}")
        if region.space not in LOCAL_SPACES:
            self._new_space(region.space)
            self._private_bytes = end
        self.regions[region.name] = region

    def _new_space(self, name: str) -> str:
        if not re.fullmatch(r"\w+", name) or name in self.spaces:
            raise InputError(f"global memory needs a name of its own, of letters and digits, not {name[:40]!r}")
        return name

    def _region(self, name: str) -> Region:
        if name not in self.regions:
            raise InputError(f"{name[:40]!r} is not one of the buffers above")
        return self.regions[name]


def _validated(key: str, value: Any) -> dict[str, Any]:
    fields = _FIELDS[key]
    whole = {**USUAL.get(key, {}), **value} if isinstance(value, dict) else {}
    if whole.keys() != fields.keys():
        raise InputError(f"{key} takes just the fields {', '.join(fields)}")
    for name, allowed in fields.items():
        given = whole[name]
        if isinstance(allowed, range):
            if type(given) is not int or given not in allowed:
                raise InputError(f"{key}'s {name} must be a whole number from {allowed.start} to {allowed[-1]:,}")
        elif allowed is _SHARE:
            if not (isinstance(given, int | float) and 0 <= given <= 1):
                raise InputError(f"{key}'s {name} must be a share from 0 to 1")
        elif given not in allowed if isinstance(allowed, tuple) else not isinstance(given, allowed):
            raise InputError(f"{key}'s {name} cannot be {json.dumps(given)[:40]}")
    return whole


def _chip(value: Any) -> Chip:
    """A preset's name, or every figure. Never a path: a listing may be an upload."""
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise InputError("chip needs a name")
    if len(value) == 1:
        return preset(value["name"])
    figures = {name: figure for name, figure in value.items() if name != "name"}
    return preset(str(figures.get("arch"))).edited(figures, "the listing", value["name"])
