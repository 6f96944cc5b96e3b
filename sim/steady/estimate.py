"""Simulates a sample of a launch, alone and on many groups at once, and carries what it finds over the whole."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sim.engine import l2
from sim.engine.replay import replay
from sim.engine.trace import Trace
from sim.program.program import Floats, Ints, Totals
from sim.program.steps import spread
from sim.steady.flow import Flow, flow, slowdowns
from sim.steady.plan import Plan

_WORTH_A_RUN = 0.04  # of the time, spent with a number of working groups that is far from any measured
_MOST_RUNS, _FITTING_STEPS = 4, 4


class Frozen(Exception):
    """The sample never finishes, so there is no steady state."""


class Estimate:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._dispatch = plan, plan.chip.dispatch_cycles / plan.chip.mhz
        self._sample, self._chains = plan.sample()
        if self._sample.items:
            self._blocks = np.flatnonzero(np.diff(self._sample.items.first_rows))
        elif self._sample is plan.typical:
            self._blocks = np.array(self._chains[0][:1])
        else:
            self._blocks = np.array(sorted({*np.ravel(self._chains).tolist(), *plan.extremes}))
        self.runs: dict[int, Trace] = {}  # by the groups at work
        self.slowdown = {1: 1.0}

    @cached_property
    def _units(self) -> tuple[Ints, Ints, Ints]:
        """For each unit of the sample: its row in the plan, its span on each core, and its place in its block."""
        sample, plan = self._sample, self.plan
        if not sample.items:
            return self._blocks, sample.spans[self._blocks], np.zeros_like(self._blocks)
        items = sample.items
        place, rows = spread(items.first_rows[self._blocks], np.diff(items.first_rows)[self._blocks] - 1)
        spans = np.stack([items.calls[rows], items.calls[rows + 1]], axis=-1)
        blocks = self._blocks[place]
        return plan.first_units[blocks] + items.number[rows], spans, rows - items.first_rows[blocks]

    @cached_property
    def totals(self) -> Totals:
        """Each unit counts as a mix of the two in the sample that are nearest to it in size."""
        (units, spans, _), sample = self._units, self._sample
        sizes, kind, counts = np.unique(self.plan.size[units], return_inverse=True, return_counts=True)
        between = np.interp(self.plan.size, sizes, np.arange(len(sizes)))
        weights = np.bincount(between.astype(int), 1 - between % 1, len(sizes) + 1)
        weights += np.bincount(between.astype(int) + 1, between % 1, len(sizes) + 1)

        def uses(spans: Ints) -> Ints:
            parts = [sample.calls["template"][first:end] for first, end in spans.reshape(-1, 2).tolist()]
            return np.bincount(np.concatenate(parts), minlength=len(sample.templates))

        each = np.array([uses(span) for span in spans])
        around = (uses(sample.spans[self._blocks]) - each.sum(axis=0)) / len(self._blocks)  # a block's opening and exit
        return sample.totals_of((weights[kind] / counts[kind]) @ each + around * self.plan.blocks)

    @cached_property
    def misses(self) -> l2.Misses:
        if l2.all_hit(self._sample, self.totals, self.plan.chip):
            return {}
        return l2.misses(self.plan.neighbours(), self.plan.chip, self.totals)

    def _run(self, order: Sequence[int], groups: int) -> Trace:
        trace = replay(self._sample.rearranged(order, groups), self.plan.chip, None, misses=self.misses)
        if not trace.finished:
            raise Frozen
        self.runs[groups] = trace
        return trace

    @cached_property
    def _alone(self) -> tuple[dict[int, float], Floats, float]:
        """With the chip to itself: the time of each sampled block, of every unit, and of a block beside its units."""
        (units, _, place), trace = self._units, self._run(self._blocks.tolist(), 1)
        blocks = trace.blocks.end - trace.blocks.start
        times = trace.items.end - trace.items.start if trace.items else blocks
        sizes = self.plan.size[units]
        # A block's first item also fills the pipeline.
        later = sizes[place > 0]
        usable = (place > 0) | (sizes < later.min(initial=np.inf)) | (sizes > later.max(initial=-np.inf))
        known, kind = np.unique(sizes[usable], return_inverse=True)
        means = np.bincount(kind, times[usable]) / np.bincount(kind)
        beside = float(blocks.sum() - np.interp(sizes, known, means).sum()) / len(blocks)
        return (
            dict(zip(self._blocks.tolist(), blocks.tolist(), strict=True)),
            np.interp(self.plan.size, known, means),
            beside,
        )

    def _measure(self, groups: int) -> None:
        """Find the slowdown with which the flow of a sample on so many groups takes as long as its simulation."""
        chains = [self._chains[group * len(self._chains) // groups] for group in range(groups)]
        order = [chain[turn] for turn in range(len(chains[0])) for chain in chains]
        trace, alone = self._run(order, groups), [self._alone[0][block] for block in order]
        simulated = float((trace.blocks.end - trace.blocks.start).sum())
        self.slowdown[groups] = simulated / sum(alone)
        for _ in range(_FITTING_STEPS):
            found = flow(alone, slowdowns(self.slowdown, groups), self._dispatch)
            self.slowdown[groups] *= simulated / float((found.end - found.start).sum())

    @property
    def unit_times(self) -> Floats:
        return self._alone[1]

    @property
    def _block_times(self) -> list[float]:
        times: list[float] = (np.bincount(self.plan.block, self.unit_times) + self._alone[2]).tolist()
        return times

    @cached_property
    def flow(self) -> Flow:
        alone, groups = self._block_times, self.plan.groups
        while True:
            if groups not in self.slowdown:
                self._measure(groups)
            found = flow(alone, slowdowns(self.slowdown, self.plan.groups), self._dispatch)
            spent = Counter(dict(enumerate(np.bincount(found.working[:-1], np.diff(found.times)).tolist())))
            far = [count for count in sorted(spent) if count and min(abs(count - k) for k in self.slowdown) > 0]
            shares = np.cumsum([spent[count] for count in far]) / found.times[-1]
            if len(self.runs) == _MOST_RUNS or not far or shares[-1] < _WORTH_A_RUN * 2 ** (len(self.runs) - 2):
                return found
            groups = far[int(np.searchsorted(shares, 0.6 * shares[-1]))]

    @property
    def duration(self) -> float:
        return float(self.flow.times[-1])

    def with_longest_first(self) -> float:
        alone = sorted(self._block_times, reverse=True)
        return float(flow(alone, slowdowns(self.slowdown, self.plan.groups), self._dispatch).times[-1])

    @property
    def simulated(self) -> int:
        """Instructions, in all the runs of the sample."""
        return sum(trace.program.instruction_count for trace in self.runs.values())
