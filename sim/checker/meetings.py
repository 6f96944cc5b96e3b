"""The order that all-core barriers put between blocks.

A meeting is the k-th round of one flag of the mode EVERY: each core's k-th wait follows every core's k-th set. So an
instruction precedes one of another block if, for some flag, the first round that it is *before* is no later than the
last round that the other is *after*.
"""

import functools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim.checker.deadlock import deadlock
from sim.checker.findings import DEADLOCK, Finding, Wait
from sim.checker.footprints import Footprints
from sim.checker.graph import Graph, Small
from sim.program.instructions import CORES, EVERY
from sim.program.program import Ints, Program
from sim.program.steps import AWAIT, WORK, steps_of
from sim.support.progress import stop_if_asked

NO_ROUND = np.iinfo(np.int32).max


class Standing(NamedTuple):
    """Of some steps. Rounds count from 1."""

    after: Small  # [step, flag]: 0 if none
    before: Small  # [step, flag]: NO_ROUND if none
    turn: Ints  # its place in a legal order of its block


class _Arrivals(NamedTuple):
    """One core's sets of one flag."""

    block: int
    core: int
    steps: Small
    after: Small


class _Block:
    def __init__(self, program: Program, block: int) -> None:
        self.graph = graph = Graph(program, block)
        self.walk, count = graph.walk(), len(graph.steps.channels)
        self.flags = [number for number, channel in enumerate(graph.steps.channels) if channel.kind == EVERY]
        awaits = np.flatnonzero(graph.kind == AWAIT)
        slots = graph.slot[awaits]
        self.waits: list[list[Ints]] = []  # [flag][core]
        self.sets: list[dict[int, Small]] = []  # [flag][core that takes part]
        for flag in self.flags:
            cores = graph.steps.meeting_cores(graph.channel(flag))
            own = awaits[slots == cores[0] * count + flag]
            self.waits.append([own[graph.core[own] == core] for core in range(len(CORES))])
            self.sets.append({core: graph.givers(core * count + flag) for core in graph.members(flag)})

    @functools.cached_property
    def _clocks(self) -> Small:
        return self.graph.clocks(self.walk.order)

    def after(self, steps: Any) -> Small:
        """By the waits of this block alone."""
        found, lanes = np.zeros((len(self.flags), len(steps)), np.int32), self.graph.lane
        for last, of_cores in zip(found, self.waits, strict=True):
            for waits in of_cores:
                for lane in np.unique(lanes[waits]).tolist():
                    rounds = np.flatnonzero(lanes[waits] == lane)
                    passed = np.searchsorted(waits[rounds], self._clocks[steps, lane], side="right")
                    np.maximum(last, np.append(0, rounds + 1)[passed], out=last, casting="unsafe")
        return found.T

    def before(self, steps: Ints) -> Small:
        found, lanes = np.full((len(self.flags), len(steps)), NO_ROUND, np.int32), self.graph.lane[steps]
        for first, of_cores in zip(found, self.sets, strict=True):
            for sets in of_cores.values():
                reached = np.maximum.accumulate(self._clocks[sets], axis=0)
                for lane in np.unique(lanes).tolist():
                    own = np.flatnonzero(lanes == lane)
                    missed = np.searchsorted(reached[:, lane], steps[own])
                    first[own] = np.minimum(first[own], np.where(missed < len(sets), missed + 1, NO_ROUND))
        return found.T

    def standing(self, rows: Footprints) -> Standing:
        graph, turn = self.graph, np.empty(len(self.graph.lane), np.int64)
        work = np.flatnonzero(graph.kind == WORK)
        steps = work[np.searchsorted(graph.instruction[work], graph.instructions(rows.core, rows.call, rows.position))]
        turn[self.walk.order] = np.arange(len(turn))
        return Standing(self.after(steps), self.before(steps), turn[steps])


