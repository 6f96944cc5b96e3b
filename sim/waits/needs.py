"""The pairs of instructions that a block must keep in order, and which of them an edited block no longer does.

An edit leaves the work as it is, so its instructions keep their numbers and the pairs are found only once.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker import passes
from sim.checker.accesses import Accesses
from sim.checker.findings import Finding
from sim.checker.graph import Graph
from sim.checker.passes import ALL_LANES, NONE
from sim.checker.pipes import parted, settled
from sim.checker.tokens import token_findings
from sim.program.instructions import LANES, SCALAR_UNIT
from sim.program.program import Ints, Program
from sim.program.sites import Frame, Site
from sim.program.steps import AWAIT, SEND, SIGNAL, WORK
from sim.waits.changes import lines_of

_PIPE_OF_LANE = np.array([*(pipe for _, pipe in LANES), *[SCALAR_UNIT] * (ALL_LANES - len(LANES))])
_DEPENDENT = ALL_LANES  # in place of a lane: two vector instructions, which the vendor's manual wants parted


class Pairs(NamedTuple):
    """`earlier` and `later` count the block's steps that work."""

    earlier: Ints
    later: Ints
    lane: Ints  # the earlier one's, or _DEPENDENT
    access: Ints  # the earlier one's

    def where(self, chosen: NDArray[np.bool_] | Ints) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


class Order:
    """What precedes what in one block."""

    def __init__(self, program: Program, block: int) -> None:
        self.graph = graph = Graph(program, block)
        self.walk, self.work = graph.walk(), np.flatnonzero(graph.kind == WORK)
        self.hangs = len(self.walk.order) < len(graph.lane)

    @cached_property
    def clocks(self) -> NDArray[np.int32]:
        return self.graph.clocks(self.walk.order)

    @cached_property
    def parted(self) -> NDArray[np.int32]:
        return parted(self.graph, self.clocks)

    @cached_property
    def warnings(self) -> list[Finding]:
        return list(token_findings(self.graph, self.clocks))

    def reached(self, pairs: Pairs) -> Ints:
        """For each pair, the last step of the earlier one's lane that has ended when the later one starts."""
        later = self.work[pairs.later]
        across = self.clocks[later, np.minimum(pairs.lane, ALL_LANES - 1)]
        within = np.where(pairs.lane == _DEPENDENT, self.parted[later], settled(self.graph, self.clocks)[later])
        return np.where((pairs.lane == _DEPENDENT) | (pairs.lane == self.graph.lane[later]), within, across)

    def keeps(self, pairs: Pairs) -> NDArray[np.bool_]:
        return self.reached(pairs) >= self.work[pairs.earlier]


