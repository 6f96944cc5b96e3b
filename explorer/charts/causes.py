"""The whole chip's time by cause, its change from a baseline's, and what each doubled resource gains."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bokeh.models import Range1d

from explorer.charts.chart import Chart, empty_source, fill, name_ticks
from explorer.markup.elements import time_change
from explorer.palette import BANDWIDTH, LAUNCH, NEUTRAL, NO_WORK, PALE_NEUTRAL, cause_colour
from sim.analysis import resources
from sim.analysis.breakdown import IDLE, IMBALANCE, WAITS
from sim.answers.what_ifs import WhatIf

_COLOURS = {
    resources.LAUNCH: LAUNCH,
    **dict.fromkeys((IDLE, IMBALANCE, resources.DISPATCHER), NO_WORK),
    **dict.fromkeys((resources.VECTOR, resources.CUBE, resources.PATHS), NEUTRAL),
    **dict.fromkeys((resources.L2, resources.HBM), BANDWIDTH),
    resources.FLAGS: cause_colour("flag service", ()),
    resources.SCALAR: cause_colour("issue", ()),
}
_HEIGHT, _MOST_ROWS, _LONGEST_NAME = 290, 11, 30
_SLIGHT = 0.005  # of all parts together


class _Bar(NamedTuple):
    name: str
    left: float
    right: float
    colour: str
    text: str


class _Bars(Chart):
    zooms = "width"
    _room_for_text = 0.35  # of the bars' extent

    def __init__(self, x_label: str, title: str, source: str, height: int = _HEIGHT) -> None:
        super().__init__(height, x_label, title=title, x_range=Range1d(start=0, end=1), y_range=Range1d(start=1, end=0))
        self.figure.ygrid.visible = False
        self.figure.xaxis.ticker.desired_num_ticks = 4
        self.source = empty_source(*_Bar._fields, "x", "y", name=source)
        bars = self.figure.hbar("y", 0.7, "right", "left", source=self.source, color="colour")
        self.add_hover(bars, "@name: @text")
        self.add_text(self.source, x_offset=5)

    def _draw(self, bars: Sequence[_Bar]) -> None:
        fill(self.source, [bar._asdict() | {"x": max(bar.left, bar.right), "y": y} for y, bar in enumerate(bars)])
        names = [bar.name if len(bar.name) <= _LONGEST_NAME else f"{bar.name[: _LONGEST_NAME - 1]}…" for bar in bars]
        name_ticks(self.figure.yaxis[0], names)
        edges = [0.0, *(edge for bar in bars for edge in (bar.left, bar.right))]
        low, high = min(edges), max(edges)
        self.frame((low, high + self._room_for_text * (high - low)), (max(len(bars), 1) - 0.5, -0.5))


class Causes(_Bars):
    def __init__(self) -> None:
        super().__init__("time (µs), as a mean of all groups", "The whole chip's time", "causes")

    def show(self, breakdown: Mapping[str, float], stages: Sequence[str]) -> None:
        """Each bar starts where the one above ends. None has a share, which would read as how busy a unit is."""
        bars, left = [], 0.0
        for cause, time in _folded(breakdown).items():
            bars.append(_Bar(cause, left, left := left + time, _colour(cause, stages), f"{time:,.2f} µs"))
        self._draw(bars)


class Change(_Bars):
    def __init__(self) -> None:
        super().__init__("current less baseline (µs)", "The change in time, by cause", "change", 220)

    def show(self, change: Mapping[str, float], stages: Sequence[str]) -> None:
        parts = [*_folded(change, 7).items(), ("all together", sum(change.values()))]
        bars = (_Bar(cause, 0, time, _colour(cause, stages), f"{time:+z,.2f} µs") for cause, time in parts)
        self._draw([bar._replace(text=bar.text.replace("-", "−")) for bar in bars])


class WhatIfs(_Bars):
    _room_for_text = 0.85

    def __init__(self) -> None:
        super().__init__("time (µs)", "If twice as fast (unvalidated)", "what ifs")

    def show(self, found: Sequence[WhatIf]) -> None:
        bars = []
        for each in found:
            text = f"{each.time_us:,.1f} µs, {time_change(1 - each.gain, 1)}"
            name = each.resource.replace(" bandwidth", "") if len(each.resources) > 1 else each.resource
            bars.append(_Bar(name, 0, each.time_us, NEUTRAL, text))
        self._draw(bars)


def _colour(cause: str, stages: Sequence[str]) -> str:
    """As in the timeline. What has no colour there, such as a sum of several causes, is pale."""
    wait = cause.removeprefix(WAITS)
    return _COLOURS.get(cause, PALE_NEUTRAL) if wait == cause else cause_colour(wait, stages)


def _folded(parts: Mapping[str, float], most: int = _MOST_ROWS) -> dict[str, float]:
    """In their order, with the slight ones as one."""
    least = _SLIGHT * sum(map(abs, parts.values()))
    large = sorted((cause for cause in parts if abs(parts[cause]) > least), key=lambda cause: -abs(parts[cause]))
    kept = {cause: time for cause, time in parts.items() if cause in large[: most - 1]}
    rest = [time for cause, time in parts.items() if cause not in kept]
    return kept | ({"the rest": sum(rest)} if any(rest) else {})
