"""What each line, call and function of the source costs."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.program.program import Floats, Ints
from sim.program.sites import Frame, Site

WORKS, SYNCHRONISES, CALL, FUNCTION = "work", "sync", "call", "function"


class LineCost(NamedTuple):
    """Of one line, or of all that a call or a function issues."""

    path: str
    line: int  # of a function, the first that issues anything
    function: str
    kind: str  # WORKS, SYNCHRONISES if it only signals and waits, CALL or FUNCTION
    count: int  # type: ignore[assignment]  # instructions, over the whole launch
    busy_us: float
    waited_us: float
    critical_us: float
    if_free_us: float | None = None
    callers: tuple[str, ...] = ()  # sites

    @property
    def site(self) -> str:
        return str(Frame(self.path, self.line))

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in self._asdict().items() if name not in ("path", "line")}
        return {"site": self.site, **figures, "callers": list(self.callers)}


class SiteCosts(NamedTuple):
    """The last axis of each array is `sites`. Times are in µs."""

    sites: Sequence[Site]
    counts: Floats
    works: NDArray[np.bool_]
    busy: Floats  # [pipe, site]
    stalled: Floats  # [pipe, site]: at its waits
    awaited: Floats  # [pipe, site]: for its work
    critical: Floats
    critical_drains: Floats  # at its barriers on the critical path
    serving: Floats  # of the busiest flag server, for its flags


class Part(NamedTuple):
    """Of the source."""

    cost: LineCost
    sites: tuple[int, ...]
    promise: float  # a guess at what it would gain if it were free, to choose those worth simulating


def own_lines(costs: SiteCosts) -> list[Part]:
    """The lines that issue instructions themselves."""
    return _parts(costs, lambda site: range(min(len(site), 1)), _line_of, None)


def calling_lines(costs: SiteCosts) -> list[Part]:
    return _parts(costs, lambda site: range(1, len(site)), _line_of, CALL)


def functions(costs: SiteCosts) -> list[Part]:
    def named(site: Site) -> Iterator[int]:
        return (depth for depth, frame in enumerate(site) if frame.function)

    return _parts(costs, named, lambda frame: (frame.path, frame.function), FUNCTION)


def _line_of(frame: Frame) -> Hashable:
    return frame.path, frame.line


def _parts(
    costs: SiteCosts, depths: Callable[[Site], Iterable[int]], key: Callable[[Frame], Hashable], kind: str | None
) -> list[Part]:
    """A part holds the sites that have its key at one of their `depths`."""
    members: defaultdict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for number in np.flatnonzero(costs.counts > 0).tolist():
        site = costs.sites[number]
        for each, depth in {key(site[depth]): depth for depth in depths(site)}.items():
            members[each].append((number, depth))
    if not members:
        return []
    listed: Ints = np.array([number for each in members.values() for number, _ in each])
    firsts = np.cumsum([0, *map(len, members.values())])[:-1]

    def total(figures: NDArray[Any]) -> Floats:
        return np.add.reduceat(figures[..., listed].astype(np.float64), firsts, axis=-1)

    busy, critical, works = total(costs.busy).max(axis=0), total(costs.critical), total(costs.works) > 0
    waited = np.maximum(total(costs.stalled), total(costs.awaited)).max(axis=0)
    # Work beside the path still takes bandwidth or flag service, and is next in line once the path is shorter.
    promises = critical + (busy + total(costs.serving)) / 4 + total(costs.critical_drains)
    columns = (each.tolist() for each in (total(costs.counts), works, busy, waited, critical, promises))
    parts = []
    for each, count, does_work, works_for, waits, path, promise in zip(members.values(), *columns, strict=True):
        frame = min(costs.sites[number][depth] for number, depth in each)
        above = sorted({caller for number, depth in each for caller in costs.sites[number][depth + 1 : depth + 2]})
        own_kind = kind or (WORKS if does_work else SYNCHRONISES)
        callers = tuple(dict.fromkeys(map(str, above)))
        cost = LineCost(
            frame.path, frame.line, frame.function, own_kind, round(count), works_for, waits, path, None, callers
        )
        parts.append(Part(cost, tuple(number for number, _ in each), promise))
    return parts
