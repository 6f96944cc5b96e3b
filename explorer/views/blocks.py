"""The whole chip: which block runs where and when."""

from bokeh.events import Tap

from explorer.charts.overview import OVERVIEW_LEGEND, Overview
from explorer.charts.tile_map import TileMap
from explorer.markup.elements import legend, note
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result


class BlocksView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.overview, self.tiles, self._legend = Overview(), TileMap(), html()
        self.overview.figure.on_event(Tap, self._tapped)
        self.layout = column(self._legend, self.pane(self.overview), self.pane(self.tiles))

    def refresh(self, result: Result) -> None:
        self.overview.show(result.trace)
        self.tiles.show(result)
        self.overview.figure.visible = result.trace is not None
        hint = (
            legend(OVERVIEW_LEGEND, "Click a block to open it")
            if result.trace
            else note("A rejected kernel has no blocks.")
        )
        self._legend.object = hint

    def _tapped(self, event: Tap) -> None:
        block = None if event.x is None or event.y is None else self.overview.block_at(event.x, event.y)
        if block is not None:
            self.store.load(block=block)
            self.store.tab = "Timeline"
