"""The published board timings of the attention kernel, and what the model predicts for them."""

import csv
import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

from sim.chips import Chip, preset
from sim.errors import InputError
from sim.kernels.attention.attention import Attention
from sim.run import simulate

DATA = Path(__file__).parent / "data"
CALIBRATE, LOOSE = "calibrate", "loose"

NEVER_MEASURED = (
    "Any TILE_S1 but 256, any CUBE_S0 or CUBE_S1 but 128, and any HEAD_SIZE but 128.",
    "Any QK_PRELOAD but 4, any CV_FIFO_SIZE but 8, and any sync period but 1 and 4.",
    "The causal mask. Upstream says only that it saves about 45%, and gives no shape.",
    "More blocks than core groups (S0 above 3072), and so the cost of starting a second wave.",
    "INTERMEDIATE_CHECK, and the Fma update.",
    "Any chip but the 910B2. The A5 kernel has no published timing in any FIFO_MODE.",
    "The timeline itself. Only whole launches were timed, so each pipe's busy and idle time is the model's.",
    "The chip-wide flag server. It explains the timings, but no vendor document describes it.",
)


class PublishedRow(NamedTuple):
    series: str
    config: Attention
    chip: str  # a preset's name
    measured_us: float
    use: str  # CALIBRATE if the constants are fitted to it, else LOOSE
    source: str  # repository@commit:path

    def error(self, predicted_us: float) -> float:
        """A prediction's relative error: positive if it is too slow."""
        return predicted_us / self.measured_us - 1


@functools.cache
def _series() -> dict[str, dict[str, str]]:
    return tomllib.loads((DATA / "attention_series.toml").read_text(encoding="utf-8"))


def method_of(series: str) -> str:
    """How a series was timed and read, in a sentence or two."""
    return _series()[series]["method"]


def published_rows() -> list[PublishedRow]:
    with (DATA / "attention_timings.csv").open(encoding="utf-8", newline="") as file:
        return [_row(cells) for cells in csv.DictReader(file)]


def _row(cells: dict[str, str]) -> PublishedRow:
    series, measured_us = cells.pop("series"), float(cells.pop("measured_us"))
    about = _series()[series]
    return PublishedRow(series, Attention().replace(cells), about["chip"], measured_us, about["use"], about["source"])


def predicted_us(config: Attention, chip: Chip) -> float:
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
