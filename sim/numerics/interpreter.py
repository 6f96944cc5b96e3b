"""Executes a block's instructions on byte buffers, in an order that the checker names."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, at_line
from sim.numerics.fixpipe import FixpipeParams, fixpipe
from sim.numerics.fma import fma
from sim.numerics.memory import Memory, Tensors
from sim.numerics.quant import convert, quant_mode, quant_word
from sim.numerics.rounding import ties_away
from sim.program.instructions import CORES, STRIP, Instruction, VectorFunction
from sim.program.program import Ints, Program


class Sample(NamedTuple):
    """The value of a probe."""

    name: str
    core: int
    tile: int
    sub: int
    value: NDArray[Any]


_SPLIT_ARCHS = (2201, 3510)  # a what-if split of any other arch borrows the first one's Fixpipe
_VECTOR_OPS: dict[str, Callable[..., NDArray[Any]]] = {
    "add": np.add,
    "adds": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "muls": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "mins": np.minimum,
    "exp": np.exp,
    "cast": lambda x: x,  # the write rounds it to nearest even
    "rowsub": np.subtract,
    "rowmul": np.multiply,
    "rowdiv": np.divide,
    "rowfma": lambda a, column, c: fma(a, np.broadcast_to(column, a.shape), c),
    "rowmax": lambda x: x.max(axis=1, keepdims=True),
    "rowsum": lambda x: x.sum(axis=1, keepdims=True),
}


def interpret(
    program: Program,
    block: int,
    order: Ints,
    tensors: Tensors,
    arch: int,
    observe: Callable[[Sample], None] | None = None,
) -> list[str]:
    """Run one block, changing the tensors that it writes. Returns its accesses out of bounds.

    `order` has a row of core, call and position for each instruction.
    """
    memory = Memory(program, block, tensors)
    streams = [program.stream(block, core) for core in range(len(CORES))]
    with np.errstate(all="ignore"):
        for core, call, position in order.tolist():
            stream = streams[core]
            instruction = stream.instruction(call, position)
            if observe is not None:
                for name, operand in instruction.probes:
                    value = memory.read(core, stream.shifted(operand, call))
                    observe(Sample(name, core, stream.tile(call), stream.sub(call), value))
            if instruction.dst is not None:
                _execute(memory, core, instruction, arch)
    return memory.faults


def fixpipe_arch(arch: int) -> int:
    return arch if arch in _SPLIT_ARCHS else _SPLIT_ARCHS[0]


def _execute(memory: Memory, core: int, instruction: Instruction, arch: int) -> None:
    op, dst = instruction.op, instruction.operands[0]
    if op == "store" and instruction.pipe == "FIX":
        try:
            _drain_accumulator(memory, core, instruction, arch)
        except InputError as error:  # such as scales that are read from the wrong bytes
            memory.faults.append(f"{CORES[core]} cannot store to {dst.space}: {error}")
        return
    values = [memory.read(core, source) for source in instruction.sources]
    if op in ("load", "store", "extract", "insert"):
        memory.write(core, dst, values[0])
    elif op == "mmad":
        product = values[0].astype(np.float32) @ values[1].astype(np.float32)
        memory.write(core, dst, product if instruction.init else memory.read(core, dst) + product)
    elif op == "move_split":
        for vector_core, rows in enumerate(np.split(values[0], 2), start=1):
            memory.write(vector_core, dst, rows)
    elif op == "nd_to_nz":
        _copy_in_strips(memory, core, instruction, values[0])
    elif op == "cast" and instruction.quant != "NoQuant":  # rounds and saturates as that mode of Fixpipe does
        mode, unit_scale = quant_mode(instruction.quant), quant_word([1], signed=dst.dtype != "uint8")
        memory.write(core, dst, convert(values[0], mode, unit_scale, relu=False, shifts=False, saturate=True))
    elif op == "cvt":
        memory.write(core, dst, ties_away(values[0], dst.dtype))
    elif op == "fill":
        memory.write(core, dst, np.full((dst.rows, dst.cols), instruction.scalar))
    elif instruction.function:
        for result, value in zip(instruction.writes, _applied(instruction, instruction.function, values), strict=True):
            memory.write(core, result, value)
    elif op == "ramp":
        memory.write(core, dst, np.tile(-np.arange(dst.cols), (dst.rows, 1)))
    elif op == "tri":
        memory.write(core, dst, np.triu(np.ones((dst.rows, dst.cols), dst.dtype), int(instruction.scalar or 0)))
    else:
        scalars = [] if instruction.scalar is None else [np.array(instruction.scalar, dst.dtype)]
        memory.write(core, dst, _VECTOR_OPS[op](*values, *scalars))


def _applied(instruction: Instruction, function: VectorFunction, values: list[NDArray[Any]]) -> list[NDArray[Any]]:
    if function.meaning is None:
        raise InputError(f"a listing does not say what the function {function.name} computes")
    returned = function.meaning(*(value.astype(np.float32) for value in values))
    results = [np.asarray(each) for each in (returned if isinstance(returned, tuple) else (returned,))]
    if (shapes := [each.shape for each in results]) != (wanted := [(o.rows, o.cols) for o in instruction.writes]):
        code = inspect.unwrap(function.meaning).__code__
        with at_line(code.co_filename, code.co_firstlineno):
            raise InputError(f"the function {function.name} returns the shapes {shapes}, for results of {wanted}")
    return results


def _drain_accumulator(memory: Memory, core: int, instruction: Instruction, arch: int) -> None:
    dst, source, *scales = instruction.operands  # a per-column mode has a row of scales
    accumulator, target = memory.flat(core, source), memory.flat(core, dst, writing=True)
    if accumulator is None:
        memory.write(core, dst, np.full((dst.rows, dst.cols), np.nan))
    elif target is not None:
        scaled, signed = quant_mode(instruction.quant).scaled, dst.dtype != "uint8"
        word = quant_word(instruction.scalar or 1, signed=signed) if scaled and not scales else None
        words = quant_word(memory.read(core, scales[0])[0], signed=signed) if scales else None
        params = FixpipeParams(
            m_size=source.rows,
            n_size=source.cols,
            src_stride=source.pitch,
            dst_stride=dst.pitch,
            quant=instruction.quant,
            deq_scalar=word,
            relu=instruction.relu,
        )
        fixpipe(accumulator, params, out=target, quant_words=words, arch=fixpipe_arch(arch))


def _copy_in_strips(memory: Memory, core: int, instruction: Instruction, live: NDArray[Any]) -> None:
    """`live` is a view of UB, so a target that overlaps it spoils the strips that are copied later."""
    dst = instruction.operands[0]
    if memory.flat(core, dst, writing=True) is None:
        return
    for column in range(0, dst.cols, STRIP):
        strip = np.zeros((dst.rows, STRIP), dst.dtype)
        part = live[:, column : column + STRIP]
        strip[: len(part), : part.shape[1]] = part
        memory.write(core, dst._replace(address=dst.address + column * dst.pitch * strip.itemsize, cols=STRIP), strip)
