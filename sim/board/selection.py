"""Which figures the measurements support changing: forward selection, judged by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import least_squares

from sim.board.response import CLOCK, LAUNCH, Response, Shifts, reach
from sim.program.program import Floats, Ints

Move = Mapping[str, int]  # one unknown: the figures that it shifts, each with its direction

FOLDS = 5
_ROWS_A_MOVE = 2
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

    def residuals(amounts: Floats) -> Floats:
        shifts = shifts_of(amounts)
        return np.log1p(response.errors(shifts, correction * response.kernel_us(shifts))[rows])

    if not moves:
        return {}
    limits = np.array([min(map(reach, move)) for move in moves])
    start = np.zeros(len(moves))
    return shifts_of(least_squares(residuals, start, bounds=(-limits, limits), loss="soft_l1", f_scale=_NOISE).x)


def select(response: Response, rows: Ints) -> list[Move]:
    """Add the move that fits best, or swap one for a better, for as long as cross-validation agrees."""
    offered = [*_CLOCK_MOVES, *({figure: 1} for figure in response.curves)]
    chosen: list[Move] = []
    errors = _held_out_errors(response, chosen, rows)
    while errors.mean() > _LEAST_GAIN:
        swaps = [trial for move in chosen[:-1] for trial in _extensions(_without(chosen, move), offered)]
        additions = _extensions(chosen, offered) if len(chosen) < len(rows) // _ROWS_A_MOVE else []
        for trials in filter(None, (swaps, additions)):
            best = _best_fitting(response, trials, rows)
            if _supported(errors, after := _held_out_errors(response, best, rows)):
                chosen, errors = best, after
                break
        else:
            break
    # An early move may have stood in for two that came later.
    for move in chosen[:-1]:
        if not _supported(without := _held_out_errors(response, _without(chosen, move), rows), errors):
            chosen, errors = _without(chosen, move), without
    return chosen


def _without(moves: Sequence[Move], move: Move) -> list[Move]:
    return [other for other in moves if other != move]


def _extensions(chosen: Sequence[Move], offered: Sequence[Move]) -> list[list[Move]]:
    spanned = _CLOCK_MOVES if sum(move in _CLOCK_MOVES for move in chosen) == 2 else ()  # any two make the third
    return [[*chosen, move] for move in offered if move not in (*chosen, *spanned)]


def _best_fitting(response: Response, trials: Sequence[list[Move]], rows: Ints) -> list[Move]:
    errors = [_misses(response, solve(response, moves, rows), rows).mean() for moves in trials]
    return next(moves for moves, error in zip(trials, errors, strict=True) if error <= min(errors) * _AS_GOOD + 1e-6)


def _misses(response: Response, shifts: Shifts, rows: Ints) -> Floats:
    return np.abs(np.log1p(response.errors(shifts)[rows]))


def _held_out_errors(response: Response, moves: Sequence[Move], rows: Ints) -> Floats:
    return np.concatenate([_misses(response, solve(response, moves, fitted), held) for fitted, held in folds(rows)])


def _supported(before: Floats, after: Floats) -> bool:
    """Whether the gain is worth having, and more than its own standard error."""
    gains = before - after
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(_LEAST_GAIN, _LEAST_SHARE * before.mean(), standard_error))
