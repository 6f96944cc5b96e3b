"""Which core takes which output tile."""

import numpy as np
from bokeh.models import LinearColorMapper, Range1d
from bokeh.palettes import Cividis256

from explorer.charts.chart import Chart, clear, empty_source
from sim import Result
from sim.offers.facts import Facts

_LABELLED, _TRACED = (24, 40), 600  # rows and columns; tiles


class TileMap(Chart):
    def __init__(self) -> None:
        super().__init__(
            420,
            "tile column, along N",
            "tile row, along M",
            "The core that takes each output tile; the line follows the swizzle",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=1, end=0),
        )
        self.figure.grid.visible = False
        for axis in self.figure.axis:
            axis.ticker.min_interval = 1
        self.source = empty_source("image", "dw", "dh", name="tiles")
        self._labels, self._path = empty_source("x", "y", "text"), empty_source("x", "y")
        self._colours = LinearColorMapper(palette=Cividis256, low=0, high=1)
        image = self.figure.image("image", -0.5, -0.5, "dw", "dh", source=self.source, color_mapper=self._colours)
        self.figure.line("x", "y", source=self._path, color="#FFFFFF", alpha=0.6)
        self.add_text(self._labels, "#10161F", text_align="center", background_fill_color="#FFFFFF", padding=(4, 2))
        self.add_hover(image, "core @image")

    def show(self, result: Result) -> None:
        clear(self.source, self._labels, self._path)
        tiles = Facts.of(result.config, result.chip).tile_map() if result.trace else None
        self.figure.visible = tiles is not None
        if tiles is None:
            return
        owners, order = tiles
        rows, columns = owners.shape
        self.source.data = {"image": [owners.astype(np.int32)], "dw": [columns], "dh": [rows]}
        self._colours.high = max(int(owners.max()), 1)
        self.frame((-0.5, columns - 0.5), (rows - 0.5, -0.5))
        if owners.size <= _TRACED:
            y, x = np.unravel_index(np.argsort(order, axis=None), owners.shape)
            self._path.data = {"x": x, "y": y}
            if rows <= _LABELLED[0] and columns <= _LABELLED[1]:
                self._labels.data = {"x": x, "y": y, "text": list(map(str, owners[y, x]))}
