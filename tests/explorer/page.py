"""The whole page with no browser, where every job runs at once. Things are found by label, wherever they stand."""

import asyncio
import base64
import html
import re

import panel as pn
from bokeh.models import ColumnDataSource

from explorer import Explorer
from explorer.dashboard import TITLES
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.upload import FilePicker


def words(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


class Page:
    """`view` is a name that a link's `tab` takes. Only what is visible can be found."""

    def __init__(self, config, view="timeline", chip=None):
        explorer = Explorer(config, chip=chip)
        self.store = explorer.store
        self.show(view)
        self.layout = explorer.__panel__()

    def show(self, view):
        self.store.tab = TITLES[view]
        return self

    def parts(self, kind):
        def within(part):
            if part.visible:
                yield part
                for child in getattr(part, "objects", ()):
                    yield from within(child)

        return [part for part in within(self.layout) if isinstance(part, kind)]

    @property
    def markup(self):
        return "\n".join(str(part.object) for part in self.parts((pn.pane.HTML, Clickable)))

    @property
    def text(self):
        return words(self.markup)

    def styled(self, css_class):
        """The text of each element of a class."""
        found = re.findall(rf'<(\w+) class="(?:[^"]* )?{css_class}(?: [^"]*)?">(.*?)</\1>', self.markup, re.S)
        return [words(content) for _, content in found]

    @property
    def verdict(self):
        return next(iter(self.styled("fa-verdict")), None)

    def table(self, title):
        """The rows of the table that has such a column, each by its columns' titles."""
        for table in re.findall("<table.*?</table>", self.markup, re.S):
            titles, *rows = (
                [words(cell) for cell in re.findall("<t[dh].*?</t[dh]>", row, re.S)]
                for row in re.findall("<tr.*?</tr>", table, re.S)
            )
            if title in titles:
                return [dict(zip(titles, row, strict=True)) for row in rows]
        return []

    def widget(self, label):
        """None if there is none."""
        found = [each for each in self.parts((pn.widgets.Widget, Field, FilePicker)) if _label(each) == label]
        assert len(found) <= 1, f"{len(found)} widgets are labelled {label!r}"
        return found[0] if found else None

    def enter(self, label, value):
        widget = self.widget(label)
        if isinstance(widget, Field):
            widget.enter(str(value))
        elif isinstance(widget, pn.widgets.CheckBoxGroup):
            widget.value = [label] * value
        else:
            assert value in getattr(widget, "values", [value])
            widget.value = value

    def click(self, label):
        """A button by its label or the bold part of it, or a row by the text of one of its cells."""
        if button := self.widget(label):
            assert not button.disabled
            button.clicks += 1
            return
        ((part, key),) = (
            (part, html.unescape(key))
            for part in self.parts(Clickable)
            for _, key, content in re.findall(r'<(button|tr) [^>]*data-key="(.*?)".*?>(.*?)</\1>', part.object, re.S)
            if label in map(words, re.split("</td>|</b>", content))
        )
        part.clicked = {"key": key, "at": object()}

    def upload(self, label, files):
        """Returns the picker's refusal, if any."""
        picker, data = self.widget(label), [each.encode() if isinstance(each, str) else each for each in files.values()]
        contents = [[name, base64.b64encode(each).decode()] for name, each in zip(files, data, strict=True)]
        picker.picked = {"size": sum(map(len, data)), "contents": contents, "at": object()}
        return picker.refusal["cause"]

    def save(self, label):
        """The file's text, or None if it is refused."""
        file = asyncio.run(self.widget(label).callback())
        return file and file.getvalue().decode()

    def charts(self, name):
        return [pane.object for pane in self.parts(pn.pane.Bokeh) if pane.object.visible and pane.object.name == name]

    def sources(self, name):
        figures = (pane.object for pane in self.parts(pn.pane.Bokeh) if pane.object.visible)
        return [source for figure in figures for source in figure.select({"type": ColumnDataSource, "name": name})]

    def data(self, name):
        (source,) = self.sources(name)
        return source.data

    def tap(self, name, *indices):
        (source,) = self.sources(name)
        source.selected.indices = list(indices)


def _label(widget):
    if isinstance(widget, Field):
        return widget.shown["label"]
    if isinstance(widget, FilePicker):
        return widget.caption.rpartition(" (up to")[0]
    return widget.options[0] if isinstance(widget, pn.widgets.CheckBoxGroup) else widget.label
