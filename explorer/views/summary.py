"""The verdict, the time, the reasons, and one click to act on them."""

from explorer.markup import summary
from explorer.markup.elements import join, key_button, note, tag
from explorer.state import BEFORE_DIMMING, SIMULATING, Store
from explorer.views.clickable import Clickable
from explorer.views.view import View
from explorer.views.widgets import column
from sim import Result
from sim.lang.config import Changes


class SummaryView(View):
    follows = ("result", "advice", "notes", "pinned", "baseline")
    deferred = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._message = Clickable(lambda _: store.say(""), margin=(0, 6), css_classes=["fa-sticky"])
        self._answer = Clickable(self._clicked, note("Simulating… The very first run also compiles the engine."))
        self._changes: Changes | None = None
        self.parts = self._message, self._answer
        self.layout = column(*self.parts)
        store.param.watch(self._show_message, ["message", "broken_save"])
        store.param.watch(lambda _: store.jobs.later(self._mark_stale, BEFORE_DIMMING), "stale")
        self._show_message()

    def refresh(self, result: Result) -> None:
        advice, stale = self.store.advice, self.store.stale
        self._changes = None if stale else result.fix or (advice.changes if advice else None)
        act = f"{'Fix' if result.fix else 'Try'}: {result.config.spell(self._changes or {})}"
        pin = key_button("pin", "Unpin baseline" if self.store.pinned else "Pin as baseline")
        why = summary.explanation(result, advice.sentence if advice else "")
        if stale:
            why = tag("p", "fa-why fa-outdated", "These figures are the previous configuration's. Simulating…")
        findings = summary.findings(result, folded=True), summary.fix(result)
        details = *findings, summary.remarks(self.store.notes), summary.proof(result)
        reasons = tag("div", "fa-reasons", why, *(() if stale else details))
        self._answer.object = join(
            [
                tag(
                    "div",
                    "fa-beside",
                    tag("div", "fa-stale" * stale, summary.headline(result, self.store.baseline)),
                    pin,
                ),
                tag("div", "fa-beside", reasons, key_button("act", act, "fa-primary") if self._changes else ""),
            ]
        )

    def _mark_stale(self) -> None:
        if self.store.stale and self.store.result:
            self.refresh(self.store.result)

    def _clicked(self, key: str) -> None:
        if key == "pin":
            self.store.pin(None if self.store.pinned else self.store.setup)
        elif self._changes and not self.store.stale:
            self.store.change(self._changes)

    def _show_message(self, *_: object) -> None:
        close = key_button("close", "Dismiss", "fa-close")
        message, broken = self.store.message, self.store.broken_save
        kept = tag("span", "fa-note", " The last good version is shown.")
        self._message.object = join(
            [
                tag("p", "fa-message fa-broken", broken, kept) if broken else "",
                tag("p", "fa-message", close, message) if message else "",
            ]
        )
        if self.store.result is None and SIMULATING not in self.store.jobs.running and message:
            self._answer.object = note("There is no result yet. Change a constant, or mend the kernel.")
