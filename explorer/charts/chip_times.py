"""One configuration's time on several chips."""

from collections.abc import Sequence

from bokeh.models import Range1d

from explorer.charts.chart import Chart, empty_source, fill, name_ticks
from explorer.markup.elements import evidence_words
from explorer.palette import VERDICTS
from sim import Result


class ChipTimes(Chart):
    zooms = "width"

    def __init__(self) -> None:
        super().__init__(
            240,
            "time (µs)",
            title="This configuration on each chip",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=1, end=0),
        )
        self.figure.ygrid.visible = False
        self.source = empty_source("x", "y", "colour", "text", name="chips")
        self.figure.hbar("y", 0.6, "x", source=self.source, color="colour")
        self.add_text(self.source, x_offset=6)

    def show(self, names: Sequence[str], results: Sequence[Result]) -> None:
        """`results` are those of the named chips, or none while they are on their way."""
        rows = []
        for y, result in enumerate(results):
            said = [f"{result.time_us:.1f} µs, {evidence_words(result.evidence)}"] if result.time_us else []
            text = ", ".join(said + [result.verdict] * (result.verdict != "ok"))
            rows.append({"x": result.time_us or 0, "y": y, "colour": VERDICTS[result.verdict], "text": text})
        fill(self.source, rows)
        name_ticks(self.figure.yaxis[0], names)
        longest = max((result.time_us or 1 for result in results), default=1)
        self.frame((0, 1.3 * longest), (max(len(names), 1) - 0.5, -0.5))
