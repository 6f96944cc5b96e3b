"""Configurations in, and reports, traces and upstream's forms out."""

import panel as pn

from explorer.markup.elements import heading, microseconds, notes, table, verdict_chip
from explorer.report import report_html
from explorer.state import Store
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import button, column, control, download, html, on_edit, toolbar
from sim import Attention, InputError, Matmul, Result, simulate
from sim.chips import preset
from sim.files import decode
from sim.formats.cases import Case, parse_cases
from sim.formats.chrome_trace import chrome_trace
from sim.formats.saved import dump_config
from sim.formats.tiling import parse_tiling, tiling_json, tiling_struct
from sim.formats.upstream import launch_line, run_sh
from sim.progress import Progress

_MOST_CASES = 200


class FilesView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._title = control(pn.widgets.TextInput, label="Report title", placeholder="optional", width=240)
        saving = toolbar(
            self._title,
            download(store, "Save report", "fa-report.html", self._report),
            download(store, "Save Chrome trace", "fa-trace.json", lambda: chrome_trace(self._result)),
            download(
                store,
                "Save configuration",
                "fa-config.json",
                lambda: dump_config(self._result.config, self._result.chip),
            ),
        )
        self._line, self._command = (
            control(pn.widgets.TextInput, label=label, sizing_mode="stretch_width")
            for label in ("As a template line", "As upstream's flags")
        )
        self._edits = html()
        self._upstream = column(_with_copy(self._line), _with_copy(self._command), self._edits)
        self._tiling = toolbar(
            download(store, "Save tiling struct", "tiling.bin", lambda: tiling_struct(self._matmul)),
            download(store, "Save tiling JSON", "tiling.json", lambda: tiling_json(self._matmul)),
            upload(store, "Load a tiling", self._receive_tiling),
        )
        self._pasted = control(pn.widgets.TextInput, label="Or paste case strings or a LaunchTFA<…> line", width=380)
        on_edit(self._pasted, lambda text: self._read(text, "the pasted text") if text else None)
        self._case = control(pn.widgets.Select, label="Case", width=480)
        self._cases_table = html()
        self._cases = column(
            toolbar(self._case, button("Open this case", self._open_case)), self._cases_table, visible=False
        )
        loading = toolbar(upload(store, "A saved configuration, CSV, or generated_cases", self._receive), self._pasted)
        self.layout = column(
            html(heading("Save")), saving, self._upstream, self._tiling, html(heading("Load")), loading, self._cases
        )

    @property
    def _result(self) -> Result:
        if self.store.result is None:
            raise InputError("there is no result to save yet")
        return self.store.result

    @property
    def _matmul(self) -> Matmul:
        if not isinstance(config := self.store.setup.config, Matmul):
            raise InputError("a tiling belongs to the matmul kernel")
        return config

    def refresh(self, result: Result) -> None:
        config = result.config
        self._upstream.visible, self._tiling.visible = isinstance(config, Attention), isinstance(config, Matmul)
        if isinstance(config, Attention):
            self._line.value = launch_line(config)
            self._command.value, edits = run_sh(config, result.chip.name, result.chip.direct_paths)
            self._edits.object = notes(edits)

    def _report(self) -> str:
        return report_html(
            self._result, self.store.baseline, self._title.value_input or self._title.value, self.store.dark
        )

    def _receive_tiling(self, files: Files) -> None:
        for name, data in files.items():
            self.store.load(parse_tiling(data, self._matmul, name))

    def _receive(self, files: Files) -> None:
        for name, data in files.items():
            self._read(decode(data, name), name)

    def _read(self, text: str, origin: str) -> None:
        config, chip = self.store.setup

        def run_all(progress: Progress) -> list[tuple[Case, Result]]:
            cases, found = parse_cases(text, config, origin), list[tuple[Case, Result]]()
            if len(cases) > _MOST_CASES:
                raise InputError(f"{origin} has {len(cases):,} cases; the page takes {_MOST_CASES}, `run --cases` more")
            for case in cases:
                progress(len(found), len(cases))
                result = simulate(case.config, case.chip_for(chip, preset))  # never a file on the server
                found.append((case, result))
            return found

        self.store.jobs.start("Running the cases", run_all, self._list)

    def _list(self, found: list[tuple[Case, Result]]) -> None:
        labels = [f"{number}. {case.name or case.config.describe()}" for number, (case, _) in enumerate(found, 1)]
        self._loadable = {label: (case, result.chip) for label, (case, result) in zip(labels, found, strict=True)}
        self._case.param.update(options=labels, value=labels[0])
        rows = (
            (
                label,
                verdict_chip(r.verdict),
                microseconds(r.time_us),
                r.evidence if r.time_us else None,
                notes(case.notes),
            )
            for label, (case, r) in zip(labels, found, strict=True)
        )
        self._cases_table.object = table(("case", "verdict", "time", "evidence", "notes"), rows)
        self._cases.visible = len(found) > 1
        self._open_case()

    def _open_case(self) -> None:
        case, chip = self._loadable[self._case.value]
        self.store.load(case.config, chip)
        self.store.say(" ".join(case.notes))


def _with_copy(field: pn.widgets.TextInput) -> pn.Row:
    copy = control(pn.widgets.Button, label="Copy", align="end")
    copy.js_on_click(args={"field": field}, code="navigator.clipboard?.writeText(field.value)")
    return pn.Row(field, copy, sizing_mode="stretch_width")
