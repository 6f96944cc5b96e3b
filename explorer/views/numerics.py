"""The numerical replay: its inputs, its output and error, and each stage tile by tile."""

import functools
from typing import Any

import panel as pn
from markupsafe import Markup

from explorer.charts.numerics import SERIES_LEGEND, NumericsCharts, Place, stage_names, telling_place
from explorer.inputs import patterns_of
from explorer.markup import tables
from explorer.markup.departure import departure
from explorer.markup.elements import heading, join, key_button, legend, note
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import button, column, control, html, on_edit, row, switch, toolbar
from explorer.wording import for_the_page
from sim import InputError, Result, Verification
from sim.answers.sampling import Part
from sim.checker.findings import DEADLOCK
from sim.formats.tensors import missing_files, takes_files, with_files
from sim.support.progress import Progress

_OWN = "your files"
_SEEDS = range(100)  # that the arrows step through
Replayed = tuple[Verification | None, Markup, Markup]  # with its table, and its sentence
_NOTHING: Replayed = (None, Markup(), Markup())


class NumericsView(View):
    follows = ("result", "inputs")

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.charts = NumericsCharts()
        self.replay: Answer[Replayed] = Answer(
            store, "Replaying the numbers", lambda: (store.setup, store.inputs), self._draw
        )
        self.part: Answer[Replayed | str] = Answer(
            store, "Replaying the chosen part", lambda: (store.setup, store.inputs, self._chosen), self._draw_part
        )
        self._departure, self._draws_part, self._drawn = Clickable(self._switch), True, _NOTHING
        self._place = Place("", 0, 0)
        self._stage = control(pn.widgets.Select, label="Stage", width=80)
        self._set_stage = on_edit(self._stage, lambda stage: self._go(stage=stage))
        self._tile = Field("Tile", lambda text: self._go(tile=_index("tile", text, self._size[0])), width=110)
        self._row = Field("Row", lambda text: self._go(row=_index("row", text, self._size[1])), width=110)
        self._size = (1, 1)  # tiles and rows
        self._outcome, self._block_title = html(), html()
        self._whole = row(*map(self.pane, self.charts.whole), visible=False)
        self._by_tile = column(
            self._block_title,
            toolbar(self._row, self._stage, self._tile),
            row(*map(self.pane, self.charts.tile)),
            html(note("Vermillion marks values that are not finite. Masked scores are blank.")),
            row(*map(self.pane, self.charts.by_tile)),
            html(legend(SERIES_LEGEND)),
            visible=False,
        )
        controls = self._input_controls()
        statuses = (self.replay.status, self.part.status)
        self.layout = column(
            self._departure, *statuses, controls, self._held, self._by_tile, self._whole, self._outcome
        )
        for answer in (self.replay, self.part):
            store.param.watch(answer.review, ["inputs", "block", "item"])

    def _input_controls(self) -> Any:
        chosen = self.store.inputs
        self._files: Files = dict(chosen.files or {})
        self._inputs = control(pn.widgets.Select, label="Inputs", options=[chosen.pattern], width=150)
        self._set_inputs = on_edit(self._inputs, self._pick)
        self._seed = Field(
            "Seed", lambda text: self._choose(seed=_index("seed", text)), text=chosen.seed, ladder=_SEEDS, width=110
        )
        all_blocks = switch("All blocks")
        on_edit(all_blocks, lambda ticked: self._choose(all_blocks=bool(ticked)))
        self._picker = upload(self.store, "Add your tensors, as .bin or .npy", self._receive, several=True)
        self._forget, self._held = button("Forget the files", self._forget_files, visible=False), html()
        return toolbar(self._inputs, self._seed, all_blocks, self._picker, self._forget)

    @property
    def verification(self) -> Verification | None:
        """The one that is drawn."""
        return self._drawn[0]

    @property
    def _chosen(self) -> Part | None:
        block, item = self.store.block, self.store.item
        return None if block is None and item is None else Part(block or 0, item)

    def refresh(self, result: Result) -> None:
        config, chip, inputs = result.config, result.chip, self.store.inputs.suiting(result.config, result.chip)
        self._picker.visible = takes_files(config, chip=chip)
        self._forget.visible = has_files = bool(self._files) and takes_files(config, self._files, chip)
        options = [*patterns_of(config, chip), *[_OWN] * has_files]
        self._set_inputs(inputs.pattern if inputs.files is None else _OWN, options=options)
        missing = missing_files(self._files, config, chip)
        if has_files:
            needed = f" Still missing: {'; '.join(missing)}." if missing else ""
            self._held.object = note(f"Your files: {', '.join(self._files)}.{needed}")
        else:
            self._held.object = note(f"Your own inputs would be {'; '.join(missing)}.") if missing else ""

        def replay(progress: Progress) -> Replayed:
            replayed = self.store.replays.run(result, inputs, progress)
            table = tables.replay_table(replayed, inputs) + tables.output_modes(replayed, inputs.seed)
            return replayed, table, departure("The run", replayed)

        def replay_part(part: Part, progress: Progress) -> Replayed | str:
            try:
                replayed = self.store.replays.run(result, inputs, progress, block=part.block, item=part.item)
            except InputError as error:
                return for_the_page(f"The chosen {part} is not replayed: {error}.")
            return replayed, tables.replay_table(replayed, inputs), departure(f"The chosen {part}", replayed)

        self.replay.review()
        self.part.review()
        if missing and inputs.files is not None:
            return
        if not self.replay.stands:
            self.replay.ask(replay)
        if (part := self._chosen) and not self.part.stands and _is_a_true_part(part, result):
            self.part.ask(functools.partial(replay_part, part))

    def _choose(self, **changes: Any) -> None:
        self.store.inputs = self.store.inputs._replace(**changes)

    def _pick(self, choice: str) -> None:
        self._choose(**({"files": self._files} if choice == _OWN else {"pattern": choice, "files": None}))

    def _receive(self, files: Files) -> None:
        self._files = with_files(self._files, files, *self.store.setup)
        self._pick(_OWN)

    def _forget_files(self) -> None:
        self._files = {}
        self._choose(files=None)
        self._changed()

    def _draw_part(self, _: object) -> None:
        self._draws_part = True
        self._draw()

    def _switch(self, _: str) -> None:
        self._draws_part = not self._draws_part
        self._draw()

    def _draw(self, _: object = None) -> None:
        """Both sentences, and the charts of the chosen part unless the user has asked for the run's."""
        whole, part = self.replay.value or _NOTHING, self.part.value
        if isinstance(part, tuple):
            other = "the run" if self._draws_part else f"the chosen {self._chosen}"
            after = part[2] + (key_button("switch", f"Draw {other} instead") if whole[0] else "")
        else:
            after = note(part) if part and whole[0] else Markup()
        self._departure.object = join([whole[2], after])
        if (drawn := part if isinstance(part, tuple) and self._draws_part else whole) is not self._drawn:
            self._drawn = drawn
            self._show(*drawn[:2])

    def _show(self, verification: Verification | None, table: Markup) -> None:
        self._outcome.object = heading("The replay in detail") + table if table else ""
        place = telling_place(verification) if verification else None
        self._whole.visible, self._by_tile.visible = bool(verification and verification.replay), place is not None
        if verification and verification.replay and not place:
            self._outcome.object += note("This kernel has no values by stage, so only its output and error are shown.")
        if verification:
            self.charts.show(verification)
        if verification and place:
            self._block_title.object = heading(f"Block {verification.worst_block}, tile by tile")
            tiles, rows, _ = verification.stages[place.stage].computed.shape
            self._size = tiles, rows
            self._set_stage(place.stage, options=list(stage_names(verification).tiles))
            self._tile.put(place.tile, ladder=list(range(tiles)), hint=f"0 to {tiles - 1}")
            self._row.put(place.row, ladder=list(range(rows)), hint=f"0 to {rows - 1}")
            self._go(**place._asdict())

    def _go(self, **changes: Any) -> None:
        self._place = place = self._place._replace(**changes)
        if self.verification and self.verification.stages:
            self.charts.show_tile(self.verification, place.stage, place.tile)
            self.charts.show_row(self.verification, place.row)


def _is_a_true_part(part: Part, result: Result) -> bool:
    """Of a run that has numbers, and not all of it."""
    program = result.trace.program if result.trace and result.verdict != DEADLOCK else None
    return bool(program and program.cut_at is None and (program.blocks > 1 or part.item is not None))


def _index(name: str, text: str, count: int = 2**63) -> int:
    try:
        number = int(text)
    except ValueError:
        raise InputError(f"{name} must be a whole number, not {text[:40]!r}") from None
    if not 0 <= number < count:
        raise InputError(f"{name} must be {'at least 0' if number < 0 else f'at most {count - 1}'}")
    return number
