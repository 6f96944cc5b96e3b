"""The versions of the format. Each only adds to the last, so a listing is written in the oldest that we can.

Version 2 added scratch tiles and the library's flags. Version 3 added what C++ kernels need. Version 4
added inputs that come from HBM.
"""

import math
from collections.abc import Mapping
from typing import Any

from sim.program.instructions import LAYOUTS, STRIP, TABLES, Instruction
from sim.program.operations import OPERATIONS, spreads
from sim.program.program import Program
from sim.program.row import SPREADS
from sim.program.steps import steps_of
from sim.program.validity import faults

FORMAT_VERSION = 4
# Fields that version 2 lacks, and that a header leaves out where they have these values.
USUAL: Mapping[str, Mapping[str, Any]] = {
    "launch": {"cores": "mixed", "any_pipe": False},
    "buffer": {"of_group": True},
    "tensor": {"from_hbm": 0},
}
_OLD_TYPES = {"float32", "float16", "bfloat16", "int8", "uint8", "float8_e4m3fn"}
_OLD_OPERATIONS = {
    *("load", "store", "extract", "mmad", "move_split", "insert", "add", "sub", "mul", "div", "max", "adds", "muls"),
    *("mins", "exp", "rowsub", "rowmul", "rowdiv", "rowfma", "rowmax", "rowsum", "cvt", "cast", "nd_to_nz", "fill"),
    *("tri", "ramp", "fused"),
}


def names_any_pipe(program: Program) -> bool:
    """Whether some signal names a pipe that a Python kernel's could not."""
    steps = steps_of(program)
    signals = {(each, on_cube) for each, on_cube in zip(steps.instructions, steps.on_cube, strict=True) if not each.dst}
    return any(any(faults(each, on_cube, program.point_to_point)) for each, on_cube in signals)


def version_for(program: Program) -> int:
    if any(tensor.from_hbm for tensor in program.tensors.values()):
        return FORMAT_VERSION
    steps = steps_of(program)
    is_old = (
        program.cores == USUAL["launch"]["cores"]
        and all(each.of_group and each.dtype in _OLD_TYPES and each.layout in LAYOUTS for each in program.regions)
        and all(map(_is_old, steps.instructions))
        and not names_any_pipe(program)
    )
    return 2 if is_old else 3


def _is_old(each: Instruction) -> bool:
    if each.modes or each.adds or not math.isfinite(each.scalar or 0):
        return False
    if each.dst is None:
        return True
    if each.op not in _OLD_OPERATIONS or (each.op, each.pipe) == ("fill", "MTE2"):
        return False
    if each.op == "move_split" and (each.relu or each.quant != "NoQuant"):
        return False
    if OPERATIONS[each.op].scratch == SPREADS and not spreads(each):
        return False
    return all(
        o.dtype in _OLD_TYPES and o.layout in LAYOUTS and o.strip == STRIP and o.space not in TABLES for o in each.named
    )
