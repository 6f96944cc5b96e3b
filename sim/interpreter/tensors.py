"""Global memory for a replay. Rows are made when something first reaches them, so a large tensor costs little."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.numerics.dtypes import dtype_named
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import GlobalTensor
from sim.support.errors import InputError, PastLimit

Tensors = Mapping[str, NDArray[Any]]  # the user's own
MAX_BYTES = 2**33  # of one tensor
_CHUNK = 2**16  # elements that are made at once
_MOST_AT_ONCE = 2**22  # elements; a larger input reaches a reference as it is sliced
_SHORT_NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}


@functools.cache
def _garbage() -> NDArray[np.uint8]:
    """Either sign. As fp16 it lies between 4 and 6, and as fp32 or bf16 between 512 and 8192."""
    return (np.random.default_rng(0).integers(2**16, size=2**15, dtype=np.uint16) & 0x81FF | 0x4400).view(np.uint8)


def garbage(nbytes: int) -> NDArray[np.uint8]:
    """What memory holds before anything writes it: finite in every type, and far from zero."""
    return np.resize(_garbage(), nbytes)


class Tensor:
    def __init__(self, name: str, form: GlobalTensor, make: Callable[[range], Any] | None = None) -> None:
        """`make` gives some rows. Without it, they hold garbage."""
        if form.nbytes > MAX_BYTES:
            raise PastLimit(f"a replay takes tensors of up to {MAX_BYTES:,} bytes, and {name} has {form.nbytes:,}")
        self.form, self._make, self._size = form, make, ELEMENT_BYTES[form.dtype]
        self.bytes = np.zeros(form.nbytes, np.uint8)
        rows = self.bytes.view(dtype_named(form.dtype))[form.offset :].reshape(form.rows, form.pitch)
        self._matrix, self._rows_at_once = rows[:, : form.cols], max(_CHUNK // max(form.pitch, 1), 1)
        self._is_made = [False] * -(-form.rows // self._rows_at_once)

    def reach(self, start: int, end: int) -> None:
        """Make the rows that hold these bytes."""
        top, bottom = ((each // self._size - self.form.offset) // self.form.pitch for each in (start, end - 1))
        self.rows(max(top, 0), bottom + 1)

    def rows(self, top: int = 0, end: int | None = None) -> NDArray[Any]:
        """A view."""
        step, end = self._rows_at_once, self.form.rows if end is None else min(end, self.form.rows)
        for chunk in range(top // step, -(-end // step)):
            if not self._is_made[chunk]:
                self._is_made[chunk], target = True, self._matrix[chunk * step : (chunk + 1) * step]
                if self._make:
                    target[...] = self._make(range(chunk * step, chunk * step + len(target)))
                else:
                    target[...] = garbage(target.nbytes).view(target.dtype).reshape(target.shape)
        return self._matrix[top:end]

    def at(self, rows: NDArray[Any]) -> NDArray[Any]:
        for chunk in np.unique(rows % self.form.rows // self._rows_at_once).tolist():
            self.rows(chunk * self._rows_at_once, chunk * self._rows_at_once + 1)
        return self._matrix[rows]  # type: ignore[no-any-return]

    def widened(self) -> Any:
        """For a reference: in fp64, or in a type of whole numbers as it is."""
        return _Sliced(self) if self.form.elements > _MOST_AT_ONCE else self._whole

    @functools.cached_property
    def _whole(self) -> NDArray[Any]:
        return _wide(self.rows())


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind == "i" and values.itemsize > 1 else values.astype(np.float64)


class _Sliced(np.lib.mixins.NDArrayOperatorsMixin):
    """Acts as the whole array, and makes only the rows that it is indexed by."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.shape = tensor, (tensor.form.rows, tensor.form.cols)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        down, *across = index if type(index) is tuple and index else (index,)
        if type(down) is slice and down.step is None:
            return _wide(self._tensor.rows(*down.indices(len(self))[:2])[:, *across])
        if not across and np.asarray(down).dtype.kind == "i":
            return _wide(self._tensor.at(np.asarray(down)))
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._tensor._whole, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *values: Any, **options: Any) -> Any:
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
