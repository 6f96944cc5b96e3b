"""A program's steps with their costs, as the arrays that the event loop reads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.costs import cycles, pool_bytes
from sim.program.instructions import CORES, CUBE_PIPES, Instruction
from sim.program.program import Ints, Program
from sim.program.steps import BUFFER, OPERANDS, OWN, SEND, WORK, Part, Steps

# The causes of idle time that the engine knows itself. A program's flags add their own.
ISSUE, FLAG_SERVICE, DISPATCH, BLOCK_END = range(4)
_ENGINE_CAUSES = ("issue", "flag service", "dispatch", "block end", OPERANDS, BUFFER)

STEP = np.dtype(
    [
        ("kind", np.uint8),
        ("shared", np.uint8),  # it uses the pool or the flag server, so it must happen in the order of time
        ("own", np.uint8),  # `channel` counts from the first of the core that runs it, not from the group's first
        ("cause", np.uint8),
        ("channel", np.uint32),
        ("cycles", np.float64),  # of work; on the unit flag's steps, of the instruction that they surround
        ("demand", np.float64),  # bytes a cycle from the shared pool
        ("issued", np.float64),  # cycles after its template's first instruction
        ("position", np.uint32),
    ],
    align=True,
)
_Row = tuple[float, ...]


class Code(NamedTuple):
    steps: NDArray[np.void]  # of STEP
    ranges: Ints  # [template, pipe] -> first step, end of steps
    issue_times: NDArray[np.float64]  # of each whole template
    calls: NDArray[np.int32]  # templates
    spans: Ints
    initial_tokens: Ints  # for each owning core and channel


@dataclass(frozen=True, eq=False)
class Tables:
    code: Code
    causes: tuple[str, ...]


def tabulate(program: Program, chip: Chip) -> Tables:
    lowered = Steps(program)
    causes = tuple(dict.fromkeys([*_ENGINE_CAUSES, *(flag.cause for flag in program.flags.values())]))
    channels = max(len(lowered.channels), 1)
    distinct: list[_Row] = []
    priced: dict[int, list[tuple[int, int]]] = {}  # by the identity of an instruction's parts: pipes and rows
    picks: list[int] = []  # three for each step: its template and pipe, its row of `distinct`, its position
    for number, template in enumerate(program.templates):
        for position, parts in enumerate(lowered.parts[number]):
            if id(parts) not in priced:
                priced[id(parts)] = [(part[0], len(distinct) + n) for n, part in enumerate(parts)]
                distinct += _rows(template.instructions[position], parts, chip, channels, causes)
            for pipe, row in priced[id(parts)]:
                picks += number * len(CUBE_PIPES) + pipe, row, position
    table = np.array(picks, np.int64).reshape(-1, 3)
    queues, rows, positions = table[table[:, 0].argsort(kind="stable")].T
    steps = np.array(distinct, STEP)[rows]
    steps["position"], steps["issued"] = positions, positions * chip.issue_cycles
    edges = np.searchsorted(queues, np.arange(len(program.templates) * len(CUBE_PIPES) + 1))
    code = Code(
        steps=steps,
        ranges=np.stack([edges[:-1], edges[1:]], axis=1).reshape(-1, len(CUBE_PIPES), 2),
        issue_times=program.lengths.astype(np.float64) * chip.issue_cycles,
        calls=np.ascontiguousarray(program.calls["template"]),
        spans=program.spans,
        initial_tokens=np.array((lowered.initial_tokens or [0]) * len(CORES), np.int64),
    )
    return Tables(code, causes)


def _rows(
    instruction: Instruction, parts: list[Part], chip: Chip, channels: int, causes: tuple[str, ...]
) -> list[_Row]:
    """An instruction's steps, with the fields that don't depend on where it stands."""
    alone = 0.0 if instruction.dst is None else cycles(instruction, chip)
    rows: list[_Row] = []
    for _, kind, channel, owner, cause in parts:
        demand = pool_bytes(instruction, chip) / alone if kind == WORK else 0.0
        shared, code = demand > 0 or kind == SEND, causes.index(cause) if cause else 0
        rows.append((kind, shared, owner == OWN, code, max(owner, 0) * channels + channel, alone, demand, 0, 0))
    return rows
