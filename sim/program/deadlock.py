"""Explains why a block cannot finish: the cycle of waits."""

from typing import NamedTuple

from sim.program.instructions import CORES, LANE_NAMES
from sim.program.program import SETUP
from sim.program.scheduler import Place, Walk
from sim.program.steps import HOLD, SEND, SIGNAL


class Wait(NamedTuple):
    """One link of the cycle: who waits, for what, and where the missing signal would come from."""

    waiter: str
    stage: str
    tile: int
    awaited: str
    setter_stage: str
    setter_tile: int

    def __str__(self) -> str:
        here, there = _spell(self.stage, self.tile), _spell(self.setter_stage, self.setter_tile)
        setter = "that same stage sets only afterwards" if there == here else f"only {there} sets"
        return f"{self.waiter} waits in {here} for {self.awaited}, which {setter}"


def _spell(stage: str, tile: int) -> str:
    return "the block's exit" if stage == SETUP else f"{stage} of tile {tile}"


def wait_cycle(walk: Walk) -> list[Wait]:
    """The waits of a finished, stuck walk that hold each other up, in order."""
    stuck = {place.lane: place for place in walk.stuck}
    setters: dict[tuple[int, int], Place] = {}
    for lane in stuck:
        for place in walk.remaining[lane]:
            if place.step.kind in (SIGNAL, SEND):
                setters.setdefault(place.slot, place)
    chain = [walk.stuck[0]]
    while (setter := setters.get(chain[-1].slot)) and stuck[setter.lane] not in chain:
        chain.append(stuck[setter.lane])
    cycle = chain[chain.index(stuck[setter.lane]) :] if setter else chain[-1:]
    # Events within a core only pass a wait along, so name them only when no flag is involved.
    on_flags = [place for place in cycle if walk.steps.channels[place.step.channel].kind == "flag"]
    named = on_flags or cycle
    first = named.index(min(named))  # tell it from the cube's side
    return [_describe(walk, place, setters.get(place.slot, place)) for place in named[first:] + named[:first]]


def _describe(walk: Walk, place: Place, setter: Place) -> Wait:
    channel = walk.steps.channels[place.step.channel]
    if channel.kind == "flag":
        awaited = f"flag {channel.number} ({walk.program.flags[channel.number].meaning})"
    elif channel.kind == "event":
        awaited = f"event {channel.event[0]}→{channel.event[1]} {channel.number}"
    else:
        awaited = f"L0C@{channel.number} to be {channel.kind}"
    here, there = (walk.program.stream(walk.block, each.core) for each in (place, setter))
    return Wait(
        CORES[place.core] if place.step.kind == HOLD else LANE_NAMES[place.lane],
        here.template(place.call).stage,
        here.tile(place.call),
        awaited,
        there.template(setter.call).stage,
        there.tile(setter.call),
    )
