"""The whole chip: which block or item runs where and when."""

from bokeh.events import RangesUpdate, Tap

from explorer.charts.items import ITEMS_HINT, ItemMap
from explorer.charts.overview import Overview
from explorer.charts.tile_map import TileMap
from explorer.markup.elements import legend, note
from explorer.state import Store
from explorer.updates import updating
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result

_BLOCKS_HINT = "Each bar is a block: one run of the kernel's code, on the cores of its row. Click one to open it."


class BlocksView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.overview, self.items, self.tiles, self._legend = Overview(), ItemMap(), TileMap(), html()
        self.overview.figure.on_event(Tap, self._tapped)
        self.items.figure.on_event(Tap, self._tapped)
        self.items.figure.on_event(RangesUpdate, self._zoomed)
        self.items.figure.visible = False
        self.layout = column(self._legend, *map(self.pane, (self.overview, self.items, self.tiles)))

    def refresh(self, result: Result) -> None:
        has_items = bool(result.trace and result.trace.items)
        self.overview.show(None if has_items else result.trace)
        self.items.show(result.trace)
        self.tiles.show(result)
        self.overview.figure.visible = result.trace is not None and not has_items
        if has_items:
            sampled = " There are too many to draw, so they are sampled until you zoom in." * self.items.is_sampled
            self._legend.object = note(f"{ITEMS_HINT} Click one to open it.{sampled}")
        elif result.trace:
            self._legend.object = note(_BLOCKS_HINT) + legend(self.overview.legend)
        else:
            self._legend.object = note("A rejected kernel has no blocks.")

    def _zoomed(self, event: RangesUpdate) -> None:
        if event.x0 is not None and event.x1 is not None and event.x0 < event.x1:
            with updating():
                self.items.redraw((event.x0, event.x1))

    def _tapped(self, event: Tap) -> None:
        if event.x is None or event.y is None:
            return
        block, item = self.items.item_at(event.x, event.y) or (self.overview.block_at(event.x, event.y), None)
        if block is not None:
            self.store.load(block=block, item=item)
            self.store.tab = "Timeline"
