"""Global memory for a replay. Rows are made when something first reaches them, so a large tensor costs little."""

import functools
import math
import mmap
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.numerics.dtypes import dtype_named
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import GlobalTensor
from sim.support.errors import InputError, PastLimit

Tensors = Mapping[str, NDArray[Any]]  # the user's own
_MOST_IN_MEMORY = 2**30  # bytes of one tensor. A larger one is a sparse file, which takes room only where it is made
_CHUNK = 2**16  # elements that are made at once
_MOST_AT_ONCE = 2**20  # elements; a larger input reaches a reference as it is sliced
_LARGEST_SLICE, _MOST_WIDENED = 2**24, 2**29  # elements
_SHORT_NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}


@functools.cache
def _garbage() -> NDArray[np.uint8]:
    """As fp16 it lies between 4 and 6, and as fp32 or bf16 between 512 and 8192.

    It has either sign, but is positive where a buffer may start: a negative maximum of one row would pass for none.
    """
    words = np.random.default_rng(0).integers(2**16, size=(2**11, 16), dtype=np.uint16) & 0x81FF | 0x4400
    words[:, :2] &= 0x7FFF
    return words.reshape(-1).view(np.uint8)


def garbage(nbytes: int) -> NDArray[np.uint8]:
    """What memory holds before anything writes it: finite in every type, and far from zero."""
    return np.resize(_garbage(), nbytes)


def _zeros(nbytes: int) -> NDArray[np.uint8]:
    if nbytes <= _MOST_IN_MEMORY:  # NumPy would ask for huge pages, of which a few scattered rows touch nearly all
        return np.frombuffer(mmap.mmap(-1, max(nbytes, 1), access=mmap.ACCESS_COPY), np.uint8)[:nbytes]
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.uint8, "w+", shape=nbytes))


