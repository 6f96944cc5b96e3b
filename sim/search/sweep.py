"""Simulate every point of a grid, for any kernel and on any executor."""

import itertools
import math
import queue
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sim.answers.run import ChipLike, check_sizes, setup_of, simulate
from sim.chips import Chip, load_chip
from sim.lang.config import Config
from sim.offers.forms import MAX_CASES
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["grid", "sweep"]

MAX_POINTS = MAX_CASES  # so that a sweep's file can be read back
_IN_FLIGHT = 1024  # enough to feed a cluster, and few enough to cancel at once
_IN_A_FRAME = (
    *("verdict", "time_us", "kernel_us", "tflops", "evidence", "bottleneck"),
    *("instructions", "workspace_bytes", "l1_bytes", "ub_bytes"),
)

C = TypeVar("C", bound=Config)
T = TypeVar("T")
Row = dict[str, Any]


class Point(NamedTuple):
    config: Config
    chip: Chip


class Sweep(Generator[Row, None, None]):
    """A generator of rows, which can also give them as a table."""

    def __init__(self, rows: Generator[Row, None, None]) -> None:
        self._rows = rows
        self._records: list[Row] = []

    def send(self, value: None) -> Row:
        row = self._rows.send(value)
        self._records.append(_flat(row))
        return row

    def throw(self, *error: Any) -> Row:
        return self._rows.throw(*error)

    def close(self) -> None:
        self._rows.close()

    def to_frame(self) -> "pd.DataFrame":
        """Runs the points that are left. A row for each point, also for those already taken."""
        import pandas as pd

        for _ in self:
            pass
        return pd.DataFrame(self._records)


def _flat(row: Row) -> Row:
    moved = row["gm_bytes"] or {}
    return {
        "kernel": row["kernel"],
        **row["config"],
        **{key: row[key] for key in _IN_A_FRAME},
        **{f"gm_bytes_{way}": moved.get(way) for way in ("read", "written")},
        "findings": " ".join(finding["rule"] for finding in row["findings"]),
    }


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"the grid has {count:,} points, past the limit of {MAX_POINTS:,}")


def grid(base: C, vary: Mapping[str, Sequence[object]]) -> list[C]:
    """`base` with every combination of these values. The last name changes fastest."""
    return [base.replace(changes) for changes in combinations(vary)]


def combinations(vary: Mapping[str, Sequence[T]]) -> list[dict[str, T]]:
    for name, values in vary.items():
        if len(values) == 0:
            raise InputError(f"{name} has no values to vary over")
    check_point_count(math.prod(map(len, vary.values())))
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]


def sweep(
    points: Iterable[Config | Point],
    executor: Executor | None = None,
    progress: Progress | None = None,
    *,
    chip: ChipLike | None = None,
    exact: bool = False,
) -> Sweep:
    """Each point's `Result.to_dict()`, in order. `chip` is for the points that are bare configurations."""
    return Sweep(_rows(points, executor, progress, chip, exact))


def _rows(
    points: Iterable[Config | Point],
    executor: Executor | None,
    progress: Progress | None,
    chip: ChipLike | None,
    exact: bool,
) -> Generator[Row, None, None]:
    chip = None if chip is None else load_chip(chip)
    placed = [Point(*setup_of(point, chip)) if isinstance(point, Config) else Point(*point) for point in points]
    check_sizes(placed)
    with closing(as_finished(placed, executor, progress, exact=exact)) as finished:
        yield from in_order(finished)


def as_finished(
    points: Sequence[Point], executor: Executor | None = None, progress: Progress | None = None, *, exact: bool = False
) -> Generator[tuple[int, Row], None, None]:
    """Each point's index and row, as soon as it is known. Closing this cancels the points not yet started."""
    report = progress or unreported
    report(0, len(points))
    rows = (
        _spread(points, executor, exact) if executor else ((at, row_of(each, exact)) for at, each in enumerate(points))
    )
    with closing(rows):
        for done, indexed_row in enumerate(rows, 1):
            yield indexed_row
            report(done, len(points))


def in_order(finished: Iterable[tuple[int, Row]]) -> Iterator[Row]:
    early: dict[int, Row] = {}
    due = 0
    for index, row in finished:
        early[index] = row
        while due in early:
            yield early.pop(due)
            due += 1


def row_of(point: Point, exact: bool = False) -> Row:
    try:
        return simulate(point.config, point.chip, exact=exact).to_dict()
    except InputError as error:
        if point.config.is_compiled:  # no earlier check has built it
            error.args = (f"{error} (with {point.config.describe()} on {point.chip.name})",)
        raise


def _spread(points: Sequence[Point], executor: Executor, exact: bool) -> Generator[tuple[int, Row], None, None]:
    waiting = enumerate(points)
    pending: dict[Future[Row], int] = {}
    ended: queue.SimpleQueue[Future[Row]] = queue.SimpleQueue()
    try:
        for _ in points:
            for index, point in itertools.islice(waiting, _IN_FLIGHT - len(pending)):
                future = executor.submit(row_of, point, exact)
                pending[future] = index
                future.add_done_callback(ended.put)
                if not ended.empty():
                    break  # hand on a finished row first
            future = ended.get()
            yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()
