"""The vendor profiler's tables: op_summary, kernel_details, OpBasicInfo and PipeUtilization."""

import contextlib
import dataclasses
import functools
import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sim.formats.table import Header, Row, column_key
from sim.offers.operators import Argument, Operator, Unmodelled
from sim.program.instructions import CORES
from sim.support.errors import InputError

OP_NAME = ("Op Name", "Name")
DURATION = ("Task Duration(us)", "Duration(us)")
BLOCKS = ("Block Dim", "Block Num")
CORE = ("block_id", "sub_block_id")
CORE_TIMES = ("aic_time(us)", "aiv_time(us)")
# Times only: the ratios beside them are divided by different totals in different releases.
PIPES = {
    "cube.MTE2": ("aic_mte2_time(us)",),
    "cube.MTE1": ("aic_mte1_time(us)",),
    "cube.M": ("aic_mac_time(us)", "aic_cube_time(us)"),
    "cube.FIX": ("aic_fixpipe_time(us)",),
    "vec.MTE2": ("aiv_mte2_time(us)",),
    "vec.V": ("aiv_vec_time(us)",),
    "vec.MTE3": ("aiv_mte3_time(us)",),
}
PIPE_TITLES = tuple(title for titles in PIPES.values() for title in titles)
TITLES = (*OP_NAME, *DURATION, *BLOCKS, *CORE, *CORE_TIMES, *PIPE_TITLES)

CORE_TYPE = ("Accelerator Core", "Task Type")
VECTORS_A_GROUP = len(CORES) - 1

_KERNELS_LISTED = 20
_VECTOR_TYPES = {"AI_VECTOR_CORE", "MIX_AIV", "VECTOR"}
_CLOCK, _CORE_COUNT = ("Current Freq", "mhz", "clock_mhz", "freq_mhz"), ("cube_cores", "cores", "cores_used")
BOARD = (*_CLOCK, *_CORE_COUNT)
_LEAST_TO_COUNT_US = 2  # times are printed to 0.01 µs, so a shorter one gives no clock
_SHORTEST_US, _LONGEST_US = 1e-6, 1e12
_SHAPE, _BLANKS = re.compile(r" *(\d{1,12}( *, *\d{1,12}){0,7})? *"), itertools.repeat("")
_DTYPES = {"float16": "fp16", "half": "fp16", "f16": "fp16", "bfloat16": "bf16", "float": "fp32", "float32": "fp32"}


class Board(NamedTuple):
    """What a file says of the device. 0: nothing."""

    mhz: float = 0
    cores: float = 0
    counted_mhz: float = 0  # cycles over time, which is the clock if no core ran two blocks
    blocks: float = 0  # as the profiler counts them
    counts_vectors: bool = False  # whether each of those is one vector core's, and not a core group's

    @property
    def group_blocks(self) -> float:
        """As we count them."""
        return math.ceil(self.blocks / VECTORS_A_GROUP) if self.counts_vectors else self.blocks


def profile_kind(header: Header) -> str | None:
    if header.has("sub_block_id"):
        return "PipeUtilization"
    if header.has("Op Name"):
        return "OpBasicInfo" if header.has("Current Freq", "Rated Freq", "Pid") else "op_summary"
    names_ops = header.has("Name") and header.has("Type", *BLOCKS)
    if header.has(*DURATION) and (names_ops or header.has(*CORE_TYPE, "Input Shapes")):
        return "kernel_details"
    return None


def microseconds(row: Row, *spellings: str) -> float | None:
    value = row.number(*spellings)
    if value is not None and value < 0:
        raise InputError(f"{spellings[0]} cannot be negative, but is {value:g}")
    if value and not _SHORTEST_US <= value <= _LONGEST_US:
        limits = f"{_SHORTEST_US:g} and {_LONGEST_US:g} µs"
        raise InputError(f"{spellings[0]} must be between {limits}, not {row.text(*spellings)}")
    return value


def pipe_times(rows: Sequence[Row]) -> dict[str, float]:
    """Each pipe's busy time, averaged over the rows of its kind of core. Empty if none was collected."""
    times: dict[str, list[float]] = {pipe: [] for pipe in PIPES}
    for row in rows:
        with row.located():
            core = column_key(row.text("sub_block_id"))
            if row.header.has("sub_block_id") and not core.startswith(("cube", "vec")):
                raise InputError(f"sub_block_id must be cube0, vector0 or vector1, not {core[:40]!r}")
            for pipe, titles in PIPES.items():
                on_this_core = not core or core.startswith("cube") == pipe.startswith("cube")
                if on_this_core and (time := microseconds(row, *titles)) is not None:
                    times[pipe].append(time)
    means = {pipe: statistics.mean(values) for pipe, values in times.items() if values}
    return means if any(means.values()) else {}


def name_of(row: Row) -> str:
    with row.located():
        return row.text("Op Name") or row.text("Name")


def type_of(row: Row) -> str:
    """An op's name is often numbered for each launch, where its type is not. Without a type, the name."""
    kind = next((text for _, text in row.filled("OP Type", "Type")), "")
    return " ".join((kind if _names_an_op(kind) else name_of(row)).split())[:60] or "(unnamed)"


