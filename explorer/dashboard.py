"""Arranges the views, for the server and for notebooks."""

import functools
import sys
from typing import Any

import panel as pn

from explorer.examples import DEFAULT_KERNEL
from explorer.kernel_file import KernelFile
from explorer.links import Setup
from explorer.state import Store
from explorer.updates import ignore_closed_tabs, notebook_outputs, send_stranded_messages
from explorer.views.header import Header
from explorer.views.navigation import TABS, TITLES, Navigation
from explorer.views.notebook_line import NotebookLine
from explorer.views.sidebar import Sidebar
from explorer.views.summary import SummaryView
from explorer.views.widgets import apply_theme, column, row
from explorer.views.window import Window
from sim import InputError, Result
from sim.answers.run import ChipLike, Subject, setup_of
from sim.support.errors import suggestion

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
        main = column(*summary.parts, *Navigation(store).parts, css_classes=["fa-main"])
        window = [self._window] if self._window else []
        page = column(*window, Header(store).layout, row(sidebar, main, css_classes=["fa-body"]))
        return self._shown(page, "fa-served" if served else "fa-embedded")

    def _shown(self, layout: pn.Column, *css_classes: str) -> pn.Column:
        if not self.store.jobs.document:
            self.store.jobs.displayed = True
            layout.append(NotebookLine())
            notebook_outputs.add(layout)
        apply_theme(layout, self.store, css_classes)
        return layout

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
