"""The user's own measurements beside the predictions, and a chip fitted to them."""

from explorer.charts.scatter import AgreementChart, Point
from explorer.markup.elements import heading, join, microseconds, note, notes, table, tag, verdict_chip
from explorer.palette import BLUE
from explorer.state import Store
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import button, column, download, html, toolbar
from sim import Result
from sim.chips import dump_chip
from sim.files import decode
from sim.formats.measurements import Measurements, parse_measurements
from sim.progress import Progress
from sim.search.compare import Comparison, compare
from sim.search.fit import Fit, fit

_COMPARING, _FITTING = "Comparing your measurements", "Fitting"
_FORMATS = (
    "Upload the driver's report.csv, a CSV with time_us, op_summary*.csv, kernel_details.csv, OpBasicInfo.csv or "
    "PipeUtilization.csv. The sidebar supplies the constants that the file lacks."
)


class BoardView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.chart = AgreementChart("Predicted against your measurements")
        self._file: tuple[str, str] | None = None  # its text and its name
        self._measurements: Measurements | None = None
        self._notes, self._rows, self._fit_summary = html(note(_FORMATS)), html(), html()
        self._fitted = store.setup.chip
        self._fit_part = column(
            self._fit_summary,
            toolbar(
                button("Use the fitted chip", lambda: store.load(chip=self._fitted), primary=True),
                download(store, "Save the fitted chip", "fitted.toml", lambda: dump_chip(self._fitted)),
            ),
            visible=False,
        )
        self._fit = button("Fit the chip to them", self._start_fit, disabled=True)
        self._comparison = column(self.pane(self.chart), self._rows, visible=False)
        cancel = button("Cancel", lambda: store.jobs.cancel(_COMPARING, _FITTING))
        controls = toolbar(upload(store, "Measurements", self._receive), self._fit, cancel)
        self.layout = column(controls, self._notes, self._fit_part, self._comparison)

    def _receive(self, files: Files) -> None:
        for name, data in files.items():
            self._file, self._fit_part.visible = (decode(data, name), name), False
        self._changed()

    def refresh(self, result: Result) -> None:
        if self._file is None:
            return
        text, name = self._file

        def work(progress: Progress) -> tuple[Measurements, list[Comparison]]:
            measurements = parse_measurements(text, result.config, name)
            return measurements, compare(measurements, result.chip, progress=progress)

        self._comparison.visible, self._fit.disabled, self._notes.object = False, True, note(_FORMATS)
        self.store.jobs.start(_COMPARING, work, lambda outcome: self._show(name, *outcome))

    def _show(self, name: str, measurements: Measurements, rows: list[Comparison]) -> None:
        self._measurements = measurements
        self._notes.object = note(tag("b", "", name)) + notes(measurements.notes)
        self.chart.show(
            [
                Point(row.measured_us, row.predicted_us, BLUE, f"{_name(row)}: {row.error:+.1%}, {row.result.evidence}")
                for row in rows
                if row.measured_us and row.predicted_us
            ]
        )
        totals = (
            (
                _name(row),
                verdict_chip(row.result.verdict),
                microseconds(row.measured_us),
                microseconds(row.predicted_us),
                None if row.error is None else f"{row.error:+.1%}",
                row.result.evidence,
                notes(row.notes),
            )
            for row in rows
        )
        pipes = [(_name(row), pipe, *map(microseconds, both)) for row in rows for pipe, both in row.pipes.items()]
        by_pipe = [heading("Pipe by pipe"), table(("case", "pipe", "measured", "predicted"), pipes)] * bool(pipes)
        titles = ("case", "verdict", "measured", "predicted", "error", "evidence", "notes")
        self._rows.object = join([table(titles, totals), *by_pipe])
        self._comparison.visible, self._fit.disabled = True, False

    def _start_fit(self) -> None:
        if measurements := self._measurements:
            chip = self.store.setup.chip
            self.store.jobs.start(_FITTING, lambda progress: fit(measurements, chip, progress), self._show_fit)

    def _show_fit(self, fitted: Fit) -> None:
        self._fitted, self._fit_part.visible = fitted.chip, True
        self._fit_summary.object = heading("Fit") + notes(fitted.summary())


def _name(row: Comparison) -> str:
    return row.measurement.name or row.measurement.config.describe()
