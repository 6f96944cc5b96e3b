"""The answer at the top: verdict, time, and why."""

from collections import Counter
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from explorer.markup.elements import evidence_words, join, microseconds, notes, table, tag, time_change
from explorer.versions import is_other_version, version_of
from explorer.wording import for_the_page
from sim import Check, Result
from sim.answers.likeness import other_work
from sim.answers.what_ifs import NO_SUCH_CHIP, WhatIf, sentence
from sim.checker.findings import OK
from sim.lang.config import SOURCE, spell_value
from sim.offers.facts import EVIDENCE_NOTES, MEASURED, Facts
from sim.support.progress import counted

_LISTED = 2  # findings, of a long list


def headline(result: Result, baseline: Result | None = None, pending: str = "") -> Markup:
    """`pending` takes the verdict's place, while a newer one is on its way."""
    timed, wrong = result.time_us is not None, result.verdict == "wrong"
    support = "a prediction" if result.evidence == MEASURED else EVIDENCE_NOTES[result.evidence]
    evidence = join([tag("b", f"fa-evidence fa-{result.evidence}", evidence_words(result.evidence)), f": {support}"])
    counts = Counter(finding.severity for finding in result.findings)
    config = result.config
    sources = (
        f"{spec.label} {spell_value(getattr(config, name))}"
        for name, spec in config.constants().items()
        if spec.group == SOURCE
    )
    version = [str(found)] if (found := version_of(config)) else []
    beside = ", ".join(
        counted(count, severity) for severity, count in counts.items() if (severity, count) != ("error", 1)
    )
    word = tag("span", f"fa-verdict fa-{result.verdict}", result.verdict)
    caveat = tag("span", "fa-caveat", result.caveat) if result.caveat and not pending else Markup()
    cards = [
        _card(
            "verdict",
            tag("span", "fa-pending", pending) if pending else word,
            ", ".join([f"on {result.chip.name}", *sources, *version]),
            caveat + tag("span", "fa-note", beside),
        ),
        _card(
            "time, for a wrong result" if wrong else "time",
            tag("span", "fa-time", microseconds(result.time_us)),
            evidence if timed else "it never finishes" if result.trace else "it does not compile",
            _before(result, baseline) if baseline else "",
        ),
    ]
    if result.tflops:
        count = f"{'about ' * bool(result.shortcut)}{result.instructions:,} instructions"
        cards.append(_card("throughput", f"{result.tflops:.1f} TFLOPS", count))
    return tag("div", "fa-cards", *cards)


def _before(result: Result, baseline: Result) -> Markup:
    """The baseline's time, and the change from it."""
    name = (is_other_version(baseline.config, result.config) and version_of(baseline.config)) or "the baseline"
    old, new = baseline.time_us, result.time_us
    was = ", ".join(filter(None, [microseconds(old), baseline.verdict * (baseline.verdict != OK)]))
    if not (old and new):
        return tag("span", "fa-before", f"{name}: {was}")
    change = "the same as" if new == old else f"{time_change(new, old)} against"
    unlike = tag("b", "fa-caveat", f" ({words})") if (words := other_work(result, baseline)) else ""
    return tag("span", "fa-before", tag("b", "", change), f" {name}: {was}", unlike)


def _card(label: str, value: object, detail: str, beside: str = "") -> Markup:
    top = tag("div", "fa-top", tag("span", "fa-label", label), tag("span", "fa-value", value), beside)
    return tag("div", "fa-card", top, tag("div", "fa-note", detail))


def findings(checked: Check, folded: bool = False) -> Markup:
    """`folded` cuts all but the first error to one line each, and a long list to its start, until they are clicked."""
    parts = []
    for number, finding in enumerate(sorted(checked.findings, key=lambda each: each.verdict == OK)):
        css_class = f"fa-finding fa-{finding.severity}"
        text = tag("b", "", finding.rule), " ", for_the_page(finding.message)
        folds = folded and (number > 0 or finding.severity == "warning")
        parts.append(tag("details", css_class, tag("summary", "", *text)) if folds else tag("p", css_class, *text))
    if folded and len(parts) > _LISTED + 1:
        more = tag("summary", "fa-link", f"{len(parts) - _LISTED} more findings")
        parts[_LISTED:] = [tag("details", "fa-more-findings", more, *parts[_LISTED:])]
    return join(parts)


def fix_sentence(checked: Check) -> str:
    """Empty if none is needed. May take long."""
    if checked.verdict == OK:
        return ""
    if checked.fix:
        return f"Fix: {checked.fix_in_words}."
    why = checked.fix_in_words.removeprefix("none, ") or "since it has no constants"
    return f"There is no fix to offer, {why}."


def remarks(lines: Iterable[str]) -> Markup:
    """A result's notes."""
    return join(tag("p", "fa-finding fa-remark", for_the_page(line)) for line in lines)


def proof(checked: Check) -> Markup:
    if checked.proof is None:
        return Markup()
    gaps = [f"Not checked: {gap}." for gap in checked.proof.not_checked]
    shortcut = [checked.shortcut] if isinstance(checked, Result) and checked.shortcut else []
    return tag("div", "fa-proof", notes(map(for_the_page, [f"Checked: {checked.proof}.", *gaps, *shortcut])))


def explanation(result: Result, advice: str) -> Markup:
    return tag("p", "fa-why", tag("b", "", result.bottleneck), " ", advice) if result.bottleneck else Markup()


def what_if(found: Sequence[WhatIf]) -> Markup:
    caveat = tag("span", "fa-note", f" ({NO_SUCH_CHIP.capitalize()}.)")
    return tag("p", "fa-what-if", sentence(found), caveat) if found else Markup()


def constants(checked: Check) -> Markup:
    config = checked.config
    shown = {name: spell_value(value).replace(",", ", ") for name, value in config.as_dict().items()}  # a list may wrap
    shown |= dict.fromkeys(config.replaced(), "not used")
    rows = [(spec.label, shown[name], spec.doc) for name, spec in config.constants().items()]
    return table(("constant", "value", "meaning"), rows)


def facts(checked: Check) -> Markup:
    derived = Facts.of(checked.config, checked.chip).derived()
    return table((), ((name, spell_value(value)) for name, value in derived.items()))
