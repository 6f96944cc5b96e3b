"""Narrowing floats as the hardware does."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from sim.errors import InputError


def to_half_ties_away(values: NDArray[np.float32]) -> NDArray[np.float16]:
    """Round to the nearest half, and away from zero on a tie, as the vector unit's cast does."""
    values = np.asarray(values)
    if values.dtype != np.float32:
        raise InputError(f"the values to round must be float32, not {values.dtype}")
    # A tie has its last bit clear. Setting it tips a tie outwards and takes no other value across one.
    tipped = values.view(np.uint32) | np.isfinite(values)
    return narrow(tipped.view(np.float32), np.float16, saturate=False)


def narrow(values: NDArray[Any], dtype: DTypeLike, *, saturate: bool) -> NDArray[Any]:
    """Round to nearest even. To saturate is to make overflow and inf the largest value, and NaN zero."""
    with np.errstate(all="ignore"):
        if saturate:
            largest = float(ml_dtypes.finfo(dtype).max)
            values = np.where(np.isnan(values), 0, np.clip(values, -largest, largest))
        return np.asarray(values).astype(dtype)
