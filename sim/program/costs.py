"""The cycles that each kind of operation takes alone, from the hardware instructions that it becomes."""

from collections.abc import Callable

from sim.chips import Chip
from sim.program.instructions import ELEMENT_BYTES, STRIP, TABLES, Instruction, Operand, padded

Cost = Callable[[Instruction, Chip], float]
Work = Callable[[Operand, float], tuple[int, float]]  # the vector instructions behind a line, and their repeats' cost
REPEAT_BYTES = 256
_WHOLE_REPEAT_REDUCE = 7
# Shapes that rowmax and rowsum have a fast path for, and its length in instructions.
_FAST_REDUCTIONS = {(64, 128): 3, (16, 512): 3, (32, 256): 4, (8, 1024): 4}
_FAST_REDUCTION_COST = 128 + 32  # one block reduce, then short passes
_FIXPIPE_ROW_BYTES = 512  # on the board, a shorter row takes as long to drain as this one
# From the vendor's measurements of Mmad, LoadData and Fixpipe (asc-devkit, tests/perf).
_CUBE_DEPTHS = {"int8": (32, 32), "float32": (4, 1)}  # of K a cycle, on A2/A3 and on A5, where it is not 16
_TABLE_RATE, _L0C_TO_L1_RATE = 32, 256


def repeats(operand: Operand, count: int) -> int:
    return -(-count * ELEMENT_BYTES[operand.dtype] // REPEAT_BYTES)


def flat(x: Operand, each: float) -> tuple[int, float]:
    return 1, repeats(x, x.rows * x.cols) * each


def with_column(x: Operand, each: float) -> tuple[int, float]:
    across, broadcast = repeats(x, x.cols), -(-x.rows // 8)
    return 1 + min(x.rows, across), broadcast + x.rows * across * each


def with_row(x: Operand, each: float) -> tuple[int, float]:
    across = repeats(x, x.cols)
    return across if x.cols == x.pitch else x.rows, x.rows * across * each


def with_spread_column(x: Operand, each: float) -> tuple[int, float]:
    across = repeats(x, x.cols)
    return min(x.rows, across), x.rows * across * each


def row_by_row(x: Operand, each: float) -> tuple[int, float]:
    return x.rows, x.rows * repeats(x, x.cols) * each


def selecting(x: Operand, each: float) -> tuple[int, float]:
    """For each row, a fill gives the mask's address."""
    return 2 * x.rows, x.rows * (1 + repeats(x, x.cols) * each)


def gathering(x: Operand, each: float) -> tuple[int, float]:
    """For each row, the indices become offsets first."""
    return 2 * x.rows, x.rows * repeats(x, x.cols) * each


def reducing(x: Operand, each: float) -> tuple[int, float]:
    if fast := _FAST_REDUCTIONS.get((x.rows, x.cols)):
        return fast, _FAST_REDUCTION_COST
    across = repeats(x, x.cols)
    return across, x.rows * ((across - 1) * each + _WHOLE_REPEAT_REDUCE)


def two_fills_a_row(x: Operand, each: float) -> tuple[int, float]:
    return 2 * x.rows, x.rows * (repeats(x, x.cols) + 1) * each


def vector(each: float, work: Work = flat, in_registers: float = 1, over: int | None = None) -> Cost:
    """A repeat costs `each` of the chip's cheapest, or `in_registers` where a line is a loop over registers.

    The repeats run over the largest operand, unless `over` gives the place of another.
    """

    def cost(instruction: Instruction, chip: Chip) -> float:
        operands, step = instruction.operands, in_registers * chip.repeat_cycles
        x = max(operands, key=lambda operand: operand.nbytes) if over is None else operands[over]
        if not chip.register_vectors:
            count, total = work(x, each)
            cycles = count * chip.vector_cycles + total * chip.repeat_cycles
        elif work is flat:
            cycles = chip.vector_cycles + repeats(x, x.rows * x.cols) * step
        else:
            cycles = chip.vector_cycles + x.rows * (chip.row_cycles + repeats(x, x.cols) * step)
        return cycles / chip.vector_speed

    return cost


def in_turn(*parts: Cost) -> Cost:
    """Where a line is one loop over registers, it pays the fixed cost once."""

    def cost(instruction: Instruction, chip: Chip) -> float:
        shared = (len(parts) - 1) * chip.vector_cycles / chip.vector_speed * chip.register_vectors
        return sum(part(instruction, chip) for part in parts) - shared

    return cost


def by_row(each: float, in_registers: float) -> Cost:
    of_column, of_spread = (vector(each, work, in_registers) for work in (with_column, with_spread_column))
    return lambda instruction, chip: (of_column if instruction.sources[1].cols == 1 else of_spread)(instruction, chip)


_ONE_PASS, _FILL_A_ROW = vector(1), vector(1, row_by_row)


_FILL_AND_DIVIDE = in_turn(_ONE_PASS, vector(4, in_registers=4))


def multiplies_instead(instruction: Instruction) -> bool:
    """To divide by a number, the library fills the destination with it. In place it cannot, and takes 1 / number."""
    return instruction.op == "divs" and not instruction.modes and instruction.is_in_place


def divide_by_number(instruction: Instruction, chip: Chip) -> float:
    return (_ONE_PASS if multiplies_instead(instruction) else _FILL_AND_DIVIDE)(instruction, chip)


def row_expansion(instruction: Instruction, chip: Chip) -> float:
    """On the slow path the scalar unit fetches each row's value: two events, and six instructions to issue."""
    if "scalar" not in instruction.modes:
        return (_FILL_A_ROW if chip.register_vectors else _ONE_PASS)(instruction, chip)
    fetching = 2 * chip.event_cycles + 6 * chip.issue_cycles
    return _FILL_A_ROW(instruction, chip) + instruction.operands[0].rows * fetching


def fill(instruction: Instruction, chip: Chip) -> float:
    """L1 is taken to fill as fast as it loads."""
    if instruction.pipe == "V":
        return _ONE_PASS(instruction, chip)
    return chip.move_cycles + instruction.operands[0].nbytes / chip.l1_load_rate


def stated(instruction: Instruction, chip: Chip) -> float:
    assert instruction.function
    return instruction.function.cycles / chip.vector_speed


def scalar(instruction: Instruction, chip: Chip) -> float:
    """The scalar unit takes each value itself."""
    x = instruction.operands[0]
    return x.rows * x.cols * chip.issue_cycles


def mmad(instruction: Instruction, chip: Chip) -> float:
    dst, left = instruction.operands[:2]
    depth = _CUBE_DEPTHS.get(left.dtype, (STRIP, STRIP))[chip.register_vectors]
    as_halves = -(-left.cols // depth) * STRIP  # the K that would take fp16 as long
    return chip.mmad_cycles + padded(dst.rows) * padded(dst.cols) * as_halves / chip.mmad_rate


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
    return chip.move_cycles + source.nbytes / (_TABLE_RATE if dst.space in TABLES else rates[dst.space])


def move_whole(instruction: Instruction, chip: Chip) -> float:
    """From L0C. One UB takes half of what both do."""
    dst, source = instruction.operands[:2]
    return chip.move_cycles + source.nbytes / (_L0C_TO_L1_RATE if dst.space == "L1" else chip.l0c_to_ub_rate / 2)
