"""Where the time goes, what a faster chip would gain, and how near the run comes to the chip's limits."""

import functools

from explorer.charts.breakdown import Breakdown
from explorer.charts.causes import Causes, WhatIfs
from explorer.charts.roofline import RooflineChart
from explorer.markup import summary
from explorer.markup.elements import legend, note
from explorer.state import AFTER_THE_REPAINT, Store
from explorer.views.answer import Answer
from explorer.views.view import View
from explorer.views.widgets import column, html, row
from sim import Result
from sim.answers.what_ifs import WhatIf, what_ifs


class StallsView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.causes, self.doublings = Causes(), WhatIfs()
        self.breakdown, self.roofline = Breakdown(), RooflineChart()
        self._none, self._words, self._legend = html(), html(), html()
        self.what_ifs = Answer(store, "Simulating what-ifs", lambda: store.setup, self._show_what_ifs)
        self._shown = column(
            row(self.pane(self.causes), self.pane(self.doublings)),
            self._words,
            self.what_ifs.status,
            self.pane(self.breakdown),
            self._legend,
            self.pane(self.roofline),
        )
        self.layout = column(self._none, self._shown)

    def refresh(self, result: Result) -> None:
        self.causes.show(result.breakdown or {}, result.trace.program.stages if result.trace else ())
        self.breakdown.show(result)
        self.roofline.show(result)
        self._shown.visible = result.pipes is not None
        self._none.object = "" if result.pipes else note("Only a run that finishes has these.")
        self._legend.object = legend(self.breakdown.legend)
        self.store.jobs.later(self._ask, AFTER_THE_REPAINT)

    def open(self) -> object:
        layout = super().open()
        self._draw_what_ifs(self.what_ifs.value or [])
        self.store.jobs.later(self._ask, AFTER_THE_REPAINT)
        return layout

    def _ask(self) -> None:
        result = self.store.result
        if self._is_open and result and result.time_us and not (self.store.stale or self.what_ifs.stands):
            self.what_ifs.ask(functools.partial(what_ifs, result))

    def _show_what_ifs(self, found: list[WhatIf] | None) -> None:
        if self._is_open:  # a hidden chart must not take time from the one on show
            self._draw_what_ifs(found or [])

    def _draw_what_ifs(self, found: list[WhatIf]) -> None:
        self.doublings.show(found)
        self._words.object = summary.what_if(found)
