"""The strips under the Gantt chart: how full the FIFOs are, and the memory traffic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh.models import CustomJSHover, LinearAxis, Range1d

from explorer.charts.chart import Chart, CodeColours, clear, empty_source, name_ticks
from explorer.charts.detail import Window, visible_bars
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.palette import BANDWIDTH, FIFO_FULL, GUIDE, READ, WRITTEN, cause_colour, stage_colour
from sim.analysis.accesses import occupancy
from sim.analysis.traffic import Traffic
from sim.engine.trace import Trace

TRAFFIC_LEGEND = {"read by this group": READ, "written by this group": WRITTEN, "chip's bandwidth in use": BANDWIDTH}
_BAND = 0.84  # of a ring's row, which stands for its capacity
_EMPTY = -0.12  # of the capacity: a ring that has run empty has a thin bar under its floor, as an idle pipe has
_RULED_SLOTS = 16
_MOST_STEPS, _INTERVALS = 2000, 250


def _strip(axis: TimeAxis, redraw: Callable[[Window], None]) -> dict[str, Any]:
    return axis.join(redraw) | {"toolbar_location": None}


class FifoTrack(Chart):
    """A band for each ring, as high as its capacity and filled by the slots that hold a tile."""

    def __init__(self, axis: TimeAxis) -> None:
        super().__init__(170, TIME_LABEL, y_range=Range1d(start=2.5, end=-0.5), **_strip(axis, self.redraw))
        self.figure.ygrid.visible = False
        self._capacities, self._rules = empty_source("bottom", "top"), empty_source("y")
        self.figure.hstrip("bottom", "top", source=self._capacities, color=GUIDE, fill_alpha=0.13, line_alpha=0.7)
        self.source = empty_source("begin", "end", "bottom", "top", "kind", "slots", name="fifo")
        self._colours = CodeColours("kind")
        colour = self._colours.spec
        quads = self.figure.quad(
            "begin", "end", "top", "bottom", source=self.source, fill_color=colour, line_color=None
        )
        self.figure.hspan("y", source=self._rules, line_color=GUIDE, line_alpha=0.25)
        self.add_hover(quads, "@slots slots held from @begin{0.000} to @end{0.000} µs")
        self.show(None)

    def show(self, trace: Trace | None) -> None:
        rings = dict(trace.program.rings) if trace else {}
        parts = [np.zeros((5, 0))]
        for number, ring in enumerate(rings.values()):
            assert trace
            times, held = occupancy(trace, ring)
            times, held = times - trace.window[0], held[:-1]
            in_use = (held.cumsum() > 0) & (held[::-1].cumsum()[::-1] > 0)  # from its first tile to its last
            columns = np.broadcast_arrays(number, times[:-1], times[1:], held, held / ring.region.slots)
            parts.append(np.stack(columns)[:, in_use])
        self._steps = np.concatenate(parts, axis=1)
        stages = trace.program.stages if trace else ()
        palette = [FIFO_FULL]
        for ring in rings.values():  # empty, it has the colour of the wait that it causes
            palette += [stage_colour(ring.producer, stages), cause_colour(f"data from {ring.producer}", stages)]
        self._colours.use(palette)
        slots = [ring.region.slots for ring in rings.values()]
        floors = [row + _BAND / 2 for row in range(len(rings))]
        self._capacities.data = {"bottom": floors, "top": [floor - _BAND for floor in floors]}
        ruled = ((floor, count) for floor, count in zip(floors, slots, strict=True) if count <= _RULED_SLOTS)
        self._rules.data = {"y": [floor - _BAND * slot / count for floor, count in ruled for slot in range(1, count)]}
        self.figure.y_range.start = max(len(rings), 1) - 0.5
        self.figure.visible = bool(rings) or trace is None
        name_ticks(self.figure.yaxis[0], [f"{name}, {count} slots" for name, count in zip(rings, slots, strict=True)])

    def redraw(self, window: Window) -> None:
        ring, begin, end, held, share = self._steps
        bars = visible_bars(ring.astype(np.int64), begin, end, held.astype(np.int64), window, _MOST_STEPS, _MOST_STEPS)
        share, floor = share[bars.first], bars.lane + _BAND / 2
        self.source.data = {
            "begin": bars.begin,
            "end": bars.end,
            "bottom": floor.astype(np.float32),
            "top": (floor - _BAND * np.where(share == 0, _EMPTY, share)).astype(np.float32),
            "kind": np.where(share == 1, 0, 1 + 2 * bars.lane + (share == 0)).astype(np.uint8),
            "slots": held[bars.first].astype(np.int32),
        }


class TrafficTrack(Chart):
    def __init__(self, axis: TimeAxis) -> None:
        super().__init__(
            140, TIME_LABEL, "traffic (GB/s)", y_range=Range1d(start=0, end=1), **_strip(axis, self.redraw)
        )
        self._traffic: Traffic | None = None
        self.source = empty_source("begin", "end", "read", "total", "written", "pool", "said", name="traffic")
        read, written, pool = TRAFFIC_LEGEND.values()
        bar = {"left": "begin", "right": "end", "source": self.source, "line_color": None}
        total = self.figure.quad(**bar, bottom=0, top="total", fill_color=written)
        self.figure.quad(**bar, bottom=0, top="read", fill_color=read)
        self.figure.extra_y_ranges = {"pool": Range1d(start=0, end=105)}
        self.figure.add_layout(LinearAxis(y_range_name="pool", axis_label="% of peak"), "right")
        self.figure.step(
            "begin", "pool", source=self.source, y_range_name="pool", mode="after", color=pool, line_width=1.5
        )
        for y_axis in self.figure.yaxis:
            y_axis.ticker.desired_num_ticks = 3
        tooltips = [
            ("read", "@read{0} GB/s"),
            ("written", "@written{0} GB/s"),
            ("chip's bandwidth", "@said{share}"),
        ]
        share = CustomJSHover(code="return value < 0 ? 'not known here' : `${value.toFixed(0)}% in use`")
        self.add_hover(total, tooltips, mode="vline", formatters={"@said": share})

    def show(self, trace: Trace | None) -> None:
        self._traffic, self._start = (Traffic(trace), trace.window[0]) if trace else (None, 0.0)

    def redraw(self, window: Window) -> None:
        if self._traffic is None:
            clear(self.source)
            return
        times = np.linspace(*window, _INTERVALS + 1)
        read, written, share = self._traffic.rates(times + self._start)
        heights = {"read": read, "written": written, "total": read + written, "pool": 100 * share}
        heights["said"] = np.nan_to_num(100 * share, nan=-1)
        self.source.data = {
            "begin": times[:-1],
            "end": times[1:],
            **{k: v.astype(np.float32) for k, v in heights.items()},
        }
        self.figure.y_range.end = max(1.05 * float((read + written).max()), 1)
