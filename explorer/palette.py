"""Colours, named by what they mean: each has one meaning on the whole page.

The stages and the fault have Okabe and Ito's hues, which stay apart under every kind of colour blindness.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sim.program.program import SETUP

NEUTRAL, PALE_NEUTRAL = "#5C7099", "#B4C0DA"  # an amount of no particular kind, and its neighbour
CHOSEN = "#F0E442"
FAULT, NEVER_ENDS = "#D55E00", "#785EF0"
VERDICTS = {"ok": NEUTRAL, "rejected": "#77706A", "deadlock": NEVER_ENDS, "wrong": FAULT}
LAUNCH = "#C9B79C"
NO_WORK = "#8A94A355"  # a group without a block, or a pipe that is done with its block
FIFO_FULL = "#A3205F"
READ, WRITTEN, BANDWIDTH = "#7FD4DE", "#1B9AAA", "#136F7A"  # global memory's traffic, and the time lost to sharing it
GUIDE = "#8A94A3"  # lines that carry no data
# They only tell apart the series of one chart, beside its legend. From Paul Tol's muted scheme.
SERIES = ("#AA4499", "#999933", "#CC6677", "#6699CC", "#117733", "#DDCC77", "#5544AA", "#44AA99")

_STAGES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#7CB518", "#B05CC6", "#E8746B")
_PALE_STAGES = ("#8CC3E8", "#F5D08A", "#86D6BD", "#E8BCD5", "#C4E6FA", "#C5E38F", "#DDB5E8", "#F6C0BB")
_SETUP = "#948B99"
_CAUSES = {
    "FIFO credit": FIFO_FULL,
    "flag service": "#8C5A2B",
    "issue": "#B5B35C",
    "buffer": "#666666",
    "operands": "#B3B3B3",
    "barrier": "#4B5D3A",
    "dispatch": NO_WORK,
    "block end": NO_WORK,
}
_OWN_CAUSE = "#C98B7A"  # one that a kernel names itself


class Theme(NamedTuple):
    ink: str
    rule: str
    paper: str


LIGHT, DARK = Theme("#2B3442", "#DFE4EA", "#FFFFFF"), Theme("#D7DEE8", "#333C4A", "#1A202A")


def stage_colour(stage: str, stages: Sequence[str]) -> str:
    return _SETUP if stage == SETUP else _STAGES[stages.index(stage) % len(_STAGES)]


def cause_colour(cause: str, stages: Sequence[str]) -> str:
    """Waiting for a stage's data is a pale form of that stage's colour."""
    if (stage := cause.removeprefix("data from ")) in stages:
        return _PALE_STAGES[stages.index(stage) % len(_PALE_STAGES)]
    return _CAUSES.get(cause, _OWN_CAUSE)
