"""Ties a Gantt chart to the source: which line a bar belongs to, and a light on the bars of one line."""

from typing import Any, NamedTuple

import numpy as np
from bokeh.events import Tap
from bokeh.models import ColumnDataSource, CustomJS

from explorer.charts.chart import INKED, clear, empty_source
from explorer.charts.detail import Bars, Window, visible_bars
from explorer.charts.gantt import MOST_BARS, SINGLE_BARS, Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.palette import CHOSEN
from explorer.sources import Sources
from sim.engine.trace import Rows
from sim.program.program import Floats, Ints
from sim.program.steps import AWAIT, WORK

_REACH = 0.004  # of the visible stretch: how near a click must be to a thin bar
# A report's script puts the chosen line's key into the tags of the source named `lit`.
_LIGHT = """
    const holds = chains.map((chain) => chain.includes(cb_obj.tags[0]));
    const {chain, ...columns} = steps.data;
    const rows = [...chain.keys()].filter((row) => holds[chain[row]]);
    const chosen = Object.entries(columns).map(([name, column]) => [name, rows.map((row) => column[row])]);
    cb_obj.data = Object.fromEntries(chosen);
    for (const [glyph, alpha] of dimming) glyph.fill_alpha = rows.length ? alpha : 1;
"""
_GO_TO_LINE = """
    const {lane, begin, end, chain} = steps.data;
    const away = (row) => Math.max(begin[row] - cb_obj.x, cb_obj.x - end[row]);
    const rows = [...lane.keys()].filter((row) => lane[row] == Math.round(cb_obj.y));
    const [row] = rows.filter((row) => away(row) <= reach * (axis.end - axis.start)).sort((a, b) => away(a) - away(b));
    if (row !== undefined) document.querySelector(".fa-source").pick(chains[chain[row]][0]);
"""


class _Steps(NamedTuple):
    rows: Rows
    chain: Ints  # for each of them, into `chains`
    chains: list[list[str]]  # the keys of a line and of its callers

    def issued_by(self, key: str) -> Rows:
        """By that line, or by what it calls."""
        return self.rows.where(np.array([key in each for each in self.chains], bool)[self.chain])


class LineBars:
    """A line's bars are its work, and the time that a pipe stood at its waits."""

    def __init__(self, gantt: Gantt, axis: TimeAxis) -> None:
        self._gantt, self._axis = gantt, axis
        self._held: _Steps | None = None
        self._lit: Rows | None = None
        self.lit = empty_source("lane", "begin", "end", "height", name="lit")
        style = {"fill_color": CHOSEN, "line_width": 1}
        gantt.figure.hbar("lane", "height", "end", "begin", source=self.lit, **style).glyph.tags = [INKED]
        axis.join(self._redraw)

    def show(self, sources: Sources | None) -> None:
        """Of the run that the chart has."""
        trace, self._held = self._gantt.trace, None
        if trace and sources:
            steps = trace.steps
            steps = steps.where(((steps.kind == WORK) | (steps.kind >= AWAIT)) & ~(steps.end <= steps.begin))
            steps = steps.where(np.isfinite(steps.begin))
            self._held = _Steps(steps, trace.site_of(steps), [list(map(sources.key, site)) for site in trace.sites])
        self.light("")

    def light(self, key: str) -> None:
        self._lit = self._held.issued_by(key) if self._held and key else None
        self._gantt.dim(bool(self._lit))
        self._redraw(self._axis.window)

    def line_at(self, lane: int, time: float) -> str:
        """The key of the line whose bar is there, if any."""
        if self._held is None:
            return ""
        steps, chain, chains = self._held
        begin, end = self._times(steps)
        away = np.where(steps.lane == lane, np.maximum(begin - time, time - end), np.inf)
        if away.min(initial=np.inf) > _REACH * (self._axis.range.end - self._axis.range.start):
            return ""
        return "".join(chains[chain[away.argmin()]][:1])

    def work_without_python(self, most: int) -> None:
        """For a report: the browser does both ways by itself, with up to so many bars."""
        assert self._held
        steps, chain, chains = self._held
        bars = self._visible(steps, chain, (0, self._axis.length), most, most)
        source = ColumnDataSource(_columns(steps, bars) | {"chain": chain[bars.first].astype(np.int32)})
        shared = {"steps": source, "chains": chains}
        tapped = CustomJS(args=shared | {"axis": self._axis.range, "reach": _REACH}, code=_GO_TO_LINE)
        self._gantt.figure.js_on_event(Tap, tapped)
        self.lit.js_on_change("tags", CustomJS(args=shared | {"dimming": self._gantt.dimming}, code=_LIGHT))

    def _times(self, steps: Rows) -> tuple[Floats, Floats]:
        """A wait that never ends runs to the chart's edge."""
        return steps.begin - self._gantt.start, np.nan_to_num(steps.end - self._gantt.start, nan=self._gantt.length)

    def _visible(self, steps: Rows, key: Ints, window: Window, singles: int, most: int) -> Bars:
        return visible_bars(steps.lane, *self._times(steps), key, window, singles, most)

    def _redraw(self, window: Window) -> None:
        if not self._lit:
            clear(self.lit)
        else:
            self.lit.data = _columns(
                self._lit, self._visible(self._lit, self._lit.kind, window, SINGLE_BARS, MOST_BARS)
            )


def _columns(steps: Rows, bars: Bars) -> dict[str, Any]:
    height = np.where(steps.kind[bars.first] == WORK, 0.86, 0.4).astype(np.float32)
    return {"lane": bars.lane.astype(np.uint8), "begin": bars.begin, "end": bars.end, "height": height}
