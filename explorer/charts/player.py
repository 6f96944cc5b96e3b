"""The chip diagram that goes with a Gantt chart, and shares its cursor."""

import itertools
from typing import Any

from bokeh.events import Tap
from bokeh.models import CustomJS
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from explorer.bundle import asset_text
from explorer.charts.film import EVERY_INSTRUCTION, Film
from explorer.charts.gantt import Gantt
from explorer.charts.time_axis import TimeAxis
from explorer.markup.diagram import diagram

_UNDER_WAY = 0.4  # of the stretch in view: where the cursor starts, since by then the pipeline is full
_IN_A_REPORT = 20_000  # instructions; it cannot load more later
_runs = itertools.count()
_STANDALONE = Markup(
    '<style>{}</style><div class="fa-player"></div><script>{}chipPlayer(document.querySelector(".fa-player")).show({})'
    "</script>"
)


class Scenes:
    """Of the run that the chart has now."""

    def __init__(self, gantt: Gantt, axis: TimeAxis) -> None:
        assert gantt.trace
        self.trace, self._axis, self._film = gantt.trace, axis, Film(gantt.trace)
        self._fixed = {"run": next(_runs), "html": str(diagram(self.trace))}
        self._fixed |= {"cursor": gantt.cursor.id, "range": axis.range.id, "hangs": not self.trace.launch.finished}

    def in_view(self, go_to: float | None = None, most: int = EVERY_INSTRUCTION) -> dict[str, Any]:
        """What `show` in assets/chip.js takes. A run that hangs opens at the freeze."""
        axis, (begin, end), launch = self._axis, self.trace.window, self.trace.launch
        start = (1 - _UNDER_WAY) * max(axis.range.start, 0) + _UNDER_WAY * max(axis.range.end, 0)
        if not launch.finished and axis.window[0] <= end - begin <= axis.window[1]:
            start = min(end - begin + 1e-5, axis.window[1])
        film = self._film.cut(axis.window, [start if go_to is None else go_to], most)
        window = list(map(float, axis.window))
        return self._fixed | film | {"window": window, "start": start, "go_to": go_to}


def standalone(gantt: Gantt, axis: TimeAxis) -> Markup:
    """For a page with no Python, once the axis is fitted."""
    scene = Scenes(gantt, axis).in_view(most=_IN_A_REPORT)
    gantt.cursor.update(location=scene["start"], level="overlay")
    gantt.figure.js_on_event(Tap, CustomJS(code='document.querySelector(".fa-player").seek(cb_obj.x)'))
    return _STANDALONE.format(Markup(asset_text("chip.css")), Markup(asset_text("chip.js")), htmlsafe_json_dumps(scene))
