"""The bytes that each block reads and writes of the tensors that the launch writes."""

import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.program.formulas import Terms
from sim.program.instructions import CORES
from sim.program.operations import footprint
from sim.program.program import Ints, Program
from sim.program.steps import spread, steps_of

SPACE_BITS = 44  # each tensor or space has its own stretch of one address line


class Footprints(NamedTuple):
    """A row for each operand, in the order of blocks, cores and lines."""

    block: Ints
    core: Ints
    call: Ints  # in the program's table
    position: Ints
    tensor: Ints  # into `program.tensors`
    writes: Ints  # 0 for a read, 1 for a write, 2 for an atomic add
    start: Ints
    run_bytes: Ints
    run_count: Ints
    run_stride: Ints

    def where(self, chosen: NDArray[np.bool_] | Ints) -> "Footprints":
        return Footprints(*(column[chosen] for column in self))

    def runs(self) -> tuple[Ints, Ints, Ints]:
        """For each stretch of bytes: its row, and its start and end on the address line."""
        row, number = spread(np.zeros_like(self.run_count), self.run_count)
        start = np.maximum(self.start[row] + number * self.run_stride[row], 0) + (self.tensor[row] << SPACE_BITS)
        return row, start, start + self.run_bytes[row]

    def meeting(self, others: "Footprints") -> NDArray[np.bool_]:
        """Which rows share a byte with any of those."""
        (row, start, end), (_, their_start, their_end) = self.runs(), others.runs()
        order = their_start.argsort()
        reach = np.append(-1, np.maximum.accumulate(their_end[order]))[np.searchsorted(their_start[order], end)]
        return np.bincount(row[reach > start], minlength=len(self.block)) > 0


_known: weakref.WeakKeyDictionary[Program, Footprints] = weakref.WeakKeyDictionary()


def footprints(program: Program) -> Footprints:
    if program not in _known:
        _known[program] = _of_every_block(program)
    return _known[program]


def calls_to(program: Program, wanted: NDArray[np.bool_], streams: Ints | None = None) -> tuple[Ints, Ints]:
    """Each call of these templates, as its stream and its row in the table. Block b has the streams from 3b on."""
    spans, calls = program.spans.reshape(-1, 2), np.flatnonzero(wanted[program.calls["template"]])
    first, end = np.searchsorted(calls, (spans if streams is None else spans[streams]).T)
    stream, place = spread(first, end - first)
    return stream if streams is None else streams[stream], calls[place]


def _of_every_block(program: Program) -> Footprints:
    work = [each for each in steps_of(program).instructions if each.dst and each.pipe != "V"]  # V stays within UB
    written = {result.space for instruction in work for result in instruction.writes}
    numbers = {name: number for number, name in enumerate(program.tensors) if name in written}
    touching = {id(each) for each in work for operand in each.operands if operand.space in numbers}
    shifts, rows = dict[Terms, int](), list[tuple[int, ...]]()
    for number, template in enumerate(program.templates):
        for position, instruction in enumerate(template.instructions):
            if id(instruction) not in touching:
                continue
            for operand, writes, _ in footprint(instruction):
                if operand.space in numbers:
                    shift, how = shifts.setdefault(operand.shift, len(shifts)), writes + (writes and instruction.adds)
                    rows.append((number, shift, position, numbers[operand.space], how, operand.address, *operand.runs))
    table = np.array(rows, np.int64).reshape(-1, 9).T
    counts = np.bincount(table[0], minlength=len(program.templates))
    stream, call = calls_to(program, counts > 0)
    called = program.calls["template"][call]
    owner, row = spread((counts.cumsum() - counts)[called], counts[called])
    (block, core), call = np.divmod(stream[owner], len(CORES)), call[owner]
    shift, position, tensor, writes, start, *runs = table[1:].take(row, axis=1)
    order = shift.argsort(kind="stable")
    for terms, own in zip(shifts, np.split(order, np.searchsorted(shift[order], range(1, len(shifts)))), strict=False):
        start[own] += program.offsets(terms, call[own], block[own], core[own])
    return Footprints(block, core, call, position, tensor, writes, start, *runs)
