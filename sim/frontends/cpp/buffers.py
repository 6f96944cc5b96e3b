"""What a launch's global buffers are: tensors that all blocks share, or workspace of which each block has its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.frontends.cpp.lines import FIFO, Line
from sim.frontends.cpp.rewriting import buffer_names
from sim.frontends.cpp.running import Run
from sim.frontends.cpp.source import Call
from sim.frontends.cpp.stages import Stages
from sim.program.instructions import Operand
from sim.program.memory_map import Region
from sim.program.program import GlobalTensor, Ints

_MOST_PARTS = 8  # of one buffer
_NONE = np.iinfo(np.int64).max


class _Touches(NamedTuple):
    """For each line and block: the first byte that it reaches, and the end."""

    line: Ints
    block: Ints
    start: Ints
    end: Ints

    def where(self, chosen: object) -> "_Touches":
        return _Touches(*(column[chosen] for column in self))  # type: ignore[call-overload]


class Buffers:
    def __init__(
        self, call: Call, lines: Sequence[Line], runs: Sequence[Run], stages: Stages, launch: tuple[int, int, set[str]]
    ) -> None:
        """`launch` holds its blocks, how many of them run at once, and the buffers that a core's id indexes."""
        self._lines, self._runs, self._stages = lines, runs, stages
        self._blocks, self._groups, self._by_core = launch
        self.tensors = {name: GlobalTensor.of_bytes(table.nbytes, given=True) for name, table in call.tables.items()}
        self.tensors |= call.tensors
        self.regions: list[Region] = []
        self.region_of = np.full(len(lines), -1)  # for each line whose operand is in a block's own workspace
        self.origins: list[Ints] = []  # for each region and block: where its copy starts in the buffer

        operands = [line.in_memory for line in lines]
        self._extents = np.array(
            [_extent(line, each) if each else -1 for line, each in zip(lines, operands, strict=True)], np.int64
        )
        order = buffer_names(call)
        touches = _Touches(*np.concatenate([self._touches(run) for run in runs], axis=1))
        used = np.unique(touches.line).tolist()
        # A line's further operands in global memory stay where they are.
        fixed = [each for n in used for each in lines[n].operands if each.is_global and each is not operands[n]]
        for name in sorted({each.space for each in [*(operands[n] for n in used), *fixed] if each}, key=order.index):
            if name in self.tensors:
                continue
            own = [n for n in used if (each := operands[n]) and each.space == name]
            rows, ends = (
                touches.where(np.isin(touches.line, own)),
                [e.address + e.extent for e in fixed if e.space == name],
            )
            if ends or not self._make_private(name, own, rows):
                end = max([1, *ends, *rows.end[np.isin(rows.line, [n for n in own if lines[n].works])].tolist()])
                self.tensors[name] = GlobalTensor.of_bytes(end, not any(lines[n].writes_memory for n in own))

    def _touches(self, run: Run) -> Ints:
        steps = run.steps()
        at = np.flatnonzero(self._extents[steps.line] >= 0)
        block = run.streams["block"][np.searchsorted(steps.edges, at, "right") - 1]
        keys, row = np.unique(steps.line[at] * self._blocks + block, return_inverse=True)
        start, last = np.full(len(keys), _NONE), np.full(len(keys), -_NONE)
        np.minimum.at(start, row, steps.offset[at])
        np.maximum.at(last, row, steps.offset[at])
        line, block = np.divmod(keys, self._blocks)
        return np.stack([line, block, start, last + self._extents[line]])

    def _make_private(self, name: str, own: Sequence[int], rows: _Touches) -> bool:
        """If it passes data within a block, and no two blocks that may run at once meet in it."""
        lines = [self._lines[number] for number in own]
        writers = {line.on_cube for line in lines if line.writes_memory}
        readers = {line.on_cube for line in lines if line.works and not line.writes_memory}
        passes = writers and (len(writers | readers) > 1 if readers else False)
        if not (passes or (writers and name in self._by_core)) or any(e.adds for e in lines) or rows.start.min() < 0:
            return False
        for parts in (list(self._parts(rows)), [rows]):
            hulls = [self._hull(part) for part in parts]
            if 0 < len(parts) <= _MOST_PARTS and self._are_apart(hulls, name in self._by_core):
                for place, (part, (start, end)) in enumerate(zip(parts, hulls, strict=True), 1):
                    self.region_of[part.line] = len(self.regions)
                    self.origins.append(start)
                    self.regions.append(self._region(name if len(parts) == 1 else f"{name}_{place}", part, start, end))
                return True
        return False

    def _parts(self, rows: _Touches) -> Iterator[_Touches]:
        """One workspace may hold several rings. Lines of source that meet in the first block are of one."""
        first = rows.where(rows.block == rows.block.min())
        first = first.where(first.start.argsort())
        stretch = np.append(0, first.start[1:] >= np.maximum.accumulate(first.end)[:-1]).cumsum()
        parts: list[set[object]] = []
        for pair in {
            (self._stages.site_within(n), at) for n, at in zip(first.line.tolist(), stretch.tolist(), strict=True)
        }:
            met = [part for part in parts if not part.isdisjoint(pair)]
            parts = [*(part for part in parts if part.isdisjoint(pair)), set(pair).union(*met)]
        used = np.unique(rows.line).tolist()
        members = [[number for number in used if self._stages.site_within(number) in part] for part in parts]
        if sum(map(len, members)) == len(used):
            yield from sorted((rows.where(np.isin(rows.line, each)) for each in members), key=lambda p: p.start.min())

    def _hull(self, rows: _Touches) -> tuple[Ints, Ints]:
        """In each block."""
        start, end = np.full(self._blocks, _NONE), np.zeros(self._blocks, np.int64)
        np.minimum.at(start, rows.block, rows.start)
        np.maximum.at(end, rows.block, rows.end)
        return start, end

    def _are_apart(self, hulls: Sequence[tuple[Ints, Ints]], by_core: bool) -> bool:
        """A block stands in for its core's id, which on a board stays below the number of groups."""

        def apart(start: Ints, end: Ints) -> bool:
            start, end = (
                np.sort(np.where(start == _NONE, -1, start), axis=0),
                np.sort(np.where(start == _NONE, -1, end), axis=0),
            )
            return bool((start[1:] >= end[:-1]).all())

        start, end = np.array(hulls).transpose(1, 0, 2)
        among = slice(self._groups if by_core else None)
        return apart(start, end) and apart(start[:, among].ravel(), end[:, among].ravel())

    def _region(self, name: str, rows: _Touches, start: Ints, end: Ints) -> Region:
        lines, size = [self._lines[number] for number in np.unique(rows.line).tolist()], int((end - start).max())
        stated = {line.entry("", 0).slot_bytes for line in lines if line.op == FIFO}
        slot = max(stated, default=0) or self._slot_bytes(rows) or size
        dtype = Counter(each.dtype for line in lines if line.works and (each := line.in_memory)).most_common(1)
        by_core = any(each.space in self._by_core for line in lines if (each := line.in_memory))
        of_group = by_core or self._blocks <= self._groups
        return Region(name, name, 0, slot, -(-size // slot), dtype[0][0] if dtype else "uint8", of_group=of_group)

    def _slot_bytes(self, rows: _Touches) -> int:
        """From one tile's first store to the next tile's, if that is always a multiple of one step."""
        stores = [number for number in np.unique(rows.line).tolist() if self._lines[number].writes_memory]
        for run in (run for run in self._runs if stores and (run.core == 0) == self._lines[stores[0]].on_cube):
            steps = run.steps()
            at = np.flatnonzero(np.isin(steps.line, stores))
            if len(at):
                calls, stream = self._stages.calls(steps), np.searchsorted(steps.edges, at, "right")
                at = at[stream == np.bincount(stream).argmax()]
                tile = calls.tile[np.searchsorted(calls.starts, at, "right") - 1]
                firsts = np.minimum.reduceat(steps.offset[at], np.flatnonzero(np.diff(tile, prepend=-1)))
                step = int(np.gcd.reduce(firsts - firsts.min()))
                return step if step >= self._extents[stores].max() else 0
        return 0


def _extent(line: Line, operand: Operand) -> int:
    if line.op == FIFO:
        entry = line.entry("", 0)
        return entry.slots * entry.slot_bytes
    return operand.extent if operand.dtype else 0
