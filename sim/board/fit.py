"""A chip's figures, adjusted to the user's measurements."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.answers.results import unproved_time_us
from sim.answers.run import ChipLike
from sim.board.fit_rows import usable_runs
from sim.board.response import CLOCK, KNOTS, LAUNCH, SAMPLED, Response, Run, Shifts, reach, shifted
from sim.board.selection import folds, select, solve
from sim.chips import Chip, load_chip
from sim.chips.chip import FITTED_TO_USER
from sim.formats.measurements import Measurements
from sim.program.program import Floats
from sim.support.progress import Progress, counted, local_cores, unreported

__all__ = ["fit"]

FIGURES = (CLOCK, LAUNCH, *SAMPLED)
_FEW_RUNS = 6
_EXPLAINED = 0.005  # with a mean error below this, the clock and the launch leave nothing to explain
_POOR = 0.1
_CORRECTIONS = 2


@dataclass(frozen=True, eq=False)
class Fit:
    """Errors are means of |predicted / measured − 1|."""

    chip: Chip  # the starting chip itself if nothing changed
    changed: dict[str, tuple[float, float]]  # before and after
    error_before: float
    error_after: float  # on configurations held out from both the choice of figures and their fit
    configurations: int
    notes: tuple[str, ...]

    @property
    def left_alone(self) -> list[str]:
        return [name for name in FIGURES if name not in self.changed]

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints."""
        return {
            "chip": self.chip.name,
            "changed": {name: {"before": old, "after": new} for name, (old, new) in self.changed.items()},
            "left_alone": self.left_alone,
            "error_before": self.error_before,
            "error_after": self.error_after,
            "configurations": self.configurations,
            "notes": list(self.notes),
        }

    def summary(self) -> list[str]:
        errors = f"Mean error on {counted(self.configurations, 'configuration')}: {self.error_before:.1%}"
        if not self.changed:
            return [f"{errors}. No figure is changed: cross-validation supports none.", *self.notes]
        changes = ", ".join(f"{name} from {old:g} to {new:g}" for name, (old, new) in self.changed.items())
        unchanged = f"Left alone, as the measurements support no change: {', '.join(self.left_alone)}."
        return [
            f"{errors} before, {self.error_after:.1%} after (cross-validated).",
            f"Changed: {changes}.",
            *[unchanged] * bool(self.left_alone),
            *self.notes,
        ]


def fit(measurements: Measurements, chip: ChipLike, progress: Progress | None = None, *, exact: bool = False) -> Fit:
    """Starts from `chip`, or from the preset that the file names. Only total times are used."""
    report = progress or unreported
    chip, runs, notes = usable_runs(measurements, load_chip(chip), report)
    rows = np.arange(len(runs))
    with ThreadPoolExecutor(local_cores()) as threads:  # the engine releases the GIL
        simulator = _Simulator(runs, chip, threads, report, exact)
        response = Response(runs, chip, simulator.kernel_us)
        before = _mean(response.errors({}))
        if len(runs) == 1:
            notes.append("One configuration cannot be cross-validated. Measure several, both small and large.")
            return Fit(chip, {}, before, before, 1, tuple(notes))

        moves = select(response, rows)
        shifts = solve(response, moves, rows)
        if _mean(response.errors(shifts)) > _EXPLAINED:
            simulator.expect(len(SAMPLED) * (len(KNOTS) - 1))
            for figure in SAMPLED:
                response.sample(figure)
            moves = select(response, rows)
            shifts = solve(response, moves, rows)
        if not moves:
            return Fit(chip, {}, before, before, len(runs), tuple(notes + _cautions(len(runs), {}, before)))

        for _ in range(_CORRECTIONS):  # for what the response misses when several figures move together
            shifts = solve(response, moves, rows, simulator.kernel_us(shifts) / response.kernel_us(shifts))
        errors = np.zeros(len(runs))
        for fitted, held_out in folds(rows):
            trial = solve(response, select(response, fitted) if len(fitted) > 1 else moves, fitted)
            errors[held_out] = response.errors(trial, simulator.kernel_us(trial, held_out))[held_out]

    values = {name: value for name, value in shifted(chip, shifts).items() if value != getattr(chip, name)}
    changed = {name: (getattr(chip, name), values[name]) for name in FIGURES if name in values}
    fitted_chip = chip.edited(values, FITTED_TO_USER, name=f"{chip.name.removesuffix('-fitted')}-fitted")
    notes += _cautions(len(runs), shifts, _mean(errors))
    return Fit(fitted_chip, changed, before, _mean(errors), len(runs), tuple(notes))


class _Simulator:
    def __init__(self, runs: Sequence[Run], chip: Chip, threads: Executor, report: Progress, exact: bool) -> None:
        self._runs, self._chip, self._threads, self._report, self._exact = runs, chip, threads, report, exact
        self._done = self._total = 0
        self.expect(2 + _CORRECTIONS)

    def expect(self, passes: int) -> None:
        self._total += passes * len(self._runs)

    def kernel_us(self, shifts: Shifts, only: Iterable[int] | None = None) -> Floats:
        """Of every run, or NaN for those not in `only`. They were proved once, and a proof holds at any speed."""
        chip = self._chip.edited(shifted(self._chip, shifts))
        rows = list(range(len(self._runs)) if only is None else only)
        times = np.full(len(self._runs), np.nan)
        simulated = self._threads.map(lambda row: unproved_time_us(self._runs[row].config, chip, self._exact), rows)
        for row, time in zip(rows, simulated, strict=True):
            times[row] = time
            self._done += 1
            self._report(self._done, self._total)
        times -= chip.launch_us
        return times


def _mean(errors: Floats) -> float:
    return float(np.abs(errors).mean())


def _cautions(configurations: int, shifts: Shifts, error: float) -> list[str]:
    notes = [
        f"{name} stopped at the limit of the search."
        for name, shift in shifts.items()
        if abs(shift) > 0.99 * reach(name)
    ]
    if configurations < _FEW_RUNS:
        notes.append(f"With only {configurations} configurations, the figures and the error are both rough.")
    if error > _POOR:
        notes.append("The fit is poor. Check that the times are in µs, and the constants that were assumed.")
    return notes
