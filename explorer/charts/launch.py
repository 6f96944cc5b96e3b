"""The launch, as a band before the start of a time axis."""

from explorer.charts.chart import Chart, Extent, empty_source, fill
from explorer.palette import LAUNCH

_ROOM_FOR_LABEL = 0.16  # of the axis; in less, the label stands upright


class LaunchBand:
    def __init__(self, chart: Chart) -> None:
        self.source = empty_source("begin", "end", "x", "y", "text", "angle", "said", name="launch")
        band = chart.figure.vstrip("begin", "end", source=self.source, color=LAUNCH, fill_alpha=0.35, line_alpha=0)
        chart.add_text(self.source, text_align="center", angle="angle", angle_units="deg")
        chart.add_hover(band, "@said")

    def show(self, launch_us: float, extent: Extent, row: float, end: float = 0) -> None:
        """The band stops at `end`, and `row` takes its label. The axis's `extent` may cut it short."""
        begin = max(end - launch_us, extent[0])
        share, is_cut = (end - begin) / (extent[1] - extent[0] or 1), end - begin < 0.999 * launch_us
        text = f"launch, {launch_us:.2f} µs"
        band = {"begin": end - launch_us, "end": end, "x": (begin + end) / 2, "y": row}
        label = {"text": ("◂ " * is_cut + text) * (share > 0.02), "angle": 90 * (share < _ROOM_FOR_LABEL)}
        said = f"{text}: it passes before any core starts, and is part of the time"
        fill(self.source, [band | label | {"said": said}] * (launch_us > 0))
