"""The instructions that a kernel can issue."""

import inspect
import keyword
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from sim.chips import Chip
from sim.lang.guard import guarding
from sim.lang.memory import Matrix, Turn, operands
from sim.lang.signals import Event, Events, Flag, Flags, Guarded, Ring
from sim.lang.symbols import Symbol
from sim.program import instructions as make
from sim.program.formulas import BLOCK, HALF
from sim.program.instructions import SECOND_VECTOR, Instruction, Operand, VectorFunction
from sim.program.operations import OPERATIONS, pipe_of
from sim.program.overlaps import pipe_to_drain
from sim.program.row import Operation
from sim.support.errors import InputError

Meaning = Callable[..., Any]
_PIPES = {op: (pipe_of(op, False), pipe_of(op, True)) for op in OPERATIONS}
_DEFAULTS = Instruction("", "")[4:]  # of the fields after the sources


class Listener(Protocol):
    """Takes what a core issues."""

    chip: Chip
    point_to_point: bool
    names: dict[str, Any]
    flags: dict[int, Flag]
    probes: list[tuple[str, Operand]]

    def issue(self, instruction: Instruction) -> None: ...
    def variable(self, name: str) -> int: ...
    def items(self) -> Iterator[Any]: ...
    def note_turn(self, turn: Turn, drawn: int) -> None: ...


def vector_function(cycles: float) -> Callable[[Meaning], VectorFunction]:
    """Declares a fused function for `Core.apply`. It takes fp32 arrays, and returns an array for each result.

    Several results are a tuple, and each is rounded to even. `function._replace(cycles=400)` has another cost.
    """
    if callable(cycles):
        raise InputError("a vector function needs its cost, as in @vector_function(cycles=500)")
    if not 0 < cycles < 1e9:
        raise InputError(f"a vector function takes a positive number of cycles, not {cycles}")

    def declare(meaning: Meaning) -> VectorFunction:
        guarded_meaning = guarding(meaning.__code__.co_filename, timed=False)(meaning)
        return VectorFunction(meaning.__name__, float(cycles), guarded_meaning)

    return declare


def _number(value: Any) -> dict[str, Any]:
    return {"scalar": value.constant, "shift": value.terms} if type(value) is Symbol else {"scalar": float(value)}


def _modes(words: str) -> tuple[str, ...]:
    return tuple(str(words).split())


