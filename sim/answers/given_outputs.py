"""The user's own outputs, such as a board's, against fp64: every element, whichever blocks are replayed."""

import math
from dataclasses import dataclass

import numpy as np

from sim.answers.experiment import Experiment
from sim.answers.replay import element_errors
from sim.interpreter.tensors import Tensors, given_output_names
from sim.program.program import Floats
from sim.support.errors import InputError
from sim.support.progress import Progress


@dataclass
class GivenOutput:
    replayed_part: Floats
    elements: int
    error: float = 0  # the largest; infinite where a value is not finite
    row: int = 0  # of the first element with that error
    column: int = 0
    not_finite: int = 0
    past_tolerance: int = 0  # with those that are not finite

    def take(self, errors: Floats, top: int, tolerance: Floats | float) -> None:
        """Count in the errors of the rows from `top` on."""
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


def given_outputs(tensors: Tensors, experiment: Experiment, slack: float, progress: Progress) -> dict[str, GivenOutput]:
    """Those among the user's tensors. `slack` widens their tolerance as it does the replay's."""
    form, scales = experiment.numerics.tensors()[experiment.output], experiment.numerics.scales(experiment.inputs)
    names = (
        name for name in given_output_names(experiment.output) if name in tensors.keys() - experiment.inputs.keys()
    )
    given, shape, found = {name: np.asarray(tensors[name]) for name in names}, (form.rows, form.cols), {}
    for name, tensor in given.items():
        if tensor.shape != shape:
            raise InputError(f"{name} has shape {tensor.shape}, and this configuration needs {shape}")
        if tensor.dtype.kind in "cmMOSU":
            raise InputError(f"{name} holds {tensor.dtype}, not real numbers")
        if np.ndim(scales):
            raise InputError(f"{name} cannot be compared: the replay draws its own per-column scales")
        rows, part = experiment.rows[experiment.rows < form.rows], np.zeros(experiment.judged.shape)
        part[: len(rows), : form.cols] = tensor[rows]  # the kernel may pad its output
        found[name] = GivenOutput(experiment.judged_part(part), tensor.size)
    top = 0
    for expected, tolerance in experiment.in_fp64(*shape) if given else ():
        for name, tensor in given.items():
            values = tensor[top : top + len(expected)].astype(np.float64) / scales
            is_real = form.is_real(top + np.arange(len(expected)))[:, None]
            found[name].take(np.where(is_real, element_errors(values, expected), 0), top, slack * tolerance)
        top += len(expected)
        progress(top, form.rows)
    return found
