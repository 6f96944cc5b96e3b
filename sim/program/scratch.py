"""The bytes of UB that the instruction library overwrites besides an instruction's results."""

from sim.chips import Chip
from sim.program.instructions import Instruction, Operand

LIBRARY = "the library's scratch"  # as a buffer's name
_KEPT = 8 * 1024  # at the top of UB
_ROWS_A_REPEAT, _REPEAT_BYTES = 8, 256  # a row's value is spread over 32 bytes
_ROWS_AT_ONCE, _ROWS_A_LOOP = 255, 240


def library_scratch(chip: Chip) -> range:
    """Empty where the vector unit works in registers."""
    return range(max(chip.ub_bytes - _KEPT * (not chip.register_vectors), 0), chip.ub_bytes)


def spread_bytes(rows: int) -> int:
    """That a column of so many rows is spread over, from the start of the library's scratch."""
    return -(-(rows if rows <= _ROWS_AT_ONCE else _ROWS_A_LOOP) // _ROWS_A_REPEAT) * _REPEAT_BYTES
