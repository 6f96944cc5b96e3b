"""The user's own measurements beside the predictions, and a chip fitted to them."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import panel as pn
from markupsafe import Markup

from explorer.charts.scatter import AgreementChart, Point
from explorer.markup.elements import evidence_words, heading, join, microseconds, note, notes, table, tag, verdict_chip
from explorer.own_chips import apart_from
from explorer.palette import NEUTRAL
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import button, cancel_button, column, control, download, html, on_edit, toolbar
from explorer.wording import for_the_page
from sim import InputError, Result
from sim.board.compare import Comparison, compare
from sim.chips import dump_chip
from sim.formats.measurements import Measurements, parse_measurements
from sim.support.files import decode
from sim.support.progress import Progress

if TYPE_CHECKING:
    from sim.board.fit import Fit

_FORMATS = (
    "Upload the driver's report.csv, a CSV with time_us, op_summary*.csv, kernel_details.csv, OpBasicInfo.csv or "
    "PipeUtilization.csv. The sidebar supplies the constants that the file lacks."
)


class _Compared(NamedTuple):
    file_name: str
    measurements: Measurements
    rows: list[Comparison]


class BoardView(View):
    needs_constants = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.chart = AgreementChart("Predicted against your measurements; the dotted lines are 10% off")
        self._file: tuple[str, str] | None = None  # its text and its name
        self._op = control(pn.widgets.TextInput, label="Op in a profile", placeholder="the kernel's own", width=200)
        on_edit(self._op, lambda _: self._ask_again())
        self.compared = Answer(
            store, "Comparing your measurements", lambda: (self._file, self._op.value, store.setup), self._show
        )
        outdated = "The fit was for another file, chip or constants, and is dropped."
        self.fitted = Answer(store, "Fitting", self._fit_question, self._show_fit, outdated)
        self._fitted_from = store.setup.chip
        self._notes, self._rows, self._fit_summary = html(note(_FORMATS)), html(), html()
        self._use = button("Use the fitted chip", self._use_fit, primary=True)
        self._fit_part = column(
            self._fit_summary,
            toolbar(self._use, download(store, "Save the fitted chip", "fitted.toml", self._fitted_file)),
            visible=False,
        )
        self._fit = button("Fit the chip to them", self._start_fit, disabled=True)
        self._comparison = column(self.pane(self.chart), self._rows, visible=False)
        store.param.watch(lambda _: self._show_fit(self.fitted.value), "setup")
        picker = upload(store, "Measurements", self._receive)
        self.layout = column(
            toolbar(picker, self._op, self._fit, cancel_button(store, self.compared, self.fitted)),
            self.compared.status,
            self.fitted.status,
            self._notes,
            self._fit_part,
            self._comparison,
        )

    def _receive(self, files: Files) -> None:
        ((name, data),) = files.items()
        self._file = decode(data, name), name
        self._ask_again()

    def _ask_again(self) -> None:
        self.fitted.review()
        self._compare()

    def refresh(self, result: Result) -> None:
        if self.compared.stands:
            self._show(self.compared.value)  # a replay may have overruled a verdict
        else:
            self._compare()

    def _compare(self) -> None:
        if self._file is None:
            return
        (text, name), (config, chip), op = self._file, self.store.setup, self._op.value

        def work(progress: Progress) -> _Compared:
            measurements = parse_measurements(text, config, name, op=op)
            return _Compared(name, measurements, compare(measurements, chip, progress=progress))

        self.compared.ask(work)

    def _show(self, compared: _Compared | None) -> None:
        self._comparison.visible, self._fit.disabled = compared is not None, compared is None
        if compared is None:
            self._notes.object, self._rows.object = note(_FORMATS), ""
            return
        name, measurements, rows = compared
        chips = ", ".join(dict.fromkeys(row.result.chip.name for row in rows))
        self._notes.object = note(tag("b", "", name), f", predicted for {chips}") + _notes(measurements.notes)
        self.chart.show(
            [
                Point(
                    row.measured_us,
                    row.predicted_us,
                    NEUTRAL,
                    f"{_name(row, number)}, {row.measurement.config.describe()}: {row.error:+.1%} against the "
                    f"measured time, {evidence_words(row.result.evidence)}",
                )
                for number, row in enumerate(rows, 1)
                if row.measured_us and row.predicted_us
            ]
        )
        totals = (
            (
                _name(row, number),
                _shape(row),
                verdict_chip(self.store.replays.judged(row.result)),
                microseconds(row.measured_us),
                microseconds(row.predicted_us),
                None if row.error is None else f"{row.error:+.1%}",
                evidence_words(row.result.evidence),
                _notes(row.notes),
            )
            for number, row in enumerate(rows, 1)
        )
        pipes = [
            (_name(row, number), pipe, *map(microseconds, both))
            for number, row in enumerate(rows, 1)
            for pipe, both in row.pipes.items()
        ]
        by_pipe = [heading("Pipe by pipe"), table(("case", "pipe", "measured", "predicted"), pipes)] * bool(pipes)
        titles = ("case", "shape", "verdict", "measured", "predicted", "error", "evidence", "notes")
        self._rows.object = join([table(titles, totals), note("An error is relative to the measured time."), *by_pipe])

    def _fit_question(self) -> object:
        """Using the fitted chip asks nothing new."""
        (config, chip), found = self.store.setup, self.fitted.value
        return self._file, self._op.value, config, self._fitted_from if found and chip == found.chip else chip

    def _start_fit(self) -> None:
        if compared := self.compared.value:
            chip = self._fitted_from = self.store.setup.chip
            kept = dict(self.store.own_chips)

            def work(progress: Progress) -> "Fit":
                from sim.board.fit import fit  # loads SciPy, which the first page need not wait for

                found = fit(compared.measurements, chip, progress)
                return dataclasses.replace(found, chip=apart_from(kept, found.chip))

            self.fitted.ask(work)

    def _show_fit(self, found: "Fit | None") -> None:
        self._fit_part.visible = found is not None
        if found:
            in_use = found.chip == self.store.setup.chip
            self._use.disabled = in_use
            self._fit_summary.object = heading(f"Fit: {found.chip.name}{', in use' * in_use}") + _notes(found.summary())

    def _use_fit(self) -> None:
        if found := self.fitted.value:
            self.store.load(chip=found.chip)

    def _fitted_file(self) -> str:
        if (found := self.fitted.value) is None:
            raise InputError("there is no fit for this file, chip and constants")
        return dump_chip(found.chip)


def _name(row: Comparison, number: int) -> str:
    name = row.measurement.name or f"row {number}"
    return f"{name} (another kernel)" if row.measurement.other_kernel else name


def _shape(row: Comparison) -> Markup:
    """What was predicted, and the file's own shapes if they could not be read."""
    unread = row.measurement.unread_problem
    return join(
        [row.measurement.config.describe(), note(f"From the sidebar. The file has {unread}.") if unread else ""]
    )


def _notes(lines: Iterable[str]) -> Markup:
    return notes(map(for_the_page, lines))
