"""A program's steps with their costs, as the arrays that the event loop reads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.costs import cycles, pool_bytes
from sim.program.instructions import CUBE_PIPES, Instruction
from sim.program.program import Ints, Program
from sim.program.steps import BUFFER, OPERANDS, WORK, Step, Steps

# The causes of idle time that the engine knows itself. A program's flags add their own.
ISSUE, FLAG_SERVICE, DISPATCH, BLOCK_END = range(4)
_ENGINE_CAUSES = ("issue", "flag service", "dispatch", "block end", OPERANDS, BUFFER)

STEP = np.dtype(
    [
        ("kind", np.int8),
        ("owner", np.int8),
        ("cause", np.int16),
        ("channel", np.int16),
        ("position", np.int32),
        ("cycles", np.float64),  # of work; on the unit flag's steps, of the instruction that they surround
        ("demand", np.float64),  # bytes a cycle from the shared pool
    ],
    align=True,
)


class Code(NamedTuple):
    steps: NDArray[np.void]  # of STEP
    ranges: Ints  # [template, pipe] -> first step, end of steps
    lengths: Ints  # instructions in each template
    calls: NDArray[np.int32]  # templates
    spans: Ints
    initial_tokens: Ints


@dataclass(frozen=True, eq=False)
class Tables:
    code: Code
    causes: tuple[str, ...]


def tabulate(program: Program, chip: Chip) -> Tables:
    lowered = Steps(program)
    causes = tuple(dict.fromkeys([*_ENGINE_CAUSES, *(flag.cause for flag in program.flags.values())]))
    codes = {cause: code for code, cause in enumerate(causes)} | {"": 0}
    costs: dict[int, tuple[float, float]] = {}  # by identity: templates share most of their instructions

    def cost(instruction: Instruction, step: Step) -> tuple[float, float]:
        if instruction.dst is None:
            return 0.0, 0.0
        if id(instruction) not in costs:
            alone = cycles(instruction, chip)
            costs[id(instruction)] = alone, pool_bytes(instruction, chip) / alone
        return costs[id(instruction)] if step.kind == WORK else (costs[id(instruction)][0], 0.0)

    rows: list[tuple[float, ...]] = []
    ranges = np.zeros((len(program.templates), len(CUBE_PIPES), 2), np.int64)
    for number, (template, pipes) in enumerate(zip(program.templates, lowered.of_template, strict=True)):
        for pipe, steps in enumerate(pipes):
            ranges[number, pipe] = len(rows), len(rows) + len(steps)
            rows += [
                (
                    s.kind,
                    s.owner,
                    codes[s.cause],
                    s.channel,
                    s.position,
                    *cost(template.instructions[s.position], s),
                )
                for s in steps
            ]
    calls = np.ascontiguousarray(program.calls["template"])
    initial = np.array(lowered.initial_tokens, np.int64)
    return Tables(Code(np.array(rows, STEP), ranges, program.lengths, calls, program.spans, initial), causes)
