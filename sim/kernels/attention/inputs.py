"""Q, K and V for the numerical replay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, PastLimit
from sim.kernels.attention.config import Attention
from sim.numerics.memory import Tensors

PATTERNS = ("normal", "large-logits", "rising-max", "constant-rows")
DEVIATION = 1.5
MAX_ELEMENTS = 2**27  # of one tensor


def shapes(config: Attention) -> dict[str, tuple[int, int]]:
    queries, keys = (config.s0, config.head_size), (config.s1, config.head_size)
    return {"q": queries, "k": keys, "v": keys}


def generate(config: Attention, pattern: str, seed: int) -> Tensors:
    if max(config.s0, config.s1) * config.head_size > MAX_ELEMENTS:
        raise PastLimit(
            f"the numerical replay takes tensors of up to {MAX_ELEMENTS:,} elements, "
            f"not {max(config.s0, config.s1)} × {config.head_size}"
        )
    random = np.random.default_rng(seed)
    q, k, v = (_normal(random, shape) for shape in shapes(config).values())
    if pattern == "large-logits":
        q, k = 4 * q, 4 * k
    elif pattern == "rising-max":
        # One column makes later keys score higher, so that every tile rescales the running output.
        q[:, 0] = np.sqrt(config.head_size)
        k[:, 0] = np.linspace(0, min(3 * config.s1 / config.tile_s1, 1000), config.s1)
    elif pattern == "constant-rows":
        k[:] = k[0]  # every score of a row is the same, so O is the mean of V
    return {"q": q, "k": k, "v": v}


def _normal(random: np.random.Generator, shape: tuple[int, int]) -> NDArray[np.float16]:
    values = random.standard_normal(shape, np.float32)
    values *= DEVIATION
    return values.astype(np.float16)


def validated(config: Attention, tensors: Tensors) -> Tensors:
    """The user's Q, K and V as fp16."""
    result = {}
    for name, shape in shapes(config).items():
        if name not in tensors:
            raise InputError(f"the inputs have no {name}")
        if np.shape(tensors[name]) != shape:
            raise InputError(f"{name} has shape {np.shape(tensors[name])}, and this configuration needs {shape}")
        result[name] = finite_halves(name, tensors[name])
    return result


def finite_halves(name: str, tensor: NDArray[Any]) -> NDArray[np.float16]:
    if (dtype := np.asarray(tensor).dtype).kind in "cmMOSU":
        raise InputError(f"{name} holds {dtype}, not real numbers")
    with np.errstate(over="ignore"):
        halves = np.ascontiguousarray(tensor, np.float16)
    if not (finite := np.isfinite(halves)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        what = "NaN" if np.isnan(halves[row, column]) else "infinity, or a value too large for fp16,"
        raise InputError(f"{name} has {what} at row {row}, column {column}")
    return halves