class Tensor:
    def __init__(self, name: str, form: GlobalTensor, make: Callable[[range], Any] | None = None) -> None:
        """`make` gives some rows. Without it, they hold garbage."""
        self.name, self.form, self._make, self._size = name, form, make, ELEMENT_BYTES[form.dtype]
        self.bytes = _zeros(form.nbytes)
        rows = self.bytes.view(dtype_named(form.dtype))[form.offset :].reshape(form.rows, form.pitch)
        self._matrix, self._rows_at_once = rows[:, : form.cols], max(_CHUNK // max(form.pitch, 1), 1)
        self._made: set[int] = set()

    def reach(self, start: int, end: int) -> None:
        """Make the rows that hold these bytes."""
        top, bottom = ((each // self._size - self.form.offset) // self.form.pitch for each in (start, end - 1))
        self.rows(max(top, 0), bottom + 1)

    def rows(self, top: int = 0, end: int | None = None) -> NDArray[Any]:
        """A view."""
        step, end = self._rows_at_once, self.form.rows if end is None else min(end, self.form.rows)
        for chunk in range(top // step, -(-end // step)):
            if chunk not in self._made:
                target = self._matrix[chunk * step : (chunk + 1) * step]
                if self._make:
                    target[...] = self._make(range(chunk * step, chunk * step + len(target)))
                else:
                    target[...] = garbage(target.nbytes).view(target.dtype).reshape(target.shape)
                self._made.add(chunk)
        return self._matrix[top:end]

    def at(self, rows: NDArray[Any]) -> NDArray[Any]:
        for chunk in np.unique(rows % self.form.rows // self._rows_at_once).tolist():
            self.rows(chunk * self._rows_at_once, chunk * self._rows_at_once + 1)
        return self._matrix[rows]  # type: ignore[no-any-return]

    def widened(self) -> Any:
        """For a reference: in fp64, or in a type of whole numbers as it is."""
        shape = self.form.rows, self.form.cols
        return _Sliced(self, 0, shape) if math.prod(shape) > _MOST_AT_ONCE else self.whole.copy()

    @functools.cached_property
    def whole(self) -> NDArray[Any]:
        """Widened."""
        return _wide(self.rows())


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind == "i" and values.itemsize > 1 else values.astype(np.float64)


class _Sliced(np.lib.mixins.NDArrayOperatorsMixin):
    """Acts as an array of a tensor's rows from `top` on, and makes only those that it is indexed by."""

    def __init__(self, tensor: Tensor, top: int, shape: tuple[int, ...]) -> None:
        self._tensor, self._top, self.shape, self.ndim, self.size = tensor, top, shape, len(shape), math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def _part(self, first: int, shape: tuple[int, ...], index: tuple[Any, ...] = ()) -> Any:
        top = self._top + first * math.prod(self.shape[1:-1])
        if not index and math.prod(shape) > _LARGEST_SLICE:
            return _Sliced(self._tensor, top, shape)
        return _wide(self._tensor.rows(top, top + math.prod(shape[:-1])).reshape(shape)[index])

    def __getitem__(self, index: Any) -> Any:
        down, *across = index if type(index) is tuple and index else (index,)
        if type(down) is slice and down.step is None:
            rows = range(len(self))[down]
            return self._part(rows.start, (len(rows), *self.shape[1:]), (slice(None), *across) * bool(across))
        if isinstance(down, int | np.integer) and self.ndim > 2 and all(type(each) in (int, slice) for each in across):
            inner = _Sliced(
                self._tensor, self._top + range(len(self))[down] * math.prod(self.shape[1:-1]), self.shape[1:]
            )
            return inner[tuple(across) or slice(None)]
        if self.ndim == 2 and not across and np.asarray(down).dtype.kind == "i":
            return _wide(self._tensor.at(self._top + np.arange(len(self))[down]))
        return np.asarray(self)[index].copy()

    def reshape(self, *shape: Any) -> Any:
        """Into heads, say."""
        new = np.broadcast_to(0, self.size).reshape(*shape).shape
        keeps_rows = len(new) > 1 and new[-1] == self.shape[-1]
        return _Sliced(self._tensor, self._top, new) if keeps_rows else np.asarray(self).reshape(new)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        tensor, rows = self._tensor, math.prod(self.shape[:-1])
        if self.size > _MOST_WIDENED:
            raise PastLimit(
                f"the reference takes {self.size:,} elements of {tensor.name} at once, which is past the limit of "
                f"{_MOST_WIDENED:,}. Slice its rows first"
            )
        values = tensor.whole if rows == tensor.form.rows else _wide(tensor.rows(self._top, self._top + rows))
        return values.reshape(self.shape).astype(dtype or values.dtype, copy=bool(copy))

    def __array_ufunc__(self, ufunc: Any, method: str, *values: Any, **options: Any) -> Any:
        if any(isinstance(each, _Sliced) for each in options.get("out", ())):  # as in x -= 1
            del options["out"]
        return getattr(ufunc, method)(*(np.asarray(v) if isinstance(v, _Sliced) else v for v in values), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def given_output_names(output: str) -> tuple[str, str]:
    """Among the user's tensors: the expected output, and the board's."""
    return output, f"{output}_out"


def holding(name: str, form: GlobalTensor, values: NDArray[Any]) -> Tensor:
    """Of the user's values. Where the kernel pads the tensor, the rest is zeros."""

    def make(rows: range) -> NDArray[Any]:
        part = values[rows.start : rows.stop]
        return np.pad(part, ((0, len(rows) - len(part)), (0, form.cols - part.shape[1])))

    return Tensor(name, form, make)


def nudged(tensor: Tensor, by: float) -> Tensor:
    """With each value moved by a share of up to so much. Equal values stay equal, and opposite ones opposite."""

    def make(rows: range) -> NDArray[Any]:
        values = tensor.rows(rows.start, rows.stop).astype(np.float32)
        return np.asarray(values * (1 - by * (np.abs(values).view(np.uint32) % 8191 * 0.618034 % 1)))

    return tensor if "int" in tensor.form.dtype else Tensor(tensor.name, tensor.form, make)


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
