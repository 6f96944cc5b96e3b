"""What stands under the headline on the page: errors, one short cause, and a button for each thing to do about it."""

from collections.abc import Sequence

from markupsafe import Markup

from explorer.markup import summary
from explorer.markup.elements import join, key_button, tag, time_change
from sim import Result
from sim.answers.advice import Advice, Lever, fusion_behind
from sim.checker.findings import OK
from sim.offers.facts import MEASURED
from sim.program.instructions import ON_CHIP

FIX, OFFER, VIEW = "fix", "offer", "view"  # a button's key is one of these, and after a colon which
_OVERFULL = {f"{space.lower()}-{word}" for space in ON_CHIP for word in ("overflow", "overrun")}


def cause(result: Result) -> Markup:
    """The bottleneck's first sentence. It unfolds to the rest, and to what was checked."""
    first, stop, rest = (result.bottleneck or "").partition(". ")
    if not (first or result.proof):
        return Markup()
    has_gaps = bool(result.proof and result.proof.not_checked)
    more = ("Details" if first else "What was checked") + ", and what was not checked" * has_gaps
    line = tag("b", "", first, stop) if result.verdict == OK else join([first, stop])
    folded = join([tag("p", "", rest) if rest else "", summary.proof(result)])
    return tag("details", "fa-why", tag("summary", "", line, " ", tag("span", "fa-link", more)), folded)


def standing(caveats: Sequence[str]) -> Markup:
    """What the result does not cover of the user's problem. It is never folded, nor scrolled away."""
    return join(tag("p", "fa-caveat fa-standing", line) for line in caveats)


def offers(advice: Advice | None, result: Result) -> Markup:
    """The row keeps its height while the advice is on its way, so that the view below stays still."""
    buttons = [_offer(number, lever, result) for number, lever in enumerate(advice.offers if advice else ())]
    words = tag("span", "fa-note", "To go faster" if buttons else advice.sentence if advice else "")
    return tag("div", "fa-actions", words, *buttons, _view("Stalls", "Where the time goes"))


def _offer(number: int, lever: Lever, result: Result) -> Markup:
    if lever.changes:
        what = f"Try: {result.config.spell(lever.changes)}"
    elif lever.opens:
        what = lever.title
    elif fusion := fusion_behind(lever, result):
        what = f"Fuse {fusion.launches} {fusion.unit}s"
    else:
        what = "Start the longest blocks first"
    gain = f"{time_change(1 - lever.gain, 1)}{lever.unit and f' a {lever.unit}'}"
    support = "" if lever.evidence == MEASURED else tag("small", "", lever.evidence)
    button = Markup('<button class="fa-button fa-offer {}" data-key="{}:{}" title="{}"><b>{}</b> {} {}</button>')
    return button.format("fa-primary" * bool(lever.changes), OFFER, number, lever.sentence(), what, gain, support)


def repair(result: Result, fix: Advice, caveats: Sequence[str]) -> Markup:
    """The fix with its time and its caveats, or why there is none; and the way to the view that shows the error."""
    if fix.changes:
        takes = f"takes {result.fix_us:,.1f} µs" if result.fix_us else ""
        act = key_button(FIX, f"Fix: {result.config.spell(fix.changes)}", "fa-primary") + tag("span", "fa-note", takes)
    else:
        act = tag("span", "fa-note fa-no-fix", fix.sentence)
    beside = tag("div", "fa-fix-caveats", standing(caveats)) if caveats else ""
    return tag("div", "fa-actions", act, beside, _evidence_of_error(result))


def _evidence_of_error(result: Result) -> Markup:
    error = next(finding for finding in result.findings if finding.verdict == result.verdict)
    if error.rule in _OVERFULL:
        return _view("Buffers", "See what fills the memory")
    return _view("Source", "See the line") if any(line.site for line in error.instructions) else Markup()


def _view(title: str, label: str) -> Markup:
    return key_button(f"{VIEW}:{title}", label, "fa-way")
