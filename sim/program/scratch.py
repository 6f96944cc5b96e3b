"""The bytes of UB that the instruction library overwrites besides an instruction's results."""

from sim.chips import Chip
from sim.program.costs import REPEAT_BYTES
from sim.program.instructions import Instruction, Operand
from sim.program.operations import OPERATIONS, spreads
from sim.program.program import Program
from sim.program.row import SPREADS

LIBRARY = "the library's scratch"  # as a buffer's name
_KEPT = 8 * 1024  # at the top of UB
_ROWS_A_REPEAT = 8  # a row's value is spread over 32 bytes
_ROWS_AT_ONCE, _ROWS_A_LOOP = 255, 240


def library_scratch(chip: Chip) -> range:
    """Empty where the vector unit works in registers."""
    return range(max(chip.ub_bytes - _KEPT * (not chip.register_vectors), 0), chip.ub_bytes)


def spread_bytes(rows: int) -> int:
    """That a column of so many rows is spread over, from the start of the library's scratch."""
    return -(-(rows if rows <= _ROWS_AT_ONCE else _ROWS_A_LOOP) // _ROWS_A_REPEAT) * REPEAT_BYTES


def scratch_of(instruction: Instruction, program: Program) -> tuple[tuple[Operand, ...], tuple[Operand, ...]]:
    """What it overwrites before it reads its sources, and after it writes its results.

    A spread column lies there all the while, so it can share no byte with either.
    """
    use, chip, tile = OPERATIONS[instruction.op].scratch, program.chip, instruction.scratch
    if not use or chip.register_vectors or (use == SPREADS and not spreads(instruction)):
        return (), ()
    if use == SPREADS and not tile:
        start = library_scratch(chip).start
        # A kernel may leave these bytes out of its capacity.
        size = min(spread_bytes(instruction.operands[0].rows), program.capacities["UB"] - start)
        tile = Operand("UB", start, 1, size, "uint8", size, buffer=LIBRARY) if size > 0 else None
    tiles = (tile,) if tile else ()
    return tiles * (use == SPREADS), tiles
