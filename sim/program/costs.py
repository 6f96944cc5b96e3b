"""The cycles that each kind of operation takes alone, from the hardware instructions that it becomes."""

from collections.abc import Callable

from sim.chips import Chip
from sim.program.instructions import ELEMENT_BYTES, Instruction, Operand, padded

Cost = Callable[[Instruction, Chip], float]
Work = Callable[[Operand, float], tuple[int, float]]  # the vector instructions behind a line, and their repeats' cost
REPEAT_BYTES = 256
_WHOLE_REPEAT_REDUCE = 7
# Shapes that rowmax and rowsum have a fast path for, and its length in instructions.
_FAST_REDUCTIONS = {(64, 128): 3, (16, 512): 3, (32, 256): 4, (8, 1024): 4}
_FAST_REDUCTION_COST = 128 + 32  # one block reduce, then short passes
_FIXPIPE_ROW_BYTES = 512  # on the board, a shorter row takes as long to drain as this one


def repeats(operand: Operand, count: int) -> int:
    return -(-count * ELEMENT_BYTES[operand.dtype] // REPEAT_BYTES)


def flat(x: Operand, each: float) -> tuple[int, float]:
    return 1, repeats(x, x.rows * x.cols) * each


def with_column(x: Operand, each: float) -> tuple[int, float]:
    across, broadcast = repeats(x, x.cols), -(-x.rows // 8)
    return 1 + min(x.rows, across), broadcast + x.rows * across * each


def reducing(x: Operand, each: float) -> tuple[int, float]:
    if fast := _FAST_REDUCTIONS.get((x.rows, x.cols)):
        return fast, _FAST_REDUCTION_COST
    across = repeats(x, x.cols)
    return across, x.rows * ((across - 1) * each + _WHOLE_REPEAT_REDUCE)


def two_fills_a_row(x: Operand, each: float) -> tuple[int, float]:
    return 2 * x.rows, x.rows * (repeats(x, x.cols) + 1) * each


def vector(each: float, work: Work = flat, in_registers: float = 1) -> Cost:
    """A repeat costs `each` of the chip's cheapest, or `in_registers` where a line is a loop over registers."""

    def cost(instruction: Instruction, chip: Chip) -> float:
        x, step = max(instruction.operands, key=lambda operand: operand.nbytes), in_registers * chip.repeat_cycles
        if not chip.register_vectors:
            count, total = work(x, each)
            cycles = count * chip.vector_cycles + total * chip.repeat_cycles
        elif work is flat:
            cycles = chip.vector_cycles + repeats(x, x.rows * x.cols) * step
        else:
            cycles = chip.vector_cycles + x.rows * (chip.row_cycles + repeats(x, x.cols) * step)
        return cycles / chip.vector_speed

    return cost


def stated(instruction: Instruction, chip: Chip) -> float:
    assert instruction.function
    return instruction.function.cycles / chip.vector_speed


def scalar(instruction: Instruction, chip: Chip) -> float:
    """The scalar unit takes each value itself."""
    x = instruction.operands[0]
    return x.rows * x.cols * chip.issue_cycles


def mmad(instruction: Instruction, chip: Chip) -> float:
    dst, left = instruction.operands[:2]
    return chip.mmad_cycles + padded(dst.rows) * padded(dst.cols) * padded(left.cols) / chip.mmad_rate


def load(instruction: Instruction, chip: Chip) -> float:
    dst, source = instruction.operands
    rows, cols = source.stored_shape
    gathering = (rows - 1) * chip.burst_cycles if source.pitch > cols else 0
    rate = chip.l1_load_rate if dst.space == "L1" else chip.ub_load_rate
    return chip.transfer_cycles + gathering + source.nbytes / rate


def store(instruction: Instruction, chip: Chip) -> float:
    source = instruction.sources[0]
    if source.space == "L0C":
        return chip.transfer_cycles + max(source.nbytes, source.rows * _FIXPIPE_ROW_BYTES) / chip.l0c_store_rate
    return chip.transfer_cycles + source.nbytes / chip.ub_store_rate


def move(instruction: Instruction, chip: Chip) -> float:
    dst, source = instruction.operands[:2]
    rates = {"L0A": chip.l0a_rate, "L0B": chip.l0b_rate, "UB": chip.l0c_to_ub_rate, "L1": chip.ub_to_l1_rate}
    return chip.move_cycles + source.nbytes / rates[dst.space]
