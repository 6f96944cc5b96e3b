"""The buffers, as a map and itemised."""

from explorer.charts.buffer_map import BufferMap
from explorer.markup.tables import buffer_table
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result


class BuffersView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.map, self._table = BufferMap(), html()
        self.layout = column(self.pane(self.map), self._table)

    def refresh(self, result: Result) -> None:
        self.map.show(result)
        self._table.object = buffer_table(result)
