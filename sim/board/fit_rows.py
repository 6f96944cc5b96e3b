"""Which of a file's measurements a fit can use."""

import functools
import statistics
from collections import Counter, defaultdict

import numpy as np

from sim.answers.run import check, simulate
from sim.board.compare import Launch, board_notes, chips_of_rows
from sim.board.response import Run
from sim.checker.findings import OK
from sim.chips import Chip
from sim.formats.measurements import Measurement, Measurements
from sim.formats.profiles import Board
from sim.lang.config import Config
from sim.support.errors import InputError
from sim.support.progress import Progress, counted

MAX_RUNS = 40  # ample for so few figures, and each is simulated some thirty times


def usable_runs(measurements: Measurements, selected: Chip, report: Progress) -> tuple[Chip, list[Run], list[str]]:
    """The chip to start from, a run for each configuration in order of time, and notes on what was left out."""
    chip, names, notes = _board(measurements, selected)
    verdict_of = functools.cache(lambda config: check(config, chip).verdict)
    launch_of = functools.cache(lambda config: Launch.of(simulate(config, chip)))

    def unusable(row: Measurement) -> str | None:
        if row.chip not in names:
            return "of another chip"
        if row.other_kernel and row.config.is_builtin:  # a user's own kernel may have any name on the board
            return f"of another kernel ({row.other_kernel})"
        if row.failed or not row.measured_us:
            return "marked NOK" if row.failed else "without a time"
        if row.times_one_of_several(chip.cube_cores):
            return "timed by the block, where a core ran several"
        if row.started(chip).values() != chip.values():
            return f"whose L2 was {row.l2}, which takes --{row.l2}"
        verdict = verdict_of(row.config)
        return None if verdict == OK else f"with the verdict {verdict}"

    times: defaultdict[tuple[Config, bool], list[float]] = defaultdict(list)
    skipped: Counter[str] = Counter()
    described: dict[tuple[Config, Board], Measurement] = {}
    for row in measurements.rows:
        report(0, len(measurements.rows))
        if reason := unusable(row):
            skipped[reason] += 1
        elif row.measured_us:
            times[row.config, row.includes_launch].append(row.measured_us)
            if any(row.board):
                described[row.config, row.board] = row
    reasons = ", ".join(f"{counted(count, 'row')} {reason}" for reason, count in skipped.items())
    if not times:
        raise InputError(f"no measurement can be fitted: the file has {reasons or 'no rows'}")
    if skipped:
        notes.append(f"Skipped: {reasons}.")
    if any(len(repeats) > 1 for repeats in times.values()):
        notes.append("A configuration that was measured several times counts once, with its median.")
    runs = sorted((Run(*key, statistics.median(repeats)) for key, repeats in times.items()), key=lambda run: run[-1])
    if len(runs) > MAX_RUNS:
        notes.append(f"Of {len(runs):,} configurations, {MAX_RUNS} were used, from the shortest to the longest.")
        runs = [runs[round(at)] for at in np.linspace(0, len(runs) - 1, MAX_RUNS)]
    used = {run.config for run in runs}
    rows = (row for row in described.values() if row.config in used)
    notes += dict.fromkeys(note for row in rows for note in board_notes(row, chip, launch_of(row.config)))
    return chip, runs, notes


def _board(measurements: Measurements, selected: Chip) -> tuple[Chip, set[str | None], list[str]]:
    """The one chip to fit, the names under which its rows stand, and a note if it is not plain."""
    named = {row.chip for row in measurements.rows if row.chip}
    if len(named) > 1:
        if selected.name not in named:
            listed = ", ".join(sorted(named))[:200]
            raise InputError(f"the file has rows of several chips ({listed}): select the one to fit")
        return selected, {None, selected.name}, []
    name = next(iter(named), None)
    chip = chips_of_rows(measurements, selected)[name]
    is_plain = chip == selected and name in (None, chip.name)
    return chip, {None, name}, [] if is_plain else [f"The file names {name}; the fit starts from {chip.name}."]
