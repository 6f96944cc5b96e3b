"""Printing, for people or as JSON lines."""

import contextlib
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from explorer.cli.options import Job
from sim import Check

_LABEL_WIDTH = 12
_TO_COPY = ("template", "run.sh")  # a break in these would cut off their last flags


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False), flush=True)


def printable(text: str) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def print_note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    width = max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else sys.maxsize
    for label, line in lines:
        start = f"  {label} ".ljust(_LABEL_WIDTH)
        room = sys.maxsize if label in _TO_COPY else width
        print(textwrap.fill(printable(line), room, initial_indent=start, subsequent_indent=" " * _LABEL_WIDTH))


def print_summary(outcome: Check) -> None:
    """The verdict shows before a fix is looked for."""
    print_lines(judgement := outcome.judgement())
    sys.stdout.flush()
    print_lines(outcome.summary()[len(judgement) :])


def print_heading(job: Job) -> None:
    print(printable(f"{job.name}{': ' if job.name else ''}{job.config.describe()} on {job.chip.name}"))
    print_lines(("note", note) for note in job.notes)


def named(job: Job, record: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON record, with the case's name and notes."""
    return ({"name": job.name} if job.name else {}) | dict(record) | {"notes": [*job.notes, *record.get("notes", ())]}


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that start with a digit are aligned on the right."""
    cells = [[printable("–" if cell is None else str(cell)) for cell in row] for row in rows]
    columns = list(zip(titles, *cells, strict=True))
    widths = [max(map(len, column)) for column in columns]
    numeric = [all(cell.lstrip("+-–")[:1].isdigit() or cell == "–" for cell in column[1:]) for column in columns]
    for row in [titles, *cells]:
        aligned = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        print("  ".join(aligned).rstrip())


@contextlib.contextmanager
def progress_bar(label: str, delay: float = 1, in_steps: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the work done and its total. The bar goes to standard error.

    Work `in_steps` has another total for each, and so no rate.
    """
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 5  # a log keeps every redraw
    form = "{l_bar}{bar}| {elapsed}" if in_steps else None
    with tqdm(desc=label, delay=delay, mininterval=interval, leave=False, file=sys.stderr, bar_format=form) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance
