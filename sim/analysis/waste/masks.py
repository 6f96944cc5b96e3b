"""Finds masks: the vector cores' arithmetic on constants is run, and shows which scores a constant then hides."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.memory import Memory
from sim.program.instructions import Instruction, Operand
from sim.program.meanings import selected
from sim.program.operations import OPERATIONS, reads
from sim.program.program import Program, Stream
from sim.support.errors import InputError

_HIDDEN = -1e4  # a score so far below the others has no weight
_CORE = 1
Bytes = NDArray[np.bool_]


class Mask(NamedTuple):
    position: int  # of the instruction that applies it
    hidden: NDArray[np.bool_]  # of that instruction's destination
    touched: NDArray[np.bool_]  # the elements that it may change


class Constants:
    """What is known of UB whatever the inputs are. Between calls, that is what only one template ever writes."""

    def __init__(self, program: Program, firsts: list[tuple[Stream, int]]) -> None:
        """`firsts` has the first call of each of one vector core's templates, in their order."""
        self._memory, size = Memory(program, 0, {}), program.capacities["UB"]
        self._lasting, writers, written = np.zeros(size, bool), np.zeros(size, np.int32), []
        for stream, call in firsts:
            own = np.zeros(size, bool)
            for operand in {o for each in stream.template(call).instructions for o in each.writes if o.space == "UB"}:
                if operand.shift and (region := program.region_at(operand)):
                    own[region.address : region.end] = True
                else:
                    own[operand.address : operand.address + operand.extent] = True
            writers += own
            written.append(np.packbits(own))
        self.masking: set[int] = set()  # the templates that combine a constant with other values as a mask would
        for (stream, call), packed in zip(firsts, written, strict=True):
            known, masks = self._run(stream, call)
            if masks:
                self.masking.add(int(stream.calls["template"][call]))
            if not any(each.shift for each in stream.template(call).instructions):
                self._lasting |= known & (writers == 1) & np.unpackbits(packed, count=size).view(bool)

    def masks(self, stream: Stream, call: int) -> list[Mask]:
        return self._run(stream, call)[1]

    def _run(self, stream: Stream, call: int) -> tuple[Bytes, list[Mask]]:
        known, masks = self._lasting.copy(), []
        for position, each in enumerate(stream.template(call).instructions):
            if not each.writes or each.operands[0].space != "UB":
                continue
            each = stream.instruction(call, position) if each.shift or any(o.shift for o in each.operands) else each
            values = [self._read(known, operand) for operand in reads(each)]
            result = None
            with np.errstate(all="ignore"):
                if all(value is not None for value in values):
                    result = _result(each, values)
                if (level := _level(each, values)) is not None:
                    only_adds = each.op in ("add", "sub", "axpy") and each.operands[0] in reads(each)
                    masks.append(Mask(position, level <= _HIDDEN, (level != 0) | (not only_adds)))
                if result is not None:
                    self._memory.write(_CORE, each.operands[0], result)
            for operand in each.writes:
                _bytes_of(known, operand)[...] = result is not None
        return known, masks

    def _read(self, known: Bytes, operand: Operand) -> NDArray[Any] | None:
        if operand.space != "UB" or not known[operand.address : operand.address + 1].any():
            return None
        own = _bytes_of(known, operand)
        return self._memory.read(_CORE, operand) if own.size and own.all() else None


def _bytes_of(known: Bytes, operand: Operand) -> Bytes:
    """A view, which is empty if the operand is out of bounds."""
    length, count, stride = operand.runs
    if not 0 <= operand.address <= len(known) - operand.extent:
        return known[:0]
    return np.ndarray((count, length), bool, known, operand.address, (stride, 1))


def _result(instruction: Instruction, values: list[Any]) -> NDArray[Any] | None:
    try:
        result = OPERATIONS[instruction.op].meaning(instruction, *values)
    except InputError:
        return None
    return result if isinstance(result, np.ndarray) else None


def _level(instruction: Instruction, values: list[Any]) -> NDArray[Any] | None:
    """If it combines a constant with other values: roughly what comes out where those are small."""
    constants, dst = [value for value in values if value is not None], instruction.operands[0]
    if not 0 < len(constants) < len(values):
        return None
    if instruction.op in ("add", "min", "coladd", "rowadd"):
        level = constants[0]
    elif instruction.op == "sub" and values[1] is not None:
        level = -values[1]
    elif instruction.op == "axpy" and values[1] is not None:
        level = values[1] * instruction.scalar
    elif instruction.op == "select" and values[0] is not None:
        x, y = (0.0 if each is None else each for each in [*values, instruction.scalar][1:3])
        level = selected(values[0], np.broadcast_to(x, (dst.rows, dst.cols)), np.asarray(y))
    else:
        return None
    fits = all(size in (1, own) for size, own in zip(level.shape, (dst.rows, dst.cols), strict=True))
    return np.broadcast_to(level, (dst.rows, dst.cols)) if fits else None
