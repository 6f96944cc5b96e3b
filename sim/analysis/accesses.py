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
    tiles = int(trace.steps.tile.max(initial=0)) + 1
    write_laps, read_laps = (_laps(rows) for rows in (writes, reads))
    if write_laps.max(initial=0) < read_laps.max(initial=0) or not read_laps.any():  # no restart, only another order
        write_laps, read_laps = 0 * write_laps, 0 * read_laps
    of_write, of_read = write_laps * tiles + writes.tile, read_laps * tiles + reads.tile
    count = (int(write_laps.max(initial=0)) + 1) * tiles
    begin, written, end = np.full(count, np.inf), np.zeros(count), np.full(count, -np.inf)
    np.minimum.at(begin, of_write, writes.begin)
    np.maximum.at(written, of_write, writes.end)
    np.maximum.at(end, of_read, reads.end)
    entered = np.flatnonzero(np.isfinite(begin))
    row = np.zeros(count, np.int64)
    row[of_write] = writes.row
    end = np.where(end < 0, np.inf, end)
    return Stays(entered % tiles, row[entered], begin[entered], written[entered], end[entered])


def _laps(rows: Rows) -> Ints:
    """For each row, how often its pipe has gone back to tile 0, as where each item numbers its tiles afresh."""
    laps = np.zeros(len(rows), np.int64)
    for lane in np.unique(rows.lane).tolist():
        own = np.flatnonzero(rows.lane == lane)
        own = own[np.argsort(rows.begin[own], kind="stable")]
        laps[own[1:]] = np.cumsum((rows.tile[own[1:]] == 0) & (rows.tile[own[:-1]] > 0))
    return laps


def occupancy(trace: Trace, ring: Fifo) -> tuple[Floats, Ints]:
    """A step function: from each time on, the slots that hold a tile not yet fully read."""
    held, (start, finish) = stays(trace, ring), trace.window
    times = np.unique(np.concatenate([[start, finish], held.begin, held.end[np.isfinite(held.end)]]))
    entered, left = (np.searchsorted(np.sort(edge), times, side="right") for edge in (held.begin, held.end))
    return times, np.minimum(entered - left, ring.region.slots)
