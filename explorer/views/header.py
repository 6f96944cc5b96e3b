"""The bar on top: the name, the examples, the way to size a model, the work under way and the theme."""

import functools

from markupsafe import Markup

from explorer.bundle import asset_text
from explorer.examples import EXAMPLES, Example
from explorer.links import Setup
from explorer.markup.elements import tag
from explorer.state import Store
from explorer.views.navigation import TITLES
from explorer.views.widgets import button, html, row
from sim.answers.results import DEFAULT_CHIP
from sim.chips import preset

_BEFORE_SHOWING = 0.15  # seconds; quicker work is never announced
_SIZING = TITLES["lengths"]


class Header:
    def __init__(self, store: Store) -> None:
        self.store = store
        name = html(tag("div", "fa-brand", Markup(asset_text("logo.svg")), "fa-explorer"), sizing_mode=None, width=150)
        # A fixed size, or each change of its text would have every chart laid out again.
        self._activity = html(sizing_mode=None, width=290, height=30, css_classes=["fa-yielding"])
        self._theme = button("Light" if store.dark else "Dark", lambda: store.param.update(dark=not store.dark))
        examples = [button(label, functools.partial(self._load, example)) for label, example in EXAMPLES.items()]
        intro = html(tag("span", "fa-note", "New here? Try"), sizing_mode=None)
        sizing = button(_SIZING, lambda: store.param.update(tab=_SIZING))
        sizing.css_classes = ["fa-inviting"]
        self.layout = row(name, intro, *examples, self._activity, sizing, self._theme, css_classes=["fa-header"])
        store.param.watch(lambda _: self._theme.param.update(label="Light" if store.dark else "Dark"), "dark")
        store.jobs.param.watch(lambda _: store.jobs.later(self._show_activity, _BEFORE_SHOWING), "running")
        self._show_activity()

    def _show_activity(self) -> None:
        bars = [
            Markup("{}… <progress {}></progress>").format(label, "" if share is None else f"value={share:.2f}")
            for label, share in self.store.jobs.running.items()
        ]
        self._activity.object = tag("div", "fa-activity", *bars[-1:])

    def _load(self, example: Example) -> None:
        chip = preset(DEFAULT_CHIP)
        self.store.start_afresh(Setup(example.config, chip))
        self.store.pin(Setup(example.baseline, chip) if example.baseline else None)
        self.store.param.update(tab=example.tab, message=example.lesson)
