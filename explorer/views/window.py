"""What the page needs of the browser's window: its address and history, and word of a lost connection."""

from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

import param

from explorer.jobs import AFTER_THE_PAINT
from explorer.links import Link, parameters, read_parameters
from explorer.state import BEFORE_DIMMING, Store
from explorer.updates import updating
from explorer.versions import is_other_version
from explorer.views.widgets import Scripted, sheet


class Window(Scripted):
    """Keeps the store and the address in step. `tabs` maps each tab's name in a link to its title."""

    address: Any = param.Dict(default={}, doc="For the browser: the query, and whether it replaces the last.")
    visited: Any = param.Dict(default={}, doc="From the browser: the query to which Back or Forward has led.")

    _template = """<div id="lost" class="fa-lost" role="alert" hidden><p>The connection to the server is lost, so
        nothing here answers to a change. <a href="">Reload</a> once the server is running.</p></div>"""
    _scripts: ClassVar[dict[str, Any]] = {
        "render": """
            window.onpopstate = () => data.visited = {query: location.search, at: performance.now()};
            data.document.on_event("connection_lost", () => {
                lost.hidden = false;
                for (const other of view.parent.child_views) other.el.inert = other !== view;
            });
            self.address();
        """,
        "address": """
            const {query, replace} = data.address;
            if (query !== undefined && query !== location.search)
                history[replace ? "replaceState" : "pushState"](null, "", location.pathname + query);
        """,
    }

    def __init__(self, store: Store, tabs: Mapping[str, str]) -> None:
        super().__init__(stylesheets=[sheet("content")], margin=0, height=0)
        self._store, self._tabs = store, tabs
        self._start_dark = store.dark
        self._written = Link(store.setup)
        store.param.watch(self._write_soon, ["setup", "pinned", "tab", "block", "item", "line", "dark", "stale"])
        self.param.watch(self._went_back, "visited")

    def visit(self, given: Mapping[str, str]) -> None:
        """Show what a link's parameters name."""
        store = self._store
        link, messages = read_parameters(given, store.start, list(self._tabs))
        if store.result is None or (link.setup, link.block, link.item) != (store.setup, store.block, store.item):
            store.start_afresh(link.setup, link.block, link.item)
        is_earlier_version = store.pinned and is_other_version(store.pinned.config, store.start.config)  # in no link
        if link.baseline != store.pinned and (link.baseline or not is_earlier_version):
            store.pin(link.baseline)
        dark = link.theme == "dark" if link.theme else self._start_dark
        store.param.update(tab=self._tabs[link.tab or next(iter(self._tabs))], dark=dark, message=" ".join(messages))
        store.line = link.line or ""
        self._write(replace=True)

    @updating()
    def _went_back(self, event: Any) -> None:
        self.visit(dict(parse_qsl(str(event.new["query"]).removeprefix("?"), keep_blank_values=True)))

    def _write_soon(self, *_: object) -> None:
        """A new history entry keeps the browser busy, so it lets a quick result be painted first."""
        self._store.jobs.later(self._write, BEFORE_DIMMING if self._store.stale else AFTER_THE_PAINT)

    def _write(self, replace: bool = False) -> None:
        link = self._link()
        if replace or link != self._written:
            # A block or an item that no longer exists is dropped a moment after the change: no step of the user's.
            replace = replace or link in (
                self._written._replace(item=None),
                self._written._replace(block=None, item=None),
            )
            query, self._written = urlencode(parameters(link, self._store.start)), link
            serial = self.address.get("serial", 0) + 1
            self.address = {"query": f"?{query}" if query else "", "replace": replace, "serial": serial}

    def _link(self) -> Link:
        store = self._store
        tab = next((name for name, title in list(self._tabs.items())[1:] if title == store.tab), None)
        theme = None if store.dark == self._start_dark else "dark" if store.dark else "light"
        return Link(store.setup, store.pinned, tab, store.block, theme, store.item, store.line or None)
