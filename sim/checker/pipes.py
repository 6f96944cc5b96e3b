"""When an instruction may start before an earlier one on its own pipe has ended."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.checker import passes
from sim.checker.graph import Graph, Small
from sim.checker.passes import ALL_LANES, NONE
from sim.program.instructions import LANES, Instruction
from sim.program.operations import inner_barrier
from sim.program.overlaps import HIDDEN, is_small, repeats_of
from sim.program.program import Program
from sim.program.steps import steps_of

# `own` and `between` count towards HIDDEN: as the first of a pair, and as one that stands between.
_TRAITS = np.dtype([(name, np.int32) for name in ("own", "between", "bars", "ends_parted", "parts_midway")])
_PIPES = sorted({pipe for _, pipe in LANES})
_LANE_OF = np.array(
    [[LANES.index((core, p)) if (core, p) in LANES else NONE for p in _PIPES] + [NONE] for core in range(3)]
)

_known: weakref.WeakKeyDictionary[Program, NDArray[Any]] = weakref.WeakKeyDictionary()


def traits(program: Program) -> NDArray[Any]:
    """Of each distinct instruction."""
    if program not in _known:
        overlaps = not program.chip.register_vectors
        _known[program] = np.array([_traits(each, overlaps) for each in steps_of(program).instructions], _TRAITS)
    return _known[program]


def _traits(instruction: Instruction, vectors_overlap: bool) -> tuple[int, int, int, bool, bool]:
    pipe, dst = instruction.pipe, instruction.dst
    if dst is None:
        return 0, 0, _PIPES.index(pipe) if instruction.op == "barrier" and pipe in _PIPES else NONE, False, False
    own = between = HIDDEN
    if pipe == "V" and vectors_overlap:
        own = between = min(max(map(repeats_of, instruction.operands)), HIDDEN)
    elif pipe == "M" and is_small(dst):
        own = 0
    elif pipe in ("MTE2", "MTE3"):
        own = between = 0
    barrier, _ = inner_barrier(instruction)
    return own, between, NONE, barrier == "after", barrier == "midway"


def settled(graph: Graph, clocks: Small) -> Small:
    """For each step: the last one of its pipe that has surely ended, or that enough work hides, when it starts."""
    return _settled(graph, clocks, traits(graph.program))


def parted(graph: Graph, clocks: Small) -> Small:
    """For each step: the last one of its pipe that the kernel's own barriers and signals have made end by then."""
    table = np.zeros_like(traits(graph.program))
    table["bars"] = traits(graph.program)["bars"]
    return _settled(graph, clocks, table)


def _settled(graph: Graph, clocks: Small, table: NDArray[Any]) -> Small:
    found = np.empty(len(graph.lane), np.int32)
    barred = _LANE_OF[graph.cores, table["bars"][graph.distinct]]
    last, latest = np.full((2, ALL_LANES), NONE, np.int32)
    work = np.empty(len(graph.lane), np.int32)
    links = graph.instruction, graph.lane, graph.kind, graph.source, graph.gate
    passes.settle(*links, clocks, graph.distinct, barred, table, last, latest, work, found)
    return found
