"""Runs an experiment's blocks on real numbers, under one schedule."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker.schedules import Schedule
from sim.kernels.experiment import Experiment
from sim.numerics.interpreter import interpret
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
