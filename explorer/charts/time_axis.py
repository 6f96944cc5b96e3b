"""The time axis that several charts share. It counts µs from the start of the block shown, after the launch."""

from collections.abc import Callable, Hashable
from typing import Any

from bokeh.events import RangesUpdate
from bokeh.models import Range1d, WheelZoomTool

from explorer.charts.chart import Chart
from explorer.charts.detail import Window

TIME_LABEL = "time since the block started (µs)"
_MARGIN = 0.25  # of the visible stretch is loaded on either side, so that a short pan shows no gap


class TimeAxis:
    def __init__(self) -> None:
        self.range: Any = Range1d(start=0, end=1, bounds=(0, 1), min_interval=1e-3, name="time")
        self.length = 1.0
        self.leads: dict[Chart, float] = {}  # how long before 0 each chart's picture starts
        self._scene: Hashable = None
        self._redraws: list[Callable[[Window], None]] = []

    @property
    def window(self) -> Window:
        margin = _MARGIN * (self.range.end - self.range.start)
        start = min(max(self.range.start - margin, 0), self.length - 1e-3)
        return start, max(min(self.range.end + margin, self.length), start + 1e-3)

    def join(self, redraw: Callable[[Window], None]) -> dict[str, Any]:
        """Register a chart's redraw, and return the options that line its figure up with the others."""
        self._redraws.append(redraw)
        wheel = WheelZoomTool(dimensions="width", maintain_focus=False)  # or it would stop at the nearer bound
        navigation = {"tools": ["xpan", wheel, "xbox_zoom", "reset"], "active_scroll": wheel, "active_drag": "xpan"}
        return navigation | {"x_range": self.range, "min_border_left": 96, "min_border_right": 60}

    def follow(self, chart: Chart) -> None:
        """Load the detail that a zoom or a pan in this chart uncovers. It needs a running Python."""
        chart.figure.on_event(RangesUpdate, self._moved)

    def _moved(self, event: RangesUpdate) -> None:
        self.range.update(start=event.x0, end=event.x1)
        self.redraw()

    def fit(self, length: float, scene: Hashable = None, only: Callable[[Window], None] | None = None) -> None:
        """Show a new run: all of it, unless the user has zoomed in on a stretch that it has too, in this scene."""
        start, end, first = self.range.start, self.range.end, 0 - max(self.leads.values(), default=0)
        is_whole = end - start > 0.99 * (self.length - self.range.bounds[0])
        if scene != self._scene or is_whole or start >= length or end <= first:
            start, end = first, length
        self.length, self._scene = length, scene
        self.range.bounds = first, length  # first, since the browser clamps each end to the bounds that it has
        self.range.update(start=max(start, first), end=min(end, length), reset_start=first, reset_end=length)
        for redraw in [only] if only else self._redraws:
            redraw(self.window)

    def redraw(self) -> None:
        for redraw in self._redraws:
            redraw(self.window)
