"""One block's steps, and what each must wait for."""

import copy
import weakref
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker import passes
from sim.checker.findings import Line, line_of
from sim.checker.passes import ALL_LANES, FIRST_SCALAR_LANE, NONE, RELAY_LANE
from sim.program.instructions import CORES, LANE_NAMES, LANES, Instruction
from sim.program.program import Ints, Program
from sim.program.steps import AWAIT, FLAG_KINDS, OWN, RELAY, SCALAR, Channel, spread, steps_of

Small = NDArray[np.int32]

_NO_RANKS, _NO_ASSUMPTIONS = np.zeros(0, np.int64), np.zeros((0, 2), np.int32)
_FIRST_LANES = [[core for core, _ in LANES].index(core) for core in range(len(CORES))]


class Walk(NamedTuple):
    order: Small  # the steps that ran
    stuck: Small  # each lane's first step that did not, or NONE


class _Parts(NamedTuple):
    first: Ints  # of each distinct instruction
    counts: Ints
    lane: Small  # [core, part]
    slot: Small  # [core, part]: the owning core's copy of the channel
    kind: Small


_known_parts: weakref.WeakKeyDictionary[Program, _Parts] = weakref.WeakKeyDictionary()


def _parts_of(program: Program) -> _Parts:
    if program not in _known_parts:
        steps, core = steps_of(program), np.arange(len(CORES))[:, None]
        counts = np.array([len(parts) for parts in steps.steps], np.int64)
        pipe, kind, channel, owner = np.array([p[:4] for parts in steps.steps for p in parts], int).reshape(-1, 4).T
        lane = np.where(pipe == SCALAR, FIRST_SCALAR_LANE + core, np.take(_FIRST_LANES, core) + pipe)
        lane[:, pipe == RELAY] = RELAY_LANE
        slot = np.where(owner == OWN, core, owner) * len(steps.channels) + channel
        lane, slot, kind = (column.astype(np.int32) for column in (lane, slot, kind))
        _known_parts[program] = _Parts(counts.cumsum() - counts, counts, lane, slot, kind)
    return _known_parts[program]


