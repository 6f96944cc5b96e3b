"""The user's own tensors: upstream's headerless .bin files, or .npy."""

import io
import math
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files import PathLike, read_bytes
from sim.kernels.attention.attention import Attention
from sim.kernels.inputs import MAX_ELEMENTS, finite
from sim.lang.config import Config
from sim.numerics.memory import Tensors

# For each tensor, the files that may hold it. The kernel reads kt.bin; upstream's k.bin is its transpose.
_FILES = {
    "q": ("q.bin", "q.npy"),
    "k": ("kt.bin", "kt.npy", "k.npy"),
    "v": ("v.bin", "v.npy"),
    "o": ("o.bin", "o.npy"),
    "o_out": ("o_out.bin", "o_out.npy"),
}
_NEEDED = ("q", "k", "v")
_TRANSPOSED = "k.bin is its transpose, which the kernel does not read"
_MAX_BYTES = 8 * MAX_ELEMENTS + 4096


def takes_files(config: Config) -> TypeGuard[Attention]:
    return isinstance(config, Attention)


def read_tensor_folder(folder: PathLike, config: Config) -> Tensors:
    return parse_tensors(read_tensor_files(folder), config)


def read_tensor_files(folder: PathLike) -> dict[str, bytes]:
    """The file of each tensor that a folder has, by name."""
    try:
        paths = {path.name.lower(): path for path in Path(folder).iterdir()}
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    chosen = _chosen(paths)
    for_the_hint = {"k.bin": b""} if "k" not in chosen and "k.bin" in paths else {}
    return {name: read_bytes(paths[name], _MAX_BYTES) for name in chosen.values()} | for_the_hint


def parse_tensors(files: Mapping[str, bytes], config: Config) -> Tensors:
    """Q, K and V, and any outputs to compare with, from files by name."""
    files = {name.lower(): data for name, data in files.items()}
    tensors = _parse_present(files, config)
    if missing := missing_files(files):
        hint = f"; {_TRANSPOSED}" * ("k" not in tensors and "k.bin" in files)
        raise InputError(f"the inputs have no {', and no '.join(missing)}{hint}")
    return tensors


def missing_files(names: Container[str]) -> list[str]:
    """For each of Q, K and V that is still needed, the files that would do."""
    return [" or ".join(_FILES[tensor]) for tensor in _NEEDED if tensor not in _chosen(names)]


def with_files(held: Mapping[str, bytes], added: Mapping[str, bytes], config: Config) -> dict[str, bytes]:
    """A set that may still be incomplete. Each added file is checked, and replaces the one held for its tensor."""
    added = {name.lower(): data for name, data in added.items()}
    if not _parse_present(added, config):
        known = ", ".join(name for names in _FILES.values() for name in names)
        hint = f"; {_TRANSPOSED}" * ("k.bin" in added)
        raise InputError(f"no tensor is read from {', '.join(added)}: the names are {known}{hint}")
    files, chosen = {**held, **added}, _chosen(held) | _chosen(added)
    return {chosen[tensor]: files[chosen[tensor]] for tensor in _FILES if tensor in chosen}


def _chosen(names: Container[str]) -> dict[str, str]:
    """The file that is read for each tensor."""
    return {tensor: name for tensor, choices in _FILES.items() for name in reversed(choices) if name in names}


def _parse_present(files: Mapping[str, bytes], config: Config) -> Tensors:
    if not takes_files(config):
        raise InputError(f"tensor files are read for attention only, not for {config.kernel}")
    keys, tensors = (config.s1, config.head_size), {}
    needed = {"q": (config.s0, config.head_size), "k": keys, "v": keys}
    for tensor, name in _chosen(files).items():
        dtype, shape = ("<f2", needed[tensor]) if tensor in needed else ("<f4", needed["q"])
        array = _parse(name, files[name], np.dtype(dtype), shape)
        tensors[tensor] = finite(name, array, "float16") if tensor in needed else array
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
