"""Changes to a program's tables, which time a variant of it without recording or lowering it again."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sim.engine.tables import Tables, is_barrier, issue_schedule
from sim.program.program import Floats, Program
from sim.program.sites import Site
from sim.program.steps import AWAIT, HOLD, PASS, SEND, SIGNAL, WORK, steps_of

# It gets the whole launch, or each rearrangement of a long one's sample. Those have the same templates.
Edit = Callable[[Program, Tables], Tables]


def freeing(is_free: Callable[[Site], bool], *, keeps_waits: bool = False) -> Edit:
    """The instructions from these sites take no time."""

    def edit(program: Program, tables: Tables) -> Tables:
        lowered = steps_of(program)
        free = np.array([is_free(site) for site in lowered.distinct_sites], bool)[lowered.sites]
        return freed(program, tables, free, keeps_waits=keeps_waits)

    return edit


def freed(program: Program, tables: Tables, free: NDArray[np.bool_], *, keeps_waits: bool = False) -> Tables:
    """These of `program.lines()` cost nothing to issue or to run, signal at once, and wait for nothing.

    With `keeps_waits` they still wait for events and flags, and only barriers on all pipes go.
    """
    tables, chosen = scaled(tables, np.where(free, 0.0, 1.0)), free[tables.lines]
    steps, issue = tables.code.steps, np.where(free, 0.0, tables.issue)
    kind = steps["kind"]
    steps["latency"][chosen] = 0
    goes = chosen & is_barrier(tables.causes, steps["cause"]) if keeps_waits else chosen
    kind[goes & ((kind == AWAIT) | (kind == HOLD))] = PASS
    kind[chosen & (kind == SEND) & (steps["meeting"] == 0)] = SIGNAL
    steps["issued"], issue_times = issue_schedule(program, tables.lines, steps["position"], issue)
    return dataclasses.replace(tables, code=tables.code._replace(issue_times=issue_times), issue=issue)


def scaled(tables: Tables, factors: Floats) -> Tables:
    """The work of each of `program.lines()`, and the bytes that it moves, multiplied by its factor."""
    steps = tables.code.steps.copy()
    steps["cycles"] *= factors[tables.lines]
    vanished = (steps["kind"] == WORK) & (steps["cycles"] == 0)
    steps["shared"][vanished], steps["demand"][vanished] = 0, 0
    return dataclasses.replace(tables, code=tables.code._replace(steps=steps))
