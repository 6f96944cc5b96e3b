"""What an instruction costs beyond its own cycles: a signal's delay, and the bandwidth that the chip shares."""

from sim.chips import Chip
from sim.engine.hbm import Misses
from sim.program.instructions import Instruction


def event_latency(instruction: Instruction, chip: Chip) -> float:
    """How late a core's own signal arrives. A barrier is an event from each pipe to the scalar unit."""
    return chip.event_cycles if instruction.op in ("set", "barrier") else 0.0


def pool_bytes(instruction: Instruction, misses: Misses | None = None) -> float:
    """What an instruction takes from the shared bandwidth, if these of each buffer's bytes miss L2."""
    if not instruction.transfer:
        return 0
    operand, stores = instruction.transfer
    miss = misses.get((operand.space, stores)) if misses else None
    return operand.nbytes * (1 + miss.excess) if miss else operand.nbytes
