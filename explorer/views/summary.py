"""The verdict, the time, the reasons, and one click to act on them."""

from markupsafe import Markup

from explorer.markup import summary
from explorer.markup.elements import join, key_button, note, tag
from explorer.state import BEFORE_DIMMING, FIXING, SIMULATING, Store
from explorer.views.clickable import Clickable
from explorer.views.view import View
from explorer.views.widgets import column
from sim import Result
from sim.checker.findings import OK
from sim.lang.config import Changes


class SummaryView(View):
    follows = ("result", "advice", "fix", "notes", "pinned", "baseline")
    deferred = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._message = Clickable(lambda _: store.say(""), margin=(0, 6), css_classes=["fa-sticky"])
        self._answer = Clickable(self._clicked, note(f"{SIMULATING}… The very first run also compiles the engine."))
        self._changes: Changes | None = None
        self._shown: tuple[Result, Result | None] | None = None  # with its baseline
        self._reasons, self._is_late = Markup(), False
        self.parts = self._message, self._answer
        self.layout = column(*self.parts)
        store.param.watch(self._show_message, ["message", "broken_save"])
        store.param.watch(self._follow_wait, ["stale", "reloading"])
        self._show_message()

    def refresh(self, result: Result) -> None:
        advice, fix = self.store.advice, self.store.fix
        offer = advice if result.verdict == OK else fix
        self._shown, self._changes = (result, self.store.baseline), offer.changes if offer else None
        fixing = [] if result.verdict == OK else [fix.sentence if fix else f"{FIXING}…"]
        if self._changes:
            act = key_button("act", f"{'Fix' if fix else 'Try'}: {result.config.spell(self._changes)}", "fa-primary")
        else:  # where the button would be, since the findings may fill their box
            act, fixing = join(tag("p", "fa-note fa-no-fix", line) for line in fixing), []
        why = summary.explanation(result, advice.sentence if advice else "")
        details = summary.findings(result, folded=True), summary.remarks([*fixing, *self.store.notes])
        reasons = (why, *details) if result.verdict == OK else (*details, why)
        self._reasons = tag("div", "fa-reasons", *reasons, summary.proof(result)) + act
        self._draw()

    def _follow_wait(self, *_: object) -> None:
        """The verdict goes at once. The rest stays a moment, or it would flicker at each quick change."""
        if self.store.is_waiting:
            self._draw()
            if not self._is_late:
                self.store.jobs.later(self._mark_late, BEFORE_DIMMING)
        else:
            self._is_late = False
            self.store.jobs.cancel(self._mark_late)
            self.store.jobs.later(self._changed)

    def _mark_late(self) -> None:
        self._is_late = True
        self._draw()

    def _draw(self) -> None:
        if self._shown is None:
            return
        (result, baseline), reasons = self._shown, self._reasons
        pending = "checking…" if self._is_late else "…" * self.store.is_waiting
        if self._is_late:
            what = "version" if self.store.reloading else "configuration"
            outdated = tag("p", "fa-why fa-outdated", f"These figures are the previous {what}'s. {SIMULATING}…")
            reasons = tag("div", "fa-reasons", outdated)
        headline = tag("div", "fa-stale" * self._is_late, summary.headline(result, baseline, pending))
        pin = key_button("pin", "Unpin baseline" if self.store.pinned else "Pin as baseline")
        self._answer.object = tag("div", "fa-beside", headline, pin) + tag("div", "fa-beside", reasons)

    def _clicked(self, key: str) -> None:
        if key == "pin":
            self.store.pin(None if self.store.pinned else self.store.setup)
        elif self._changes and not self.store.is_waiting:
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
