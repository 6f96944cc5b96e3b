"""Executes a block's instructions on byte buffers, in an order that the checker names."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.memory import Memory
from sim.program.instructions import CORES, Instruction, Operand
from sim.program.operations import OPERATIONS, reads
from sim.program.program import Ints, Program
from sim.program.scratch import scratch_of
from sim.program.steps import steps_of
from sim.support.errors import InputError
from sim.support.progress import stop_if_asked


class Sample(NamedTuple):
    """The value of a probe."""

    name: str
    core: int
    tile: int
    sub: int
    value: NDArray[Any]


class _Line(NamedTuple):
    """What holds for a template's instruction in every call."""

    instruction: Instruction
    is_shifted: bool
    scratch: tuple[tuple[Operand, ...], tuple[Operand, ...]]


def interpret(memory: Memory, order: Ints, observe: Callable[[Sample], None] | None = None) -> None:
    """Run the block that the memory is of. `order` has a row of core, call and position for each instruction."""
    program, steps = memory.program, steps_of(memory.program)
    streams = [program.stream(memory.block, core) for core in range(len(CORES))]
    cores, calls, positions = order.T
    templates = program.calls["template"][program.spans[memory.block, cores, 0] + calls]
    numbers, lines = steps.lines[steps.starts[templates] + positions], _lines_of(program)
    rows = np.column_stack([order, numbers])[np.array([line is not None for line in lines])[numbers]]
    with np.errstate(all="ignore"):
        for core, call, position, number in rows.tolist():
            stop_if_asked()
            stream, (instruction, is_shifted, (before, after)) = streams[core], cast(_Line, lines[number])
            if is_shifted:
                instruction = stream.instruction(call, position)
                before, after = scratch_of(instruction, program)
            if observe is not None:
                for name, operand in instruction.probes:
                    value = memory.read(core, stream.shifted(operand, call))
                    observe(Sample(name, core, stream.tile(call), stream.sub(call), value))
            for tile in before:
                memory.spoil(core, tile)
            if instruction.writes:
                _execute(memory, core, instruction)
            for tile in after:
                memory.spoil(core, tile)


_known: weakref.WeakKeyDictionary[Program, list[_Line | None]] = weakref.WeakKeyDictionary()


def _lines_of(program: Program) -> list[_Line | None]:
    """For each distinct instruction, unless a replay has nothing to do for it. The cube's scalar unit reaches no UB."""

    def prepared(instruction: Instruction, on_cube: bool) -> _Line | None:
        if not any(instruction.pipe or not on_cube or each.space != "UB" for each in instruction.writes):
            return _Line(instruction, False, ((), ())) if instruction.probes else None
        is_shifted = bool(instruction.shift) or any(operand.shift for operand in instruction.named)
        return _Line(instruction, is_shifted, scratch_of(instruction, program))

    if program not in _known:
        _known[program] = list(map(prepared, steps_of(program).instructions, steps_of(program).on_cube))
    return _known[program]


def _execute(memory: Memory, core: int, instruction: Instruction) -> None:
    values = [memory.read(core, source) for source in reads(instruction)]
    try:
        result = OPERATIONS[instruction.op].meaning(instruction, *values)
    except InputError as error:
        if instruction.function:
            raise
        # Such as scales that are read from the wrong bytes.
        memory.faults.append(f"{CORES[core]} cannot {instruction.op} to {instruction.operands[0].space}: {error}")
        return
    if isinstance(result, np.ndarray):
        memory.write(core, instruction.operands[0], result, instruction.adds)
    else:
        for operand, part, owner in result:
            memory.write(core if owner is None else owner, operand, part)
