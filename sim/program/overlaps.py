"""Which results the next instruction on their pipe can read before they are complete."""

from sim.chips import Chip
from sim.program.costs import REPEAT_BYTES
from sim.program.instructions import STRIP, Operand, padded

HIDDEN = 16  # repeats, after which a vector instruction's result is there for the next
_FEW_FRACTALS = 10


def repeats_of(operand: Operand) -> int:
    return -(-operand.nbytes // REPEAT_BYTES)


def is_small(accumulator: Operand) -> bool:
    return padded(accumulator.rows) * padded(accumulator.cols) < _FEW_FRACTALS * STRIP**2


def pipe_to_drain(result: Operand, chip: Chip) -> str:
    """Before the pipe that has just written it reads it. Empty if none need be."""
    if result.space == "L0C":
        return "M" * is_small(result)
    return "V" * (result.space == "UB" and not chip.register_vectors and repeats_of(result) < HIDDEN)
