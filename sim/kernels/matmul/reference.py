"""The output in fp64, and how far from it a correct kernel may be."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.kernels.matmul.config import Matmul
from sim.kernels.matmul.vector import GELU_CUBIC, GELU_SLOPE
from sim.numerics.dtypes import float_info
from sim.program.program import Floats

_ACCUMULATION_ROUNDINGS = 8  # of fp32, at the size of the largest sum that the inputs could make
_EPILOGUE_ROUNDINGS = {"none": 0, "add": 1, "gelu": 4}


class Expected(NamedTuple):
    """Both are in the units of the product, before any quant scale."""

    values: Floats
    tolerance: float


def expected(config: Matmul, x: NDArray[Any], y: NDArray[Any], v: NDArray[Any], scales: Floats) -> Expected:
    """For some rows of x and of y, with their part of v and the scale of each column."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    values = product = np.maximum(x @ y.T, 0) if config.relu else x @ y.T
    if config.epilogue == "add":
        values = product + v
    elif config.epilogue == "gelu":
        with np.errstate(over="ignore"):
            values = product / (1 + np.exp(GELU_SLOPE * (product + GELU_CUBIC * product**3)))
    largest_sum = np.linalg.norm(x, axis=1).max() * np.linalg.norm(y, axis=1).max()
    error = _ACCUMULATION_ROUNDINGS * _rounding("float32", largest_sum)
    error += _EPILOGUE_ROUNDINGS[config.epilogue] * _rounding(config.epilogue_dtype, np.abs(product).max())
    dtype = config.output.dtype
    limits = np.iinfo(dtype) if "int" in dtype else float_info(dtype)
    if config.output.scaled:
        values = np.clip(values, float(limits.min) / scales, float(limits.max) / scales)
    error += _rounding("float32", np.abs(values).max())  # applying the scale
    error += _rounding(dtype, np.abs(values).max() * scales.min()) / scales.min()
    return Expected(values, float(error))


def _rounding(dtype: str, size: float) -> float:
    """The most that rounding to a type can move a value of up to this size."""
    if "int" in dtype:
        return 0.5
    info = float_info(dtype)
    return max(size, float(info.smallest_normal)) * float(info.eps) / 2
