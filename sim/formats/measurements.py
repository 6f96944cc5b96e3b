"""Times measured on a board, each with the configuration that was run."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sim.chips import Chip, preset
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
from sim.formats.subjects import OUR_DEFAULTS, Asked, base_by_columns, is_named_for, launches, subject_of
from sim.formats.table import Header, Row, read_table
from sim.kernels.registry import CONFIGS, forms_of, forms_to_read
from sim.lang.config import Config, Value, sizes_of
from sim.offers.forms import MAX_CASES, Forms, RunReport
from sim.offers.operators import Unmodelled
from sim.offers.rules import Rules
from sim.support.errors import InputError
from sim.support.progress import counted

__all__ = ["parse_measurements"]

_T = TypeVar("_T")
_REASONS_LISTED = 8
_MAX_PROFILE_ROWS = 1_000_000
_TIME_TITLES = ("time_us", "kernel_us")
_EXPECTED = (
    "a CSV with time_us or kernel_us, op_summary*.csv, kernel_details.csv, OpBasicInfo.csv or PipeUtilization.csv"
)
_L2_STATES = {"cold": "cold", "flushed": "cold", "warm": "warm", "repeated": "warm"}
_FAILED = "its output was wrong, so its time may mislead."
_NO_TIME = "No time was recorded."
_NO_PIPES = "The file has no pipe metrics, so only total times can be compared."
_NO_CHIP = "The file has no chip column, so the selected chip is assumed."
_CORES_ONLY = (
    "The file names no kernel and has no task duration. The time is that of the slowest block, without the launch."
)


@dataclass(frozen=True)
class Measurement:
    """One run. `pipes` holds busy microseconds: a mean over blocks, times ⌈blocks / cores⌉ unless `per_block`."""

    config: Config
    name: str = ""
    chip: str | None = None
    measured_us: float | None = None
    includes_launch: bool = True
    pipes: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    failed: bool = False
    other_kernel: str = ""  # the op that was timed, if it is only a yardstick for the kernel of `config`
    board: profiles.Board = field(default_factory=profiles.Board)
    unread_problem: str = field(default="", compare=False)  # the op and its shapes, if no size came from the file
    per_block: bool = False  # every time is of one block, also if a core ran several
    l2: str = ""  # at the launch: "cold", "warm", or "" if the file does not say

    def started(self, chip: Chip) -> Chip:
        """With L2 as this run found it."""
        return started(chip, self.l2)

    def times_one_of_several(self, cores: int) -> bool:
        """Whether its times are of one block, where some core ran more."""
        return self.per_block and self.board.group_blocks > cores


@dataclass(frozen=True)
class Measurements:
    """`notes` hold for every row, and are not repeated there.

    `kind` is report, plain, op_summary, kernel_details, OpBasicInfo or PipeUtilization.
    """

    rows: tuple[Measurement, ...]
    kind: str
    notes: tuple[str, ...] = ()


def started(chip: Chip, l2: str) -> Chip:
    return chip.started(l2 == "warm", "the l2 column") if l2 else chip


def l2_state(text: str) -> str:
    """From a cell such as `flushed` or `repeated launch`."""
    return _L2_STATES.get(text.lower().partition(" ")[0], "")


def parse_measurements(
    text: str, base: Config, origin: str, *, op: str = "", flagged: Collection[str] = ()
) -> Measurements:
    """The runs in a file's text. `base` supplies the constants that it lacks, and the notes say which.

    `op` picks a profile's rows by their type or name. `flagged` names the constants that were set on purpose, and
    "kernel" if that was: a file of another kernel is then refused, where otherwise the file decides.
    """
    asked, report = Asked(base, flagged, op), forms_to_read(base).report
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

    if op and kind in ("report", "plain", "PipeUtilization"):
        raise InputError(f"{origin} names no ops, so none can be picked")

    notes = [report.time_note] if report and kind == "report" else [_CORES_ONLY] * (kind == "PipeUtilization")
    if kind == "PipeUtilization":
        rows, skipped = _modelled(profiles.split_launches(table.rows), lambda cores: _from_cores(cores, asked), "run")
    elif kind in ("report", "plain"):
        rows, skipped = _modelled(_within_limit(table.rows), lambda row: _from_run(row, asked, report))
        notes += _unread_sizes(table.rows, rows, asked, report) if rows else []
    else:
        rows, skipped = _modelled(_within_limit(launches(table.rows, asked)), lambda row: _from_launch(row, asked))
        _check_one_problem(rows, origin)
    if not rows:
        raise InputError(f"nothing in {origin} can be compared: it has {skipped}")
    notes += [f"Skipped, as not modelled: {skipped}."] * bool(skipped)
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
    is_report = report and header.has(report.time_title) and _has_constants(header, base)
    return profiles.profile_kind(header) or ("report" if is_report else None)


def _has_constants(header: Header, base: Config) -> bool:
    return any(constant_columns(header, config) for config in (base, *OUR_DEFAULTS.values()))


def _modelled(
    items: Iterable[_T], read: Callable[[_T], Measurement], noun: str = "row"
) -> tuple[list[Measurement], str]:
    """The measurements, and in words how many were skipped for each reason."""
    rows, skipped = [], Counter[str]()
    for item in items:
        try:
            rows.append(read(item))
        except Unmodelled as reason:
            skipped[str(reason)] += 1
    reasons = [f"{counted(count, noun)} {reason}" for reason, count in skipped.most_common(_REASONS_LISTED)]
    more = sum(count for _, count in skipped.most_common()[_REASONS_LISTED:])
    return rows, "; ".join(reasons + [f"{more:,} for other reasons"] * bool(more))


def _within_limit(rows: Sequence[Row]) -> Sequence[Row]:
    if len(rows) > MAX_CASES:
        with rows[MAX_CASES].located():
            raise InputError(f"the file is past the limit of {MAX_CASES:,} measurements")
    return rows


def _from_run(row: Row, asked: Asked, report: RunReport | None) -> Measurement:
    """A row of a driver's report or of a plain table."""
    pipes, titles = profiles.pipe_times([row]), _time_titles(report)
    with row.located():
        row.check_width(titles)
        if not row.header.has(*titles):
            raise InputError("the header above this row has no time")
        is_named = row.text("format_version") or row.text("kernel").lower() in CONFIGS
        base, renamed = base_for(row, asked.base) if is_named else base_by_columns(row, asked)
        for title, taken in Forms.kind_for(base)().takes_only.items():
            if (value := profiles.dtype_named(row.text(title))) not in ("", *taken):
                raise Unmodelled(f"with {title} = {value[:40]}")
        stated = read_constants(row, base)
        if not is_named:
            _require_problem(asked._replace(base=base), stated)
        sources, dated = sources_then(row, base, stated)
        stated = forms_of(base).implied_by(stated) | stated | sources
        times = {title: profiles.microseconds(row, title) for title in titles if row.header.has(title)}
        # The driver writes 0.000 when no timestamps came back.
        title = next((title for title, time in times.items() if time), next(iter(times)))
        time = times[title] or None
        notes = [*renamed, *dated, *_assumed(base, stated), *near_misses(row.header, base)]
        failed = False
        if report and (failed := row.text(report.result_title).upper() == report.failure):
            notes.append(f"The run's {report.result_title} is {report.failure}: {_FAILED}")
        notes += [_NO_TIME] * (time is None)
        forms = Forms.kind_for(base)
        is_yardstick = (
            forms.reads_models and forms.operator_types and forms.operator_types.fullmatch(row.text("kernel"))
        )
        return Measurement(
            base.replace(stated),
            read_name(row),
            row.text("chip") or None,
            time,
            includes_launch=title == "time_us",
            pipes=pipes,
            notes=tuple(notes),
            failed=failed,
            other_kernel=row.text("kernel") if is_yardstick else "",
            board=profiles.board_of([row]),
            l2=l2_state(row.text("l2")),
        )


