"""How long an instruction takes alone, from the hardware instructions that it becomes."""

from collections.abc import Mapping

from sim.chips import Chip
from sim.program.instructions import ELEMENT_BYTES, Instruction, Operand, padded

REPEAT_BYTES = 256

# The cost of one repeat, in units of the chip's cheapest.
_REPEAT_COST = {"muls": 1, "adds": 1, "mins": 1, "fill": 1, "cvt": 1, "cast": 1, "nd_to_nz": 1, "div": 4, "fma": 2}
_REPEAT_COST |= dict.fromkeys(("add", "sub", "mul", "max", "exp"), 2)
_WHOLE_REPEAT_REDUCE = 7
# Shapes that rowmax and rowsum have a fast path for, and its length in instructions.
_FAST_REDUCTIONS = {(64, 128): 3, (16, 512): 3, (32, 256): 4, (8, 1024): 4}
_FAST_REDUCTION_COST = 128 + 32  # one block reduce, then short passes
# The same for a loop over registers, where all else costs 1. No figure is published for a division.
_REGISTER_COST = {"exp": 2, "div": 4, "nd_to_nz": 0.8}
_FIXPIPE_ROW_BYTES = 512  # on the board, a shorter row takes as long to drain as this one


def cycles(instruction: Instruction, chip: Chip) -> float:
    """The time of an instruction that does work, when nothing competes for bandwidth."""
    dst, op = instruction.operands[0], instruction.op
    if instruction.function:
        return instruction.function.cycles / chip.vector_speed
    if instruction.pipe == "V" and chip.register_vectors:
        return _register_loop(instruction, chip) / chip.vector_speed
    if instruction.pipe == "V":
        count, repeats = _vector_work(instruction)
        return (count * chip.vector_cycles + repeats * chip.repeat_cycles) / chip.vector_speed
    if op == "ramp":
        return dst.rows * dst.cols * chip.issue_cycles  # the scalar unit stores each value itself
    source = instruction.sources[0]
    if op == "mmad":
        return chip.mmad_cycles + padded(dst.rows) * padded(dst.cols) * padded(source.cols) / chip.mmad_rate
    if op == "load":
        rows, cols = source.stored_shape
        gathering = (rows - 1) * chip.burst_cycles if source.pitch > cols else 0
        rate = chip.l1_load_rate if dst.space == "L1" else chip.ub_load_rate
        return chip.transfer_cycles + gathering + source.nbytes / rate
    if op == "store" and source.space == "L0C":
        return chip.transfer_cycles + max(source.nbytes, source.rows * _FIXPIPE_ROW_BYTES) / chip.l0c_store_rate
    if op == "store":
        return chip.transfer_cycles + source.nbytes / chip.ub_store_rate
    rates = {"L0A": chip.l0a_rate, "L0B": chip.l0b_rate, "UB": chip.l0c_to_ub_rate, "L1": chip.ub_to_l1_rate}
    return chip.move_cycles + source.nbytes / rates[dst.space]


def event_latency(instruction: Instruction, chip: Chip) -> float:
    """How late a core's own signal arrives. A barrier is an event from each pipe to the scalar unit."""
    return chip.event_cycles if instruction.op in ("set", "barrier") else 0.0


def pool_bytes(instruction: Instruction, chip: Chip, misses: Mapping[tuple[str, bool], float] | None = None) -> float:
    """What an instruction takes from the shared bandwidth, if these shares of each buffer's bytes miss L2."""
    if instruction.op not in ("load", "store"):
        return 0
    operand = instruction.operands[instruction.op == "load"]
    share = misses.get((operand.space, instruction.op == "store"), 0) if misses else 0
    return operand.nbytes * (1 + share * (miss_weight(chip) - 1))


def miss_weight(chip: Chip) -> float:
    """A byte from HBM takes the time of so many from L2."""
    return max(1.0, chip.pool_rate * chip.mhz / (1000 * chip.hbm_gb_s))


def _repeats(operand: Operand, count: int) -> int:
    return -(-count * ELEMENT_BYTES[operand.dtype] // REPEAT_BYTES)


def _register_loop(instruction: Instruction, chip: Chip) -> float:
    """One flat loop, or a loop over each row's registers inside a loop over the rows."""
    op = instruction.op
    widest = max(instruction.operands, key=lambda operand: operand.nbytes)
    each = _REGISTER_COST.get(op.removeprefix("row"), 1) * chip.repeat_cycles
    if op.startswith("row") or op == "tri":
        return chip.vector_cycles + widest.rows * (chip.row_cycles + _repeats(widest, widest.cols) * each)
    return chip.vector_cycles + _repeats(widest, widest.rows * widest.cols) * each


def _vector_work(instruction: Instruction) -> tuple[int, int]:
    """The number of vector instructions behind a line, and the cost of all their repeats."""
    op = instruction.op
    widest = max(instruction.operands, key=lambda operand: operand.nbytes)
    rows, across = widest.rows, _repeats(widest, widest.cols)
    if op in ("rowmax", "rowsum"):
        if fast := _FAST_REDUCTIONS.get((rows, widest.cols)):
            return fast, _FAST_REDUCTION_COST
        return across, rows * ((across - 1) * _REPEAT_COST["add"] + _WHOLE_REPEAT_REDUCE)
    if op.startswith("row"):
        broadcast = -(-rows // 8)
        return 1 + min(rows, across), broadcast + rows * across * _REPEAT_COST[op.removeprefix("row")]
    if op == "tri":
        return 2 * rows, rows * (across + 1)
    return 1, _repeats(widest, rows * widest.cols) * _REPEAT_COST[op]
