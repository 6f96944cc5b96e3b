"""What a block's accesses do wrong: races, overruns, and reads of bytes that nothing wrote."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.checker import passes
from sim.checker.accesses import Accesses, Cells
from sim.checker.findings import HAZARD_RULE, MOST_OF_A_KIND, OK, SCRATCH_RULE, WRONG, Finding, Overwrite
from sim.checker.graph import Graph, Small
from sim.checker.passes import ALL_LANES, FIRST_SCALAR_LANE, HAZARD, NONE, SPOILT
from sim.checker.pipes import settled
from sim.checker.racing_lines import with_further_pairs
from sim.checker.remedies import remedy
from sim.checker.schedules import Schedule, holding, late
from sim.program.instructions import CORES, LANE_NAMES, Operand
from sim.program.program import Assumption, Ints
from sim.program.scratch import LIBRARY, library_scratch

_KEYS, _PAIRS_KEPT, _PAIRS_REPLAYED = 1024, 2048, 4


def overruns(accesses: Accesses) -> Iterator[Finding]:
    straying = accesses.overruns
    sites = accesses.graph.sites[accesses.graph.instruction[accesses.step[straying]]] if len(straying) else straying
    for access in straying[np.unique(sites, return_index=True)[1]][:MOST_OF_A_KIND].tolist():
        line, space = accesses.graph.line(accesses.step[access]), accesses.space[access]
        message = (
            f"{line} {'writes' if accesses.writes[access] else 'reads'} bytes {accesses.start[access]:,} to "
            f"{accesses.end[access]:,} of {accesses.spaces[space]}, which has {accesses.sizes[space]:,}."
        )
        yield Finding(
            "overrun", WRONG, message, accesses.graph.block, space=accesses.spaces[space], instructions=(line,)
        )


def _conflicts(accesses: Accesses, cells: Cells, order: Small, clocks: Small) -> tuple[list[Small], Small]:
    """For each space, excuse and pair of sites, earliest first: pairs of accesses, each with that excuse.

    And each cell's first read that nothing has written.
    """
    (keys, counts), pairs = np.zeros((2, _KEYS), np.int64), np.empty((_KEYS, _PAIRS_KEPT, 3), np.int32)
    graph, count = accesses.graph, cells[-1]
    written, unwritten = np.full((2, count), NONE, np.int32)
    has_data, readers = np.zeros((2, count), np.int32)
    shadow = (written, has_data, readers, np.empty((count, 2 * ALL_LANES), np.int32), unwritten)
    ordering = order, graph.lane, clocks, settled(graph, clocks)
    passes.find_races(*ordering, accesses.first, *cells[:-1], *shadow, keys, counts, pairs)
    slots = sorted(np.flatnonzero(counts).tolist(), key=lambda slot: pairs[slot, 0, 1])
    return [pairs[slot, : counts[slot]] for slot in slots], unwritten


def races(accesses: Accesses, order: Small, clocks: Small, known: set[Any]) -> Iterator[Finding]:
    """`order` must keep the program's assumptions, or an excused race could hide one that is not.

    It leaves out the pairs of sites that other blocks have made `known`, and adds its own.
    """
    graph, cells = accesses.graph, accesses.in_cells()
    conflicts, unwritten = _conflicts(accesses, cells, order, clocks)
    if any(not each[0, 2] and not any(map(accesses.is_scratch, each[0, :2])) for each in conflicts):
        # A pipe that has lost its wait runs far ahead. The listing's order names the pair next to the fault instead.
        order = graph.walk(np.arange(len(graph.lane)), accesses.assumed if graph.program.assumptions else None).order
        conflicts, unwritten = _conflicts(accesses, cells, order, clocks)
    has_race, told = np.zeros(len(accesses.spaces), bool), Counter[tuple[int, int]]()
    findings: list[Finding] = []
    for found in conflicts:
        space, excuse = int(accesses.space[found[0, 1]]), int(found[0, 2])
        has_race[space] |= excuse == 0
        told[space, excuse] += 1
        sites = sorted(cells[0][["site", "role"]][found[0, :2]].tolist())
        if told[space, excuse] <= MOST_OF_A_KIND and (key := (accesses.spaces[space], excuse, *sites)) not in known:
            known.add(key)
            if excuse < 0:
                findings.append({HAZARD: _hazard, SPOILT: _spoilt}[excuse](accesses, found[0, :2]))
            else:
                assumption = (None, *graph.program.assumptions)[excuse]
                findings.append(_race(accesses, _as_meant(accesses, found[:, :2]), assumption))
    yield from (
        with_further_pairs(findings, accesses, cells, order, clocks) if graph.program.language == "c++" else findings
    )
    reads = np.sort(unwritten[unwritten >= 0])
    for access in _first_of_each_space(
        accesses, reads[~(accesses.counts_as_written | has_race)[accesses.space[reads]]]
    ):
        line, operand = graph.line(accesses.step[access]), accesses.operand(access)
        message = f"{line} reads bytes of {_named(operand.buffer, operand.space)} that nothing has written."
        yield Finding("unwritten-read", OK, message, graph.block, space=operand.space, instructions=(line,))


def _first_of_each_space(accesses: Accesses, chosen: Ints | Small) -> list[int]:
    return chosen[np.unique(accesses.space[chosen], return_index=True)[1]].tolist() if len(chosen) else []


def _named(buffer: str, space: str) -> str:
    return space if buffer in ("", space) else f"{buffer} in {space}"


def _verb(accesses: Accesses, access: int) -> str:
    if accesses.is_scratch(access):
        return "overwrites it with scratch"
    return "writes it" if accesses.writes[access] else "reads it"


def _as_meant(accesses: Accesses, pairs: Small) -> Small:
    """On one core, in the listing's order. Across cores the earlier tile goes first, and within a tile the write."""
    graph, steps = accesses.graph, accesses.step[pairs]
    turn = 2 * graph.calls["tile"][graph.call[graph.instruction[steps]]].astype(np.int64) + ~accesses.writes[pairs]
    is_alone = graph.core[steps[:, 0]] == graph.core[steps[:, 1]]
    is_reversed = np.where(is_alone, pairs[:, 0] > pairs[:, 1], turn[:, 0] > turn[:, 1])
    return np.where(is_reversed[:, None], pairs[:, ::-1], pairs)


