"""The verdict, the time, the reasons, and one click to act on them."""

import re
from typing import Any, ClassVar

import param
from markupsafe import Markup

from explorer.markup import summary, top
from explorer.markup.elements import join, key_button, microseconds, note, tag
from explorer.state import BEFORE_DIMMING, FIXING, SIMULATING, Store
from explorer.views.clickable import Clickable
from explorer.views.view import View
from explorer.views.widgets import column, sheet
from sim import Result
from sim.answers.advice import Advice, Lever, fusion_behind
from sim.checker.findings import OK

_HOW_TO_REORDER = (
    "No constant does this. Edit the kernel so that block_idx counts from the longest block, and it takes {}. "
    "Below, the long blocks start late and leave groups empty."
)
_VERDICT, _PENDING = re.compile(r'<span class="fa-verdict[^>]*>\w+</span>'), tag("span", "fa-pending", "…")


class AnswerBox(Clickable):
    withdrawals: Any = param.Integer(0)

    _scripts: ClassVar[dict[str, Any]] = Clickable._scripts | {
        "withdrawals": f"for (const word of box.querySelectorAll('.fa-verdict')) word.outerHTML = '{_PENDING}'"
    }

    def put(self, content: str) -> None:
        self.markup = {"html": str(content), "after": self.withdrawals}  # or the same answer would not be sent again

    def withdraw_verdict(self) -> None:
        """The browser changes that word alone. Sending and laying out the whole would hold up the Gantt chart."""
        self.withdrawals += 1
        with param.discard_events(self):
            self.put(_VERDICT.sub(_PENDING, self.object))


class SummaryView(View):
    follows = ("result", "advice", "fix", "notes", "caveats", "pinned", "baseline")
    deferred = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._message = Clickable(lambda _: store.say(""), margin=(0, 6), css_classes=["fa-sticky"])
        waiting = note(f"{SIMULATING}… The very first run also compiles the engine.")
        self._answer = AnswerBox(self._clicked, waiting, stylesheets=[sheet("content"), sheet("frame")])
        self._shown: tuple[Result, Result | None] | None = None  # with its baseline
        self._reasons, self._is_late = Markup(), False
        self.parts = self._message, self._answer
        self.layout = column(*self.parts)
        store.param.watch(self._show_message, ["message", "broken_save"])
        store.param.watch(self._follow_wait, ["stale", "reloading"])
        self._show_message()

    def refresh(self, result: Result) -> None:
        store = self.store
        self._shown = result, store.baseline
        findings = tag("div", "fa-findings", summary.findings(result, folded=True))
        remarks = top.standing(store.caveats_of(result.config)) + summary.remarks(store.notes)
        if result.verdict == OK:
            self._reasons = join([top.cause(result), top.offers(store.advice, result), findings, remarks])
        else:
            repair = top.repair(result, store.fix or Advice(None, f"{FIXING}…"), store.fix_caveats)
            edits = note(store.advice.sentence) if store.advice and store.advice.sentence else ""
            self._reasons = join([findings, repair, remarks, top.cause(result), edits])
        self._draw()

    def _follow_wait(self, *_: object) -> None:
        """The verdict goes at once. The rest stays a moment, or it would flicker at each quick change."""
        if self.store.is_waiting:
            self._answer.withdraw_verdict()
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
            reasons = tag("p", "fa-why fa-outdated", f"These figures are the previous {what}'s. {SIMULATING}…")
        headline = tag("div", "fa-stale" * self._is_late, summary.headline(result, baseline, pending))
        pin = key_button("pin", "Unpin baseline" if self.store.pinned else "Pin as baseline")
        self._answer.put(tag("div", "fa-beside", headline, pin) + tag("div", "fa-under", reasons))

    def _clicked(self, key: str) -> None:
        store, (kind, _, which) = self.store, key.partition(":")
        if kind == "pin":
            store.pin(None if store.pinned else store.setup)
        elif kind == top.VIEW:
            store.tab = which
        elif store.is_waiting or store.result is None:
            return  # the button was for the run before
        elif kind == top.FIX and store.fix and store.fix.changes:
            store.change(store.fix.changes)
        elif kind == top.OFFER and store.advice and int(which) < len(store.advice.offers):
            self._pull(store.advice.offers[int(which)], store.result)

    def _pull(self, lever: Lever, result: Result) -> None:
        store = self.store
        if lever.changes:
            store.change(lever.changes)
        elif lever.opens:
            store.load(lever.opens)
            store.say(
                f"The same problem in the {lever.opens.kernel} kernel: {microseconds(lever.time_us)}, against "
                f"{microseconds(result.time_us)} in {result.config.kernel}."
            )
        elif fusion := fusion_behind(lever, result):
            store.load(fusion.config)
            store.say(
                f"The same problem, with {fusion.launches} {fusion.unit}s in one launch: {microseconds(lever.time_us)} "
                f"a {fusion.unit}, against {microseconds(result.time_us)} for a launch of its own."
            )
        else:
            store.param.update(tab="Blocks", message=_HOW_TO_REORDER.format(microseconds(lever.time_us)))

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
            self._answer.put(note("There is no result yet. Change a constant, or mend the kernel."))
