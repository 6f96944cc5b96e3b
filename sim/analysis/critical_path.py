"""What each step of a traced block had to wait for last, and the chains that this makes.

A step starts when its pipe is free, when its token has come, or when the scalar unit has issued it. Going back from
the block's last step, always to the latest of the three, gives the critical path. Going back from a wait gives the
work that it stood for.
"""

from functools import cached_property

import numpy as np

from sim.engine.launch import Launch
from sim.engine.tables import is_barrier
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LANES
from sim.program.program import Floats, Ints
from sim.program.steps import AWAIT, HOLD, WORK, spread, steps_of
from sim.support.jit import compiled

_AT_ONCE = 1e-8  # µs: less is rounding
_CORE_OF_LANE = np.array([core for core, _ in LANES])


@compiled
def _go_back(before: Ints, since: Floats, rows: Ints, begins: Floats, ends: Floats, shares: Floats) -> None:
    """Share out each stretch of time among the chain of steps that ends at its row."""
    for chain in range(len(rows)):
        row, time = rows[chain], ends[chain]
        while row >= 0 and time > begins[chain]:
            earlier = min(time, max(since[row], begins[chain]))
            shares[row] += time - earlier
            row, time = before[row], earlier


def critical_blocks(launch: Launch) -> Ints:
    """The block that ends last, the one whose end let it start, and so on back."""
    blocks, phase = launch.blocks, launch.second_phase
    chain: list[int] = []
    for first, end in ((phase, len(blocks)), (0, phase)) if phase else ((0, len(blocks)),):
        last_group = blocks.group[first + blocks.end[first:end].argmax()]
        chain += (first + np.flatnonzero(blocks.group[first:end] == last_group))[::-1].tolist()
    return np.array(chain)


