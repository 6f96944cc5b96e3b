"""A matrix as a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import CustomJSHover, LinearColorMapper, PrintfTickFormatter, Range1d
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Viridis256
from numpy.typing import NDArray

from explorer.charts.chart import BLANK_TITLE, FONT, INKED, Chart, clear, empty_source, fill
from explorer.palette import FAULT

_MOST_CELLS = 256  # on a side
# It reads `value`, since `image` is clipped to the colour scale.
_HOVER = """
    const [values, down, across, rows, columns, masks] =
        ["value", "down", "across", "rows", "columns", "masks"].map((name) => source.data[name][0]);
    const cell = (at, step, size) => Math.floor(Math.min(Math.max(at, 0), size - 1) / step);
    const span = (label, index, step, size) => {
        const first = index * step, last = Math.min(first + step, size) - 1;
        return first == last ? `${label} ${first}` : `${label}s ${first}–${last}`;
    };
    const row = cell(special_vars.y, down, rows), column = cell(special_vars.x, across, columns);
    const found = values[row * Math.ceil(columns / across) + column];
    const said = Number.isFinite(found) ? `${down * across > 1 ? "largest " : ""}${Number(found.toPrecision(4))}`
        : Number.isNaN(found) ? "NaN" : found > 0 ? "infinity" : masks ? "masked" : "−infinity";
    return `${span(y_label, row, down, rows)}, ${span(x_label, column, across, columns)}: ${said}`;
"""


class Matrix(Chart):
    """Values that are not finite are drawn in vermillion, and masked ones are left blank."""

    def __init__(self, x_label: str = "column", y_label: str = "row", palette: Sequence[str] = Viridis256) -> None:
        super().__init__(
            250, x_label, y_label, BLANK_TITLE, x_range=Range1d(start=0, end=1), y_range=Range1d(start=1, end=0)
        )
        self.figure.grid.visible = False
        for axis in self.figure.axis:
            axis.ticker.update(min_interval=1, desired_num_ticks=4)
        self.source = empty_source(
            "image", "dw", "dh", "value", "down", "across", "rows", "columns", "masks", name="matrix"
        )
        self._colours = LinearColorMapper(palette=palette, low=0, high=1, nan_color=FAULT, low_color="#00000000")
        image = self.figure.image("image", 0, 0, "dw", "dh", source=self.source, color_mapper=self._colours)
        scale = ColorBar(color_mapper=self._colours, width=10, padding=4, background_fill_alpha=0, tags=[INKED])
        scale.update(major_label_text_font=FONT, formatter=PrintfTickFormatter(format="%.2g"))
        self.figure.add_layout(scale, "right")
        hover = CustomJSHover(args={"source": self.source, "x_label": x_label, "y_label": y_label}, code=_HOVER)
        self.add_hover(image, "$x{cell}", formatters={"$x": hover})

    def show(
        self, title: str, values: NDArray[Any] | None, scale_like: NDArray[Any] | None = None, masks: bool = False
    ) -> None:
        """With `masks`, −inf stands for a masked score."""
        self.figure.title.text = title
        if values is None or not values.size:
            clear(self.source)
            return
        basis = values if scale_like is None else scale_like
        finite = basis[np.isfinite(basis)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        high = high if high > low else low + max(abs(low), 1)
        rows, columns = values.shape
        down, across = (-(-size // _MOST_CELLS) for size in values.shape)
        cells = _shrunk(values, down, across)
        if not masks:
            cells = np.where(_shrunk(values == -np.inf, down, across) & np.isfinite(cells), -np.inf, cells)
        shades = np.where(np.isfinite(cells), np.clip(cells, low, high), np.nan)
        shades = np.where(masks & (cells == -np.inf), 2 * low - high, shades)
        self._colours.update(low=low - 1e-6 * max(high - low, abs(low)), high=high)
        sizes = {"dw": cells.shape[1] * across, "dh": len(cells) * down, "down": down, "across": across}
        arrays = {"image": shades.astype(np.float32), "value": cells.astype(np.float32).ravel()}
        fill(self.source, [arrays | sizes | {"rows": rows, "columns": columns, "masks": masks}])
        self.frame((0, columns), (rows, 0))


def _shrunk(values: NDArray[Any], down: int, across: int) -> NDArray[Any]:
    """Each cell stands for several by their largest, so that no error or NaN gets lost."""
    for axis, step in enumerate((down, across)):
        values = np.maximum.reduceat(values, np.arange(0, values.shape[axis], step), axis)
    return values
