"""A program's steps with their costs, as the arrays that the event loop reads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.costs import event_latency, pool_bytes
from sim.engine.hbm import Misses
from sim.program.instructions import CORES, EVERY, LANES, PIPES_OF_CORE
from sim.program.operations import cycles
from sim.program.program import Floats, Ints, Program
from sim.program.steps import (
    AWAIT,
    BARRIER,
    BUFFER,
    FOLLOW,
    HOLD,
    OPERANDS,
    OWN,
    PASS,
    RELAY,
    SCALAR,
    SEND,
    SIGNAL,
    WORK,
    Step,
    Steps,
    spread,
    steps_of,
)

# The causes of idle time that the engine knows itself. A program's flags and barriers add their own.
ISSUE, FLAG_SERVICE, DISPATCH, BLOCK_END = range(4)
_ENGINE_CAUSES = ("issue", "flag service", "dispatch", "block end", OPERANDS, BUFFER)
_PIPES = RELAY + 1  # of a core, at most

STEP = np.dtype(
    [
        ("kind", np.uint8),
        ("shared", np.uint8),  # it uses the pool or the flag server, so it must happen in the order of time
        ("own", np.uint8),  # `channel` counts from the first of the core that runs it, not from the group's first
        ("cause", np.uint8),
        ("channel", np.uint32),
        ("cycles", np.float64),  # of work; on the unit flag's steps, of the instruction that they surround
        ("demand", np.float64),  # bytes a cycle from the shared pool
        ("excess", np.float64),  # the part of that which is due to HBM, if the transfer mostly waits for it
        ("latency", np.float64),  # of a signal: cycles until its token can be taken
        ("issued", np.float64),  # cycles after its template's first instruction
        ("position", np.uint32),
        ("meeting", np.uint32),  # of an all-core barrier's flag: its place among those, from 1
    ],
    align=True,
)


class Code(NamedTuple):
    steps: NDArray[np.void]  # of STEP
    ranges: Ints  # [template, pipe] -> first step, end of steps
    issue_times: NDArray[np.float64]  # of each whole template
    calls: NDArray[np.int32]  # templates
    spans: Ints
    item_rows: Ints  # of each block, and one past the last
    item_calls: Ints  # [row, core]


@dataclass(frozen=True, eq=False)
class Tables:
    code: Code
    causes: tuple[str, ...]
    channels: int  # of one core group
    misses: Misses
    lanes: list[tuple[int, int]]  # a core and a pipe for each of LANES, and then for those that only pass signals
    quorums: list[int]  # for each meeting, the cores that it waits for
    lines: Ints  # for each step, its instruction's place in `program.lines()`
    issue: NDArray[np.float64]  # for each of those, the cycles that the scalar unit spends on it


def tabulate(program: Program, chip: Chip, misses: Misses) -> Tables:
    lowered = steps_of(program)
    causes = {cause: n for n, cause in enumerate(dict.fromkeys([*_ENGINE_CAUSES, *program.flag_causes]))}
    channels, used = max(len(lowered.channels), 1), np.bincount(lowered.lines, minlength=len(lowered.steps))
    rows: list[tuple[float, ...]] = []
    pipes: list[int] = []
    counts, scalar_work = np.zeros(len(lowered.steps), np.int64), np.zeros(len(lowered.steps))
    meetings = [number for number, channel in enumerate(lowered.channels) if channel.kind == EVERY]
    meeting_of, lanes = {channel: place for place, channel in enumerate(meetings, 1)}, _lanes(lowered)
    for number, parts in enumerate(_on_pipes(lowered, lanes)):
        instruction = lowered.instructions[number]
        alone = 0.0 if instruction.dst is None else cycles(instruction, chip)
        counts[number], scalar_work[number] = len(parts), 0.0 if instruction.pipe else alone
        latency = event_latency(instruction, chip)
        for pipe, kind, channel, owner, cause in parts:
            demand = pool_bytes(instruction, misses) / alone if kind == WORK and alone else 0.0
            plain = pool_bytes(instruction) / alone if demand else 0.0
            excess = demand - plain if demand >= 2 * plain else 0.0
            number_of_cause = causes.setdefault(cause, len(causes)) if cause and used[number] else 0
            shared, slot = demand > 0 or kind == SEND, max(owner, 0) * channels + channel
            meeting = 0 if kind == WORK else meeting_of.get(channel, 0)
            costs = alone, demand, excess, latency
            rows.append((kind, shared, owner == OWN, number_of_cause, slot, *costs, 0, 0, meeting))
            pipes.append(pipe)
    template = np.repeat(np.arange(len(program.templates)), program.lengths)
    line, row = spread((counts.cumsum() - counts)[lowered.lines], counts[lowered.lines])
    queues = template[line] * _PIPES + np.array(pipes, np.int64)[row]
    order = queues.argsort(kind="stable")
    line, steps = line[order], np.array(rows, STEP)[row[order]]
    issue = chip.issue_cycles + scalar_work[lowered.lines]
    steps["position"] = line - lowered.starts[template[line]]
    steps["issued"], issue_times = issue_schedule(program, line, steps["position"], issue)
    edges = np.searchsorted(queues[order], np.arange(len(program.templates) * _PIPES + 1))
    code = Code(
        steps=steps,
        ranges=np.stack([edges[:-1], edges[1:]], axis=1).reshape(-1, _PIPES, 2),
        issue_times=issue_times,
        calls=strided(program.calls["template"]),
        spans=program.spans,
        item_rows=program.items.first_rows if program.items else np.zeros(program.blocks + 1, np.int64),
        item_calls=program.items.calls if program.items else np.zeros((0, len(CORES)), np.int64),
    )
    quorums = [lowered.quorum(lowered.channels[each], program) for each in meetings]
    return Tables(code, tuple(causes), channels * len(CORES), misses, lanes, quorums, line, issue)


def issue_schedule(program: Program, lines: Ints, positions: Ints, issue: Floats) -> tuple[Floats, Floats]:
    """When each step is issued within its template, and how long each template takes to issue."""
    spent = np.append(0, issue.cumsum())
    return spent[lines] - spent[lines - positions], np.diff(spent[np.append(0, program.lengths.cumsum())])


def is_barrier(causes: tuple[str, ...], codes: Ints) -> NDArray[np.bool_]:
    """Which steps, by their causes, belong to a barrier on all of a core's pipes."""
    return np.array([cause == BARRIER for cause in causes])[codes]


