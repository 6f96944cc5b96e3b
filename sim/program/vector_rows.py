"""The operations within UB.

A repeat's cost is from the vendor's table of vector instructions or, for those that it lacks, from pto-isa's cost model
at 3186c381 (cce_costmodel_vector_compute.hpp). The instructions behind a line are those of the library's A2/A3 headers.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from sim.chips import Chip
from sim.numerics.casts import ROUNDINGS
from sim.numerics.fma import fma
from sim.program import costs, limits, meanings
from sim.program import signatures as takes
from sim.program.costs import vector
from sim.program.instructions import PATTERNS, REVERSED, Instruction
from sim.program.limits import (
    BF16,
    BYTES,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    INTEGERS,
    LONGS,
    SIGNED,
    UNSIGNED,
    Limit,
    needs,
    one_type,
)
from sim.program.meanings import of_shape, of_values
from sim.program.row import SPREADS, WORKS, Operation, always


def _in_registers(instruction: Instruction, chip: Chip) -> bool:
    """For a cost that has a source on A2/A3 alone."""
    return chip.register_vectors


def _with(row: Operation, **changes: Any) -> Operation:
    return dataclasses.replace(row, **changes)


def _elementwise(
    function: Any, parameters: str, types: Limit, each: float, in_registers: float = 1, **more: Any
) -> Operation:
    number, cost = "may" * parameters.endswith(("y", "number")), vector(each, in_registers=in_registers)
    return Operation(parameters, of_values(function), cost, (types, limits.row_major), number=number, **more)


def _composite(function: Any, types: Limit, steps: int) -> Operation:
    """Several instructions, with barriers between them. Each is taken to cost what an add does."""
    row = _elementwise(function, "dst x y", types, 2, barrier="midway", scratch=WORKS, estimated=always)
    return _with(row, cost=costs.in_turn(*[row.cost] * steps))


def _accumulating(function: Any, parameters: str, types: Limit) -> Operation:
    row = _elementwise(function, parameters, types, 2, accumulates=always, estimated=always)
    return _with(row, number="must" * parameters.endswith("number"))


def _by_row(function: Any, types: Limit, each: float, in_registers: float = 1) -> Operation:
    return Operation(
        "dst x column",
        meanings.by_row(function),
        costs.by_row(each, in_registers),
        (types, limits.row_major, limits.dense_column),
        (takes.with_column,),
        modes=(REVERSED,),
        barrier="midway",
        sheltered=1,
        scratch=SPREADS,
    )


def _by_column(function: Any, types: Limit, each: float, in_registers: float = 1) -> Operation:
    cost, own = vector(each, costs.with_row, in_registers), (types, limits.row_major)
    return Operation(
        "dst x row", of_values(function), cost, own, (takes.WITH_ROW,), modes=(REVERSED,), estimated=_in_registers
    )


def _then_exp(row: Operation) -> Operation:
    return _with(row, cost=costs.in_turn(row.cost, _EXP.cost), barrier="midway")


def _of_rows(function: Any, types: Limit) -> Operation:
    meaning, cost = of_values(functools.partial(function, axis=1, keepdims=True)), vector(2, costs.reducing)
    own = types, limits.row_major
    return Operation("column x", meaning, cost, own, (takes.REDUCED,), barrier="after", scratch=WORKS)


def _of_columns(function: Any, types: Limit) -> Operation:
    meaning, cost = of_values(functools.partial(function, axis=0, keepdims=True)), vector(2, costs.row_by_row)
    own = types, limits.row_major
    return Operation("row x", meaning, cost, own, (takes.TO_ONE_ROW,), barrier="after", estimated=_in_registers)


def _triangle(function: Any) -> Operation:
    return Operation(
        "dst diagonal",
        of_shape(lambda m, n, diagonal: function(np.ones((m, n), np.float32), int(diagonal))),
        vector(1, costs.two_fills_a_row),
        (one_type(FLOATS + SIGNED + UNSIGNED, BF16 + BYTES + LONGS), limits.row_major),
        (takes.finite_number,),
        number="must",
        barrier="after",
    )


def _exp_of_difference(x: Any, y: Any) -> Any:
    return np.exp(x - y)


def _leaky(x: Any, slope: Any) -> Any:
    return np.where(x > 0, x, x * slope)


_SUMS = one_type(FLOATS + SIGNED, BF16 + BYTES + UNSIGNED + LONGS)
_PRODUCTS = one_type(FLOATS + SIGNED, BF16 + UNSIGNED + LONGS)
_QUOTIENTS = one_type(FLOATS, BF16 + INTEGERS)
_EXTREMES = one_type(FLOATS + SIGNED, BYTES + LONGS)
_REAL, _BITS = one_type(FLOATS), one_type(INTEGERS, LONGS)
_MOVED = one_type(FLOATS + BF16 + INTEGERS, FP8 + LONGS)
_CONVERTS = (limits.converts, limits.same_layout)

_EXP = _elementwise(np.exp, "dst x", _REAL, 2, in_registers=2)
_FILL = Operation(
    "dst number",
    meanings.filled,
    costs.fill,
    (one_type(FLOATS + BF16 + INTEGERS, LONGS), limits.fill_layout),
    on_cube="MTE2 L1 L1",
    number="must",
    estimated=lambda instruction, _: instruction.pipe != "V",
)
_ARANGE = Operation(
    "dst start",
    meanings.counted,
    costs.scalar,
    (limits.ramp_type, limits.one_row),
    (takes.finite_number,),
    on_vector="S",
    number="must",
    modes=("down",),
    estimated=always,
)
_DIVS = Operation(
    "dst x number",
    of_values(np.divide),
    costs.divide_by_number,
    (one_type(FLOATS + SIGNED, UNSIGNED + LONGS), limits.row_major, limits.divisor_apart),
    number="may",
    modes=(REVERSED,),
    barrier="midway",
    sheltered=1,
    estimated=_in_registers,
)

VECTOR_ROWS: dict[str, Operation] = {
    # Element by element
    "add": _elementwise(np.add, "dst x y", _SUMS, 2),
    "sub": _elementwise(np.subtract, "dst x y", _SUMS, 2, modes=(REVERSED,)),
    "mul": _elementwise(np.multiply, "dst x y", _PRODUCTS, 2),
    # No figure is published for a division in registers.
    "div": _elementwise(np.divide, "dst x y", one_type(FLOATS, SIGNED + UNSIGNED + LONGS), 4, 4, modes=(REVERSED,)),
    "max": _elementwise(np.maximum, "dst x y", _SUMS, 2),
    "min": _elementwise(np.minimum, "dst x y", _SUMS, 2),
    "and": _elementwise(np.bitwise_and, "dst x y", _BITS, 2, estimated=_in_registers),
    "or": _elementwise(np.bitwise_or, "dst x y", _BITS, 2, estimated=_in_registers),
    "shl": _elementwise(np.left_shift, "dst x y", _BITS, 2, estimated=always),
    "shr": _elementwise(np.right_shift, "dst x y", _BITS, 2, estimated=always),
    "xor": _composite(np.bitwise_xor, _BITS, 4),
    "prelu": _composite(_leaky, _REAL, 3),
    "fmod": _composite(np.fmod, one_type(FLOATS + SIGNED, UNSIGNED + LONGS), 5),
    "rem": _composite(np.remainder, one_type(FLOATS + SIGNED, UNSIGNED + LONGS), 8),
    "pow": _composite(meanings.power, one_type(FLOATS + INTEGERS, BF16), 8),
    "adds": _elementwise(np.add, "dst x number", _SUMS, 1),
    "subs": _elementwise(np.subtract, "dst x number", _SUMS, 1),
    "muls": _elementwise(np.multiply, "dst x number", _PRODUCTS, 1),
    "divs": _DIVS,
    "maxs": _elementwise(np.maximum, "dst x number", _SUMS, 1),
    "mins": _elementwise(np.minimum, "dst x number", _SUMS, 1),
    "lrelu": _elementwise(_leaky, "dst x number", _REAL, 1, estimated=_in_registers),
    "exp": _EXP,
    "log": _elementwise(np.log, "dst x", _REAL, 2, 2, estimated=_in_registers),
    "sqrt": _elementwise(np.sqrt, "dst x", _REAL, 2, 2, estimated=_in_registers),
    "rsqrt": _elementwise(lambda x: 1 / np.sqrt(x.astype(np.float64)), "dst x", _REAL, 1, 6, estimated=_in_registers),
    "recip": _with(_DIVS, parameters="dst x", meaning=of_values(lambda x: 1 / x), number="", modes=()),
    "abs": _elementwise(np.abs, "dst x", one_type(FLOATS, SIGNED + I8), 1, estimated=_in_registers),
    "neg": _elementwise(np.negative, "dst x", _PRODUCTS, 1),
    "relu": _elementwise(lambda x: np.maximum(x, 0), "dst x", one_type(FLOATS + I32), 1, estimated=_in_registers),
    "not": _elementwise(np.invert, "dst x", _BITS, 2, estimated=always),
    "axpy": _accumulating(lambda dst, x, a: dst + x.astype(dst.dtype) * a, "dst x number", limits.axpy_types),
    "muladd": _accumulating(lambda dst, x, y: x * y + dst, "dst x y", one_type(FLOATS, BF16)),
    "fmadd": _accumulating(lambda dst, x, y: dst * x + y, "dst x y", one_type(FLOATS, BF16)),
    # With a value for each row, or for each column
    "rowadd": _by_row(np.add, _SUMS, 2),
    "rowsub": _by_row(np.subtract, _SUMS, 2),
    "rowmul": _by_row(np.multiply, _SUMS, 2),
    "rowdiv": _by_row(np.divide, _QUOTIENTS, 4, in_registers=4),
    "rowexpandmax": _by_row(np.maximum, _SUMS, 2),
    "rowexpandmin": _by_row(np.minimum, _SUMS, 2),
    "rowexpdif": _then_exp(_by_row(_exp_of_difference, _REAL, 2)),
    "rowfma": Operation(
        "dst x column y",
        of_values(lambda x, column, y: fma(x, np.broadcast_to(column, x.shape), y)),
        vector(2, costs.with_column),
        (needs("has_fma"), _REAL, limits.row_major, limits.dense_column),
        (takes.WITH_COLUMN,),
    ),
    "coladd": _by_column(np.add, _SUMS, 2),
    "colsub": _by_column(np.subtract, _SUMS, 2),
    "colmul": _by_column(np.multiply, _SUMS, 2),
    "coldiv": _by_column(np.divide, _QUOTIENTS, 4, in_registers=4),
    "colexpandmax": _by_column(np.maximum, _SUMS, 2),
    "colexpandmin": _by_column(np.minimum, _SUMS, 2),
    "colexpdif": _then_exp(_by_column(_exp_of_difference, _REAL, 2)),
    "rowexpand": Operation(
        "dst column",
        meanings.broadcast,
        costs.row_expansion,
        (_MOVED, limits.row_major),
        (takes.FROM_COLUMN,),
        modes=("scalar",),
        estimated=always,
    ),
    "colexpand": Operation(
        "dst row",
        meanings.broadcast,
        vector(1, costs.row_by_row),
        (_MOVED, limits.row_major),
        (takes.FROM_ROW,),
        estimated=always,
    ),
    # Reductions
    "rowsum": _of_rows(np.sum, one_type(FLOATS + SIGNED, LONGS)),
    "rowmax": _of_rows(np.max, _EXTREMES),
    "rowmin": _of_rows(np.min, _EXTREMES),
    "rowprod": _with(_of_rows(np.prod, one_type(FLOATS + SIGNED)), estimated=always),
    "colsum": _with(_of_columns(np.sum, _SUMS), scratch=WORKS),
    "colmax": _of_columns(np.max, _SUMS),
    "colmin": _of_columns(np.min, _SUMS),
    "colprod": _of_columns(np.prod, _PRODUCTS),
    # Masks
    "cmp": Operation(
        "mask x y",
        meanings.compared,
        vector(2, costs.row_by_row),
        (limits.masked(FLOATS + I32 + I16 + ("uint16",), BF16 + BYTES + ("uint32",) + LONGS), limits.row_major),
        (takes.INTO_MASK, takes.one_of(meanings.COMPARISONS)),
        number="may",
        modes=tuple(meanings.COMPARISONS),
        estimated=always,
    ),
    "select": Operation(
        "dst mask x y",
        of_values(meanings.selected),
        vector(2, costs.selecting),
        (limits.masked(FLOATS + BF16 + SIGNED + UNSIGNED, BYTES + LONGS), limits.row_major),
        (takes.BY_MASK,),
        number="may",
        barrier="midway",
        sheltered=3,
        scratch=WORKS,
        estimated=_in_registers,
    ),
    # Conversions and copies
    "cvt": Operation(
        "dst x",
        meanings.rounded,
        vector(1),
        _CONVERTS,
        (takes.ALIKE, takes.one_of(ROUNDINGS, or_none=True)),
        modes=(*ROUNDINGS, "wraps"),
    ),
    "cast": Operation(
        "dst x",
        meanings.converted,
        vector(1),
        (*_CONVERTS, limits.quant_mode),
        (takes.ALIKE, takes.conversion),
        options=("quant",),
    ),
    "copy": Operation("dst x", meanings.copy, vector(1), (_MOVED, limits.same_layout), estimated=always),
    "nd_to_nz": Operation(
        "dst x",
        meanings.in_strips,
        vector(1, in_registers=0.8),
        (one_type(FLOATS + BF16 + I8 + I32, FP8 + BYTES), limits.into_strips),
        (takes.into_strips,),
    ),
    "transpose": Operation(
        "dst x",
        of_values(lambda x: x.T.copy()),
        costs.in_turn(vector(2), vector(1)),
        (_MOVED, limits.row_major),
        (takes.TRANSPOSES,),
        barrier="midway",
        scratch=WORKS,
        estimated=always,
    ),
    "gather": Operation(
        "dst x indices",
        meanings.gathered,
        vector(3, costs.gathering, over=0),
        (limits.gather_types, limits.row_major),
        (takes.BY_INDICES,),
        barrier="midway",
        sheltered=1,
        scratch=WORKS,
        estimated=always,
    ),
    "pick": Operation(
        "dst x",
        meanings.picked,
        vector(2),
        (limits.one_size, limits.row_major),
        (takes.one_of(PATTERNS), takes.picks),
        modes=tuple(PATTERNS),
        estimated=always,
    ),
    # From nothing
    "fill": _FILL,
    "pad": _with(_FILL, any_address=True, estimated=always),
    "tri": _triangle(np.triu),
    "tril": _triangle(np.tril),
    "ramp": Operation(
        "dst",
        of_shape(lambda m, n, _: np.tile(-np.arange(n), (m, 1))),
        costs.scalar,
        (limits.ramp_type, limits.one_row),
        on_vector="S",
    ),
    "arange": _ARANGE,
    "varange": _with(_ARANGE, cost=costs.in_turn(*[vector(1)] * 8), on_vector="V", barrier="after", scratch=WORKS),
    "fused": Operation("dst", meanings.fused, costs.stated, (), (), options=("function",)),
}
