"""Which figures the measurements support changing: forward selection, judged by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import least_squares

from sim.program.program import Ints
from sim.search.response import CLOCK, LAUNCH, Floats, Response, Shifts, reach

Move = Mapping[str, int]  # one unknown: the figures that it shifts, each with its direction

FOLDS = 5
_CLOCK_MOVES: tuple[Move, ...] = ({CLOCK: 1}, {CLOCK: 1, LAUNCH: -1}, {LAUNCH: 1})  # the second scales every time
_LEAST_GAIN, _LEAST_SHARE = 0.002, 0.15  # of the mean error, that a move must remove
_AS_GOOD = 1.1  # of moves this close in error, the first is taken: the plainest explanation
_NOISE = 0.03  # boards differ by this much, so a larger miss may be an outlier and counts for less


def folds(rows: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The rows to fit and those held out. Rows are in order of time, so each fold spans the range."""
    for fold in range(min(FOLDS, len(rows))):
        held_out = rows[fold::FOLDS]
        yield np.setdiff1d(rows, held_out), held_out


def solve(response: Response, moves: Sequence[Move], rows: Ints, correction: Floats | float = 1.0) -> Shifts:
    """The shifts that fit these rows best. `correction` scales the response's kernel times."""

    def shifts_of(amounts: Floats) -> dict[str, float]:
        shifts: dict[str, float] = {}
        for move, amount in zip(moves, amounts.tolist(), strict=True):
            shifts |= {name: shifts.get(name, 0.0) + direction * amount for name, direction in move.items()}
        return shifts

    def misses(amounts: Floats) -> Floats:
        shifts = shifts_of(amounts)
        return np.log1p(response.errors(shifts, correction * response.kernel_us(shifts))[rows])

    if not moves:
        return {}
    limits = np.array([min(map(reach, move)) for move in moves])
    start = np.zeros(len(moves))
    return shifts_of(least_squares(misses, start, bounds=(-limits, limits), loss="soft_l1", f_scale=_NOISE).x)


def select(response: Response, rows: Ints) -> list[Move]:
    """At most one move for every two rows."""
    offered = [*_CLOCK_MOVES, *({figure: 1} for figure in response.curves)]
    chosen: list[Move] = []
    errors = _held_out_errors(response, chosen, rows)
    while len(chosen) < len(rows) // 2 and errors.mean() > _LEAST_GAIN:
        trials = [(move, _held_out_errors(response, [*chosen, move], rows)) for move in offered if _adds(move, chosen)]
        trials = [(move, after) for move, after in trials if _supported(errors, after)]
        if not trials:
            break
        least = min(after.mean() for _, after in trials)
        move, errors = next(trial for trial in trials if trial[1].mean() <= least * _AS_GOOD + 1e-6)
        chosen.append(move)
    # An early move may have stood in for two that came later.
    for move in chosen[:-1]:
        others = [other for other in chosen if other is not move]
        if not _supported(without := _held_out_errors(response, others, rows), errors):
            chosen, errors = others, without
    return chosen


def _adds(move: Move, chosen: Sequence[Move]) -> bool:
    """Any two moves of the clock and the launch already span the third."""
    return move not in chosen and not (move in _CLOCK_MOVES and sum(other in _CLOCK_MOVES for other in chosen) == 2)


def _held_out_errors(response: Response, moves: Sequence[Move], rows: Ints) -> Floats:
    errors = []
    for fitted, held_out in folds(rows):
        shifts = solve(response, moves, fitted)
        errors.append(response.errors(shifts, response.kernel_us(shifts))[held_out])
    return np.abs(np.log1p(np.concatenate(errors)))


def _supported(before: Floats, after: Floats) -> bool:
    """Whether the gain is worth having, and more than its own standard error."""
    gains = before - after
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(_LEAST_GAIN, _LEAST_SHARE * before.mean(), standard_error))
