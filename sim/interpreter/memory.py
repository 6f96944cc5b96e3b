"""Byte buffers, read and written as the matrices that operands describe."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.tensors import Tensor, garbage
from sim.numerics.dtypes import dtype_named
from sim.program.instructions import CORES, PLAIN, TABLES, TRANSPOSED, Operand
from sim.program.program import Program

_NAN_BYTE = 0xFF  # repeated, it is NaN in every floating-point type


class _Window(NamedTuple):
    """Views of an operand's bytes."""

    stored: NDArray[Any]  # [band, row, strip, column]
    matrix: NDArray[Any] | None  # if its layout is plain


class Memory:
    """What one block can reach: the launch's tensors, and buffers of its own that hold garbage."""

    def __init__(self, program: Program, block: int, tensors: Mapping[str, Tensor]) -> None:
        self.program, self.block, self._tensors, self.faults = program, block, tensors, list[str]()
        self._origins = {r.space: (program.first_block + block) * r.end for r in program.private_regions}
        shared = {name: tensor.bytes for name, tensor in tensors.items()}
        shared |= {region.space: garbage(region.end) for region in program.private_regions}
        shared |= {space: garbage(size) for space, size in {**TABLES, **program.capacities}.items()}
        self._spaces = [shared, shared, shared | {"UB": garbage(program.capacities["UB"])}]
        self._windows: list[dict[Operand, _Window]] = [{} for _ in CORES]

    def flat(self, core: int, operand: Operand, writing: bool = False) -> NDArray[Any] | None:
        """The elements from an operand's first to its last, or None if they are out of bounds."""
        space = self._spaces[core][operand.space]
        start = operand.address - self._origins.get(operand.space, 0)
        end = start + operand.extent
        if operand.space in self._tensors:
            self._tensors[operand.space].reach(start, end)
        if start >= 0 and end <= len(space):
            return space[start:end].view(dtype_named(operand.dtype))
        self.faults.append(
            f"{CORES[core]} {'writes' if writing else 'reads'} bytes {start:,} to {end:,} of {operand.space}, "
            f"which has {len(space):,}"
        )
        if writing:
            space[max(start, 0) : max(end, 0)] = _NAN_BYTE
        return None

    def _window(self, core: int, operand: Operand, writing: bool) -> _Window | None:
        if (window := self._windows[core].get(operand)) is None:
            if (flat := self.flat(core, operand, writing)) is None:
                return None
            shape, steps = operand.axes
            stored = np.ndarray(shape, flat.dtype, flat.view(np.uint8), 0, [step * flat.itemsize for step in steps])
            window = _Window(stored, _matrix(stored, operand) if operand.layout in PLAIN else None)
            if operand.space not in self._tensors:  # whose many addresses each serve once
                self._windows[core][operand] = window
        return window

    def spoil(self, core: int, operand: Operand) -> None:
        """With garbage."""
        self.write(core, operand, _garbage_like(operand))

    def read(self, core: int, operand: Operand) -> NDArray[Any]:
        if (window := self._window(core, operand, False)) is None:
            nans = np.full((operand.rows, operand.nbytes // operand.rows), _NAN_BYTE, np.uint8)
            return nans.view(dtype_named(operand.dtype))
        return _matrix(window.stored, operand) if window.matrix is None else window.matrix

    def write(self, core: int, operand: Operand, matrix: NDArray[Any], adds: bool = False) -> None:
        if (window := self._window(core, operand, True)) is None:
            return
        target, plain = window
        if plain is not None and plain.shape == matrix.shape:
            target = plain
        else:
            matrix = matrix.T if operand.layout in TRANSPOSED else matrix
            if target.size > matrix.size:
                bands, rows, strips, cols = target.shape
                matrix = np.pad(matrix, ((0, bands * rows - matrix.shape[0]), (0, strips * cols - matrix.shape[1])))
            matrix = matrix.reshape(target.shape)
        target[...] = target + matrix.astype(target.dtype) if adds else matrix


def _matrix(stored: NDArray[Any], operand: Operand) -> NDArray[Any]:
    rows, cols = operand.stored_shape
    matrix = stored.reshape(stored.shape[0] * stored.shape[1], -1)[:rows, :cols]
    return matrix.T if operand.layout in TRANSPOSED else matrix


@functools.lru_cache(64)
def _garbage_like(operand: Operand) -> NDArray[Any]:
    return garbage(operand.nbytes).view(dtype_named(operand.dtype)).reshape(operand.rows, -1)
