"""Runs an experiment on real numbers, under one schedule."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.answers.experiment import Experiment
from sim.checker.findings import WRONG, Finding, Line, line_of
from sim.checker.schedules import Schedule
from sim.interpreter.interpreter import interpret
from sim.interpreter.memory import Memory
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Floats
from sim.support.progress import Progress, unreported


class Replay(NamedTuple):
    schedule: Schedule
    output: Floats
    error: float  # the largest; infinite if the output is not finite
    tolerance: float  # in the row of that error, or in the row that is furthest past its own
    worst: tuple[int, int]  # into `output`
    faults: Sequence[str]

    @property
    def passes(self) -> bool:
        return self.error <= self.tolerance and not self.faults

    def __str__(self) -> str:
        if not math.isfinite(self.error):
            return "the output holds NaN or infinity"
        return f"largest error {self.error:.3g} against fp64, tolerance {self.tolerance:.3g}"


def replay(experiment: Experiment, schedule: Schedule, progress: Progress = unreported) -> Replay:
    from sim.checker.orders import order_of  # loads numba, which `--help` must not wait for

    tensors, faults = experiment.new_tensors(), []
    for done, (program, block, needed) in enumerate(experiment.runs):
        progress(done, len(experiment.runs))
        interpret(memory := Memory(program, block, tensors), order_of(program, block, schedule, needed))
        faults += memory.faults
    with np.errstate(invalid="ignore"):
        output = experiment.judged_part(tensors[experiment.output].at(experiment.rows))
    errors, tolerances = element_errors(output, experiment.reference), experiment.expected[1]
    is_past = errors > tolerances
    row, column = np.unravel_index(
        np.where(is_past, errors, 0).argmax() if is_past.any() else errors.argmax(), errors.shape
    )
    return Replay(schedule, output, float(errors.max()), float(tolerances[row, 0]), (int(row), int(column)), faults)


def element_errors(computed: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Infinite for NaN. Equal infinities, as of masked scores, agree."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(computed == reference, 0, np.abs(computed - reference))
    return np.where(np.isnan(errors), np.inf, errors)


class Worst(NamedTuple):
    """The element of the output that is most at fault, and the instruction that stored it last."""

    row: int
    column: int
    block: int | None
    line: Line | None

    def __str__(self) -> str:
        stored = f"block {self.block} stores with {self.line}" if self.line else "nothing stores"
        return f"row {self.row}, column {self.column}, which {stored}"

    def to_dict(self) -> dict[str, Any]:
        return {"row": self.row, "column": self.column, "block": self.block, "site": self.line and self.line.site}


def worst_of(experiment: Experiment, failed: Replay) -> Worst:
    from sim.answers.selection import stores_to

    row, column, form = (
        int(experiment.rows[failed.worst[0]]),
        failed.worst[1],
        experiment.program.tensors[experiment.output],
    )
    byte = (form.offset + row * form.pitch + column) * ELEMENT_BYTES[form.dtype]
    for program, block, _ in reversed(experiment.runs):
        stores = stores_to(program, experiment.output)
        run, within = np.divmod(byte - stores.start, np.maximum(stores.run_stride, stores.run_bytes))
        holds = (stores.block == block) & (run >= 0) & (run < stores.run_count) & (within < stores.run_bytes)
        for core, call, position in np.transpose(stores[1:4])[holds][-1:].tolist():
            return Worst(row, column, program.first_block + block, line_of(program, block, core, call, position))
    return Worst(row, column, None, None)


def failure(experiment: Experiment, failed: Replay, why: str = "") -> Finding:
    worst = worst_of(experiment, failed)
    cause = why or (failed.faults[0] if failed.error <= failed.tolerance else str(failed))
    message = (
        f"Every access is in order, but the output is wrong: {cause} ({experiment.coverage}). It is worst at {worst}."
    )
    is_cut = any(run.program.cut_at is not None for run in experiment.runs)
    lines = (worst.line,) if worst.line else ()
    return Finding("replay-failed", WRONG, message, None if is_cut else worst.block, instructions=lines)
