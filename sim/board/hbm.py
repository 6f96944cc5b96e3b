"""The rates at which boards read HBM, and the fit of two figures to them.

The fit uses bytes and times alone, and no kernel of ours: so long a stream takes much the same time in any kernel.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim.board.operators import STREAMING, OperatorRow, operator_rows
from sim.board.published import CALIBRATE, DATA, LOOSE
from sim.chips import preset
from sim.engine.hbm import read_toll
from sim.program.program import Floats

FIGURES = ("hbm_efficiency", "miss_overhead_bytes")
_STARTS, _BOUNDS = (0.5, 50.0), ((0.01, 0), (1, np.inf))
_ELEMENT_BYTES = 2
_LEAST_STREAM = 2**19  # bytes of one key head of one sequence. In shorter ones, the kernel's own costs show
_SCATTER = 0.03  # a row that is further off counts in proportion, and not by its square


class Rate(NamedTuple):
    case: str
    chip: str  # a preset's name
    row_bytes: int  # of the loads, or 0 if they bypass L2
    measured_gb_s: float
    use: str  # CALIBRATE or LOOSE

    def predicted_gb_s(self, figures: Mapping[str, float]) -> float:
        chip = preset(self.chip).edited(figures)
        return chip.delivered_gb_s / (read_toll(self.row_bytes, chip) if self.row_bytes else 1)


def rates() -> list[Rate]:
    return [*_probes(), *(_rate_of(row) for row in operator_rows() if row.group == STREAMING)]


def _probes() -> Iterator[Rate]:
    for chip, found in tomllib.loads((DATA / "hbm.toml").read_text(encoding="utf-8"))["bypassing"].items():
        yield from (Rate(f"bypassing L2, {size}", chip, 0, rate, CALIBRATE) for size, rate in found.items())


def _rate_of(row: OperatorRow) -> Rate:
    problem = row.problem
    stream = _ELEMENT_BYTES * problem["s1"] * (problem["head_size"] + problem["v_head_size"])
    rate = problem["batch"] * problem["kv_heads"] * stream / (row.measured_us - row.chip.launch_us) / 1000
    use = CALIBRATE if row.chip.starts_cold and stream >= _LEAST_STREAM else LOOSE
    return Rate(f"{row.series} {row.case}", row.chip.name, _ELEMENT_BYTES * problem["head_size"], rate, use)


def calibrate(rows: Sequence[Rate]) -> dict[int, dict[str, float]]:
    """For each arch, the figures that suit its `calibrate` rows best. The search ignores those that ship."""
    rows = [row for row in rows if row.use == CALIBRATE]
    archs = sorted({preset(row.chip).arch for row in rows})
    return {arch: _fitted([row for row in rows if preset(row.chip).arch == arch]) for arch in archs}


def _fitted(rows: Sequence[Rate]) -> dict[str, float]:
    from scipy.optimize import least_squares  # slow to load

    def errors(values: Floats) -> Floats:
        figures = dict(zip(FIGURES, values.tolist(), strict=True))
        return np.log([row.predicted_gb_s(figures) / row.measured_gb_s for row in rows])

    best = least_squares(errors, _STARTS, bounds=_BOUNDS, x_scale=_STARTS, loss="soft_l1", f_scale=_SCATTER)
    return dict(zip(FIGURES, (round(float(best.x[0]), 3), round(best.x[1])), strict=True))
