"""What an instruction costs beyond its own cycles: a signal's delay, and the bandwidth that the chip shares."""

from collections.abc import Mapping

from sim.chips import Chip
from sim.program.instructions import Instruction


def event_latency(instruction: Instruction, chip: Chip) -> float:
    """How late a core's own signal arrives. A barrier is an event from each pipe to the scalar unit."""
    return chip.event_cycles if instruction.op in ("set", "barrier") else 0.0


def pool_bytes(instruction: Instruction, chip: Chip, misses: Mapping[tuple[str, bool], float] | None = None) -> float:
    """What an instruction takes from the shared bandwidth, if these shares of each buffer's bytes miss L2."""
    if not instruction.transfer:
        return 0
    operand, stores = instruction.transfer
    share = misses.get((operand.space, stores), 0) if misses else 0
    return operand.nbytes * (1 + share * (miss_weight(chip) - 1))


def miss_weight(chip: Chip) -> float:
    """A byte from HBM takes the time of so many from L2."""
    return max(1.0, chip.pool_rate * chip.mhz / (1000 * chip.hbm_gb_s))