def _from_launch(row: Row, asked: Asked) -> Measurement:
    """A row of op_summary, kernel_details or OpBasicInfo."""
    try:
        with row.located():
            row.check_width(row.header.titles)
    except InputError:
        if not asked.op and is_named_for(row, asked.base):
            raise
        raise Unmodelled("with too few or too many cells") from None
    name = profiles.name_of(row)
    with row.located():
        base, stated, notes, other_kernel = subject_of(row, asked)
        columns, board = read_constants(profiles.without_type(row), base), profiles.board_of([row])
        config = _within_limits(base, stated | columns)
        time = profiles.microseconds(row, *profiles.DURATION) or None
        is_counted = row.number(*profiles.BLOCKS) and not other_kernel
        mismatch = _block_mismatch(config, board.group_blocks) if is_counted else []
        stated, chip = stated | columns, row.text("chip") or None
    _require_problem(asked._replace(base=base), stated, mismatch, other_kernel)
    if other_kernel:
        notes.insert(0, f"Another kernel: the time is that of {other_kernel}, and the prediction is for {base.kernel}.")
    notes += [*_assumed(base, stated), *mismatch, *[_NO_TIME] * (time is None)]
    shapes = "".join(text.strip('"') for _, text in row.filled("Input Shapes"))
    unread = "" if _has_size(base, stated) else f"{profiles.type_of(row)} {shapes}"
    if unread and other_kernel and any(map(str.isdecimal, shapes)):
        notes.append(f"Its Input Shapes, {shapes[:200]}, are not read: check the sizes against them.")
    pipes = profiles.pipe_times([row])
    return Measurement(config, name, chip, time, True, pipes, tuple(notes), False, other_kernel, board, unread)


