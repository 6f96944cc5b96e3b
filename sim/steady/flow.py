"""A launch at the level of blocks: each needs so much time alone, and all slow down alike as more groups work."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim.program.program import Floats, Ints


class Flow(NamedTuple):
    group: Ints
    start: Floats
    end: Floats
    # At each moment when a block starts or ends:
    times: Floats
    progress: Floats  # the time alone that a group that never paused would have got through
    working: Ints  # groups, from then on


def slowdowns(measured: Mapping[int, float], groups: int) -> list[float]:
    """For each number of working groups. Below a measured number, a shared resource binds until it no longer does."""
    found = [1.0]
    for count in range(1, groups + 1):
        below, above = max(k for k in measured if k <= count), min(k for k in measured if k >= count)
        found.append(max(min(measured[below], measured[above]), measured[above] * count / above))
    return found


def flow(alone: Sequence[float], slowdown: Sequence[float], dispatch: float) -> Flow:
    """Blocks start in order, one each `dispatch`, on the first of the `len(slowdown) - 1` groups that is free."""
    group, start, end = [0] * len(alone), [0.0] * len(alone), [0.0] * len(alone)
    free, starting, running = deque(range(len(slowdown) - 1)), deque[int](), list[tuple[float, int]]()
    now = progress = next_start = 0.0
    moments, given = [(now, progress, 0)], 0
    while given < len(alone) or starting or running:
        while free and given < len(alone):
            group[given], start[given] = free.popleft(), max(next_start, now + dispatch * (now > 0))
            next_start = start[given] + dispatch
            starting.append(given)
            given += 1
        rate = slowdown[len(running)]
        ends_at = now + (running[0][0] - progress) * rate if running else np.inf
        if starting and start[starting[0]] < ends_at:
            block = starting.popleft()
            now, progress = start[block], progress + (start[block] - now) / rate
            heapq.heappush(running, (progress + alone[block], block))
        else:
            now, (progress, block) = ends_at, heapq.heappop(running)
            end[block] = now
            free.append(group[block])
        moments.append((now, progress, len(running)))
    times, progresses, working = np.array(moments).T
    return Flow(np.array(group), np.array(start), np.array(end), times, progresses, working.astype(np.int64))
