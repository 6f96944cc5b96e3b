"""What operations compute, where one NumPy function does not say it.

A meaning takes the instruction and a view of each operand that it reads. It returns the destination's values, or yields
its writes one by one.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.numerics.quant import convert, quant_mode, quant_word
from sim.numerics.rounding import ties_away
from sim.program.instructions import STRIP, Instruction, Operand
from sim.support.errors import InputError, at_line

Array = NDArray[Any]


class Write(NamedTuple):
    operand: Operand
    values: Array
    core: int | None = None  # whose UB, if not the running core's


Meaning = Callable[..., Array | Iterator[Write]]


def of_values(function: Callable[..., Any]) -> Meaning:
    """The instruction's number, in the destination's type, comes last."""

    def meaning(instruction: Instruction, *values: Array) -> Any:
        number = instruction.scalar
        return function(*values, *(() if number is None else [np.array(number).astype(instruction.operands[0].dtype)]))

    return meaning


def of_shape(function: Callable[[int, int, float], Any]) -> Meaning:
    """From the destination's rows and columns, and the number."""
    return lambda each: function(each.dst.rows, each.dst.cols, each.scalar or 0)


def copy(instruction: Instruction, x: Array) -> Array:
    return x


def mmad(instruction: Instruction, *values: Array) -> Array:
    *before, left, right = values
    product = left.astype(np.float32) @ right.astype(np.float32)
    return before[0] + product if before else product


def converted(instruction: Instruction, x: Array, *scales: Array) -> Array:
    """As a mode of Fixpipe does. Without one, the write rounds to even."""
    mode, on_fixpipe = quant_mode(instruction.quant), instruction.pipe == "FIX"
    if instruction.quant == "NoQuant" and not on_fixpipe:
        return _whole(instruction, x, np.rint)
    signed = instruction.operands[0].dtype != "uint8"
    words = quant_word(scales[0][0] if scales else [instruction.scalar or 1], signed=signed)
    return convert(
        x, mode, words if mode.scaled or not on_fixpipe else None, relu=instruction.relu, shifts=False, saturate=True
    )


def rounded_away(instruction: Instruction, x: Array) -> Array:
    whole = _whole(instruction, x, lambda wide: np.trunc(wide + np.copysign(0.5, wide)))
    return ties_away(whole, instruction.operands[0].dtype)


def _whole(instruction: Instruction, x: Array, rounded: Callable[[Array], Array]) -> Array:
    """Rounded and saturated, if it is converted to integers."""
    dtype = instruction.operands[0].dtype
    if "int" not in dtype or x.dtype == dtype:
        return x
    return np.clip(rounded(x.astype(np.float64)), np.iinfo(dtype).min, np.iinfo(dtype).max)


def split(instruction: Instruction, x: Array) -> Iterator[Write]:
    for core, half in enumerate(np.split(x, 2), 1):
        yield Write(instruction.operands[0], half, core)


def in_strips(instruction: Instruction, live: Array) -> Iterator[Write]:
    """A target that overlaps the source spoils the strips that are copied later."""
    dst = instruction.operands[0]
    for column in range(0, dst.cols, STRIP):
        strip, part = np.zeros((dst.rows, STRIP), dst.dtype), live[:, column : column + STRIP]
        strip[: len(part), : part.shape[1]] = part
        yield Write(dst._replace(address=dst.address + column * dst.pitch * strip.itemsize, cols=STRIP), strip)


def fused(instruction: Instruction, *values: Array) -> Iterator[Write]:
    function = instruction.function
    assert function
    if function.meaning is None:
        raise InputError(f"a listing does not say what the function {function.name} computes")
    returned = function.meaning(*(value.astype(np.float32) for value in values))
    results = [np.asarray(each) for each in (returned if isinstance(returned, tuple) else (returned,))]
    if (shapes := [each.shape for each in results]) != (wanted := [(o.rows, o.cols) for o in instruction.writes]):
        code = inspect.unwrap(function.meaning).__code__
        with at_line(code.co_filename, code.co_firstlineno):
            raise InputError(f"the function {function.name} returns the shapes {shapes}, for results of {wanted}")
    return map(Write, instruction.writes, results)
