"""The Gantt chart of one block: a lane for each pipe, with its work and its idle time."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, CustomJSHover, LinearColorMapper, Range1d
from bokeh.models.annotations.arrows import Arrow, NormalHead
from bokeh.models.annotations.geometry import Span

from explorer.charts.chart import INKED, Chart, clear, empty_source, fill, lane_extent, name_ticks
from explorer.charts.detail import Bars, Window, visible_bars
from explorer.charts.marks import marks
from explorer.charts.time_axis import TimeAxis
from explorer.palette import GREY, VERMILLION, cause_colour, stage_colour
from sim import Result
from sim.analysis.accesses import per_row
from sim.analysis.flow import critical_path, hand_overs
from sim.analysis.stalls import stalls
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES
from sim.program.program import SETUP

# Of the work and of the idle time each, so that two charts together stay under 20,000 bars.
SINGLE_BARS, MOST_BARS = 1500, 4000
_ROOM_FOR_WAITS = 1.45  # of a frozen run's length, to label them


class Gantt(Chart):
    def __init__(self, axis: TimeAxis, height: int = 300, singles: int = SINGLE_BARS, x_label: str = "") -> None:
        super().__init__(
            height,
            x_label,
            y_range=Range1d(start=len(LANE_NAMES) - 0.5, end=-0.5),
            toolbar_location="right",
            **axis.join(self.redraw),
        )
        self.trace: Trace | None = None
        self.length = 0.0
        self._axis, self._singles, self._critical = axis, singles, np.zeros(0, np.int64)
        name_ticks(self.figure.yaxis[0], LANE_NAMES)
        self.figure.ygrid.visible = False
        self.figure.hspan(y=[3.5, 6.5], line_color=GREY, line_alpha=0.6)
        self._names = ColumnDataSource({"stage": [[]], "cause": [[]], "op": [[]]})
        self._stage_colours, self._cause_colours = (LinearColorMapper(palette=[GREY], low=0, high=1) for _ in range(2))
        self._add_bars()
        self._add_overlays()

    def _add_bars(self) -> None:
        self.idle = empty_source("lane", "begin", "end", "us", "cause", name="idle")
        self.work = empty_source("lane", "begin", "end", "us", "lost", "stage", "tile", "op", "count", name="work")
        self.slowed = empty_source("lane", "begin", "end", name="slowed")
        bar = {"y": "lane", "left": "begin", "right": "end", "line_color": None}
        colour = {"field": "cause", "transform": self._cause_colours}
        self._idle_bars = idle = self.figure.hbar(**bar, height=0.3, fill_color=colour, source=self.idle)
        colour = {"field": "stage", "transform": self._stage_colours}
        self._work_bars = self.figure.hbar(**bar, height=0.76, fill_color=colour, source=self.work)
        self._work_bars.glyph.update(line_color="#FFFFFF", line_width=0.5)
        self.figure.hbar(**bar, height=0.76, fill_color="#000000", fill_alpha=0.38, source=self.slowed)
        look_up = CustomJSHover(args={"names": self._names}, code="return names.data[format][0][value]")
        self.add_hover(idle, "idle for @us{0.000} µs: @cause{cause}", formatters={"@cause": look_up})
        self.add_hover(
            self._work_bars,
            [
                ("stage", "@stage{stage}, tile @tile"),
                ("instructions", "@count, starting with @op{op}"),
                ("time", "@us{0.000} µs from @begin{0.000}"),
                ("lost to bandwidth", "@lost{0.000} µs"),
            ],
            formatters={"@stage": look_up, "@op": look_up},
        )

    def _add_overlays(self) -> None:
        self.critical = empty_source("lane", "begin", "end", name="critical")
        self.marks = empty_source("y", "begin", "end", "x", "text", "align", "offset", "fill", name="marks")
        self.arrows = empty_source("x_start", "y_start", "x_end", "y_end", name="arrows")
        self.figure.segment("begin", "lane", "end", "lane", source=self.critical, line_width=7).glyph.tags = [INKED]
        outline = {"line_width": 1.5, "fill_color": VERMILLION, "fill_alpha": "fill"}
        self.figure.hbar("y", 0.9, "end", "begin", source=self.marks, **outline).glyph.tags = [INKED]
        label = {"background_fill_color": "#FFFFFF", "background_fill_alpha": 0.92, "padding": (3, 0)}
        self.add_text(self.marks, "#8F3F00", text_align="align", x_offset="offset", level="overlay", **label)
        head = NormalHead(size=7, fill_color=GREY, tags=[INKED])
        self.figure.add_layout(Arrow(end=head, source=self.arrows, tags=[INKED]))
        self.cursor: Any = Span(dimension="height", line_width=1.5, line_dash="dashed", tags=[INKED])
        self.figure.add_layout(self.cursor)

    def show(self, result: Result | None) -> None:
        """Take a new run. The axis draws it when it is next fitted."""
        self.trace = trace = result.trace if result else None
        self._critical, self.length = np.zeros(0, np.int64), 0.0
        clear(self.arrows)
        if result is None or trace is None:
            clear(self.work, self.idle, self.slowed, self.critical, self.marks)
            return
        self.start, finish = trace.window
        self.frame(y=lane_extent(trace.launch.lanes))
        self.length = (finish - self.start) * (
            1 if np.isfinite(trace.launch.blocks.end[trace.block]) else _ROOM_FOR_WAITS
        )
        self._stalls, stages = stalls(trace), (*trace.program.stages, SETUP)
        ops: dict[str, int] = {}
        self._ops = per_row(trace, trace.work, lambda instruction: ops.setdefault(instruction.op, len(ops)))
        self._names.data = {"stage": [list(stages)], "cause": [list(trace.launch.causes)], "op": [list(ops)]}
        self._stage_colours.update(palette=[stage_colour(stage, stages) for stage in stages], high=len(stages))
        self._cause_colours.update(
            palette=[cause_colour(c, stages) for c in trace.launch.causes], high=len(trace.launch.causes)
        )
        fill(self.marks, marks(result, self.length))

    def highlight_critical_path(self, shown: bool) -> None:
        self._critical = critical_path(self.trace) if shown and self.trace else np.zeros(0, np.int64)
        self.dim(shown)

    def dim(self, dimmed: bool) -> None:
        """So that what is drawn over the bars stands out."""
        for glyph, alpha in self.dimming:
            glyph.fill_alpha = alpha if dimmed else 1

    @property
    def dimming(self) -> list[tuple[Any, float]]:
        return [(self._work_bars.glyph, 0.5), (self._idle_bars.glyph, 0.2)]

    def follow_tile(self, tile: int) -> None:
        """Draw arrows along a tile's way through the stages."""
        if self.trace:
            givers, takers = (rows.where(rows.tile == tile) for rows in hand_overs(self.trace))
            self.arrows.data = {
                "x_start": givers.end - self.start,
                "y_start": givers.lane.astype(float),
                "x_end": takers.begin - self.start,
                "y_end": takers.lane.astype(float),
            }

    def redraw(self, window: Window) -> None:
        if self.trace is None:
            return
        work, idle = self.trace.work, self._stalls

        def visible(rows: Any, key: Any) -> Bars:
            return visible_bars(
                rows.lane, rows.begin - self.start, rows.end - self.start, key, window, self._singles, MOST_BARS
            )

        stages = len(self.trace.program.stages) + 1
        stage = work.stage % stages  # set-up, which is -1, comes last
        bars = visible(work, work.tile * stages + stage)
        lost_so_far = np.insert(np.maximum(work.end - work.begin - work.alone, 0).cumsum(), 0, 0)
        lost = lost_so_far[bars.first + bars.size] - lost_so_far[bars.first]
        us = work.end[bars.first + bars.size - 1] - work.begin[bars.first]
        self.work.data = _placed(bars) | {
            "us": us.astype(np.float32),
            "lost": lost.astype(np.float32),
            "stage": stage[bars.first].astype(np.uint8),
            "tile": work.tile[bars.first].astype(np.int32),
            "op": self._ops[bars.first].astype(np.uint8),
            "count": bars.size.astype(np.int32),
        }
        self._work_bars.glyph.line_alpha = 0.7 if len(us) <= SINGLE_BARS and bars.size.max(initial=1) == 1 else 0
        tails = bars._replace(begin=bars.end - (bars.end - bars.begin) * lost / us)
        self.slowed.data = _placed(tails.where(lost > 0.02 * us))
        bars = visible(idle, idle.cause)
        us = idle.end[bars.first + bars.size - 1] - idle.begin[bars.first]
        self.idle.data = _placed(bars) | {"us": us.astype(np.float32), "cause": idle.cause[bars.first].astype(np.uint8)}
        path = self.trace.steps.where(np.sort(self._critical))
        if len(path) or len(self.critical.data["lane"]):
            self.critical.data = _placed(visible(path, path.lane))


def _placed(bars: Bars) -> dict[str, Any]:
    return {"lane": bars.lane.astype(np.uint8), "begin": bars.begin, "end": bars.end}
