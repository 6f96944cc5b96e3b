"""Over the detailed block's time: which slot of a FIFO a tile is in, and how many credits are waiting."""

import numpy as np

from sim.analysis.accesses import per_row
from sim.engine.trace import Trace
from sim.program.instructions import LANES
from sim.program.program import Fifo, Floats, Ints


def slot_of(trace: Trace, ring: Fifo, row: int) -> int:
    """That a row writes. By the address, since a persistent kernel's tiles may count on where its slots start again."""
    operands = trace.instruction(row).operands
    return int(ring.region.slot_at(next(each.address for each in operands if each.buffer == ring.region.name)))


def credits(trace: Trace, ring: Fifo) -> tuple[Floats, Ints] | None:
    """A step function: from each time on, those that the consumer has sent and the producer has not yet taken.

    One item's steps do not tell.
    """
    if ring.credit_flag is None or trace.item_rows:
        return None
    sent, taken = (_flag_times(trace, op, ring.credit_flag) for op in ("xset", "xwait"))
    times = np.unique(np.concatenate([trace.window[:1], sent, taken]))
    return times, np.searchsorted(sent, times, side="right") - np.searchsorted(taken, times, side="right")


def _flag_times(trace: Trace, op: str, flag: int) -> Floats:
    """When each such instruction ended, on the first pipe that has it."""
    rows = trace.steps.where(per_row(trace, trace.steps, lambda each: each.op == op and each.flag == flag) > 0)
    rows = rows.where(rows.lane == rows.lane.min(initial=len(LANES)))
    is_last_step = (np.diff(rows.call, append=-1) != 0) | (np.diff(rows.position, append=-1) != 0)
    return np.sort(rows.end[is_last_step & np.isfinite(rows.end)])
