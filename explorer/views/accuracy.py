"""The model against the published board timings, and what has never been measured."""

import functools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from explorer.charts.scatter import AgreementChart, Point
from explorer.markup.elements import heading, join, legend, microseconds, notes, table
from explorer.palette import BLUE, GREEN, ORANGE
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result, simulate
from sim.board.gemm import gemm_rows
from sim.board.published import CALIBRATE, LOOSE, NEVER_MEASURED, predictions

_GROUPS = {CALIBRATE: "attention, fitted to", LOOSE: "attention, not fitted to", "matmul": "matmul"}
_COLOURS = dict(zip(_GROUPS.values(), (BLUE, ORANGE, GREEN), strict=True))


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
        self._means, self._rows, self._started = html(), html(), False
        never = html(heading("Never measured, for attention") + notes(NEVER_MEASURED))
        self.layout = column(self._means, self.pane(self.chart), html(legend(_COLOURS)), never, self._rows)

    def refresh(self, result: Result) -> None:
        if not self._started:
            self._started = True
            self.store.jobs.start("Predicting the published rows", lambda _: _rows(), self._show)

    def _show(self, rows: Sequence[_Row]) -> None:
        self.chart.show(
            [Point(r.measured_us, r.predicted_us, _COLOURS[r.group], f"{r.case}: {r.error:+.1%}") for r in rows]
        )
        errors = {group: [abs(row.error) for row in rows if row.group == group] for group in _COLOURS}
        means = ((group, len(each), f"{fmean(each):.1%}", f"{max(each):.1%}") for group, each in errors.items())
        self._means.object = table(("published rows", "count", "mean error", "largest"), means)
        parts = []
        for group, source in dict.fromkeys((row.group, row.source) for row in rows):
            lines = (
                (row.case, microseconds(row.measured_us), microseconds(row.predicted_us), f"{row.error:+.1%}")
                for row in rows
                if (row.group, row.source) == (group, source)
            )
            parts += [heading(group), notes([source]), table(("case", "measured", "predicted", "error"), lines)]
        self._rows.object = join(parts)


@functools.cache
def _rows() -> tuple[_Row, ...]:
    attention = [_Row(_GROUPS[r.use], r.config.describe(), r.measured_us, us, r.source) for r, us in predictions()]
    matmul = [
        _Row(_GROUPS["matmul"], r.label, r.measured_us, simulate(r.config, r.chip).time_us or 0, r.source)
        for r in gemm_rows()
    ]
    return (*attention, *matmul)
