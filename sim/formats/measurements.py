"""Times measured on a board, each with the configuration that was run."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sim.errors import InputError
from sim.formats import profiles
from sim.formats.columns import (
    base_for,
    case_titles,
    constant_columns,
    near_misses,
    read_constants,
    read_name,
    sources_then,
)
from sim.formats.table import Header, Row, read_table
from sim.kernels.forms import MAX_CASES, RunReport
from sim.kernels.registry import forms_of, forms_to_read
from sim.lang.config import Config

__all__ = ["parse_measurements"]

_MAX_PROFILE_ROWS = 1_000_000
_TIME_TITLES = ("time_us", "kernel_us")
_EXPECTED = (
    "a CSV with time_us or kernel_us, op_summary*.csv, kernel_details.csv, OpBasicInfo.csv or PipeUtilization.csv"
)
_FAILED = "its output was wrong, so its time may mislead."
_NO_TIME = "No time was recorded."
_NO_PIPES = "The file has no pipe metrics, so only total times can be compared."
_NO_CHIP = "The file has no chip column, so the selected chip is assumed."
_CORES_ONLY = (
    "The file names no kernel and has no task duration. The time is that of the slowest core, without "
    "the launch; it and the pipes' times are too short if a core ran several of the blocks listed."
)


@dataclass(frozen=True)
class Measurement:
    """One run. `pipes` holds the busy microseconds of one core, averaged over cores."""

    config: Config
    name: str = ""
    chip: str | None = None
    measured_us: float | None = None
    includes_launch: bool = True
    pipes: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    failed: bool = False


@dataclass(frozen=True)
class Measurements:
    """`notes` hold for every row, and are not repeated there.

    `kind` is report, plain, op_summary, kernel_details, OpBasicInfo or PipeUtilization.
    """

    rows: tuple[Measurement, ...]
    kind: str
    notes: tuple[str, ...] = ()


def parse_measurements(text: str, base: Config, origin: str) -> Measurements:
    """The runs in a file's text. `base` supplies the constants that it lacks, and the notes say which."""
    report = forms_to_read(base).report
    expected = f"Expected {report.file}, {_EXPECTED}" if report else f"Expected {_EXPECTED}"
    table = read_table(text, origin, [*case_titles(base), *_time_titles(report), *profiles.TITLES], _MAX_PROFILE_ROWS)
    if table is None:
        raise InputError(f"{origin}, line 1: found no header. {expected}")
    if not table.rows:
        raise InputError(f"{origin} has a header but no measurements")
    header = table.rows[0].header
    kind = _kind(header, base, report)
    if kind is None:
        raise InputError(f"{origin}, line {header.line}: the header lacks a time, or what was run. {expected}")

    if kind == "PipeUtilization":
        rows = [_from_cores(cores, base) for cores in profiles.split_launches(table.rows)]
    elif kind in ("report", "plain"):
        rows = [_from_run(row, base, report) for row in _within_limit(table.rows)]
    else:
        function = forms_of(base).device_function or base.kernel.removesuffix(".py")
        rows = [_from_launch(row, base) for row in _within_limit(profiles.launches_of(function, table.rows))]

    notes = [report.time_note] if report and kind == "report" else [_CORES_ONLY] * (kind == "PipeUtilization")
    if not header.has("chip"):
        notes.append(_NO_CHIP)
    if not any(row.pipes for row in rows):
        notes.append(_NO_PIPES)
    return _with_shared_notes(rows, kind, notes)


def _time_titles(report: RunReport | None) -> tuple[str, ...]:
    return (*_TIME_TITLES, report.time_title) if report else _TIME_TITLES


def _kind(header: Header, base: Config, report: RunReport | None) -> str | None:
    if header.has(*_TIME_TITLES):
        return "plain"
    is_report = report and header.has(report.time_title) and constant_columns(header, base)
    return profiles.profile_kind(header) or ("report" if is_report else None)


def _within_limit(rows: Sequence[Row]) -> Sequence[Row]:
    if len(rows) > MAX_CASES:
        with rows[MAX_CASES].located():
            raise InputError(f"the file is past the limit of {MAX_CASES:,} measurements")
    return rows


def _from_run(row: Row, base: Config, report: RunReport | None) -> Measurement:
    """A row of a driver's report or of a plain table."""
    pipes, titles = profiles.pipe_times([row]), _time_titles(report)
    with row.located():
        row.check_width(titles)
        if not row.header.has(*titles):
            raise InputError("the header above this row has no time")
        base, renamed = base_for(row, base)
        stated = read_constants(row, base)
        sources, dated = sources_then(row, base, stated)
        stated |= sources
        times = {title: profiles.microseconds(row, title) for title in titles if row.header.has(title)}
        # The driver writes 0.000 when no timestamps came back.
        title = next((title for title, time in times.items() if time), next(iter(times)))
        time = times[title] or None
        notes = [*renamed, *dated, *_assumed(base, stated), *near_misses(row.header, base)]
        failed = False
        if report and (failed := row.text(report.result_title).upper() == report.failure):
            notes.append(f"The run's {report.result_title} is {report.failure}: {_FAILED}")
        notes += [_NO_TIME] * (time is None)
        return Measurement(
            base.replace(stated),
            read_name(row),
            row.text("chip") or None,
            time,
            includes_launch=title == "time_us",
            pipes=pipes,
            notes=tuple(notes),
            failed=failed,
        )


def _from_launch(row: Row, base: Config) -> Measurement:
    """A row of op_summary, kernel_details or OpBasicInfo."""
    with row.located():
        row.check_width(row.header.titles)
        name = row.text("Op Name") or row.text("Name")
        in_name, notes = forms_of(base).op_name_constants(name)
        stated = in_name | read_constants(row, base)
        config = base.replace(stated)
        time = profiles.microseconds(row, *profiles.DURATION) or None
        notes += _assumed(base, stated) + _block_mismatch(config, row.number(*profiles.BLOCKS))
        notes += [_NO_TIME] * (time is None)
        chip = row.text("chip") or None
    return Measurement(config, name, chip, time, True, profiles.pipe_times([row]), tuple(notes))


def _from_cores(rows: Sequence[Row], base: Config) -> Measurement:
    """PipeUtilization's rows of one launch."""
    blocks = len({tuple(text for _, text in row.filled("block_id")) for row in rows})
    return Measurement(
        base,
        measured_us=profiles.longest_core_time(rows),
        includes_launch=False,
        pipes=profiles.pipe_times(rows),
        notes=(*_assumed(base, ()), *_block_mismatch(base, blocks)),
    )


def _assumed(base: Config, stated: Collection[str]) -> list[str]:
    lacking = {name: value for name, value in base.as_dict().items() if name not in stated}
    return [f"Not in the file, so assumed: {base.spell(lacking)}."] if lacking else []


def _block_mismatch(config: Config, blocks: float | None) -> list[str]:
    return forms_of(config).block_notes(config, blocks) if blocks else []


def _with_shared_notes(rows: Sequence[Measurement], kind: str, notes: Sequence[str]) -> Measurements:
    """Say once what holds for all rows. A run that failed or has no time keeps that note itself."""
    shared = [
        note
        for note in rows[0].notes
        if not note.endswith((_FAILED, _NO_TIME)) and all(note in row.notes for row in rows)
    ]
    own = (dataclasses.replace(row, notes=tuple(n for n in row.notes if n not in shared)) for row in rows)
    return Measurements(tuple(own), kind, (*shared, *notes))
