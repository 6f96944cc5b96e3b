"""What a block's accesses do wrong: races, overruns, and reads of bytes that nothing wrote."""

import itertools
from collections.abc import Iterator

import numpy as np

from sim.checker import passes
from sim.checker.accesses import Accesses
from sim.checker.findings import OK, WRONG, Finding, Overwrite
from sim.checker.graph import Graph, Small
from sim.checker.passes import ALL_LANES, FIRST_SCALAR_LANE, NONE
from sim.checker.schedules import Schedule, holding, late
from sim.program.instructions import SCALAR_UNIT, SECOND_VECTOR
from sim.program.program import Assumption, Ints

_PAIRS_KEPT, _PAIRS_REPLAYED = 64, 4


def overruns(accesses: Accesses) -> Iterator[Finding]:
    for access in _first_of_each_space(accesses, accesses.overruns):
        line, space = accesses.graph.line(accesses.step[access]), accesses.space[access]
        message = (
            f"{line} {'writes' if accesses.writes[access] else 'reads'} bytes {accesses.start[access]:,} to "
            f"{accesses.end[access]:,} of {accesses.spaces[space]}, which has {accesses.sizes[space]:,}."
        )
        yield Finding(
            "overrun", WRONG, message, accesses.graph.block, space=accesses.spaces[space], instructions=(line,)
        )


def races(accesses: Accesses, order: Small, clocks: Small) -> Iterator[Finding]:
    """`order` must keep the program's assumptions, or an excused race could hide one that is not."""
    graph, (rows, firsts, cells, count) = accesses.graph, accesses.in_cells()
    assumptions = (None, *graph.program.assumptions)
    counts = np.zeros((len(accesses.spaces), len(assumptions)), np.int64)
    pairs = np.empty((*counts.shape, _PAIRS_KEPT, 2), np.int32)
    written, unwritten = np.full((2, count), NONE, np.int32)
    shadow = (written, np.zeros(count, np.int32), np.empty((count, ALL_LANES), np.int32), unwritten)
    passes.find_races(order, graph.lane, clocks, accesses.first, rows, firsts, cells, *shadow, counts, pairs)
    for space, excuse in np.argwhere(counts).tolist():
        found = [_as_meant(accesses, *pair) for pair in pairs[space, excuse, : counts[space, excuse]].tolist()]
        yield _race(accesses, found, assumptions[excuse])
    reads = np.sort(unwritten[unwritten >= 0])
    for access in _first_of_each_space(
        accesses, reads[~(accesses.counts_as_written | (counts[:, 0] > 0))[accesses.space[reads]]]
    ):
        line, operand = graph.line(accesses.step[access]), accesses.operand(access)
        message = f"{line} reads bytes of {_named(operand.buffer, operand.space)} that nothing has written."
        yield Finding("unwritten-read", OK, message, graph.block, space=operand.space, instructions=(line,))


def _first_of_each_space(accesses: Accesses, chosen: Ints | Small) -> list[int]:
    return chosen[np.unique(accesses.space[chosen], return_index=True)[1]].tolist() if len(chosen) else []


def _named(buffer: str, space: str) -> str:
    return space if buffer in ("", space) else f"{buffer} in {space}"


def _as_meant(accesses: Accesses, one: int, other: int) -> tuple[int, int]:
    """On one core, in the listing's order. Across cores the earlier tile goes first, and within a tile the write."""
    graph = accesses.graph
    if graph.core[accesses.step[one]] == graph.core[accesses.step[other]]:
        return min(one, other), max(one, other)
    tiles = graph.calls["tile"][graph.call[graph.instruction[accesses.step[[one, other]]]]]
    return (
        (one, other) if (tiles[0], not accesses.writes[one]) <= (tiles[1], not accesses.writes[other]) else (other, one)
    )


def _race(accesses: Accesses, pairs: list[tuple[int, int]], excuse: Assumption | None) -> Finding:
    graph, pair = accesses.graph, list(pairs[0])
    steps, writes = accesses.step[pair].tolist(), accesses.writes[pair].tolist()
    lines, verbs = tuple(map(graph.line, steps)), ["writes" if each else "reads" for each in writes]
    writer = 1 if writes[1] else 0
    operand = accesses.operand(pair[writer])
    region = graph.program.region_at(operand)
    slot = region.slot_at(operand.address) if region else 0
    place = f"slot {slot} of " * bool(region and region.slots > 1) + _named(
        region.name if region else "", operand.space
    )
    message = (
        f"A race on {place}: {lines[0]} {verbs[0]} it, {lines[1]} {verbs[1]} it, and nothing orders them. "
        f"{_remedy(graph, *steps)} would."
    )
    exposing = _exposing(graph, accesses.step[np.array(pairs)])
    if excuse:
        message = f"{message} The kernel assumes that {excuse.claim}"
        exposing = tuple(schedule._replace(keeps_assumptions=False) for schedule in exposing)
    return Finding(
        excuse.name if excuse else "race",
        OK if excuse else WRONG,
        message,
        graph.block,
        Overwrite(region.name if region else operand.space, slot, *lines[writer][2:4], *lines[1 - writer][2:4]),
        space=operand.space,
        instructions=lines,
        exposed_by=exposing,
        unavoidable=bool(excuse and excuse.unavoidable),
    )


def _remedy(graph: Graph, first: int, second: int) -> str:
    """An event or a flag that is not yet in use."""
    source, target = (graph.instruction_at(step).pipe or SCALAR_UNIT for step in (first, second))
    cores, channels = graph.core[[first, second]].tolist(), graph.steps.channels
    if cores[0] == cores[1]:
        used = {channel.number for channel in channels if channel.event == (source, target)}
        event = f"{source} {target} {next(n for n in itertools.count() if n not in used)}"
        return f"`set {event}` after the first and `wait {event}` before the second"
    if 0 not in cores:
        return "Giving each vector core bytes of its own, or a flag to the cube and one back,"
    used = {channel.number for channel in channels if channel.kind == "flag"}
    flag = next((n for n in range(SECOND_VECTOR) if n not in used), 0)
    if graph.program.point_to_point:
        sent, awaited = (flag + SECOND_VECTOR * (core == 0 and 2 in cores) for core in cores)
        return f"`xset {source} {sent}` after the first and `xwait {target} {awaited}` before the second"
    return f"`xset {source} {flag}` after the first and `xwait {flag}` before the second, alike on both vector cores,"


def _exposing(graph: Graph, pairs: Ints) -> tuple[Schedule, ...]:
    """One pair may be harmless, as when the values are the same, so slow pipes and other pairs are tried too."""
    spread_out = pairs[np.linspace(0, len(pairs) - 1, _PAIRS_REPLAYED).astype(int)]
    held = [holding(*graph.line(step)[:2]) for step in spread_out.T.ravel().tolist()]
    slow = [late(graph.lane_name(step)) for step in pairs.T.ravel().tolist() if graph.lane[step] < FIRST_SCALAR_LANE]
    return tuple(dict.fromkeys([held[0], *slow, *held]))
