"""The events that would end the races between the pipes of a core, and the barriers for hazards within one pipe."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.program.instructions import barrier
from sim.program.sites import Frame, Site
from sim.support.progress import stop_if_asked
from sim.waits.changes import AFTER, BEFORE, Change, Edit, edited, edits_of, lines_of
from sim.waits.needs import Needs, Order, Pairs
from sim.waits.sparing import Editable, Timer
from sim.waits.trials import Edits, Subject, free_event

_MOST_REPAIRS, _MOST_PLACES = 64, 10


class _Race(NamedTuple):
    needs: Needs
    pair: Pairs

    @property
    def sites(self) -> tuple[Site, ...]:
        return tuple(self.needs.sites(np.append(self.pair.earlier, self.pair.later)))


class _Standing(NamedTuple):
    """Of the subjects under some edits."""

    racing: list[tuple[Needs, Pairs]]

    @property
    def by_sites(self) -> Counter[tuple[Site, ...]]:
        return Counter(each for needs, pairs in self.racing for each in _sites(needs, pairs))

    def nearest(self, but: set[tuple[Site, ...]]) -> _Race | None:
        for needs, pairs in self.racing:
            if len((left := pairs.where(np.array([each not in but for each in _sites(needs, pairs)], bool))).later):
                return _Race(needs, needs.nearest(left))
        return None


def _sites(needs: Needs, pairs: Pairs) -> Iterator[tuple[Site, ...]]:
    return zip(needs.sites(pairs.earlier), needs.sites(pairs.later), strict=True)


class Repairs:
    def __init__(self, subjects: Sequence[Subject], time: Timer, can_edit: Editable) -> None:
        self._subjects, self._time, self._can_edit = subjects, time, can_edit
        self._needs = [[Needs(each.program, b, as_listed=True) for b in each.shortest_first] for each in subjects]
        self._cores = defaultdict[Frame, set[bool]](set)
        for template in (template for subject in subjects for template in subject.program.templates):
            for line in {line for site in template.sites for line in lines_of(site)}:
                self._cores[line].add(template.on_cube)

    def after(self, base: Edits = ()) -> list[Change]:
        """As many as can be made once these edits are. The nearest pair goes first, as its event often ends others."""
        made, hopeless = list[Change](), set[tuple[Site, ...]]()
        standing = self._standing(base)
        while standing and len(made) < _MOST_REPAIRS and (race := standing.nearest(hopeless)):
            if best := self._best(race, base + edits_of(made), standing):
                made.append(Change(best[0], f"It ends {race.needs.told(race.pair)}.", repairs=True))
                standing = best[1]
            else:
                hopeless.add(race.sites)
        for change in made[:-1]:  # a later one may do its work too
            fewer = [each for each in made if each is not change]
            if standing and (other := self._standing(base + edits_of(fewer))) and other.by_sites <= standing.by_sites:
                made = fewer
        return made

    def _standing(self, edits: Edits) -> _Standing | None:
        """None if they hang, or bring a warning."""
        racing = []
        for subject, blocks in zip(self._subjects, self._needs, strict=True):
            program = edited(subject.program, edits)
            for needs in blocks:
                stop_if_asked()
                if (order := Order(program, needs.block)).hangs or needs.new_warning(order):
                    return None
                racing.append((needs, needs.racing(order)))
        return _Standing(racing)

    def _best(self, race: _Race, made: Edits, before: _Standing) -> tuple[Edits, _Standing] | None:
        """The quickest of those that end most races between its two lines. One that the text can take goes first."""
        count = before.by_sites[race.sites]
        for only_editable in (True, False):
            tried = [(edits, self._standing(made + edits)) for edits in self._remedies(race, made, only_editable)]
            ranked = [(after.by_sites, edits, after) for edits, after in tried if after]
            least = min((left[race.sites] for left, _, _ in ranked), default=count)
            if least < count:
                best = (each for each in ranked if each[0][race.sites] == least)
                return min(best, key=lambda each: (self._time(made + each[1]), each[0].total()))[1:]
        return None

    def _remedies(self, race: _Race, made: Edits, only_editable: bool) -> Iterator[Edits]:
        """A set and its wait side by side, anywhere between the two instructions; or each beside its own."""
        needs, work = race.needs, np.arange(race.pair.earlier[0], race.pair.later[0] + 1)
        pipes, sites = needs.pipes(work), needs.sites(work)
        source, target = pipes[0], pipes[-1]
        event = free_event(self._subjects, made, source, target)
        added = event or (barrier(source if source == target else "ALL"),)

        def beside(action: str, at: int) -> list[Edit]:
            edits = (Edit(action, line, added) for line in lines_of(sites[at]) if len(self._cores[line]) == 1)
            return [edit for edit in edits if not only_editable or self._can_edit(edit)]

        # Up to the source's next work, a set waits for no more than it must. After the target's last, no more is held.
        next_work, last_work = pipes.index(source, 1) if source in pipes[1:] else -1, _last(pipes[:-1], target)
        places = [(BEFORE, -1), (AFTER, 0), (AFTER, last_work), (BEFORE, next_work)]
        near = [edit for place in places for edit in beside(*place)[:2]]
        changing = (at for at in range(1, len(work)) if pipes[at] != pipes[at - 1])
        further = (edit for at in changing if event for edit in beside(BEFORE, at)[:1])
        yield from ((edit,) for edit in list(dict.fromkeys([*near, *further]))[:_MOST_PLACES])
        for setting in beside(AFTER, 0)[:2] if event else ():
            for waiting in beside(BEFORE, -1)[:2]:
                yield setting._replace(instructions=event[:1]), waiting._replace(instructions=event[1:])


def _last(pipes: list[str], pipe: str) -> int:
    return max((at for at, each in enumerate(pipes) if each == pipe), default=0)
