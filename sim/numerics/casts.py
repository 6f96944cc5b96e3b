"""The vector unit's conversions, in each of its ways to round."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.numerics.dtypes import dtype_named, float_info
from sim.numerics.rounding import ties_away

Array = NDArray[Any]

_TO_WHOLE: Mapping[str, Callable[[Array], Array]] = {
    "rint": np.rint,
    "round": lambda wide: np.trunc(wide + np.copysign(0.5, wide)),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "odd": np.rint,  # it applies to floats alone
}
ROUNDINGS = tuple(_TO_WHOLE)
_LARGEST_LONG = np.nextafter(2.0**63, 0)


def to_whole(values: Array, rounding: str) -> Array:
    return _TO_WHOLE[rounding](values.astype(np.float64))


def cast(values: Array, dtype: str, rounding: str, wraps: bool = False) -> Array:
    """Values that `dtype` holds exactly. Integers saturate, unless it `wraps`, and NaN becomes 0."""
    if "int" in dtype:
        if values.dtype.kind not in "iu":
            values = np.clip(np.nan_to_num(to_whole(values, rounding)), -(2.0**63), _LARGEST_LONG).astype(np.int64)
        own, limits = np.iinfo(values.dtype), np.iinfo(dtype)
        return (values if wraps else np.clip(values, max(limits.min, own.min), min(limits.max, own.max))).astype(dtype)
    if dtype == "float32" and values.dtype.itemsize < 4:
        return values.astype(dtype)
    if rounding == "round" and values.dtype == np.float32 and dtype in ("float16", "bfloat16"):
        return ties_away(values, dtype)
    return _to_float(values.astype(np.float64), dtype, rounding)


def _to_float(wide: Array, dtype: str, rounding: str) -> Array:
    nearest = wide.astype(dtype_named(dtype))
    if rounding == "rint":
        return nearest
    end = np.array(float_info(dtype).max if dtype == "float8_e4m3fn" else np.inf).astype(nearest.dtype)  # it has no inf
    error = nearest.astype(np.float64) - wide
    below = np.where(error > 0, np.nextafter(nearest, -end), nearest)
    above = np.where(error < 0, np.nextafter(nearest, end), nearest)
    inward, outward = np.where(wide < 0, above, below), np.where(wide < 0, below, above)
    if rounding == "odd":
        return np.where(inward.view(f"u{inward.itemsize}") & 1, inward, outward)
    if rounding == "round":
        return np.where(np.abs(outward.astype(np.float64) - wide) == np.abs(error), outward, nearest)
    return {"floor": below, "ceil": above, "trunc": inward}[rounding]
