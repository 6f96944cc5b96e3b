"""Matrices in memory, and buffers with slots."""

import operator
from collections.abc import Sequence
from typing import Any

from sim.lang.symbols import Symbol, added
from sim.program.formulas import POSITION, variable
from sim.program.instructions import ELEMENT_BYTES, STRIP, Operand, padded
from sim.program.memory_map import Region
from sim.support.errors import InputError

fp16, bf16, fp32 = "float16", "bfloat16", "float32"

_TRANSPOSED = {"ND": "DN", "DN": "ND", "NZ": "ZN", "ZN": "NZ"}


class Matrix:
    """Slice it as an array: `k[128:256]`, `x[:, 0:64]`. A slice may pass the edge, as in C++; the checker will say."""

    __slots__ = ("_address", "_operand", "_region", "cols", "layout", "pitch", "rows")

    def __init__(self, region: "Place", address: int, rows: int, cols: int, layout: str, pitch: int = 0) -> None:
        self._region, self._address, self.rows, self.cols, self.layout = region, address, rows, cols, layout
        if not pitch:
            across = cols if layout in ("ND", "ZN") else rows
            pitch = across if layout in ("ND", "DN") else padded(across)
        self.pitch = pitch
        self._operand: Operand | None = None

    @property
    def dtype(self) -> str:
        return self._region.dtype

    @property
    def T(self) -> "Matrix":
        return Matrix(self._region, self._address, self.cols, self.rows, _TRANSPOSED[self.layout], self.pitch)

    def __getitem__(self, index: slice | tuple[slice, slice]) -> "Matrix":
        if type(index) is not tuple or len(index) != 2:
            top, rows = _span(index, self.rows)
            return self.part(rows, self.cols, top)
        (top, rows), (left, cols) = _span(index[0], self.rows), _span(index[1], self.cols)
        return self.part(rows, cols, top, left)

    def part(self, rows: int, cols: int, top: int = 0, left: int = 0) -> "Matrix":
        """So many rows and columns, from a corner on."""
        major, minor = (left, top) if self.layout in ("DN", "ZN") else (top, left)
        size = ELEMENT_BYTES[self._region.dtype]  # the plain factors go first: a product with a symbol is dear
        if self.layout in ("ND", "DN"):
            offset = major * (self.pitch * size) + minor * size
        elif minor % STRIP:
            raise InputError(
                f"a matrix in strips ({self.layout}) can be cut at multiples of {STRIP} only, not at {minor}"
            )
        else:
            offset = minor * (self.pitch * size) + major * (STRIP * size)
        address = self._address + offset
        return Matrix(self._region, address, operator.index(rows), operator.index(cols), self.layout, self.pitch)

    def reshape(self, rows: int, cols: int, pitch: int = 0) -> "Matrix":
        """The bytes from its start on as another matrix, dense unless a pitch is given. The size may differ."""
        rows, cols = operator.index(rows), operator.index(cols)
        return Matrix(self._region, self._address, rows, cols, self.layout, operator.index(pitch))

    def moved(self, nbytes: int) -> "Matrix":
        """The same shape, so many bytes further on."""
        return Matrix(self._region, self._address + nbytes, self.rows, self.cols, self.layout, self.pitch)

    @property
    def operand(self) -> Operand:
        if self._operand is None:
            place = self._region
            address: Any = self._address
            start, shift = (address.constant, address.terms) if type(address) is Symbol else (address, ())
            if place.copy_bytes:
                shift = added(shift, variable(POSITION), place.copy_bytes)
            start, rows, cols = operator.index(start), self.rows, self.cols
            fields = place.space, start, rows, cols, place.dtype, self.pitch, self.layout, place.name, shift
            self._operand = tuple.__new__(Operand, (*fields, STRIP))  # twice as quick as the constructor
        return self._operand


class Place:
    """What a matrix lies in. `copy_bytes` leads from one block's copy to the next, if each has its own."""

    __slots__ = ("copy_bytes", "dtype", "name", "space")

    def __init__(self, space: str, name: str, dtype: str, copy_bytes: int = 0) -> None:
        self.space, self.name, self.dtype, self.copy_bytes = space, name, dtype, copy_bytes


def _span(index: Any, size: int) -> tuple[int, int]:
    if type(index) is not slice or index.step is not None:
        raise InputError("a matrix takes one or two slices with no step, as in x[0:16] or x[:, 0:64]")
    start = 0 if index.start is None else index.start
    return start, (size if index.stop is None else index.stop) - start


class Turn:
    """A counter that each core has for itself, and that goes round: see `Core.turn`."""

    def __init__(self, count: int, first: int, weight: int) -> None:
        self.count, self.first, self.weight = count, first, weight  # `weight` is its place in a core's state


class Buffers(Turn):
    """Equal slots. Any whole number picks one, going round: `ring[t]` is tile t's slot."""

    def __init__(self, region: Region, first_slot: Matrix, weight: int) -> None:
        super().__init__(region.slots, 0, weight)
        self.region, self._slots, self._stride = region, {0: first_slot}, region.stride or region.slot_bytes

    def __getitem__(self, number: int) -> Matrix:
        slot, stride = number % self.count, self._stride
        if type(slot) is not int:
            return self._slots[0].moved(slot * stride)
        if slot not in self._slots:
            self._slots[slot] = self._slots[0].moved(slot * stride)
        return self._slots[slot]

    def __iter__(self) -> Any:
        return (self[slot] for slot in range(self.count))


def operands(matrices: Sequence[Matrix]) -> tuple[Operand, ...]:
    found = []
    for matrix in matrices:
        if type(matrix) is not Matrix:
            hint = ": pick a slot, as in buffers[0]" if isinstance(matrix, Buffers) else ""
            raise InputError(f"an operand must be a matrix, not a {type(matrix).__name__}{hint}")
        found.append(matrix._operand or matrix.operand)
    return tuple(found)
