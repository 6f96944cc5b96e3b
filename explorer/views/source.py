"""The source beside one block's Gantt chart and chip diagram, with what each line costs and which waits are needed."""

from typing import Any

from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.markup import line_tables, tables, waits
from explorer.state import Store
from explorer.views.clickable import Clickable
from explorer.views.player import Player
from explorer.views.source_pane import SourcePane, tie_to_source
from explorer.views.studying import Studying
from explorer.views.view import View
from explorer.views.widgets import column, download, html, sheet
from sim import InputError, Result


class SourceView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis, self.studying = TimeAxis(), Studying(store)
        self.gantt = Gantt(self.axis, 190)
        self.axis.follow(self.gantt)
        self._retie = tie_to_source(self.gantt, self.axis, store, self.studying)
        self._legend = html()
        self._chart = column(self._legend, self.pane(self.gantt))
        self._player = Player(self.gantt, self.axis, css_classes=["fa-chip-beside"])
        self._gains, self._waits, self._callers = (Clickable(self._go_to) for _ in range(3))
        self._saving = download(store, "Save patch", "sync.patch", self._patch)
        self._saving.visible = False
        self._text = SourcePane(store, self.studying, css_classes=["fa-text"])
        self.studying.param.watch(self._show_study, "study")
        self.layout = column(
            self._chart, self._player, self._text, column(self._gains, self._waits, self._saving, self._callers)
        )
        self.layout.stylesheets = [*self.layout.stylesheets, sheet("study")]

    def refresh(self, result: Result) -> None:
        trace = result.trace
        self._chart.visible = self._player.visible = trace is not None
        self.gantt.show(result)
        self.axis.fit(self.gantt.length or self.axis.length, (self.store.scene, trace and (trace.block, trace.item)))
        self._retie()
        self.store.jobs.later(self._refresh_the_rest)

    def _refresh_the_rest(self) -> None:
        """Once the Gantt chart is painted."""
        if self._is_open and (result := self.store.result) and not self.store.stale:
            self._legend.object = tables.gantt_legend(result.trace, with_fifos=False) if result.trace else ""
            self._player.reset()
            self.studying.start(result)

    def open(self) -> Any:
        self._stale = True  # its study may have been stopped half-way
        return super().open()

    def close(self) -> None:
        super().close()
        self.studying.stop()

    def _go_to(self, key: str) -> None:
        self.store.line = key
        self._text.come_into_view()

    def _show_study(self, event: Any) -> None:
        study = event.new
        self._gains.object = line_tables.floor_and_waste(study) + line_tables.dearest_lines(study)
        self._callers.object = line_tables.dearest_callers(study)
        self._waits.object = waits.waits(study) + waits.patch(study)
        self._saving.visible = bool(study.patch and study.patch.data)

    def _patch(self) -> bytes:
        study = self.studying.study
        if not (study and study.patch and (study.result.config, study.result.chip) == self.store.setup):
            raise InputError("the patch for these settings is not proved yet")
        return study.patch.data
