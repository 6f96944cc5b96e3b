"""Labelled points: predicted against measured, and time against workspace."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bokeh.models import BasicTickFormatter, Range1d

from explorer.charts.chart import Chart, empty_source, fill
from explorer.palette import GUIDE


class Point(NamedTuple):
    x: float
    y: float
    colour: str
    label: str
    size: int = 9


class Scatter(Chart):
    """Both axes are logarithmic."""

    def __init__(self, title: str, x_label: str, y_label: str, **options: Any) -> None:
        ranges = {"x_range": Range1d(start=1, end=10), "y_range": Range1d(start=1, end=10)}
        super().__init__(340, x_label, y_label, title, x_axis_type="log", y_axis_type="log", **ranges, **options)
        self.figure.axis.formatter = BasicTickFormatter(use_scientific=False)
        self.source = empty_source(*Point._fields, name="points")
        dots = self.figure.scatter(
            "x", "y", source=self.source, size="size", fill_color="colour", fill_alpha=0.85, line_color=GUIDE
        )
        dots.nonselection_glyph = None
        self.add_hover(dots, "@label")

    def show(self, points: Sequence[Point]) -> None:
        fill(self.source, [point._asdict() for point in points])
        sides = [p.x for p in points], [p.y for p in points]
        self.frame(*((min(values, default=1) / 1.25, max(values, default=8) * 1.25) for values in sides))


class AgreementChart(Scatter):
    """With the line of perfect agreement, and those 10% off."""

    def __init__(self, title: str) -> None:
        super().__init__(title, "measured (µs)", "predicted (µs)")
        ends = [1e-3, 1e9]
        for factor, dash in ((1, "solid"), (0.9, "dotted"), (1.1, "dotted")):
            self.figure.line(ends, [factor * end for end in ends], color=GUIDE, line_dash=dash)
