"""Time over a grid of two constants. Cells that are not ok say why."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from bokeh.models import Range1d
from bokeh.palettes import Blues256

from explorer.charts.chart import Chart, empty_source, fill, name_ticks
from explorer.palette import VERDICTS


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
        self.add_text(self.source, "ink", text_align="center", text_font_size="10px").nonselection_glyph = None
        self.add_hover(cells, '<div style="max-width:340px">@label</div>')

    def show(self, axes: Mapping[str, Sequence[str]], rows: Sequence[Mapping[str, Any]]) -> None:
        """`rows` are results as dicts, the second axis changing fastest."""
        (x_name, xs), (y_name, ys) = axes.items()
        times = [row["time_us"] for row in rows if row["verdict"] == "ok"]
        fastest, slowest = min(times, default=0), max(times, default=0)
        cells = []
        for index, row in enumerate(rows):
            cell: dict[str, Any] = {"x": index // len(ys), "y": index % len(ys), "ink": "#FFFFFF"}
            if row["verdict"] == "ok":
                shade = 30 + round(200 * (row["time_us"] - fastest) / (slowest - fastest or 1))
                cell |= {"colour": Blues256[shade], "ink": "#FFFFFF" if shade < 110 else "#10161F"}
                cell |= {"text": f"{row['time_us']:.4g}", "label": f"{row['time_us']:.2f} µs, {row['evidence']}"}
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
            cells.append(cell)
        fill(self.source, cells)
        plot = self.figure
        for axis, scale, name, values in (
            (plot.xaxis[0], plot.x_range, x_name, xs),
            (plot.yaxis[0], plot.y_range, y_name, ys),
        ):
            name_ticks(axis, values)
            axis.axis_label = name
            scale.update(start=-0.5, end=len(values) - 0.5)
