"""What all views share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import panel as pn

from explorer.charts.chart import Chart
from explorer.state import Store
from sim import Result


class View(ABC):
    """A subclass builds `layout` once, and swaps its data in `refresh`, which only ever gets the current result."""

    follows: ClassVar[tuple[str, ...]] = ("result",)  # the store's parameters
    deferred: ClassVar[bool] = False  # it stands beside the tabs, and lets the open one be painted first
    needs_constants: ClassVar[bool] = False
    layout: Any

    def __init__(self, store: Store) -> None:
        self.store = store
        self._charts: list[Chart] = []
        self._is_open, self._stale = False, True
        follow = (lambda *_: store.jobs.later(self._changed)) if self.deferred else self._changed
        store.param.watch(follow, list(self.follows))
        store.param.watch(self._repaint, "dark")

    @abstractmethod
    def refresh(self, result: Result) -> None: ...

    def open(self) -> Any:
        self._is_open = True
        if self._stale:
            self._changed()
        return self.layout

    def close(self) -> None:
        self._is_open = False

    def pane(self, chart: Chart) -> Any:
        self._charts.append(chart)
        return pn.pane.Bokeh(chart.painted(self.store.theme), sizing_mode="stretch_width", margin=0)

    def _changed(self, *_: object) -> None:
        self._stale = True
        if self._is_open and self.store.result and not self.store.stale:
            self._stale = False
            self.refresh(self.store.result)

    def _repaint(self, *_: object) -> None:
        for chart in self._charts:
            chart.painted(self.store.theme)
