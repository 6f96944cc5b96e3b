"""Published timings of other people's attention kernels, and what ours are predicted to take on the same problems."""

import csv
import functools
import statistics
import tomllib
from collections.abc import Iterable
from typing import NamedTuple

from sim.answers.results import unproved_time_us
from sim.board.published import DATA
from sim.chips import Chip, preset
from sim.formats.measurements import started
from sim.formats.models import layer_kind, parse_flags
from sim.kernels.registry import taker_of
from sim.lang.config import Config
from sim.offers.layers.profiled_serving import is_absorbed
from sim.offers.rules import Rules
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

TIMINGS = DATA / "operator_timings.csv"
OTHERS_KERNELS = (
    "These rows time other people's kernels, mostly the vendor's. Our time is the prediction for our own design on the "
    "same problem, so a ratio is a difference between kernels as well as an error of the model. HBM's rate is fitted "
    "to six decoding rows of 130 MB or more on each of the 910B2 and the 950PR, and nothing to the others."
)
HOW_TO_READ = (
    "A shape is batch × heads on key heads, rows × keys, and the head size. Decoding runs on decode at its defaults, "
    "and prefill on layer as tune chose for it. A case without a series is of cann-bench."
)
AGREEMENT_TITLES = ("rows", "chip", "count", "ours over theirs", "median difference")
ROW_TITLES = ("case", "chip", "shape", "theirs µs", "ours µs", "ratio")
STREAMING, SMALL = "Decoding, 130 MB or more", "Decoding, under 130 MB"
LATENT, FEW_LATENT = "Latent decoding, batch 16 or more", "Latent decoding, batch 1"
LONG_PREFILL, PREFILL = "Prefill over 100 µs, heads of 128", "Other prefill"
ABSORBED = "Prefill in the absorbed form"
GROUPS = (STREAMING, LATENT, LONG_PREFILL, SMALL, FEW_LATENT, PREFILL, ABSORBED)

_ABOUT = tomllib.loads((DATA / "operators.toml").read_text(encoding="utf-8"))
_STREAMING_BYTES, _LARGE_BATCH, _LONG_US = 130e6, 16, 100


class OperatorRow(NamedTuple):
    series: str
    case: str
    chip: Chip  # with L2 as the run found it
    problem: dict[str, int]
    config: Config | None  # ours for that problem, unless it is past the limits
    measured_us: float

    @property
    def title(self) -> str:
        return self.case if self.series.startswith("cann-bench") else f"{self.series} {self.case}"

    @property
    def board(self) -> str:
        return f"unnamed, as {self.chip.name}" if _ABOUT[self.series].get("unnamed_chip") else self.chip.name

    @property
    def is_decoding(self) -> bool:
        return taker_of(self.problem) is not None

    @property
    def group(self) -> str:
        p = self.problem
        is_latent = is_absorbed(p)
        if not self.is_decoding:
            is_long = self.measured_us > _LONG_US and p["head_size"] == 128
            return ABSORBED if is_latent else LONG_PREFILL if is_long else PREFILL
        if is_latent:
            return LATENT if p["batch"] >= _LARGE_BATCH else FEW_LATENT
        cache = 2 * p["batch"] * p["kv_heads"] * p["s1"] * (p["head_size"] + p["v_head_size"])
        return STREAMING if cache >= _STREAMING_BYTES else SMALL

    @property
    def shape(self) -> str:
        words = "{batch} × {heads} on {kv_heads}, {s0} × {s1}, {head_size}".format_map(self.problem)
        return words + ", causal" * self.problem["causal_mask"]


class Predicted(NamedTuple):
    row: OperatorRow
    time_us: float | None  # None if our kernel does not take the problem

    @property
    def ratio(self) -> float | None:
        return self.time_us and self.time_us / self.row.measured_us

    def cells(self) -> tuple[object, ...]:
        row, ours = self.row, (self.time_us and f"{self.time_us:,.1f}", self.ratio and f"{self.ratio:.2f}")
        return row.title, row.board, row.shape, f"{row.measured_us:,.1f}", *ours


class Agreement(NamedTuple):
    """Of one group's rows on one chip."""

    group: str
    chip: str
    rows: int
    ratios: list[float]  # ours over theirs

    @property
    def median_error(self) -> float | None:
        return statistics.median(abs(ratio - 1) for ratio in self.ratios) if self.ratios else None

    def cells(self) -> tuple[object, ...]:
        if not self.ratios:
            return self.group, self.chip, self.rows, "no kernel of ours takes them", None
        span = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(self.ratios), max(self.ratios))))
        return self.group, self.chip, self.rows, span, f"{self.median_error:.1%}"


def about(series: str) -> str:
    return "{series} times {kernel} ({source}). {method}".format(series=series, **_ABOUT[series])


@functools.cache
def operator_rows() -> tuple[OperatorRow, ...]:
    with TIMINGS.open(encoding="utf-8", newline="") as file:
        return tuple(map(_row, csv.DictReader(file)))


def _row(cells: dict[str, str]) -> OperatorRow:
    series, case, chip, time, tiling = map(cells.pop, ("series", "case", "chip", "measured_us", "tiling"))
    problem = {name: int(text) for name, text in cells.items() if text.isdecimal()}
    kind = taker_of(problem) or layer_kind()
    stated = {name: text for name, text in cells.items() if text} | {"mask_align": "bottom-right"}
    stated["latent"] = str(is_absorbed(problem))
    try:
        config = kind().replace({n: v for n, v in stated.items() if n in kind.constants()} | parse_flags(tiling))
    except InputError:
        config = None
    return OperatorRow(series, case, started(preset(chip), _ABOUT[series]["l2"]), problem, config, float(time))


def predict(row: OperatorRow) -> Predicted:
    return Predicted(row, _time_us(row.config, row.chip) if row.config else None)


def predictions(progress: Progress = unreported) -> list[Predicted]:
    """Of every row, by group and chip. Only the first call simulates."""
    rows, found = sorted(operator_rows(), key=lambda row: (GROUPS.index(row.group), row.board)), list[Predicted]()
    for row in rows:
        progress(len(found), len(rows))
        found.append(predict(row))
    return found


@functools.cache
def _time_us(config: Config, chip: Chip) -> float | None:
    return None if Rules.of(config, chip).rejections() else unproved_time_us(config, chip)


def agreements(found: Iterable[Predicted]) -> list[Agreement]:
    groups: dict[tuple[str, str], list[Predicted]] = {}
    for each in found:
        groups.setdefault((each.row.group, each.row.board), []).append(each)
    return [Agreement(*key, len(rows), [each.ratio for each in rows if each.ratio]) for key, rows in groups.items()]
