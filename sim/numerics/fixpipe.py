"""Fixpipe (kernel_operator_fixpipe_intf.h): drain L0C, with scale, ReLU, cast and a change of layout."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.numerics import fixpipe_layout as layouts
from sim.numerics.fixpipe_archs import FixpipeUnit
from sim.numerics.fixpipe_layout import STRIP, Shape, Strips
from sim.numerics.fixpipe_params import ND, NZ, SPLIT_ROWS, FixpipeParams
from sim.numerics.quant import QuantMode, as_words, convert, output_dtype, quant_mode
from sim.support.errors import InputError

__all__ = ["FixpipeParams", "fixpipe", "to_nz"]

MAX_NEW_BYTES = 2**30


def fixpipe(
    src: NDArray[Any],
    params: FixpipeParams,
    *,
    out: NDArray[Any] | None = None,
    quant_words: ArrayLike | None = None,
    arch: int = 2201,
    destination: str = "GM",
    saturate: bool = True,
) -> NDArray[Any]:
    """Write the float32 or int32 matrix in `src`, flat L0C content in NZ order, to a flat destination.

    Returns `out`, changed only where the matrix lands, or else a new array with zeros in the gaps.
    With `params.dual_dst` the destination has two rows, one for each vector core's UB.
    `quant_words` has a word for each column, for the modes whose name starts with V.
    With `saturate`, 16-bit and 8-bit floats turn overflow and inf into their largest value and NaN into 0.
    `arch` and `destination` (GM, L1 or UB) decide what is allowed. Overlapping writes are refused.

    The order is ReLU, the shift (int32 on arch 2201), the scale in fp32, and rounding to nearest even. 8-bit integers
    are then clamped to -256..255, get the offset, and are clamped to their type. NaN yields the offset.

    The vendor's manual does not state that last result, the rounding of the modes that only C310 has, or that arch 5102
    has them: these are inferred. Not modelled: hifloat8, 4-bit output, clipped ReLU and the elementwise add.
    """
    if not isinstance(params, FixpipeParams):
        raise InputError(f"params must be a FixpipeParams, not a {type(params).__name__}")
    unit, mode = params.unit_for(arch, str(destination)), quant_mode(params.quant)
    _check_source(src, mode)
    words = _words(params, mode, quant_words)
    dtype = output_dtype(mode.name, words, source=src.dtype)
    if unit.outputs and not unit.writes(dtype.name, destination):
        raise InputError(f"Fixpipe on arch {arch} cannot write {dtype} to {destination}")
    if params.channel_split and dtype != np.float32:
        raise InputError(f"channel_split is for float32 output, not {dtype}")

    shape = (params.nd_num, params.m_size, params.n_size)
    if not all(shape):
        return _destination(out, params, dtype, needed=0, padded=0)
    source = layouts.nz(shape, params.src_nd_stride * (16 if unit.c310 else 256), params.src_stride * STRIP)
    if src.size < (needed := layouts.extent(source)):
        raise InputError(f"src has {src.size} elements, and these sizes and strides read {needed}")
    target, padded = _target(params, unit, dtype)
    out = _destination(out, params, dtype, layouts.extent(target), padded)

    matrices = layouts.read(np.ascontiguousarray(src), source, shape)
    result = convert(matrices, mode, words, relu=params.relu, shifts=unit.shifts, saturate=saturate)
    if params.dual_dst:
        halves = np.split(result, 2, axis=1 if params.dual_dst == SPLIT_ROWS else 2)
        for ub, half in zip(out, halves, strict=True):
            layouts.write(ub, target, half)
    else:
        layouts.write(out, target, result)
    return out


def to_nz(matrix: NDArray[Any]) -> NDArray[Any]:
    """A matrix as L0C holds it: padded with zeros to multiples of 16, so src_stride is its padded height."""
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2:
        raise InputError("to_nz takes a two-dimensional array")
    rows, columns = matrix.shape
    if rows % STRIP or columns % STRIP:
        matrix = np.pad(matrix, ((0, -rows % STRIP), (0, -columns % STRIP)))
    return matrix.reshape(len(matrix), matrix.shape[1] // STRIP, STRIP).swapaxes(0, 1).flatten()


def _check_source(src: object, mode: QuantMode) -> None:
    if not isinstance(src, np.ndarray) or src.ndim != 1:
        raise InputError("src must be a flat array in NZ order; to_nz(matrix) makes one")
    if src.dtype not in mode.sources:
        raise InputError(f"{mode.name} reads {' or '.join(map(str, mode.sources))}, not {src.dtype}")


def _words(params: FixpipeParams, mode: QuantMode, per_column: ArrayLike | None) -> NDArray[np.uint64] | None:
    if mode.per_column:
        words = None if per_column is None else as_words(per_column)
        if words is None or words.ndim != 1 or words.size < params.n_size:
            raise InputError(f"{mode.name} needs quant_words: one for each of the {params.n_size} columns")
        return words[: params.n_size]
    if per_column is not None:
        raise InputError(f"{mode.name} takes no quant_words; the per-column modes start with V")
    if not mode.scaled:
        return None
    if params.deq_scalar is None:
        raise InputError(f"{mode.name} needs deq_scalar; quant_word(scale) packs one")
    return as_words(params.deq_scalar)


def _written_shape(params: FixpipeParams) -> Shape:
    """What one destination receives."""
    if not params.dual_dst:
        return params.nd_num, params.m_size, params.n_size
    if params.dual_dst == SPLIT_ROWS:
        return params.nd_num, params.m_size // 2, params.n_size
    return params.nd_num, params.m_size, params.n_size // 2


def _target(params: FixpipeParams, unit: FixpipeUnit, dtype: np.dtype[Any]) -> tuple[list[Strips], int]:
    """The destination's layout, and its length in whole matrices and lines (rows, columns or strips)."""
    shape = matrices, rows, columns = _written_shape(params)
    stride, matrix_stride = params.dst_stride, params.dst_nd_stride
    if params.layout == NZ:
        width = 8 if params.channel_split else max(STRIP, 32 // dtype.itemsize)
        stride *= 1 if unit.c310 else 32 // dtype.itemsize
        layout, lines, length = layouts.nz(shape, 0, stride, width), -(-columns // width), rows * width
    elif params.layout == ND:
        layout, lines, length = layouts.plain(shape, matrix_stride, stride, 1), rows, columns
    else:
        layout, lines, length = layouts.plain(shape, matrix_stride, 1, stride), columns, rows

    # The hardware leaves overlapping writes undefined.
    if lines > 1 and stride < length:
        raise InputError(f"dst_stride steps {stride} elements, so writes of {length} each would overlap")
    if matrices > 1 and layouts.matrices_overlap(matrices, matrix_stride, lines, stride, length):
        raise InputError(f"with dst_nd_stride = {matrix_stride} the matrices of the batch would overlap")
    whole_matrices = matrices * matrix_stride if matrices > 1 else 0
    return layout, max(layouts.extent(layout), lines * stride, whole_matrices)


def _destination(out: object, params: FixpipeParams, dtype: np.dtype[Any], needed: int, padded: int) -> NDArray[Any]:
    cores = (2,) if params.dual_dst else ()
    if out is None:
        if padded * dtype.itemsize > MAX_NEW_BYTES:
            raise InputError(f"these strides span {padded * dtype.itemsize} bytes, past the limit of 1 GiB")
        return np.zeros((*cores, padded), dtype)
    if not isinstance(out, np.ndarray) or out.ndim == 0 or out.shape[:-1] != cores:
        raise InputError("out must be an array of two rows, one for each UB" if cores else "out must be a flat array")
    if out.dtype != dtype:
        raise InputError(f"{params.quant} writes {dtype} here, and out is {out.dtype}")
    if not out.flags.writeable or not (out[0] if cores else out).flags.c_contiguous:
        raise InputError("out must be writable and contiguous")
    if out.shape[-1] < needed:
        raise InputError(f"out has {out.shape[-1]} elements, and these sizes and strides reach {needed}")
    return out
