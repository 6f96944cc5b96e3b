"""Attention's vector work as fused functions, for a vector unit that works in registers, as A5's does."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.lang.core import Core
from sim.lang.memory import Matrix
from sim.lang.softmax import MASKED
from sim.program.instructions import VectorFunction

Array = NDArray[Any]

# Those of flash_attn_lite's fused functions, on 64 × 128 values. Other shapes pay by the register.
# The vendor's simulator gives 744 and 335, and overstates that kernel's unfused functions by 4.5% of its figure.
FUSED_SOFTMAX_CYCLES = 711
FUSED_UPDATE_CYCLES = 320
_LANES, _TIMED_REGISTERS = 64, 128
_DIVISION_STEPS = 4  # for each register
_EDGE_STEPS = 2  # a comparison and a selection, for each register and each edge of a mask


class FusedSoftmax:
    """The online softmax in one function. Make it in `declare`. With a `window`, a row sees only so many keys."""

    def __init__(self, scale: float, window: int = 0) -> None:
        self._plain, self._masked = _softmax_functions(scale, window)
        self._edges = 2 if window else 1

    def step(
        self, c: Core, p: Matrix, x: Matrix, running_max: Matrix, running_sum: Matrix, factor: Matrix, first_tile: bool,
        *, last_keys: Matrix | None = None, new_sum: Matrix | None = None,
    ) -> None:  # fmt: skip
        """p = exp(scale × x − max), in p's type and layout, and the columns brought up to date. The maximum is scaled.

        `last_keys` has the last column of x that each row sees. The sum goes to `new_sum`, if there is one.
        """
        cycles = _cycles(c, FUSED_SOFTMAX_CYCLES, x, loops=2)
        arguments = [x]
        if last_keys is not None:
            cycles += self._edges * _EDGE_STEPS * _registers(x) * c.chip.repeat_cycles
            arguments.append(last_keys)
        if not first_tile:
            arguments += [running_max, running_sum]
        meaning = self._plain if last_keys is None else self._masked
        c.apply(_function(meaning, cycles), [p, running_max, new_sum or running_sum, factor], arguments)


def fused_update(c: Core, output: Matrix, factor: Matrix, product: Matrix) -> None:
    """output = output × factor + product, with a factor for each row."""
    c.apply(_function(multiply_add, _cycles(c, FUSED_UPDATE_CYCLES, output)), [output], [output, factor, product])


def fused_divide(c: Core, result: Matrix, x: Matrix, total: Matrix) -> None:
    """result = x / total, in the result's type, with a total for each row."""
    reciprocals = c.chip.vector_cycles + _DIVISION_STEPS * -(-x.rows // _LANES) * c.chip.repeat_cycles
    c.apply(_function(divide, reciprocals + _cycles(c, FUSED_UPDATE_CYCLES, x)), [result], [x, total])


@functools.lru_cache(maxsize=64)
def _softmax_functions(scale: float, window: int) -> tuple[Any, Any]:
    """Kept, so that two recordings of one kernel have equal instructions."""

    def step(scaled: Array, old_max: Array | float, old_sum: Array | float) -> tuple[Array, ...]:
        new_max = np.maximum(old_max, scaled.max(axis=1, keepdims=True))
        weights, factor = np.exp(scaled - new_max), np.exp(old_max - new_max)
        return weights, new_max, old_sum * factor + weights.sum(axis=1, keepdims=True), factor

    def softmax(x: Array, old_max: Array | float = MASKED, old_sum: Array | float = 0) -> tuple[Array, ...]:
        return step(x * scale, old_max, old_sum)

    def masked_softmax(
        x: Array, last_keys: Array, old_max: Array | float = MASKED, old_sum: Array | float = 0
    ) -> tuple[Array, ...]:
        behind = last_keys.reshape(-1, 1) - np.arange(x.shape[1])
        is_seen = (behind >= 0) & (behind < (window or np.inf))
        return step(np.where(is_seen, x * scale, np.float32(MASKED)), old_max, old_sum)

    return softmax, masked_softmax


def multiply_add(output: Array, factor: Array, product: Array) -> Any:
    return output.astype(np.float64) * factor + product  # it rounds once


def divide(x: Array, total: Array) -> Any:
    return x * (1 / total)


def _registers(x: Matrix) -> int:
    return x.rows * -(-x.cols // _LANES)


def _cycles(c: Core, timed: float, x: Matrix, loops: int = 1) -> float:
    """Each loop has the chip's fixed cost, and the rest grows with the registers."""
    fixed = min(loops * c.chip.vector_cycles, timed)
    return fixed + (timed - fixed) * _registers(x) / _TIMED_REGISTERS


def _function(meaning: Any, cycles: float) -> VectorFunction:
    return VectorFunction(meaning.__name__, float(cycles), meaning)
