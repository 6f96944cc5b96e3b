"""A kernel's tensors for a replay: random, or the user's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, PastLimit
from sim.lang.kernel import GlobalTensor
from sim.numerics.dtypes import dtype_named
from sim.numerics.memory import Tensors

MAX_ELEMENTS = 2**27  # of one tensor
_SHORT_NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}


def allocate(name: str, tensor: GlobalTensor, limit: int = MAX_ELEMENTS) -> NDArray[Any]:
    """Zeros: a matrix, or flat if there are gaps or an offset."""
    if tensor.elements > limit:
        raise PastLimit(
            f"the numerical replay takes tensors of up to {limit:,} elements, and {name} has {tensor.elements:,}"
        )
    dense = tensor.elements == tensor.rows * tensor.cols
    return np.zeros((tensor.rows, tensor.cols) if dense else tensor.elements, dtype_named(tensor.dtype))


def as_matrix(tensor: GlobalTensor, values: NDArray[Any]) -> NDArray[Any]:
    """A view that leaves out the offset and the gaps between rows."""
    return values.reshape(-1)[tensor.offset :].reshape(tensor.rows, tensor.pitch)[:, : tensor.cols]


def random_inputs(tensors: Mapping[str, GlobalTensor], seed: int) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(seed)
    inputs = {name: allocate(name, tensor) for name, tensor in tensors.items() if tensor.role == "input"}
    for name, values in inputs.items():
        normal = random.standard_normal((tensors[name].rows, tensors[name].cols), np.float32)
        normal *= tensors[name].deviation
        as_matrix(tensors[name], values)[...] = normal
    return inputs


def given_inputs(
    tensors: Mapping[str, GlobalTensor], given: Tensors, limit: int = MAX_ELEMENTS
) -> dict[str, NDArray[Any]]:
    inputs = {name: allocate(name, tensor, limit) for name, tensor in tensors.items() if tensor.role == "input"}
    for name, values in inputs.items():
        if name not in given:
            raise InputError(f"the inputs have no {name}")
        if np.shape(given[name]) != (shape := (tensors[name].rows, tensors[name].cols)):
            raise InputError(f"{name} has shape {np.shape(given[name])}, and this configuration needs {shape}")
        as_matrix(tensors[name], values)[...] = finite(name, given[name], tensors[name].dtype)
    return inputs


def finite(name: str, values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """A matrix in the kernel's type."""
    if (held := np.asarray(values).dtype).kind in "cmMOSU":
        raise InputError(f"{name} holds {held}, not real numbers")
    with np.errstate(over="ignore", invalid="ignore"):
        converted = np.ascontiguousarray(values, dtype_named(dtype))
    if converted.dtype.kind in "iu" and not (good := converted == values).all():
        row, column = np.unravel_index(good.argmin(), good.shape)
        raise InputError(f"{name} has {values[row, column]} at row {row}, column {column}, which {dtype} cannot hold")
    if not (good := np.isfinite(converted)).all():
        row, column = np.unravel_index(good.argmin(), good.shape)
        too_large = f"infinity, or a value too large for {_SHORT_NAMES.get(dtype, dtype)},"
        raise InputError(
            f"{name} has {'NaN' if np.isnan(converted[row, column]) else too_large} at row {row}, column {column}"
        )
    return converted
