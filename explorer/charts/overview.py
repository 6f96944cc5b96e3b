"""Every block on every core group."""

import numpy as np
from bokeh.models import LinearColorMapper, Range1d

from explorer.charts.chart import Chart, clear, empty_source
from explorer.charts.detail import visible_bars
from explorer.palette import BLUE, ORANGE, SKY, VERMILLION
from sim.engine.trace import Trace

OVERVIEW_LEGEND = {"block": BLUE, "next block of its group": SKY, "in the timeline": ORANGE, "never ends": VERMILLION}
_MOST_BLOCKS = 10_000


class Overview(Chart):
    zooms = "width"

    def __init__(self) -> None:
        super().__init__(
            420,
            "time since the kernel started (µs)",
            "core group",
            "Blocks on the chip",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=0.5, end=-0.5),
        )
        self._trace: Trace | None = None
        self.figure.ygrid.visible = False
        self.figure.yaxis.ticker.min_interval = 1
        self.source = empty_source("group", "begin", "end", "block", "kind", name="blocks")
        colours = LinearColorMapper(palette=list(OVERVIEW_LEGEND.values()), low=0, high=len(OVERVIEW_LEGEND))
        colour = {"field": "kind", "transform": colours}
        bars = self.figure.hbar("group", 0.8, "end", "begin", source=self.source, fill_color=colour, line_color=None)
        self.add_hover(bars, "block @block on group @group: @begin{0.00} to @end{0.00} µs")

    def show(self, trace: Trace | None) -> None:
        self._trace = trace
        if trace is None:
            clear(self.source)
            return
        started = np.flatnonzero(trace.blocks.group >= 0)
        number = started[np.argsort(trace.blocks.group[started], kind="stable")]
        blocks = trace.blocks.where(number)
        turn = np.arange(len(number)) - np.searchsorted(blocks.group, blocks.group)
        kind = np.select([np.isnan(blocks.end), number == trace.block], [3, 2], turn % 2)
        end = np.nan_to_num(blocks.end, nan=trace.duration)
        bars = visible_bars(blocks.group, blocks.start, end, number, (0, trace.duration), _MOST_BLOCKS, _MOST_BLOCKS)
        self.source.data = {
            "group": bars.lane.astype(np.int32),
            "begin": bars.begin,
            "end": bars.end,
            "block": number[bars.first].astype(np.int32),
            "kind": kind[bars.first].astype(np.uint8),
        }
        self.frame((0, trace.duration), (trace.chip.cube_cores - 0.5, -0.5))

    def block_at(self, time: float, group: float) -> int | None:
        if self._trace is None:
            return None
        blocks = self._trace.blocks
        found = np.flatnonzero((blocks.group == round(group)) & (blocks.start <= time) & ~(blocks.end < time))
        return int(found[0]) if len(found) else None
