"""The current run against a pinned baseline."""

from explorer.charts.causes import Change
from explorer.charts.chart import BLANK_TITLE
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.links import Setup
from explorer.markup import tables
from explorer.markup.comparing import pairing, why_different
from explorer.markup.elements import note
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.view import View
from explorer.views.widgets import button, column, html
from sim import InputError, Result, Verification
from sim.analysis.breakdown import difference
from sim.answers.likeness import alike
from sim.answers.run import setup_of
from sim.frontends.listing.reader import unedited
from sim.support.progress import Progress

Errors = tuple[Verification, Verification]


class CompareView(View):
    follows = ("result", "baseline", "pinned", "inputs")

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis = TimeAxis()
        self.gantts = Gantt(self.axis, 240), Gantt(self.axis, 280, x_label=TIME_LABEL)
        for gantt in self.gantts:
            self.axis.follow(gantt)
            gantt.figure.title.text = BLANK_TITLE
        self._legend, self._table = html(), html()
        self.change, self._why = Change(), html()
        self._attribution = column(self._why, self.pane(self.change))
        self._timelines = column(self._legend, *map(self.pane, self.gantts), visible=False)
        self._sides: tuple[Result, Result] | None = None
        self.errors = Answer(
            store,
            "Comparing the errors",
            lambda: (store.setup, store.pinned, store.inputs, store.block, store.item),
            self._show,
        )
        store.param.watch(self.errors.review, "inputs")
        self._matching: Answer[Result] = Answer(
            store, "Finding the baseline's like part", lambda: (store.result, store.baseline), self._draw_timelines
        )
        self._matching.status.min_height = 22  # or the timelines would jump at each change
        self._original: Answer[Setup] = Answer(store, "Listing the unedited block", lambda: store.setup, self._pin)
        self._pin_unedited = button("Pin the unedited block", self._find_original, visible=False)
        self.layout = column(
            self._pin_unedited,
            self._original.status,
            self._attribution,
            self._matching.status,
            self._timelines,
            self._table,
            self.errors.status,
        )

    def refresh(self, result: Result) -> None:
        baseline = self.store.baseline
        self._pin_unedited.visible = bool(result.proof and result.proof.program.cut_at is not None)
        self._sides = (baseline, result) if baseline else None
        ours, theirs = result.breakdown, baseline and baseline.breakdown
        self._attribution.visible = bool(ours and theirs)
        if baseline and ours and theirs and result.trace:
            self.change.show(difference(ours, theirs), result.trace.program.stages)
            self._why.object = why_different(result, baseline)
        if baseline is None:
            self._matching.drop()
            self._timelines.visible = False
            how = (
                f"Pin a baseline, then {'change a constant' if result.config.constants() else 'load another program'}."
            )
            self._table.object = note("Simulating the baseline…" if self.store.pinned else how)
            return
        if not self._matching.stands:
            self._matching.ask(lambda _: alike(baseline, result))

        inputs, is_chosen = self.store.inputs, self.store.has_choice

        def replay_both(progress: Progress) -> Errors:
            before, after = (
                self.store.replays.run_as_shown(side, inputs.suiting(side.config, side.chip), is_chosen, progress)
                for side in (alike(baseline, result) if is_chosen else baseline, result)
            )
            return before, after

        self.errors.review()
        self._show(self.errors.value)
        if not self.errors.stands:
            self.errors.ask(replay_both)

    def _draw_timelines(self, baseline: Result | None) -> None:
        """Both at once, so that they never show unlike parts. Until then the last pair stays."""
        if baseline is None or self._sides is None:
            return
        sides = baseline, result = baseline, self._sides[1]
        self._timelines.visible = True
        for gantt, shown, title in zip(self.gantts, sides, tables.compared_titles(*sides), strict=True):
            gantt.show(shown)
            gantt.figure.title.text = title
        places = tuple(shown.trace and (shown.trace.block, shown.trace.item) for shown in sides)
        self.axis.fit(max(gantt.length for gantt in self.gantts) or 1, (self.store.scene, places))
        trace = result.trace or baseline.trace
        self._legend.object = pairing(baseline, result) + tables.gantt_legend(trace) if trace else ""

    def _find_original(self) -> None:
        result = self.store.result
        if self.store.stale or result is None:
            return

        def work(_: Progress) -> Setup:
            if not (result.proof and (original := unedited(result.proof.program))):
                raise InputError("the listing's header names no block of our kernels")
            return Setup(*setup_of(original, result.chip))

        self._original.ask(work)

    def _pin(self, original: Setup | None) -> None:
        if original:
            self.store.pin(original)

    def _show(self, errors: Errors | None) -> None:
        if self._sides:
            baseline, result = self._sides
            inputs = self.store.inputs.suiting(result.config, result.chip)
            scope = "The errors are those of the parts in the two timelines. All other figures are the whole launch's."
            is_of_parts = errors and self.store.has_choice and not inputs.all_blocks
            self._table.object = tables.comparison(baseline, result, errors, inputs) + (
                note(scope) if is_of_parts else ""
            )
