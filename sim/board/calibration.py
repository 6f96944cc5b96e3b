"""Fits the six timing constants that no document gives to the published 910B2 timings."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tomli_w
from scipy.optimize import least_squares

from sim.board.published import CALIBRATE, LENGTH, PublishedRow
from sim.chips import preset
from sim.engine.run import run_program
from sim.frontends import record
from sim.lang.config import Config
from sim.program.program import Floats

Constants = Mapping[str, float]


class Prior(NamedTuple):
    """What is known of a constant without the fit. It decides wherever the rows cannot."""

    centre: float
    factor: float  # being off by this factor costs as much as one row that is off by ROW_ERROR


PRIORS = {
    "launch_us": Prior(7, 1.1),  # a launch with two loads and a matmul in it takes 9.3
    "vector_cycles": Prior(20, 1.3),  # 18 to 31 for a lone instruction, which also has to drain
    "flag_service_cycles": Prior(36, 1.1),  # 72 flags in lock step take 1.35 µs, or 34 cycles each
    "pool_rate": Prior(3380, 1.02),  # copies out of L2 reach 3,330, and the fitted long rows' own slope is 3,440
    "dispatch_cycles": Prior(300, 1.5),  # nothing is published
    "transfer_cycles": Prior(65, 1.5),  # 65 to 210 for a lone transfer, part of which a queue of them hides
}
ROW_ERROR = 0.03  # about how well one benchmark repeats on another host
SLOPE_ERROR = 0.03
_STEP = 0.02  # of the finite differences: wide enough to step over the jitter of reordered events
_MOST_STEPS = 4  # times are close to linear in the constants, so further steps gain less than 0.1% of error
_DIGITS = 3


def calibrate(rows: Sequence[PublishedRow], progress: Callable[[int, int], None] | None = None) -> dict[str, float]:
    """The constants that suit the `calibrate` rows best. The search starts from the priors, not the presets."""
    rows = [row for row in rows if row.use == CALIBRATE]
    predict, measured = predictor(rows), np.array([row.measured_us for row in rows])
    centres, factors = np.array(list(PRIORS.values())).T
    shortest, longest = _sweeps(rows)
    trials = itertools.count(1)

    def residuals(scales: Floats) -> Floats:
        predicted = predict(dict(zip(PRIORS, (centres * scales).tolist(), strict=True)))
        if progress:
            progress(next(trials), _MOST_STEPS * (len(PRIORS) + 1))
        # Each way of timing adds its own constant, which the slope over the length is free of.
        slopes = (predicted[longest] - predicted[shortest]) / (measured[longest] - measured[shortest])
        errors = (predicted / measured - 1) / ROW_ERROR, (slopes - 1) / SLOPE_ERROR
        return np.concatenate([*errors, np.log(scales) / np.log(factors)])

    best = least_squares(residuals, np.ones(len(PRIORS)), bounds=(0.1, 10), diff_step=_STEP, max_nfev=_MOST_STEPS)
    return {name: float(f"{value:.{_DIGITS}g}") for name, value in zip(PRIORS, centres * best.x, strict=True)}


def predictor(rows: Sequence[PublishedRow]) -> Callable[[Constants], Floats]:
    """A function from constants to the rows' times in µs. Programs don't depend on timing, so it builds them once."""
    programs = [record(row.config, preset(row.chip)) for row in rows]

    def predict(constants: Constants) -> Floats:
        chips = [preset(row.chip).edited(constants) for row in rows]
        return np.array(
            [
                run_program(p, chip, None).launch.duration + chip.launch_us
                for p, chip in zip(programs, chips, strict=True)
            ]
        )

    return predict


def _sweeps(rows: Sequence[PublishedRow]) -> tuple[list[int], list[int]]:
    """The indices of the first and the last row of each run of rows that differ only in their length."""
    sweeps: defaultdict[tuple[str, Config], list[int]] = defaultdict(list)
    for index, row in sorted(enumerate(rows), key=lambda entry: getattr(entry[1].config, LENGTH)):
        sweeps[row.series, row.config.replace({LENGTH: 1})].append(index)
    sloped = [sweep for sweep in sweeps.values() if len(sweep) > 1]
    return [sweep[0] for sweep in sloped], [sweep[-1] for sweep in sloped]


def dump_constants(constants: Constants, of_archs: Mapping[str, Constants]) -> str:
    """The text of sim/chips/data/calibrated.toml."""
    return "# Written by `fa-explorer calibrate -o FILE`.\n" + tomli_w.dumps({**constants, "archs": of_archs})
