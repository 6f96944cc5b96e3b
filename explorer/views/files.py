"""Configurations in, and reports, traces and upstream's forms out."""

import panel as pn

from explorer.caveats import TILING, caveats_on
from explorer.markup.elements import heading, notes
from explorer.state import Store
from explorer.views.cases import Cases
from explorer.views.listings import Listings
from explorer.views.models import ModelUpload
from explorer.views.saved_report import page_report
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import column, control, download, html, toolbar
from sim import Check, InputError, Result
from sim.formats.chrome_trace import chrome_trace
from sim.formats.saved import dump_config
from sim.formats.tiling import frozen_fields, notes_on_loading, parse_tiling, tiling_json, tiling_struct
from sim.offers.forms import Forms


class FilesView(View):
    """What is saved is what has been asked for, even if its result is still on its way."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._title = control(pn.widgets.TextInput, label="Report title", placeholder="optional", width=240)
        saving = toolbar(
            self._title,
            download(store, "Save report", "fa-report.html", self._report),
            download(store, "Save Chrome trace", "fa-trace.json", lambda: chrome_trace(store.answers()[0])),
            download(store, "Save configuration", "fa-config.json", self._configuration),
        )
        self._line, self._command = (
            control(pn.widgets.TextInput, label=label, sizing_mode="stretch_width")
            for label in ("As a template line", "As upstream's flags")
        )
        self._edits = html()
        self._copies = _with_copy(self._line), _with_copy(self._command)
        self._upstream = column(*self._copies, self._edits)
        self._tiling = toolbar(
            download(store, "Save tiling struct", "tiling.bin", lambda: tiling_struct(store.setup.config)),
            download(store, "Save tiling JSON", "tiling.json", lambda: tiling_json(store.setup.config)),
            upload(store, "Load a tiling", self._receive_tiling),
        )
        self._tiling_notes = html()
        self.listings, self.cases = Listings(store), Cases(store)
        self.layout = column(
            *(html(heading("Save")), saving, self._upstream, self._tiling, self._tiling_notes),
            *(html(heading("One block's instructions, to edit")), self.listings.layout),
            *(html(heading("Load")), ModelUpload(store).layout, self.cases.layout),
        )
        store.param.watch(self._follow, "setup")
        self._follow()

    def refresh(self, result: Result) -> None:
        self.cases.run()

    def _follow(self, *_: object) -> None:
        config, chip = self.store.setup
        self._tiling_notes.object = ""
        self._tiling.visible = Forms.kind_for(config)().tiling_struct is not None
        upstream = Check(config, chip, ()).upstream or {}
        self._line.value, self._command.value = texts = upstream.get("template", ""), upstream.get("run_sh") or ""
        for layout, text in zip(self._copies, texts, strict=True):
            layout.visible = bool(text)
        if upstream:
            why_not = ["There is no run.sh command: no flags of upstream's script build this."] * (not texts[1])
            self._edits.object = notes([*why_not, *upstream["notes"]])
        else:
            self._edits.object = notes(
                [f"There is no template line or run.sh command: we know of no script that builds {config.kernel}."]
            )

    def _configuration(self) -> str:
        if not self.store.setup.config.constants():
            raise InputError("this program has no constants: use “Save full listing”")
        return dump_config(*self.store.setup)

    def _report(self) -> str:
        return page_report(self.store, self._title.value_input or self._title.value)

    def _receive_tiling(self, files: Files) -> None:
        for name, data in files.items():
            base = self.store.setup.config
            self.store.load(loaded := parse_tiling(data, base, name))
            remarks, frozen = notes_on_loading(base, loaded, name), frozen_fields(base, loaded)
            if frozen:  # it matters most once the tile changes
                self.store.keep(caveats_on(TILING, [remarks.pop(0)], loaded, frozen), TILING)
            self._tiling_notes.object = notes(remarks)


def _with_copy(field: pn.widgets.TextInput) -> pn.Row:
    copy = control(pn.widgets.Button, label="Copy", align="end")
    copy.js_on_click(args={"field": field}, code="navigator.clipboard?.writeText(field.value)")
    return pn.Row(field, copy, sizing_mode="stretch_width")
