"""The vendor profiler's tables: op_summary, kernel_details, OpBasicInfo and PipeUtilization."""

import statistics
from collections import Counter
from collections.abc import Sequence

from sim.errors import InputError
from sim.formats.table import Header, Row, column_key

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

_KERNELS_LISTED = 20


def profile_kind(header: Header) -> str | None:
    if header.has("sub_block_id"):
        return "PipeUtilization"
    if header.has("Op Name"):
        return "OpBasicInfo" if header.has("Current Freq", "Rated Freq", "Pid") else "op_summary"
    if header.has("Name") and header.has(*DURATION) and header.has("Type", "Accelerator Core", *BLOCKS):
        return "kernel_details"
    return None


def microseconds(row: Row, *spellings: str) -> float | None:
    value = row.number(*spellings)
    if value is not None and value < 0:
        raise InputError(f"{spellings[0]} cannot be negative, but is {value:g}")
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


def launches_of(function: str, rows: Sequence[Row]) -> list[Row]:
    """The rows of this kernel. Raises InputError, with the kernels that are there, if it has none."""
    names = []
    for row in rows:
        with row.located():
            names.append(row.text("Op Name") or row.text("Name"))
    launches = [row for row, name in zip(rows, names, strict=True) if function.lower() in name.lower()]
    if launches:
        return launches
    no_pipes = "" if rows[0].header.has(*PIPE_TITLES) else ", and no pipe metrics"
    raise InputError(
        f"{rows[0].table.origin} has no row of this kernel ({function}){no_pipes}. It has: {_list_kernels(rows, names)}"
    )


def _list_kernels(rows: Sequence[Row], names: Sequence[str]) -> str:
    # An op's name is often numbered for each launch, where its type is not.
    types = (next((text for _, text in row.filled("OP Type", "Type")), "") for row in rows)
    counts = Counter(
        " ".join((kind if _names_an_op(kind) else name).split())[:60] or "(unnamed)"
        for kind, name in zip(types, names, strict=True)
    )
    listed = [f"{name} ({count})" for name, count in counts.most_common(_KERNELS_LISTED)]
    more = len(counts) - len(listed)
    return ", ".join(listed) + (f" and {more} more" if more else "")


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
