"""A program with perfect synchronisation, as an edit of the engine's tables.

All of its own events, flags and barriers go. In their place, each true dependence becomes a token that costs nothing
to issue and arrives at once. Calls of one template that give and take the same tokens share their steps.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker.dependences import between_blocks, within_block
from sim.checker.graph import Graph
from sim.checker.passes import ALL_LANES, FIRST_SCALAR_LANE
from sim.checker.survey import mixed, survey
from sim.chips import Chip
from sim.engine.tables import STEP, Code, Tables, strided
from sim.program.instructions import CORES, LANE_NAMES, LANES, PIPES_OF_CORE
from sim.program.program import Ints, Program
from sim.program.steps import AWAIT, HOLD, RELAY, SCALAR, SIGNAL, WORK, spread, steps_of
from sim.support.progress import stop_if_asked

_PIPES = RELAY + 1
_PIPE_OF_LANE = np.array([*(PIPES_OF_CORE[core].index(pipe) for core, pipe in LANES), *[SCALAR] * len(CORES)])
_UNIT_FLAG_LANES = [LANE_NAMES.index("cube.M"), LANE_NAMES.index("cube.FIX")]
_THREADS = 2  # each holds a whole block's steps


class _Links(NamedTuple):
    """The ends of dependences in one block."""

    step: Ints
    gives: Ints  # 1 at the earlier end, 0 at the later
    source: Ints  # the earlier end's lane. Another block's is counted on from ALL_LANES
    target: Ints  # the later end's lane
    onward: Ints  # from this end's block to the later end's


class _Block(NamedTuple):
    """One block's calls, as patterns: a template, and the ends of dependences at its instructions."""

    calls: Ints  # patterns
    first_calls: Ints  # of each core, and one past the last
    template: Ints  # of each pattern
    links: NDArray[Any]  # rows: the pattern, the position in it, and the columns of _Links after `step`


class Dataflow:
    """An `Edit` for a program, or with `is_sample` for the rearrangements of its blocks."""

    def __init__(self, program: Program, chip: Chip, is_sample: bool = False) -> None:
        self._program, self._chip = program, chip
        resident = min(program.second_phase or program.blocks, program.groups)
        meeting = resident if program.has_meetings and resident > 1 else 0
        kinds = _numbered(program.spans) if is_sample else survey(program).kind.copy()
        kinds[:meeting] = np.arange(-meeting, 0)
        _, firsts, self._kind = np.unique(kinds, return_index=True, return_inverse=True)
        self._kind_of_spans = {program.spans[block].tobytes(): kind for kind, block in enumerate(firsts)}
        graphs = [Graph(program, block) for block in range(meeting)]
        apart = _links_between(program, graphs) if meeting else []

        def block_of(number: int) -> _Block:
            graph = graphs[number] if number < meeting else Graph(program, number)
            return _in_patterns(graph, _joined([_links_within(graph), *apart[number : number + 1]]))

        self._blocks: list[_Block] = []
        with ThreadPoolExecutor(_THREADS) as threads:
            for start in range(0, len(firsts), 4 * _THREADS):
                stop_if_asked()
                self._blocks += threads.map(block_of, firsts[start : start + 4 * _THREADS].tolist())
        self._lowered: Tables | None = None

    def __call__(self, program: Program, tables: Tables) -> Tables:
        self._lowered = self._lowered or _lowered(self._program, self._chip, self._blocks, tables)
        is_whole = program is self._program
        kind = self._kind if is_whole else [self._kind_of_spans[spans.tobytes()] for spans in program.spans]
        spans, code = self._lowered.code.spans[kind], tables.code
        moved = np.repeat((spans - program.spans)[..., 0], np.diff(code.item_rows), axis=0)
        code = self._lowered.code._replace(spans=spans, item_rows=code.item_rows, item_calls=code.item_calls + moved)
        return dataclasses.replace(self._lowered, code=code)


def _numbered(rows: Ints) -> Ints:
    """Equal rows get equal numbers."""
    return np.unique(mixed(*rows.reshape(len(rows), -1).T), return_inverse=True)[1]


def _joined(parts: list[_Links]) -> _Links:
    return _Links(*map(np.concatenate, zip(*parts, strict=True)))


def _both_ends(earlier: Ints, later: Ints, source: Any, target: Any, onward: Ints) -> _Links:
    zeros = np.zeros_like(earlier)
    return _joined([_Links(earlier, zeros + 1, source, target, onward), _Links(later, zeros, source, target, zeros)])


def _links_within(graph: Graph) -> _Links:
    earlier, later = within_block(graph)
    return _both_ends(earlier, later, graph.lane[earlier], graph.lane[later], np.zeros_like(earlier))


def _links_between(program: Program, graphs: list[Graph]) -> list[_Links]:
    earlier, later = between_blocks(program, graphs)
    sizes, lane = np.array([len(graph.lane) for graph in graphs]), np.concatenate([graph.lane for graph in graphs])
    block, step = spread(np.zeros_like(sizes), sizes)
    source = (block[earlier] + 1) * ALL_LANES + lane[earlier]
    links = _both_ends(earlier, later, source, lane[later], block[later] - block[earlier])
    owners, links = block[links.step], links._replace(step=step[links.step])
    return [_Links(*(column[owners == number] for column in links)) for number in range(len(graphs))]


