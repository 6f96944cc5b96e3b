"""A run against the limits of the cube and the memory."""

from bokeh.models import Range1d

from explorer.charts.chart import INKED, Chart, empty_source, fill
from explorer.palette import VERMILLION
from sim import Result
from sim.analysis.roofline import roofline


class RooflineChart(Chart):
    def __init__(self) -> None:
        super().__init__(
            320,
            "arithmetic intensity (FLOP per byte of global traffic)",
            "TFLOPS",
            "Roofline: L2 (solid) and HBM (dashed)",
            x_axis_type="log",
            y_axis_type="log",
            x_range=Range1d(1, 1000),
            y_range=Range1d(1, 1000),
        )
        self.roofs = empty_source("x", "l2", "x_hbm", "hbm")
        self.point = empty_source("x", "y", "text", name="roofline")
        self.figure.line("x", "l2", source=self.roofs, line_width=2).glyph.tags = [INKED]
        self.figure.line("x_hbm", "hbm", source=self.roofs, line_dash="dashed").glyph.tags = [INKED]
        point = self.figure.scatter("x", "y", source=self.point, size=11, color=VERMILLION)
        self.add_text(self.point, x_offset=10, y_offset=8)
        self.add_hover(point, "@y{0.0} TFLOPS at @x{0.0} FLOP per byte")

    def show(self, result: Result) -> None:
        peak, l2, hbm = roofline(result.chip)
        points, x, y = [], peak / l2, peak
        if result.tflops and result.time_us and result.gm_bytes:
            x, y = result.tflops * result.time_us * 1e6 / sum(result.gm_bytes.values()), result.tflops
            points = [{"x": x, "y": y, "text": f"{y / min(peak, x * l2):.0%} of the roof ({result.evidence})"}]
        low, high = min(x, peak / l2) / 8, max(x, peak / hbm) * 12
        self.roofs.data = {
            "x": [low, peak / l2, high],
            "l2": [low * l2, peak, peak],
            "x_hbm": [low, peak / hbm, high],
            "hbm": [low * hbm, peak, peak],
        }
        fill(self.point, points)
        self.figure.x_range.update(start=low, end=high)
        self.figure.y_range.update(start=min(y, low * hbm) / 2, end=2 * peak)
