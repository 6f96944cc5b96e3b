"""Orders a block's instructions as its flags allow, with no notion of time."""

import functools
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.program.instructions import CORES, LANE_NAMES, LANES, PIPES_OF_CORE
from sim.program.program import Program
from sim.program.steps import AWAIT, OWN, SEND, WORK, Step, Steps


class Schedule(NamedTuple):
    """A preference among pipes. Lower ranks go first; within a rank, program order does."""

    name: str
    ranks: tuple[int, ...]


def _favouring(name: str, first: str, last: str = "none") -> Schedule:
    return Schedule(name, tuple(2 if lane == last else 1 - lane.startswith(first) for lane in LANE_NAMES))


CUBE_AHEAD = _favouring("cube ahead", "cube")
VECTORS_AHEAD = _favouring("vectors ahead", "vec")
CUBE_LOADS_LATE = _favouring("cube loads late", "vec", "cube.MTE2")


class Place(NamedTuple):
    """Where a step stands in a block."""

    lane: int
    call: int
    step: Step

    @property
    def core(self) -> int:
        return LANES[self.lane][0]

    @property
    def slot(self) -> tuple[int, int]:
        """The core that owns the step's channel, and the channel."""
        return self.core if self.step.owner == OWN else self.step.owner, self.step.channel


_Offer = tuple[int, int, int, Place]  # a lane's next step, after what orders it: rank, call and position
_steps_of = functools.lru_cache(maxsize=1)(Steps)  # a replay walks one program many times


@dataclass
class Walk:
    """One pass over a block. Iterate it for the steps in order; `stuck` then holds any that can't run."""

    program: Program
    block: int
    schedule: Schedule = CUBE_AHEAD
    stuck: list[Place] = field(default_factory=list)
    flag_peaks: Counter[int] = field(default_factory=Counter)  # the highest count that each flag reached

    def __post_init__(self) -> None:
        self.steps = _steps_of(self.program)
        self.remaining = [self._places(lane) for lane in range(len(LANES))]

    def _places(self, lane: int) -> Iterator[Place]:
        core, pipe = LANES[lane]
        pipe_index = PIPES_OF_CORE[core].index(pipe)
        for call, template in enumerate(self.program.stream(self.block, core).calls["template"].tolist()):
            for step in self.steps.of_template[template][pipe_index]:
                yield Place(lane, call, step)

    def __iter__(self) -> Iterator[Place]:
        ranks, channels = self.schedule.ranks, self.steps.channels
        given = self.steps.initial_tokens * len(CORES)
        taken = [[0] * len(LANES) for _ in given]
        blocked: defaultdict[int, list[_Offer]] = defaultdict(list)
        firsts = filter(None, (next(places, None) for places in self.remaining))
        ready = sorted((ranks[place.lane], place.call, place.step.position, place) for place in firsts)
        while ready:
            offer = heapq.heappop(ready)
            place = offer[-1]
            lane, _, (kind, _, channel, owner, _) = place
            if kind != WORK:
                slot = (LANES[lane][0] if owner == OWN else owner) * len(channels) + channel
                if kind < AWAIT:
                    given[slot] += 1
                    for waiter in blocked.pop(slot, ()):
                        heapq.heappush(ready, waiter)
                elif taken[slot][lane] < given[slot]:
                    taken[slot][lane] += 1
                else:
                    blocked[slot].append(offer)
                    continue
                if kind == SEND:
                    flag = channels[channel].number
                    self.flag_peaks[flag] = max(self.flag_peaks[flag], given[slot] - max(taken[slot]))
            yield place
            if following := next(self.remaining[lane], None):
                heapq.heappush(ready, (ranks[lane], following.call, following.step.position, following))
        self.stuck = sorted(offer[-1] for offers in blocked.values() for offer in offers)

    def finish(self) -> "Walk":
        for _ in self:
            pass
        return self


def can_finish(program: Program, block: int) -> bool:
    """Whether a walk would reach the end. No order changes that, so each pipe simply runs as far as it can."""
    steps = _steps_of(program)
    given = steps.initial_tokens * len(CORES)
    lanes = [_advance(_token_moves(program, steps, block, lane), given) for lane in range(len(LANES))]
    while lanes:
        moved = [next(lane, None) for lane in lanes]
        if None in moved:
            lanes = [lane for lane, state in zip(lanes, moved, strict=True) if state is not None]
        elif not any(moved):
            return False
    return True


def _token_moves(program: Program, steps: Steps, block: int, lane: int) -> Iterator[tuple[bool, int]]:
    """For each step of a lane but its work: whether it waits, and the index of its core's channel."""
    core, pipe = LANES[lane]
    pipe_index, channels = PIPES_OF_CORE[core].index(pipe), len(steps.channels)
    templates = program.stream(block, core).calls["template"].tolist()
    moves = {
        template: [
            (step.kind >= AWAIT, (core if step.owner == OWN else step.owner) * channels + step.channel)
            for step in steps.of_template[template][pipe_index]
            if step.kind != WORK
        ]
        for template in set(templates)
    }
    return itertools.chain.from_iterable(map(moves.__getitem__, templates))


def _advance(moves: Iterator[tuple[bool, int]], given: list[int]) -> Iterator[bool]:
    """Yields whenever the lane has to wait: whether it has moved since the last time."""
    taken, moved = [0] * len(given), False
    for waits, channel in moves:
        while waits and taken[channel] == given[channel]:
            yield moved
            moved = False
        (taken if waits else given)[channel] += 1
        moved = True
