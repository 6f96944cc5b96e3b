"""One block's pipeline: the Gantt chart and its strips, with a cursor and an inspector."""

import numpy as np
import panel as pn
from bokeh.events import Tap

from explorer.charts.chart import clear
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.charts.tracks import FifoTrack, TrafficTrack
from explorer.markup import tables
from explorer.markup.elements import note
from explorer.markup.inspector import inspection
from explorer.state import Store
from explorer.views.cursor import Cursor
from explorer.views.view import View
from explorer.views.widgets import column, control, html, on_edit, row, switch
from sim import Result

_REACH = 0.003  # of the visible stretch: how near a click must be to a thin bar


class TimelineView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis = TimeAxis()
        self.gantt, self.fifos, self.traffic = Gantt(self.axis), FifoTrack(self.axis), TrafficTrack(self.axis)
        self.gantt.figure.xaxis.visible = False
        for chart in (self.gantt, self.fifos, self.traffic):
            self.axis.follow(chart)
        self.gantt.figure.on_event(Tap, self._tapped)
        self.cursor = Cursor(self.gantt, self.axis)
        self._legend, self._nothing = html(), html(visible=False)
        self._inspector = html(
            styles={"position": "sticky", "bottom": "0", "z-index": "5"}
        )  # in sight on a small screen
        self._block = control(pn.widgets.IntInput, label="Block", start=0, width=110)
        self._set_block = on_edit(self._block, lambda block: store.load(block=block))
        self._critical = switch("Critical path")
        on_edit(self._critical, self._highlight)
        self._charts_column = column(
            row(self._legend, self._critical, self._block, css_classes=["fa-centred"]),
            *map(self.pane, (self.gantt, self.fifos, self.traffic)),
            html(
                tables.traffic_legend() + note("Click a bar to inspect it. Scroll to zoom in to single instructions.")
            ),
            self._inspector,
            self.cursor.layout,
        )
        self.layout = column(self._nothing, self._charts_column)

    def refresh(self, result: Result) -> None:
        trace = result.trace
        self._nothing.param.update(
            visible=trace is None, object=note("A rejected kernel has no timeline. See Buffers.")
        )
        self._charts_column.visible = trace is not None
        self.gantt.show(result)
        self.fifos.show(trace)
        self.traffic.show(trace)
        self.gantt.highlight_critical_path(bool(self._critical.value))
        self.axis.fit(self.gantt.length or self.axis.length)
        self.cursor.reset()
        if trace:
            self._legend.object = tables.gantt_legend(trace)
            self._inspector.object = ""
            self._set_block(trace.block)
            self._block.label = f"Block (0–{trace.program.blocks - 1})"

    def _highlight(self, ticked: list[str]) -> None:
        self.gantt.highlight_critical_path(bool(ticked))
        self.axis.redraw()

    def _tapped(self, event: Tap) -> None:
        trace = self.gantt.trace
        if trace is None or event.x is None or event.y is None:
            return
        self.cursor.move(event.x)
        work, time = trace.work.where(trace.work.lane == round(event.y)), trace.window[0] + event.x
        distance = np.maximum(work.begin - time, time - work.end)
        if len(work) and distance.min() <= _REACH * (self.axis.range.end - self.axis.range.start):
            self._inspector.object = inspection(trace, int(work.row[distance.argmin()]))
            self.gantt.follow_tile(int(work.tile[distance.argmin()]))
        else:
            self._inspector.object = ""
            clear(self.gantt.arrows)
