"""What no one block shows: races between blocks, barriers that hang, and output that none writes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.checker import passes
from sim.checker.accesses import MAX_COVER, refuse_past
from sim.checker.findings import MOST_OF_A_KIND, OK, WRONG, Finding, Line, line_of
from sim.checker.footprints import SPACE_BITS, Footprints, footprints
from sim.checker.meetings import meetings_of
from sim.checker.passes import NONE
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import GlobalTensor, Ints, Program
from sim.program.steps import steps_of

_VERBS = ("reads", "writes", "adds to")


def between_blocks(program: Program, is_whole: bool = True) -> Iterator[Finding]:
    """A program that holds only some of its blocks can show their races, and no gap."""
    rows = footprints(program)
    if not program.has_meetings:
        rows = rows.where(_distinct(rows))
        is_late = rows.block >= (program.second_phase or 0)
        for phase in (~is_late, is_late) if program.blocks > 1 else ():
            if phase.any():
                yield from _apart(program, rows.where(phase))
    elif hang := meetings_of(program).hang:
        yield hang
        return
    elif len(rows.block):
        yield from _meeting(program, rows)
    for number, (name, tensor) in enumerate(program.tensors.items()):
        if is_whole and tensor.role == "output":
            yield from _gaps(name, tensor, rows.where((rows.tensor == number) & (rows.writes > 0)))


def _distinct(rows: Footprints, *more: Any) -> Ints:
    """A ring's slot is used again and again, and once is enough."""
    key = np.stack([rows.block, rows.tensor, rows.writes, *rows[-4:], *more])
    order = np.lexsort(key)
    return np.sort(order[np.diff(key[:, order], prepend=-1).any(axis=0)])


def _apart(program: Program, rows: Footprints) -> Iterator[Finding]:
    """Of blocks that nothing orders."""
    row, start, end = rows.runs()
    partner, order = np.full(len(row), NONE), start.argsort(kind="stable")
    passes.find_sharing(order, start, end, rows.block[row], rows.writes[row], np.full((3, 2), NONE), partner)
    yield from _races(program, rows, row, start, partner, "Nothing orders two blocks, so give each its own bytes.")


def _meeting(program: Program, rows: Footprints) -> Iterator[Finding]:
    """Of blocks that meet at all-core barriers."""
    after, before, turn = meetings_of(program).standing(program, rows)
    kept = _distinct(rows, *after.T, *before.T)
    kept = kept[np.lexsort((turn[kept], rows.block[kept], after[kept].sum(axis=1)))]
    rows, after, before = rows.where(kept), np.ascontiguousarray(after[kept]), np.ascontiguousarray(before[kept])
    row, start, end = rows.runs()
    edges, places = np.unique(np.append(start, end), return_inverse=True)
    low, high = places.reshape(2, -1)
    refuse_past(cover := int((high - low).sum()), MAX_COVER)
    partner, unwritten = np.full(len(row), NONE), np.zeros(len(row), bool)
    shadow = np.full((len(edges), 2), NONE, np.int32), np.empty((cover, 2), np.int32), np.zeros(len(edges), bool)
    passes.find_unordered(low, high, row, rows.block, rows.writes, after, before, *shadow, partner, unwritten)
    advice = (
        "No all-core barrier parts them: the first must end before its core signals one, and the second start after "
        "its core has waited for it."
    )
    yield from _races(program, rows, row, start, partner, advice)
    reads, racing = row[unwritten], rows.tensor[row[partner != NONE]]
    for number, (name, tensor) in enumerate(program.tensors.items()):
        for at in reads[rows.tensor[reads] == number][: not (tensor.given or number in racing)].tolist():
            line = _line(program, rows, at)
            message = f"{line} reads bytes of {name} that nothing has written."
            yield Finding("unwritten-read", OK, message, int(rows.block[at]), space=name, instructions=(line,))


def _races(program: Program, rows: Footprints, row: Ints, start: Ints, partner: Ints, advice: str) -> Iterator[Finding]:
    """From runs of bytes: each one's row and start, and one that it races with."""
    if not len(racing := np.flatnonzero(partner != NONE)):
        return
    pairs, steps = np.stack([row[partner[racing]], row[racing]]), steps_of(program)
    sites = steps.sites[steps.starts[program.calls["template"][rows.call[pairs]]] + rows.position[pairs]]
    for first in np.unique(np.sort(sites, axis=0), axis=1, return_index=True)[1][:MOST_OF_A_KIND].tolist():
        one, other = sorted(pairs[:, first].tolist())
        name = list(program.tensors)[rows.tensor[one]]
        byte = max(start[racing[first]], start[partner[racing[first]]]) & (1 << SPACE_BITS) - 1
        lines, blocks = (_line(program, rows, one), _line(program, rows, other)), rows.block[[one, other]].tolist()
        told = (
            f"block {b} {_VERBS[rows.writes[at]]} it with {line}"
            for b, at, line in zip(blocks, (one, other), lines, strict=True)
        )
        message = f"A race between blocks on byte {byte:,} of {name}: {', and '.join(told)}. {advice}"
        yield Finding(
            "race-between-blocks", WRONG, message, blocks[0], space=name, instructions=lines, other_block=blocks[1]
        )


def _line(program: Program, rows: Footprints, at: int) -> Line:
    return line_of(program, *(int(column[at]) for column in rows[:4]))


def _joined(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Stretches that touch become one."""
    start, end = np.sort(start), np.sort(end)
    apart = np.flatnonzero(start[1:] > end[:-1])
    return np.append(start[:1], start[apart + 1]), np.append(end[apart], end[-1:])


def _gaps(name: str, tensor: GlobalTensor, stores: Footprints) -> Iterator[Finding]:
    size = ELEMENT_BYTES[tensor.dtype]

    def before(byte: Ints) -> Ints:
        """The output's elements, less the gaps between its rows."""
        row, column = np.divmod(np.maximum(byte // size - tensor.offset, 0), tensor.pitch)
        return np.asarray(np.minimum(row * tensor.cols + np.minimum(column, tensor.cols), tensor.rows * tensor.cols))

    start, end = _joined(*stores._replace(tensor=0 * stores.tensor).runs()[1:])
    spare = np.array([*tensor.padding, (tensor.rows, tensor.rows)]).T * tensor.cols
    start, end = np.append(before(start), spare[0]), np.append(before(end), spare[1])
    order = start.argsort()
    reached = np.append(0, np.maximum.accumulate(end[order])[:-1])
    if (missing := np.maximum(np.minimum(start[order], spare[0, -1]) - reached, 0)).any():
        first = int(missing.nonzero()[0][0])
        (row, column), last = (
            divmod(int(reached[first]), tensor.cols),
            (reached[first] + missing[first] - 1) // tensor.cols,
        )
        message = (
            f"No block writes {missing.sum():,} of the {tensor.rows * tensor.cols:,} elements of {name}. The first "
            f"such stretch runs from row {row:,}, column {column:,}, into row {last:,}."
        )
        yield Finding("output-incomplete", WRONG, message, space=name)
