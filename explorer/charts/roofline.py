"""A run against the limits of the cube and the memory."""

from bokeh.models import Range1d

from explorer.charts.chart import BLANK_TITLE, INKED, Chart, empty_source, fill
from explorer.markup.elements import evidence_words
from explorer.palette import NEUTRAL
from sim import Result
from sim.analysis.roofline import roofline


class RooflineChart(Chart):
    def __init__(self) -> None:
        super().__init__(
            320,
            "arithmetic intensity (FLOP per byte of global traffic)",
            "TFLOPS",
            BLANK_TITLE,
            x_axis_type="log",
            y_axis_type="log",
            x_range=Range1d(start=1, end=1000),
            y_range=Range1d(start=1, end=1000),
        )
        self.roofs = empty_source("x", "l2", "x_hbm", "hbm")
        self.point = empty_source("x", "y", name="roofline")
        self.figure.line("x", "l2", source=self.roofs, line_width=2).glyph.tags = [INKED]
        self.figure.line("x_hbm", "hbm", source=self.roofs, line_dash="dashed").glyph.tags = [INKED]
        point = self.figure.scatter("x", "y", source=self.point, size=11, color=NEUTRAL)
        self.add_hover(point, "@y{0.0} TFLOPS at @x{0.0} FLOP per byte")

    def show(self, result: Result) -> None:
        peak, l2, hbm = roofline(result.chip)
        points, x, y, title = [], peak / l2, peak, "Roofline from L2 (solid) and from HBM (dashed)"
        if result.tflops and result.time_us and result.gm_bytes and result.gm_bytes["read"]:
            x, y = result.tflops * result.time_us * 1e6 / sum(result.gm_bytes.values()), result.tflops
            points = [{"x": x, "y": y}]
            title += f": this run reaches {y / min(peak, x * l2):.0%} of the roof ({evidence_words(result.evidence)})"
        self.figure.title.text, self.figure.visible = title, bool(result.tflops)  # there may be no work for the cube
        low, high = min(x, peak / l2) / 8, max(x, peak / hbm) * 12
        self.roofs.data = {
            "x": [low, peak / l2, high],
            "l2": [low * l2, peak, peak],
            "x_hbm": [low, peak / hbm, high],
            "hbm": [low * hbm, peak, peak],
        }
        fill(self.point, points)
        self.frame((low, high), (min(y, low * hbm) / 2, 2 * peak))
