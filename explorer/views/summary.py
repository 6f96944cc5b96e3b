"""The verdict, the time, the reasons, and one click to act on them."""

from explorer.links import Setup
from explorer.markup import summary
from explorer.markup.elements import tag
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import button, column, html, row
from sim import Result
from sim.kernels.kernel import Changes


class SummaryView(View):
    follows = ("result", "advice", "baseline")

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._message = html(visible=False)
        self._headline = html(tag("p", "fa-note", "Simulating… The very first run also compiles the engine."))
        self._reasons = html(min_height=40)
        self._changes: Changes | None = None
        self._act = button("", lambda: store.change(self._changes or {}), primary=True, visible=False)
        self._pin = button("Pin as baseline", self._toggle_pin)
        actions = column(self._pin, sizing_mode=None, width=130)
        self.layout = column(self._message, row(self._headline, actions), row(self._reasons, self._act))
        store.param.watch(self._show_message, "message")
        self._show_message()

    def refresh(self, result: Result) -> None:
        advice = self.store.advice
        self._headline.object = summary.headline(result)
        self._reasons.object = summary.explanation(result, advice.sentence if advice else "") + summary.findings(result)
        self._changes = result.fix or (advice.changes if advice else None)
        label = f"{'Fix' if result.fix else 'Try'}: {result.config.spell(self._changes or {})}"
        self._act.param.update(label=label, visible=bool(self._changes))
        self._pin.label = "Unpin baseline" if self.store.baseline else "Pin as baseline"

    def _toggle_pin(self) -> None:
        result = self.store.result
        self.store.pin(Setup(result.config, result.chip) if result and not self.store.baseline else None)

    def _show_message(self, *_: object) -> None:
        message = self.store.message
        self._message.param.update(object=tag("p", "fa-message", message) if message else "", visible=bool(message))
