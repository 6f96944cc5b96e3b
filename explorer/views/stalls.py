"""Where the time goes, and how near the run comes to the chip's limits."""

from explorer.charts.breakdown import Breakdown
from explorer.charts.roofline import RooflineChart
from explorer.markup.elements import legend, note
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result


class StallsView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.breakdown, self.roofline, self._legend = Breakdown(), RooflineChart(), html()
        self._shown = column(self.pane(self.breakdown), self.pane(self.roofline))
        self.layout = column(self._legend, self._shown)

    def refresh(self, result: Result) -> None:
        self.breakdown.show(result)
        self.roofline.show(result)
        self._shown.visible = result.pipes is not None
        self._legend.object = (
            legend(self.breakdown.legend) if result.pipes else note("Only a run that finishes has these.")
        )
