"""The order in which a schedule runs a block's instructions."""

import numpy as np
from numpy.typing import NDArray

from sim.checker.accesses import Accesses
from sim.checker.graph import Graph
from sim.checker.meetings import meetings_of
from sim.checker.passes import ALL_LANES
from sim.checker.schedules import Schedule
from sim.program.instructions import CORES
from sim.program.program import Ints, Program
from sim.program.steps import WORK


def turns_of(program: Program, schedule: Schedule) -> list[tuple[int, Ints]]:
    """For a launch whose blocks meet: each turn is a block, and what it runs before it must wait for the others."""
    turns = []
    for block in range(program.blocks):
        graph, instructions = _ordered(program, block, schedule)
        levels = meetings_of(program).levels(program, block)[instructions]
        order = levels.argsort(kind="stable")
        distinct, firsts = np.unique(levels[order], return_index=True)
        parts = np.split(graph.places[instructions[order]], firsts[1:])
        turns += [(level, block, part) for level, part in zip(distinct.tolist(), parts, strict=False)]
    return [(block, part) for _, block, part in sorted(turns, key=lambda turn: turn[:2])]


def order_of(program: Program, block: int, schedule: Schedule, needed: NDArray[np.bool_] | None = None) -> Ints:
    """A row of core, call and position for each instruction that gets to run, or for those that are `needed`."""
    graph, instructions = _ordered(program, block, schedule)
    places: Ints = graph.places[instructions if needed is None else instructions[needed[instructions]]]
    return places


def _ordered(program: Program, block: int, schedule: Schedule) -> tuple[Graph, Ints]:
    graph = Graph(program, block)
    line = graph.instruction - graph.first_lines[graph.core]
    if schedule.seed is None:
        ranks = (np.array([*schedule.ranks, *[0] * (ALL_LANES - len(schedule.ranks))])[graph.lane] << 32) + line
    else:
        # Pipes keep a rank for a while, so that one can fall far behind.
        random = np.random.default_rng(schedule.seed)
        spell = line // random.integers(1, 400)
        ranks = random.integers(2**32, size=(int(spell.max(initial=0)) + 1, ALL_LANES))[spell, graph.lane]
    if schedule.held:
        ranks[(graph.core == CORES.index(schedule.held[0])) & (line == schedule.held[1])] = 1 << 48
    assumed = Accesses(graph).assumed if schedule.keeps_assumptions and program.assumptions else None
    order = graph.walk(ranks, assumed).order
    # An instruction runs at the step that does its work, or else at its first.
    acts = np.diff(graph.instruction, prepend=-1) != 0
    acts = np.where(np.isin(graph.instruction, graph.instruction[graph.kind == WORK]), graph.kind == WORK, acts)
    return graph, graph.instruction[order[acts[order]]]
