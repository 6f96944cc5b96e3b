"""What the page needs of the browser's window: its address and history, and word of a lost connection."""

import uuid
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

import param

from explorer.first_load import keep_changes_after_the_fetch
from explorer.jobs import AFTER_THE_PAINT
from explorer.links import Link, is_upload, parameters, read_parameters
from explorer.state import BEFORE_DIMMING, Store
from explorer.updates import updating
from explorer.versions import is_other_version
from explorer.views.widgets import Scripted, sheet


class Window(Scripted):
    """Keeps the store and the address in step. `tabs` maps each tab's name in a link to its title."""

    address: Any = param.Dict(default={}, doc="For the browser: the query, its key, whether it replaces the last.")
    visited: Any = param.Dict(default={}, doc="From the browser: the query and key that Back or Forward led to.")

    _template = """<div id="lost" class="fa-lost" role="alert" hidden><p>The connection to the server is lost, so
        nothing here answers to a change. <a href="">Reload</a> once the server is running.</p></div>"""
    _scripts: ClassVar[dict[str, Any]] = {
        "render": """
            window.onpopstate = ({state: key}) => data.visited = {query: location.search, key, at: performance.now()};
            data.document.on_event("connection_lost", () => {
                lost.hidden = false;
                for (const other of view.parent.child_views) other.el.inert = other !== view;
            });
            self.address();
        """,
        "address": """
            const {query, key, replace} = data.address;
            if (query !== undefined && (query !== location.search || key !== history.state))
                history[replace ? "replaceState" : "pushState"](key, "", location.pathname + query);
        """,
    }

    def __init__(self, store: Store, tabs: Mapping[str, str]) -> None:
        super().__init__(stylesheets=[sheet("content")], margin=0, height=0)
        keep_changes_after_the_fetch()
        self._store, self._tabs = store, tabs
        self._start_dark = store.dark
        self._written = Link(store.setup)
        self._uploads: dict[Link, str] = {}  # what no address can hold, with the key of its entry in the history
        followed = ["setup", "pinned", "tab", "block", "item", "line", "dark", "stale", "caveats"]
        store.param.watch(self._write_soon, followed)
        self.param.watch(self._went_back, "visited")

    def visit(self, given: Mapping[str, str], key: str | None = None) -> None:
        """Show what a link's parameters name, or what was on show at the history's entry with that key."""
        store = self._store
        if link := next((link for link, its_key in self._uploads.items() if its_key == key), None):
            messages: list[str] = []
        else:
            link, messages = read_parameters(given, store.start, list(self._tabs))
        store.caveats = list(link.caveats)
        if store.result is None or (link.setup, link.block, link.item) != (store.setup, store.block, store.item):
            store.start_afresh(link.setup, link.block, link.item)
        is_earlier_version = store.pinned and is_other_version(store.pinned.config, store.start.config)  # in no link
        if link.baseline != store.pinned and (link.baseline or not is_earlier_version):
            store.pin(link.baseline)
        dark = link.theme == "dark" if link.theme else self._start_dark
        store.param.update(tab=self._tabs[link.tab or next(iter(self._tabs))], dark=dark, line=link.line or "")
        store.say(" ".join(messages))
        self._write(replace=True)

    @updating()
    def _went_back(self, event: Any) -> None:
        query = str(event.new["query"]).removeprefix("?")
        self.visit(dict(parse_qsl(query, keep_blank_values=True)), event.new.get("key"))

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
            replace |= not self._written.caveats and link._replace(caveats=()) == self._written  # nor is a first caveat
            query, self._written = urlencode(parameters(link, self._store.start)), link
            serial = self.address.get("serial", 0) + 1
            self.address = {
                "query": query and f"?{query}",
                "key": self._key(link),
                "replace": replace,
                "serial": serial,
            }

    def _key(self, link: Link) -> str | None:
        """Unlike a count, it means nothing to the page that a reload brings."""
        has_upload = any(setup and is_upload(setup, self._store.start) for setup in (link.setup, link.baseline))
        return self._uploads.setdefault(link, uuid.uuid4().hex) if has_upload else None

    def _link(self) -> Link:
        store = self._store
        tab = next((name for name, title in list(self._tabs.items())[1:] if title == store.tab), None)
        theme = None if store.dark == self._start_dark else "dark" if store.dark else "light"
        caveats = tuple(each for each in store.caveats if each.holds_for(store.setup.config))
        return Link(store.setup, store.pinned, tab, store.block, theme, store.item, store.line or None, caveats)
