"""x, y, v and the quant scales for the numerical replay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, PastLimit
from sim.kernels.matmul.config import Matmul
from sim.kernels.matmul.layout import Tensor
from sim.numerics.dtypes import dtype_named
from sim.numerics.quant import effective_scale, quant_word

PATTERNS = ("normal",)
MAX_ELEMENTS = 2**30  # of one tensor. Only the rows that a replay touches take memory


def allocate(tensor: Tensor) -> NDArray[Any]:
    if tensor.elements > MAX_ELEMENTS:
        raise PastLimit(
            f"the numerical replay takes tensors of up to {MAX_ELEMENTS:,} elements, "
            f"and {tensor.name} has {tensor.elements:,}"
        )
    return np.zeros(tensor.elements, dtype_named(tensor.dtype))


def as_matrix(tensor: Tensor, flat: NDArray[Any]) -> NDArray[Any]:
    """A view that leaves out the offset and the gaps between rows."""
    return flat[tensor.offset :].reshape(tensor.rows, tensor.pitch)[:, : tensor.cols]


def random_rows(config: Matmul, name: str, rows: int, random: np.random.Generator) -> NDArray[np.float16]:
    """Normal values, with x and y scaled so that their product has deviation 1 and GELU is not just a ramp."""
    cols, deviation = (config.n, 1) if name == "v" else (config.k, config.k**-0.25)
    return (deviation * random.standard_normal((rows, cols), np.float32)).astype(np.float16)


def column_scales(config: Matmul, count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """As the hardware applies them, with 10 bits of mantissa."""
    fractions = random.uniform(0.5, 1, count) if config.scales_columns else np.ones(count)
    return np.asarray(effective_scale(quant_word(config.scale * fractions)), np.float64)


def given_matrix(name: str, values: NDArray[Any] | None, shape: tuple[int, int]) -> NDArray[np.float16]:
    if values is None or np.shape(values) != shape or np.asarray(values).dtype.kind not in "fiu":
        raise InputError(f"the inputs need {name} as a matrix of numbers, {shape[0]} × {shape[1]}")
    with np.errstate(over="ignore"):
        matrix = np.asarray(values, np.float16)
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} has NaN, infinity or a value too large for fp16")
    return matrix