def _lanes(lowered: Steps) -> list[tuple[int, int]]:
    """A scalar unit needs one only if it sends signals, or has work that the block's end must wait for."""
    busy = {
        on_cube
        for instruction, on_cube, parts in zip(lowered.instructions, lowered.on_cube, lowered.steps, strict=True)
        for pipe, kind, *_ in parts
        if pipe == SCALAR and (kind in (SIGNAL, SEND) or (instruction.dst and instruction.dst.is_global))
    }
    return [
        *((core, PIPES_OF_CORE[core].index(pipe)) for core, pipe in LANES),
        *((core, SCALAR) for core in range(len(CORES)) if (core == 0) in busy),
        *[(0, RELAY)] * lowered.has_relay,
    ]


def strided(column: NDArray[np.int32]) -> NDArray[np.int32]:
    """A long column is not copied. A short one looks contiguous, for which numba would compile the loop again."""
    return column if len(column) > 1 else np.resize(column, 4)[::2]


def _on_pipes(lowered: Steps, lanes: list[tuple[int, int]]) -> Iterator[list[Step]]:
    """Each instruction's parts, for pipes that run ahead on their own and so count a channel's tokens each for itself.

    The scalar unit's waits hold every pipe, and its work puts off what it issues.
    """
    pipes = {on_cube: {pipe for core, pipe in lanes if (core == 0) == on_cube} for on_cube in (False, True)}
    waiters: defaultdict[tuple[bool, int, int], set[int]] = defaultdict(set)
    for on_cube, parts in zip(lowered.on_cube, lowered.steps, strict=True):
        for pipe, kind, channel, owner, _ in parts:
            if kind in (AWAIT, FOLLOW):
                waiters[on_cube, channel, owner].update(pipes[on_cube] if pipe == SCALAR else (pipe,))
    for on_cube, parts in zip(lowered.on_cube, lowered.steps, strict=True):
        found = []
        for part in parts:
            pipe, kind, channel, owner, cause = part
            if kind in (AWAIT, PASS):
                for each in waiters[on_cube, channel, owner]:
                    seen_as = HOLD if (pipe, kind) == (SCALAR, AWAIT) else kind if each == pipe else PASS
                    found.append(Step(each, seen_as, channel, owner, cause))
            elif pipe in pipes[on_cube]:
                found.append(part)
        yield found
