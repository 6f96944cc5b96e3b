"""Arranges the views, for the server and for notebooks."""

import functools
import sys
from typing import Any

import panel as pn

from explorer.examples import DEFAULT_KERNEL
from explorer.kernel_file import KernelFile
from explorer.links import Setup
from explorer.markup.elements import note
from explorer.state import BEFORE_DIMMING, Store
from explorer.updates import ignore_closed_tabs, notebook_outputs, send_stranded_messages, updating
from explorer.views.accuracy import AccuracyView
from explorer.views.blocks import BlocksView
from explorer.views.board import BoardView
from explorer.views.buffers import BuffersView
from explorer.views.chips import ChipsView
from explorer.views.compare import CompareView
from explorer.views.files import FilesView
from explorer.views.header import Header
from explorer.views.numerics import NumericsView
from explorer.views.search import SearchView
from explorer.views.sidebar import Sidebar
from explorer.views.source import SourceView
from explorer.views.stalls import StallsView
from explorer.views.summary import SummaryView
from explorer.views.timeline import TimelineView
from explorer.views.view import View
from explorer.views.widgets import apply_theme, column, control, html, row
from explorer.views.window import Window
from sim import InputError, Result
from sim.answers.run import ChipLike, Subject, setup_of
from sim.support.errors import suggestion

TABS: dict[str, type[View]] = {
    "Timeline": TimelineView,
    "Source": SourceView,
    "Stalls": StallsView,
    "Blocks": BlocksView,
    "Buffers": BuffersView,
    "Numerics": NumericsView,
    "Compare": CompareView,
    "Search": SearchView,
    "Chips": ChipsView,
    "Your board": BoardView,
    "Model accuracy": AccuracyView,
    "Files": FilesView,
}
TITLES = {title.lower().split()[-1]: title for title in TABS}  # by the name in a link
_VIEWS = {name: TABS[title] for name, title in TITLES.items()} | {"summary": SummaryView, "constants": Sidebar}


class Explorer(pn.viewable.Viewer):
    """The dashboard: `Explorer(s0=1024, s1=8192)` as a cell's last line, or `.servable()`.

    The keywords are constants of `config`'s kernel, which is attention by default. `config` may be a listing, which
    brings its own chip.
    """

    def __init__(
        self, config: Subject | None = None, *, chip: ChipLike | None = None, dark: bool = False, **constants: Any
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        base, chip = setup_of(config or DEFAULT_KERNEL(), chip)
        start = Setup(base.replace(constants), chip)
        start.check_size()
        self.store = Store(start, dark=dark, tab=next(iter(TABS)))
        self._window: Window | None = None
        if self.store.jobs.document:
            self._open_link()
        else:
            _prepare_notebook()
            self.store.load()

    @property
    def result(self) -> Result | None:
        """Of the configuration on show. On a server it is None until the first run has finished."""
        return self.store.result

    def _following(self, file: KernelFile) -> "Explorer":
        stop = file.tell(self.store)
        pn.state.on_session_destroyed(lambda _: stop())
        return self

    def view(self, name: str) -> pn.viewable.Viewable:
        """One view alone, live with this explorer: 'timeline', 'buffers', 'summary', 'constants'…"""
        if name.lower() not in _VIEWS:
            raise InputError(f"there is no view {name!r}; choose from {', '.join(_VIEWS)}.{suggestion(name, _VIEWS)}")
        return self._shown(column(_VIEWS[name.lower()](self.store).open()))

    def __panel__(self) -> pn.viewable.Viewable:
        store, served = self.store, bool(self.store.jobs.document)
        sidebar = column(Sidebar(store).open(), css_classes=["fa-sidebar"], width=256, sizing_mode=None)
        summary = SummaryView(store)
        summary.open()
        main = column(*summary.parts, self._tabs(), css_classes=["fa-main"])
        window = [self._window] if self._window else []
        page = column(*window, Header(store).layout, row(sidebar, main, css_classes=["fa-body"]))
        return self._shown(page, "fa-served" if served else "fa-embedded")

    def _shown(self, layout: pn.Column, *css_classes: str) -> pn.Column:
        if not self.store.jobs.document:
            self.store.jobs.displayed = True
            notebook_outputs.add(layout)
        apply_theme(layout, self.store, css_classes)
        return layout

    def _tabs(self) -> Any:
        """A tab's view is built when it is first opened, and follows the store only while it is open."""
        store, names, views = self.store, list(TABS), dict[str, View]()
        tabs = control(
            pn.Tabs, objects=[(name, column()) for name in names], dynamic=True, sizing_mode="stretch_width", margin=0
        )

        @updating()
        def switch(*_: object) -> None:
            for view in views.values():
                view.close()
            tabs[names.index(store.tab)].objects = [content()]
            tabs.active = names.index(store.tab)

        def content() -> Any:
            if TABS[store.tab].needs_constants and not store.setup.config.constants():
                return html(note(f"“{store.tab}” does not apply, since this program has no constants. Pick a kernel."))
            if store.tab not in views:
                views[store.tab] = TABS[store.tab](store)
            return views[store.tab].open()

        def follow_kernel(event: Any) -> None:
            had, has = (bool(setup.config.constants()) for setup in (event.old, event.new))
            if TABS[store.tab].needs_constants and had != has:
                switch()

        def dim() -> None:
            # Bokeh keeps a style that is merely left out.
            tabs.styles = {"opacity": "0.45" if store.is_waiting and store.result else "1"}

        store.param.watch(
            lambda *_: store.jobs.later(dim, BEFORE_DIMMING) if store.is_waiting else dim(), ["stale", "reloading"]
        )
        store.param.watch(switch, "tab")
        store.param.watch(follow_kernel, "setup")
        tabs.param.watch(lambda event: store.param.update(tab=names[event.new]), "active")
        switch()
        return tabs

    def _open_link(self) -> None:
        store = self.store
        self._window = Window(store, TITLES)
        self._window.visit({name: each[-1].decode(errors="replace") for name, each in pn.state.session_args.items()})
        pn.state.on_session_destroyed(lambda _: store.jobs.abandon_all())
        ignore_closed_tabs()
        send_stranded_messages()


def served_page(start: Setup | KernelFile) -> Explorer:
    """For one browser tab."""
    if isinstance(start, Setup):
        return Explorer(start.config, chip=start.chip)
    return served_page(start.saved.start)._following(start)


@functools.cache
def _prepare_notebook() -> None:
    if "ipykernel" in sys.modules:
        pn.extension(inline=True)  # or the notebook would fetch Panel from a CDN