def _in_patterns(graph: Graph, links: _Links) -> _Block:
    instruction, template = graph.instruction[links.step], graph.calls["template"].astype(np.int64)
    lengths, call = graph.program.lengths[template], graph.call[instruction]
    position = instruction - (lengths.cumsum() - lengths)[call]
    marks = mixed(template)
    np.add.at(marks, call, mixed(position, *links[1:]))
    _, firsts, pattern = np.unique(marks, return_index=True, return_inverse=True)
    kept = np.flatnonzero(firsts[pattern[call]] == call)
    columns = [pattern[call[kept]], *(column[kept] for column in (position, *links[1:]))]
    return _Block(pattern, graph.first_calls, template[firsts], np.stack(columns))


def _lowered(program: Program, chip: Chip, blocks: list[_Block], tables: Tables) -> Tables:
    """With a span for each of `blocks`, and the patterns for templates."""
    lowered = steps_of(program)
    first_patterns = np.cumsum([0, *(len(block.template) for block in blocks)])
    first_calls = np.cumsum([0, *(len(block.calls) for block in blocks)])
    template = np.concatenate([block.template for block in blocks])
    links = np.concatenate([block.links for block in blocks], axis=1)
    links[0] += np.repeat(first_patterns[:-1], [block.links.shape[1] for block in blocks])

    # For each of the program's lines: its pipe, its step of work, and when it is issued.
    is_work = np.array([each.dst is not None for each in lowered.instructions])[lowered.lines]
    pipe_of = np.array([parts[0].pipe if parts else 0 for parts in lowered.steps])[lowered.lines]
    work, own = np.zeros(len(is_work), STEP), tables.code.steps["kind"] == WORK
    work[tables.lines[own]] = tables.code.steps[own]
    on_scalar = is_work & (pipe_of == SCALAR)
    work["cycles"][on_scalar] = tables.issue[on_scalar] - chip.issue_cycles
    spent = np.append(0, (tables.issue * is_work).cumsum())
    work["issued"] = spent[:-1] - np.repeat(spent[lowered.starts], program.lengths)

    pattern, line = spread(lowered.starts[template], program.lengths[template])
    pattern, line = pattern[is_work[line]], line[is_work[line]]
    tokens, of_link, pipe, channels = _tokens(program, links, work, at := lowered.starts[template[links[0]]] + links[1])
    steps = np.concatenate([work[line], tokens])
    pipes, patterns = np.append(pipe_of[line], pipe), np.append(pattern, links[0][of_link])
    turn = np.append(3 * line + 1, 3 * at[of_link] + 2 * links[2][of_link])  # it takes, works, and gives
    lanes = [*tables.lanes[: len(LANES)], *((core, SCALAR) for core in range(len(CORES)) if on_scalar.any())]
    queues = patterns * _PIPES + pipes
    order = np.lexsort((turn, queues))
    edges = np.searchsorted(queues[order], np.arange(len(template) * _PIPES + 1))
    cores = np.array([block.first_calls for block in blocks]) + first_calls[:-1, None]
    calls = np.concatenate([block.calls + first for block, first in zip(blocks, first_patterns, strict=False)])
    code = Code(
        steps=steps[order],
        ranges=np.stack([edges[:-1], edges[1:]], axis=1).reshape(-1, _PIPES, 2),
        issue_times=np.diff(spent[np.append(0, program.lengths.cumsum())])[template],
        calls=strided(np.repeat(calls.astype(np.int32), 2)[::2]),
        spans=np.stack([cores[:, :-1], cores[:, 1:]], axis=-1),
        item_rows=tables.code.item_rows,
        item_calls=tables.code.item_calls,
    )
    return dataclasses.replace(tables, code=code, channels=channels, lanes=lanes, quorums=[], lines=turn[order] // 3)


def _tokens(program: Program, links: Ints, work: NDArray[Any], line: Ints) -> tuple[NDArray[Any], Ints, Ints, int]:
    """The steps that give and take, the link and the pipe of each, and how many channels they need."""
    gives, source, target, onward = links[2:]
    pairs, channel = np.unique(source * ALL_LANES + target, return_inverse=True)
    steps, channels, lowered = np.zeros(len(line), STEP), max(len(pairs), 1), steps_of(program)
    holds = (gives == 0) & (target >= FIRST_SCALAR_LANE)
    steps["kind"] = np.where(gives, SIGNAL, np.where(holds, HOLD, AWAIT))
    # Blocks that meet run on the groups of their numbers, and the engine's slots wrap round.
    steps["channel"] = (channel + onward * channels).astype(np.uint32)
    steps["issued"] = work["issued"][line]
    # Under the unit flag, a store may still overlap the mmad next to it.
    is_flagged = np.array([len(parts) > 1 for parts in lowered.steps])[lowered.lines[line]]
    overlaps = is_flagged & np.isin(source, _UNIT_FLAG_LANES) & np.isin(target, _UNIT_FLAG_LANES)
    steps["cycles"] = work["cycles"][line] * overlaps
    # What the scalar unit waits for holds every pipe of its core.
    link, nth = spread(np.zeros_like(line), np.where(holds, SCALAR + 1, 1))
    pipe = np.where(holds[link], nth, _PIPE_OF_LANE[np.where(gives, source % ALL_LANES, target)][link])
    return steps[link], link, pipe, channels
