"""The strips under the Gantt chart: how full the FIFOs are, and the memory traffic."""

import numpy as np
from bokeh.models import LinearAxis, LinearColorMapper, Range1d

from explorer.charts.chart import Chart, clear, empty_source, name_ticks
from explorer.charts.detail import Window, visible_bars
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.palette import GREY, SKY, VERMILLION, VIOLET, stage_colour
from sim.analysis.accesses import occupancy
from sim.analysis.traffic import Traffic
from sim.engine.trace import Trace

TRAFFIC_LEGEND = {"read by this group": SKY, "written by this group": VIOLET, "chip's bandwidth in use": VERMILLION}
_NAVIGATION = {"tools": "xpan,xwheel_zoom", "active_scroll": "xwheel_zoom"}
_MOST_STEPS, _INTERVALS = 2000, 250


class FifoTrack(Chart):
    """A band for each ring, filled to the share of its slots that hold a tile."""

    def __init__(self, axis: TimeAxis) -> None:
        super().__init__(96, y_range=Range1d(start=2.5, end=-0.5), **axis.join(self._redraw), **_NAVIGATION)
        self.figure.xaxis.visible = self.figure.ygrid.visible = False
        self.source = empty_source("begin", "end", "bottom", "top", "ring", "slots", name="fifo")
        self._colours = LinearColorMapper(palette=[GREY], low=0, high=1)
        colour = {"field": "ring", "transform": self._colours}
        quads = self.figure.quad(
            "begin", "end", "top", "bottom", source=self.source, fill_color=colour, line_color=None
        )
        self.figure.hspan(y=[0.5, 1.5], line_color=GREY, line_alpha=0.3)
        self.add_hover(quads, "@slots slots held from @begin{0.000} to @end{0.000} µs")
        self.show(None)

    def show(self, trace: Trace | None) -> None:
        rings = dict(trace.program.rings) if trace else {}
        parts = [np.zeros((5, 0))]
        for number, ring in enumerate(rings.values()):
            assert trace
            times, held = occupancy(trace, ring)
            times = times - trace.window[0]
            columns = np.broadcast_arrays(number, times[:-1], times[1:], held[:-1], held[:-1] / ring.region.slots)
            parts.append(np.stack(columns)[:, held[:-1] > 0])
        self._steps = np.concatenate(parts, axis=1)
        stages = trace.program.stages if trace else ()
        self._colours.update(palette=[stage_colour(r.producer, stages) for r in rings.values()] or [GREY])
        self._colours.high = max(len(rings), 1)
        self.figure.y_range.start = max(len(rings), 1) - 0.5
        self.figure.visible = bool(rings) or trace is None
        name_ticks(self.figure.yaxis[0], [f"{name}, {ring.region.slots} slots" for name, ring in rings.items()])

    def _redraw(self, window: Window) -> None:
        ring, begin, end, held, share = self._steps
        bars = visible_bars(ring.astype(np.int64), begin, end, held.astype(np.int64), window, _MOST_STEPS, _MOST_STEPS)
        self.source.data = {
            "begin": bars.begin,
            "end": bars.end,
            "bottom": (bars.lane + 0.5).astype(np.float32),
            "top": (bars.lane + 0.5 - 0.95 * share[bars.first]).astype(np.float32),
            "ring": bars.lane.astype(np.uint8),
            "slots": held[bars.first].astype(np.int32),
        }


class TrafficTrack(Chart):
    def __init__(self, axis: TimeAxis) -> None:
        super().__init__(
            140, TIME_LABEL, "traffic (GB/s)", y_range=Range1d(start=0, end=1), **axis.join(self._redraw), **_NAVIGATION
        )
        self._traffic: Traffic | None = None
        self.source = empty_source("begin", "end", "read", "total", "written", "pool", name="traffic")
        read, written, pool = TRAFFIC_LEGEND.values()
        bar = {"left": "begin", "right": "end", "source": self.source, "line_color": None}
        total = self.figure.quad(**bar, bottom=0, top="total", fill_color=written)
        self.figure.quad(**bar, bottom=0, top="read", fill_color=read)
        self.figure.extra_y_ranges = {"pool": Range1d(start=0, end=105)}
        self.figure.add_layout(LinearAxis(y_range_name="pool", axis_label="chip (%)"), "right")
        self.figure.step(
            "begin", "pool", source=self.source, y_range_name="pool", mode="after", color=pool, line_width=1.5
        )
        for y_axis in self.figure.yaxis:
            y_axis.ticker.desired_num_ticks = 3
        tooltips = [
            ("read", "@read{0} GB/s"),
            ("written", "@written{0} GB/s"),
            ("chip's bandwidth", "@pool{0}% in use"),
        ]
        self.add_hover(total, tooltips, mode="vline")

    def show(self, trace: Trace | None) -> None:
        self._traffic, self._start = (Traffic(trace), trace.window[0]) if trace else (None, 0.0)

    def _redraw(self, window: Window) -> None:
        if self._traffic is None:
            clear(self.source)
            return
        times = np.linspace(*window, _INTERVALS + 1)
        read, written, share = self._traffic.rates(times + self._start)
        heights = {"read": read, "written": written, "total": read + written, "pool": 100 * share}
        self.source.data = {"begin": times[:-1], "end": times[1:]} | {
            k: v.astype(np.float32) for k, v in heights.items()
        }
        self.figure.y_range.end = max(1.05 * float((read + written).max()), 1)
