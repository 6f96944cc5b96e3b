"""Every item of a persistent kernel on its core group, coloured by head."""

from typing import Any

import numpy as np
from bokeh.models import Range1d
from bokeh.palettes import interp_palette

from explorer.charts.chart import BLANK_TITLE, INKED, Chart, CodeColours, clear, empty_source, fill
from explorer.charts.detail import Window, visible_bars
from explorer.charts.launch import LaunchBand
from explorer.palette import NEUTRAL, PALE_NEUTRAL
from sim.engine.trace import Trace
from sim.support.progress import counted

_SHADES = [interp_palette((PALE_NEUTRAL, NEUTRAL), 4)[step] for step in (0, 2, 1, 3)]
ITEMS_HINT = (
    "Each bar is an item: one piece of work that a block takes in turn. "
    f"Its shade tells its head, and returns every {len(_SHADES)} heads."
)
_MOST_ITEMS = 10_000
_LETTERS_ACROSS, _LABELLED_GROUPS = 130, 32


class ItemMap(Chart):
    """Past `_MOST_ITEMS` it samples the visible stretch, so `redraw` belongs after each zoom."""

    zooms = "width"

    def __init__(self) -> None:
        ranges = {"x_range": Range1d(start=0, end=1), "y_range": Range1d(start=0.5, end=-0.5)}
        super().__init__(420, "time since the kernel started (µs)", "core group", BLANK_TITLE, **ranges)
        self._trace: Trace | None = None
        self.figure.ygrid.visible = False
        self.figure.yaxis.ticker.min_interval = 1
        self.source = empty_source("group", "begin", "end", "colour", "alpha", "text", name="items")
        self.labels = empty_source("x", "y", "text", name="heads")
        self.chosen = empty_source("group", "begin", "end", name="chosen item")
        colour = CodeColours("colour", _SHADES).spec
        self._launch = LaunchBand(self)
        bars = self.figure.hbar(
            "group", 0.8, "end", "begin", source=self.source, fill_color=colour, fill_alpha="alpha", line_color=None
        )
        outline = self.figure.hbar("group", 0.9, "end", "begin", source=self.chosen, fill_color=None, line_width=2.5)
        outline.glyph.tags = [INKED]
        self.add_text(self.labels, text_align="center", text_font_size="10px")
        self.add_hover(bars, "@text")

    def show(self, trace: Trace | None) -> None:
        self._trace = trace if trace and trace.items else None
        self.figure.visible = self._trace is not None
        if not (trace and trace.items):
            clear(self.source, self.labels, self.chosen)
            return
        items = trace.items.where(np.isfinite(trace.items.start))
        items = items.where(np.lexsort((items.start, trace.launch.blocks.group[items.block])))
        self._items, self._group = items, trace.launch.blocks.group[items.block]
        self._end = np.nan_to_num(items.end, nan=trace.launch.duration)
        chip = trace.launch.chip
        self.redraw(extent := (-chip.launch_us, trace.launch.duration))
        chosen = np.flatnonzero((items.block == trace.block) & (trace.item is None or items.number == trace.item))
        ends = [(self._group[chosen[0]], items.start[chosen[0]], self._end[chosen[-1]])] if len(chosen) else []
        fill(self.chosen, [dict(zip(("group", "begin", "end"), each, strict=True)) for each in ends])
        what = f"block {trace.block}" if trace.item is None else f"item {trace.item} of block {trace.block}"
        count = f"{counted(len(trace.items), 'item')} in {counted(trace.program.blocks, 'block')}"
        estimated = ". Their times are estimates" * bool(trace.launch.shortcut)
        self.figure.title.text = f"{count}; {what} (outlined) is in the timeline{estimated}"
        self._launch.show(chip.launch_us, extent, (chip.cube_cores - 1) / 2)
        self.frame(extent, (chip.cube_cores - 0.5, -0.5))

    @property
    def is_sampled(self) -> bool:
        return self._trace is not None and len(self._items) > _MOST_ITEMS

    def redraw(self, window: Window) -> None:
        if self._trace is None or self._trace.program.items is None:
            return
        each_alone = np.arange(len(self._items))
        running = max(window[0], 0), max(window[1], 1e-3)
        bars = visible_bars(self._group, self._items.start, self._end, each_alone, running, _MOST_ITEMS, _MOST_ITEMS)
        shown = self._items.where(bars.first)
        lists = {block: self._trace.program.items.lists[block] for block in np.unique(shown.block).tolist()}
        places = list(zip(shown.block.tolist(), shown.number.tolist(), (shown.end - shown.start).tolist(), strict=True))
        heads = [_head(lists[block][number], number) for block, number, _ in places]
        self.source.data = {
            "group": bars.lane.astype(np.int32),
            "begin": bars.begin,
            "end": bars.end,
            "colour": np.array([head % len(_SHADES) for head in heads], np.uint8),
            "alpha": np.where(shown.number % 2, 0.55, 0.7).astype(np.float32),  # parts neighbours of one head
            "text": [
                f"item {number} of block {block} ({_spelt(lists[block][number])}): "
                + ("never ends" if np.isnan(us) else f"{us:.2f} µs")
                for block, number, us in places
            ],
        }
        letter, labels = (window[1] - window[0]) / _LETTERS_ACROSS, []
        roomy = (bars.end - bars.begin > 3 * letter) & (self._trace.launch.chip.cube_cores <= _LABELLED_GROUPS)
        for at in np.flatnonzero(roomy).tolist():
            if hasattr(lists[places[at][0]][places[at][1]], "head"):
                text = f"head {heads[at]}" if bars.end[at] - bars.begin[at] > 9 * letter else str(heads[at])
                labels.append({"x": (bars.begin[at] + bars.end[at]) / 2, "y": bars.lane[at], "text": text})
        fill(self.labels, labels)

    def item_at(self, time: float, group: float) -> tuple[int, int] | None:
        """Its block, and its place in that block's list."""
        if self._trace is None:
            return None
        found = np.flatnonzero((self._group == round(group)) & (self._items.start <= time) & (time <= self._end))
        return (int(self._items.block[found[0]]), int(self._items.number[found[0]])) if len(found) else None


def _head(item: Any, number: int) -> int:
    """Items that name no head take the shades in turn."""
    return head if isinstance(head := getattr(item, "head", None), int) else number


def _spelt(item: Any) -> str:
    if isinstance(item, tuple) and (names := getattr(item, "_fields", ())):
        return ", ".join(f"{name} {value}" for name, value in zip(names, item, strict=True))[:80]
    return str(item)[:80]
