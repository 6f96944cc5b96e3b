"""What operations compute, where one NumPy function does not say it.

A meaning takes the instruction and a view of each operand that it reads. It returns the destination's values, or yields
its writes one by one.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.numerics.casts import ROUNDINGS, cast, to_whole
from sim.numerics.dtypes import dtype_named
from sim.numerics.quant import as_words, convert, quant_mode, quant_word
from sim.program.instructions import PATTERNS, REVERSED, Instruction, Operand
from sim.support.errors import InputError, at_line

Array = NDArray[Any]
COMPARISONS = {
    **{"eq": np.equal, "ne": np.not_equal},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
}


class Write(NamedTuple):
    operand: Operand
    values: Array
    core: int | None = None  # whose UB, if not the running core's


Meaning = Callable[..., Array | Iterator[Write]]


def _typed(number: float, dtype: np.dtype[Any]) -> Array:
    """An integer wraps, as in C."""
    if dtype.kind in "iu" and abs(number) < 2**63:
        return np.array(int(number)).astype(dtype)
    return np.array(number).astype(dtype)


def _mode(instruction: Instruction, choices: Collection[str]) -> str:
    return next((word for word in instruction.modes if word in choices), "")


def _arguments(instruction: Instruction, values: tuple[Array, ...]) -> tuple[Array, ...]:
    """The instruction's number comes last, in the type of the matrix before it."""
    if instruction.scalar is not None:
        values = (*values, _typed(instruction.scalar, values[-1].dtype))
    return values[::-1] if REVERSED in instruction.modes else values


def of_values(function: Callable[..., Any]) -> Meaning:
    return lambda instruction, *values: function(*_arguments(instruction, values))


def by_row(function: Callable[..., Any]) -> Meaning:
    """A column of 32 bytes a row repeats along the row."""

    def meaning(instruction: Instruction, x: Array, column: Array) -> Any:
        if (width := column.shape[1]) > 1:
            column = column[:, np.arange(x.shape[1]) % width]
        return function(*_arguments(instruction, (x, column)))

    return meaning


def of_shape(function: Callable[[int, int, float], Any]) -> Meaning:
    """From the destination's rows and columns, and the number."""
    return lambda each: function(each.dst.rows, each.dst.cols, each.scalar or 0)


def copy(instruction: Instruction, x: Array) -> Array:
    return x


def padded_copy(instruction: Instruction, x: Array) -> Array:
    whole = filled(instruction)
    whole[: x.shape[0], : x.shape[1]] = x
    return whole


def filled(instruction: Instruction) -> Array:
    dst = instruction.operands[0]
    if instruction.scalar is None:
        raise InputError("the value is not known")
    return np.full((dst.rows, dst.cols), _typed(instruction.scalar, dtype_named(dst.dtype)))


def counted(instruction: Instruction) -> Array:
    dst, step = instruction.operands[0], -1 if "down" in instruction.modes else 1
    start = instruction.scalar or 0
    values = start + step * np.arange(dst.cols, dtype=np.float64)
    return np.tile(values.astype(np.int64) if "int" in dst.dtype else values, (dst.rows, 1))


def broadcast(instruction: Instruction, line: Array) -> Array:
    dst = instruction.operands[0]
    return np.broadcast_to(line.copy(), (dst.rows, dst.cols))


def power(x: Array, y: Array) -> Array:
    """In floats, as NumPy refuses an integer a negative power."""
    result: Array = np.power(x.astype(np.float64), y.astype(np.float64))
    return result.astype(np.int64) if x.dtype.kind in "iu" else result


def compared(instruction: Instruction, *values: Array) -> Array:
    truths = COMPARISONS[_mode(instruction, COMPARISONS)](*_arguments(instruction, values))
    return np.packbits(truths, axis=1, bitorder="little")


def selected(mask: Array, x: Array, y: Array) -> Array:
    return np.where(np.unpackbits(mask, axis=1, count=x.shape[1], bitorder="little"), x, y)


def gathered(instruction: Instruction, x: Array, indices: Array) -> Array:
    if (outside := (indices < 0) | (indices >= x.size)).any():
        raise InputError(f"the index {indices[outside][0]} is outside the source's {x.size:,} elements")
    return x.ravel().take(indices)


def picked(instruction: Instruction, x: Array) -> Array:
    dst = instruction.operands[0]
    return x[:, PATTERNS[_mode(instruction, PATTERNS)]].copy().view(dtype_named(dst.dtype)).reshape(dst.rows, dst.cols)


def mmad(instruction: Instruction, *values: Array) -> Array:
    first = int(not instruction.init)
    left, right = values[first : first + 2]
    if left.dtype == np.int8:  # fp64 holds any such sum exactly, and is much quicker
        product: Array = (left.astype(np.float64) @ right.astype(np.float64)).astype(np.int32)
    else:
        product = left.astype(np.float32) @ right.astype(np.float32)
    for addend in (*values[:first], *values[first + 2 :]):  # the accumulator, and the bias
        product = addend + product
    return product


def converted(instruction: Instruction, x: Array, *scales: Array) -> Array:
    """As a mode of Fixpipe does. Without one, the write rounds to even."""
    mode, on_fixpipe, dtype = quant_mode(instruction.quant), instruction.pipe == "FIX", instruction.operands[0].dtype
    if instruction.quant == "NoQuant" and not on_fixpipe:
        return cast(x, dtype, "rint") if "int" in dtype and x.dtype != dtype else x
    if on_fixpipe and not mode.scaled:
        words = None
    elif scales and scales[0].dtype.kind in "iu":
        words = scales[0][0].astype(np.uint64)
    elif "word" in instruction.modes:
        words = as_words([int(instruction.scalar or 0)])
    else:
        words = quant_word(scales[0][0] if scales else [instruction.scalar or 1], signed=dtype != "uint8")
    return convert(x, mode, words, relu=instruction.relu, shifts=True, saturate=True)


def rounded(instruction: Instruction, x: Array) -> Array:
    """With ties away from zero, unless a mode says otherwise. In a mode, fp32 to fp32 rounds to whole numbers."""
    dtype, rounding = instruction.operands[0].dtype, _mode(instruction, ROUNDINGS)
    if x.dtype == dtype_named(dtype):
        return to_whole(x, rounding) if rounding else x
    return cast(x, dtype, rounding or "round", "wraps" in instruction.modes)


def moved(instruction: Instruction, *values: Array) -> Iterator[Write]:
    dst, owner = instruction.operands[0], 1 + ("vec1" in instruction.modes)
    return iter([Write(dst, converted(instruction, *values), owner if dst.space == "UB" else None)])


def split(instruction: Instruction, *values: Array) -> Iterator[Write]:
    halves = np.split(converted(instruction, *values), 2, axis=int("columns" in instruction.modes))
    for core, half in enumerate(halves, 1):
        yield Write(instruction.operands[0], half, core)


def in_strips(instruction: Instruction, live: Array) -> Iterator[Write]:
    """A target that overlaps the source spoils the strips that are copied later."""
    dst = instruction.operands[0]
    for column in range(0, dst.cols, dst.strip):
        strip, part = np.zeros((dst.rows, dst.strip), dst.dtype), live[:, column : column + dst.strip]
        strip[: len(part), : part.shape[1]] = part
        yield Write(dst.window(0, column, dst.rows, dst.strip), strip)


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