class Core:
    """One core of one block. Each method issues instructions, and a destination always comes first."""

    if TYPE_CHECKING:

        def __getattr__(self, op: str) -> Callable[..., None]:
            """Each row of the table of operations is a method."""

    def __init__(self, recorder: Listener, on_cube: bool) -> None:
        self._recorder, self._on_cube, self._issue = recorder, on_cube, recorder.issue
        self._names = recorder.names

    @property
    def chip(self) -> Chip:
        return self._recorder.chip

    @property
    def block(self) -> int:
        """This block's entry in the kernel's `blocks`."""
        return self._recorder.variable(BLOCK)

    @property
    def half(self) -> int:
        """0 on the first vector core, 1 on the second."""
        if self._on_cube:
            raise InputError("only a vector core has a half")
        return self._recorder.variable(HALF)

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
                self._issue(make.set_event(signal.source, signal.target, operator.index(signal.id)))
            else:
                self._flag(signal, make.set_flag, "set_on")

    def wait(self, *signals: Event | Flag) -> None:
        for signal in signals:
            if type(signal) is Event:
                self._issue(make.wait_event(signal.source, signal.target, operator.index(signal.id)))
            else:
                self._flag(signal, make.wait_flag, "waited_on")

    def sync(self, source: str, target: str, id: int = 0) -> None:
        """Hold the target pipe, or the scalar unit "S", until the source pipe has finished what precedes."""
        self._issue(make.set_event(source, target, id := int(id)))
        self._issue(make.wait_event(source, target, id))

    def barrier(self, pipe: str = "ALL") -> None:
        self._issue(make.barrier(pipe))

    def settle(self, result: Matrix) -> None:
        """Before V or M reads what it has just written: a barrier, if the chip needs one after so short a write."""
        if pipe := pipe_to_drain(operands([result])[0], self.chip):
            self.barrier(pipe)

    def claim(self, buffers: Guarded, slot: int) -> None:
        """The writer, before it fills a slot: wait until that is free."""
        self.wait(buffers.free[slot])

    def hand_over(self, buffers: Guarded, slot: int) -> None:
        """Hold the reader until the writer has filled the slot."""
        self.sync(*buffers.ready[slot])

    def free(self, buffers: Guarded, slot: int) -> None:
        """The reader, after it last reads a slot."""
        self.set(buffers.free[slot])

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

    def store(
        self, dst: Matrix, src: Matrix, quant: str = "NoQuant", scale: Matrix | float | None = None,
        relu: bool = False, atomic: bool = False,
    ) -> None:  # fmt: skip
        """To global memory, from UB or from L0C. From L0C, Fixpipe can convert, with a scale or a row of scales."""
        if scale is None and quant == "NoQuant" and not (relu or atomic):
            return self._work("store", (dst, src))
        return self._convert("store", dst, src, scale, quant=quant, relu=bool(relu), adds=bool(atomic))

    def move(
        self, dst: Matrix, src: Matrix, quant: str = "NoQuant", scale: Matrix | float | None = None,
        relu: bool = False, mode: str = "",
    ) -> None:  # fmt: skip
        """From L0C to L1, or to one vector core's UB. It converts as a store does."""
        self._convert("move", dst, src, scale, quant=quant, relu=bool(relu), modes=_modes(mode))

    def mmad(self, dst: Matrix, left: Matrix, right: Matrix, init: bool = True, final: bool = True) -> None:
        """L0C = L0A × L0B, or with `init` off L0C += L0A × L0B. Under the unit flag, a store follows a `final` one."""
        self._work("mmad", (dst, left, right), init=bool(init), final=bool(final))

    def cast(self, dst: Matrix, x: Matrix, quant: str = "NoQuant") -> None:
        """Convert, with ties to even, or rounding and saturating as a mode of Fixpipe does."""
        self._work("cast", (dst, x), quant=quant)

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

    def _convert(self, op: str, dst: Matrix, src: Matrix, scale: Matrix | float | None, **options: Any) -> None:
        scales = [scale] if isinstance(scale, Matrix) else []
        self._work(op, (dst, src, *scales), **options, **({} if scales or scale is None else _number(scale)))

    def _work(self, op: str, matrices: Sequence[Matrix], **options: Any) -> None:
        found = operands(matrices)
        fields = (op, _PIPES[op][self._on_cube], found[0], found[1:])
        # Most have no options, and then the constructor would take twice as long.
        self._issue(Instruction(*fields, **options) if options else tuple.__new__(Instruction, fields + _DEFAULTS))

    def _flag(self, flag: Any, instruction: Callable[[str, int, str], Instruction], pipe: str) -> None:
        if type(flag) is not Flag:
            hint = ": pick one, as in free[0], or all, as in *free" * isinstance(flag, Events | Flags)
            raise InputError(f"set and wait take events and flags, not {type(flag).__name__}{hint}")
        flag = flag if type(flag.id) is int else flag._replace(id=operator.index(flag.id))
        self._recorder.flags.setdefault(flag.id, flag)
        self._issue(instruction(pipe := getattr(flag, pipe) or "", flag.id, flag.library))
        if self._on_cube and self._recorder.point_to_point:
            self._issue(instruction(pipe, flag.id + SECOND_VECTOR, flag.library))


def _method(op: str, operation: Operation) -> Callable[..., None]:
    names = operation.parameters.split()
    defaults: dict[str, Any] = dict.fromkeys(names, inspect.Parameter.empty)
    defaults |= {"number": None} if operation.number == "also" else {}
    defaults |= {"scratch": None} if operation.scratch else {}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, default=each) for name, each in defaults.items()]
    parameters += [inspect.Parameter("mode", inspect.Parameter.KEYWORD_ONLY, default="")] * bool(operation.modes)
    signature, ends_in_number = inspect.Signature(parameters), operation.number in ("may", "must")

    def method(self: Core, *given: Any, **named: Any) -> None:
        options: dict[str, Any] = {}
        if named or len(given) != len(names):
            try:
                bound = signature.bind(*given, **named).arguments
            except TypeError as error:
                raise InputError(f"{op}{signature}: {error}") from None
            given, options = tuple(bound.pop(name) for name in names), {"modes": _modes(bound.get("mode", ""))}
            if (tile := bound.get("scratch")) is not None:
                options["scratch"] = operands([tile])[0]
            if (number := bound.get("number")) is not None:
                options |= _number(number)
        if ends_in_number and not isinstance(given[-1], Matrix):
            given, options = given[:-1], options | _number(given[-1])
        self._work(op, given, **options)

    return method


for _op, _operation in OPERATIONS.items():
    if not hasattr(Core, _op) and "function" not in _operation.options:
        setattr(Core, _op + "_" * keyword.iskeyword(_op), _method(_op, _operation))
