"""Chains through the detailed block: a tile's way through the stages, and the critical path."""

import numpy as np

from sim.engine.trace import Rows, Trace
from sim.program.program import Ints
from sim.program.steps import AWAIT, WORK


def hand_overs(trace: Trace) -> tuple[Rows, Rows]:
    """For each tile and pair of neighbouring stages: the first one's last instruction, and the next to follow it.

    A stage may start earlier, on operands that it does not get from the stage before. One that ends before an earlier
    stage does, such as a function that sets buffers up, is not on the tile's way.
    """
    work, stages = trace.work.where(trace.work.stage >= 0), len(trace.program.stages)
    tiles, tile = np.unique(work.tile, return_inverse=True)
    ends = np.zeros((len(tiles), stages))
    np.maximum.at(ends, (tile, work.stage), work.end)
    work = work.where((ends == np.maximum.accumulate(ends, axis=1))[tile, work.stage])
    by_end = np.argsort(-work.end, kind="stable")
    keys, last, group = np.unique((work.tile * stages + work.stage)[by_end], return_index=True, return_inverse=True)
    work = work.where(by_end)
    is_early = work.begin < work.end[last[group - 1]]
    order = np.lexsort((work.begin, is_early, group))
    first = order[np.searchsorted(group[order], np.arange(len(keys)))]
    same_tile = keys[:-1] // stages == keys[1:] // stages
    return work.where(last[:-1][same_tile]), work.where(first[1:][same_tile])


def critical_path(trace: Trace) -> Ints:
    """The rows of work, in order of time, each of which had to end for the next to start."""
    steps = trace.steps
    if not len(trace.work):
        return np.zeros(0, np.int64)
    waited = (steps.kind >= AWAIT) & (steps.end > steps.begin)
    before = np.where(np.diff(steps.lane, prepend=-1) == 0, steps.row - 1, -1)
    previous = np.where(waited, steps.source, before).tolist()
    path, row = [], int(trace.work.row[trace.work.end.argmax()])
    while row >= 0:
        path.append(row)
        row = previous[row]
    rows = steps.where(np.array(path[::-1]))
    return rows.where(rows.kind == WORK).row
