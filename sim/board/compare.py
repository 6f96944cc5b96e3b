"""Measurements beside predictions."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.answers.results import Result
from sim.answers.run import ChipLike, check_sizes, simulate
from sim.checker.findings import REJECTED
from sim.chips import Chip, load_chip, preset
from sim.formats.measurements import Measurement, Measurements
from sim.formats.profiles import VECTORS_A_GROUP
from sim.kernels.registry import forms_of
from sim.lang.config import Changes
from sim.program.instructions import LANE_NAMES
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

__all__ = ["compare"]

_SAME_CLOCK = 0.01


class Launch(NamedTuple):
    """A predicted run, as the profiler would count it."""

    blocks: int
    groups: int  # that it is free to use

    @classmethod
    def of(cls, result: Result) -> "Launch":
        if (trace := result.trace) is None:
            return cls(0, result.chip.cube_cores)
        first = trace.program.second_phase or 0  # on a board, the same blocks go on to the second phase
        return cls(max(first, len(trace.launch.blocks) - first), trace.program.groups)

    @property
    def waves(self) -> int:
        return math.ceil(self.blocks / self.groups)


@dataclass(frozen=True, eq=False)
class Comparison:
    measurement: Measurement
    result: Result
    notes: tuple[str, ...]  # the measurement's own, and any on the chip that stood in

    @property
    def measured_us(self) -> float | None:
        return self.measurement.measured_us

    @property
    def predicted_us(self) -> float | None:
        """Of what was measured: the run with its launch, the run without it, or its slowest block."""
        trace = self.result.trace
        if trace and trace.launch.finished and self._is_of_a_block:
            return float((trace.launch.blocks.end - trace.launch.blocks.start).max())
        return self.result.time_us if self.measurement.includes_launch else self.result.kernel_us

    @property
    def _is_of_a_block(self) -> bool:
        return self.measurement.times_one_of_several(self.result.chip.cube_cores)

    @property
    def error(self) -> float | None:
        """Relative to the measurement; positive where the model is slower."""
        return self.predicted_us / self.measured_us - 1 if self.predicted_us and self.measured_us else None

    @property
    def pipes(self) -> dict[str, tuple[float, float | None]]:
        """Measured and predicted busy µs of each pipe in the file, as the profiler defines them."""
        return {pipe: (measured, self._busy_us(pipe)) for pipe, measured in self.measurement.pipes.items()}

    def _busy_us(self, pipe: str) -> float | None:
        if self.result.trace is None or self.predicted_us is None:
            return None
        core, _, unit = pipe.partition(".")
        lanes = [at for at, name in enumerate(LANE_NAMES) if name.startswith(core) and name.endswith(f".{unit}")]
        launch = Launch.of(self.result)
        a_block = float(self.result.trace.launch.busy[:, lanes].mean(axis=1).sum()) / launch.blocks
        return a_block if self._is_of_a_block else a_block * launch.waves

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints: the keys of `run`, and the comparison's."""
        return self.result.to_dict() | {
            "name": self.measurement.name,
            "measured_us": self.measured_us,
            "predicted_us": self.predicted_us,
            "error": self.error,
            "includes_launch": self.measurement.includes_launch,
            "failed": self.measurement.failed,
            "other_kernel": self.measurement.other_kernel or None,
            "compared_pipes": {pipe: {"measured_us": m, "predicted_us": p} for pipe, (m, p) in self.pipes.items()},
            "notes": list(self.notes),
        }


def compare(
    measurements: Measurements,
    chip: ChipLike,
    chips: Mapping[str, Chip] | None = None,
    progress: Progress | None = None,
    *,
    exact: bool = False,
) -> list[Comparison]:
    """One for each row, in order. `chips` gives the chip for a name in the file; `chips_of_rows` decides the rest."""
    return list(each_comparison(measurements, chip, chips, progress, exact=exact))


