"""The instructions that a kernel can issue."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sim.checker.validity import pipe_of
from sim.errors import InputError
from sim.lang.guard import guarding
from sim.lang.memory import Matrix, Turn, operands
from sim.lang.signals import Event, Events, Flag, Flags, Ring
from sim.lang.symbols import Symbol
from sim.program import instructions as make
from sim.program.instructions import SECOND_VECTOR, Instruction, VectorFunction

if TYPE_CHECKING:
    from sim.lang.recorder import Recorder

Meaning = Callable[..., Any]
_NEEDS = {"move_split": "direct_paths", "insert": "direct_paths", "rowfma": "has_fma"}  # of the chip


def vector_function(cycles: float) -> Callable[[Meaning], VectorFunction]:
    """Declares a fused function for `Core.apply`. It takes fp32 arrays, and returns an array for each result."""
    if callable(cycles):
        raise InputError("a vector function needs its cost, as in @vector_function(cycles=500)")
    if not 0 < cycles < 1e9:
        raise InputError(f"a vector function takes a positive number of cycles, not {cycles}")

    def declare(meaning: Meaning) -> VectorFunction:
        guarded_meaning = guarding(meaning.__code__.co_filename, timed=False)(meaning)
        return VectorFunction(meaning.__name__, float(cycles), guarded_meaning)

    return declare


def _unary(op: str, doc: str) -> Callable[["Core", Matrix, Matrix], None]:
    def method(self: "Core", dst: Matrix, x: Matrix) -> None:
        self._work(op, (dst, x))

    method.__doc__ = doc
    return method


def _binary(op: str, doc: str) -> Callable[["Core", Matrix, Matrix, Matrix | float], None]:
    def method(self: "Core", dst: Matrix, x: Matrix, y: Matrix | float) -> None:
        if isinstance(y, Matrix):
            self._work(op, (dst, x, y))
        else:
            self._work(op, (dst, x), **_number(y))

    method.__doc__ = doc
    return method


def _number(value: Any) -> dict[str, Any]:
    return {"scalar": value.constant, "shift": value.varying} if type(value) is Symbol else {"scalar": float(value)}


class Core:
    """One core of one block. Each method issues instructions, and a destination always comes first."""

    def __init__(self, recorder: "Recorder", on_cube: bool) -> None:
        self._recorder, self._on_cube, self._issue = recorder, on_cube, recorder.issue
        self._names = recorder.names

    @property
    def block(self) -> int:
        """This block's entry in the kernel's `blocks`."""
        return self._recorder.variable("_b")

    @property
    def half(self) -> int:
        """0 on the first vector core, 1 on the second."""
        if self._on_cube:
            raise InputError("only a vector core has a half")
        return self._recorder.variable("_h")

    def items(self) -> Iterator[Any]:
        """This block's items. To prove or replay a long list, only some of them are yielded."""
        return self._recorder.items()

    def turn(self, turn: Turn) -> int:
        """The next slot of some buffers, or the next value of a turn. Each core starts afresh with each block."""
        names, weight, count = self._names, turn.weight, turn.count
        drawn: int = names["_s"] // weight % count
        if names["_busy"]:
            self._recorder.note_turn(turn, drawn)
        names["_s"] += weight if drawn + 1 < count else -drawn * weight
        return (drawn + turn.first) % count

    def restart(self, *turns: Turn) -> None:
        """Make these turns give their first value next."""
        for turn in turns:
            self.turn(turn)
            self._names["_s"] -= self._names["_s"] // turn.weight % turn.count * turn.weight

    def set(self, *signals: Event | Flag) -> None:
        """Raise events or flags, each once its pipe has finished what precedes."""
        for signal in signals:
            if type(signal) is Event:
                self._issue(make.set_event(*signal))
            else:
                self._flag(signal, make.set_flag, "set_on")

    def wait(self, *signals: Event | Flag) -> None:
        for signal in signals:
            if type(signal) is Event:
                self._issue(make.wait_event(*signal))
            else:
                self._flag(signal, make.wait_flag, "waited_on")

    def sync(self, source: str, target: str, id: int = 0) -> None:
        """Hold the target pipe, or the scalar unit "S", until the source pipe has finished what precedes."""
        self._issue(make.set_event(source, target, id := int(id)))
        self._issue(make.wait_event(source, target, id))

    def barrier(self, pipe: str = "ALL") -> None:
        self._issue(make.barrier(pipe))

    def reserve(self, ring: Ring, tile: int) -> None:
        """The producer, before it first writes a tile: wait for a credit if one is due."""
        if ring.credit and ring.needs_credit(tile):
            self.wait(ring.credit)

    def release(self, ring: Ring, tile: int) -> None:
        """The consumer, after it last reads a tile: send a credit if one is due."""
        if ring.credit and ring.gives_credit(tile):
            self.set(ring.credit)

    def drain(self, ring: Ring, tiles: int) -> None:
        """The producer, at its exit: take the credits that so many tiles leave."""
        if ring.credit:
            self.wait(*[ring.credit] * ring.credits_left(tiles))

    def load(self, dst: Matrix, source: Matrix) -> None:
        """From global memory to L1 or UB."""
        self._work("load", (dst, source))

    def store(
        self, dst: Matrix, source: Matrix, quant: str = "NoQuant", scale: Matrix | float | None = None,
        relu: bool = False,
    ) -> None:  # fmt: skip
        """To global memory, from UB or from L0C. From L0C, Fixpipe can convert, with a scale or a row of scales."""
        scales = [scale] if isinstance(scale, Matrix) else []
        number = {} if scales or scale is None else _number(scale)
        self._work("store", (dst, source, *scales), quant=quant, relu=bool(relu), **number)

    def mmad(self, dst: Matrix, left: Matrix, right: Matrix, init: bool = True, final: bool = True) -> None:
        """L0C = L0A × L0B, or with `init` off L0C += L0A × L0B. Under the unit flag, a store follows a `final` one."""
        self._work("mmad", (dst, left, right), init=bool(init), final=bool(final))

    extract = _unary("extract", "From L1 to L0A or L0B.")
    move_split = _unary("move_split", "From L0C: the upper rows to vec0's UB, the lower ones to vec1's.")
    insert = _unary("insert", "From UB to L1.")
    nd_to_nz = _unary("nd_to_nz", "Copy into strips.")
    exp = _unary("exp", "e to the power of each element.")
    cvt = _unary("cvt", "Convert, with ties away from zero.")
    rowmax = _unary("rowmax", "A column of each row's maximum.")
    rowsum = _unary("rowsum", "A column of each row's sum.")
    add, sub, mul, div, max = (
        _binary(op, "Element by element. The last operand may be one row, or a number.")
        for op in ("add", "sub", "mul", "div", "max")
    )
    adds, muls, mins = (_binary(op, "With a number.") for op in ("adds", "muls", "mins"))
    rowsub, rowmul, rowdiv = (_binary(op, "With a column.") for op in ("rowsub", "rowmul", "rowdiv"))

    def cast(self, dst: Matrix, x: Matrix, quant: str = "NoQuant") -> None:
        """Convert, with ties to even, or rounding and saturating as a mode of Fixpipe does."""
        self._work("cast", (dst, x), quant=quant)

    def rowfma(self, dst: Matrix, x: Matrix, column: Matrix, y: Matrix) -> None:
        """x × column + y, rounded once."""
        self._work("rowfma", (dst, x, column, y))

    def fill(self, dst: Matrix, value: float) -> None:
        self._work("fill", (dst,), **_number(value))

    def tri(self, dst: Matrix, diagonal: int) -> None:
        """Ones from a diagonal up, and zeros below it."""
        self._work("tri", (dst,), **_number(diagonal))

    def ramp(self, dst: Matrix) -> None:
        """0, −1, −2, … along a row, written by the scalar unit."""
        self._work("ramp", (dst,))

    def apply(self, function: VectorFunction, results: Sequence[Matrix], arguments: Sequence[Matrix]) -> None:
        """A fused vector function, as one instruction on V."""
        if (
            not isinstance(function, VectorFunction)
            or not results
            or not all(hasattr(each, "__len__") for each in (results, arguments))
        ):
            raise InputError(
                "apply takes a function marked @vector_function, a list of results and a list of arguments"
            )
        if function.meaning:
            try:
                inspect.signature(function.meaning).bind(*arguments)
            except TypeError as error:
                raise InputError(f"{function.name} cannot take these {len(arguments)} arguments: {error}") from None
        self._work("fused", (results[0], *arguments), function=function, results=operands(results[1:]))

    def probe(self, name: str, matrix: Matrix) -> None:
        """Let the Numerics view read a matrix just before the next instruction. It costs no time."""
        self._recorder.probes.append((name, matrix.operand))

    def _work(self, op: str, matrices: Sequence[Matrix], **options: Any) -> None:
        found = operands(matrices)
        if op in _NEEDS and not getattr(chip := self._recorder.kernel.chip, _NEEDS[op]):
            raise InputError(f"{chip.name} has no {op}. Choose another chip, or require self.chip.{_NEEDS[op]}")
        self._issue(Instruction(op, pipe_of(op, self._on_cube), found[0], found[1:], **options))

    def _flag(self, flag: Any, instruction: Callable[[str, int], Instruction], pipe: str) -> None:
        if type(flag) is not Flag:
            hint = ": pick one, as in free[0], or all, as in *free" * isinstance(flag, Events | Flags)
            raise InputError(f"set and wait take events and flags, not {type(flag).__name__}{hint}")
        self._recorder.flags.setdefault(flag.id, flag)
        issue = functools.partial(instruction, getattr(flag, pipe) or "")
        self._issue(issue(flag.id))
        if self._on_cube and self._recorder.kernel.point_to_point:
            self._issue(issue(flag.id + SECOND_VECTOR))
