"""The user's own tensors: upstream's headerless .bin files, or .npy."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files import PathLike, read_bytes
from sim.kernels.attention.config import Attention
from sim.kernels.attention.inputs import MAX_ELEMENTS, finite_halves, shapes
from sim.kernels.config import Config
from sim.numerics.memory import Tensors

# For each tensor, the files that may hold it. The kernel reads kt.bin; upstream's k.bin is its transpose.
_FILES = {
    "q": ("q.bin", "q.npy"),
    "k": ("kt.bin", "kt.npy", "k.npy"),
    "v": ("v.bin", "v.npy"),
    "o": ("o.bin", "o.npy"),
    "o_out": ("o_out.bin", "o_out.npy"),
}
_MAX_BYTES = 8 * MAX_ELEMENTS + 4096


def read_tensor_folder(folder: PathLike, config: Config) -> Tensors:
    try:
        paths = {path.name.lower(): path for path in Path(folder).iterdir()}
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    wanted = [name for names in _FILES.values() for name in names if name in paths]
    others = dict.fromkeys(paths, b"")
    return parse_tensors(others | {name: read_bytes(paths[name], _MAX_BYTES) for name in wanted}, config)


def parse_tensors(files: Mapping[str, bytes], config: Config) -> Tensors:
    """Q, K and V, and any outputs to compare with, from files by name."""
    if not isinstance(config, Attention):
        raise InputError(f"tensor files are read for attention only, not for {config.kernel}")
    files, needed = {name.lower(): data for name, data in files.items()}, shapes(config)
    tensors = {}
    for tensor, names in _FILES.items():
        name = next((name for name in names if name in files), None)
        if name is not None:
            dtype, shape = ("<f2", needed[tensor]) if tensor in needed else ("<f4", needed["q"])
            array = _parse(name, files[name], np.dtype(dtype), shape)
            tensors[tensor] = finite_halves(name, array) if tensor in needed else array
        elif tensor in needed:
            hint = "; k.bin is its transpose, which the kernel does not read" * (tensor == "k" and "k.bin" in files)
            raise InputError(f"the inputs have no {' or '.join(names)}{hint}")
    return tensors


def _parse(name: str, data: bytes, dtype: np.dtype[Any], shape: tuple[int, int]) -> NDArray[Any]:
    wanted = f"this configuration needs {shape[0]} × {shape[1]}"
    if name.endswith(".bin"):
        if len(data) != (size := math.prod(shape) * dtype.itemsize):
            raise InputError(f"{name} has the wrong size, {len(data):,} bytes: {wanted} {dtype.name} = {size:,}")
        return np.frombuffer(data, dtype).reshape(shape)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception:  # NumPy reports a damaged header through many kinds of error
        raise InputError(f"{name} is not a whole NumPy array file") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} holds {array.dtype}, not real numbers")
    if array.shape[-2:] != shape or array.size != math.prod(shape):
        raise InputError(f"{name} has the wrong size, shape {array.shape}: {wanted}")
    return array.reshape(shape)
