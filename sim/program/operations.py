"""The table of operations. The language, the checker, the engine, the interpreter and listings all read its rows."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sim.chips import Chip
from sim.numerics.fma import fma
from sim.program import costs, meanings
from sim.program import signatures as takes
from sim.program.costs import vector
from sim.program.instructions import Instruction, Operand
from sim.program.meanings import of_shape, of_values

GLOBAL = "global"


class Route(NamedTuple):
    pipe: str  # empty for the scalar unit
    spaces: tuple[str, ...]  # of the destination, then of each source. `A|B` is either


@dataclass(frozen=True)
class Operation:
    parameters: str  # the destination, then the sources, as the language names them
    meaning: meanings.Meaning
    cost: costs.Cost
    checks: tuple[takes.Check, ...] = (takes.ALIKE, takes.floating)
    on_cube: str | None = None  # the pipe, then the spaces
    on_vector: str | None = "V"  # UB, where no space is named
    number: str = ""  # "may" or "must": whether the last parameter is a number
    options: tuple[str, ...] = ()  # fields of an instruction
    needs: str = ""  # a switch of the chip
    accumulates: Callable[[Instruction], bool] = lambda _: False  # it reads its destination too
    writes_both_halves: bool = False
    barrier: str = ""  # the library has one on V: "after" it, or "midway", once the last source has been read

    @functools.cached_property
    def routes(self) -> Mapping[bool, Route]:
        """By whether the cube runs it."""
        words = {kind: text.split() for kind, text in ((True, self.on_cube), (False, self.on_vector)) if text}
        in_ub = ["UB"] * len(self.parameters.split())
        return {kind: Route(pipe.strip("S"), tuple(spaces or in_ub)) for kind, (pipe, *spaces) in words.items()}


def _elementwise(function: Any, parameters: str, each: float, in_registers: float = 1) -> Operation:
    number = "may" if parameters.endswith(("y", "number")) else ""
    return Operation(parameters, of_values(function), vector(each, in_registers=in_registers), number=number)


def _by_row(function: Any, each: float, in_registers: float = 1) -> Operation:
    cost = vector(each, costs.with_column, in_registers)
    return Operation("dst x column", of_values(function), cost, (takes.WITH_COLUMN, takes.floating), barrier="midway")


def _of_rows(function: Any) -> Operation:
    meaning = of_values(functools.partial(function, axis=1, keepdims=True))
    return Operation("column x", meaning, vector(2, costs.reducing), (takes.REDUCED, takes.floating), barrier="after")


_COPIED = (takes.ALIKE, takes.keeps_type)

OPERATIONS: dict[str, Operation] = {
    "load": Operation("dst src", meanings.copy, costs.load, _COPIED, "MTE2 L1 global", "MTE2 UB global"),
    "store": Operation(
        "dst src",
        meanings.converted,
        costs.store,
        (*_COPIED, takes.from_accumulator, takes.conversion),
        on_cube="FIX global L0C",
        on_vector="MTE3 global UB",
        options=("quant", "relu"),
    ),
    "extract": Operation("dst src", meanings.copy, costs.move, _COPIED, "MTE1 L0A|L0B L1", None),
    "mmad": Operation(
        "dst left right",
        meanings.mmad,
        costs.mmad,
        (takes.PRODUCT, takes.floating),
        on_cube="M L0C L0A L0B",
        on_vector=None,
        options=("init", "final"),
        accumulates=lambda instruction: not instruction.init,
    ),
    "move_split": Operation(
        "dst src",
        meanings.split,
        costs.move,
        (takes.HALVED, takes.from_accumulator),
        on_cube="FIX UB L0C",
        on_vector=None,
        needs="direct_paths",
        writes_both_halves=True,
    ),
    "insert": Operation("dst src", meanings.copy, costs.move, _COPIED, None, "MTE3 L1 UB", needs="direct_paths"),
    "add": _elementwise(np.add, "dst x y", 2),
    "sub": _elementwise(np.subtract, "dst x y", 2),
    "mul": _elementwise(np.multiply, "dst x y", 2),
    "div": _elementwise(np.divide, "dst x y", 4, in_registers=4),  # no figure is published for registers
    "max": _elementwise(np.maximum, "dst x y", 2),
    "adds": _elementwise(np.add, "dst x number", 1),
    "muls": _elementwise(np.multiply, "dst x number", 1),
    "mins": _elementwise(np.minimum, "dst x number", 1),
    "exp": _elementwise(np.exp, "dst x", 2, in_registers=2),
    "rowsub": _by_row(np.subtract, 2),
    "rowmul": _by_row(np.multiply, 2),
    "rowdiv": _by_row(np.divide, 4, in_registers=4),
    "rowfma": Operation(
        "dst x column y",
        of_values(lambda x, column, y: fma(x, np.broadcast_to(column, x.shape), y)),
        vector(2, costs.with_column),
        (takes.WITH_COLUMN, takes.floating, takes.half_or_single),
        needs="has_fma",
    ),
    "rowmax": _of_rows(np.max),
    "rowsum": _of_rows(np.sum),
    "cvt": Operation("dst x", meanings.rounded_away, vector(1)),
    "cast": Operation(
        "dst x", meanings.converted, vector(1), (takes.ALIKE, takes.from_floating, takes.conversion), options=("quant",)
    ),
    "nd_to_nz": Operation(
        "dst x", meanings.in_strips, vector(1, in_registers=0.8), (takes.INTO_STRIPS, takes.to_nz, takes.floating)
    ),
    "fill": Operation("dst number", of_shape(lambda m, n, value: np.full((m, n), value)), vector(1), number="must"),
    "tri": Operation(
        "dst diagonal",
        of_shape(lambda m, n, diagonal: np.triu(np.ones((m, n), np.float32), int(diagonal))),
        vector(1, costs.two_fills_a_row),
        number="must",
        barrier="after",
    ),
    "ramp": Operation("dst", of_shape(lambda m, n, _: np.tile(-np.arange(n), (m, 1))), costs.scalar, (), None, "S"),
    "fused": Operation("dst", meanings.fused, costs.stated, (), options=("function",)),
}


def pipe_of(op: str, on_cube: bool) -> str:
    route = OPERATIONS[op].routes.get(on_cube)
    return route.pipe if route else ""


def cycles(instruction: Instruction, chip: Chip) -> float:
    """The time of an instruction that does work, when nothing competes for bandwidth."""
    return OPERATIONS[instruction.op].cost(instruction, chip)


def reads(instruction: Instruction) -> tuple[Operand, ...]:
    return instruction.operands if OPERATIONS[instruction.op].accumulates(instruction) else instruction.sources


def footprint(instruction: Instruction) -> Iterator[tuple[Operand, bool, int]]:
    """Each operand, whether it is written, and 1 if it is in the second vector core's UB. Reads come first."""
    yield from ((source, False, 0) for source in reads(instruction))
    for result in instruction.writes:
        yield from ((result, True, half) for half in range(1 + OPERATIONS[instruction.op].writes_both_halves))
