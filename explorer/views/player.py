"""The chip diagram under a Gantt chart, with the controls that play it. The browser does the playing."""

from typing import Any, ClassVar

import param
from bokeh.events import Tap

from explorer.bundle import asset_text
from explorer.charts.detail import Window
from explorer.charts.gantt import Gantt
from explorer.charts.player import Scenes
from explorer.charts.time_axis import TimeAxis
from explorer.updates import updating
from explorer.views.widgets import Scripted, sheet


class Player(Scripted):
    """It follows the chart's zoom and clicks. Call `reset` when the chart has a new run and is painted."""

    scene: Any = param.Dict(default={})

    _template = '<div id="box" class="fa-player"></div>'
    _scripts: ClassVar[dict[str, Any]] = {
        "render": asset_text("chip.js") + "chipPlayer(box); self.scene();",
        "scene": "box.show(data.scene)",
    }

    def __init__(self, gantt: Gantt, axis: TimeAxis, **params: Any) -> None:
        sheets = [sheet("content"), sheet("chip")]
        super().__init__(**{"sizing_mode": "stretch_width", "margin": (2, 6), "stylesheets": sheets} | params)
        self._gantt, self._axis = gantt, axis
        self._scenes: Scenes | None = None
        gantt.cursor.level = "overlay"  # so that it moves without a repaint of the bars
        gantt.figure.on_event(Tap, self._tapped)
        axis.join(self._zoomed)

    def reset(self) -> None:
        self._scenes = Scenes(self._gantt, self._axis) if self._gantt.trace else None
        self.scene = self._scenes.in_view() if self._scenes else {}

    def _zoomed(self, _: Window) -> None:
        self._send()

    def _tapped(self, event: Tap) -> None:
        if event.x is not None:
            updating()(self._send)(event.x)

    def _send(self, go_to: float | None = None) -> None:
        if self._scenes and self._scenes.trace is self._gantt.trace:
            self.scene = self._scenes.in_view(go_to)
