"""What attention kernels share: the online softmax as instructions, and attention in fp64."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang.core import Core
from sim.lang.memory import Matrix
from sim.program.overlaps import pipe_to_drain

MASKED = -3.40282e38  # what is added to a score to mask it
_KEYS_AT_ONCE = 2048  # a long row's scores would take gigabytes


class Softmax(NamedTuple):
    """A column of fp32 for each running value of some rows, and the scale of their scores."""

    local_max: Matrix
    running_max: Matrix
    local_sum: Matrix
    running_sum: Matrix
    factor: Matrix  # by which this tile shrinks the earlier ones
    scale: float

    def rows(self, top: int, count: int) -> "Softmax":
        return Softmax._make([*(column.part(count, 1, top) for column in self[:-1]), self.scale])


def online_softmax(
    c: Core,
    p: Matrix,
    x: Matrix,
    state: Softmax,
    first_tile: bool,
    *,
    barriers: bool | None = None,
    by_running_max: bool = False,
    settles: bool = True,
) -> None:
    """p = exp(scale × (x − max)), which spoils x, and the running values brought up to date.

    With `barriers` the order is A2/A3's, else A5's; by default it is the chip's. Unless it `settles`, it has only
    upstream's barriers, which are too few for a short x. `by_running_max` subtracts the other of two equal columns.
    """
    barriers = not c.chip.register_vectors if barriers is None else barriers
    is_short = barriers and settles and pipe_to_drain(x.operand, c.chip)

    def drain() -> None:
        if barriers:
            c.barrier("V")

    def settle() -> None:
        if is_short:
            c.barrier("V")

    def convert() -> None:
        holds_x = p.rows >= x.rows and p.cols >= x.cols  # or else it only says where the weights start
        c.cvt(*_in_one_row([p if holds_x else p.reshape(x.rows, x.cols), x], x.rows, x.cols))

    c.probe("QK", x)
    c.rowmax(state.running_max if first_tile else state.local_max, x)
    drain()
    if first_tile:
        c.rowsub(x, x, state.running_max)
        settle()
        c.muls(x, x, state.scale)
        settle()
        c.exp(x, x)
        drain()
        c.rowsum(state.running_sum, x)
        convert()
        return
    new_max, old_max, new_sum, total, factor = _in_one_row(state[:5], x.rows, 1)
    c.max(new_max, new_max, old_max)
    drain()
    c.sub(factor, old_max, new_max)
    drain()
    c.muls(old_max, new_max, 1)
    drain()
    highest = state.running_max if by_running_max else state.local_max
    if barriers:
        c.rowsub(x, x, highest)
        settle()
        c.muls(factor, factor, state.scale)
        c.muls(x, x, state.scale)
        settle()
        c.exp(factor, factor)
        c.exp(x, x)
        settle()
        convert()
        drain()
        c.mul(total, factor, total)
        c.rowsum(state.local_sum, x)
        drain()
    else:
        c.muls(factor, factor, state.scale)
        c.exp(factor, factor)
        c.rowsub(x, x, highest)
        c.muls(x, x, state.scale)
        c.exp(x, x)
        c.rowsum(state.local_sum, x)
        convert()
        c.mul(total, factor, total)
    c.add(total, total, new_sum)


def _in_one_row(matrices: Sequence[Matrix], rows: int, cols: int) -> list[Matrix]:
    """So much of each, as a single row unless one has gaps between its rows."""
    if any(each.layout != "ND" or (rows > 1 and each.pitch != cols) for each in matrices):
        return [each.part(rows, cols) for each in matrices]
    return [each.reshape(1, rows * cols) for each in matrices]


def attention(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], last_keys: NDArray[Any] | None = None,
    first_keys: NDArray[Any] | None = None,
) -> NDArray[Any]:  # fmt: skip
    """softmax(q kᵀ / sqrt(head size)) v in fp64. A row sees the keys from its `first_keys` to its `last_keys`."""
    keys = len(k) if last_keys is None else min(len(k), int(last_keys.max()) + 1)
    highest, total = np.full((len(q), 1), MASKED), np.zeros((len(q), 1))
    output = np.zeros((len(q), v.shape[1]))
    for first in range(0 if first_keys is None else max(int(first_keys.min()), 0), keys, _KEYS_AT_ONCE):
        chunk = slice(first, min(first + _KEYS_AT_ONCE, keys))
        scores = q.astype(np.float64) @ k[chunk].astype(np.float64).T / math.sqrt(q.shape[1])
        if last_keys is not None:
            scores[np.arange(chunk.start, chunk.stop) > last_keys[:, None]] = -np.inf
        if first_keys is not None:
            scores[np.arange(chunk.start, chunk.stop) < first_keys[:, None]] = -np.inf
        before, highest = highest, np.maximum(highest, scores.max(axis=1, keepdims=True))
        weights, shrink = np.exp(scores - highest), np.exp(before - highest)
        output = output * shrink + weights @ v[chunk].astype(np.float64)
        total = total * shrink + weights.sum(axis=1, keepdims=True)
    return output / total
