"""The bar on top: the name, the examples, the work under way and the theme."""

import functools

from markupsafe import Markup

from explorer.bundle import asset_text
from explorer.examples import EXAMPLES, Example
from explorer.links import Setup
from explorer.markup.elements import tag
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import button, html, row
from sim import Result
from sim.chips import preset
from sim.results import DEFAULT_CHIP


class Header(View):
    follows = ("dark",)

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        name = html(tag("div", "fa-brand", Markup(asset_text("logo.svg")), "fa-explorer"), sizing_mode=None, width=150)
        # A fixed size, or each change of its text would have every chart laid out again.
        self._activity = html(sizing_mode=None, width=290, height=30, css_classes=["fa-yielding"])
        self._theme = button("Light" if store.dark else "Dark", lambda: store.param.update(dark=not store.dark))
        examples = [button(label, functools.partial(self._load, example)) for label, example in EXAMPLES.items()]
        intro = html(tag("span", "fa-note", "Examples"), sizing_mode=None)
        self.layout = row(name, intro, *examples, self._activity, self._theme, css_classes=["fa-header"])
        store.jobs.param.watch(self._show_activity, "running")
        self._show_activity()

    def refresh(self, result: Result) -> None:
        self._theme.label = "Light" if self.store.dark else "Dark"

    def _show_activity(self, *_: object) -> None:
        bars = [
            Markup("{}… <progress {}></progress>").format(label, "" if share is None else f"value={share:.2f}")
            for label, share in self.store.jobs.running.items()
        ]
        self._activity.object = tag("div", "fa-activity", *bars[-1:])

    def _load(self, example: Example) -> None:
        chip = preset(DEFAULT_CHIP)
        self.store.load(example.config, chip)
        self.store.pin(Setup(example.baseline, chip) if example.baseline else None)
        self.store.param.update(tab=example.tab, message=example.lesson)
