"""Events within a core, flags between cores, and rings that a pair of flags guards."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sim.lang.memory import Buffers, Matrix
from sim.lang.slips import whole
from sim.support.errors import InputError

_MOST_IDS = 2**16


def _listed(ids: Sequence[int]) -> list[int]:
    if not hasattr(ids, "__len__") or not 0 < len(ids) <= _MOST_IDS:
        raise InputError(f"give an id for each slot, as in (0, 1) or range(2), not {ids!r:.40}")
    return [whole("an id", number) for number in ids]


class Event(NamedTuple):
    """One pipe raises it, and another pipe of the same core waits for it. The target "S" is the scalar unit."""

    source: str
    target: str
    id: int = 0


class Events:
    """An event for each slot of a buffer. Any whole number picks one, going round."""

    def __init__(self, source: str, target: str, ids: Sequence[int]) -> None:
        self._events = [Event(source, target, number) for number in _listed(ids)]

    def __getitem__(self, slot: int) -> Event:
        return self._events[slot % len(self._events)]

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)


class Guarded(Buffers):
    """Buffers that own their events: one pipe fills a slot, and another uses it up. See `Core.claim`."""

    def __init__(
        self, slots: Buffers, writer: str, reader: str, free: Sequence[int], ready: Sequence[int] = (0,)
    ) -> None:
        """`free` and `ready` are the ids of the two kinds of event."""
        vars(self).update(vars(slots))
        self.free, self.ready = Events(reader, writer, free), Events(writer, reader, ready)


class Flag(NamedTuple):
    """A counter from the cube core to the vector cores, or back.

    A wait holds the pipe `waited_on`, or else the scalar unit. `cause`, or else `meaning`, labels that idle time.
    `library` names the call of the instruction library that it stands for, which then has the id to itself.
    """

    id: int
    meaning: str
    set_on: str
    waited_on: str | None = None
    cause: str = ""
    library: str = ""


class Flags:
    """A flag for each slot of a buffer. Any whole number picks one, going round."""

    def __init__(
        self, ids: Sequence[int], meaning: str, set_on: str, waited_on: str | None = None, cause: str = ""
    ) -> None:
        self._flags = [Flag(number, meaning, set_on, waited_on, cause) for number in _listed(ids)]

    def __getitem__(self, slot: int) -> Flag:
        return self._flags[slot % len(self._flags)]

    def __iter__(self) -> Iterator[Flag]:
        return iter(self._flags)


class Ring:
    """A FIFO from one stage to another. The consumer frees `period` slots at a time, with one credit."""

    def __init__(self, slots: Buffers, ready: Flag, credit: Any, depth: int, period: int) -> None:
        self.slots, self.ready, self.credit, self.depth, self.period = slots, ready, credit, depth, period

    def __getitem__(self, tile: int) -> Matrix:
        return self.slots[tile % self.depth if self.depth < self.slots.count else tile]

    def needs_credit(self, tile: int) -> bool:
        return tile >= self.depth and tile % self.period == 0

    def gives_credit(self, tile: int) -> bool:
        return tile % self.period == self.period - 1

    def credits_left(self, tiles: int) -> int:
        """Those that have been sent and not taken, once so many tiles have passed."""
        window = -(-self.depth // self.period)
        return tiles // self.period if tiles <= window * self.period else window - (tiles % self.period != 0)
