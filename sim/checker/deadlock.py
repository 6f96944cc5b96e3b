"""Explains why a block cannot finish: the cycle of waits, or the wait that nothing answers."""

import numpy as np

from sim.checker.findings import DEADLOCK, Finding, Wait
from sim.checker.graph import Graph, Walk
from sim.checker.passes import NEVER
from sim.program.instructions import CORES
from sim.program.steps import FLAG_KINDS


def deadlock(graph: Graph, walk: Walk) -> Finding:
    steps = _telling_waits(graph, walk)
    waits, lines = tuple(_describe(graph, step) for step in steps), tuple(map(graph.line, steps))
    told = [f"{wait} ({line.site})" if line.site else str(wait) for wait, line in zip(waits, lines, strict=True)]
    message = f"Block {graph.program.first_block + graph.block} never finishes: {'; '.join(told)}."
    for core, slot in np.argwhere(graph.taken > graph.given)[:1].tolist():
        counts = f"{graph.taken[core, slot]:,} waits for {graph.token_name(slot)}, and {graph.given[slot]:,} sets"
        message += f" {CORES[core]} has {counts} to meet them."
    return Finding("deadlock", DEADLOCK, message, graph.block, waits=waits, instructions=lines)


def _telling_waits(graph: Graph, walk: Walk) -> list[int]:
    def is_issued(step: int) -> bool:
        gate = graph.gate[step]
        return bool(gate < 0 or not 0 <= walk.stuck[graph.lane[gate]] <= gate)

    stuck = sorted(walk.stuck[walk.stuck >= 0].tolist())
    chain = [next((step for step in stuck if is_issued(step) and graph.source[step] == NEVER), stuck[0])]
    while (blocker := graph.source[chain[-1]] if is_issued(chain[-1]) else graph.gate[chain[-1]]) != NEVER:
        if (head := int(walk.stuck[graph.lane[blocker]])) in chain:
            cycle = list(filter(is_issued, chain[chain.index(head) :]))
            # Events within a core only pass a wait along, so name them only when no flag is involved.
            named = [step for step in cycle if graph.channel(graph.slot[step]).kind in FLAG_KINDS] or cycle
            first = named.index(min(named))  # tell it from the cube's side
            return named[first:] + named[:first]
        chain.append(head)
    return chain[-1:]


def _describe(graph: Graph, step: int) -> Wait:
    here, source = graph.line(step), graph.source[step]
    setter = ("", 0) if source == NEVER else graph.line(source)[2:4]
    return Wait(graph.lane_name(step), here.stage, here.tile, graph.token_name(graph.slot[step]), *setter)
