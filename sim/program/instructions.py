"""The instruction set that every kernel's program is written in."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from sim.program.formulas import Terms

CORES = ("cube", "vec0", "vec1")
CUBE_PIPES = ("MTE2", "MTE1", "M", "FIX")
VECTOR_PIPES = ("MTE2", "V", "MTE3")
PIPES_OF_CORE = (CUBE_PIPES, VECTOR_PIPES, VECTOR_PIPES)
LANES = tuple((core, pipe) for core, pipes in enumerate(PIPES_OF_CORE) for pipe in pipes)
LANE_NAMES = tuple(f"{CORES[core]}.{pipe}" for core, pipe in LANES)

SCALAR_UNIT = "S"  # as the target of an event

ON_CHIP = ("L1", "L0A", "L0B", "L0C", "UB")
ELEMENT_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1, "uint8": 1, "float8_e4m3fn": 1}
LAYOUTS = ("ND", "DN", "NZ", "ZN")
STRIP = 16  # columns of one NZ strip, and the cube's granule
ALIGNMENT = 32  # bytes: of an on-chip operand's start, and of its rows
EVENT_IDS, FLAG_IDS = range(8), range(11)  # for each pair of pipes; those flags that the library never uses
FLAG_LIMIT = 15  # the most that a cross-core flag can count
SECOND_VECTOR = 16  # added to a point-to-point flag's id to address vec1


class Operand(NamedTuple):
    """A matrix in memory.

    ND is row-major with `pitch` elements a row. NZ is strips of 16 columns with `pitch` rows a strip.
    DN and ZN hold the transpose in those two ways.
    """

    space: str  # one of ON_CHIP, or the name of a global buffer
    address: int
    rows: int
    cols: int
    dtype: str
    pitch: int
    layout: str = "ND"
    buffer: str = ""  # the region that it belongs to
    shift: Terms = ()  # what each call adds to the address

    @property
    def is_global(self) -> bool:
        return self.space not in ON_CHIP

    @property
    def nbytes(self) -> int:
        return self.rows * self.cols * ELEMENT_BYTES[self.dtype]

    @property
    def stored_shape(self) -> tuple[int, int]:
        return (self.cols, self.rows) if self.layout in ("DN", "ZN") else (self.rows, self.cols)

    @property
    def runs(self) -> tuple[int, int, int]:
        """The bytes that it covers, as equal runs: their length, their number, and the stride between them."""
        (rows, cols), size = self.stored_shape, ELEMENT_BYTES[self.dtype]
        if self.layout in ("ND", "DN"):
            length, count, stride = cols * size, rows, self.pitch * size
        else:
            length, count, stride = rows * STRIP * size, -(-cols // STRIP), self.pitch * STRIP * size
        return (length * count, 1, 0) if length == stride or count == 1 else (length, count, stride)


class VectorFunction(NamedTuple):
    """Several steps of arithmetic that run as one instruction."""

    name: str
    cycles: float
    meaning: Callable[..., Any] | None  # on NumPy arrays. A listing does not hold it


class Instruction(NamedTuple):
    """One line of a listing. An empty `pipe` means the scalar unit."""

    op: str
    pipe: str
    dst: Operand | None = None
    sources: tuple[Operand, ...] = ()
    scalar: float | None = None
    event: tuple[str, str] = ("", "")  # set, wait: the pipe that raises it and the pipe that takes it
    flag: int = 0  # the id of an event or a cross-core flag
    init: bool = False  # mmad: overwrite the accumulator
    final: bool = False  # mmad: the result is complete
    quant: str = "NoQuant"  # store from L0C: Fixpipe's mode, with `scalar` as its scale
    relu: bool = False
    adds: bool = False  # store: an atomic add
    shift: Terms = ()  # what each call adds to `scalar`
    probes: tuple[tuple[str, Operand], ...] = ()  # values that an observer may read just before it runs
    function: VectorFunction | None = None  # of the operation "fused"
    results: tuple[Operand, ...] = ()  # what that writes besides `dst`
    scratch: Operand | None = None  # a tile that the caller gives the library to overwrite
    library: str = ""  # xset, xwait: the library's call that issues it, if it is not the kernel's own

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.sources if self.dst is None else (self.dst, *self.results, *self.sources)

    @property
    def named(self) -> tuple[Operand, ...]:
        """With its scratch tile."""
        return self.operands if self.scratch is None else (*self.operands, self.scratch)

    @property
    def writes(self) -> tuple[Operand, ...]:
        return () if self.dst is None else (self.dst, *self.results)

    @property
    def transfer(self) -> tuple[Operand, bool] | None:
        """What a pipe moves between global memory and the chip, and whether it stores it."""
        if self.dst is None or not (self.pipe and self.sources):
            return None
        return (
            (self.dst, True) if self.dst.is_global else (self.sources[0], False) if self.sources[0].is_global else None
        )


def pipes_of(on_cube: bool) -> tuple[str, ...]:
    return CUBE_PIPES if on_cube else VECTOR_PIPES


def padded(size: int, granule: int = STRIP) -> int:
    return -(-size // granule) * granule


@functools.cache
def set_event(source: str, target: str, event_id: int = 0) -> Instruction:
    return Instruction("set", source, event=(source, target), flag=event_id)


@functools.cache
def wait_event(source: str, target: str, event_id: int = 0) -> Instruction:
    return Instruction("wait", "" if target == SCALAR_UNIT else target, event=(source, target), flag=event_id)


@functools.cache
def barrier(pipe: str) -> Instruction:
    return Instruction("barrier", pipe)


@functools.cache
def set_flag(pipe: str, flag: int, library: str = "") -> Instruction:
    return Instruction("xset", pipe, flag=flag, library=library)


@functools.cache
def wait_flag(pipe: str, flag: int, library: str = "") -> Instruction:
    return Instruction("xwait", pipe, flag=flag, library=library)
