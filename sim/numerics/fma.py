"""The vector unit's fused multiply-add (fma_common_impl.h): a × b + c, rounded once."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.numerics.rounding import narrow
from sim.support.errors import InputError


def fma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    *,
    count: int | None = None,
    mask: ArrayLike | None = None,
    out: NDArray[Any] | None = None,
    saturate: bool = False,
) -> NDArray[Any]:
    """a × b + c in float16 or float32, rounded once to nearest even.

    The operands share one type and broadcast together; a Python number takes the arrays' type.
    Only the first `count` elements, in row-major order, are written, and of those only where `mask`
    is true. The rest keep their value in `out`, or are zero without it.
    With `saturate`, float16 turns overflow and inf into ±65504 and NaN into 0; float32 is unaffected.
    `out` may be an operand, and arrays may have any length.

    Archs 3510 and 5102 have the instruction. The single rounding is our reading of the vendor's manual, which calls it
    more accurate than a multiply and an add. No published example shows it.
    """
    x, y, z = _operands(a, b, c)
    written = _written(x.shape, count, mask)
    if out is not None:
        _check_out(out, x)
    result = narrow(_rounded_to_odd(x, y, z), x.dtype, saturate=saturate and x.dtype == np.float16)
    if out is None and written is True:
        return result
    out = np.zeros_like(result) if out is None else out
    np.copyto(out, result, where=written)
    return out


def _rounded_to_odd(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> NDArray[np.float64]:
    """a × b + c in float64, its last bit set if inexact, so that narrowing it cannot meet a false tie."""
    with np.errstate(invalid="ignore"):
        product = np.multiply(a, b, dtype=np.float64)  # Exact: 48 bits at most.
        addend = c.astype(np.float64)
        total = np.asarray(product + addend)
        # Knuth's TwoSum: what the addition lost, or NaN if the total is not finite.
        addend_kept = total - product
        lost = (product - (total - addend_kept)) + (addend - addend_kept)
        inexact = np.abs(lost) > 0
    bits = total.view(np.int64)
    bits -= inexact & (np.signbit(lost) != np.signbit(total))  # Truncate towards zero.
    bits |= inexact
    return total


def _operands(*operands: ArrayLike) -> tuple[NDArray[Any], ...]:
    arrays = [_array(value, "an operand") for value in operands if type(value) not in (int, float)]
    dtypes = {array.dtype for array in arrays}
    if dtypes not in ({np.dtype(np.float16)}, {np.dtype(np.float32)}):
        found = " and ".join(sorted(map(str, dtypes))) or "Python numbers alone"
        raise InputError(f"fma takes arrays that are all float16 or all float32, not {found}")
    with np.errstate(over="ignore"):
        typed = [_array(value, "an operand", arrays[0].dtype) for value in operands]
    try:
        return tuple(np.broadcast_arrays(*typed))
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in typed)
        raise InputError(f"fma's operands have shapes that do not match: {shapes}") from None


def _written(shape: tuple[int, ...], count: int | None, mask: ArrayLike | None) -> NDArray[np.bool_] | bool:
    if count is None and mask is None:
        return True
    written = np.ones(shape, dtype=bool)
    if count is not None:
        if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not 0 <= count <= written.size:
            raise InputError(f"count must be a whole number from 0 to {written.size}, not {count!r}")
        written.reshape(-1)[count:] = False
    if mask is not None:
        lanes = _array(mask, "mask")
        if lanes.dtype != bool:
            raise InputError(f"mask must be an array of bool, not of {lanes.dtype}")
        try:
            written &= lanes
        except ValueError:
            raise InputError(f"mask has shape {lanes.shape}, and the operands have {shape}") from None
    return written


def _check_out(out: object, like: NDArray[Any]) -> None:
    fits = isinstance(out, np.ndarray) and out.flags.writeable and (out.shape, out.dtype) == (like.shape, like.dtype)
    if not fits:
        raise InputError(f"out must be a writable {like.dtype} array of shape {like.shape}")


def _array(value: ArrayLike, what: str, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{what} is not an array of numbers: {error}") from None
