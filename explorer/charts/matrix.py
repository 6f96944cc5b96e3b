"""A matrix as a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import LinearColorMapper, PrintfTickFormatter, Range1d
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Viridis256
from numpy.typing import NDArray

from explorer.charts.chart import BLANK_TITLE, FONT, INKED, Chart, clear, empty_source
from explorer.palette import VERMILLION

_MOST_CELLS = 256  # on a side


class Matrix(Chart):
    """Values that are not finite are drawn in vermillion, and masked ones (−inf) are left blank."""

    def __init__(self, x_label: str = "column", y_label: str = "row", palette: Sequence[str] = Viridis256) -> None:
        super().__init__(
            250, x_label, y_label, BLANK_TITLE, x_range=Range1d(start=0, end=1), y_range=Range1d(start=1, end=0)
        )
        self.figure.grid.visible = False
        for axis in self.figure.axis:
            axis.ticker.update(min_interval=1, desired_num_ticks=4)
        self.source = empty_source("image", "dw", "dh", name="matrix")
        self._colours = LinearColorMapper(palette=palette, low=0, high=1, nan_color=VERMILLION, low_color="#00000000")
        image = self.figure.image("image", 0, 0, "dw", "dh", source=self.source, color_mapper=self._colours)
        scale = ColorBar(color_mapper=self._colours, width=10, padding=4, background_fill_alpha=0, tags=[INKED])
        scale.update(major_label_text_font=FONT, formatter=PrintfTickFormatter(format="%.2g"))
        self.figure.add_layout(scale, "right")
        self.add_hover(image, f"{y_label} $y{{0}}, {x_label} $x{{0}}: @image{{%.4g}}", formatters={"@image": "printf"})

    def show(self, title: str, values: NDArray[Any] | None, scale_like: NDArray[Any] | None = None) -> None:
        self.figure.title.text = title
        if values is None or not values.size:
            clear(self.source)
            return
        basis = values if scale_like is None else scale_like
        finite = basis[np.isfinite(basis)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        high = high if high > low else low + max(abs(low), 1)
        shown = np.where(np.isfinite(values), np.clip(values, low, high), np.nan)
        shown = np.where(values == -np.inf, 2 * low - high, shown).astype(np.float32)
        self._colours.update(low=low - 1e-6 * (high - low), high=high)
        self.source.data = {"image": [_shrunk(_shrunk(shown).T).T.copy()], "dw": [shown.shape[1]], "dh": [len(shown)]}
        self.frame((0, shown.shape[1]), (len(shown), 0))


def _shrunk(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each row stands for several by their largest, so that no error or NaN gets lost."""
    return np.maximum.reduceat(values, np.arange(0, len(values), -(-len(values) // _MOST_CELLS)))