class Chains:
    """Of a block that finished. Results are µs for each of `trace.sites`."""

    def __init__(self, trace: Trace, issue_us: Floats) -> None:
        """`issue_us` is the scalar unit's time for each of `program.lines()`."""
        self._trace, self._steps, self._site = trace, trace.steps, trace.site_of(trace.steps)
        steps, lowered, lengths = trace.steps, steps_of(trace.program), trace.program.lengths
        self._start, self._end = trace.window
        if not trace.item_rows:
            self._end = float(trace.launch.blocks.end[trace.block])

        # The three cores' listings, end to end.
        calls = np.concatenate([stream.calls["template"] for stream in trace.streams])
        lines = spread(lowered.starts[calls], lengths[calls])[1]
        first_calls = np.cumsum([0, *(len(stream.calls) for stream in trace.streams)])
        first_places, core = np.append(0, lengths[calls].cumsum()), _CORE_OF_LANE[steps.lane]
        self._listed_sites, self._issue = lowered.sites[lines], issue_us[lines]
        self._issued, self._cores = np.append(0, self._issue.cumsum()), first_places[first_calls]
        self._place = first_places[first_calls[core] + steps.call] + steps.position

        previous = np.where(np.diff(steps.lane, prepend=-1) == 0, steps.row - 1, -1)
        self._stood = np.where(steps.kind >= AWAIT, steps.end - steps.begin, 0)
        is_released = (self._stood > _AT_ONCE) & (steps.source >= 0)
        self._is_late = ~is_released & (steps.begin > self._end_of(previous) + _AT_ONCE)
        self._hold = self._last_holds()
        is_passed = (self._hold >= 0) & (steps.source[self._hold] >= 0)
        held_for = np.where(is_passed, steps.source[self._hold], self._hold)
        self._before = np.where(is_released, steps.source, np.where(self._is_late, held_for, previous))

    @property
    def duration(self) -> float:
        return self._end - self._start

    def _end_of(self, rows: Ints) -> Floats:
        return np.where(rows >= 0, self._steps.end[rows], self._start)

    def _last_holds(self) -> Ints:
        """For each step, the scalar unit's wait that put off its issue most, or -1."""
        steps, holds = self._steps, np.full(len(self._steps), -1)
        chip = self._trace.launch.chip
        arrival = np.minimum(self._end_of(steps.source) + chip.event_cycles / chip.mhz, steps.end)
        arrival = np.where(self._stood > _AT_ONCE, steps.end, arrival)
        unheld = self._start + self._issued[self._place] - self._issued[self._cores[_CORE_OF_LANE[steps.lane]]]
        delay = np.where(steps.kind == HOLD, arrival - unheld, 0)
        for lane in range(len(LANES)):
            rows = np.flatnonzero(steps.lane == lane)
            is_most = (delay[rows] > 0) & (delay[rows] >= np.maximum.accumulate(delay[rows]))
            holds[rows[1:]] = np.maximum.accumulate(np.where(is_most, rows, -1))[:-1]
        return holds

    def _shares(self, rows: Ints, begins: Floats, ends: Floats) -> Floats:
        shares = np.zeros(len(self._steps))
        _go_back(self._before, self._end_of(self._before), rows, begins, ends, shares)
        return shares

    def _by_site(self, sites: Ints, times: Floats) -> Floats:
        return np.bincount(sites, times, len(self._trace.sites)).astype(np.float64)

    def _by_lane(self, times: Floats) -> Floats:
        lanes = (self._steps.lane == lane for lane in range(len(LANES)))
        return np.array([self._by_site(self._site[rows], times[rows]) for rows in lanes])

    @cached_property
    def _on_path(self) -> Floats:
        last = self._steps.end.argsort()[-1:]
        return self._shares(last, np.full(len(last), self._start), self._steps.end[last])

    def critical(self) -> Floats:
        """They add up to `duration`.

        A signal's delay is its sender's. Where the path runs through the scalar unit, what it issues there shares it.
        """
        steps, shares = self._steps, self._on_path.copy()
        late = np.flatnonzero(self._is_late & (shares > 0))
        gap = np.clip(steps.begin[late] - self._end_of(self._before[late]), 0, shares[late])
        hold = self._hold[late]
        first = np.where(hold >= 0, self._place[hold], self._cores[_CORE_OF_LANE[steps.lane[late]]])
        issuing = np.minimum(self._issued[self._place[late]] - self._issued[first], gap)
        shares[late] -= gap
        np.add.at(shares, np.where(hold >= 0, hold, late), gap - issuing)
        owners = np.where((self._stood > _AT_ONCE) & (steps.source >= 0), steps.source, steps.row)
        found = self._by_site(self._site[owners], shares) + self._while_issuing(first, self._place[late], issuing)
        return found + self._after_the_pipes()

    def _while_issuing(self, first: Ints, end: Ints, times: Floats) -> Floats:
        """Each time, shared among a stretch of the listings by what they cost to issue."""
        whole, edges = self._issued[end] - self._issued[first], len(self._issued)
        rates = np.divide(times, whole, out=np.zeros(len(times)), where=whole > 0)
        rate = (np.bincount(first, rates, edges) - np.bincount(end, rates, edges)).cumsum()[:-1]
        return self._by_site(self._listed_sites, np.maximum(rate, 0) * self._issue)

    def _after_the_pipes(self) -> Floats:
        """A block may end with the scalar unit's own work."""
        first = self._cores[: len(CORES)].copy()
        passed = np.isin(self._steps.kind, (WORK, HOLD))
        np.maximum.at(first, _CORE_OF_LANE[self._steps.lane[passed]], self._place[passed] + 1)
        core = (self._issued[self._cores[1:]] - self._issued[first]).argmax(keepdims=True)
        rest = self._end - self._steps.end.max(initial=self._start)
        return self._while_issuing(first[core], self._cores[core + 1], np.array([rest]))

    def critical_drains(self) -> Floats:
        """How long the barriers that the critical path goes through stood."""
        on_path = np.flatnonzero(self._on_path > 0)
        holds = self._hold[on_path[self._is_late[on_path]]]
        rows = np.union1d(on_path, holds[holds >= 0])
        rows = rows[is_barrier(self._trace.launch.causes, self._steps.cause[rows])]
        return self._by_site(self._site[rows], self._stood[rows])

    def busy(self) -> Floats:
        """[lane, site]"""
        return self._by_lane(self._working)

    def stalled(self) -> Floats:
        """[lane, site]: how long the lane stood at the site's waits."""
        return self._by_lane(self._stood)

    def awaited(self) -> Floats:
        """[lane, site]: how long the lane stood while another pipe did the site's work that it was waiting for."""
        steps, found = self._steps, []
        for lane in range(len(LANES)):
            waits = np.flatnonzero((steps.lane == lane) & (self._stood > _AT_ONCE))
            shares = np.minimum(self._shares(waits, steps.begin[waits], steps.end[waits]), self._working)
            found.append(self._by_site(self._site, shares * (steps.lane != lane)))
        return np.array(found)

    @cached_property
    def _working(self) -> Floats:
        return np.where(self._steps.kind == WORK, self._steps.end - self._steps.begin, 0)
