"""The user's own outputs, such as a board's, against fp64: every element, whichever blocks are replayed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.kernels.experiment import Experiment, given_output_names
from sim.numerics.memory import Tensors
from sim.program.program import Floats
from sim.progress import Progress


@dataclass
class GivenOutput:
    replayed_part: Floats
    elements: int
    error: float = 0  # the largest; infinite where a value is not finite
    row: int = 0  # of the first element with that error
    column: int = 0
    not_finite: int = 0
    past_tolerance: int = 0  # with those that are not finite

    def take(self, errors: Floats, top: int, tolerance: float) -> None:
        """Count in the errors of the rows from `top` on."""
        errors = np.where(np.isnan(errors), np.inf, errors)
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        if errors[row, column] > self.error:
            self.error, self.row, self.column = float(errors[row, column]), top + int(row), int(column)
        self.not_finite += int(np.isinf(errors).sum())
        self.past_tolerance += int((errors > tolerance).sum())

    def to_dict(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("row", "column", "not_finite", "past_tolerance", "elements")}

    def describe(self) -> str:
        place, of_all = f"row {self.row}, column {self.column}", f"of its {self.elements:,} elements"
        if math.isinf(self.error):
            return f"fails: it holds NaN or infinity in {self.not_finite:,} {of_all}, first at {place}"
        worst = f"it differs from fp64 by {self.error:.3g} at worst, at {place}"
        if self.past_tolerance:
            return f"fails: {worst}, and by more than the tolerance in {self.past_tolerance:,} {of_all}"
        return f"passes: {worst}"


def given_outputs(tensors: Tensors, experiment: Experiment, progress: Progress) -> dict[str, GivenOutput]:
    """Those among the user's tensors."""
    if (output := experiment.output) is None:
        return {}
    names = (name for name in given_output_names(output.name) if name in tensors and name not in experiment.inputs)
    given = {name: np.asarray(tensors[name]) for name in names}
    for name, tensor in given.items():
        if tensor.shape != output.shape:
            raise InputError(f"{name} has shape {tensor.shape}, and this configuration needs {output.shape}")
        if tensor.dtype.kind in "cmMOSU":
            raise InputError(f"{name} holds {tensor.dtype}, not real numbers")
    found = {name: GivenOutput(output.judged_part(tensor), tensor.size) for name, tensor in given.items()}
    top = 0
    for expected in output.in_fp64() if given else ():
        for name, tensor in given.items():
            values = tensor[top : top + len(expected)].astype(np.float64) / output.scale
            found[name].take(element_errors(values, expected), top, experiment.tolerance)
        top += len(expected)
        progress(top, output.shape[0])
    return found


def element_errors(computed: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Equal infinities, as of masked scores, agree."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(computed == reference, 0, np.abs(computed - reference))
