"""Byte buffers, read and written as the matrices that operands describe."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.tensors import Tensor, garbage
from sim.numerics.dtypes import dtype_named
from sim.program.instructions import CORES, TABLES, TRANSPOSED, Operand
from sim.program.program import Program

_NAN_BYTE = 0xFF  # repeated, it is NaN in every floating-point type


class Memory:
    """What one block can reach: the launch's tensors, and buffers of its own that hold garbage."""

    def __init__(self, program: Program, block: int, tensors: Mapping[str, Tensor]) -> None:
        self.program, self.block, self._tensors, self.faults = program, block, tensors, list[str]()
        self._origins = {r.space: (program.first_block + block) * r.end for r in program.private_regions}
        shared = {name: tensor.bytes for name, tensor in tensors.items()}
        shared |= {region.space: garbage(region.end) for region in program.private_regions}
        shared |= {space: garbage(size) for space, size in {**TABLES, **program.capacities}.items()}
        self._spaces = [shared, shared, shared | {"UB": garbage(program.capacities["UB"])}]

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

    def spoil(self, core: int, operand: Operand) -> None:
        """With garbage."""
        self.write(core, operand, garbage(operand.nbytes).view(dtype_named(operand.dtype)).reshape(operand.rows, -1))

    def read(self, core: int, operand: Operand) -> NDArray[Any]:
        flat = self.flat(core, operand)
        if flat is None:
            return np.full((operand.rows, operand.nbytes // operand.rows), _NAN_BYTE, np.uint8).view(
                dtype_named(operand.dtype)
            )
        rows, cols = operand.stored_shape
        whole = _strided(flat, operand)
        matrix = whole.reshape(whole.shape[0] * whole.shape[1], -1)[:rows, :cols]
        return matrix.T if operand.layout in TRANSPOSED else matrix

    def write(self, core: int, operand: Operand, matrix: NDArray[Any], adds: bool = False) -> None:
        flat = self.flat(core, operand, writing=True)
        if flat is None:
            return
        target = _strided(flat, operand)
        stored = matrix.T if operand.layout in TRANSPOSED else matrix
        if target.size > stored.size:
            bands, rows, strips, cols = target.shape
            stored = np.pad(stored, ((0, bands * rows - stored.shape[0]), (0, strips * cols - stored.shape[1])))
        stored = stored.reshape(target.shape)
        target[...] = target + stored.astype(target.dtype) if adds else stored


def _strided(flat: NDArray[Any], operand: Operand) -> NDArray[Any]:
    """[band, row, strip, column]"""
    shape, steps = operand.axes
    return np.ndarray(shape, flat.dtype, flat.view(np.uint8), strides=[step * flat.itemsize for step in steps])