class Meetings:
    def __init__(self, program: Program) -> None:
        self._steps = steps_of(program)
        self._arrivals: list[list[_Arrivals]] = [[] for each in self._steps.channels if each.kind == EVERY]
        self._known: list[Small] = []  # [flag][round]: the last round of each flag that it follows
        self.hang = self._hold(program)

    def _hold(self, program: Program) -> Finding | None:
        """Every meeting that can take place. Returns the deadlock, if a core waits for one that cannot."""
        waited = np.zeros((program.blocks, len(self._arrivals)), np.int64)
        for number, block in _blocks(program):
            if len(block.walk.order) < len(block.graph.lane):
                return deadlock(block.graph, block.walk)
            waited[number] = [max(map(len, waits)) for waits in block.waits]
            for arrivals, of_cores in zip(self._arrivals, block.sets, strict=True):
                arrivals += [_Arrivals(number, core, sets, block.after(sets)) for core, sets in of_cores.items()]
        channels = [each for each in self._steps.channels if each.kind == EVERY]
        needs: list[Any] = []
        for channel, arrivals in zip(channels, self._arrivals, strict=True):
            is_full = len(arrivals) >= self._steps.quorum(channel, program) and arrivals[-1].block < program.groups
            rounds = min(len(each.steps) for each in arrivals) if is_full else 0
            needs.append(np.max([each.after[:rounds] for each in arrivals], axis=0) if rounds else waited[:0])
        held = self._close(needs)
        stuck = np.argwhere(waited > held)
        if not len(stuck):
            return None
        # A flag that lacks a set is the cause, and those that wait behind it only follow.
        number, flag = min(stuck.tolist(), key=lambda each: held[each[1]] < len(needs[each[1]]))
        return self._hang(_Block(program, number), flag, int(held[flag]))

    def _close(self, needs: list[Small]) -> Ints:
        """`needs` has, for each round, those that some core waits for before it comes. Returns how many are held."""
        count = len(needs)
        held, self._known = np.zeros(count, np.int64), [np.zeros((len(each) + 1, count), np.int32) for each in needs]
        while True:
            before = held.sum()
            for flag, (need, known) in enumerate(zip(needs, self._known, strict=True)):
                while (last := held[flag]) < len(need) and (need[last] <= held).all():
                    earlier = (self._known[other][need[last, other]] for other in range(count))
                    known[last + 1] = functools.reduce(np.maximum, earlier, known[last])
                    held[flag] = known[last + 1, flag] = last + 1
            if held.sum() == before:
                return held

    def _hang(self, block: _Block, flag: int, held: int) -> Finding:
        graph, arrivals = block.graph, self._arrivals[flag]
        program, step = graph.program, next(waits[held] for waits in block.waits[flag] if len(waits) > held)
        line, quorum = graph.line(step), self._steps.quorum(graph.channel(block.flags[flag]), program)
        if len(arrivals) < quorum:
            why = f"it waits for {quorum} cores, and the launch has {len(arrivals)} of that kind"
        elif arrivals[-1].block >= program.groups:
            why = (
                f"it waits for {arrivals[-1].block + 1} blocks, and only {program.groups} run at once. The others "
                "cannot start until one ends"
            )
        elif absent := next((each for each in arrivals if len(each.steps) <= held), None):
            why = f"{CORES[absent.core]} of block {absent.block} ends without coming to it"
        else:
            late = max(arrivals, key=lambda each: int(each.after[held].sum()))
            why = f"{CORES[late.core]} of block {late.block} comes to it only after a barrier that is never passed"
        wait = Wait(graph.lane_name(step), line.stage, line.tile, graph.token_name(graph.slot[step]), "", 0)
        message = (
            f"Block {program.first_block + graph.block} never finishes: {line} is round {held + 1} of an all-core "
            f"barrier, but {why}."
        )
        return Finding("deadlock", DEADLOCK, message, graph.block, waits=(wait,), instructions=(line,))

    def _closed(self, after: Small) -> Small:
        """With the rounds that other blocks put before those."""
        return functools.reduce(np.maximum, (known[after[:, flag]] for flag, known in enumerate(self._known)))

    def standing(self, program: Program, rows: Footprints) -> Standing:
        """Of a launch that finishes."""
        edges = np.searchsorted(rows.block, np.arange(program.blocks + 1))
        parts = [
            block.standing(rows.where(np.arange(edges[number], edges[number + 1])))
            for number, block in _blocks(program)
        ]
        after, before, turn = map(np.concatenate, zip(*parts, strict=True))
        return Standing(self._closed(after), before, turn)

    def levels(self, program: Program, block: int) -> Ints:
        """For each of a block's instructions, a number that is greater than that of all it follows in other blocks."""
        own = _Block(program, block)
        levels = np.zeros(len(own.graph.call), np.int64)
        after = self._closed(own.after(np.arange(len(own.graph.lane))))
        np.maximum.at(levels, own.graph.instruction, after.sum(axis=1))
        return levels


def _blocks(program: Program) -> Iterator[tuple[int, _Block]]:
    """One at a time, since a long one is large."""
    for number in range(program.blocks):
        stop_if_asked()
        yield number, _Block(program, number)


_known: weakref.WeakKeyDictionary[Program, Meetings] = weakref.WeakKeyDictionary()


def meetings_of(program: Program) -> Meetings:
    if program not in _known:
        _known[program] = Meetings(program)
    return _known[program]
