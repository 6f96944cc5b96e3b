"""When each slot of each buffer is live in the detailed block."""

from dataclasses import dataclass

import numpy as np

from sim.engine.launch import Columns
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LANES
from sim.program.operations import reads
from sim.program.program import Floats, Ints

_CORE_OF_LANE = np.array([core for core, _ in LANES])


@dataclass(frozen=True, eq=False)
class Lives(Columns):
    """In order of region, slot and time. The stage and the tile are those of the write that opens a life."""

    region: Ints  # into `program.regions`
    slot: Ints
    stage: Ints
    tile: Ints
    begin: Floats
    end: Floats


def lives(trace: Trace) -> Lives:
    """A slot lives from a write to its last use before it is filled anew, or to the freeze if a hang leaves it unread.

    Each vector core has a UB of its own, and the first one's is given.
    """
    row, region, slot, offset, fills = np.concatenate([_uses(trace, core) for core in range(len(CORES))], axis=1)
    work, fills = trace.work, fills > 0
    order = np.lexsort((fills, work.begin[row], slot, region))
    order = order[np.isin(region[order], region[fills])]
    row, region, slot, offset, fills = (column[order] for column in (row, region, slot, offset, fills))
    tile = work.tile[row]
    other_slot = (np.diff(region, prepend=-1) != 0) | (np.diff(slot, prepend=-1) != 0)
    # A write further into a slot, for the same tile, only adds to what is there.
    anew = fills & ~np.roll(fills, 1) & ((offset == 0) | (tile != np.roll(tile, 1)))
    first = np.flatnonzero(other_slot | anew)
    end = np.maximum.reduceat(work.end[row], first)
    if np.isnan(trace.launch.blocks.end[trace.block]):
        end = np.where(np.logical_and.reduceat(fills, first), trace.window[1], end)
    return Lives(region[first], slot[first], work.stage[row[first]], tile[first], work.begin[row[first]], end)


def _uses(trace: Trace, core: int) -> Ints:
    """For each operand in a region: its row of `trace.work`, region, slot, offset in it, and if it only writes."""
    program, work = trace.program, trace.work
    rows = np.flatnonzero(_CORE_OF_LANE[work.lane] == core)
    if not len(rows):
        return np.zeros((5, 0), np.int64)
    offset_of = trace.streams[core].offset
    regions = {(r.space, r.name): (n, r) for n, r in enumerate(program.regions) if r.space != "UB" or core < 2}
    line = work.template[rows] * program.lengths.max() + work.position[rows]
    order = np.argsort(line)
    parts = [np.zeros((5, 0), np.int64)]
    for alike in np.split(rows[order], np.flatnonzero(np.diff(line[order])) + 1):
        instruction = program.templates[work.template[alike[0]]].instructions[work.position[alike[0]]]
        for operand in instruction.operands:
            if (operand.space, operand.buffer) in regions:
                number, region = regions[operand.space, operand.buffer]
                address = operand.address + (offset_of(operand.shift)[work.call[alike]] if operand.shift else 0)
                slot, offset = np.divmod(address - region.address, region.stride or region.slot_bytes)
                fills = operand in instruction.writes and operand not in reads(instruction)
                parts.append(np.stack(np.broadcast_arrays(alike, number, slot % region.slots, offset, fills)))
    return np.concatenate(parts, axis=1)
