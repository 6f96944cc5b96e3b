"""sweep."""

import argparse
import itertools
import math
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

from explorer.bundle import version
from explorer.cli.options import (
    Commands,
    Job,
    Output,
    add_cases,
    add_command,
    add_constants,
    as_started,
    jobs,
    kinds_of,
)
from explorer.cli.output import named, print_json, print_note, print_table, printable, progress_bar
from sim import load_chip
from sim.answers.run import check_sizes
from sim.formats.sweep_file import Entry, SweepFile, locked
from sim.lang.config import brief_value
from sim.offers.facts import EVIDENCE_NOTES
from sim.search.axes import CHIP, parse_axes
from sim.search.sweep import Point, Row, as_finished, check_point_count, combinations, in_order
from sim.support.progress import counted

_OUTCOME = ("verdict", "time µs", "TFLOPS", "workspace bytes", "evidence", "findings")


def register(commands: Commands) -> None:
    sweeping = add_command(commands, "sweep", _sweep, "run every combination of some constants")
    sweeping.add_argument(
        "--vary",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=A,B,C",
        help="a constant or chip; lists as A,B/C,D",
    )
    text = "written as rows finish; run again to resume"
    sweeping.add_argument("-o", "--output", type=Output, metavar="FILE.csv", help=text)
    sweeping.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, not on local cores")
    add_constants(sweeping)
    add_cases(sweeping)


def _sweep(args: argparse.Namespace) -> int:
    asked = _sweep_jobs(args)
    with nullcontext() if args.output is None else locked(args.output):
        _run_and_print(args, asked)
    return 0


def _run_and_print(args: argparse.Namespace, asked: Sequence[Job]) -> None:
    entries = [Entry(job.config, job.chip, job.name) for job in asked]
    file = None if args.output is None else SweepFile(args.output, entries, version() + " exact" * args.exact)
    # The file keeps only a part of each result, so --json runs every point.
    todo = file.missing if file and not args.json else range(len(asked))
    if file and file.original:
        print_note(f"{args.output} had an older format, and is kept as {file.original}. Its rows are run again")
    if file and (kept := len(asked) - len(file.missing)):
        print_note(f"resuming {args.output}, which has {kept:,} of {counted(len(asked), 'row')}")
    for note in dict.fromkeys(note for job in asked for note in job.notes if not args.json):
        print_note(note)

    table: dict[int, dict[str, Any]] = {}
    try:
        with closing(_run(asked, todo, file, args.scheduler, args.exact)) as finished:
            if args.json:
                for row, index in zip(in_order(finished), todo, strict=True):
                    print_json(named(asked[index], row))
            else:
                for place, row in finished:
                    table |= {} if file else {place: _columns(asked[place], row)}
    finally:  # an interrupt must not cost the finished rows
        if table:
            _print_table(asked[min(table)], [table[place] for place in sorted(table)])
        if 0 < len(table) < len(asked):
            print(f"Only {len(table):,} of {len(asked):,} rows were finished.")
    if file:
        file.put_in_order()
    if file and not args.json:
        print(printable(f"{args.output} has {_tally(file.rows())}{_sources(asked)}."))


def _sweep_jobs(args: argparse.Namespace) -> list[Job]:
    axes = parse_axes(args.vary, kinds_of(args))
    # What a case omits can depend on the chip.
    chips = {name: as_started(args, load_chip(name)) for name in axes.get(CHIP, ())}
    bases = {name: jobs(args, axes, chip) for name, chip in chips.items()} or {"": jobs(args, axes)}
    count = max(map(len, bases.values()))
    check_point_count(count * math.prod(map(len, axes.values())))
    asked = []
    for case, point in itertools.product(range(count), combinations(axes)):
        base, constants = bases[point.get(CHIP, "")][case], {n: value for n, value in point.items() if n != CHIP}
        chip = chips[point[CHIP]] if chips else base.chip
        asked.append(base._replace(config=base.config.replace(constants), chip=chip))
    check_sizes(Point(job.config, job.chip) for job in asked)
    return asked


def _run(
    asked: Sequence[Job], todo: Sequence[int], file: SweepFile | None, scheduler: str | None, exact: bool
) -> Generator[tuple[int, Row], None, None]:
    """Each row with its place in `todo`, once it is safe in the file."""
    from sim.search.workers import dask_workers, local_workers

    points = [Point(asked[index].config, asked[index].chip) for index in todo]
    with (
        local_workers(len(points)) if scheduler is None else dask_workers(scheduler, print_note) as executor,
        progress_bar("sweeping") as progress,
        closing(as_finished(points, executor, progress, exact=exact)) as finished,
    ):
        for place, row in finished:
            if file:
                file.add(todo[place], row)
            yield place, row


def _columns(job: Job, row: Row) -> dict[str, Any]:
    return {
        "name": job.name,
        "kernel": row["kernel"],
        **{name: brief_value(value) for name, value in row["config"].items()},
        "verdict": row["verdict"],
        "time µs": row["time_us"] and f"{row['time_us']:,.2f}",
        "TFLOPS": row["tflops"] and f"{row['tflops']:.1f}",
        "workspace bytes": f"{row['workspace_bytes']:,}",
        "evidence": row["evidence"],
        "findings": ", ".join(finding["rule"] for finding in row["findings"]),
    }


def _print_table(first: Job, table: Sequence[Mapping[str, Any]]) -> None:
    """What all rows share is said once, above them."""
    titles = dict.fromkeys(title for row in table for title in row)
    varied = [t for t in titles if t not in _OUTCOME and len({row.get(t) for row in table}) > 1]
    changed = first.config.changes_from(type(first.config)()) | first.config.sources()
    shared = first.config.spell({name: value for name, value in changed.items() if name not in varied})
    chip = "" if CHIP in varied else f" on {first.chip.name}"
    print(printable(f"{_tally(table)}{chip}{shared and f', all with {shared}'}"))
    print_table([*varied, *_OUTCOME], ([row.get(title) for title in (*varied, *_OUTCOME)] for row in table))
    for evidence in dict.fromkeys(row["evidence"] for row in table):
        print(f"{evidence}: {EVIDENCE_NOTES[evidence]}")


def _sources(asked: Iterable[Job]) -> str:
    spelt = " and ".join(filter(None, dict.fromkeys(job.config.spell(job.config.sources()) for job in asked)))
    return spelt and f", at {spelt}"


def _tally(rows: Iterable[Mapping[str, Any]]) -> str:
    verdicts = Counter(row["verdict"] for row in rows)
    return f"{counted(verdicts.total(), 'row')} ({', '.join(f'{n:,} {verdict}' for verdict, n in verdicts.items())})"
