"""Each pipe's time, as busy (thick) and as idle (thin) by cause."""

from typing import Any

from bokeh.models import Range1d

from explorer.charts.chart import Chart, empty_source, fill, lane_extent, name_ticks
from explorer.charts.launch import LaunchBand
from explorer.palette import BANDWIDTH, NEUTRAL, cause_colour
from sim import Result
from sim.program.instructions import LANE_NAMES

_BUSY = {"busy": NEUTRAL, "slowed by shared bandwidth": BANDWIDTH}
_VISIBLE = 0.005  # of the time; a part that is always less stays out of the legend


class Breakdown(Chart):
    zooms = "width"

    def __init__(self) -> None:
        super().__init__(
            320,
            "time after the launch (µs)",
            title="Where each pipe's time goes, on the core group that finishes last",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=len(LANE_NAMES) - 0.5, end=-0.5),
        )
        name_ticks(self.figure.yaxis[0], LANE_NAMES)
        self.figure.ygrid.visible = False
        self._launch = LaunchBand(self)
        self.legend: dict[str, str] = {}
        self.source = empty_source("lane", "height", "left", "right", "colour", "part", "us", "share", name="breakdown")
        bars = self.figure.hbar(
            "lane", "height", "right", "left", source=self.source, fill_color="colour", line_color=None
        )
        self.add_hover(bars, "@part: @us{0.00} µs, @share{0.0%} of the time")

    def show(self, result: Result) -> None:
        rows: list[dict[str, Any]] = []
        trace, total, launch = result.trace, result.kernel_us or 1, result.chip.launch_us
        for name, time in (result.pipes or {}).items():
            assert trace
            lane = LANE_NAMES.index(name)
            slowed, left = float(trace.launch.slowed[trace.launch.last_group, lane]), 0.0
            colours = _BUSY | {cause: cause_colour(cause, trace.program.stages) for cause in trace.launch.causes}
            times = dict(zip(_BUSY, (time.busy_us - slowed, slowed), strict=True)) | time.idle_us
            for part, colour in colours.items():
                if (us := times.get(part, 0)) > 1e-9 * total:
                    place = {
                        "lane": lane,
                        "height": 0.76 if part in _BUSY else 0.4,
                        "left": left,
                        "right": (left := left + us),
                    }
                    rows.append(place | {"colour": colour, "part": part, "us": us, "share": us / (total + launch)})
        fill(self.source, rows)
        seen = {row["part"]: row["colour"] for row in rows if row["share"] >= _VISIBLE}
        self.legend = {", ".join(part for part in seen if seen[part] == colour): colour for colour in seen.values()}
        lanes = lane_extent(trace.launch.lanes if trace else [0])
        self._launch.show(launch, (-launch, total), sum(lanes) / 2)
        self.frame((-launch, total), lanes)
