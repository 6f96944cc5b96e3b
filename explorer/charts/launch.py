"""The launch, as a band before the start of a time axis."""

from explorer.charts.chart import Chart, Extent, empty_source, fill_if_new
from explorer.palette import LAUNCH, NO_WORK

_ROOM_FOR_LABEL = 0.16  # of the axis; in less, the label stands upright


class LaunchBand:
    def __init__(self, chart: Chart) -> None:
        self.source = empty_source("begin", "end", "x", "y", "text", "angle", "said", "colour", name="launch")
        band = chart.figure.vstrip(
            "begin", "end", source=self.source, fill_color="colour", fill_alpha=0.25, line_color=None
        )
        chart.add_text(self.source, text_align="center", angle="angle", angle_units="deg")
        chart.add_hover(band, "@said")

    def show(self, launch_us: float, extent: Extent, row: float, dispatch_us: float = 0) -> None:
        """The launch, and then a block's wait to start, end at 0. `row` takes their labels."""
        parts = (
            ("launch", launch_us, -dispatch_us, LAUNCH, "it passes before any core starts, and is part of the time"),
            ("dispatch", dispatch_us, 0, NO_WORK, "blocks start one after another"),
        )
        bands = []
        for name, us, end, colour, why in parts:
            seen, text = min(us, end - extent[0]), f"{name}, {us:.2f} µs"
            share, is_cut = seen / (extent[1] - extent[0] or 1), seen < 0.999 * us
            band = {"begin": end - us, "end": end, "colour": colour, "said": f"{text}: {why}"}
            label = {"text": ("◂ " * is_cut + text) * (share > 0.02), "angle": 90 * (share < _ROOM_FOR_LABEL)}
            bands += [band | label | {"x": end - seen / 2, "y": row}] * (us > 1e-3)
        fill_if_new(self.source, bands)
