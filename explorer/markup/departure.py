"""What a replay comes to, in a sentence: where the run departs from fp64, or that it does not."""

from markupsafe import Markup

from explorer.markup.elements import note, tag
from sim import Verification


def departure(subject: str, replayed: Verification) -> Markup:
    """`subject` starts the sentence: "The run", or a part of it."""
    facts = dict(replayed.numerical_summary())
    if not (replayed.replay and replayed.experiment):
        return tag("p", "fa-message", f"{subject} has no numbers: {facts['replay'].removeprefix('none: ')}.")
    covered = f"Replayed: {replayed.experiment.coverage}."
    measure = f"{str(replayed.replay)[:1].upper()}{str(replayed.replay)[1:]}."
    if replayed.passed:
        return tag("p", "fa-finding fa-remark", tag("b", "", f"{subject} agrees with fp64."), f" {measure} {covered}")
    if not replayed.replay.passes:
        first, details = f"{subject} {_place(replayed)}.", [measure, *(f"{f}." for f in replayed.replay.faults[:1])]
    elif "because" in facts:
        first, details = f"{subject} fails: {facts['because']}.", [measure]
    else:
        first = f"{subject} agrees with fp64, but the output that you gave does not."
        details = [f"{name} {given.describe()}." for name, given in replayed.given.items() if given.past_tolerance]
    return tag("div", "fa-finding fa-error", tag("b", "", first), note(" ".join([*details, covered])))


def _place(replayed: Verification) -> str:
    if replayed.departure:
        tile, stage = replayed.departure
        block = "" if replayed.experiment and replayed.experiment.part else f"in block {replayed.worst_block}, "
        return f"departs from fp64 {block}at tile {tile}, in {stage}"
    if replayed.replay and replayed.replay.error <= replayed.replay.tolerance:
        return "reaches out of bounds"
    return f"departs from fp64 most at {replayed.worst}"
