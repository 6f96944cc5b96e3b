"""The time cursor, and the diagram of the core group that it drives."""

from typing import Any

import numpy as np
import panel as pn

from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.markup.diagram import Diagram
from explorer.updates import updating
from explorer.views.widgets import button, column, control, html, on_edit, row

_FRAME_MS, _FRAMES_ACROSS = 200, 100
_JUST_AFTER = 1e-6  # µs, so that a step lands inside the instruction that starts there


class Cursor:
    def __init__(self, gantt: Gantt, axis: TimeAxis) -> None:
        self._gantt, self._axis = gantt, axis
        self._diagram: Diagram | None = None
        self._player: Any = None
        self.time = 0.0
        self._slider = control(
            pn.widgets.FloatSlider, label="Cursor (µs)", step=0.001, format="0.000", sizing_mode="stretch_width"
        )
        self._set_slider = on_edit(self._slider, self.move)
        self._play = button("Play", self._toggle, width=70)
        steps = button("Step back", lambda: self.step(-1)), button("Step", lambda: self.step(1))
        self.picture = html()
        self.layout = column(row(self._play, *steps, self._slider, css_classes=["fa-centred"]), self.picture)

    def reset(self) -> None:
        """For a new run."""
        self._stop()
        trace = self._gantt.trace
        self._diagram = Diagram(trace) if trace else None
        self._slider.end = self._axis.length
        self.move(self.time if 0 < self.time < self._axis.length else 0.4 * self._axis.length)

    def move(self, time: float) -> None:
        self.time = self._gantt.cursor.location = min(max(time, 0), self._axis.length)
        self._set_slider(self.time)
        self.picture.object = self._diagram.at(self.time) if self._diagram else ""

    def step(self, direction: int) -> None:
        """To the next or the previous start of an instruction."""
        if trace := self._gantt.trace:
            starts = trace.work.begin - trace.window[0] + _JUST_AFTER
            ahead = starts[direction * (starts - self.time) > _JUST_AFTER / 2]
            if len(ahead):
                self.move(float(ahead[np.abs(ahead - self.time).argmin()]))

    def _toggle(self) -> None:
        if self._player:
            self._stop()
            return
        visible = self._axis.range
        if not visible.start <= self.time < min(visible.end, self._axis.length):
            self.move(visible.start)
        self._play.label, self._player = "Pause", pn.state.add_periodic_callback(self._advance, _FRAME_MS)

    @updating()
    def _advance(self) -> None:
        visible = self._axis.range
        self.move(self.time + (visible.end - visible.start) / _FRAMES_ACROSS)
        if self.time >= min(visible.end, self._axis.length):
            self._stop()

    def _stop(self) -> None:
        if self._player:
            self._player.stop()
        self._play.label, self._player = "Play", None
