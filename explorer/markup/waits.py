"""Which lines of synchronisation are needed, and the patch."""

from collections import Counter

from markupsafe import Markup

from explorer.markup.elements import heading, join, note, table, tag
from explorer.markup.line_tables import gain_of, line_link
from explorer.study import Study
from sim.waits.changes import NEEDED

_MOST_ROWS, _MOST_CHANGES, _MOST_OF_A_DIFF = 12, 8, 2000
_SIGNS = {"+": "fa-added", "-": "fa-removed", "@": "fa-note"}


def waits(study: Study) -> Markup:
    """Those that could change, quickest first. The source has every line's reason."""
    if not (study.sync and study.waits):
        return Markup()
    counts = Counter(line.status for line in study.sync.sync)
    spare = sorted((line for line in study.sync.sync if line.status != NEEDED), key=lambda line: line.time_us or 0)
    rows = [
        (line_link(study.key(line)), line.status, gain_of(line.time_us, study.result), line.reason)
        for line in spare[:_MOST_ROWS]
    ]
    others = f" Also judged for {'; '.join(study.sync.judged_for)}." * bool(study.sync.judged_for)
    return join(
        [
            heading("Synchronisation"),
            tag("p", "fa-why fa-waits", ", ".join(f"{count:,} {status}" for status, count in counts.items()), "."),
            note("Click a line in the source for its reason.", others),
            table(("line", "status", "change in time", "why"), rows),
            note(f"The source marks the other {len(spare) - _MOST_ROWS:,}.") if len(spare) > _MOST_ROWS else "",
        ]
    )


def patch(study: Study) -> Markup:
    if study.patch is None or study.result.time_us is None:
        return Markup()
    seen, rows = Counter[str](), []
    for label, sentence in study.patch.summary():
        seen[label] += 1
        if seen[label] <= _MOST_CHANGES:
            rows.append((tag("b", "", label.replace(" ", "\N{NO-BREAK SPACE}")), sentence))
    more = (
        note(f"… and {n - _MOST_CHANGES:,} more under “{label}”.") for label, n in seen.items() if n > _MOST_CHANGES
    )
    lines = study.patch.diff.splitlines()
    shown = [tag("span", _SIGNS.get(line[:1], ""), line, "\n") for line in lines[:_MOST_OF_A_DIFF]]
    diff = tag("pre", "fa-diff", *shown, "…" * (len(lines) > _MOST_OF_A_DIFF)) if lines else ""
    return join([heading("The patch"), table((), rows), *more, diff])