class Needs:
    """Of one block. Its accesses are taken in a legal order, or in that of the listing, which is what a race meant."""

    def __init__(self, program: Program, block: int, *, as_listed: bool = False) -> None:
        self.block, self.order = block, Order(program, block)
        self.graph = graph = self.order.graph
        self._accesses = accesses = Accesses(graph)
        self._rows, firsts, cells, count = accesses.in_cells()
        turns = graph.walk(assumed=accesses.assumed).order if program.assumptions else self.order.walk.order
        needs = np.full((len(graph.lane), ALL_LANES + 1), NONE, np.int32)
        shadow = np.full(count, NONE, np.int32), np.full((count, 2 * ALL_LANES), NONE, np.int32)
        steps = np.sort(turns) if as_listed else turns, graph.lane, self.order.parted
        passes.find_needs(*steps, accesses.first, self._rows, firsts, cells, *shadow, needs)
        needs[(_PIPE_OF_LANE[graph.lane] != "V") | program.chip.register_vectors, _DEPENDENT] = NONE
        later, lane = np.nonzero(needs >= 0)
        access, number = needs[later, lane].astype(np.int64), (graph.kind == WORK).cumsum() - 1
        self._pairs = Pairs(number[accesses.step[access]], number[later], lane, access)

    @cached_property
    def _kept(self) -> Pairs:
        """A race that the kernel excuses must not grow wider, so what order there is around it is kept too."""
        pairs, order = self._pairs, self.order
        is_kept = order.keeps(pairs)
        racing, lanes = pairs.where(~is_kept & self._is_excused), self.graph.lane[order.work]
        reached, nearest = order.reached(racing), np.full(len(racing.lane), NONE)
        for lane in np.unique(racing.lane).tolist():
            own, chosen = np.flatnonzero(lanes == lane), racing.lane == lane
            nearest[chosen] = np.append(NONE, own)[np.searchsorted(order.work[own], reached[chosen], side="right")]
        around = racing._replace(earlier=nearest).where(nearest != NONE)
        return Pairs(*map(np.concatenate, zip(pairs.where(is_kept), around, strict=True)))

    @property
    def _is_excused(self) -> NDArray[np.bool_]:
        rows, later = (
            self._rows[self._pairs.access],
            self._rows[self._accesses.first[self.order.work[self._pairs.later]]],
        )
        return np.asarray((rows["excuse"] > 0) & (rows["writes"] == 0) & (rows["tile"] < later["tile"]))

    @cached_property
    def _within_cores(self) -> Pairs:
        earlier, later = (self.graph.core[self.order.work[each]] for each in self._pairs[:2])
        return self._pairs.where((earlier == later) & ~self._is_excused)

    def lost(self, order: Order) -> Pairs:
        """Those that were in order, and are not in this edited block."""
        return self._kept.where(~order.keeps(self._kept))

    def racing(self, order: Order) -> Pairs:
        """Those on one core that are in no order in this edited block."""
        pairs = self._within_cores.where(~order.keeps(self._within_cores))
        earlier, later = order.work[pairs.earlier], order.work[pairs.later]
        return pairs.where(order.clocks[earlier, order.graph.lane[later]] < later)

    def new_warning(self, order: Order) -> Finding | None:
        new = Counter(each.rule for each in order.warnings) - Counter(each.rule for each in self.order.warnings)
        return next((each for each in order.warnings if each.rule in new), None)

    def pipes(self, work: Ints) -> list[str]:
        return list(_PIPE_OF_LANE[self.graph.lane[self.order.work[work]]].tolist())

    def cores(self, work: Ints) -> Ints:
        return self.graph.core[self.order.work[work]].astype(np.int64)

    def sites(self, work: Ints) -> list[Site]:
        numbers = self.graph.sites[self.graph.instruction[self.order.work[work]]]
        return [self.graph.steps.distinct_sites[number] for number in numbers.tolist()]

    def nearest(self, pairs: Pairs) -> Pairs:
        """The one that lies next to the fault. A race goes before a hazard, and that before the manual's rule."""
        is_within = pairs.lane == self.graph.lane[self.order.work[pairs.later]]
        is_across = self.cores(pairs.earlier) != self.cores(pairs.later)
        distance = np.where(is_across, len(self.order.work), abs(pairs.later - pairs.earlier))
        return pairs.where(np.lexsort((distance, is_within, pairs.lane == _DEPENDENT))[:1])

    def beside(self, pairs: Pairs, line: Frame) -> Pairs:
        """Those that end soonest after one of the line's waits, or start latest before one of its sets. Or else all."""
        graph, far = self.graph, len(self.graph.lane)
        is_own = np.array([line in lines_of(site) for site in graph.steps.distinct_sites])
        own, (earlier, later) = (
            np.flatnonzero(is_own[graph.sites[graph.instruction]]),
            self.order.work[np.stack(pairs[:2])],
        )
        distance = np.full(len(later), far)
        for lane in np.unique(graph.lane[own]).tolist():
            steps = own[graph.lane[own] == lane]
            waits = np.append(-far, steps[graph.kind[steps] == AWAIT])
            sets = np.append(steps[np.isin(graph.kind[steps], (SIGNAL, SEND))], 2 * far)
            since, until = (
                later - waits[np.searchsorted(waits, later) - 1],
                sets[np.searchsorted(sets, earlier)] - earlier,
            )
            np.minimum(distance, since, out=distance, where=graph.lane[later] == lane)
            np.minimum(distance, until, out=distance, where=graph.lane[earlier] == lane)
        distance[graph.lane[earlier] == graph.lane[later]] = far
        return pairs.where(distance == distance.min())

    def told(self, pairs: Pairs) -> str:
        """What is at stake in the nearest of them, as a noun."""
        pair, graph = self.nearest(pairs), self.graph
        both, operand = np.append(pair.earlier, pair.later), self._accesses.operand(pair.access[0])
        region = graph.program.region_at(operand)
        place = f"{region.name} in {operand.space}" if region and region.name != operand.space else operand.space
        first, second = (
            f"{graph.instruction_at(step).op} on {graph.lane_name(step)}" + f" ({_spelled(site)})" * bool(site)
            for step, site in zip(self.order.work[both].tolist(), self.sites(both), strict=True)
        )
        if pair.lane[0] == _DEPENDENT:
            return f"an overlap of {first} and {second}, which both use {place}: the vendor's manual demands a barrier"
        kind = "hazard" if pair.lane[0] == graph.lane[self.order.work[pair.later[0]]] else "race"
        return f"a {kind} on {place} between {first} and {second}"


def _spelled(site: Site) -> str:
    return " from ".join(map(str, site[:2]))
