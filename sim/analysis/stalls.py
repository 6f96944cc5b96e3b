"""Where each pipe's time went."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.engine.launch import Columns, Launch
from sim.engine.tables import BLOCK_END, FLAG_SERVICE, ISSUE
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES
from sim.program.program import Floats, Ints
from sim.program.steps import AWAIT


class PipeTime(NamedTuple):
    busy_us: float
    idle_us: dict[str, float]  # by cause, longest first


@dataclass(frozen=True, eq=False)
class Stalls(Columns):
    """Stretches in which a pipe of the detailed block stood idle."""

    row: Ints  # the step that was held up
    lane: Ints
    cause: Ints
    begin: Floats
    end: Floats


def pipe_times(launch: Launch) -> dict[str, PipeTime]:
    """On the core group that finishes last. Each pipe's times add up to the run's duration."""
    group, times = launch.last_group, {}
    for lane in launch.lanes:
        name, busy, idle = LANE_NAMES[lane], float(launch.busy[group, lane]), launch.idle[group, lane]
        longest_first = [code for code in np.argsort(-idle, kind="stable") if idle[code] > 0]
        times[name] = PipeTime(busy, {launch.causes[code]: float(idle[code]) for code in longest_first})
    return times


def stalls(trace: Trace) -> Stalls:
    """In order of lane, then time. A wait that never ends lasts until the freeze.

    Before and after one item's steps, a pipe belongs to other items.
    """
    steps, (start, finish) = trace.steps, trace.window
    opens_lane = np.diff(steps.lane, prepend=-1) != 0
    closes_lane = np.roll(opens_lane, -1)
    free_since = np.where(opens_lane, start, np.roll(steps.end, 1))
    waits = steps.kind >= AWAIT
    sent = np.where(np.isnan(steps.end), finish, steps.mark)
    parts = [
        (~opens_lane | (trace.item_rows is None), ISSUE, free_since, steps.begin),
        (waits, steps.cause, steps.begin, sent),
        (waits, FLAG_SERVICE, sent, steps.end),
        (closes_lane & (trace.item_rows is None), BLOCK_END, steps.end, finish),
    ]
    applies, cause, begin, end = (
        np.stack(np.broadcast_arrays(steps.row, *column)[1:], axis=1) for column in zip(*parts, strict=True)
    )
    row, part = np.nonzero(applies & (end > begin))
    return Stalls(row, steps.lane[row], cause[row, part], begin[row, part], end[row, part])


def gap_at(trace: Trace, lane: int, time: float) -> Stalls:
    """All the stalls between the two instructions of a lane that stand on either side of a moment."""
    work, idle = trace.work.where(trace.work.lane == lane), stalls(trace)
    after, until = work.end[work.begin < time].max(initial=-np.inf), work.begin[work.begin >= time].min(initial=np.inf)
    gap = idle.where((idle.lane == lane) & (idle.begin >= after) & (idle.end <= until))
    if len(gap) or np.isfinite(until):
        return gap
    # The wait that completes a deadlock begins at the freeze, so it is no stall.
    last = trace.steps.where(frozen_waits(trace))
    last = last.where(last.lane == lane)
    return Stalls(last.row, last.lane, last.cause, last.begin, last.begin)


def gap_before(trace: Trace, row: int) -> Stalls:
    """All that held up a row of work since its pipe's previous instruction."""
    return gap_at(trace, int(trace.steps.lane[row]), float(trace.steps.begin[row]))


def is_endless(trace: Trace, idle: Stalls) -> NDArray[np.bool_]:
    """Which stalls a deadlock cuts short. The length that they are drawn with means nothing."""
    is_frozen = np.isnan(trace.launch.blocks.end[trace.block])
    never_over = np.isnan(trace.steps.end[idle.row]) | (is_frozen & (idle.cause == BLOCK_END))
    endless: NDArray[np.bool_] = never_over & (idle.end >= trace.window[1])
    return endless


def frozen_waits(trace: Trace) -> Ints:
    """The rows at which the pipes of a deadlocked block stand for ever."""
    return np.flatnonzero(np.isfinite(trace.steps.begin) & np.isnan(trace.steps.end))
