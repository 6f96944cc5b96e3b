"""A launch's time on the lines of its source, and for the dearest the time without them, simulated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from sim.analysis.lines import SYNCHRONISES, LineCost, Part, SiteCosts, calling_lines, functions, own_lines
from sim.answers.results import Result
from sim.engine.edits import freeing
from sim.engine.launch import Launch
from sim.engine.tables import Tables
from sim.program.instructions import LANES
from sim.program.program import Floats, Program
from sim.program.sites import Site
from sim.program.steps import SEND, WORK, steps_of
from sim.support.progress import Progress, abandonable, local_cores, unreported

if TYPE_CHECKING:
    from sim.answers.timing import Timing

# In simulated instructions, of which a core runs some 50 million a second.
_FOR_TRACES, _FOR_LINES = 8_000_000, 72_000_000
_A_RUN, _A_LISTED_LINE, _A_TRACED_STEP = 150_000, 10, 60  # what else takes as long
_TRACES, _LINES = (2, 12), (12, 120)  # the fewest and the most
_LONGEST_TRACE = 1_000_000  # instructions; of a longer persistent block, the middle is traced
_THREADS = 4

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class LineCosts(NamedTuple):
    """Each is in order, dearest first."""

    lines: Sequence[LineCost] = ()  # that issue instructions themselves
    calls: Sequence[LineCost] = ()  # lines that call a function, with all that it issues
    functions: Sequence[LineCost] = ()

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [cost.to_dict() for cost in costs] for name, costs in self._asdict().items()}


def line_costs(result: Result, progress: Progress | None = None, *, simulated: bool = True) -> LineCosts:
    """Empty without a time. Unless `simulated`, no line has `if_free_us`. `progress` may raise to stop."""
    if not (result.timing and result.time_us):
        return LineCosts()
    timing, costs = result.timing, _site_costs(result, result.timing)
    kinds = own_lines(costs), calling_lines(costs), functions(costs)
    chosen = _worth_simulating(*kinds, _affordable(timing)) if simulated else []

    def time_without(numbers: tuple[int, ...]) -> float | None:
        free: set[Site] = {costs.sites[number] for number in numbers}
        return timing.time_with(freeing(free.__contains__, keeps_waits=True))

    times = dict(zip(chosen, _side_by_side(time_without, chosen, progress or unreported), strict=True))
    timed = ([part.cost._replace(if_free_us=times.get(part.sites)) for part in parts] for parts in kinds)
    return LineCosts(*(sorted(each, key=_dearest_first) for each in timed))


def _dearest_first(cost: LineCost) -> tuple[float, ...]:
    return np.inf if cost.if_free_us is None else cost.if_free_us, -cost.critical_us, -cost.busy_us, -cost.waited_us


def _affordable(timing: "Timing") -> int:
    each = timing.instructions + _A_RUN + _A_LISTED_LINE * int(timing.program.lengths.sum())
    return int(np.clip(_FOR_LINES // each, *_LINES))


def _worth_simulating(lines: list[Part], calls: list[Part], named: list[Part], count: int) -> list[tuple[int, ...]]:
    """Barriers get a third at most, since how long they stand says little of what they cost."""

    def best(parts: Iterable[Part], count: int) -> list[Part]:
        return sorted(parts, key=lambda part: -part.promise)[:count]

    waits = best((part for part in lines if part.cost.kind == SYNCHRONISES), count // 3)
    own = best([*waits, *(part for part in lines if part.cost.kind != SYNCHRONISES)], count)
    return list(dict.fromkeys(part.sites for part in [*own, *best(calls, count // 4), *best(named, count // 4)]))


def _side_by_side(
    answer: Callable[[Question], Answer], questions: Sequence[Question], progress: Progress = unreported
) -> Iterator[Answer]:
    """The engine needs no interpreter."""
    threads = ThreadPoolExecutor(min(local_cores(), _THREADS))
    try:
        with abandonable():
            asked = [threads.submit(copy_context().run, answer, question) for question in questions]
            for done, each in enumerate(asked):
                progress(done, len(asked))
                yield each.result()
    finally:
        threads.shutdown(cancel_futures=True)


def _site_costs(result: Result, timing: "Timing") -> SiteCosts:
    from sim.analysis.critical_path import Chains  # loads numba
    from sim.engine.run import run_program

    assert result.trace
    (program, tables), chip, real = timing.runnable(), result.chip, result.trace.launch
    launch = run_program(program, chip, None, tables=tables).launch if real.shortcut else real
    stretch = real.duration / launch.duration if real.shortcut else 1

    def traced(standing: tuple[int, float]) -> list[Floats]:
        block, time = standing
        trace = run_program(program, chip, block, whole=True, rows=_middle_items(program, block), tables=tables)
        chains = Chains(trace, tables.issue / chip.mhz)
        weight = stretch * time / chains.duration if chains.duration else 0
        figures = chains.busy(), chains.stalled(), chains.awaited(), chains.critical(), chains.critical_drains()
        return [weight * each for each in figures]

    blocks = _side_by_side(traced, _standing_for_the_path(program, launch))
    busy, stalled, awaited, critical, drains = (np.sum(each, axis=0) for each in zip(*blocks, strict=True))
    lowered, uses = steps_of(program), np.repeat(timing.template_uses, program.lengths)
    sites = lowered.distinct_sites
    does_work = np.array([each.dst is not None for each in lowered.instructions])[lowered.lines]
    sent = np.bincount(tables.lines, tables.code.steps["kind"] == SEND, len(uses))
    counts, works, sends, mean_busy = (
        np.bincount(lowered.sites, uses * each, len(sites)).astype(np.float64)
        for each in (1, does_work, sent, _mean_us(program, tables, real))
    )
    serving = real.flag_service * sends / max(sends.sum(), 1)
    # The scalar unit has no lane, and some lines run only beside the path.
    untraced = np.where(busy.any(axis=0), 0, mean_busy)
    return SiteCosts(sites, counts, works > 0, np.vstack([busy, untraced]), stalled, awaited, critical, drains, serving)


def _standing_for_the_path(program: Program, launch: Launch) -> list[tuple[int, float]]:
    """Blocks to trace, each with the time of those on the critical path that are most like it."""
    from sim.analysis.critical_path import critical_blocks

    blocks = critical_blocks(launch)
    each = program.instruction_count + _A_RUN + _A_TRACED_STEP * int(program.block_lengths[blocks].max())
    count, times = int(np.clip(_FOR_TRACES // each, *_TRACES)), launch.blocks.end - launch.blocks.start
    blocks = blocks[np.lexsort((times[blocks], program.block_lengths[blocks]))]
    middles = times[blocks].cumsum() - times[blocks] / 2
    shares = np.arange(len(blocks)) if len(blocks) <= count else count * middles // (times[blocks].sum() or 1)
    alike = np.split(blocks, np.flatnonzero(np.diff(shares)) + 1)
    return [(int(each[len(each) // 2]), float(times[each].sum())) for each in alike]


def _middle_items(program: Program, block: int) -> tuple[int, int] | None:
    """Rows of `program.items`, if the whole block is too long to trace."""
    if not program.items or (share := _LONGEST_TRACE / max(program.block_lengths[block], 1)) >= 1:
        return None
    rows = program.items.rows(block)
    left_out = min(int(len(rows) * (1 - share) / 2), len(rows) // 2 - 1)
    return rows[left_out], rows[-1 - left_out]


def _mean_us(program: Program, tables: Tables, launch: Launch) -> Floats:
    """For each of `program.lines()`: one run's work, spread over all the cores of its kind."""
    steps, chip = tables.code.steps, launch.chip
    on_pipes = np.bincount(tables.lines, steps["cycles"] * (steps["kind"] == WORK), len(tables.issue))
    vectors = len({LANES[lane][0] for lane in launch.lanes} - {0}) or 1
    cores = np.repeat([1 if template.on_cube else vectors for template in program.templates], program.lengths)
    cycles = np.maximum(on_pipes, tables.issue - chip.issue_cycles)
    return np.asarray(cycles / (cores * len(launch.busy) * chip.mhz), np.float64)
