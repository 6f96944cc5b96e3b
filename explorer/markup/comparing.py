"""What is said of a run against its baseline, on the page and in the report alike."""

from markupsafe import Markup

from explorer.markup.elements import note, tag
from sim import Result
from sim.analysis.change import attribution
from sim.analysis.place import place_of
from sim.answers.likeness import other_work


def why_different(result: Result, baseline: Result) -> Markup:
    """In time, if both have one."""
    ours, theirs = result.breakdown, baseline.breakdown
    if not (ours and theirs):
        return Markup()
    return tag("p", "fa-change", tag("b", "", attribution(ours, theirs, other_work(result, baseline))))


def pairing(baseline: Result, result: Result) -> Markup:
    """Why the two timelines are of different blocks or items, if they are."""
    if not (baseline.trace and result.trace):
        return Markup()
    if len({(each.program.first_block + each.block, each.item) for each in (baseline.trace, result.trace)}) == 1:
        return Markup()
    theirs, ours = place_of(baseline.trace), place_of(result.trace)
    if baseline.time_us is None:
        return note(f"The baseline is shown where it hangs, in {theirs}, and the current run in {ours}.")
    return note(f"The two runs deal out their work differently. The baseline's nearest match to {ours} is {theirs}.")
