"""The charts of a numerical replay."""

from typing import Any, NamedTuple

import numpy as np
from bokeh.models import Range1d
from bokeh.palettes import Cividis256, Magma256
from numpy.typing import NDArray

from explorer.charts.chart import BLANK_TITLE, Chart, clear, empty_source
from explorer.charts.matrix import Matrix
from explorer.palette import FAULT, NEUTRAL, PALE_NEUTRAL
from sim import Verification
from sim.answers.replay import element_errors
from sim.answers.verification import tile_errors
from sim.offers.numerics import StageNames

SERIES_LEGEND = {"kernel": NEUTRAL, "fp64": PALE_NEUTRAL}
_LOG_FLOOR = 1e-9  # where an error of zero is drawn
_MOST_RUNNING = 3  # charts, beside that of the error


class TileSeries(Chart):
    def __init__(self, title: str, y_label: str, **options: Any) -> None:
        super().__init__(
            190, "tile", y_label, title, x_range=Range1d(start=0, end=1), y_range=Range1d(start=1, end=2), **options
        )
        self._logarithmic = "y_axis_type" in options
        self.figure.xaxis.ticker.update(min_interval=1, desired_num_ticks=4)
        self.source = empty_source("tile", "kernel", "fp64", "dot", "colour", "said", name="series")
        self.figure.line("tile", "fp64", source=self.source, color=SERIES_LEGEND["fp64"], line_width=5, alpha=0.7)
        self.figure.line("tile", "kernel", source=self.source, color=SERIES_LEGEND["kernel"])
        dots = self.figure.scatter("tile", "dot", source=self.source, color="colour", size=5)
        self.add_hover(dots, "tile @tile: @said")

    def show(self, kernel: NDArray[Any], fp64: NDArray[Any] | None = None) -> None:
        """A value that is not finite is a dot at the top."""
        drawn = np.maximum(kernel, _LOG_FLOOR) if self._logarithmic else kernel
        columns = {"kernel": drawn, "fp64": np.full(len(kernel), np.nan) if fp64 is None else fp64}
        finite = {name: np.where(np.isfinite(values), values, np.nan) for name, values in columns.items()}
        values = np.concatenate(list(finite.values())).astype(float)
        low, high = (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else (1, 1)
        margin = 0.1 * (high - low) or 0.5
        start, end = low - margin, high + margin
        if self._logarithmic:
            start, end = min(low / 3, high / 100), 3 * high  # within two decades Bokeh's ticks would overlap
        said = list(map(_spoken, kernel))
        self.source.data = finite | {
            "tile": np.arange(len(kernel)),
            "dot": np.where(np.isfinite(kernel), drawn, (high + end) / 2),
            "colour": np.where(np.isfinite(kernel), SERIES_LEGEND["kernel"], FAULT).tolist(),
            "said": said if fp64 is None else [f"{a}, in fp64 {_spoken(b)}" for a, b in zip(said, fp64, strict=True)],
        }
        self.frame((-0.5, len(kernel) - 0.5), (start, end))


def _spoken(value: float) -> str:
    return f"{value:.4g}".replace("nan", "NaN").replace("inf", "infinity")


class NumericsCharts:
    def __init__(self) -> None:
        self.output = Matrix(y_label="replayed row", palette=Cividis256)
        self.error = Matrix(y_label="replayed row", palette=Magma256)
        self.tile_error = TileSeries(BLANK_TITLE, "largest error", y_axis_type="log")
        self._series = [TileSeries(BLANK_TITLE, "value") for _ in range(_MOST_RUNNING)]
        self.running: dict[str, TileSeries] = {}
        self.tile = (Matrix(palette=Cividis256), Matrix(palette=Cividis256), Matrix(palette=Magma256))
        self.whole: list[Chart] = [self.output, self.error]
        self.by_tile: list[Chart] = [self.tile_error, *self._series]

    def show(self, verification: Verification) -> None:
        output, experiment = verification.output, verification.experiment
        reference = experiment.reference if experiment else None
        self.output.show("Output", output)
        self.error.show(
            "Error against fp64", None if output is None or reference is None else element_errors(output, reference)
        )
        names = stage_names(verification)
        self.running = dict(zip(dict(names.running), self._series, strict=False))
        for chart in self._series:
            chart.figure.visible = chart in self.running.values()
        if names.tiles and (last := verification.stages.get(names.tiles[-1])) and len(last.computed):
            self.tile_error.figure.title.text = f"Error of {names.tiles[-1]}"
            self.tile_error.show(tile_errors(last))
        else:
            clear(self.tile_error.source)

    def show_row(self, verification: Verification, row: int) -> None:
        titles = dict(stage_names(verification).running)
        for name, chart in self.running.items():
            chart.figure.title.text = f"{titles[name]}, row {row}"
            if name in verification.stages:
                chart.show(*(values[:, row, 0] for values in verification.stages[name]))
            else:
                clear(chart.source)

    def show_tile(self, verification: Verification, stage: str, tile: int) -> None:
        values, masks = verification.stages.get(stage), stage == stage_names(verification).masked
        computed, reference = (values.computed[tile], values.reference[tile]) if values else (None, None)
        self.tile[0].show(f"{stage} of tile {tile}", computed, reference, masks=masks)
        self.tile[1].show("In fp64", reference, masks=masks)
        self.tile[2].show(
            "Error", None if computed is None or reference is None else element_errors(computed, reference)
        )


def stage_names(verification: Verification) -> StageNames:
    return verification.experiment.numerics.stage_names if verification.experiment else StageNames()


class Place(NamedTuple):
    stage: str
    tile: int
    row: int


def telling_place(verification: Verification) -> Place | None:
    """What to open: where a wrong run departs, else the first tile. None if there are no tiles."""
    names = stage_names(verification)
    tile, name = verification.departure or (0, names.first_shown)
    if (values := verification.stages.get(name)) is None:
        return None
    errors = element_errors(values.computed[tile], values.reference[tile]).max(axis=1)
    return Place(name if name in names.tiles else names.tiles[-1], tile, int(errors.argmax()))
