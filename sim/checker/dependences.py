"""What each instruction truly depends on: the writes that it reads, and the accesses whose bytes it overwrites.

The program's own synchronisation only tells which of two accesses is meant to come first. A pipe keeps its order, so
a dependence is left out if it stays on one pipe, or if an earlier one between the same two pipes implies it.
"""

from typing import Any, NamedTuple

import numpy as np

from sim.checker.accesses import MAX_COVER, Accesses, refuse_past
from sim.checker.footprints import footprints
from sim.checker.graph import Graph, Small
from sim.checker.meetings import meetings_of
from sim.checker.passes import ALL_LANES, ATOMIC, NONE, WRITES
from sim.program.program import Ints, Program
from sim.program.steps import WORK, spread
from sim.support.jit import compiled, helper


class Dependences(NamedTuple):
    """Between two pipes, both ends come in the pipes' order."""

    earlier: Ints
    later: Ints


def within_block(graph: Graph) -> Dependences:
    """As steps of a block that finishes."""
    accesses = Accesses(graph)
    rows, firsts, cells, count = accesses.in_cells()
    order = graph.walk(assumed=_intended(accesses)).order
    order = order[graph.kind[order] == WORK]
    rows = rows.take(spread(accesses.first[order], np.diff(accesses.first)[order])[1])
    how, footprint = rows["writes"] + (rows["role"] == ATOMIC), rows["footprint"]
    return _of_uses(rows["step"], how, firsts[footprint], firsts[footprint + 1], cells, count, graph.lane, ALL_LANES)


def _intended(accesses: Accesses) -> Small:
    """What a step follows if nothing else decides, as in a race: the kernel's assumptions, and its core's listing."""
    graph = accesses.graph
    previous = np.arange(-1, len(graph.lane) - 1, dtype=np.int32)
    previous[np.diff(graph.core, prepend=NONE) != 0] = NONE
    listed = np.column_stack([previous, previous])
    assumed = accesses.assumed if graph.program.assumptions else None
    return listed if assumed is None else np.where(assumed == NONE, listed, assumed)


def between_blocks(program: Program, graphs: list[Graph]) -> Dependences:
    """Of a launch's first blocks, which meet at all-core barriers. Their steps are numbered one block after another."""
    rows = footprints(program)
    after, _, turn = meetings_of(program).standing(program, rows)
    firsts = np.cumsum([0, *(len(graph.lane) for graph in graphs)])
    step = np.zeros(len(rows.block), np.int64)
    for block, graph in enumerate(graphs):
        own, work = rows.block == block, np.flatnonzero(graph.kind == WORK)
        instructions = graph.instructions(rows.core[own], rows.call[own], rows.position[own])
        step[own] = firsts[block] + work[np.searchsorted(graph.instruction[work], instructions)]
    order = np.lexsort((turn, rows.block, after.sum(axis=1)))
    order = order[rows.block[order] < len(graphs)]
    row, start, end = rows.where(order).runs()
    edges, places = np.unique(np.append(start, end), return_inverse=True)
    low, high = places.reshape(2, -1)
    refuse_past(len(edges), MAX_COVER)
    lane = np.concatenate([block * ALL_LANES + graph.lane for block, graph in enumerate(graphs)])
    uses = step[order][row], rows.writes[order][row], low, high
    earlier, later = _of_uses(*uses, np.arange(len(edges)), len(edges), lane, len(graphs) * ALL_LANES)
    is_apart = lane[earlier] // ALL_LANES != lane[later] // ALL_LANES
    return Dependences(earlier[is_apart], later[is_apart])


def _of_uses(step: Any, how: Any, low: Any, high: Any, cells: Any, count: int, lane: Any, lanes: int) -> Dependences:
    """Of accesses in a legal order, each of which covers `cells[low:high]` of `count` cells."""
    cover = int((high - low).sum(dtype=np.int64))
    given = step, how, low, high, cells, lane
    step, how, low, high, cells, lane = (np.ascontiguousarray(each, np.int32) for each in given)
    shadow, latest = np.full((count, 2), NONE, np.int32), np.full((lanes, lanes), NONE, np.int32)
    # Room for the worst case. Only the start of each is ever touched.
    nodes = np.empty((min(cover, 2 * lanes * count) + 1, 3), np.int32)
    found = np.empty((min(2 * cover, lanes * len(step)) + 1, 2), np.int32)
    earlier, later = found[: _find(step, how, low, high, cells, lane, shadow, latest, nodes, found)].T.astype(np.int64)
    return Dependences(earlier, later)


@helper
def _depend(earlier: int, later: int, lane: Any, latest: Any, found: Any, count: int) -> int:
    """`latest` has the place in `found` of the last dependence between each two lanes. Returns the new count."""
    if lane[earlier] == lane[later]:
        return count
    last = latest[lane[later], lane[earlier]]
    if last != NONE and found[last, 0] >= earlier:
        return count
    if last != NONE and found[last, 1] == later:
        found[last, 0] = earlier
        return count
    found[count, 0], found[count, 1], latest[lane[later], lane[earlier]] = earlier, later, count
    return count + 1


@compiled
def _find(
    step: Any, how: Any, low: Any, high: Any, cells: Any, lane: Any, shadow: Any, latest: Any, nodes: Any, found: Any
) -> int:
    """`shadow` has each cell's last write, and a list of each lane's last read and last atomic add since.

    A node of a list is a step, its use and the next node. Only two reads, or two adds, need no order.
    """
    count, fresh, spare = 0, 0, NONE
    for access in range(len(step)):
        own, use = step[access], how[access]
        for place in range(low[access], high[access]):
            cell = cells[place]
            if shadow[cell, 0] != NONE:
                count = _depend(shadow[cell, 0], own, lane, latest, found, count)
            node, is_listed = shadow[cell, 1], False
            while node != NONE:
                following = nodes[node, 2]
                if nodes[node, 1] != use:
                    count = _depend(nodes[node, 0], own, lane, latest, found, count)
                elif lane[nodes[node, 0]] == lane[own]:
                    nodes[node, 0], is_listed = own, True
                if use == WRITES:
                    nodes[node, 2], spare = spare, node
                node = following
            if use == WRITES:
                shadow[cell, 0], shadow[cell, 1] = own, NONE
            elif not is_listed:
                if spare == NONE:
                    node, fresh = fresh, fresh + 1
                else:
                    node, spare = spare, nodes[spare, 2]
                nodes[node, 0], nodes[node, 1], nodes[node, 2], shadow[cell, 1] = own, use, shadow[cell, 1], node
    return count