def each_comparison(
    measurements: Measurements,
    chip: ChipLike,
    chips: Mapping[str, Chip] | None = None,
    progress: Progress | None = None,
    *,
    exact: bool = False,
) -> Iterator[Comparison]:
    """As `compare`, without keeping every row's trace."""
    report, rows = progress or unreported, measurements.rows
    chosen = chips_of_rows(measurements, load_chip(chip)) | dict((chips or {}).items())
    check_sizes((row.config, chosen[row.chip]) for row in rows)
    simulated = functools.lru_cache(maxsize=64)(simulate)  # profiles repeat a few launches many times
    for done, row in enumerate(rows):
        report(done, len(rows))
        used = chosen[row.chip]
        stand_in = [f"Measured on {row.chip}, predicted for {used.name}."] * (row.chip not in (None, used.name))
        result = simulated(row.config, row.started(used), exact=exact)
        if changes := _retiling(row, result):
            result = simulated(row.config.replace(changes), result.chip, exact=exact)
            stand_in.append(f"For this shape our kernel takes {row.config.spell(changes)}. Tuning may find better.")
        yield Comparison(row, result, (*row.notes, *stand_in, *board_notes(row, used, Launch.of(result))))
    report(len(rows), len(rows))


def _retiling(row: Measurement, result: Result) -> Changes:
    """Another kernel's time says nothing of our tiling, so that may change until ours takes the problem."""
    fix = result.fix if row.other_kernel and row.config.is_builtin and result.verdict == REJECTED else None
    return fix if fix and all(row.config.constants()[name].group != "Problem" for name in fix) else {}


def board_notes(row: Measurement, chip: Chip, launch: Launch) -> list[str]:
    """Where the file's clock or core count is not the chip's, or its count of blocks not the prediction's."""
    notes, board = [], row.board
    counted_mhz = board.counted_mhz if row.per_block or board.group_blocks <= chip.cube_cores else 0
    if (mhz := board.mhz or counted_mhz) and abs(mhz / chip.mhz - 1) > _SAME_CLOCK:
        source = "The file gives a clock of" if board.mhz else "The file's cycle counts imply a clock of"
        notes.append(f"{source} {mhz if board.mhz else round(mhz, -1):g} MHz, and {chip.name} has {chip.mhz:g}.")
    if board.cores and board.cores not in (launch.groups, chip.cube_cores):
        notes.append(f"The file's run used {board.cores:g} core groups, and {chip.name} has {chip.cube_cores}.")
    # A kernel with tools of its own has its blocks checked as the file is read.
    is_checked = board.cores or (forms_of(row.config).device_function and not row.other_kernel)
    if not is_checked and board.group_blocks not in (0, *launch, chip.cube_cores):
        each, cores = (VECTORS_A_GROUP, "vector cores") if board.counts_vectors else (1, "core groups")
        if board.group_blocks < chip.cube_cores:
            notes.append(f"The file's run used {board.blocks:g} {cores}, and {chip.name} has {each * chip.cube_cores}.")
        elif launch.blocks:
            counts = f"{board.blocks:g} blocks on its {cores}, and the prediction has {each * launch.blocks}"
            notes.append(f"The file's run had {counts}.")
    return notes


def chips_of_rows(measurements: Measurements, selected: Chip) -> dict[str | None, Chip]:
    """The chip for each name in the file, which never opens another file.

    A preset's name means that preset, and any other the selected chip. A chip of the user's own also stands in
    for a file's only chip: that is how a fitted chip is held against the measurements that it came from.
    """
    names = {row.chip for row in measurements.rows if row.chip and row.chip != selected.name}
    stands_in = len({row.chip for row in measurements.rows} - {None}) == 1 and _preset(selected.name) != selected
    chips: dict[str | None, Chip] = {None: selected, selected.name: selected}
    return chips | {name: selected if stands_in else _preset(name) or selected for name in names}


def _preset(name: str) -> Chip | None:
    try:
        return preset(name)
    except InputError:
        return None
