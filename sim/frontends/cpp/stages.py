"""Cuts streams into calls of stages, which are the kernel's functions or stretches of one, and numbers tiles."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.frontends.cpp.lines import BIND, ENTRY, FLAGS, Line
from sim.frontends.cpp.running import Steps
from sim.program.program import SETUP, Ints
from sim.program.sites import Frame, Site

_MOST_STRETCHES, _LONG_FUNCTION = 6, 12  # of one function; lines that work
_NEARLY_ALL = 0.75


class Calls(NamedTuple):
    starts: Ints  # the first step of each
    stage: Ints
    tile: Ints
    part: Ints


class Stages:
    """Of the lines with these numbers. `examples` holds a run of each kind of core, by whether that is the cube."""

    def __init__(self, lines: Sequence[Line], used: Sequence[int], examples: Mapping[bool, Steps]) -> None:
        self._lines, self._examples = lines, examples
        self._numbers: dict[tuple[str, bool], int] = {}
        self._by_line: set[int] = set()
        # For each line: its stage, the depth of the frame whose call is the stage's, and in a stretch its line there.
        self.stage, self._depth, self._rank = np.zeros((3, len(lines)), np.int32)
        for on_cube in examples:
            own = [n for n in used if lines[n].on_cube == on_cube and lines[n].op != BIND]
            self._assign([n for n in own if not lines[n].site], SETUP, None)
            self._divide([n for n in own if lines[n].site], 0)
        shared = Counter(name for name, _ in self._numbers if name != SETUP)
        self.names = [
            f"{name} ({'cube' if on_cube else 'vector'})" if shared[name] > 1 else name
            for name, on_cube in self._numbers
        ]
        self._is_entry = np.array([line.op == ENTRY for line in lines], bool)
        self._may_loop = (self._rank > 0) & [line.writes_memory and line.op == "store" for line in lines]  # all alone
        self._marks = np.array([_mark(line) for line in lines], np.int32)

    def _frame(self, number: int, level: int) -> Frame:
        return self._lines[number].site[-1 - level]

    def _assign(self, numbers: Sequence[int], name: str, level: int | None, by_line: bool = False) -> None:
        for number in numbers:
            line = self._lines[number]
            self.stage[number] = stage = self._numbers.setdefault((name, line.on_cube), len(self._numbers))
            self._depth[number] = -1 if level is None else line.depths[-1 - level]
            if by_line and level is not None:
                self._rank[number] = self._frame(number, level).line
                self._by_line.add(stage)

    def _work(self, numbers: Sequence[int], below: int = 0) -> int:
        """The lines of source that work, told apart only below a level."""
        working = (self._lines[n].site for n in numbers if self._lines[n].works)
        return len({site[: len(site) - below] for site in working})

    def _callees(self, numbers: Sequence[int], level: int) -> tuple[list[int], dict[str, list[int]]]:
        """A function's own lines, with those of its small helpers, and those of each other function that it calls."""
        own, called = list[int](), defaultdict[str, list[int]](list)
        for number in numbers:
            is_own = len(self._lines[number].site) == level + 1
            (own if is_own else called[self._frame(number, level + 1).function]).append(number)
        works = self._work(own) > 0
        for name, inner in list(called.items()):
            callers, size = len({self._frame(n, level) for n in inner}), self._work(inner, level + 1)
            is_local = not any(self._lines[n].in_memory or self._lines[n].op in FLAGS for n in inner)
            if not size or (works and callers >= (2 if size == 1 or is_local else 4)):
                own += called.pop(name)
        return own, called

    def _divide(self, numbers: Sequence[int], level: int) -> None:
        own, called = self._callees(numbers, level)
        self._cut(own, level)
        for name, inner in called.items():
            if self._only_drives(inner, level + 1, self._work(inner) / self._work(numbers)):
                self._divide(inner, level + 1)
            else:
                self._assign(inner, f"{name}()" if name == SETUP else name, level + 1)

    def _only_drives(self, numbers: Sequence[int], level: int, share: float) -> bool:
        """Whether a function that does this share of its caller's work holds the stages, and is none itself."""
        if share < _NEARLY_ALL:
            return False
        own, called = self._callees(numbers, level)
        if len(called) > 1 and not self._work(own):
            return True
        first, steps = self._lines[numbers[0]], self._examples[self._lines[numbers[0]].on_cube]
        entered = np.flatnonzero(np.isin(steps.line, numbers) & (steps.kept <= first.depths[-1 - level]))
        is_called_once = np.diff(np.searchsorted(entered, steps.edges)).max(initial=0) <= 1
        return bool(is_called_once and (share == 1 or len(called) > 1))

    def _cut(self, numbers: Sequence[int], level: int) -> None:
        """A stretch ends where something has been stored, and the next thing begins."""
        if not self._work(numbers):
            return self._assign(numbers, SETUP, None)
        at = defaultdict[int, list[int]](list)
        for number in numbers:
            at[self._frame(number, level).line].append(number)
        stretches: list[list[int]] = [[]]
        is_long = self._work(numbers) >= _LONG_FUNCTION or any(self._lines[n].op in FLAGS for n in numbers)
        has_stored = False
        for row in sorted(at):
            lines = [self._lines[number] for number in at[row]]
            begins = any(line.op == "xwait" or (line.works and not line.writes_memory) for line in lines)
            if is_long and has_stored and begins:
                stretches.append([])
                has_stored = False
            stretches[-1] += at[row]
            has_stored |= any(line.writes_memory for line in lines)
        sizes = [self._work(each) for each in stretches]
        while len(stretches) > _MOST_STRETCHES or 0 in sizes:
            first = max(sizes.index(0) - 1, 0) if 0 in sizes else int(np.add(sizes[:-1], sizes[1:]).argmin())
            stretches[first : first + 2] = [stretches[first] + stretches[first + 1]]
            sizes[first : first + 2] = [sizes[first] + sizes[first + 1]]
        for stretch in stretches:
            frame = self._frame(stretch[0], level)
            name = f"{frame.function}:{frame.line}" if len(stretches) > 1 or frame.function == SETUP else frame.function
            self._assign(stretch, name, level, by_line=True)
        return None

    def site_within(self, number: int) -> Site:
        """A line's site, less the callers of its stage."""
        line = self._lines[number]
        return tuple(frame for frame, depth in zip(line.site, line.depths, strict=True) if depth >= self._depth[number])

    def calls(self, steps: Steps) -> Calls:
        stage, rank = self.stage[steps.line], self._rank[steps.line]
        is_start = steps.kept.view(np.int32) <= self._depth[steps.line]
        is_start[1:] |= (stage[1:] != stage[:-1]) | (rank[1:] < rank[:-1])
        is_start[1:] |= (steps.line[1:] == steps.line[:-1]) & self._may_loop[steps.line[1:]]
        is_start[steps.edges[steps.edges < len(stage)]] = True
        starts = np.flatnonzero(is_start)
        stage, stream = stage[starts], np.searchsorted(steps.edges, starts, "right")

        entries = np.flatnonzero(self._is_entry[steps.line] & (steps.offset >= 0))[::-1]  # so that a call's first stays
        index = np.full(len(starts), -1)
        index[np.searchsorted(starts, entries, "right") - 1] = steps.offset[entries]
        marked = np.flatnonzero(self._marks[steps.line])
        marks, owner = self._marks[steps.line[marked]], np.searchsorted(starts, marked, "right") - 1

        tile, part = np.zeros((2, len(starts)), np.int64)
        for number in np.unique(stage).tolist():
            if self.names[number] == SETUP:
                continue
            own = np.flatnonzero(stage == number)
            is_first, places = np.diff(stream[own], prepend=-1) > 0, np.arange(len(own))
            if (index[own] >= 0).any():
                tile[own] = np.maximum(index[own][_latest((index[own] >= 0) | is_first)], 0)
            else:
                is_own = (stage[owner] == number) & ((marks != _STORES) | (number in self._by_line))
                tile[own] = _counted(marks[is_own], np.searchsorted(own, owner[is_own]), is_first)
            part[own] = places - _latest(is_first | (np.diff(tile[own], prepend=-1) != 0))
        return Calls(starts, stage.astype(np.int64), tile, part)


_STORES = 1


def _mark(line: Line) -> int:
    """What may end a tile is positive, and what may begin one is negative."""
    if line.flag_modes == ():
        return (2 + line.integers[2] % 64) * (1 if line.op == "xset" else -1)
    return _STORES * line.writes_memory


def _latest(is_marked: NDArray[np.bool_]) -> Ints:
    """For each place: the last marked one up to it."""
    return np.maximum.accumulate(np.where(is_marked, np.arange(len(is_marked)), 0))


def _counted(marks: Ints, call: Ints, is_first: NDArray[np.bool_]) -> Ints:
    """The tiles of one stage's calls: by the flag that most of them have, or else by their stores, or one for each."""
    has, closes = np.ones(len(is_first), bool), True
    kinds = np.unique(marks[marks != _STORES]).tolist() or [_STORES]
    best = max(kinds, key=lambda kind: (len(np.unique(call[marks == kind])), kind))
    if len(found := np.unique(call[marks == best])) > is_first.sum():
        has, closes = np.isin(np.arange(len(is_first)), found), best > 0
    before = has.cumsum() - has
    counts: Ints = before - before[_latest(is_first)]
    return counts if closes else np.maximum(counts + has - 1, 0)
