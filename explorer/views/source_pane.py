"""The parts of the Source view. Each follows the store and a `Studying`, so a layout may place them anywhere."""

from collections.abc import Callable
from typing import Any, ClassVar

import param
from bokeh.events import Tap

from explorer.bundle import asset_text
from explorer.charts.gantt import Gantt
from explorer.charts.line_bars import LineBars
from explorer.charts.time_axis import TimeAxis
from explorer.markup.source import WHOLE_FILE, source_pane
from explorer.state import Store
from explorer.updates import updating
from explorer.views.studying import Studying
from explorer.views.widgets import Scripted, sheet


class SourcePane(Scripted):
    """The text, with its margin. It shows the store's `line`, and a click sets that."""

    # Panel would strip the attributes from a plain string.
    markup: Any = param.Dict(default={"html": ""})
    chosen: Any = param.Dict(default={"key": ""})
    picked: Any = param.Dict(default={})
    summons: Any = param.Integer()

    _template = '<div id="box" class="fa-source"></div>'
    _scripts: ClassVar[dict[str, Any]] = {
        "render": asset_text("source.js")
        + "sourcePane(box, (key) => data.picked = {key, at: performance.now()}); self.markup(); self.chosen();",
        "markup": "box.fill(data.markup.html)",
        "chosen": "box.choose(data.chosen.key)",
        "summons": "box.scrollIntoView({block: 'nearest'})",
    }

    def __init__(self, store: Store, studying: Studying, **params: Any) -> None:
        sheets = [sheet("content"), sheet("source")]
        super().__init__(**{"sizing_mode": "stretch_width", "margin": (2, 6), "stylesheets": sheets} | params)
        self._store, self._studying = store, studying
        studying.param.watch(self._fill, "study")
        store.param.watch(self._follow, "line")
        self.param.watch(updating()(lambda event: store.param.update(line=str(event.new["key"]))), "picked")
        self._fill()
        self._follow()

    def come_into_view(self) -> None:
        self.summons += 1

    def _fill(self, *_: object) -> None:
        if study := self._studying.study:
            self.markup = {"html": str(source_pane(study, self._store.line))}

    def _follow(self, *_: object) -> None:
        study, key = self._studying.study, self._store.line
        if study and study.sources.has(key) and len(study.sources.file_of(key).lines) > WHOLE_FILE:
            self._fill()
        self.chosen = {"key": key}


def tie_to_source(gantt: Gantt, axis: TimeAxis, store: Store, studying: Studying) -> Callable[[], None]:
    """A click on a bar sets the store's `line`, whose bars are lit. Call the result when the chart has a new run."""
    bars = LineBars(gantt, axis)

    def follow() -> None:
        study = studying.study
        bars.show(study.sources if study and study.result.trace is gantt.trace else None)
        bars.light(store.line)

    @updating()
    def tapped(event: Tap) -> None:
        if event.x is not None and event.y is not None:
            store.line = bars.line_at(round(event.y), event.x)

    def follow_text(event: Any) -> None:
        if event.old is None or event.old.sources is not event.new.sources:
            follow()

    studying.param.watch(follow_text, "study")
    store.param.watch(lambda _: bars.light(store.line), "line")
    gantt.figure.on_event(Tap, tapped)
    return follow
