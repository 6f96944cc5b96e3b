"""The published board timings that the presets are fitted to, and what the model predicts for them."""

import csv
import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

from sim.answers.run import simulate
from sim.chips import Chip, preset
from sim.kernels.registry import CONFIGS
from sim.lang.config import Config
from sim.support.errors import InputError

DATA = Path(__file__).parent / "data"
CALIBRATE, LOOSE = "calibrate", "loose"

_ABOUT = tomllib.loads((DATA / "series.toml").read_text(encoding="utf-8"))
NEVER_MEASURED: tuple[str, ...] = tuple(_ABOUT["never_measured"])
LENGTH: str = _ABOUT["length"]  # the constant that the time is nearly linear in


class PublishedRow(NamedTuple):
    series: str
    config: Config
    chip: str  # a preset's name
    measured_us: float
    use: str  # CALIBRATE if the constants are fitted to it, else LOOSE
    source: str  # repository@commit:path

    def error(self, predicted_us: float) -> float:
        """A prediction's relative error: positive if it is too slow."""
        return predicted_us / self.measured_us - 1


def method_of(series: str) -> str:
    """How a series was timed and read, in a sentence or two."""
    return str(_ABOUT["series"][series]["method"])


def published_rows() -> list[PublishedRow]:
    with (DATA / "series_timings.csv").open(encoding="utf-8", newline="") as file:
        return [_row(cells) for cells in csv.DictReader(file)]


def _row(cells: dict[str, str]) -> PublishedRow:
    series, measured_us = cells.pop("series"), float(cells.pop("measured_us"))
    about, config = _ABOUT["series"][series], CONFIGS[_ABOUT["kernel"]]().replace(cells)
    return PublishedRow(series, config, about["chip"], measured_us, about["use"], about["source"])


def predicted_us(config: Config, chip: Chip) -> float:
    result = simulate(config, chip)
    if result.time_us is None:
        raise InputError(f"{config.describe()} has no time on {chip.name}: its verdict is {result.verdict}")
    return result.time_us


@functools.cache
def _predictions() -> tuple[tuple[PublishedRow, float], ...]:
    predict = functools.cache(predicted_us)  # series repeat each other's shapes
    return tuple((row, predict(row.config, preset(row.chip))) for row in published_rows())


def predictions() -> list[tuple[PublishedRow, float]]:
    """Every row with its predicted time in µs. Only the first call simulates."""
    return list(_predictions())
