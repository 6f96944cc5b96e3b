"""Choices among the orders that a program allows."""

from typing import NamedTuple

from sim.program.instructions import LANE_NAMES


class Schedule(NamedTuple):
    """Pipes of a lower rank go first. Within a rank, the lower line does."""

    name: str
    ranks: tuple[int, ...] = (0,) * len(LANE_NAMES)
    held: tuple[str, int] | None = None  # the core and the line of an instruction that runs as late as it can
    seed: int | None = None  # choose at random instead
    keeps_assumptions: bool = True


CUBE_AHEAD = Schedule("cube ahead", (0, 1, 2, 3, 4, 5, 6, 4, 5, 6))
VECTORS_AHEAD = Schedule("vectors ahead", (6, 5, 4, 3, 2, 1, 0, 2, 1, 0))


def late(lane: str) -> Schedule:
    return Schedule(f"{lane} late", tuple(int(name == lane) for name in LANE_NAMES))


def holding(core: str, line: int) -> Schedule:
    return Schedule(f"line {line} of {core} late", held=(core, line))


def at_random(seed: int) -> Schedule:
    return Schedule(f"random {seed}", seed=seed)
