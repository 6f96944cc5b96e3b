"""How the predicted times of some runs respond to a chip's figures: a stand-in that is cheap enough to fit."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from sim.chips import Chip
from sim.lang.config import Config
from sim.program.program import Floats

Shifts = Mapping[str, float]  # for each figure, the logarithm of the factor on it

CLOCK, LAUNCH = "mhz", "launch_us"
SAMPLED = (
    "pool_rate",
    "flag_service_cycles",
    "vector_cycles",
    "repeat_cycles",
    "transfer_cycles",
    "dispatch_cycles",
    "hbm_gb_s",
)
KNOTS = np.log([0.5, 0.8, 1, 1.25, 2])
_NO_EFFECT = 0.005


class Run(NamedTuple):
    config: Config
    includes_launch: bool
    measured_us: float


def shifted(chip: Chip, shifts: Shifts) -> dict[str, float]:
    """The figures' new values, to four digits."""
    return {name: float(f"{getattr(chip, name) * np.exp(shift):.4g}") for name, shift in shifts.items()}


def reach(figure: str) -> float:
    """The largest shift of a figure, either way."""
    return float(KNOTS[-1] if figure in SAMPLED else np.log(8))


class Response:
    """The clock and the launch act by formula. Each other figure has a curve, and their effects multiply.

    It is made of simulations alone, so it tells a cross-validation nothing of the measurements held out.
    """

    def __init__(self, runs: Sequence[Run], chip: Chip, kernel_times: Callable[[Shifts], Floats]) -> None:
        self._kernel_times = kernel_times
        self._launches = chip.launch_us * np.array([run.includes_launch for run in runs])
        self._measured = np.array([run.measured_us for run in runs])
        self._start = kernel_times({})
        self.curves: dict[str, Callable[[float], Floats]] = {}

    def sample(self, figure: str) -> None:
        """Give the figure a curve, unless even its extremes leave every run as it is."""

        @functools.cache
        def effect(knot: float) -> Floats:
            return np.log(self._kernel_times({figure: knot}) / self._start) if knot else np.zeros_like(self._start)

        if np.abs([effect(KNOTS[0]), effect(KNOTS[-1])]).max() > _NO_EFFECT:
            self.curves[figure] = PchipInterpolator(KNOTS, [effect(knot) for knot in KNOTS])

    def kernel_us(self, shifts: Shifts) -> Floats:
        effects = sum(self.curves[name](shift) for name, shift in shifts.items() if name in SAMPLED)
        times: Floats = self._start * np.exp(effects - shifts.get(CLOCK, 0.0))
        return times

    def errors(self, shifts: Shifts, kernel_us: Floats | None = None) -> Floats:
        """Relative to the measurements. `kernel_us` replaces the response's own times."""
        kernel_us = self.kernel_us(shifts) if kernel_us is None else kernel_us
        errors: Floats = (kernel_us + self._launches * np.exp(shifts.get(LAUNCH, 0.0))) / self._measured - 1
        return errors
