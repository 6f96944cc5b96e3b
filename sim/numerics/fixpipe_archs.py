"""What each architecture's Fixpipe can do (kernel_operator_fixpipe_intf.h and the vendor's manual)."""

from dataclasses import dataclass

from sim.support.errors import InputError


@dataclass(frozen=True)
class FixpipeUnit:
    destinations: tuple[str, ...]
    c310: bool = False  # The newer parameter struct, with its own units, layouts and modes.
    shifts: bool = False  # A quant word may shift an int32 source first.
    narrow_nz_to_l1: bool = False  # L1 takes NZ only, in a type narrower than the source's.
    outputs: tuple[str, ...] | None = None  # The only types that it writes.
    gm_only_outputs: tuple[str, ...] = ()

    def writes(self, dtype_name: str, destination: str = "GM") -> bool:
        if dtype_name in self.gm_only_outputs:
            return destination == "GM"
        return self.outputs is None or dtype_name in self.outputs


_C310 = FixpipeUnit(("GM", "L1", "UB"), c310=True)

# 1001 and 2002 have no FIX pipe.
UNITS = {
    2201: FixpipeUnit(("GM", "L1"), shifts=True, narrow_nz_to_l1=True),
    3002: FixpipeUnit(("GM", "UB")),
    3003: FixpipeUnit(("GM", "L1"), outputs=("int8", "float16"), gm_only_outputs=("int32",)),
    3101: _C310,  # The earlier number of 3510.
    3102: FixpipeUnit(("GM", "L1", "UB")),
    3113: FixpipeUnit(("GM", "L1"), outputs=("float16",)),
    3510: _C310,
    5102: _C310,
}


def fixpipe_unit(arch: int) -> FixpipeUnit:
    try:
        return UNITS[arch]
    except (KeyError, TypeError):
        raise InputError(f"arch {arch!r} has no Fixpipe; these have: {', '.join(map(str, UNITS))}") from None