class Graph:
    """Instructions and steps are numbered in the order of the listing: the cube's, then each vector core's."""

    def __init__(self, program: Program, block: int) -> None:
        self.program, self.block, self.steps = program, block, steps_of(program)
        self.streams = [program.stream(block, core) for core in range(len(CORES))]
        self.calls = np.concatenate([stream.calls for stream in self.streams])
        self.first_calls = np.cumsum([0, *(len(stream.calls) for stream in self.streams)])
        template = self.calls["template"]
        # For each instruction:
        self.call, self._place = spread(self.steps.starts[template], program.lengths[template])
        self.distinct = self.steps.lines[self._place]
        self.first_lines = np.searchsorted(self.call, self.first_calls)
        # For each step:
        parts = _parts_of(program)
        self.instruction, part = spread(parts.first[self.distinct], parts.counts[self.distinct])
        sizes = np.diff(np.searchsorted(self.instruction, self.first_lines))
        self.core = np.repeat(np.arange(len(CORES), dtype=np.int32), sizes)
        self.kind, part = parts.kind[part], part + self.core * len(parts.kind)
        self.lane, self.slot = parts.lane.take(part), parts.slot.take(part)
        self._link()

    def _link(self) -> None:
        slots = len(CORES) * max(len(self.steps.channels), 1)
        ends, self.taken = np.zeros(slots + 1, np.int32), np.zeros((len(CORES), slots), np.int32)
        givers, self.source, self.gate, self._following = np.empty((4, len(self.lane)), np.int32)
        self._heads = np.full(ALL_LANES, NONE, np.int32)
        links = (self.source, self.gate, self._following, self._heads)
        passes.link(self.lane, self.core, self.kind, self.slot, ends, self.taken, givers, *links)
        self.given = np.diff(ends[:-1], prepend=0)
        self.all_givers, self._giver_ends = givers[: ends[-1]], ends  # slot after slot
        for number, channel in enumerate(self.steps.channels):
            for core in set(self.steps.meeting_cores(channel)) - set(self.members(number)) if channel.quorum else ():
                self.source[(self.kind == AWAIT) & (self.slot == core * len(self.steps.channels) + number)] = NONE

    def members(self, slot: int) -> tuple[int, ...]:
        """This block's cores that a meeting waits for."""
        cores, quorum = self.steps.meeting_cores(channel := self.channel(slot)), channel.quorum
        return cores[: max(quorum - (self.program.first_block + self.block) * len(cores), 0)] if quorum else cores

    def of_twin(self, block: int) -> "Graph":
        """For a block with the same calls."""
        twin = copy.copy(self)
        twin.block, twin.streams = block, [self.program.stream(block, core) for core in range(len(CORES))]
        return twin

    def givers(self, slot: int) -> Small:
        return self.all_givers[self._giver_ends[slot] - self.given[slot] : self._giver_ends[slot]]

    def channel(self, slot: int) -> Channel:
        return self.steps.channels[slot % len(self.steps.channels)]

    def walk(self, ranks: Ints = _NO_RANKS, assumed: Small | None = None) -> Walk:
        """A legal order. Given a choice, the lowest rank goes first, and a step follows those `assumed` before it."""
        heads, order = self._heads.copy(), np.empty(len(self.lane), np.int32)
        done, before = np.zeros(len(order) + 2, bool), _NO_ASSUMPTIONS if assumed is None else assumed
        return Walk(
            order[: passes.walk(self.source, self.gate, self._following, ranks, before, heads, done, order)], heads
        )

    def clocks(self, order: Small) -> Small:
        """[step, lane]: the last step of that lane that precedes the step."""
        clocks = np.empty((len(order) + 1, ALL_LANES), np.int32)
        clocks[NONE] = NONE
        passes.clock(order, self.lane, self.source, self.gate, np.full(ALL_LANES, NONE, np.int32), clocks)
        return clocks

    @property
    def cores(self) -> Ints:
        """[instruction] -> its core."""
        return np.repeat(np.arange(len(CORES)), np.diff(self.first_lines))

    @cached_property
    def places(self) -> Ints:
        """[instruction] -> its core, its call in that core's stream, and its position in that call."""
        core = self.cores
        position = self._place - self.steps.starts[self.calls["template"][self.call]]
        return np.stack([core, self.call - self.first_calls[core], position], axis=1)

    @property
    def sites(self) -> Ints:
        """[instruction] -> a number for its site."""
        return self.steps.sites[self._place]

    def instructions(self, core: Ints, call: Ints, position: Ints) -> Ints:
        """The numbers of those at these places. `call` is in the program's table."""
        own = call - self.program.spans[self.block, core, 0] + self.first_calls[core]
        return np.asarray(np.searchsorted(self.call, own) + position)

    def instruction_at(self, step: Any) -> Instruction:
        core, call, position = self.places[self.instruction[step]].tolist()
        return self.streams[int(core)].instruction(call, position)

    def line(self, step: Any) -> Line:
        core, call, position = self.places[self.instruction[step]].tolist()
        return line_of(self.program, self.block, core, self.streams[core].first_call + call, position)

    def lane_name(self, step: Any) -> str:
        if self.lane[step] == RELAY_LANE:
            return "cube.MTE3"
        return CORES[self.core[step]] if self.lane[step] >= FIRST_SCALAR_LANE else LANE_NAMES[self.lane[step]]

    def token_name(self, slot: int) -> str:
        channel = self.channel(slot)
        if channel.kind in FLAG_KINDS:
            return f"flag {channel.number} ({self.program.flags[channel.number].meaning})"
        if channel.kind == "event":
            return f"event {channel.event[0]}→{channel.event[1]} {channel.number}"
        return "its pipes to drain" if channel.kind == "barrier" else f"L0C@{channel.number} to be {channel.kind}"
