"""A layer's figures against its length."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bokeh.models import FixedTicker

from explorer.charts.chart import empty_source, fill
from explorer.charts.scatter import Point, Scatter

_ROUND_VALUES = [float(f"{digit}e{power}") for power in range(-3, 9) for digit in (1, 2, 5)]
_CLOSEST_TICKS = 0.11  # of the axis


class Sample(NamedTuple):
    point: Point
    series: object  # a line joins those that are equal in this, and in colour


class LengthChart(Scatter):
    def __init__(self, title: str, y_label: str) -> None:
        super().__init__(title, "keys (S1)", y_label)
        self.figure.height, self.figure.xaxis.ticker = 280, FixedTicker()
        self.figure.xgrid.ticker = self.figure.xaxis[0].ticker
        self.figure.yaxis.ticker = self.figure.ygrid.ticker = FixedTicker(ticks=_ROUND_VALUES)
        self.lines = empty_source("xs", "ys", "colour")
        self.figure.multi_line("xs", "ys", source=self.lines, color="colour", line_width=1.5)

    def plot(self, samples: Sequence[Sample]) -> None:
        self.show([sample.point for sample in samples])
        joined = defaultdict(list)
        for point, series in sorted(samples, key=lambda sample: sample.point.x):
            joined[point.colour, series].append(point)
        lines = [
            {"xs": [p.x for p in run], "ys": [p.y for p in run], "colour": run[0].colour} for run in joined.values()
        ]
        fill(self.lines, lines)
        scale, ticks = self.figure.x_range, list[float]()
        for length in sorted({sample.point.x for sample in samples}):
            if not ticks or length / ticks[-1] > (scale.end / scale.start) ** _CLOSEST_TICKS:
                ticks.append(length)
        self.figure.xaxis[0].ticker.ticks = ticks