def _hazard(accesses: Accesses, pair: Small) -> Finding:
    graph, steps, operand = accesses.graph, accesses.step[pair].tolist(), accesses.operand(pair[1])
    lines, pipe = tuple(map(graph.line, steps)), graph.instruction_at(steps[0]).pipe
    message = (
        f"A hazard on {_named(operand.buffer, operand.space)}: {lines[0]} writes it, and {lines[1]} "
        f"{'writes' if accesses.writes[pair[1]] else 'reads'} it so soon after on {pipe} that the two may overlap. "
        f"{remedy(graph, *steps)} would part them."
    )
    return Finding(HAZARD_RULE, WRONG, message, graph.block, space=operand.space, instructions=lines)


def _spoilt(accesses: Accesses, pair: Small) -> Finding:
    graph, (scratch, operand) = accesses.graph, map(accesses.operand, pair)
    lines = tuple(map(graph.line, accesses.step[pair].tolist()))
    message = (
        f"Data in {_named(operand.buffer, operand.space)} is lost: {lines[0]} overwrites it with scratch, and then "
        f"{lines[1]} reads it. {_keep_clear(accesses, scratch)}"
    )
    return Finding(SCRATCH_RULE, WRONG, message, graph.block, space=operand.space, instructions=lines)


def _keep_clear(accesses: Accesses, scratch: Operand) -> str:
    if scratch.buffer != LIBRARY:
        return "Give it a scratch tile that holds nothing else."
    kept = library_scratch(accesses.graph.program.chip)
    return (
        f"The library keeps bytes {kept.start:,} to {kept.stop:,} of UB for its own use, and takes {scratch.nbytes:,} "
        "of them here. Keep your buffers below."
    )


def _race(accesses: Accesses, pairs: Small, excuse: Assumption | None) -> Finding:
    graph, pair = accesses.graph, pairs[0].tolist()
    steps, writes = accesses.step[pair].tolist(), accesses.writes[pair].tolist()
    lines, verbs = tuple(map(graph.line, steps)), [_verb(accesses, each) for each in pair]
    writer = 1 if writes[1] else 0
    scratch = next((each for each in pair if accesses.is_scratch(each)), None)
    operand = accesses.operand(pair[writer] if scratch is None else pair[pair[0] == scratch])
    region = graph.program.region_at(operand)
    slot = region.slot_at(operand.address) if region else 0
    place = f"slot {slot} of " * bool(region and region.slots > 1) + _named(
        region.name if region else "", operand.space
    )
    message = f"A race on {place}: {lines[0]} {verbs[0]}, {lines[1]} {verbs[1]}, and nothing orders them. " + (
        f"{remedy(graph, *steps)} would." if scratch is None else _keep_clear(accesses, accesses.operand(scratch))
    )
    exposing = _exposing(graph, accesses.step[pairs[:64]])
    if excuse:
        message = f"{message} The kernel assumes that {excuse.claim}"
        exposing = tuple(schedule._replace(keeps_assumptions=False) for schedule in exposing)
    return Finding(
        excuse.name if excuse else "race" if scratch is None else SCRATCH_RULE,
        OK if excuse else WRONG,
        message,
        graph.block,
        Overwrite(region.name if region else operand.space, slot, *lines[writer][2:4], *lines[1 - writer][2:4]),
        space=operand.space,
        instructions=lines,
        exposed_by=exposing,
        instances=graph.places[graph.instruction[accesses.step[pairs]]],
        unavoidable=bool(excuse and excuse.unavoidable),
    )


def _exposing(graph: Graph, pairs: Ints) -> tuple[Schedule, ...]:
    """One pair may be harmless, as when the values are the same, so slow pipes and other pairs are tried too."""
    spread_out = pairs[np.linspace(0, len(pairs) - 1, _PAIRS_REPLAYED).astype(int)]
    cores = graph.core[steps := spread_out.T.ravel()]
    lines = graph.instruction[steps] - graph.first_lines[cores]
    held = [holding(CORES[core], line) for core, line in zip(cores.tolist(), lines.tolist(), strict=True)]
    lanes = dict.fromkeys(graph.lane[pairs.T.ravel()].tolist())
    slow = [late(LANE_NAMES[lane]) for lane in lanes if lane < FIRST_SCALAR_LANE]
    return tuple(dict.fromkeys([held[0], *slow, *held]))
