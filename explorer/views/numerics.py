"""The numerical replay: its inputs, its output and error, and each stage tile by tile."""

import panel as pn
from markupsafe import Markup

from explorer.charts.numerics import SERIES_LEGEND, TILE_STAGES, NumericsCharts, telling_place
from explorer.markup import tables
from explorer.markup.elements import heading, legend, note
from explorer.state import Store
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import column, control, html, on_edit, row, switch, toolbar
from sim import Result, Verification, verify
from sim.formats.tensors import parse_tensors
from sim.kernels.registry import kernel_of
from sim.progress import Progress

_OWN = "your files"


class NumericsView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.charts = NumericsCharts()
        self.verification: Verification | None = None
        self._files: Files = {}
        self._inputs = control(pn.widgets.Select, label="Inputs", options=["normal"], width=150)
        self._seed = control(pn.widgets.IntInput, label="Seed", value=0, start=0, width=80)
        self._all_blocks = switch("All blocks")
        self._picker = upload(store, "q.bin, kt.bin, v.bin, o.bin or .npy", self._receive, several=True)
        self._stage = control(pn.widgets.Select, label="Stage", options=list(TILE_STAGES), width=80)
        self._tile = control(pn.widgets.IntInput, label="Tile", start=0, width=90)
        self._row = control(pn.widgets.IntInput, label="Row", start=0, width=90)
        for widget in (self._inputs, self._seed, self._all_blocks):
            on_edit(widget, self._changed)
        self._set_place = [on_edit(widget, self._show_place) for widget in (self._stage, self._tile, self._row)]
        self._outcome, self._block_title = html(), html()
        self._whole = row(*map(self.pane, self.charts.whole))
        self._by_tile = column(
            self._block_title,
            toolbar(self._row, self._stage, self._tile),
            row(*map(self.pane, self.charts.by_tile)),
            html(legend(SERIES_LEGEND)),
            row(*map(self.pane, self.charts.tile)),
            html(note("Vermillion marks values that are not finite. Masked scores are blank.")),
        )
        controls = toolbar(self._inputs, self._seed, self._all_blocks, self._picker)
        self.layout = column(controls, self._outcome, self._whole, self._by_tile)

    def refresh(self, result: Result) -> None:
        config, chip, files = result.config, result.chip, self._files
        self._picker.visible = config.kernel == "attention"
        self._inputs.options = [*kernel_of(config).input_patterns, *[_OWN] * bool(files and self._picker.visible)]
        choice, seed, all_blocks = self._inputs.value, self._seed.value or 0, bool(self._all_blocks.value)

        def replay(progress: Progress) -> tuple[Verification, Markup]:
            inputs = parse_tensors(files, config) if choice == _OWN else choice
            replayed = verify(config, chip, seed=seed, inputs=inputs, all_blocks=all_blocks, progress=progress)
            _ = replayed.departure  # cached here, off the event loop
            return replayed, tables.replay_table(replayed) + tables.output_modes(replayed, seed)

        self._outcome.object = note("No replay of this configuration yet.")
        self._whole.visible = self._by_tile.visible = False
        self.store.jobs.start("Replaying the numbers", replay, self._show)

    def _receive(self, files: Files) -> None:
        parse_tensors(files, self.store.setup.config)
        self._files, was_chosen = files, self._inputs.value == _OWN
        self._inputs.param.update(options=[*dict.fromkeys([*self._inputs.options, _OWN])], value=_OWN)
        if was_chosen:
            self._changed()

    def _show(self, outcome: tuple[Verification, Markup]) -> None:
        self.verification, self._outcome.object = outcome
        self.charts.show(self.verification)
        place = telling_place(self.verification)
        self._whole.visible, self._by_tile.visible = self.verification.replay is not None, place is not None
        if place:
            self._block_title.object = heading(f"Block {self.verification.worst_block}, tile by tile")
            for setter, value in zip(self._set_place, place, strict=True):
                setter(value)
            self._show_place()

    def _show_place(self, *_: object) -> None:
        if self.verification and self.verification.stages:
            tiles, rows, _ = self.verification.stages["O"].computed.shape
            self._tile.end, self._row.end = tiles - 1, rows - 1
            self.charts.show_tile(self.verification, self._stage.value, min(self._tile.value or 0, tiles - 1))
            self.charts.show_row(self.verification, min(self._row.value or 0, rows - 1))
