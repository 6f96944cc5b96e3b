"""When each slot of each buffer is live."""

import numpy as np
from bokeh.models import CustomJSHover, FixedTicker, Range1d

from explorer.charts.chart import BLANK_TITLE, Chart, CodeColours, clear, empty_source
from explorer.charts.detail import Window, visible_bars
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.palette import stage_colour
from sim.analysis.lives import Lives, lives
from sim.engine.trace import Trace
from sim.program.instructions import ON_CHIP
from sim.program.program import SETUP

_MOST_BARS, _LEAST_PIXELS = 8000, 60
_SLOT_PIXELS, _BAND_PIXELS, _GAP, _MARGINS = 6, (14, 96), 5, 80


class SlotLives(Chart):
    """A band for each buffer, with a line for each of its slots. The y axis counts pixels."""

    zooms = "width"

    def __init__(self, axis: TimeAxis, singles: int = _MOST_BARS) -> None:
        time = axis.join(self._redraw)["x_range"]  # without the timeline's tools, whose wheel would not scroll the page
        super().__init__(400, TIME_LABEL, title=BLANK_TITLE, x_range=time, y_range=Range1d(start=1, end=0))
        self._lives: Lives | None = None
        self._singles = singles
        self.legend: dict[str, str] = {}
        self.figure.yaxis.ticker, self.figure.ygrid.ticker = FixedTicker(), FixedTicker()
        self._names = empty_source("region")
        columns = ("begin", "end", "top", "bottom", "region", "slot", "stage", "tile", "since", "until")
        self.source = empty_source(*columns, name="lives")
        self._colours = CodeColours("stage")
        colour = self._colours.spec
        bars = self.figure.quad("begin", "end", "top", "bottom", source=self.source, fill_color=colour, line_color=None)
        self.add_hover(
            bars,
            "@region{name}, slot @slot: tile @tile, live from @since{0.000} to @until{0.000} µs",
            formatters={"@region": CustomJSHover(args={"names": self._names}, code="return names.data.region[value]")},
        )

    def show(self, trace: Trace | None) -> None:
        """Take a new run. The axis draws it when it is next fitted."""
        self._lives, self.length, self.legend = lives(trace) if trace else None, 1.0, {}
        self.figure.visible = bool(self._lives)
        if not (trace and self._lives):
            clear(self.source)
            return
        self._start, self.length = trace.window[0], trace.window[1] - trace.window[0]
        regions, stages = trace.program.regions, trace.program.stages
        self.legend = {stage: stage_colour(stage, stages) for stage in (SETUP, *stages)}
        self._colours.use(list(self.legend.values()), first=-1)
        names = [f"{r.space if r.space in ON_CHIP else 'global'}: {r.name}" for r in regions]
        self._names.data = {"region": names}
        slots, used = np.array([region.slots for region in regions]), np.unique(self._lives.region)
        bands = np.zeros(len(regions))
        bands[used] = np.clip(_SLOT_PIXELS * slots[used], *_BAND_PIXELS) + _GAP
        edges = bands.cumsum() - bands
        self._tops, self._pitches = edges + _GAP / 2, (bands - _GAP) / slots
        self._lines = (slots.cumsum() - slots)[self._lives.region] + self._lives.slot
        middles = {int(edges[n] + bands[n] / 2): names[n] for n in used}
        self.figure.yaxis[0].ticker.ticks, self.figure.yaxis[0].major_label_overrides = list(middles), middles
        self.figure.ygrid[0].ticker.ticks = edges[used].tolist()
        self.figure.height = max(int(bands.sum()), _LEAST_PIXELS) + _MARGINS
        block = trace.program.first_block + trace.block
        self.figure.title.text = f"When each slot is live in block {block}: from a write to its last use"
        self.frame(y=(bands.sum(), 0))

    def _redraw(self, window: Window) -> None:
        if not self._lives:
            return
        begin, end = self._lives.begin - self._start, self._lives.end - self._start
        bars = visible_bars(self._lines, begin, end, np.arange(len(begin)), window, self._singles, _MOST_BARS)
        shown = self._lives.where(bars.first)
        pitch = self._pitches[shown.region]
        top = self._tops[shown.region] + pitch * shown.slot
        floats = {"top": top, "bottom": top + 0.85 * pitch, "since": begin[bars.first], "until": end[bars.first]}
        self.source.data = (
            {"begin": bars.begin, "end": bars.end}
            | {name: column.astype(np.float32) for name, column in floats.items()}
            | {name: getattr(shown, name).astype(np.int32) for name in ("region", "slot", "stage", "tile")}
        )
