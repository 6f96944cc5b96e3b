"""The views, grouped by the question that they answer, and the bar that opens them."""

from typing import Any, ClassVar, NamedTuple

from markupsafe import Markup

from explorer.markup.elements import join, note
from explorer.state import BEFORE_DIMMING, Store
from explorer.updates import updating
from explorer.views.accuracy import AccuracyView
from explorer.views.blocks import BlocksView
from explorer.views.board import BoardView
from explorer.views.buffers import BuffersView
from explorer.views.chips import ChipsView
from explorer.views.clickable import Clickable
from explorer.views.compare import CompareView
from explorer.views.files import FilesView
from explorer.views.numerics import NumericsView
from explorer.views.search import SearchView
from explorer.views.sizing import SizingView
from explorer.views.source import SourceView
from explorer.views.stalls import StallsView
from explorer.views.timeline import TimelineView
from explorer.views.view import View
from explorer.views.widgets import column, html, sheet


class Entry(NamedTuple):
    name: str  # in a link, and for `Explorer.view`
    title: str  # on the page, and in `Store.tab`
    kind: type[View]
    purpose: str


QUESTIONS = {
    "What happens": (
        Entry("timeline", "Timeline", TimelineView, "One block on the chip, pipe by pipe"),
        Entry("source", "Source", SourceView, "What each line of the kernel costs"),
        Entry("blocks", "Blocks", BlocksView, "Which group runs which block, and when"),
    ),
    "Why": (
        Entry("stalls", "Stalls", StallsView, "Where the time goes, and what limits it"),
        Entry("buffers", "Buffers", BuffersView, "What fills each memory, and for how long"),
    ),
    "Is it right": (
        Entry("numerics", "Numerics", NumericsView, "The kernel's output against a reference"),
        Entry("accuracy", "Model accuracy", AccuracyView, "Our predictions against published timings"),
    ),
    "What is better": (
        Entry("search", "Search", SearchView, "Tune the constants, or map two of them"),
        Entry("compare", "Compare", CompareView, "This run against a pinned baseline"),
    ),
    "My set-up": (
        Entry("lengths", "Size a model", SizingView, "From a model's config.json to its time at each length"),
        Entry("chips", "Chips", ChipsView, "Try other chips, or edit one"),
        Entry("board", "Your board", BoardView, "Fit the chip to your own timings"),
        Entry("files", "Files", FilesView, "Save and load configurations, reports and listings"),
    ),
}
TABS = {entry.title: entry.kind for entries in QUESTIONS.values() for entry in entries}
TITLES = {entry.name: entry.title for entries in QUESTIONS.values() for entry in entries}


class QuestionBar(Clickable):
    """Drawing it again would drop the keyboard's focus, which goes to the open view's tab."""

    _scripts: ClassVar[dict[str, Any]] = Clickable._scripts | {
        "markup": """
            const focused = box.matches(":focus-within");
            box.innerHTML = data.markup.html;
            if (focused) box.querySelector("[aria-selected=true]").focus({preventScroll: true});
        """
    }


class Navigation:
    """A view is built when it is first opened. Only the open one is on the page and follows the store."""

    def __init__(self, store: Store) -> None:
        self._store, self._views = store, dict[str, View]()
        self._last = {question: entries[0].title for question, entries in QUESTIONS.items()}
        self._bar = QuestionBar(
            lambda title: store.param.update(tab=title),
            margin=(0, 6, 3, 6),
            stylesheets=[sheet("frame")],
            css_classes=["fa-navigation"],
        )
        self._stage = column(css_classes=["fa-stage"])
        self.parts = self._bar, self._stage
        store.param.watch(self._dim_soon, ["stale", "reloading"])
        store.param.watch(self._switch, "tab")
        store.param.watch(self._follow_kernel, "setup")
        self._switch()

    @updating()
    def _switch(self, *_: object) -> None:
        for view in self._views.values():
            view.close()
        title = self._store.tab
        asked = next(question for question, entries in QUESTIONS.items() if title in (each.title for each in entries))
        self._last[asked] = title
        self._bar.object = _bar(asked, self._last)
        self._show(title)

    def _show(self, title: str) -> None:
        if TABS[title].needs_constants and not self._store.setup.config.constants():
            why = f"“{title}” does not apply, since this program has no constants. Pick a kernel."
            self._stage.objects = [html(note(why))]
        elif view := self._views.get(title):
            # Back on the page before it catches up. The browser may still hold its ranges, and if it gets one
            # whole, it clamps the new ends to the old bounds.
            self._stage.objects = [view.layout]
            view.open()
        else:
            self._views[title] = view = TABS[title](self._store)
            self._stage.objects = [view.open()]

    def _follow_kernel(self, event: Any) -> None:
        had, has = (bool(setup.config.constants()) for setup in (event.old, event.new))
        if TABS[self._store.tab].needs_constants and had != has:
            self._switch()

    def _dim_soon(self, *_: object) -> None:
        if self._store.is_waiting:
            self._store.jobs.later(self._dim, BEFORE_DIMMING)
        else:
            self._dim()

    def _dim(self) -> None:
        # Bokeh keeps a style that is merely left out.
        self._stage.styles = {"opacity": "0.45" if self._store.is_waiting and self._store.result else "1"}


def _bar(asked: str, last: dict[str, str]) -> Markup:
    """A question leads to the view last open under it. Its views stand beside the questions, or drop down on hover."""
    item = Markup('<button role="menuitem" class="fa-item" data-key="{0.title}"><b>{0.title}</b> {0.purpose}</button>')
    question = Markup(
        '<div class="fa-group"><button class="fa-question" aria-current="{}" data-key="{}">{}</button>{}</div>'
    )
    menus = {
        name: Markup('<div class="fa-menu" role="menu">{}</div>').format(join(map(item.format, entries)))
        for name, entries in QUESTIONS.items()
        if name != asked
    }
    tab = Markup(
        '<button role="tab" class="fa-tab" aria-selected="{1}" data-key="{0.title}" title="{0.purpose}">'
        "{0.title}</button>"
    )
    return Markup('<nav>{}<div class="fa-tabs" role="tablist">{}</div></nav>').format(
        join(question.format(str(name == asked).lower(), last[name], name, menus.get(name, "")) for name in QUESTIONS),
        join(tab.format(entry, str(entry.title == last[asked]).lower()) for entry in QUESTIONS[asked]),
    )
