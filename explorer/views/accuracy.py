"""The model against the published board timings, and what has never been measured."""

import functools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from explorer.charts.scatter import AgreementChart, Point
from explorer.markup import operators
from explorer.markup.elements import heading, join, legend, microseconds, note, notes, table
from explorer.palette import SERIES
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result, simulate
from sim.board import a5
from sim.board.gemm import GemmRow, gemm_rows
from sim.board.operators import Predicted
from sim.board.operators import predictions as operator_predictions
from sim.board.published import CALIBRATE, LOOSE, NEVER_MEASURED, PublishedRow, predictions, published_rows
from sim.chips import Chip, preset
from sim.lang.config import Config

_USES = {CALIBRATE: "fitted to", LOOSE: "not fitted to"}
_FAMILIES = {2201: "A2/A3", 3510: "A5"}


class _Row(NamedTuple):
    group: str
    case: str
    measured_us: float
    predicted_us: float
    source: str

    @property
    def error(self) -> float:
        return self.predicted_us / self.measured_us - 1


class AccuracyView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.chart = AgreementChart("Predicted against measured; the dotted lines are 10% off")
        self._means, self._legend, self._rows, self._started = html(), html(), html(), False
        self._others, self._others_rows = html(operators.overview([])), html()
        plot = self.pane(self.chart), self._legend
        self.layout = column(self._means, *plot, self._others, html(_never_measured()), self._rows, self._others_rows)

    def refresh(self, result: Result) -> None:
        if not self._started:
            self._started = True
            self.store.jobs.start("Predicting the published rows", lambda _: _rows(), self._show)

    def _show(self, rows: Sequence[_Row]) -> None:
        colours = dict(zip(dict.fromkeys(row.group for row in rows), SERIES, strict=False))
        self._legend.object = legend(colours)
        self.chart.show(
            [Point(r.measured_us, r.predicted_us, colours[r.group], f"{r.case}: {r.error:+.1%}") for r in rows]
        )
        errors = {group: [abs(row.error) for row in rows if row.group == group] for group in colours}
        means = ((group, len(each), f"{fmean(each):.1%}", f"{max(each):.1%}") for group, each in errors.items())
        self._means.object = table(("published rows", "count", "mean error", "largest"), means) + note(
            "An error is relative to the measured time."
        )
        parts = []
        for group, source in dict.fromkeys((row.group, row.source) for row in rows):
            lines = (
                (row.case, microseconds(row.measured_us), microseconds(row.predicted_us), f"{row.error:+.1%}")
                for row in rows
                if (row.group, row.source) == (group, source)
            )
            parts += [heading(group), notes([source]), table(("case", "measured", "predicted", "error"), lines)]
        self._rows.object = join(parts)
        self.store.jobs.start("Predicting the rows of other kernels", operator_predictions, self._show_others)

    def _show_others(self, found: Sequence[Predicted]) -> None:
        self._others.object, self._others_rows.object = operators.overview(found), operators.every_row(found)


def _never_measured() -> str:
    lists = ((published_rows()[0], NEVER_MEASURED), (a5.a5_rows()[0], a5.NEVER_MEASURED))
    return join(
        heading(f"Never measured, for {_subject(row.config, preset(row.chip))}") + notes(lines) for row, lines in lists
    )


def _subject(config: Config, chip: Chip) -> str:
    return f"{config.kernel.removesuffix('.py')} on {_FAMILIES.get(chip.arch, chip.name)}"


def _shown(row: PublishedRow, predicted_us: float) -> _Row:
    group = f"{_subject(row.config, preset(row.chip))}, {_USES[row.use]}"
    return _Row(group, f"{row.chip}: {row.config.describe()}", row.measured_us, predicted_us, row.source)


def _shown_product(row: GemmRow) -> _Row:
    case, time = f"{row.chip.name}: {row.config.describe()} ({row.label})", simulate(row.config, row.chip).time_us
    return _Row(_subject(row.config, row.chip), case, row.measured_us, time or 0, row.source)


@functools.cache
def _rows() -> tuple[_Row, ...]:
    on_a5 = zip(rows := a5.a5_rows(), a5.predict(rows).tolist(), strict=True)
    products = map(_shown_product, gemm_rows())
    return (*(_shown(row, time) for row, time in [*predictions(), *on_a5]), *products)
