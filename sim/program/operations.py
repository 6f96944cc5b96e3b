"""The table of operations. The language, the checker, the engine, the interpreter and listings all read its rows."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sim.chips import Chip
from sim.numerics.fma import fma
from sim.program import costs, limits, meanings
from sim.program import signatures as takes
from sim.program.costs import vector
from sim.program.instructions import Instruction, Operand
from sim.program.limits import BF16, BYTES, FLOATS, FP8, I8, I32, Limit, needs, one_type
from sim.program.meanings import of_shape, of_values

GLOBAL = "global"
SPREADS, REDUCES = "spreads", "reduces"


class Route(NamedTuple):
    pipe: str  # empty for the scalar unit
    spaces: tuple[str, ...]  # of the destination, then of each source. `A|B` is either


@dataclass(frozen=True)
class Operation:
    parameters: str  # the destination, then the sources, as the language names them
    meaning: meanings.Meaning
    cost: costs.Cost
    limits: tuple[Limit, ...]  # besides `limits.of_operand`
    checks: tuple[takes.Check, ...] = (takes.ALIKE,)  # what fails one is a slip
    on_cube: str | None = None  # the pipe, then the spaces
    on_vector: str | None = "V"  # UB, where no space is named
    number: str = ""  # "may" or "must": whether the last parameter is a number
    options: tuple[str, ...] = ()  # fields of an instruction
    accumulates: Callable[[Instruction], bool] = lambda _: False  # it reads its destination too
    writes_both_halves: bool = False
    barrier: str = ""  # the library has one on V: "after" it, or "midway", once the last source has been read
    scratch: str = ""  # what the library does in a scratch tile: it SPREADS the column there, or REDUCES there

    @functools.cached_property
    def routes(self) -> Mapping[bool, Route]:
        """By whether the cube runs it."""
        words = {kind: text.split() for kind, text in ((True, self.on_cube), (False, self.on_vector)) if text}
        in_ub = ["UB"] * len(self.parameters.split())
        return {kind: Route(pipe.strip("S"), tuple(spaces or in_ub)) for kind, (pipe, *spaces) in words.items()}


def _elementwise(function: Any, parameters: str, types: Limit, each: float, in_registers: float = 1) -> Operation:
    number, cost = "may" * parameters.endswith(("y", "number")), vector(each, in_registers=in_registers)
    return Operation(parameters, of_values(function), cost, (types, limits.row_major), number=number)


def _by_row(function: Any, types: Limit, each: float, in_registers: float = 1) -> Operation:
    cost, own = vector(each, costs.with_column, in_registers), (types, limits.row_major, limits.dense_column)
    return Operation(
        "dst x column", of_values(function), cost, own, (takes.WITH_COLUMN,), barrier="midway", scratch=SPREADS
    )


def _of_rows(function: Any, types: Limit) -> Operation:
    meaning, cost = of_values(functools.partial(function, axis=1, keepdims=True)), vector(2, costs.reducing)
    own = types, limits.row_major
    return Operation("column x", meaning, cost, own, (takes.REDUCED,), barrier="after", scratch=REDUCES)


_SUMS, _PRODUCTS = one_type(FLOATS + I32, BF16 + BYTES), one_type(FLOATS + I32, BF16)
_CONVERTS = (limits.converts, limits.same_layout)

OPERATIONS: dict[str, Operation] = {
    "load": Operation(
        "dst src",
        meanings.copy,
        costs.load,
        (limits.copies, limits.load_layouts, limits.load_rows),
        on_cube="MTE2 L1 global",
        on_vector="MTE2 UB global",
    ),
    "store": Operation(
        "dst src",
        meanings.converted,
        costs.store,
        (limits.copies, limits.store_layouts, limits.store_size, limits.quant_mode),
        (takes.ALIKE, takes.conversion),
        on_cube="FIX global L0C",
        on_vector="MTE3 global UB",
        options=("quant", "relu"),
    ),
    "extract": Operation(
        "dst src",
        meanings.copy,
        costs.move,
        (one_type(FLOATS + BF16 + I8, FP8), limits.from_strips),
        on_cube="MTE1 L0A|L0B L1",
        on_vector=None,
    ),
    "mmad": Operation(
        "dst left right",
        meanings.mmad,
        costs.mmad,
        (limits.mmad_types, limits.into_accumulator, limits.mmad_sides),
        (takes.PRODUCT,),
        on_cube="M L0C L0A L0B",
        on_vector=None,
        options=("init", "final"),
        accumulates=lambda instruction: not instruction.init,
    ),
    "move_split": Operation(
        "dst src",
        meanings.split,
        costs.move,
        (needs("direct_paths"), limits.from_accumulator, limits.unscaled),
        (takes.HALVED,),
        on_cube="FIX UB L0C",
        on_vector=None,
        writes_both_halves=True,
    ),
    "insert": Operation(
        "dst src",
        meanings.copy,
        costs.move,
        (needs("direct_paths"), one_type(FLOATS + BF16 + FP8 + I8 + I32), limits.same_layout, limits.insert_rows),
        on_vector="MTE3 L1 UB",
    ),
    "add": _elementwise(np.add, "dst x y", _SUMS, 2),
    "sub": _elementwise(np.subtract, "dst x y", _SUMS, 2),
    "mul": _elementwise(np.multiply, "dst x y", _PRODUCTS, 2),
    "div": _elementwise(np.divide, "dst x y", one_type(FLOATS, I32), 4, 4),  # no figure is published for registers
    "max": _elementwise(np.maximum, "dst x y", _SUMS, 2),
    "adds": _elementwise(np.add, "dst x number", _SUMS, 1),
    "muls": _elementwise(np.multiply, "dst x number", _PRODUCTS, 1),
    "mins": _elementwise(np.minimum, "dst x number", _SUMS, 1),
    "exp": _elementwise(np.exp, "dst x", one_type(FLOATS), 2, in_registers=2),
    "rowsub": _by_row(np.subtract, _SUMS, 2),
    "rowmul": _by_row(np.multiply, _SUMS, 2),
    "rowdiv": _by_row(np.divide, one_type(FLOATS, BF16 + BYTES + I32), 4, in_registers=4),
    "rowfma": Operation(
        "dst x column y",
        of_values(lambda x, column, y: fma(x, np.broadcast_to(column, x.shape), y)),
        vector(2, costs.with_column),
        (needs("has_fma"), one_type(FLOATS), limits.row_major, limits.dense_column),
        (takes.WITH_COLUMN,),
    ),
    "rowmax": _of_rows(np.max, one_type(FLOATS + I32, BYTES)),
    "rowsum": _of_rows(np.sum, one_type(FLOATS + I32)),
    "cvt": Operation("dst x", meanings.rounded_away, vector(1), _CONVERTS),
    "cast": Operation(
        "dst x",
        meanings.converted,
        vector(1),
        (*_CONVERTS, limits.quant_mode),
        (takes.ALIKE, takes.conversion),
        options=("quant",),
    ),
    "nd_to_nz": Operation(
        "dst x",
        meanings.in_strips,
        vector(1, in_registers=0.8),
        (one_type(FLOATS + BF16 + I8 + I32, FP8 + BYTES), limits.into_strips),
        (takes.INTO_STRIPS,),
    ),
    "fill": Operation(
        "dst number",
        of_shape(lambda m, n, value: np.full((m, n), value)),
        vector(1),
        (one_type(FLOATS + BF16 + BYTES + I32), limits.fill_layout),
        number="must",
    ),
    "tri": Operation(
        "dst diagonal",
        of_shape(lambda m, n, diagonal: np.triu(np.ones((m, n), np.float32), int(diagonal))),
        vector(1, costs.two_fills_a_row),
        (_SUMS, limits.row_major),
        number="must",
        barrier="after",
    ),
    "ramp": Operation(
        "dst",
        of_shape(lambda m, n, _: np.tile(-np.arange(n), (m, 1))),
        costs.scalar,
        (limits.ramp_type, limits.one_row),
        on_vector="S",
    ),
    "fused": Operation("dst", meanings.fused, costs.stated, (), (), options=("function",)),
}
_LIMITS = {op: row.limits for op, row in OPERATIONS.items()}
_LIMITS |= {"set": (limits.event_id,), "wait": (limits.event_id,), "barrier": (limits.vector_barrier,)}


def pipe_of(op: str, on_cube: bool) -> str:
    route = OPERATIONS[op].routes.get(on_cube)
    return route.pipe if route else ""


def cycles(instruction: Instruction, chip: Chip) -> float:
    """The time of an instruction that does work, when nothing competes for bandwidth."""
    return OPERATIONS[instruction.op].cost(instruction, chip)


def reads(instruction: Instruction) -> tuple[Operand, ...]:
    return instruction.operands if OPERATIONS[instruction.op].accumulates(instruction) else instruction.sources


def broken_limit(instruction: Instruction, chip: Chip) -> tuple[str, str] | None:
    """The first, as its rule and its reason."""
    for rule, reason in _LIMITS.get(instruction.op, ()):
        if why := reason(instruction, chip):
            return rule, why
    for operand in instruction.named if instruction.dst else ():
        if broken := limits.of_operand(operand):
            return broken
    return None


def footprint(instruction: Instruction) -> list[tuple[Operand, bool, int]]:
    """Each operand, whether it is written, and 1 if it is in the second vector core's UB. Reads come first."""
    found = [(source, False, 0) for source in reads(instruction)]
    for result in instruction.writes:
        found += [(result, True, 0), (result, True, 1)][: 1 + OPERATIONS[instruction.op].writes_both_halves]
    return found
