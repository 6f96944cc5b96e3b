"""Global-memory traffic over the detailed block's time."""

from typing import NamedTuple

import numpy as np

from sim.analysis.accesses import per_row
from sim.engine.trace import Trace
from sim.program.instructions import Instruction
from sim.program.program import Floats


class Rates(NamedTuple):
    """For each interval between some times."""

    read: Floats  # GB/s, by this core group
    written: Floats
    pool_share: Floats  # of the chip's shared bandwidth, by all groups; NaN outside this group's transfers


class Traffic:
    def __init__(self, trace: Trace) -> None:
        self._pool = trace.launch.chip.pool_rate * trace.launch.chip.mhz  # bytes a µs
        size = per_row(trace, trace.work, _stored_less_loaded)
        self._transfers, self._size = trace.work.where(size != 0), size[size != 0]

    def rates(self, times: Floats) -> Rates:
        transfers, moved = self._transfers, np.zeros((3, len(times)))
        for lane in np.unique(transfers.lane):
            on_lane, size = transfers.where(transfers.lane == lane), self._size[transfers.lane == lane]
            total = np.abs(size).cumsum()
            edges = np.stack([on_lane.begin, on_lane.end], axis=1).ravel()
            moved[int(size[0] > 0)] += np.interp(times, edges, np.stack([total - np.abs(size), total], axis=1).ravel())
        if len(transfers):
            by_end = transfers.where(np.argsort(transfers.end))
            moved[2] = np.interp(times, by_end.end, by_end.mark, left=np.nan, right=np.nan)
        read, written, pooled = np.diff(moved) / np.diff(times)
        return Rates(read / 1000, written / 1000, pooled / self._pool)


def _stored_less_loaded(instruction: Instruction) -> int:
    return transfer[0].nbytes * (1 if transfer[1] else -1) if (transfer := instruction.transfer) else 0
