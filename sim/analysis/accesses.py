"""Which instructions of the detailed block touch a buffer, and how long each tile stays in a FIFO."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim.engine.launch import Columns
from sim.engine.trace import Rows, Trace
from sim.program.instructions import Instruction
from sim.program.program import Fifo, Floats, Ints


@dataclass(frozen=True, eq=False)
class Stays(Columns):
    """For each tile that entered a ring: from its first write, over its last write, to its last read."""

    tile: Ints
    row: Ints  # of `trace.steps`: one of its writes
    begin: Floats
    written: Floats
    end: Floats  # infinite if a deadlock leaves it there


def per_row(trace: Trace, rows: Rows, measure: Callable[[Instruction], float]) -> Floats:
    """A figure of each row's instruction, worked out once for each template."""
    program = trace.program
    table = np.zeros((len(program.templates), int(program.lengths.max())))
    for number in np.flatnonzero(np.bincount(rows.template)).tolist():
        instructions = program.templates[number].instructions
        table[number, : len(instructions)] = [measure(instruction) for instruction in instructions]
    return table[rows.template, rows.position]


def accesses(trace: Trace, buffer: str, stage: str | None = None, writes_only: bool = False) -> Rows:
    """The finished instructions that have an operand in a buffer."""

    def touches(instruction: Instruction) -> bool:
        return any(
            operand.buffer == buffer for operand in (instruction.writes if writes_only else instruction.operands)
        )

    work = trace.work if stage is None else trace.work.where(trace.work.stage == trace.program.stages.index(stage))
    return work.where(per_row(trace, work, touches) > 0)


def stays(trace: Trace, ring: Fifo) -> Stays:
    writes, reads = (accesses(trace, ring.region.name, stage) for stage in (ring.producer, ring.consumer))
    count = int(trace.steps.tile.max(initial=0)) + 1
    begin, written, end = np.full(count, np.inf), np.zeros(count), np.full(count, -np.inf)
    np.minimum.at(begin, writes.tile, writes.begin)
    np.maximum.at(written, writes.tile, writes.end)
    np.maximum.at(end, reads.tile, reads.end)
    entered = np.flatnonzero(np.isfinite(begin))
    row = np.zeros(count, np.int64)
    row[writes.tile] = writes.row
    return Stays(entered, row[entered], begin[entered], written[entered], np.where(end < 0, np.inf, end)[entered])


def occupancy(trace: Trace, ring: Fifo) -> tuple[Floats, Ints]:
    """A step function: from each time on, the slots that hold a tile not yet fully read."""
    held, (start, finish) = stays(trace, ring), trace.window
    times = np.unique(np.concatenate([[start, finish], held.begin, held.end[np.isfinite(held.end)]]))
    entered, left = (np.searchsorted(np.sort(edge), times, side="right") for edge in (held.begin, held.end))
    return times, np.minimum(entered - left, ring.region.slots)
