"""The least that Panel can do for a repaint: one input, and a chart of 600 bars that follows it."""

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource
from bokeh.plotting import figure

BARS = 600


def bars(seed: int) -> dict[str, np.ndarray]:
    begin = np.random.default_rng(seed).random(BARS)
    return {"lane": np.arange(BARS) % 10, "begin": begin, "end": begin + 0.01}


source = ColumnDataSource({**bars(0)}, name="work")
chart = figure(name="Gantt", height=300, sizing_mode="stretch_width")
chart.hbar(y="lane", left="begin", right="end", height=0.8, source=source)
field = pn.widgets.TextInput(label="QK_PRELOAD")
field.param.watch(pn.io.hold()(lambda event: source.update(data=bars(int(event.new)))), "value")
pn.Column(field, pn.pane.HTML('<span class="fa-verdict">ok</span>'), chart, sizing_mode="stretch_width").servable()
