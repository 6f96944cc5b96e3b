"""Number types by name. ml_dtypes can take seconds to import, so it loads only for the types that need it."""

import functools
from typing import Any

import numpy as np

_FROM_ML_DTYPES = ("bfloat16", "float8_e4m3fn")


@functools.cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name not in _FROM_ML_DTYPES:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@functools.cache
def float_info(name: str) -> Any:
    """As np.finfo."""
    if name not in _FROM_ML_DTYPES:
        return np.finfo(np.dtype(name))
    import ml_dtypes

    return ml_dtypes.finfo(dtype_named(name))  # type: ignore[no-untyped-call]
