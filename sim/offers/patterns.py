"""The inputs that a replay generates. Beyond normal values, they are for attention's q, k and v."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.numerics.dtypes import dtype_named
from sim.program.program import GlobalTensor

NORMAL, SPARSE, EVERY_KEY, SLOW_RISE = "normal", "sparse-values", "every-key", "slow-rise"
PATTERNS = (NORMAL, "large-logits", "rising-max", "constant-rows", SPARSE, EVERY_KEY, SLOW_RISE)
_LARGE = 2**23  # elements
_FAINT = 2.0**-6
_KINDS, _APART = 7, 0.2  # of keys, out of step with any tile; and of their scores
_LOWEST = 9  # score, whose exponential is still a normal fp16
_PEAK_EVERY = 61  # keys


def patterned(
    pattern: str, role: str, tensor: GlobalTensor, query: GlobalTensor, rows: range, random: np.random.Generator
) -> NDArray[Any]:
    """Some rows of an input."""
    numbers, side = np.array(rows), query.cols**0.5
    if (pattern, role) == ("constant-rows", "k"):  # every score of a row is the same, so O is the mean of V
        return np.tile(tensor.deviation * np.sin(np.arange(tensor.cols) ** 2), (len(rows), 1))
    if pattern == EVERY_KEY and role == "v":
        return _differences(rows, tensor.cols, random)
    if pattern == EVERY_KEY and role:  # far below zero, so that padding which is let in outweighs thousands of keys
        scores = min(_LOWEST, 6 * query.deviation * tensor.deviation) * (numbers % _KINDS * _APART / _LOWEST - 1)
        column = (scores / side).astype(np.float16) if role == "k" else np.ones(len(rows))
        return np.broadcast_to(column[:, None], (len(rows), tensor.cols))

    deviation = tensor.deviation * (4 if pattern == "large-logits" and role in ("q", "k") else 1)
    shape, is_sparse = (len(rows), tensor.cols), pattern in (SPARSE, SLOW_RISE)
    if tensor.elements < _LARGE:
        x = deviation * random.standard_normal(shape, np.float32)
    else:  # drawing and rounding each value would take most of the replay's time
        stock = _stock(deviation, tensor.dtype if pattern == NORMAL or not role else "float32")
        x = stock.take(random.integers(len(stock), size=shape, dtype=np.uint16))
    if is_sparse and role == "q":  # one row in four stays sharp: beside its small sum, a stale value shows
        x[(numbers % 4 < 3) | (pattern == SLOW_RISE)] /= 4
    if pattern == "rising-max" and role in ("q", "k"):  # later keys score higher, so every tile rescales
        x[:, 0] = side if role == "q" else min(max(tensor.rows / 85, 24), 1000) * numbers / tensor.rows
    is_peak = (numbers % _PEAK_EVERY == 0) & (pattern == SLOW_RISE)
    if pattern == SLOW_RISE and role in ("q", "k"):  # each tile rescales by a factor of its own, and all still count
        peaks = is_peak * (1 + (numbers / tensor.rows) ** 2) * 4 / 3
        x[:, 0] = tensor.deviation * (side if role == "q" else peaks)
    if is_sparse and role == "v":
        # With mild scores and one large value for each key, few keys make an element, so each one's loss shows.
        large = np.copysign(tensor.deviation * tensor.cols**0.5, x[:, 0])
        x *= _FAINT
        x[np.arange(len(rows)), random.integers(tensor.cols, size=len(rows))] = large * ~is_peak
    return x


@functools.lru_cache(16)
def _stock(deviation: float, dtype: str) -> NDArray[Any]:
    """Normal values with a mean of zero."""
    half = deviation * np.random.default_rng(0).standard_normal(2**15, np.float32)
    return np.concatenate([half, -half]).astype(dtype_named(dtype))


def _differences(rows: range, cols: int, random: np.random.Generator) -> NDArray[Any]:
    """Of whole numbers, so that in any stretch of rows those of one kind sum exactly to about as little as one.

    Keys of one kind weigh the same. So one key more or less changes the output by about as much as it is large.
    """
    sums = random.integers(-4, 5, (len(rows) + _KINDS, cols + 1), np.int8)
    for edge, row in ((slice(_KINDS), rows.start), (slice(-_KINDS, None), rows.stop)):  # shared with the neighbours
        sums[edge] = np.random.default_rng(row).integers(-4, 5, (_KINDS, cols + 1))
    return np.asarray(np.diff(sums[_KINDS:] - sums[:-_KINDS], axis=1))  # likewise along a row, should V be transposed
