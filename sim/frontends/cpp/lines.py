"""The distinct lines of a recording, and the instructions that they are."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.diagnostics import cannot_follow
from sim.frontends.cpp.sites import Sites
from sim.numerics.quant import mode_for
from sim.program import instructions as make
from sim.program.instructions import BIAS_TABLE, EVERY, ON_CHIP, PAIR, SCALE_TABLE, UNFLAGGED, Instruction, Operand
from sim.program.operations import OPERATIONS, pipe_of
from sim.program.program import Ints
from sim.program.sites import Site, spell_site
from sim.program.validity import faults
from sim.support.errors import InputError

# These mirror record.h and runtime.cpp.
_SPACES = ("", "", *ON_CHIP, BIAS_TABLE, SCALE_TABLE)
_TYPES = (
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    *(f"{u}int{n}" for n in (8, 16, 32, 64) for u in ("", "u")),
)
_LAYOUTS = ("ND", "DN", "NZ", "ZN", "ZZ", "NN")
_PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "ALL", "FIX")
_FLAG_MODES = ((EVERY,), (PAIR,), ())
_NUMBER, _INIT, _FINAL, _RELU, _ADDS, _UNIT_FLAG = (1 << bit for bit in range(6))
DISTINCT = np.dtype(
    [
        *((name, np.int64) for name in ("key", "form", "first_frame", "frames", "options")),
        *(("integers", np.int64, 6), ("number", np.float64), ("places", np.int64, (5, 8))),
        *(("op", "S32"), ("words", "S96")),
    ]
)

BIND, FIFO, ENTRY = "bind", "fifo", "entry"  # these tell of buffers and tiles, and are no instructions
FLAGS = ("xset", "xwait")
_NO_WORK = frozenset((BIND, FIFO, ENTRY, "set", "wait", "barrier", *FLAGS))


class Entry(NamedTuple):
    """A place where a core turns to an entry of one of the library's FIFOs."""

    protocol: str
    from_cube: bool
    flag: int
    credit_flag: int
    space: str  # empty if the protocol only signals
    address: int
    slot_bytes: int
    slots: int
    produces: bool


class Line(NamedTuple):
    """Each step adds its offset to the first operand in global memory, or else to the first."""

    op: str
    on_cube: bool
    site: Site
    depths: tuple[int, ...]  # of the site's frames on the stack
    operands: tuple[Operand, ...]
    scratch: Operand | None
    words: tuple[str, ...]
    options: int
    integers: tuple[int, ...]
    number: float

    @property
    def works(self) -> bool:
        return self.op not in _NO_WORK

    @property
    def place(self) -> str:
        return spell_site(self.site) or "the call"

    @property
    def in_memory(self) -> Operand | None:
        """Its first operand in global memory."""
        return next((operand for operand in self.operands if operand.is_global), None)

    @property
    def writes_memory(self) -> bool:
        return self.works and self.op != "scalar_read" and self.operands[0].is_global

    @property
    def adds(self) -> bool:
        return bool(self.options & _ADDS)

    @property
    def has_unit_flag(self) -> bool:
        return bool(self.options & _UNIT_FLAG)

    @property
    def is_guessed(self) -> bool:
        """Whether it reads a value that only a board would have."""
        return self.op == "scalar_read" and bool(self.integers[0])

    @property
    def flag_modes(self) -> tuple[str, ...] | None:
        """None if it is no cross-core flag."""
        return _FLAG_MODES[self.integers[1]] if self.op in FLAGS else None

    def entry(self, space: str, address: int) -> Entry:
        from_cube, flag, credit, slot_bytes, slots, produces = self.integers
        return Entry(
            "".join(self.words), bool(from_cube), flag, credit, space, address, slot_bytes, slots, bool(produces)
        )


class Lines:
    """Numbers the lines of all runs of one build."""

    def __init__(self, build: Build) -> None:
        self.all: list[Line] = []
        self.sites = {on_cube: Sites(build, on_cube) for on_cube in build.programs}
        self.lock = threading.Lock()
        self._spaces = (*_SPACES, *build.buffers)
        self._numbers: dict[tuple[bool, int], int] = {}

    def numbers(self, records: NDArray[np.void], frames: Ints, on_cube: bool) -> Ints:
        keys, sites = [(on_cube, key) for key in records["key"].tolist()], self.sites[on_cube]
        with self.lock:
            sites.learn(np.unique(frames).tolist())
            new = records[[key not in self._numbers for key in keys]]
            columns = (new[name].tolist() for name in DISTINCT.names or ())
            for key, _, first, count, options, integers, number, places, op, words in zip(*columns, strict=True):
                stack = sites.stack(frames[first : first + count].tolist())
                *operands, scratch = (self._operand(place) if place[0] else None for place in places)
                given, modes = tuple(filter(None, operands)), tuple(words.decode().split())
                self._numbers[on_cube, key] = len(self.all)
                self.all.append(
                    Line(op.decode(), on_cube, *stack, given, scratch, modes, options, tuple(integers), number)
                )
            return np.array([self._numbers[key] for key in keys], np.int64)

    def _operand(self, place: list[int]) -> Operand:
        space, kind, layout, address, rows, cols, pitch, strip = place
        dtype = _TYPES[kind] if kind < len(_TYPES) else ""
        return Operand(self._spaces[space], address, rows, cols, dtype, pitch, _LAYOUTS[layout], strip=strip)


def lowered(line: Line, unit_flag: bool, is_a5: bool) -> Instruction:
    """Raises InputError for one that has no meaning."""
    if line.works and not all(operand.dtype for operand in line.operands):
        raise cannot_follow(line.place, f"{line.op} on this type of element: the types are {', '.join(_TYPES)}")
    try:
        instruction = _work(line, unit_flag) if line.works else _signal(line)
        for fault in faults(instruction, line.on_cube, is_a5, any_pipe=True):
            raise InputError(fault)
    except InputError as error:
        raise InputError(f"{line.place}: {error}") from None
    return instruction


def _signal(line: Line) -> Instruction:
    pipe, other, number, cores = line.integers[:4]
    if line.op == "barrier":
        return make.barrier(_PIPES[pipe])
    if (modes := line.flag_modes) is None:
        return (make.set_event if line.op == "set" else make.wait_event)(_PIPES[pipe], _PIPES[other], number)
    flag = (make.set_flag if line.op == "xset" else make.wait_flag)(_PIPES[pipe], number, " ".join(line.words), modes)
    return flag._replace(scalar=float(cores)) if cores and modes == (EVERY,) else flag


def _work(line: Line, unit_flag: bool) -> Instruction:
    (dst, *sources), options, modes = line.operands, line.options, line.words
    number = line.number if options & _NUMBER else None
    more: dict[str, Any] = {}
    if from_accumulator := bool(sources) and sources[0].space == "L0C":
        more["quant"] = mode_for(sources[0].dtype, dst.dtype, scaled=number is not None, per_column=len(sources) > 1)
    if unit_flag and not line.has_unit_flag and (from_accumulator or line.op == "mmad"):
        modes += (UNFLAGGED,)
    return Instruction(
        line.op,
        pipe_of(line.op, line.on_cube),
        dst,
        tuple(sources),
        number,
        init=bool(options & _INIT),
        final=bool(options & _FINAL),
        relu=bool(options & _RELU),
        adds=line.adds,
        scratch=line.scratch if OPERATIONS[line.op].scratch else None,
        modes=modes,
        **more,
    )
