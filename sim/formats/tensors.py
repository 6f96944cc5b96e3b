"""The user's own tensors, for any kernel: NAME.npy, or a headerless NAME.bin in the tensor's type."""

import io
import math
from collections.abc import Collection, Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip, preset
from sim.interpreter.tensors import Tensors, finite, given_output_names
from sim.kernels.registry import forms_of
from sim.lang.config import Config
from sim.numerics.dtypes import dtype_named
from sim.offers.numerics import Numerics
from sim.program.program import GlobalTensor
from sim.support.errors import InputError
from sim.support.files import PathLike, read_bytes

_MAX_BYTES = 2**30 + 4096


class _Wanted(NamedTuple):
    declared: GlobalTensor
    files: tuple[str, ...]  # that may hold it, in lower case. The first that is there is read

    @property
    def is_needed(self) -> bool:
        return self.declared.role == "input"


def takes_files(config: Config, names: Collection[str] = (), chip: Chip | None = None) -> bool:
    """Whether the kernel can be replayed on files, and reads all of these."""
    try:
        wanted = _wanted(config, chip)
    except InputError:
        return False
    return {name.lower() for name in names} <= {name for each in wanted.values() for name in each.files}


def read_tensor_folder(folder: PathLike, config: Config, chip: Chip | None = None) -> Tensors:
    return parse_tensors(read_tensor_files(folder, config, chip), config, chip)


def read_tensor_files(folder: PathLike, config: Config, chip: Chip | None = None) -> dict[str, bytes]:
    """The file of each tensor, by name. Raises InputError if the folder lacks an input."""
    wanted = _wanted(config, chip)
    try:
        paths = {path.name.lower(): path for path in Path(folder).iterdir()}
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    _check_complete(paths, wanted, config)
    return {name: read_bytes(paths[name], _MAX_BYTES) for name in _chosen(paths, wanted).values()}


def parse_tensors(files: Mapping[str, bytes], config: Config, chip: Chip | None = None) -> Tensors:
    """The inputs, and any outputs to compare with, from files by name."""
    files, wanted = {name.lower(): data for name, data in files.items()}, _wanted(config, chip)
    tensors = _parse_present(files, wanted)
    _check_complete(files, wanted, config)
    return tensors


def missing_files(names: Container[str], config: Config, chip: Chip | None = None) -> list[str]:
    """For each input that is still needed, the files that would do."""
    return list(_missing(names, _wanted(config, chip)).values()) if takes_files(config, chip=chip) else []


def with_files(
    held: Mapping[str, bytes], added: Mapping[str, bytes], config: Config, chip: Chip | None = None
) -> dict[str, bytes]:
    """A set that may still be incomplete. Each added file is checked, and replaces the one held for its tensor."""
    added, wanted = {name.lower(): data for name, data in added.items()}, _wanted(config, chip)
    if not _parse_present(added, wanted):
        known = ", ".join(name for each in wanted.values() for name in each.files)
        hints = _hints(added, wanted, config)
        raise InputError(f"no tensor is read from {', '.join(added)}: the names are {known}{hints}")
    files, chosen = {**held, **added}, _chosen(held, wanted) | _chosen(added, wanted)
    return {chosen[tensor]: files[chosen[tensor]] for tensor in wanted if tensor in chosen}


def _wanted(config: Config, chip: Chip | None) -> dict[str, _Wanted]:
    """The inputs, then the outputs that may be given."""
    declared = Numerics.of(config, chip or preset(config.default_chip)).tensors()
    inputs = {name: tensor for name, tensor in declared.items() if tensor.role == "input"}
    if not inputs:
        raise InputError(f"{config.kernel} has no inputs that tensor files could give")
    outputs = ((name, tensor) for name, tensor in declared.items() if tensor.role == "output")
    given = {each: tensor for name, tensor in outputs for each in given_output_names(name) if each not in inputs}
    spelt = forms_of(config).tensor_files
    return {
        name: _Wanted(tensor, spelt.get(name) or (f"{name.lower()}.bin", f"{name.lower()}.npy"))
        for name, tensor in (inputs | given).items()
    }


def _chosen(names: Container[str], wanted: Mapping[str, _Wanted]) -> dict[str, str]:
    """The file that is read for each tensor."""
    return {tensor: name for tensor, each in wanted.items() for name in reversed(each.files) if name in names}


def _missing(names: Container[str], wanted: Mapping[str, _Wanted]) -> dict[str, str]:
    chosen = _chosen(names, wanted)
    return {
        tensor: " or ".join(each.files) for tensor, each in wanted.items() if each.is_needed and tensor not in chosen
    }


def _check_complete(names: Container[str], wanted: Mapping[str, _Wanted], config: Config) -> None:
    if missing := _missing(names, wanted):
        raise InputError(f"the inputs have no {', and no '.join(missing.values())}{_hints(names, missing, config)}")


def _hints(names: Container[str], tensors: Container[str], config: Config) -> str:
    unread = forms_of(config).unread_files.items()
    return "".join(f"; {name} {why}" for name, (tensor, why) in unread if name in names and tensor in tensors)


def _parse_present(files: Mapping[str, bytes], wanted: Mapping[str, _Wanted]) -> Tensors:
    tensors = {}
    for tensor, name in _chosen(files, wanted).items():
        declared = wanted[tensor].declared
        array = _parse(name, files[name], np.dtype(dtype_named(declared.dtype)), (declared.rows, declared.cols))
        tensors[tensor] = finite(name, array, declared.dtype) if wanted[tensor].is_needed else array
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
