"""Where a batch of matrices lies in flat memory, as strided views."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

STRIP = 16  # Columns in one strip of L0C.

Shape = tuple[int, int, int]  # Matrices, rows, columns.


@dataclass(frozen=True)
class Strips:
    """Adjacent strips of one width: a 4-d window (matrix, row, strip, column) on the memory."""

    first_column: int
    offset: int
    shape: tuple[int, int, int, int]
    strides: tuple[int, int, int, int]

    @property
    def end(self) -> int:
        return self.offset + 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    def in_memory(self, flat: NDArray[Any]) -> NDArray[Any]:
        size = flat.itemsize
        strides = [step * size for step in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat.view(np.uint8), self.offset * size, strides)

    def in_matrices(self, matrices: NDArray[Any]) -> NDArray[Any]:
        # Splitting one axis never copies, so the result can be written through.
        stop = self.first_column + self.shape[2] * self.shape[3]
        return matrices[:, :, self.first_column : stop].reshape(self.shape)


def plain(shape: Shape, matrix_stride: int, row_stride: int, column_stride: int) -> list[Strips]:
    matrices, rows, columns = shape
    return [Strips(0, 0, (matrices, rows, 1, columns), (matrix_stride, row_stride, 0, column_stride))]


def nz(shape: Shape, matrix_stride: int, strip_stride: int, width: int = STRIP) -> list[Strips]:
    """Strips of `width` columns, each row after row. A last, partial strip has rows of 16."""
    matrices, rows, columns = shape
    whole, rest = divmod(columns, width)
    parts = [
        Strips(0, 0, (matrices, rows, whole, width), (matrix_stride, width, strip_stride, 1)),
        Strips(whole * width, whole * strip_stride, (matrices, rows, 1, rest), (matrix_stride, STRIP, 0, 1)),
    ]
    return [part for part in parts if all(part.shape)]


def extent(layout: list[Strips]) -> int:
    return max(part.end for part in layout)


def read(flat: NDArray[Any], layout: list[Strips], shape: Shape) -> NDArray[Any]:
    matrices = np.empty(shape, flat.dtype)
    for part in layout:
        part.in_matrices(matrices)[...] = part.in_memory(flat)
    return matrices


def write(flat: NDArray[Any], layout: list[Strips], matrices: NDArray[Any]) -> None:
    for part in layout:
        part.in_memory(flat)[...] = part.in_matrices(matrices)


def matrices_overlap(matrices: int, matrix_stride: int, lines: int, line_stride: int, length: int) -> bool:
    """Whether a batch writes some element twice. Matrices may interleave without doing so."""
    line, start = np.divmod(np.arange(1, matrices) * matrix_stride, max(line_stride, length))
    starts_inside = (line < lines) & (start < length)
    runs_into_next = (line + 1 < lines) & (start + length > line_stride)
    return bool((starts_inside | runs_into_next).any())
