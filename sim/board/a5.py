"""The published A5 timings, and the fit of three figures to them. They are timings of a starting point."""

import csv
import itertools
import tomllib
from collections.abc import Mapping, Sequence

import numpy as np

from sim.answers.results import unproved_time_us
from sim.board.published import CALIBRATE, DATA, PublishedRow
from sim.chips import preset
from sim.kernels.loading import load_kernel
from sim.kernels.registry import STARTING_POINTS
from sim.program.program import Floats
from sim.support.progress import Progress, unreported

_ABOUT = tomllib.loads((DATA / "a5.toml").read_text(encoding="utf-8"))
NEVER_MEASURED: tuple[str, ...] = tuple(_ABOUT["never_measured"])
STARTING_POINT: str = _ABOUT["starting_point"]
FIGURES: tuple[str, ...] = tuple(_ABOUT["fitted"]["chip"])
(CONSTANT,) = _ABOUT["fitted"]["kernel"]
_STARTS: dict[str, float] = _ABOUT["fitted"]["chip"] | _ABOUT["fitted"]["kernel"]

_STEP = 0.05  # of the finite differences: many whole cycles
_MOST_STEPS = 3  # times are piecewise linear in all


def a5_rows() -> list[PublishedRow]:
    defaults, rows = load_kernel(STARTING_POINTS[STARTING_POINT])(), []
    with (DATA / "a5_timings.csv").open(encoding="utf-8", newline="") as file:
        for cells in csv.DictReader(file):
            series, chip, measured_us = (cells.pop(name) for name in ("series", "chip", "measured_us"))
            about, config = _ABOUT["series"][series], defaults.replace(cells)
            rows.append(PublishedRow(series, config, chip, float(measured_us), about["use"], about["source"]))
    return rows


def predict(rows: Sequence[PublishedRow], fitted: Mapping[str, float] | None = None) -> Floats:
    """The rows' times in µs, with the fitted figures as they ship or as given."""
    on_chip = {name: fitted[name] for name in FIGURES} if fitted else {}
    in_kernel = {CONSTANT: round(fitted[CONSTANT])} if fitted else {}
    times = [unproved_time_us(row.config.replace(in_kernel), preset(row.chip).edited(on_chip)) for row in rows]
    return np.array(times, np.float64)


def calibrate(rows: Sequence[PublishedRow], progress: Progress = unreported) -> dict[str, float]:
    """The figures, in whole cycles, that suit the `calibrate` rows best. The search ignores those that ship."""
    from scipy.optimize import least_squares  # slow to load, and the page needs only the rows

    rows = [row for row in rows if row.use == CALIBRATE]
    measured, starts = np.array([row.measured_us for row in rows]), np.array(list(_STARTS.values()), np.float64)
    trials = itertools.count(1)

    def errors(scales: Floats) -> Floats:
        progress(next(trials), _MOST_STEPS * (len(starts) + 1))
        predicted = predict(rows, dict(zip(_STARTS, (starts * scales).tolist(), strict=True)))
        return np.asarray(predicted / measured - 1)

    ones = np.ones(len(starts))
    best = least_squares(errors, ones, bounds=(0.1, 10), method="dogbox", diff_step=_STEP, max_nfev=_MOST_STEPS)
    return {name: round(value) for name, value in zip(_STARTS, (starts * best.x).tolist(), strict=True)}
