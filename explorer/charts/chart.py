"""What all charts share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from bokeh.core.serialization import AnyRep, Serializer
from bokeh.events import MouseMove
from bokeh.models import (
    BoxZoomTool,
    CDSView,
    ColumnDataSource,
    CustomJS,
    CustomJSFilter,
    FixedTicker,
    HoverTool,
    LinearColorMapper,
    PanTool,
    ResetTool,
    WheelZoomTool,
)
from bokeh.models.annotations.labels import Title
from bokeh.plotting import figure

from explorer.markup.glossary import PATTERN, TERMS
from explorer.palette import DARK, GUIDE, LIGHT, Theme

FONT = "system-ui, sans-serif"
BLANK_TITLE = "…"  # keeps room for one that comes later, which Bokeh would otherwise paint twice
INKED = "inked"  # tags a glyph or an annotation that takes the theme's text colour
WARNING = "warning"  # tags text that takes the theme's warning colour
_SHORT = 1000  # rows
_INKS = ("#000000", "#FFFFFF")
_WARNING_INK = {LIGHT: "#B84D00", DARK: "#FF8A3D"}
# Text on a canvas has no hover of its own, so the chart's element takes the title of what is under the pointer.
_EXPLAIN = (
    f"const terms = {json.dumps(TERMS)}, pattern = new RegExp({json.dumps(PATTERN)}, 'g');"
    + """
    const {origin: plot, sx, sy} = cb_obj, view = cb_context.index.find_one(plot), {bbox, y_scale} = view.frame;
    const away = ([tick]) => Math.abs(y_scale.compute(Number(tick)) - sy);
    const beside = (axis) => [axis.axis_label, [...axis.major_label_overrides].find((tick) => away(tick) < 9)?.[1]];
    const texts = sy < bbox.top ? [plot.title.text] : sy > bbox.bottom ? plot.below.map((axis) => axis.axis_label)
        : sx < bbox.left ? plot.left.flatMap(beside) : [];
    const found = new Set(texts.join(" ").replaceAll("_", " ").match(pattern));
    view.el.title = [...found].map((term) => `${term}: ${terms[term]}`).join("\\n");
"""
)


Extent = tuple[float, float]
Dimensions = Literal["both", "width"]


class Chart:
    """It zooms along `zooms`, unless it brings `tools` of its own other than "tap". `frame` sets its ranges."""

    figure: Any
    zooms: Dimensions = "both"

    def __init__(self, height: int, x_label: str = "", y_label: str = "", title: str = "", **options: Any) -> None:
        options = {"tools": "", "toolbar_location": None, "min_border_right": 16} | options
        self.figure = figure(height=height, sizing_mode="stretch_width", name=type(self).__name__, **options)
        self.figure.title = Title(text=title, text_font=FONT, text_font_size="13px")
        self.figure.toolbar.logo = None
        self.figure.xaxis.axis_label, self.figure.yaxis.axis_label = x_label, y_label
        # Bokeh paints before it has built a changed label, and would leave the old one on show.
        paint_again = CustomJS(code="setTimeout(() => cb_obj.change.emit())")
        for axis in self.figure.axis:
            axis.js_on_change("axis_label", paint_again)
        self.figure.js_on_event(MouseMove, CustomJS(code=_EXPLAIN))
        if options["tools"] in ("", "tap"):
            self._add_zoom(self.zooms)

    def _add_zoom(self, dimensions: Dimensions) -> None:
        """The wheel alone is left to scroll the page. The toolbar shows in the title's line, under the pointer."""
        box = BoxZoomTool(dimensions=dimensions, description="Drag to zoom, or turn the wheel with Ctrl held")
        wheel = WheelZoomTool(dimensions=dimensions, modifiers="ctrl", maintain_focus=False, visible=False)
        for tool in self.figure.tools:
            tool.visible = False
        self.figure.add_tools(box, PanTool(dimensions=dimensions), wheel, ResetTool())
        self.figure.toolbar.update(active_drag=box, active_scroll=wheel, autohide=True)
        self.figure.toolbar_location = "above"

    def frame(self, x: Extent | None = None, y: Extent | None = None) -> None:
        """Show the data's whole extent, from start to end. It bounds the zoom, and Reset returns to it."""
        for scale, extent in ((self.figure.x_range, x), (self.figure.y_range, y)):
            if extent:
                start, end = map(float, extent)
                end = end if end != start else start + 1
                bounds = min(start, end), max(start, end)
                scale.update(bounds=bounds, start=start, end=end, reset_start=start, reset_end=end)

    def painted(self, theme: Theme = LIGHT) -> Any:
        """The figure, in a theme's colours."""
        plot = self.figure
        plot.outline_line_color, plot.title.text_color = theme.rule, theme.ink
        # Bokeh never quite clears the canvas's edge, so a filled border would leave a line in the last theme's colour.
        plot.update(background_fill_color=theme.paper, border_fill_color=None)
        plot.grid.grid_line_color = theme.rule
        for axis in plot.axis:
            axis.update(axis_line_color=theme.rule, major_tick_line_color=theme.rule, minor_tick_line_color=None)
            axis.update(major_label_text_color=theme.ink, major_label_text_font=FONT, axis_label_text_color=theme.ink)
            axis.update(
                axis_label_text_font=FONT, axis_label_text_font_style="normal", axis_label_text_font_size="12px"
            )
        for model in plot.select(tags=[INKED]):
            for name in {"line_color", "text_color", "major_label_text_color"} & model.properties():
                setattr(model, name, theme.ink)
        for model in plot.select(tags=[WARNING]):
            model.text_color = _WARNING_INK[theme]
        return plot

    def add_hover(self, renderer: Any, tooltips: str | list[tuple[str, str]], **options: Any) -> None:
        """Bokeh prints a NaN as it is, without asking a formatter, so a column that is shown must hold none."""
        self.figure.add_tools(HoverTool(renderers=[renderer], tooltips=tooltips, visible=False, **options))

    def add_text(self, source: ColumnDataSource, colour: str | None = None, **options: Any) -> Any:
        """Draws the source's columns x, y and text."""
        options = {"text_font_size": "11px", "text_baseline": "middle", "text_font": {"value": FONT}} | options
        renderer = self.figure.text("x", "y", "text", source=source, **options)
        renderer.glyph.update(**({"text_color": colour} if colour else {"tags": [INKED]}))
        return renderer

    def add_text_on_colours(self, source: ColumnDataSource, **options: Any) -> None:
        """In the column `ink`, from `ink_on`.

        Each ink has a glyph of its own. With a colour for each row, Bokeh reads past the end when rows are removed.
        """
        for ink in _INKS:
            own = CustomJSFilter(code=f"return source.data.ink.map((ink) => ink === '{ink}')")
            self.add_text(source, ink, view=CDSView(filter=own), **options).nonselection_glyph = None


