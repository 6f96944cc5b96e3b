"""Executes a configuration's instructions on real numbers and compares the result with fp64."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.kernels.config import Config
from sim.kernels.findings import DEADLOCK, REJECTED
from sim.kernels.kernel import Experiment, StageValues
from sim.kernels.registry import kernel_of
from sim.numerics.interpreter import interpret
from sim.numerics.memory import Tensors
from sim.program.program import Floats
from sim.program.scheduler import Schedule
from sim.progress import Progress
from sim.results import DEFAULT_CHIP, Check
from sim.run import ChipLike, check

GIVEN_OUTPUTS = ("o", "o_out")  # among the user's tensors: the expected output, and the board's
_DEPARTURE = 1e-2  # of a tile's largest value; rounding stays ten times below it


class Replay(NamedTuple):
    """The chosen blocks, run under one schedule."""

    schedule: Schedule
    output: Floats
    error: float  # infinite if the output is not finite
    faults: Sequence[str]


@dataclass(frozen=True, eq=False)
class Verification(Check):
    """A check and a numerical replay. There is no replay for `rejected` and `deadlock`."""

    experiment: Experiment | None = field(default=None, repr=False)
    replay: Replay | None = field(default=None, repr=False)  # the worst of the schedules tried
    given: Tensors = field(default_factory=dict, repr=False)

    @property
    def max_abs_error(self) -> float | None:
        return self.replay.error if self.replay and math.isfinite(self.replay.error) else None

    @property
    def passed(self) -> bool:
        return bool(self.experiment and self.replay and _passes(self.replay, self.experiment))

    @property
    def output(self) -> Floats | None:
        return self.replay.output if self.replay else None

    @property
    def upstream_passes(self) -> bool:
        """Upstream's test: at most 0.1% of the elements are off by 1e-3 both absolutely and relatively."""
        if not (self.experiment and self.replay):
            return False
        reference = self.experiment.reference
        good = np.abs(self.replay.output - reference) <= 1e-3 * np.maximum(1, np.abs(reference))
        return bool(np.mean(~good) <= 1e-3)

    @property
    def differences(self) -> dict[str, float | None]:
        """The largest difference between the replay and each output that the user gave."""
        return self._given_against(self.replay.output) if self.replay else {}

    @property
    def given_errors(self) -> dict[str, float | None]:
        """The largest error against fp64 of each output that the user gave."""
        return self._given_against(self.experiment.reference) if self.experiment else {}

    def _given_against(self, output: Floats) -> dict[str, float | None]:
        rows = self.experiment.rows if self.experiment else slice(None)
        errors = {name: _largest_error(output, tensor[rows]) for name, tensor in self.given.items()}
        return {name: error if math.isfinite(error) else None for name, error in errors.items()}

    @cached_property
    def worst_block(self) -> int:
        if not (self.experiment and self.replay):
            return 0
        blocks = self.experiment.blocks
        errors = np.nan_to_num(np.abs(self.replay.output - self.experiment.reference), nan=np.inf).max(axis=1)
        return blocks[-1] if self.passed else blocks[int(errors.argmax()) * len(blocks) // len(errors)]

    @cached_property
    def stages(self) -> dict[str, StageValues]:
        """Every stage's values tile by tile, in the block with the largest error; the last, if all pass."""
        if not (self.experiment and self.experiment.stages and self.replay):
            return {}
        return self.experiment.stages(self.worst_block, self.replay.schedule)

    @cached_property
    def departure(self) -> tuple[int, str] | None:
        """The first tile, and the first quantity in it, that is off by more than rounding."""
        found = []
        for order, (name, values) in enumerate(self.stages.items()):
            scale = np.abs(np.where(np.isfinite(values.reference), values.reference, 0)).max(axis=(1, 2))
            off = tile_errors(values) > _DEPARTURE * np.maximum(scale, 1e-3)
            found += [(int(tile), order, name) for tile in np.flatnonzero(off)[:1]]
        return min(found)[::2] if found else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "max_abs_error": self.max_abs_error,
            "passed": self.passed,
            "tolerance": self.experiment and self.experiment.tolerance,
            "blocks": self.experiment and list(self.experiment.blocks),
            "out_of_bounds": list(dict.fromkeys(self.replay.faults))[:10] if self.replay else [],
            "differences": self.differences,
            "given_errors": self.given_errors,
        }

    def summary(self) -> list[tuple[str, str]]:
        return [*super().summary(), *self.numerical_summary()]

    def numerical_summary(self) -> list[tuple[str, str]]:
        if not (self.experiment and self.replay):
            failure = "does not compile" if self.verdict == REJECTED else "hangs"
            return [("replay", f"none: a kernel that {failure} has no output")]
        error = f"largest error {self.replay.error:.3g} against fp64, tolerance {self.experiment.tolerance:.3g}"
        outcome = "passed" if self.passed else f"failed under the schedule '{self.replay.schedule.name}'"
        upstream = f"its own tolerance would {'pass' if self.upstream_passes else 'fail'} this output"
        lines = [
            ("replay", f"{outcome}: {'the output holds NaN or infinity' if self.max_abs_error is None else error}"),
            self.experiment.coverage,
            *[("upstream", upstream)] * self.experiment.has_upstream_test,
            *(("bounds", fault) for fault in self.replay.faults[:1]),
        ]
        if not self.passed and self.departure:
            lines.append(("departs", "block {}, first at tile {}, in {}".format(self.worst_block, *self.departure)))
        for (name, off), difference in zip(self.given_errors.items(), self.differences.values(), strict=True):
            replayed = "" if difference is None else f", and from the replay by {difference:.3g}"
            lines.append(
                (name, "holds NaN or infinity" if off is None else f"differs from fp64 by {off:.3g}{replayed}")
            )
        return lines


