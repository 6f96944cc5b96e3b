"""The Gantt chart of one block: a lane for each pipe, with its work and its idle time."""

from statistics import fmean
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, CustomJSHover, Range1d
from bokeh.models.annotations.arrows import Arrow, NormalHead
from bokeh.models.annotations.geometry import Span

from explorer.charts.chart import (
    INKED,
    Chart,
    CodeColours,
    clear,
    empty_source,
    fill,
    fill_if_new,
    lane_extent,
    name_ticks,
    put_columns,
)
from explorer.charts.detail import Bars, Window, visible_bars
from explorer.charts.launch import LaunchBand
from explorer.charts.marks import marks
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.palette import GUIDE, NEVER_ENDS, cause_colour, stage_colour
from sim import Result
from sim.analysis.accesses import per_row
from sim.analysis.flow import critical_path, hand_overs
from sim.analysis.stalls import is_endless, stalls
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES
from sim.program.program import SETUP

# Of the work and of the idle time each, so that two charts together stay under 20,000 bars.
SINGLE_BARS, MOST_BARS = 1500, 4000
_MOST_LAUNCH = 0.6  # of the block's length; more of it would crowd out the bars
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
        self.figure.hspan(y=[3.5, 6.5], line_color=GUIDE, line_alpha=0.6)
        self._names = ColumnDataSource({"stage": [[]], "cause": [[]], "op": [[]]})
        self._stage_colours, self._cause_colours = CodeColours("stage"), CodeColours("cause")
        self._launch = LaunchBand(self)
        self._add_bars()
        self._add_overlays()

    def _add_bars(self) -> None:
        self.idle = empty_source("lane", "begin", "end", "us", "cause", name="idle")
        self.work = empty_source("lane", "begin", "end", "us", "lost", "stage", "tile", "op", "count", name="work")
        self.slowed = empty_source("lane", "begin", "end", name="slowed")
        bar = {"y": "lane", "left": "begin", "right": "end", "line_color": None}
        colour = self._cause_colours.spec
        self._idle_bars = idle = self.figure.hbar(**bar, height=0.3, fill_color=colour, source=self.idle)
        colour = self._stage_colours.spec
        self._work_bars = self.figure.hbar(**bar, height=0.76, fill_color=colour, source=self.work)
        self._work_bars.glyph.update(line_color="#FFFFFF", line_width=0.5)
        self.figure.hbar(**bar, height=0.76, fill_color="#000000", fill_alpha=0.38, source=self.slowed)
        look_up = CustomJSHover(args={"names": self._names}, code="return names.data[format][0][value]")
        how_long = CustomJSHover(code="return Number.isFinite(value) ? `for ${value.toFixed(3)} µs` : 'for ever'")
        self.add_hover(idle, "idle @us{time}: @cause{cause}", formatters={"@us": how_long, "@cause": look_up})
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
        outline = {"line_width": 1.5, "fill_color": NEVER_ENDS, "fill_alpha": "fill"}
        self.figure.hbar("y", 0.9, "end", "begin", source=self.marks, **outline).glyph.tags = [INKED]
        label = {"background_fill_color": "#FFFFFF", "background_fill_alpha": 0.92, "padding": (3, 0)}
        self.add_text(self.marks, "#8F3F00", text_align="align", x_offset="offset", level="overlay", **label)
        head = NormalHead(size=7, fill_color=GUIDE, tags=[INKED])
        self.figure.add_layout(Arrow(end=head, source=self.arrows, tags=[INKED]))
        self.cursor: Any = Span(dimension="height", line_width=1.5, line_dash="dashed", tags=[INKED])
        self.figure.add_layout(self.cursor)

    def show(self, result: Result | None) -> None:
        """Take a new run. The axis draws it when it is next fitted."""
        self.trace = trace = result.trace if result else None
        self._critical, self.length = np.zeros(0, np.int64), 0.0
        clear(self.arrows)
        self._axis.leads[self] = 0
        if result is None or trace is None:
            clear(self.work, self.idle, self.slowed, self.critical, self.marks, self._launch.source)
            return
        self.start, finish = trace.window
        self.frame(y=lane_extent(trace.launch.lanes))
        self.length = (finish - self.start) * (
            1 if np.isfinite(trace.launch.blocks.end[trace.block]) else _ROOM_FOR_WAITS
        )
        self._stalls, stages = stalls(trace), (*trace.program.stages, SETUP)
        self._is_endless = is_endless(trace, self._stalls)
        ops: dict[str, int] = {}
        self._ops = per_row(trace, trace.work, lambda instruction: ops.setdefault(instruction.op, len(ops)))
        fill_if_new(self._names, [{"stage": list(stages), "cause": list(trace.launch.causes), "op": list(ops)}])
        self._stage_colours.use([stage_colour(stage, stages) for stage in stages])
        self._cause_colours.use([cause_colour(cause, stages) for cause in trace.launch.causes])
        fill(self.marks, marks(result, self.length))
        self._show_launch(trace)

    def _show_launch(self, trace: Trace) -> None:
        """Before a group's first work, in a run that has a time. Later work has blocks between it and the launch."""
        launch, blocks = trace.launch, trace.launch.blocks
        is_first = not (blocks.group[: trace.block] == blocks.group[trace.block]).any()
        if launch.finished and is_first and not trace.item and self.start <= _MOST_LAUNCH * self.length / 2:
            self._axis.leads[self] = lead = min(self.start + launch.chip.launch_us, _MOST_LAUNCH * self.length)
            row = fmean(lane_extent(launch.lanes))
            self._launch.show(launch.chip.launch_us, (-lead, self.length), row, self.start)
        else:
            clear(self._launch.source)

    @property
    def time_label(self) -> str:
        """For the axis. Where the launch is out of the picture, it says how far."""
        if self.trace is None:
            return TIME_LABEL
        label = TIME_LABEL.replace("block", "block" if self.trace.item is None else "item")
        launch = self.trace.launch.chip.launch_us
        later = f", which was {self.start:,.2f} µs after the launch of {launch:.2f} µs"
        return label + later * (not self._axis.leads[self] and self.start > 0)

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
        hover = {
            "us": us.astype(np.float32),
            "lost": lost.astype(np.float32),
            "stage": stage[bars.first].astype(np.uint8),
            "tile": work.tile[bars.first].astype(np.int32),
            "op": self._ops[bars.first].astype(np.uint8),
            "count": bars.size.astype(np.int32),
        }
        put_columns(self.work, _placed(bars) | hover)
        self._work_bars.glyph.line_alpha = 0.7 if len(us) <= SINGLE_BARS and bars.size.max(initial=1) == 1 else 0
        tails = bars._replace(begin=bars.end - (bars.end - bars.begin) * lost / us)
        put_columns(self.slowed, _placed(tails.where(lost > 0.02 * us)))
        bars = visible(idle, idle.cause)
        us = idle.end[bars.first + bars.size - 1] - idle.begin[bars.first]
        us[self._is_endless[bars.first + bars.size - 1]] = np.inf
        cause = idle.cause[bars.first].astype(np.uint8)
        put_columns(self.idle, _placed(bars) | {"us": us.astype(np.float32), "cause": cause})
        path = self.trace.steps.where(np.sort(self._critical))
        if len(path) or len(self.critical.data["lane"]):
            self.critical.data = _placed(visible(path, path.lane))


def _placed(bars: Bars) -> dict[str, Any]:
    return {"lane": bars.lane.astype(np.uint8), "begin": bars.begin, "end": bars.end}
