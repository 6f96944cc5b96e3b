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

SCALAR_UNIT = "S"  # as an end of an event

ON_CHIP = ("L1", "L0A", "L0B", "L0C", "UB")
BIAS_TABLE, SCALE_TABLE = "BiasTable", "ScaleTable"  # the cube's rows of biases for mmad, and of scales for Fixpipe
TABLES = {BIAS_TABLE: 4096, SCALE_TABLE: 4096}  # the most bytes that any chip gives each
LOCAL_SPACES = frozenset((*ON_CHIP, *TABLES))
ELEMENT_BYTES = {
    **{"float32": 4, "float16": 2, "bfloat16": 2, "float8_e4m3fn": 1},
    **{f"{sign}int{8 * size}": size for size in (1, 2, 4, 8) for sign in ("", "u")},
}
PLAIN, IN_STRIPS, IN_BANDS = ("ND", "DN"), ("NZ", "ZN"), ("ZZ", "NN")  # each layout, then its transpose
LAYOUTS = PLAIN + IN_STRIPS  # of a Python kernel's buffers
EVERY_LAYOUT, TRANSPOSED = LAYOUTS + IN_BANDS, ("DN", "ZN", "NN")
STRIP = 16  # columns of one NZ strip, and the cube's granule
ALIGNMENT = 32  # bytes: of an on-chip operand's start, and of its rows
EVENT_IDS, FLAG_IDS = range(8), range(11)  # for each pair of pipes; those flags that the library never uses
FLAG_LIMIT = 15  # the most that a cross-core flag can count
SECOND_VECTOR = 16  # added to a point-to-point flag's id to address vec1
PAIR, EVERY = "pair", "every"  # a flag's modes: it joins a group's two vector cores, or all cores of one kind

# Modes of work
REVERSED = "reversed"  # the last source is the left operand
UNFLAGGED, KEEPS = "unflagged", "keeps"  # it ignores the unit flag; it reads L0C and does not free it
PATTERNS = {  # which of each row's elements `pick` takes
    **{"p0101": slice(0, None, 2), "p1010": slice(1, None, 2), "p1111": slice(None)},
    **{f"p{1 << first:04b}": slice(first, None, 4) for first in range(4)},
}
SCALAR_READ = "scalar_read"  # the one operation that only reads its `dst`


class Operand(NamedTuple):
    """A matrix in memory.

    ND is row-major with `pitch` elements a row. NZ is strips of `strip` columns with `pitch` rows a strip.
    ZZ is bands of 16 rows and `pitch` columns, each cut into such strips. DN, ZN and NN hold the transposes.
    """

    space: str  # one of LOCAL_SPACES, or the name of a global buffer
    address: int
    rows: int
    cols: int
    dtype: str
    pitch: int
    layout: str = "ND"
    buffer: str = ""  # the region that it belongs to
    shift: Terms = ()  # what each call adds to the address
    strip: int = STRIP

    @property
    def is_global(self) -> bool:
        return self.space not in LOCAL_SPACES

    @property
    def nbytes(self) -> int:
        return self.rows * self.cols * ELEMENT_BYTES[self.dtype]

    @property
    def stored_shape(self) -> tuple[int, int]:
        return (self.cols, self.rows) if self.layout in TRANSPOSED else (self.rows, self.cols)

    @property
    def runs(self) -> tuple[int, int, int]:
        """The bytes that it covers, as equal runs: their length, their number, and the stride between them."""
        (rows, cols), size = self.stored_shape, ELEMENT_BYTES[self.dtype]
        if self.layout in PLAIN:
            length, count, stride = cols * size, rows, self.pitch * size
        elif self.layout in IN_STRIPS:
            length, count, stride = rows * self.strip * size, -(-cols // self.strip), self.pitch * self.strip * size
        else:
            length, count, stride = (
                padded(cols, self.strip) * STRIP * size,
                -(-rows // STRIP),
                self.pitch * STRIP * size,
            )
        return (length * count, 1, 0) if length == stride or count == 1 else (length, count, stride)

    @property
    def extent(self) -> int:
        """The bytes from its first to its last."""
        length, count, stride = self.runs
        return (count - 1) * stride + length

    @property
    def axes(self) -> tuple[tuple[int, int, int, int], tuple[int, int, int, int]]:
        """As stored: how many bands, rows in one, strips and columns in one it covers, and the elements to the next."""
        (rows, cols), strip, pitch = self.stored_shape, self.strip, self.pitch
        if self.layout in PLAIN:
            return (1, rows, 1, cols), (0, pitch, 0, 1)
        if self.layout in IN_STRIPS:
            return (1, rows, -(-cols // strip), strip), (0, strip, pitch * strip, 1)
        return (-(-rows // STRIP), STRIP, -(-cols // strip), strip), (pitch * STRIP, strip, STRIP * strip, 1)

    def window(self, row: int, col: int, rows: int, cols: int) -> "Operand":
        """The part from (row, col) on. In a layout of strips or bands, it starts where one of them does."""
        down, across = (col, row) if self.layout in TRANSPOSED else (row, col)
        band, next_row, strip, _ = self.axes[1]
        offset = down // STRIP * band + down % STRIP * next_row if band else down * next_row
        offset += across // self.strip * strip + across % self.strip if strip else across
        return self._replace(address=self.address + offset * ELEMENT_BYTES[self.dtype], rows=rows, cols=cols)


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
    modes: tuple[str, ...] = ()  # words that vary what it does: some of its row's `modes`, or PAIR or EVERY for a flag

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.sources if self.dst is None else (self.dst, *self.results, *self.sources)

    @property
    def named(self) -> tuple[Operand, ...]:
        """With its scratch tile."""
        return self.operands if self.scratch is None else (*self.operands, self.scratch)

    @property
    def writes(self) -> tuple[Operand, ...]:
        return () if self.dst is None or self.op == SCALAR_READ else (self.dst, *self.results)

    @property
    def is_in_place(self) -> bool:
        """Whether its destination starts where its first source does."""
        dst, source = self.operands[:2]
        return (dst.space, dst.address, dst.shift) == (source.space, source.address, source.shift)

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


def _pipe(name: str) -> str:
    return "" if name == SCALAR_UNIT else name


@functools.cache
def set_event(source: str, target: str, event_id: int = 0) -> Instruction:
    return Instruction("set", _pipe(source), event=(source, target), flag=event_id)


@functools.cache
def wait_event(source: str, target: str, event_id: int = 0) -> Instruction:
    return Instruction("wait", _pipe(target), event=(source, target), flag=event_id)


@functools.cache
def barrier(pipe: str) -> Instruction:
    return Instruction("barrier", pipe)


@functools.cache
def set_flag(pipe: str, flag: int, library: str = "", modes: tuple[str, ...] = ()) -> Instruction:
    return Instruction("xset", _pipe(pipe), flag=flag, library=library, modes=modes)


@functools.cache
def wait_flag(pipe: str, flag: int, library: str = "", modes: tuple[str, ...] = ()) -> Instruction:
    return Instruction("xwait", _pipe(pipe), flag=flag, library=library, modes=modes)