def _within_limits(base: Config, stated: Mapping[str, Value]) -> Config:
    """One operator of a whole model must not keep the others from being compared."""
    try:
        config = base.replace(stated)
        if Forms.kind_for(config)().operator_types:
            Rules.of(config, preset(config.default_chip)).rejections()
    except InputError as error:
        if not Forms.kind_for(base)().operator_types:
            raise
        raise Unmodelled(f"past the kernel's limits ({error})") from None
    return config


def _from_cores(rows: Sequence[Row], asked: Asked) -> Measurement:
    """PipeUtilization's rows of one launch."""
    base, pipes = asked.base, profiles.pipe_times(rows)
    needed, seen = Forms.kind_for(base)().cores_at_work(base), profiles.cores_at_work(rows)
    for core in sorted(needed - seen):
        raise Unmodelled(f"with no time on any {core} core, which {base.kernel} needs")
    if "cube" in seen - needed:
        raise Unmodelled(f"with time on the cube cores, which {base.kernel} does not use")
    board = profiles.board_of(rows)
    mismatch = _block_mismatch(base, board.group_blocks)
    _require_problem(asked, (), mismatch)
    return Measurement(
        base,
        measured_us=profiles.longest_core_time(rows),
        includes_launch=False,
        pipes=pipes,
        notes=(*_assumed(base, ()), *mismatch),
        board=board,
        per_block=True,
    )


def _has_size(base: Config, stated: Collection[str]) -> bool:
    return any(name in stated for name in sizes_of(type(base)))


def _require_problem(asked: Asked, stated: Collection[str], mismatch: Sequence[str] = (), other: str = "") -> None:
    """Only a kernel with tools of its own is ever run at our default sizes, and then its blocks must agree."""
    if _has_size(asked.base, stated) or (asked.has_problem and not (other and not asked.given)):
        return
    if mismatch:
        raise Unmodelled(f"with no sizes, and other blocks than the default problem has: {asked.how_to_give}")
    if other or not forms_of(asked.base).device_function:
        raise Unmodelled(f"with no sizes that can be read: {asked.how_to_give}")


def _check_one_problem(rows: Sequence[Measurement], origin: str) -> None:
    """The user's constants describe one problem, and cannot stand for several."""
    if len(unread := list(dict.fromkeys(row.unread_problem for row in rows if row.unread_problem))) > 1:
        first, second = (repr(" ".join(each.split())[:80]) for each in unread[:2])
        raise InputError(
            f"{origin} has launches of different problems whose sizes cannot be read, {first} and {second}. "
            "Pick one by its op (--op NAME), or keep only its rows"
        )


def _unread_sizes(
    rows: Sequence[Row], read: Sequence[Measurement], asked: Asked, report: RunReport | None
) -> list[str]:
    """For a table in which no column is a constant: notes on the numbers that change from row to row."""
    header = rows[0].header
    known = ("name", "case", "chip", "kernel", "l2", *profiles.TITLES, *profiles.BOARD, *_time_titles(report))
    if any(constant_columns(header, config) for config in {type(row.config): row.config for row in read}.values()):
        return []
    others = (title for at, title in enumerate(header.titles) if at not in header.columns(*known))
    cells = {title: {text for row in rows for _, text in row.filled(title)} for title in others}
    varying = [title[:40] for title, texts in cells.items() if len(texts) > 1 and all(map(str.isdecimal, texts))]
    if varying and asked.given.keys().isdisjoint(sizes_of(type(asked.base))):
        raise InputError(
            f"{rows[0].table.origin}, line {header.line}: no column is a constant, and {varying[0]!r} changes from "
            f"row to row. Rename it, or if all rows are of one problem, {asked.how_to_give}"
        )
    return [f"Column {title!r} was ignored, so all rows are taken for one problem." for title in varying]


def _assumed(base: Config, stated: Collection[str]) -> list[str]:
    lacking = {name: value for name, value in base.as_dict().items() if name not in stated and value != ()}
    return [f"Not in the file, so assumed: {base.spell(lacking)}."] if lacking else []


def _block_mismatch(config: Config, blocks: float) -> list[str]:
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
