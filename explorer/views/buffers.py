"""The buffers: as a map, over time, and itemised."""

from explorer.charts.buffer_map import BufferMap
from explorer.charts.slot_lives import SlotLives
from explorer.charts.time_axis import TimeAxis
from explorer.markup.tables import buffer_table, lives_legend
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result


class BuffersView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.axis = TimeAxis()
        self.map, self.lives, self._table = BufferMap(), SlotLives(self.axis), html()
        self.axis.follow(self.lives)
        self.layout = column(self.pane(self.map), self.pane(self.lives), self._table)

    def refresh(self, result: Result) -> None:
        self.map.show(result)
        self.lives.show(result.trace)
        self.axis.fit(self.lives.length or 1, (self.store.scene, result.trace and result.trace.block))
        self._table.object = lives_legend(self.lives.legend) + buffer_table(result)
