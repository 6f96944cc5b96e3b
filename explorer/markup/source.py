"""The source pane: each file's text, with figures in the margin and remarks under their lines."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from markupsafe import Markup

from explorer.markup.elements import join, note, tag
from explorer.markup.highlight import highlighted
from explorer.markup.line_tables import FIGURES, digest, figures, gain_of, line_links, sync_gain
from explorer.sources import File, place_of_key
from explorer.study import Study
from sim.checker.findings import OK

WHOLE_FILE = 2500  # lines; a longer file is shown in stretches
_PAGE, _CONTEXT, _MOST_PLACES = 300, 4, 150
_ROW = Markup('<div class="fa-row {}" data-line="{}" style="--heat:{:.0%}">{}<u>{}</u><code>{}</code>{}</div>')
_GAP = Markup('<div class="fa-gap" data-line="{}">⋯ {:,} lines</div>')
_TAB = Markup('<button class="fa-file" data-file="{0}">{0}</button>')
_SECTION = Markup('<section data-file="{}" hidden>{}</section>')
_PANE = Markup(
    '<nav>{}</nav><div class="fa-code" tabindex="0" data-start="{}"><div class="fa-row fa-titles">{}</div>{}</div>'
)


def source_pane(study: Study, around: str = "") -> Markup:
    """The inside of an element of class `fa-source`. Of a long file, it holds the lines around that key too."""
    files = study.sources.files.values()
    if not files:
        return note("This program has no source text.")
    remarks, start = _remarks(study), _start(study)
    places = [around, start, *remarks, *itertools.islice(study.margin, _MOST_PLACES)]
    sections = (_SECTION.format(file.name, join(_rows(study, file, places, remarks))) for file in files)
    titles = join(Markup('<span title="{}">{}</span>').format(doc, title) for title, doc in FIGURES.items())
    return _PANE.format(
        join(_TAB.format(file.name) for file in files) + digest(study),
        start,
        titles + tag("u", "", "line"),
        join(sections),
    )


def _start(study: Study) -> str:
    """Where the pane opens: at the first error, or else at the dearest line."""
    errors = (key for each in study.result.findings if each.verdict != OK for key in study.sources.named_by(each))
    return next(errors, None) or next(filter(study.sources.has, study.margin), "")


def _rows(study: Study, file: File, places: list[str], remarks: dict[str, list[Markup]]) -> Iterator[Markup]:
    numbers, last = _numbers_shown(study, file, places), 0
    blank = join(Markup("<span></span>") for _ in FIGURES)
    most = max((cost.critical_us for cost in study.margin.values()), default=0) or 1
    for number, text in zip(numbers, highlighted(file, numbers), strict=True):
        key = f"{file.name}:{number}"
        if number > last + 1:
            yield _GAP.format(f"{file.name}:{min(last + _PAGE, (last + number) // 2)}", number - last - 1)
        if cost := study.margin.get(key):
            margin = join(tag("span", "", figure) for figure in figures(cost, study.result))
            yield _ROW.format("fa-costed", key, cost.critical_us / most, margin, number, text, _badge(study, key))
        else:
            yield _ROW.format("", key, 0, blank, number, text, _badge(study, key))
        if details := join(_details(study, key)):
            yield tag("div", "fa-details", details)
        yield from remarks.get(key, ())
        last = number
    if last < len(file.lines):
        yield _GAP.format(f"{file.name}:{min(last + _PAGE, len(file.lines))}", len(file.lines) - last)


def _numbers_shown(study: Study, file: File, places: list[str]) -> list[int]:
    count = len(file.lines)
    if count <= WHOLE_FILE:
        return list(range(1, count + 1))
    own = [number for name, number in map(place_of_key, filter(study.sources.has, places)) if name == file.name]
    shown: set[int] = set()
    for rank, number in enumerate(own[:_MOST_PLACES] or [1]):
        reach = _CONTEXT if rank else _PAGE
        shown.update(range(max(number - reach, 1), min(number + reach, count) + 1))
    return sorted(shown)


def _badge(study: Study, key: str) -> Markup:
    if (line := study.waits.get(key)) is None:
        return Markup()
    return tag("em", f"fa-{line.status}", line.status, sync_gain(line, study.result))


def _details(study: Study, key: str) -> Iterator[Markup]:
    """Shown while the line is chosen."""
    if (cost := study.margin.get(key)) and cost.if_free_us is not None:
        gain = gain_of(cost.if_free_us, study.result)
        yield tag("div", "", f"If this line took no time, the launch would take {cost.if_free_us:,.2f} µs ({gain}).")
    if line := study.waits.get(key):
        yield tag("div", "", tag("b", "", line.status), ": ", line.reason)
    for title, related in (("Called from ", study.sources.callers), ("Calls ", study.sources.callees)):
        if key in related:
            yield tag("div", "", title, line_links(related[key]))


def _remarks(study: Study) -> dict[str, list[Markup]]:
    """A finding stands in full at each line that it names, and waste at its first."""
    found: dict[str, list[Markup]] = defaultdict(list)

    def add(keys: list[str], key: str, css_class: str, title: str, message: str) -> None:
        others = [other for other in keys if other != key]
        see = join([" See ", line_links(others)]) if others else ""
        found[key].append(tag("div", f"fa-at-line {css_class}", tag("b", "", title), " ", message, see))

    for finding in study.result.findings:
        for key in (keys := study.sources.named_by(finding)):
            add(keys, key, f"fa-{finding.severity}", finding.rule, finding.message)
    for waste in study.waste:
        for key in (keys := list(map(study.sources.key, waste.frames)))[:1]:
            add(keys, key, "fa-remark", f"waste ({gain_of(waste.time_us, study.result)})", waste.message)
    return found
