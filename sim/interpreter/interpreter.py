"""Executes a block's instructions on byte buffers, in an order that the checker names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.memory import Memory
from sim.program.instructions import CORES, Instruction
from sim.program.operations import OPERATIONS, reads
from sim.program.program import Ints
from sim.program.scratch import scratch_of
from sim.support.errors import InputError
from sim.support.progress import stop_if_asked


class Sample(NamedTuple):
    """The value of a probe."""

    name: str
    core: int
    tile: int
    sub: int
    value: NDArray[Any]


def interpret(memory: Memory, order: Ints, observe: Callable[[Sample], None] | None = None) -> None:
    """Run the block that the memory is of. `order` has a row of core, call and position for each instruction."""
    streams = [memory.program.stream(memory.block, core) for core in range(len(CORES))]
    with np.errstate(all="ignore"):
        for core, call, position in order.tolist():
            stream = streams[core]
            instruction = stream.instruction(call, position)
            if observe is not None:
                for name, operand in instruction.probes:
                    value = memory.read(core, stream.shifted(operand, call))
                    observe(Sample(name, core, stream.tile(call), stream.sub(call), value))
            if _has_effect(instruction, core):
                stop_if_asked()
                before, after = scratch_of(instruction, memory.program)
                for tile in before:
                    memory.spoil(core, tile)
                _execute(memory, core, instruction)
                for tile in after:
                    memory.spoil(core, tile)


def _has_effect(instruction: Instruction, core: int) -> bool:
    """The cube's scalar unit reaches no UB."""
    return any(core or instruction.pipe or each.space != "UB" for each in instruction.writes)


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
