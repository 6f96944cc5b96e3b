"""Colours. The hues are Okabe and Ito's, which stay apart under every kind of colour blindness."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.program.program import SETUP

BLUE, ORANGE, GREEN, PINK = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
SKY, VERMILLION, YELLOW, VIOLET, GREY = "#56B4E9", "#D55E00", "#F0E442", "#785EF0", "#8A94A3"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, VIOLET, VERMILLION, GREY)
VERDICTS = {"ok": GREEN, "rejected": GREY, "deadlock": VIOLET, "wrong": VERMILLION}

_PALE_STAGES = ("#8CC3E8", "#F5D08A", "#86D6BD", "#E8BCD5")
_CAUSES = {
    "FIFO credit": VERMILLION,
    "flag service": VIOLET,
    "issue": YELLOW,
    "buffer": "#5F6B7A",
    "operands": "#AEB7C2",
    "barrier": "#882255",
    "dispatch": "#A6761D",
}
_NOTHING_LEFT = "#8A94A340"


class Theme(NamedTuple):
    ink: str
    rule: str
    paper: str


LIGHT, DARK = Theme("#2B3442", "#DFE4EA", "#FFFFFF"), Theme("#D7DEE8", "#333C4A", "#1A202A")


def stage_colour(stage: str, stages: Sequence[str]) -> str:
    return GREY if stage == SETUP else SERIES[stages.index(stage) % len(SERIES)]


def cause_colour(cause: str, stages: Sequence[str]) -> str:
    """Waiting for a stage's data is a pale form of that stage's colour."""
    if (stage := cause.removeprefix("data from ")) in stages:
        return _PALE_STAGES[stages.index(stage) % len(_PALE_STAGES)]
    return _CAUSES.get(cause, _NOTHING_LEFT)
