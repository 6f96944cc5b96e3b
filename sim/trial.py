"""Runs an experiment's blocks on real numbers, under one schedule."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker.findings import WRONG, Finding, Line
from sim.checker.schedules import Schedule
from sim.given_outputs import element_errors
from sim.kernels.experiment import Experiment
from sim.numerics.interpreter import interpret
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Floats


class Replay(NamedTuple):
    schedule: Schedule
    output: Floats
    error: float  # infinite if the output is not finite
    faults: Sequence[str]

    def passes(self, experiment: Experiment) -> bool:
        return self.error <= experiment.tolerance and not self.faults

    def describe(self, experiment: Experiment) -> str:
        if not math.isfinite(self.error):
            return "the output holds NaN or infinity"
        return f"largest error {self.error:.3g} against fp64, tolerance {experiment.tolerance:.3g}"


def trial(
    experiment: Experiment, schedule: Schedule, arch: int, after_block: Callable[[], None] = lambda: None
) -> Replay:
    from sim.checker.orders import order_of  # loads numba, which `--help` must not wait for

    outputs, faults = experiment.new_outputs(), []
    for program, block in experiment.runs:
        faults += interpret(program, block, order_of(program, block, schedule), {**experiment.inputs, **outputs}, arch)
        after_block()
    output = experiment.result(outputs)
    return Replay(schedule, output, largest_error(output, experiment.reference), faults)


def largest_error(output: Floats, reference: NDArray[Any]) -> float:
    with np.errstate(invalid="ignore"):
        error = float(np.abs(output - reference).max(initial=0))
    return math.inf if math.isnan(error) else error


class Worst(NamedTuple):
    """The element of the output with the largest error, and the instruction that stored it last."""

    row: int
    column: int
    block: int | None
    line: Line | None

    def __str__(self) -> str:
        stored = f"block {self.block} stores with {self.line}" if self.line else "nothing stores"
        return f"row {self.row}, column {self.column}, which {stored}"

    def to_dict(self) -> dict[str, Any]:
        return {"row": self.row, "column": self.column, "block": self.block, "site": self.line and self.line.site}


def worst_of(experiment: Experiment, replay: Replay) -> Worst:
    errors = np.nan_to_num(element_errors(replay.output, experiment.reference), nan=np.inf, posinf=np.inf)
    place, column = (int(each) for each in np.unravel_index(errors.argmax(), errors.shape))
    row = int(experiment.rows[place])
    column += 0 if experiment.lefts is None else int(experiment.lefts[place])
    return Worst(row, column, *_last_store(experiment, row, column))


def failure(experiment: Experiment, replay: Replay, why: str = "") -> Finding:
    worst = worst_of(experiment, replay)
    cause = why or (replay.faults[0] if replay.error <= experiment.tolerance else replay.describe(experiment))
    covered = "{}: {}".format(*experiment.coverage)
    message = f"Every access is in order, but the output is wrong: {cause} ({covered}). It is worst at {worst}."
    return Finding(
        "replay-failed",
        WRONG,
        message,
        None if experiment.stand_in else worst.block,
        instructions=(worst.line,) if worst.line else (),
    )


def _last_store(experiment: Experiment, row: int, column: int) -> tuple[int | None, Line | None]:
    from sim.checker.accesses import Accesses
    from sim.checker.graph import Graph

    assert experiment.output
    tensor = experiment.output.tensor
    byte = (tensor.offset + row * tensor.pitch + column) * ELEMENT_BYTES[tensor.dtype]
    for program, block in reversed(experiment.runs):
        accesses = Accesses(Graph(program, block))
        there = np.array(accesses.spaces)[accesses.space] == experiment.output.name
        for access in np.flatnonzero(there & accesses.writes & (accesses.start <= byte) & (byte < accesses.end))[::-1]:
            length, _, stride = accesses.operand(access).runs
            if (byte - accesses.start[access]) % max(stride, length) < length:
                return program.first_block + block, accesses.graph.line(accesses.step[access])
    return None, None
