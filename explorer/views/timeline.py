"""One block's pipeline: the Gantt chart, the chip diagram that plays it, its strips and an inspector."""

from collections.abc import Sequence

import numpy as np
from bokeh.events import Tap

from explorer.charts.chart import clear
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.charts.tracks import FifoTrack, TrafficTrack
from explorer.markup import tables
from explorer.markup.elements import note
from explorer.markup.inspector import frames_of, gap_inspection, inspection
from explorer.sources import Sources
from explorer.state import Store
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.player import Player
from explorer.views.view import View
from explorer.views.widgets import column, html, on_edit, row, switch
from sim import Result
from sim.analysis.stalls import gap_at
from sim.checker.findings import Finding
from sim.engine.trace import Trace
from sim.lang.config import Constant

_REACH = 0.002  # of the visible stretch: how near a click must be to a thin bar
_MOST_STEPS = 4096


class TimelineView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis = TimeAxis()
        self.gantt = Gantt(self.axis, 210, x_label=TIME_LABEL)
        self.gantt.figure.title.visible = False  # even an empty one is measured at each paint
        self.fifos, self.traffic = FifoTrack(self.axis), TrafficTrack(self.axis)
        for chart in (self.gantt, self.fifos, self.traffic):
            self.axis.follow(chart)
        self.gantt.figure.on_event(Tap, self._tapped)
        self._findings: Sequence[Finding] = ()
        self.player = Player(self.gantt, self.axis)
        self._legend, self._nothing = html(), html(note("A rejected kernel has no timeline."))
        self.inspector = Clickable(self._leave_inspector, sizing_mode=None, width=360, visible=False)
        self._block = Field("Block", self._choose_block, width=110, margin=(0, 6))
        self._item = Field("Item", self._choose_item, placeholder="all", width=110, margin=(0, 6), visible=False)
        self._critical = switch("Critical path")
        on_edit(self._critical, self._highlight)
        hint = note("Click a bar, thick or thin, to inspect it. Scroll to zoom in to single instructions.")
        self._charts_column = column(
            row(self._legend, self._critical, self._block, self._item, css_classes=["fa-centred"]),
            row(self.pane(self.gantt), self.inspector),
            self.player,
            *map(self.pane, (self.fifos, self.traffic)),
            html(tables.traffic_legend() + hint),
        )
        self._nothing.visible = False
        self.layout = column(self._nothing, self._charts_column)

    def refresh(self, result: Result) -> None:
        """The Gantt chart goes to the browser alone, and the rest once it is painted."""
        trace, self._findings = result.trace, result.findings
        self._nothing.visible, self._charts_column.visible = trace is None, trace is not None
        self.inspector.visible = False
        self.gantt.show(result)
        self.gantt.highlight_critical_path(bool(self._critical.value))
        scene = self.store.scene, trace and (trace.block, trace.item)
        self.axis.fit(self.gantt.length or self.axis.length, scene, only=self.gantt.redraw)
        self.store.jobs.later(self._refresh_the_rest)

    def _refresh_the_rest(self) -> None:
        if self.store.stale:
            return
        trace = self.gantt.trace
        for track in (self.fifos, self.traffic):
            track.show(trace)
            track.redraw(self.axis.window)
        self.player.reset()
        if trace:
            blocks = trace.program.blocks
            for chart in (self.gantt, self.fifos, self.traffic):
                chart.figure.xaxis.axis_label = self.gantt.time_label
            self._legend.object = tables.gantt_legend(trace)
            ladder = [*range(0, blocks - 1, -(-blocks // _MOST_STEPS)), blocks - 1]
            self._block.visible = trace.program.cut_at is None
            self._block.put(trace.block, label=f"Block (0–{blocks - 1})", ladder=ladder)
            self._item.visible = (count := _item_count(trace)) > 0
            if count:
                ladder = [*range(0, count - 1, -(-count // _MOST_STEPS)), count - 1]
                self._item.put("" if trace.item is None else trace.item, label=f"Item (0–{count - 1})", ladder=ladder)

    def _choose_block(self, text: str) -> None:
        if trace := self.gantt.trace:
            allowed = Constant(0, "", "", "", minimum=0, maximum=trace.program.blocks - 1)
            self.store.load(block=allowed.number("block", text))

    def _choose_item(self, text: str) -> None:
        if trace := self.gantt.trace:
            allowed = Constant(0, "", "", "", minimum=0, maximum=_item_count(trace) - 1)
            item = None if text.strip().lower() in ("", "all") else allowed.number("item", text)
            self.store.load(block=trace.block, item=item)

    def _highlight(self, ticked: list[str]) -> None:
        self.gantt.highlight_critical_path(bool(ticked))
        self.gantt.redraw(self.axis.window)

    def _tapped(self, event: Tap) -> None:
        trace = self.gantt.trace
        if trace is None or event.x is None or event.y is None:
            return
        lane, time = round(event.y), trace.window[0] + event.x
        work, gap = trace.work.where(trace.work.lane == lane), gap_at(trace, lane, time)
        distance = np.maximum(work.begin - time, time - work.end)
        reach = _REACH * (self.axis.range.end - self.axis.range.start)
        nearest = work.where(np.argsort(distance)[:1])
        if len(nearest) and distance.min() <= (reach if nearest.end[0] - nearest.begin[0] < reach else 0):
            self._inspect(inspection(trace, int(nearest.row[0]), self._findings))
            self.gantt.follow_tile(int(nearest.tile[0]))
        else:
            self._inspect(gap_inspection(trace, gap) if len(gap) else "")

    def _leave_inspector(self, key: str) -> None:
        """A key that is a number is the row whose line to show."""
        result = self.store.result
        if key.isdecimal() and result and result.trace:
            self.store.param.update(line=Sources(result).key(frames_of(result.trace, int(key))[0]), tab="Source")
        else:
            self._inspect("")

    def _inspect(self, content: str) -> None:
        clear(self.gantt.arrows)
        self.inspector.object, self.inspector.visible = content, bool(content)


def _item_count(trace: Trace) -> int:
    return int((trace.items.block == trace.block).sum()) if trace.items else 0
