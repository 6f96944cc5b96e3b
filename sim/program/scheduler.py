"""Orders a block's instructions as its flags allow, with no notion of time."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.program.instructions import LANE_NAMES, LANES, PIPES_OF_CORE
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


@dataclass
class Walk:
    """One pass over a block. Iterate it for the steps in order; `stuck` then holds any that can't run."""

    program: Program
    block: int
    schedule: Schedule = CUBE_AHEAD
    stuck: list[Place] = field(default_factory=list)
    flag_peaks: Counter[int] = field(default_factory=Counter)  # the highest count that each flag reached

    def __post_init__(self) -> None:
        self.steps = Steps(self.program)
        self.remaining = [self._places(lane) for lane in range(len(LANES))]

    def _places(self, lane: int) -> Iterator[Place]:
        core, pipe = LANES[lane]
        pipe_index = PIPES_OF_CORE[core].index(pipe)
        for call, template in enumerate(self.program.stream(self.block, core).calls["template"].tolist()):
            for step in self.steps.of_template[template][pipe_index]:
                yield Place(lane, call, step)

    def __iter__(self) -> Iterator[Place]:
        ready: list[tuple[int, int, int, Place]] = []
        blocked: defaultdict[tuple[int, int], list[Place]] = defaultdict(list)
        given: Counter[tuple[int, int]] = Counter()
        taken: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [0] * len(LANES))

        def offer(place: Place | None) -> None:
            if place is not None:
                heapq.heappush(ready, (self.schedule.ranks[place.lane], place.call, place.step.position, place))

        for places in self.remaining:
            offer(next(places, None))
        while ready:
            place = heapq.heappop(ready)[-1]
            kind, slot = place.step.kind, place.slot
            if kind >= AWAIT:
                if taken[slot][place.lane] == given[slot] + self.steps.initial_tokens[slot[1]]:
                    blocked[slot].append(place)
                    continue
                taken[slot][place.lane] += 1
            elif kind != WORK:
                given[slot] += 1
                for waiter in blocked.pop(slot, ()):
                    offer(waiter)
            if kind == SEND:
                flag = self.steps.channels[slot[1]].number
                self.flag_peaks[flag] = max(self.flag_peaks[flag], given[slot] - max(taken[slot]))
            yield place
            offer(next(self.remaining[place.lane], None))
        self.stuck = sorted(place for places in blocked.values() for place in places)

    def finish(self) -> "Walk":
        for _ in self:
            pass
        return self