def verify(
    config: Config,
    chip: ChipLike = DEFAULT_CHIP,
    *,
    seed: int = 0,
    inputs: str | Tensors = "normal",
    all_blocks: bool = False,
    progress: Progress | None = None,
) -> Verification:
    """`inputs` names a pattern or holds the user's tensors. `progress` gets the runs done and their total."""
    checked, kernel = check(config, chip), kernel_of(config)
    if isinstance(inputs, str) and inputs not in kernel.input_patterns:
        raise InputError(f"inputs must be one of {', '.join(kernel.input_patterns)}, not {inputs!r}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    if checked.verdict in (REJECTED, DEADLOCK):
        return Verification(config, checked.chip, checked.findings)
    experiment = kernel.experiment(config, checked.chip, inputs, seed, all_blocks)
    given = {} if isinstance(inputs, str) else _given_outputs(inputs, experiment)
    replays: list[Replay] = []
    for schedule in experiment.schedules:
        outputs, faults = experiment.new_outputs(), []
        for done, block in enumerate(experiment.blocks, len(replays) * len(experiment.blocks) + 1):
            faults += interpret(
                experiment.program, block, schedule, {**experiment.inputs, **outputs}, checked.chip.arch
            )
            if progress:
                progress(done, len(experiment.schedules) * len(experiment.blocks))
        output = experiment.result(outputs)
        replays.append(Replay(schedule, output, _largest_error(output, experiment.reference), faults))
        if not _passes(replays[-1], experiment):
            break
    worst = max(replays, key=lambda replay: (bool(replay.faults), replay.error))
    return Verification(config, checked.chip, checked.findings, experiment, worst, given)


def element_errors(computed: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Equal infinities, as of masked scores, agree."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(computed == reference, 0, np.abs(computed - reference))


def tile_errors(values: StageValues) -> NDArray[np.float32]:
    """The largest error of each tile."""
    errors = element_errors(values.computed, values.reference)
    largest: NDArray[np.float32] = np.where(np.isnan(errors), np.inf, errors).max(axis=(1, 2))
    return largest


def _given_outputs(inputs: Tensors, experiment: Experiment) -> Tensors:
    given = {name: np.asarray(inputs[name]) for name in GIVEN_OUTPUTS if name in inputs}
    for name, tensor in given.items():
        if tensor.shape not in (shapes := [output.shape for output in experiment.new_outputs().values()]):
            raise InputError(f"{name} has shape {tensor.shape}, and this configuration needs {shapes[0]}")
    return given


def _passes(replay: Replay, experiment: Experiment) -> bool:
    return replay.error <= experiment.tolerance and not replay.faults


def _largest_error(output: Floats, reference: NDArray[Any]) -> float:
    with np.errstate(invalid="ignore"):
        error = float(np.abs(output - reference).max())
    return math.inf if math.isnan(error) else error