class CodeColours:
    """Colours glyphs by a column of codes 0, 1, 2…, which is far less to send than a colour for each."""

    def __init__(self, column: str, palette: Sequence[str] = (GUIDE,)) -> None:
        self._mapper = LinearColorMapper(palette=list(palette))
        self.spec: Any = {"field": column, "transform": self._mapper}
        self.use(palette)

    def use(self, palette: Sequence[str], first: int = 0) -> None:
        # Each code lies in the middle of its colour's interval. At the edge, rounding would give it its neighbour's.
        self._mapper.update(palette=list(palette), low=first - 0.5, high=first + len(palette) - 0.5)


class _Inline(np.ndarray[Any, Any]):
    """Travels inside its message. Bokeh would give it two WebSocket frames, which costs more than a short array."""

    def to_serializable(self, _: Serializer) -> AnyRep:
        return Serializer(deferred=False).encode(self.view(np.ndarray))


Serializer.register(_Inline, _Inline.to_serializable)


def put_columns(source: ColumnDataSource, columns: Mapping[str, Any]) -> None:
    """For arrays that are sent at each repaint."""
    source.data = {name: each.view(_Inline) if len(each) <= _SHORT else each for name, each in columns.items()}


def empty_source(*columns: str, name: str | None = None) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def clear(*sources: ColumnDataSource) -> None:
    for source in sources:
        if any(len(source.data[column]) for column in source.column_names):
            source.data = {column: [] for column in source.column_names}


def fill(source: ColumnDataSource, rows: Sequence[Mapping[str, Any]]) -> None:
    """For short tables. Long columns go in as arrays."""
    if rows:
        source.data = {column: [row[column] for row in rows] for column in source.column_names}
    else:
        clear(source)


def fill_if_new(source: ColumnDataSource, rows: Sequence[Mapping[str, Any]]) -> None:
    """For plain values that seldom change. Bokeh would send them, and lay their glyphs out, with every repaint."""
    if any(list(source.data[column]) != [row[column] for row in rows] for column in source.column_names):
        fill(source, rows)


def lane_extent(lanes: Sequence[int]) -> Extent:
    """Of an axis that shows only these lanes, the first on top."""
    return max(lanes) + 0.5, min(lanes) - 0.5


def name_ticks(axis: Any, names: Sequence[str]) -> None:
    """Label 0, 1, 2… of a numeric axis, whose rows can then change without a new range."""
    if not isinstance(axis.ticker, FixedTicker):
        axis.ticker = FixedTicker()
    axis.ticker.ticks = list(range(len(names)))
    axis.major_label_overrides = dict(enumerate(name.replace("$$", "$ $") for name in names))  # $$ starts TeX


def ink_on(colour: str) -> str:
    """Black or white, whichever has more contrast by WCAG's formula. That is never below 4.58."""
    channels = (byte / 255 for byte in bytes.fromhex(colour[1:]))
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    black, white = _INKS
    return black if (luminance + 0.05) / 0.05 > 1.05 / (luminance + 0.05) else white
