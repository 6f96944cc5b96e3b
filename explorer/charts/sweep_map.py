"""Time over a grid of two constants. Cells that are not ok say why."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from bokeh.models import Range1d
from bokeh.palettes import interp_palette

from explorer.charts.chart import Chart, empty_source, fill, ink_on, name_ticks
from explorer.markup.elements import evidence_words
from explorer.palette import NEUTRAL, PALE_NEUTRAL, VERDICTS

_SHADES = interp_palette(("#27365A", NEUTRAL, PALE_NEUTRAL, "#E6EBF5"), 201)  # from the fastest


class SweepMap(Chart):
    def __init__(self) -> None:
        super().__init__(
            340,
            title="Time (µs) over two constants",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=0, end=1),
            tools="tap",
        )
        self.figure.grid.visible = False
        self.source = empty_source("x", "y", "colour", "text", "ink", "label", name="map")
        cells = self.figure.rect("x", "y", 0.96, 0.94, source=self.source, fill_color="colour", line_color=None)
        cells.nonselection_glyph = None
        self.add_text_on_colours(self.source, text_align="center", text_font_size="10px")
        self.add_hover(cells, '<div style="max-width:340px">@label</div>')

    def show(self, axes: Mapping[str, Sequence[str]], rows: Sequence[Mapping[str, Any]]) -> None:
        """`rows` are results as dicts, the second axis changing fastest."""
        (x_name, xs), (y_name, ys) = axes.items()
        times = [row["time_us"] for row in rows if row["verdict"] == "ok"]
        fastest, slowest = min(times, default=0), max(times, default=0)
        cells = []
        for index, row in enumerate(rows):
            cell: dict[str, Any] = {"x": index // len(ys), "y": index % len(ys)}
            if row["verdict"] == "ok":
                shade = round(200 * (row["time_us"] - fastest) / (slowest - fastest or 1))
                cell |= {"colour": _SHADES[shade]}
                cell |= {
                    "text": f"{row['time_us']:.4g}",
                    "label": f"{row['time_us']:.2f} µs, {evidence_words(row['evidence'])}",
                }
            else:
                finding = row["findings"][0]
                text = (
                    textwrap.fill(finding["rule"].replace("-", " "), 14)
                    if len(xs) <= 6 and len(ys) <= 8
                    else row["verdict"][0]
                )
                cell |= {
                    "colour": VERDICTS[row["verdict"]],
                    "text": text,
                    "label": f"{row['verdict']}: {finding['message']}",
                }
            cells.append(cell | {"ink": ink_on(cell["colour"])})
        fill(self.source, cells)
        for axis, name, values in ((self.figure.xaxis[0], x_name, xs), (self.figure.yaxis[0], y_name, ys)):
            name_ticks(axis, values)
            axis.axis_label = name
        self.frame((-0.5, len(xs) - 0.5), (-0.5, len(ys) - 0.5))
