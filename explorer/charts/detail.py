"""Level of detail: which bars to send for the visible stretch of time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.program.program import Floats, Ints

Window = tuple[float, float]
PIXELS = 1000  # across a chart, roughly


class Bars(NamedTuple):
    """In order of lane, then time. A bar stands for `size` originals, from `first` on."""

    first: Ints
    size: Ints
    lane: Ints
    begin: Floats
    end: Floats

    def where(self, chosen: NDArray[np.bool_] | Ints) -> "Bars":
        return Bars._make(column[chosen] for column in self)


def visible_bars(lane: Ints, begin: Floats, end: Floats, key: Ints, window: Window, singles: int, most: int) -> Bars:
    """Up to `singles` bars stay as they are. More are merged by key, and sampled if still more than `most`."""
    bars = Bars(np.arange(len(lane)), np.ones(len(lane), np.int64), lane, begin, end)
    bars = bars.where((end >= window[0]) & (begin <= window[1]))
    if len(bars.first) > singles:
        bars = _merged(bars, key[bars.first], (window[1] - window[0]) / PIXELS)
    return bars if len(bars.first) <= max(singles, most) else _sampled(bars, window, most)


def _merged(bars: Bars, key: Ints, pixel: float) -> Bars:
    """Join neighbours of one key, but never across a gap that could be seen."""
    joins = (np.diff(bars.lane) == 0) & (np.diff(key) == 0) & (bars.begin[1:] - bars.end[:-1] < pixel)
    starts = np.flatnonzero(np.insert(~joins, 0, True))
    count = np.diff(starts, append=len(key))
    return bars.where(starts)._replace(size=count, end=bars.end[starts + count - 1])


def _sampled(bars: Bars, window: Window, most: int) -> Bars:
    """Each lane shows what it does at one moment of each short stretch, so the shares stay true."""
    lanes, span = np.unique(bars.lane), window[1] - window[0]
    stretches = max(most // len(lanes), 1)
    lane, stretch = np.repeat(lanes, stretches), np.tile(np.arange(stretches), len(lanes))
    within = stretch * 0.618034 % 1  # an irregular moment, or the samples would beat with the kernel's loop
    moment = window[0] + (stretch + within) * span / stretches
    starts = bars.lane * 2 * span + np.maximum(bars.begin, window[0])
    found = np.searchsorted(starts, lane * 2 * span + moment, side="right") - 1
    hit = (found >= 0) & (bars.lane[found] == lane) & (bars.end[found] > moment)
    left = window[0] + stretch[hit] * span / stretches
    return bars.where(found[hit])._replace(begin=left, end=left + span / stretches)
