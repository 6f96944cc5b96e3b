"""Narrowing floats as the hardware does."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sim.numerics.dtypes import float_info
from sim.support.errors import InputError

# Bit patterns of float32, then of float16.
_MAGNITUDE = 0x7FFF_FFFF
_INF = 0x7F80_0000
_ONE_HALF = 0x3F00_0000
_SMALLEST_NORMAL_HALF = 0x3880_0000
_HALF_INF, _HALF_NAN, _HALF_SIGN = 0x7C00, 0x7E00, 0x8000

_DROPPED_BITS = 13
_EXPONENT_BIAS_GAP = (127 - 15) << 23


def to_half_ties_away(values: NDArray[np.float32]) -> NDArray[np.float16]:
    """Round to the nearest half, and away from zero on a tie, as the vector unit's cast does.

    It works on the bits because NumPy's cast is slow where it underflows, as softmax outputs often do.
    """
    values = np.asarray(values)
    if values.dtype != np.float32:
        raise InputError(f"the values to round must be float32, not {values.dtype}")
    bits = np.atleast_1d(values).view(np.int32)
    magnitude = bits & _MAGNITUDE

    normal = (magnitude + ((1 << _DROPPED_BITS - 1) - _EXPONENT_BIAS_GAP)) >> _DROPPED_BITS
    # Floats near 0.5 are spaced as subnormal halves are, so adding 0.5 rounds. The last bit tips a tie.
    tipped = (np.minimum(magnitude, _SMALLEST_NORMAL_HALF) | 1).view(np.float32)
    subnormal = (tipped + np.float32(0.5)).view(np.int32) - _ONE_HALF
    half = np.where(magnitude < _SMALLEST_NORMAL_HALF, subnormal, np.minimum(normal, _HALF_INF))
    half[magnitude > _INF] = _HALF_NAN
    half |= bits >> 16 & _HALF_SIGN
    return np.asarray(half, np.uint16).view(np.float16).reshape(values.shape)


def ties_away(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Values that `dtype` holds exactly, rounded with ties away from zero where it is fp16 or bf16."""
    wide = np.ascontiguousarray(values, np.float32)
    if dtype == "bfloat16":
        return np.where(np.isnan(wide), wide, ((wide.view(np.uint32) + 0x8000) & 0xFFFF_0000).view(np.float32))
    return to_half_ties_away(wide) if dtype == "float16" else wide


def narrow(values: NDArray[Any], dtype: DTypeLike, *, saturate: bool) -> NDArray[Any]:
    """Round to nearest even. To saturate is to make overflow and inf the largest value, and NaN zero."""
    with np.errstate(all="ignore"):
        if saturate:
            largest = float(float_info(np.dtype(dtype).name).max)
            values = np.where(np.isnan(values), 0, np.clip(values, -largest, largest))
        return np.asarray(values).astype(dtype)