def without_type(row: Row) -> Row:
    """For reading constants, since one may be labelled as the op's type is."""
    return dataclasses.replace(row, header=_without_type(row.header))


@functools.lru_cache(maxsize=16)
def _without_type(header: Header) -> Header:
    return Header(
        ["" if at in header.columns("Type") else title for at, title in enumerate(header.titles)], header.line
    )


def list_kernels(rows: Sequence[Row]) -> str:
    counts = Counter(map(type_of, rows))
    listed = [f"{name} ({count})" for name, count in counts.most_common(_KERNELS_LISTED)]
    more = len(counts) - len(listed)
    return ", ".join(listed) + (f" and {more} more" if more else "")


def operator_of(row: Row) -> Operator | None:
    """None if the profile has no shapes for it."""
    inputs, outputs = (_arguments(row, side) for side in ("Input", "Output"))
    return Operator(type_of(row), inputs, outputs) if any(each.shape for each in inputs) else None


def _arguments(row: Row, side: str) -> list[Argument]:
    cells = (row.text(f"{side} {what}").strip('" ') for what in ("Shapes", "Data Types", "Formats"))
    shapes, types, layouts = ([] if cell.upper() in ("", "N/A", "NA") else cell.split(";") for cell in cells)
    for shape in shapes:
        if not _SHAPE.fullmatch(shape):
            raise Unmodelled(f"with {side} Shapes that are not lists of sizes")
    described = zip(shapes, itertools.chain(types, _BLANKS), itertools.chain(layouts, _BLANKS), strict=False)
    arguments = (
        Argument(tuple(map(int, re.findall(r"\d+", shape))), dtype_named(dtype), layout.strip().upper())
        for shape, dtype, layout in described
    )
    return [each if all(each.shape) else Argument() for each in arguments]  # an empty tensor is one left out


def dtype_named(text: str) -> str:
    name = text.strip().lower().removeprefix("dt_")
    return _DTYPES.get(name, name)


def board_of(rows: Sequence[Row]) -> Board:
    """Of one launch. These columns only inform, so a cell that is no number is passed over."""

    def figure(row: Row, *titles: str) -> float:
        with contextlib.suppress(InputError):
            return max(row.number(*titles) or 0, 0)
        return 0

    first, counted_mhz = rows[0], 0.0
    if is_by_block := first.header.has("sub_block_id"):
        blocks: float = len({tuple(text for _, text in row.filled("block_id")) for row in rows})
        counts_vectors = len(rows) == blocks and cores_at_work(rows) == {"vector"}
    else:
        # Older releases call every op AI_CORE, and only the cycles tell.
        kind = " ".join(text for _, text in first.filled(*CORE_TYPE, "Op Type")).upper().split()
        has_only_vector_cycles = figure(first, "aiv_total_cycles") > 0 and _is_zero(first, "aic_total_cycles")
        blocks = figure(first, *BLOCKS)
        counts_vectors = "MIX_AIC" not in kind and (has_only_vector_cycles or not _VECTOR_TYPES.isdisjoint(kind))
    core, summed = "aiv" if counts_vectors else "aic", 1 if is_by_block else blocks
    for row in rows:
        time = figure(row, f"{core}_time(us)", *["aicore_time(us)"] * (not counts_vectors))
        if summed >= 1 and time >= _LEAST_TO_COUNT_US:
            counted_mhz = figure(row, f"{core}_total_cycles") / time / summed
    return Board(figure(first, *_CLOCK), figure(first, *_CORE_COUNT), counted_mhz, blocks, counts_vectors)


def _is_zero(row: Row, title: str) -> bool:
    return any(re.fullmatch(r"0\.?0*", text) for _, text in row.filled(title))


def cores_at_work(rows: Sequence[Row]) -> set[str]:
    """Of "cube" and "vector": those with any time in PipeUtilization's rows."""
    found = set()
    for row in rows:
        with row.located():
            core, prefix = (
                ("cube", "aic_") if column_key(row.text("sub_block_id"))[:4] == "cube" else ("vector", "aiv_")
            )
            if any(microseconds(row, title) for title in (*CORE_TIMES, *PIPE_TITLES) if title.startswith(prefix)):
                found.add(core)
    return found


def _names_an_op(kind: str) -> bool:
    """OpBasicInfo's type is that of the core."""
    return kind.lower() not in ("", "0", "n/a", "na", "mix", "cube", "vector")


def split_launches(rows: Sequence[Row]) -> list[list[Row]]:
    """PipeUtilization's rows, a list for each launch: in joined files, a core comes round again."""
    launches: list[list[Row]] = [[]]
    seen: set[tuple[str, ...]] = set()
    for row in rows:
        with row.located():
            row.check_width(row.header.titles)
            core = tuple(row.text(title) for title in CORE)
        if core in seen:
            launches.append([])
            seen.clear()
        seen.add(core)
        launches[-1].append(row)
    return launches


def longest_core_time(rows: Sequence[Row]) -> float | None:
    longest = 0.0
    for row in rows:
        with row.located():
            longest = max(longest, *(microseconds(row, title) or 0.0 for title in CORE_TIMES))
    return longest or None
