"""Every block on every core group."""

import numpy as np
from bokeh.models import CustomJSHover, Range1d

from explorer.charts.chart import BLANK_TITLE, INKED, Chart, CodeColours, clear, empty_source, fill, ink_on
from explorer.charts.detail import visible_bars
from explorer.charts.launch import LaunchBand
from explorer.palette import CHOSEN, NEUTRAL, NEVER_ENDS, PALE_NEUTRAL
from sim.engine.trace import Trace

_KINDS = {
    "block": NEUTRAL,
    "next block of its group": PALE_NEUTRAL,
    "in the timeline": CHOSEN,
    "never ends": NEVER_ENDS,
}
_GROUP = {"mixed": "core group", "cube": "cube core", "vector": "vector core"}  # by the kind of launch
_MOST_BLOCKS = 10_000
_INKS = [ink_on(colour) for colour in _KINDS.values()]
_LETTERS_ACROSS, _LABELLED_GROUPS = 130, 32
_TIMES = """
    const [since, us] = [source.data.since[special_vars.index], value];
    const start = `from ${since.toFixed(2)}`;
    return us == Infinity ? `${start} µs, never ends` : `${us.toFixed(2)} µs, ${start} to ${(since + us).toFixed(2)}`;
"""


class Overview(Chart):
    zooms = "width"

    def __init__(self) -> None:
        super().__init__(
            420,
            "time since the kernel started (µs)",
            _GROUP["mixed"],
            BLANK_TITLE,
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=0.5, end=-0.5),
        )
        self._trace: Trace | None = None
        self.legend: dict[str, str] = {}
        self.figure.ygrid.visible = False
        self.figure.yaxis.ticker.min_interval = 1
        self.source = empty_source("group", "begin", "end", "block", "kind", "since", "us", name="blocks")
        self.labels = empty_source("x", "y", "text", "ink", name="durations")
        self.longest = empty_source("group", "begin", "end", name="longest")
        self._launch, colour = LaunchBand(self), CodeColours("kind", list(_KINDS.values())).spec
        bars = self.figure.hbar("group", 0.8, "end", "begin", source=self.source, fill_color=colour, line_color=None)
        outline = self.figure.hbar("group", 0.9, "end", "begin", source=self.longest, fill_color=None, line_width=2.5)
        outline.glyph.tags = [INKED]
        self.add_text_on_colours(self.labels, text_align="center", text_font_size="10px")
        times = CustomJSHover(args={"source": self.source}, code=_TIMES)
        self.add_hover(bars, "block @block on group @group: @us{times}", formatters={"@us": times})

    def show(self, trace: Trace | None) -> None:
        self._trace = trace
        if trace is None:
            clear(self.source, self.labels, self.longest)
            return
        started = np.flatnonzero(trace.launch.blocks.group >= 0)
        number = started[np.argsort(trace.launch.blocks.group[started], kind="stable")]
        blocks = trace.launch.blocks.where(number)
        turn = np.arange(len(number)) - np.searchsorted(blocks.group, blocks.group)
        kind = np.select([np.isnan(blocks.end), number == trace.block], [3, 2], turn % 2)
        end = np.nan_to_num(blocks.end, nan=trace.launch.duration)
        bars = visible_bars(
            blocks.group, blocks.start, end, number, (0, trace.launch.duration), _MOST_BLOCKS, _MOST_BLOCKS
        )
        self.source.data = {
            "group": bars.lane.astype(np.int32),
            "begin": bars.begin,
            "end": bars.end,
            "block": number[bars.first].astype(np.int32),
            "kind": kind[bars.first].astype(np.uint8),
            "since": blocks.start[bars.first],
            "us": np.nan_to_num(blocks.end - blocks.start, nan=np.inf)[bars.first],
        }
        self.legend = dict(each for code, each in enumerate(_KINDS.items()) if code in kind)
        self._label(trace)
        self._mark_longest(trace)
        self.figure.yaxis.axis_label = _GROUP[trace.program.cores]
        extent = -trace.launch.chip.launch_us, trace.launch.duration
        self._launch.show(trace.launch.chip.launch_us, extent, (_groups(trace) - 1) / 2)
        self.frame(extent, (_groups(trace) - 0.5, -0.5))

    def _label(self, trace: Trace) -> None:
        """Each bar that has the room gives its duration."""
        bars, letter, labels = (
            self.source.data,
            (trace.launch.chip.launch_us + trace.launch.duration) / _LETTERS_ACROSS,
            [],
        )
        roomy = np.isfinite(bars["us"]) & (np.asarray(bars["us"]) > 4 * letter) & (_groups(trace) <= _LABELLED_GROUPS)
        for index in np.flatnonzero(roomy).tolist():
            block, us, since, group, kind = (bars[name][index] for name in ("block", "us", "since", "group", "kind"))
            texts = (f"block {block}: {us:.2f} µs", f"{us:.2f} µs", f"{us:.3g}")
            text = next((text for text in texts if len(text) * letter < us), "")
            labels.append({"x": since + us / 2, "y": group, "text": text, "ink": _INKS[kind]})
        fill(self.labels, labels)

    def _mark_longest(self, trace: Trace) -> None:
        blocks, us = trace.launch.blocks, trace.launch.blocks.end - trace.launch.blocks.start
        if np.isnan(us).all():
            clear(self.longest)
            self.figure.title.text = "No block ends"
            return
        block = int(np.nanargmax(us))
        fill(self.longest, [{"group": blocks.group[block], "begin": blocks.start[block], "end": blocks.end[block]}])
        which = "longest" if trace.launch.finished else "longest that ends"
        others = f"; the mean is {np.nanmean(us):.2f} µs and the shortest {np.nanmin(us):.2f} µs" * (len(us) > 1)
        self.figure.title.text = f"Block {block} (outlined) is the {which}, at {us[block]:.2f} µs{others}"

    def block_at(self, time: float, group: float) -> int | None:
        if self._trace is None:
            return None
        blocks = self._trace.launch.blocks
        found = np.flatnonzero((blocks.group == round(group)) & (blocks.start <= time) & ~(blocks.end < time))
        return int(found[0]) if len(found) else None


def _groups(trace: Trace) -> int:
    return trace.program.most_groups(trace.launch.chip)
