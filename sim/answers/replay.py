"""Runs an experiment on real numbers, under one schedule."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.answers.experiment import MOST_JUDGED, Experiment, experiment
from sim.answers.sampling import Sampling
from sim.checker.findings import WRONG, Finding, Line, line_of
from sim.checker.schedules import CUBE_AHEAD, Schedule
from sim.interpreter.interpreter import interpret
from sim.interpreter.memory import Memory
from sim.interpreter.tensors import Tensor
from sim.offers.numerics import Numerics
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Floats, Ints, Program
from sim.support.progress import Progress, unreported

FAILED = "replay-failed"
_LEAST_STRETCH, _MOST_STRETCHES = 10_000, 20  # instructions between two reports of progress, and those of a block
_QUICK_BUDGET = 8_000  # instructions of a check's replay, beside those that the variants need
_SPARE = 2  # a right kernel's error is so many times within the tolerance
_OVER_NOISE = 4


class Replay(NamedTuple):
    schedule: Schedule
    output: Floats
    error: float  # the largest; infinite if the output is not finite
    tolerance: float  # in the row of that error, or in the row that is furthest past its own
    worst: tuple[int, int]  # into `output`
    faults: Sequence[str]
    used: float  # the largest share of its tolerance that any element's error takes
    slack: float  # by which the kernel's own rounding has widened the tolerance

    @property
    def passes(self) -> bool:
        return self.error <= self.tolerance and not self.faults

    def __str__(self) -> str:
        if not math.isfinite(self.error):
            return "the output holds NaN or infinity"
        return f"largest error {self.error:.3g} against fp64, tolerance {self.tolerance:.3g}"


def replay(experiment: Experiment, schedule: Schedule, progress: Progress = unreported) -> Replay:
    output, faults = _run(experiment, schedule, progress)
    errors, tolerances = element_errors(output, experiment.reference), experiment.expected[1]
    largest, most, slack = errors.max(axis=1, keepdims=True), experiment.numerics.most_slack, 1.0
    with np.errstate(invalid="ignore", divide="ignore"):  # a kernel's own tolerance may be 0
        used = float(np.where(largest > 0, largest / tolerances, 0).max())
    if most > 1 and 1 / _SPARE < used <= most:
        slack = min(max(_OVER_NOISE * _noise(experiment, output, schedule, progress), 1), most)
    is_past = largest > slack * tolerances
    row = int((np.where(is_past, largest, 0) if is_past.any() else largest).argmax())
    worst, tolerance = (row, int(errors[row].argmax())), slack * float(tolerances[row, 0])
    return Replay(schedule, output, float(largest.max()), tolerance, worst, faults, used / slack, slack)


def _run(experiment: Experiment, schedule: Schedule, progress: Progress) -> tuple[Floats, list[str]]:
    tensors, faults, done = experiment.new_tensors(), list[str](), 0
    total = sum(run.size for run in experiment.runs)
    for memory, order, size in _turns(experiment, schedule, tensors):
        count = min(1 + size // _LEAST_STRETCH, _MOST_STRETCHES)
        for number, stretch in enumerate(np.array_split(order, count)):
            progress(done + size * number // count, total)
            interpret(memory, stretch)
        faults, done = faults + memory.faults, done + size
        memory.faults.clear()
    with np.errstate(invalid="ignore"):
        return experiment.judged_part(tensors[experiment.output].at(experiment.rows)), faults


def _turns(
    experiment: Experiment, schedule: Schedule, tensors: Mapping[str, Tensor]
) -> Iterator[tuple[Memory, Ints, int]]:
    """Block after block, unless they meet. Each turn comes with its part of the runs' sizes."""
    from sim.checker.orders import order_of, turns_of  # loads numba, which `--help` must not wait for

    if (launch := experiment.program).has_meetings:
        memories = [Memory(launch, block, tensors) for block in range(launch.blocks)]
        yield from ((memories[block], order, len(order)) for block, order in turns_of(launch, schedule))
    else:
        for run in experiment.runs:
            program, block, needed = run
            yield Memory(program, block, tensors), order_of(program, block, schedule, needed), run.size


def _noise(experiment: Experiment, output: Floats, schedule: Schedule, progress: Progress) -> float:
    """The error that is mere rounding, in tolerances. On slightly other inputs it changes, and a slip's stays."""
    other = experiment.nudged
    with np.errstate(invalid="ignore"):
        change = np.abs(_run(other, schedule, progress)[0] - other.reference - output + experiment.reference)
    return float(np.max(change / experiment.expected[1], where=np.isfinite(change), initial=0))


def element_errors(computed: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Infinite for NaN. Equal infinities, as of masked scores, agree."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.asarray(computed - reference)
    np.abs(errors, out=errors)
    errors[np.isnan(errors)] = np.inf
    errors[computed == reference] = 0
    return errors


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
    where = f"{experiment.coverage}, on {experiment.inputs_in_words}"
    message = f"Every access is in order, but the output is wrong: {cause} ({where}). It is worst at {worst}."
    is_cut = any(run.program.cut_at is not None for run in experiment.runs)
    lines = (worst.line,) if worst.line else ()
    return Finding(FAILED, WRONG, message, None if is_cut else worst.block, instructions=lines)


def checking_replays(
    numerics: Numerics[Any], program: Program, sampling: Sampling, progress: Progress, but: str = ""
) -> Iterator[tuple[Experiment, Replay]]:
    """Those that a verdict needs, `but` one that has been run. With no race, one schedule stands for all."""
    first, *others = numerics.telling_patterns()
    fits = program.tensors[numerics.output or ""].elements <= MOST_JUDGED
    broad = sampling._replace(inputs=first, all_blocks=sampling.all_blocks and fits, budget=_QUICK_BUDGET)
    narrow = (Sampling(pattern, sampling.seed, among=sampling.among, only_longest=True) for pattern in others)
    for each in (broad, *narrow):
        if each.inputs != but:
            ran = replay(trial := experiment(numerics, program, each), CUBE_AHEAD, progress)
            if each is broad or not np.isnan(trial.reference).any():  # the kernel may have no meaning for such inputs
                yield trial, ran
            del trial  # so that two sets of inputs are never held at once
