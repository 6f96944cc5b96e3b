"""The parameters of one Fixpipe call, and which of them an arch accepts."""

from dataclasses import dataclass

import numpy as np

from sim.numerics.fixpipe_archs import FixpipeUnit, fixpipe_unit
from sim.numerics.quant import quant_mode
from sim.support.errors import InputError

ND, NZ, COLUMN_MAJOR = "ND", "NZ", "COLUMN_MAJOR"
_LAYOUTS = {ND: ND, "ROW_MAJOR": ND, NZ: NZ, COLUMN_MAJOR: COLUMN_MAJOR}
SPLIT_ROWS, SPLIT_COLUMNS = 1, 2

# The widest that any arch allows.
_RANGES = {
    "m_size": (0, 2**16 - 1),
    "n_size": (0, 4095),
    "src_stride": (0, 2**16 - 1),
    "dst_stride": (1, 2**32 - 1),
    "nd_num": (0, 2**16 - 1),
    "src_nd_stride": (0, 2**16 - 1),
    "dst_nd_stride": (0, 2**32 - 1),
    "dual_dst": (0, 2),
}
_V220_ND_LIMITS = {"m_size": 8192, "src_nd_stride": 512, "dst_nd_stride": 2**16 - 1}


@dataclass(frozen=True)
class FixpipeParams:
    """The vendor's FixpipeParamsV220, or FixpipeParamsC310 on archs 3510 and 5102.

    m_size, n_size: rows and columns. 0 does nothing.
    src_stride: rows from one 16-column strip of L0C to the next.
    dst_stride: elements from row to row. NZ: from strip to strip, in 32 bytes (C310: in elements).
    quant: a mode, of those that `sim.numerics.quant.modes_for(arch)` lists.
    deq_scalar: the quant word of a scaled mode, from `quant_word`.
    layout: ND, NZ, or on C310 COLUMN_MAJOR. NZ has strips of 16 columns, which 8-bit output merges in pairs.
    nd_num: matrices in the batch. Not for NZ.
    src_nd_stride: from matrix to matrix, in 256 elements (C310: in 16).
    dst_nd_stride: from matrix to matrix, in elements.
    channel_split: fp32 NZ output in strips of 8 columns.
    dual_dst: on C310, give each vector core's UB half of the rows (1) or of the columns (2).
    """

    m_size: int
    n_size: int
    src_stride: int
    dst_stride: int
    quant: str = "NoQuant"
    deq_scalar: int | None = None
    relu: bool = False
    layout: str = ND
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    channel_split: bool = False
    dual_dst: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            self._whole_number(name, low, high)
        if self.deq_scalar is not None:
            self._whole_number("deq_scalar", 0, 2**64 - 1, hint="; quant_word(scale) packs one")
        layout = _LAYOUTS.get(str(self.layout).upper().replace("-", "_").removeprefix("CFG_"))
        if layout is None:
            raise InputError(f"layout must be ND, NZ or COLUMN_MAJOR, not {self.layout!r}")
        object.__setattr__(self, "layout", layout)
        object.__setattr__(self, "quant", quant_mode(self.quant).name)
        for name in ("relu", "channel_split"):
            if not isinstance(getattr(self, name), int | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        self._check_layout()
        self._check_dual_dst()

    def _whole_number(self, name: str, low: int, high: int, hint: str = "") -> None:
        value = getattr(self, name)
        if not isinstance(value, int | np.integer) or not low <= int(value) <= high:
            raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}{hint}")
        object.__setattr__(self, name, int(value))

    def _check_layout(self) -> None:
        if self.channel_split and self.layout != NZ:
            raise InputError("channel_split needs the NZ layout")
        if self.layout == NZ and self.nd_num > 1:
            raise InputError("a batch (nd_num above 1) cannot be written as NZ")
        multiple = 8 if self.channel_split else 16
        if self.layout == NZ and self.n_size % multiple:
            raise InputError(f"n_size must be a multiple of {multiple} for NZ output, not {self.n_size}")

    def _check_dual_dst(self) -> None:
        if self.dual_dst and (self.quant != "NoQuant" or self.relu):
            raise InputError("dual_dst excludes quant modes and ReLU")
        if self.dual_dst == SPLIT_ROWS and self.m_size % 2:
            raise InputError(f"m_size must be even to split the rows, not {self.m_size}")
        if self.dual_dst == SPLIT_COLUMNS and self.n_size % 32:
            raise InputError(f"n_size must be a multiple of 32 to split the columns, not {self.n_size}")

    def unit_for(self, arch: int, destination: str) -> FixpipeUnit:
        """The arch's Fixpipe, once it is known to accept these parameters."""
        unit, mode = fixpipe_unit(arch), quant_mode(self.quant)
        if destination not in unit.destinations:
            allowed = " or ".join(unit.destinations)
            raise InputError(f"Fixpipe on arch {arch} writes to {allowed}, not to {destination!r}")
        if self.dual_dst and not (unit.c310 and destination == "UB"):
            raise InputError("dual_dst needs the destination UB, on arch 3510 or 5102")
        if destination == "L1" and unit.narrow_nz_to_l1 and (self.layout != NZ or mode.output is None):
            raise InputError(f"Fixpipe to L1 on arch {arch} needs the NZ layout and a narrowing quant mode")
        if unit.c310:
            return unit
        if mode.c310_only or self.layout == COLUMN_MAJOR:
            feature = mode.name if mode.c310_only else "column-major output"
            raise InputError(f"{feature} needs arch 3510 or 5102, not {arch}")
        for name, limit in _V220_ND_LIMITS.items():
            if self.layout == ND and getattr(self, name) > limit:
                raise InputError(f"{name} is at most {limit} on arch {arch}, not {getattr(self, name)}")
        return unit
