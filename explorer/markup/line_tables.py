"""Beside the source: the floor, the waste, the dearest lines and functions, and the waits."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from explorer.markup.elements import heading, join, note, table, tag
from explorer.study import Study
from sim import Result
from sim.analysis.lines import LineCost
from sim.answers.synchronisation import SyncLine
from sim.checker.findings import OK
from sim.waits.changes import NEEDED

FIGURES = {
    "count": "The instructions that it issues in the whole launch",
    "busy": "µs for which it works, on its busiest pipe",
    "waited": "µs for which others wait for it",
    "critical": "Its part of the critical path, as a share of the time",
    "if\N{NO-BREAK SPACE}free": "How the launch's time would change if it took none",
}
_MOST_LINES, _MOST_CALLS, _MOST_LINKS, _QUOTE = 8, 5, 12, 48
_PREDICTED = "Gains and the floor are simulated, and no board has measured them."


def line_link(key: str, label: str = "") -> Markup:
    return Markup('<a class="fa-link" data-key="{}" role="link" tabindex="0">{}</a>').format(key, label or key)


def line_links(keys: Iterable[str]) -> Markup:
    keys = list(keys)
    rest = f" and {len(keys) - _MOST_LINKS} more" * (len(keys) > _MOST_LINKS)
    return Markup(", ").join(map(line_link, keys[:_MOST_LINKS])) + rest


def gain_of(time_us: float | None, result: Result) -> str:
    if time_us is None or not result.time_us:
        return ""
    change = round(time_us / result.time_us - 1, 3)
    return f"{change:+.1%}".replace("-", "−") if change else "0%"


def sync_gain(line: SyncLine, result: Result) -> str:
    return f" {gain_of(line.time_us, result)}" * (line.status != NEEDED)


def figures(cost: LineCost, result: Result) -> list[str]:
    """As in `FIGURES`."""
    share = cost.critical_us / (result.time_us or 1)
    critical = "" if not share else f"{share:.1%}" if share >= 0.001 else "<0.1%"
    times = (_short(cost.busy_us), _short(cost.waited_us))
    return [_short(cost.count), *times, critical, gain_of(cost.if_free_us, result)]


def _short(number: float) -> str:
    """At most six characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if number >= size:
            return f"{number / (1e3 if suffix == 'k' else size):.1f}{suffix}"
    if not number or isinstance(number, int) or number >= 100:
        return f"{number:.0f}" if number else ""
    return f"{number:.2f}" if number >= 0.005 else "<0.01"


def floor_and_waste(study: Study) -> Markup:
    parts = [tag("p", "fa-message fa-error", refusal) for refusal in study.refusals]
    if study.floor:
        parts += [tag("p", "fa-why fa-floor", tag("b", "", label), " ", line) for label, line in study.floor.summary()]
    for waste in study.waste:
        gain = f"{waste.time_us:,.2f} µs ({gain_of(waste.time_us, study.result)} time)"
        links = line_links(map(study.sources.key, waste.frames))
        parts.append(tag("p", "fa-waste", tag("b", "", gain), " ", waste.message, " ", links))
    return heading("The floor, and waste") + join(parts) + note(_PREDICTED) if parts else Markup()


def digest(study: Study) -> Markup:
    """Of the tables, which may be out of sight."""
    result, patch = study.result, study.patch
    parts = [f"floor {gain_of(study.floor.time_us, result)} time"] if study.floor else []
    parts += [f"waste up to {gain_of(study.waste[0].time_us, result)} time"] if study.waste else []
    if patch and patch.data:
        parts.append(f"a patch: {gain_of(patch.time_us, result) + ' time' if result.verdict == OK else 'makes it ok'}")
    return tag("span", "fa-note fa-digest", " · ".join(parts))


def dearest_lines(study: Study) -> Markup:
    if study.result.time_us is None:
        return note("Only a run that finishes has figures for its lines.")
    return _ranked(study, "The dearest lines", study.costs.lines[:_MOST_LINES], "text") if study.costs else Markup()


def dearest_callers(study: Study) -> Markup:
    if not study.costs:
        return Markup()
    calls = _ranked(study, "The dearest calls", study.costs.calls[:_MOST_CALLS], "call")
    return calls + _ranked(study, "The dearest functions", study.costs.functions[:_MOST_CALLS], "function")


def _ranked(study: Study, title: str, costs: Sequence[LineCost], what: str) -> Markup:
    rows = [[*_named(study, cost), *figures(cost, study.result)] for cost in costs]
    titles = (Markup('<abbr title="{}">{}</abbr>').format(meaning, name) for name, meaning in FIGURES.items())
    return heading(title) + table(("line", what, *titles), rows) if rows else Markup()


def _named(study: Study, cost: LineCost) -> tuple[Markup, Markup]:
    key = study.key(cost)
    text = cost.function if cost.kind == "function" else study.sources.text(key)
    return line_link(key), tag("code", "fa-quote", text[:_QUOTE] + "…" * (len(text) > _QUOTE))
