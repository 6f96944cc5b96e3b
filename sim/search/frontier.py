"""Which points of a grid to time next.

A lower bound rules out most parts. Each of the others is tried at its scouts, and then the search moves on from the
fastest points to those beside them, until none of the fastest has one left.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sim.answers.fixing import TIE
from sim.lang.config import Config
from sim.offers.grid import Grid, Patch, Variation
from sim.search.ranking import FAR, TOO_SLOW, Candidate, nearest_tied, one_of_each_family

_REACH = 0.03  # a part so near the fastest is searched on. Over twice what a part was seen to gain on its scouts


class Point(NamedTuple):
    variation: Variation
    bound_us: float
    maybe_unedited: bool


@dataclass(eq=False)
class Part:
    base: Any
    waiting: list[Point]

    @property
    def bound_us(self) -> float:
        return min((point.bound_us for point in self.waiting), default=math.inf)


class Limits(NamedTuple):
    """A slower candidate could not be listed, tied or recommended; or be the best without an edit."""

    listed_us: float
    unedited_us: float

    def allow(self, point: Point) -> bool:
        return point.bound_us <= self.listed_us or (point.maybe_unedited and point.bound_us <= self.unedited_us)


class Frontier:
    def __init__(self, grid: Grid, top: int, pinned: Sequence[Config], exhaustive: bool) -> None:
        """The `pinned` configurations are timed by the caller, whatever their bound."""
        self._grid, self._top, self._pinned, self._exhaustive = grid, top, pinned, exhaustive
        self._parts: list[Part] = []
        self._part_of: dict[Config, Part] = {}

    def add(self, patch: Patch) -> None:
        part = Part(patch.base, [])
        for each in self._grid.split(patch, with_bounds=not self._exhaustive):
            unedited = self._grid.maybe_unedited(each)
            part.waiting += (Point(change, each.bound_us, change in unedited) for change in self.unpinned(each))
        self._part_of |= {config: part for config in self._pinned if _holds(patch, config)}
        self._parts.append(part)

    def unpinned(self, patch: Patch) -> list[Variation]:
        base, pinned = patch.base.as_dict(), [config.as_dict() for config in self._pinned]
        return [variation for variation in patch.variations if {**base, **variation} not in pinned]

    def take(self, ranked: Sequence[Candidate]) -> tuple[Part, list[Variation]] | None:
        """Given all that has been timed, fastest first. None once nothing else is worth a simulation."""
        for part, points in self._choices(ranked):
            if points:
                part.waiting = [point for point in part.waiting if point not in points]
                return part, [point.variation for point in points]
        return None

    def place(self, configs: Sequence[Config], part: Part) -> None:
        self._part_of |= dict.fromkeys(configs, part)

    def parts_left(self, ranked: Sequence[Candidate]) -> int:
        listed_us = self._limits(ranked).listed_us
        return sum(part.bound_us <= listed_us for part in self._parts if part.waiting)

    def left_out(self, ranked: Sequence[Candidate]) -> Counter[str]:
        limits = self._limits(ranked)
        return Counter(FAR if limits.allow(point) else TOO_SLOW for part in self._parts for point in part.waiting)

    def _choices(self, ranked: Sequence[Candidate]) -> Iterator[tuple[Part, list[Point]]]:
        """The parts that may hold the fastest come first: what they find tightens the limits for all else."""
        limits, tied_us = self._limits(ranked), ranked[0].time_us * (1 + TIE) if ranked else math.inf
        timed = {self._part_of.get(candidate.config) for candidate in ranked}
        parts = sorted((part for part in self._parts if part.waiting), key=lambda part: part.bound_us)

        def openings(part: Part) -> tuple[Part, list[Point]]:
            """Its scouts; or if none of those has given a time, all of it."""
            allowed = list(filter(limits.allow, part.waiting))
            scouts = [point for point in allowed if self._exhaustive or self._grid.is_scout(part.base, point.variation)]
            return part, scouts or allowed * (part not in timed)

        yield from (openings(part) for part in parts if part.bound_us <= tied_us)
        for leader, may_gain in self._leaders(ranked, limits):
            if part := self._part_of.get(leader.config):
                beside = (point for point in part.waiting if self._grid.is_beside(leader.config, point.variation))
                yield part, [point for point in beside if limits.allow(point) and may_gain(point)]
        if chosen := nearest_tied(ranked):
            close = {self._part_of.get(each.config) for each in ranked if each.time_us <= tied_us * (1 + _REACH)}
            for part in (part for part in parts if part in close):
                may_tie = (point for point in part.waiting if point.bound_us <= tied_us)
                yield part, [point for point in may_tie if self._distance(part.base, point) < chosen.distance]
        yield from map(openings, parts)

    def _leaders(
        self, ranked: Sequence[Candidate], limits: Limits
    ) -> Iterator[tuple[Candidate, Callable[[Point], bool]]]:
        """The candidates to move on from, each with what makes a point beside it of interest."""
        if not ranked:
            return
        seen = set()
        for candidate in ranked:
            place = self._part_of.get(candidate.config), candidate.risky
            if place not in seen and candidate.time_us <= ranked[0].time_us * (1 + _REACH):
                yield candidate, lambda _: True
            seen.add(place)
        for candidate in one_of_each_family(ranked)[: self._top]:
            if candidate.time_us <= limits.listed_us:
                yield candidate, partial(self._is_another_row, candidate)
        if chosen := nearest_tied(ranked):
            yield chosen, lambda point: self._distance(chosen.config, point) <= chosen.distance
        for candidate in ranked:
            if not candidate.needs_edit and candidate.time_us <= limits.unedited_us * (1 + _REACH):
                yield candidate, lambda point: point.maybe_unedited

    def _distance(self, base: Config, point: Point) -> tuple[int, float]:
        return self._grid.distance(base.replace(point.variation))

    def _is_another_row(self, listed: Candidate, point: Point) -> bool:
        """One constant away, and in another family."""
        config = listed.config.replace(point.variation)
        return len(config.changes_from(listed.config)) == 1 and self._grid.family(config) != listed.family

    def _limits(self, ranked: Sequence[Candidate]) -> Limits:
        safe = [candidate for candidate in ranked if not candidate.risky]
        if not safe:
            return Limits(math.inf, math.inf)
        default = self._grid.default
        last_places = [*one_of_each_family(ranked)[self._top - 1 : self._top]]
        last_places += (candidate for candidate in ranked if candidate.config == default)
        listed_us = min((candidate.time_us for candidate in last_places), default=math.inf)
        unedited_us = next((candidate.time_us for candidate in safe if not candidate.needs_edit), math.inf)
        return Limits(max(listed_us, safe[0].time_us, ranked[0].time_us * (1 + TIE)), unedited_us)


def _holds(patch: Patch, config: Config) -> bool:
    base, values = patch.base.as_dict(), config.as_dict()
    return any({**base, **variation} == values for variation in patch.variations)
