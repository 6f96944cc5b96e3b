"""The current run against a pinned baseline."""

from explorer.charts.chart import BLANK_TITLE
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.markup import tables
from explorer.markup.elements import note
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result, Verification, verify
from sim.progress import Progress

_JOB = "Comparing the errors"


class CompareView(View):
    follows = ("result", "baseline")

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis = TimeAxis()
        self.gantts = Gantt(self.axis, 240), Gantt(self.axis, 280, x_label=TIME_LABEL)
        for gantt in self.gantts:
            self.axis.follow(gantt)
            gantt.figure.title.text = BLANK_TITLE
        self._legend, self._table = html(), html()
        self._timelines = column(self._legend, *map(self.pane, self.gantts))
        self.layout = column(self._timelines, self._table)

    def refresh(self, result: Result) -> None:
        baseline = self.store.baseline
        self._timelines.visible = baseline is not None
        self.store.jobs.cancel(_JOB)
        if baseline is None:
            self._table.object = note("Pin a baseline with the button above, then change a constant.")
            return
        for gantt, shown, title in zip(
            self.gantts, (baseline, result), tables.compared_titles(baseline, result), strict=True
        ):
            gantt.show(shown)
            gantt.figure.title.text = title
        self.axis.fit(max(gantt.length for gantt in self.gantts) or 1)
        trace = result.trace or baseline.trace
        self._legend.object = tables.gantt_legend(trace) if trace else ""

        def replay_both(progress: Progress) -> tuple[Verification, Verification]:
            before, after = (verify(each.config, each.chip, progress=progress) for each in (baseline, result))
            return before, after

        def show(errors: tuple[Verification, Verification] | None) -> None:
            self._table.object = tables.comparison(baseline, result, errors)

        show(None)
        self.store.jobs.start(_JOB, replay_both, show)
