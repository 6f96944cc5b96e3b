"""The tables and legends that go with the charts, on the page and in the report alike."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup

from explorer.charts.tracks import TRAFFIC_LEGEND
from explorer.inputs import Inputs
from explorer.markup.elements import evidence_words, heading, join, legend, microseconds, note, table, tag, verdict_chip
from explorer.palette import FIFO_FULL, cause_colour, stage_colour
from explorer.versions import is_other_version, version_of
from sim import Check, Result, Verification
from sim.analysis.place import place_of
from sim.analysis.stalls import stalls
from sim.answers.likeness import other_work
from sim.engine.tables import BLOCK_END
from sim.engine.trace import Trace
from sim.lang.config import brief_value, spell_value
from sim.offers.facts import Facts
from sim.offers.numerics import Numerics
from sim.program.program import SETUP

_CAUSES_IN_VIEW = 3
_DARKER = "linear-gradient(90deg, #0000 50%, #0006 50%), var(--fa-soft)"
_TRAFFIC = {"global reads": ("read",), "global writes": ("written",), "global traffic": ("read", "written")}


def gantt_legend(trace: Trace, with_fifos: bool = True) -> Markup:
    """The stages and the longest waits, those between cores first. The other colours that occur unfold."""
    stages, idle = trace.program.stages, stalls(trace)
    totals = np.bincount(idle.cause, idle.end - idle.begin)
    causes = [trace.launch.causes[code] for code in np.argsort(-totals, kind="stable") if totals[code] > 0]
    causes.sort(key=lambda cause: (cause == trace.launch.causes[BLOCK_END], cause not in trace.program.flag_causes))
    waits = [(cause, cause_colour(cause, stages)) for cause in causes]
    others = {SETUP: stage_colour(SETUP, stages)} if (trace.work.stage < 0).any() else {}
    others["darker end: lost to shared bandwidth"] = _DARKER
    if with_fifos and trace.program.rings:
        others["FIFO is full"] = FIFO_FULL
    rest = legend(dict(waits[_CAUSES_IN_VIEW:]), thin=True) + legend(others)
    return tag(
        "div",
        "fa-key",
        legend({stage: stage_colour(stage, stages) for stage in stages}, "Work"),
        legend(dict(waits[:_CAUSES_IN_VIEW]), "Idle for", thin=True) if waits else "",
        tag("details", "", tag("summary", "", "more"), tag("div", "", rest)),
    )


def traffic_legend() -> Markup:
    return legend(TRAFFIC_LEGEND, "Traffic")


def lives_legend(colours: Mapping[str, str]) -> Markup:
    reading = note("A band has a line for each slot, with slot 0 on top. UB is the first vector core's.")
    return legend(colours, "Written by") + reading if colours else Markup()


def buffer_table(checked: Check) -> Markup:
    regions = Facts.of(checked.config, checked.chip).regions
    return table(
        ("memory", "buffer", "address", "slots", "bytes a slot", "bytes"),
        (
            (r.space, r.name, f"{r.address:,}", r.slots, f"{r.slot_bytes:,}", f"{r.slots * r.slot_bytes:,}")
            for r in regions
        ),
    )


def replay_table(verification: Verification, inputs: Inputs | None = None) -> Markup:
    return table((), [*([("inputs", inputs)] if inputs else []), *verification.numerical_summary()])


def compared_titles(baseline: Result, current: Result) -> list[str]:
    """For the two timelines: what sets each run apart, and its time."""
    titles = []
    for name, result, other in (("Baseline", baseline, current), ("Current", current, baseline)):
        same_kernel = result.config.kernel == other.config.kernel
        own = list(result.config.changes_from(other.config).items()) if same_kernel else []
        parts = [_kernel(result, other) * (type(result.config) is not type(other.config))]
        parts += [result.config.spell(dict(own[:2])), "…" * (len(own) > 2)]
        parts += [result.proof.program.file] if result.proof else []
        time = f"{microseconds(result.time_us)} ({evidence_words(result.evidence)})" if result.time_us else ""
        parts += [
            time,
            result.verdict * (result.verdict != "ok"),
            place_of(result.trace) if result.trace else "",
        ]
        titles.append(f"{name}: {', '.join(filter(None, parts))}")
    return titles


def comparison(
    baseline: Result, current: Result, errors: tuple[Verification, Verification] | None, inputs: Inputs | None = None
) -> Markup:
    """`errors` are the two numerical replays on `inputs`, once they are there."""
    sides = (baseline, current)
    old, new = (
        {"kernel": _kernel(r, other), "chip": r.chip.name, **_labelled(r), **r.chip.values()}
        for r, other in (sides, sides[::-1])
    )
    changed = [(name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]
    figures: list[tuple[object, ...]] = [
        ("verdict", *(verdict_chip(r) for r in sides), ""),
        ("time", *(microseconds(r.time_us) for r in sides), _change(baseline.time_us, current.time_us)),
        ("evidence", *(evidence_words(r.evidence) for r in sides), ""),
    ]
    for label, name in (("L1", "l1_bytes"), ("UB", "ub_bytes"), ("workspace", "workspace_bytes")):
        sizes = [getattr(r, name) for r in sides]
        figures.append((label, *(f"{size:,} B" for size in sizes), _change(*sizes)))
    for label, ways in _TRAFFIC.items():
        moved = [sum(r.gm_bytes[way] for way in ways) if r.gm_bytes else None for r in sides]
        figures.append((label, *(None if size is None else f"{size:,} B" for size in moved), _change(*moved)))
    if errors:
        shown = (
            f"{v.max_abs_error:.2g}" if v.max_abs_error is not None else "not finite" if v.replay else None
            for v in errors
        )
        figures.append(("largest error", *shown, _change(*(v.max_abs_error for v in errors))))
    before, after = map(_mean_idle, sides)
    idle_rows = [
        (
            cause,
            *(microseconds(idle[cause] if idle else None) for idle in (before, after)),
            f"{after[cause] - before[cause]:+.2f} µs" if before and after else "",
        )
        for cause, _ in (before + after).most_common()
    ]
    titles = ("", "baseline", "current", "change")
    parts = (
        heading("What differs") + (table(titles[:3], changed) or "Nothing yet: change a constant."),
        heading("What it bought")
        + (tag("p", "fa-caveat", f"The two do {unlike}.") if (unlike := other_work(current, baseline)) else "")
        + table(titles, figures)
        + (note(f"The errors' inputs are {inputs}.") if errors and inputs else ""),
        heading("Idle time of the average pipe") + table(titles, idle_rows),
    )
    return Markup('<div class="fa-columns">{}</div>').format(join(Markup("<div>{}</div>").format(p) for p in parts))


def _kernel(result: Result, other: Result) -> str:
    """Its name, and what tells it from another version."""
    if is_other_version(result.config, other.config) and (version := version_of(result.config)):
        return f"{result.config.kernel}, {version} ({version.saved_at})"
    return result.config.kernel


def _labelled(result: Result) -> dict[str, str]:
    if not result.config.constants():
        return {name: spell_value(value) for name, value in result.facts.derived().items()}
    return {spec.label: brief_value(getattr(result.config, name)) for name, spec in result.config.constants().items()}


def _mean_idle(result: Result) -> Counter[str]:
    total: Counter[str] = Counter()
    for time in (pipes := result.pipes or {}).values():
        total.update({cause: us / len(pipes) for cause, us in time.idle_us.items()})
    return total


def _change(old: float | None, new: float | None) -> str:
    return f"{new / old - 1:+.1%}" if old and new is not None and new != old else ""


def output_modes(checked: Check, seed: int = 0) -> Markup:
    """The error that each of Fixpipe's outputs would bring."""
    if checked.verdict == "rejected" or not (modes := Numerics.of(checked.config, checked.chip).output_errors(seed)):
        return Markup()
    rows = ((mode.out_dtype, mode.quant_mode, f"{mode.max_abs_error:.2g}", f"{mode.tolerance:.2g}") for mode in modes)
    return heading("Output modes, on one tile") + table(
        ("output type", "quant mode", "largest error", "tolerance"), rows
    )
