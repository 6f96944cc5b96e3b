"""Simulates a sample of a launch, alone and on many groups at once, and carries what it finds over the whole."""

import copy
import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sim.engine import l2
from sim.engine.edits import Edit
from sim.engine.hbm import Misses
from sim.engine.launch import Launch
from sim.engine.run import run_program
from sim.engine.tables import tabulate
from sim.program.program import Floats, Ints, Program, Totals
from sim.program.steps import spread
from sim.steady.flow import Flow, flow, slowdowns
from sim.steady.plan import Plan

_WORTH_A_RUN = 0.04  # of the time, spent with a number of working groups that is far from any measured
_STAGGER = 0.06  # of a chain's time, at most
_FELT, _SATURATED = 0.01, 0.15  # of the time
_ITEMS_A_TERM = 8  # at least, to fit what each kind loses
_MOST_EXPOSED = 4  # times a typical list
_MOST_RUNS, _FITTING_STEPS = 4, 4


class NoSteadyState(Exception):
    """The sample never finishes, or its speed depends on how its groups happen to be in step."""


class Estimate:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._dispatch = plan, plan.chip.dispatch_cycles / plan.chip.mhz
        self._sample, self._chains = plan.sample()
        if self._sample.items:
            self._blocks = np.flatnonzero(np.diff(self._sample.items.first_rows))
        elif self._sample is plan.typical:
            self._blocks = np.array(self._chains[0][:1])
        else:
            self._blocks = np.array(sorted({*np.ravel(self._chains).tolist(), *plan.units.extremes}))
        self.runs: dict[int, Launch] = {}  # by the groups at work
        self.slowdown, self.simulated = {1: 1.0}, 0  # instructions, in all runs
        self._orders: dict[int, list[int]] = {}  # of the sample's blocks, in each run
        self._edit: Edit | None = None

    def edited(self, edit: Edit) -> "Estimate":
        """Of the same sample, with other steps."""
        _ = self._units, self.misses
        other = copy.copy(self)
        for found in ("_alone", "_block_times", "_exposure", "flow"):
            vars(other).pop(found, None)
        other.runs, other.slowdown, other.simulated, other._orders, other._edit = {}, {1: 1.0}, 0, {}, edit
        return other

    @property
    def sample(self) -> Program:
        return self._sample

    def crowded(self) -> Program:
        """The sample as it was run on all groups."""
        _ = self.flow
        return self._sample.rearranged(self._orders[self.plan.groups], self.plan.groups)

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
        return plan.units.firsts[blocks] + items.number[rows], spans, rows - items.first_rows[blocks]

    def _shares(self, units: Ints) -> Floats:
        """[kind, one of these units]: what a figure of each kind of unit is made of.

        It grows evenly with the kind's counts, and what that leaves over is as for the nearest kinds among these.
        """
        known, place, repeats = np.unique(self.plan.units.kind[units], return_inverse=True, return_counts=True)
        counts = self.plan.units.terms
        even = _product(counts, np.linalg.pinv(counts[known], rcond=1e-9).astype(np.float64))
        between = np.interp(np.arange(len(counts)), known, np.arange(len(known)))
        nearest = np.maximum(1 - abs(between[:, None] - np.arange(len(known))), 0)
        shares: Floats = (even + nearest - _product(nearest, even[known]))[:, place] / repeats[place]
        return shares

    @cached_property
    def totals(self) -> Totals:
        return self._sample.totals_of(self.template_uses)

    @cached_property
    def template_uses(self) -> Floats:
        """How often each of the sample's templates runs in the whole launch."""
        (units, spans, _), sample = self._units, self._sample

        def uses(spans: Ints) -> Ints:
            parts = [sample.calls["template"][first:end] for first, end in spans.reshape(-1, 2).tolist()]
            return np.bincount(np.concatenate(parts), minlength=len(sample.templates))

        each = np.array([uses(span) for span in spans], np.int64)
        usable, kinds = self._usable, self.plan.units.kind
        shares = self._shares(units[usable])
        sampled, every = (_product(np.bincount(of, minlength=len(shares)), shares) for of in (kinds[units], kinds))
        # A block's opening and exit, and what its first item lacks.
        around = (uses(sample.spans[self._blocks]) - _product(sampled, each[usable])) / len(self._blocks)
        return np.asarray(_product(every, each[usable]) + around * self.plan.units.blocks, np.float64)

    @cached_property
    def _usable(self) -> NDArray[np.bool_]:
        """Which of the sample's units can stand for their kinds. A block's first item also fills the pipeline."""
        units, _, place = self._units
        kinds = self.plan.units.kind[units]
        later = kinds[place > 0]
        least, most = later.min(initial=len(self.plan.units.counts)), later.max(initial=-1)
        return np.asarray((place > 0) | (kinds < least) | (kinds > most), np.bool_)

    @cached_property
    def misses(self) -> Misses:
        if l2.all_hit(self._sample, self.totals, self.plan.chip):
            return {}
        return l2.misses(self.plan.neighbours(), self.plan.chip, self.totals)

    def _run(self, order: Sequence[int], groups: int, dispatch: float) -> Launch:
        chip = dataclasses.replace(self.plan.chip, dispatch_cycles=dispatch * self.plan.chip.mhz)
        program = self._sample.rearranged(order, groups)
        tables = tabulate(program, chip, self.misses)
        launch = run_program(program, chip, None, tables=self._edit(program, tables) if self._edit else tables).launch
        if not launch.finished:
            raise NoSteadyState
        self.simulated += program.instruction_count
        return launch

    @cached_property
    def _alone(self) -> tuple[dict[int, float], Floats, float]:
        """With the chip to itself: the time of each sampled block, of every unit, and of a block beside its units."""
        (units, _, _), launch = self._units, self._run(self._blocks.tolist(), 1, self._dispatch)
        self.runs[1], self._orders[1] = launch, self._blocks.tolist()
        blocks = launch.blocks.end - launch.blocks.start
        times = launch.items.end - launch.items.start if launch.items else blocks
        kinds, usable = self.plan.units.kind[units], self._usable
        of_kind = _product(times[usable], self._shares(units[usable]).T)
        beside = float(blocks.sum() - of_kind[kinds].sum()) / len(blocks)
        return dict(zip(self._blocks.tolist(), blocks.tolist(), strict=True)), of_kind[self.plan.units.kind], beside

    def _measure(self, groups: int) -> None:
        """Find the slowdown with which the flow of a sample on so many groups takes as long as its simulation."""
        count = len(self._chains)
        chains = [self._chains[group * count // groups if groups < count else group % count] for group in range(groups)]
        order = [chain[turn] for turn in range(len(chains[0])) for chain in chains]
        alone, dispatch = [self._alone[0][block] for block in order], self._dispatch
        if self.plan.units.are_items and not self.plan.may_fall_into_step:
            # A launch starts in step and drifts apart, but copies of one chain would stay in step. Half-way is nearest.
            dispatch = max(dispatch, min(self.unit_times.mean(), _STAGGER * min(alone)) / (2 * groups))
        launch = self._run(order, groups, dispatch)
        self.runs[groups], self._orders[groups], simulated = launch, order, _held(launch)
        is_tested = groups == self.plan.groups and self.plan.may_fall_into_step
        if is_tested and not self._edit and abs(_held(self._run(order, groups, 0)) / simulated - 1) > _FELT:
            raise NoSteadyState
        self.slowdown[groups] = simulated / sum(alone)
        for _ in range(_FITTING_STEPS):
            found = flow(alone, slowdowns(self.slowdown, groups), dispatch)
            self.slowdown[groups] *= simulated / float((found.end - found.start).sum())
        if not self._edit and self.depends_on_order and self.plan.is_affordable_in_full:
            raise NoSteadyState

    @property
    def depends_on_order(self) -> bool:
        """Where something shared is only at times full, it matters which items meet, and a sample shuffles them."""
        units = self.plan.units
        return units.are_items and len(units.counts) > 1 and _FELT < self.slowdown[self.plan.groups] - 1 < _SATURATED

    @property
    def unit_times(self) -> Floats:
        return self._alone[1]

    @cached_property
    def _block_times(self) -> Floats:
        return np.asarray(np.bincount(self.plan.units.block, self.unit_times) + self._alone[2], np.float64)

    @cached_property
    def _exposure(self) -> Floats:
        """What each list of items loses to the others, against a typical one. Some ask more of what is shared."""
        plan, run, order = self.plan, self.runs[self.plan.groups], np.array(self._orders[self.plan.groups])
        if not (times := run.items):  # blocks go to whichever group is free, so only their sum counts
            return np.ones(plan.units.blocks)
        units = plan.units.firsts[order[times.block]] + times.number
        crowded = (times.start > run.blocks.start.max()) & (times.end < run.blocks.end.min())
        units, spent = units[crowded], (times.end - times.start)[crowded]
        alone, counts = self.unit_times[units], plan.units.terms
        if len(units) < _ITEMS_A_TERM * counts.shape[1] or spent.sum() < (1 + _FELT) * alone.sum():
            return np.ones(plan.units.blocks)
        loss = counts @ np.linalg.lstsq(counts[plan.units.kind[units]], spent - alone, rcond=1e-9)[0]
        exposure = (
            np.bincount(plan.units.block, loss[plan.units.kind]) / self._block_times / (spent.sum() / alone.sum() - 1)
        )
        return np.asarray(exposure.clip(0, _MOST_EXPOSED), np.float64)

    def _flow(self, order: Ints) -> Flow:
        """If the blocks start in this order."""
        alone, slowdown = self._block_times[order], slowdowns(self.slowdown, self.plan.groups)
        found = flow(alone.tolist(), slowdown, self._dispatch)
        if (self._exposure == 1).all():
            return found
        slowed = (found.end - found.start) / alone
        return flow((alone * (1 + (slowed - 1) * self._exposure[order]) / slowed).tolist(), slowdown, self._dispatch)

    @cached_property
    def flow(self) -> Flow:
        """Numbers of working groups are measured until little time is spent with others."""
        groups, _ = self.plan.groups, self._alone
        while True:
            if groups not in self.slowdown:
                self._measure(groups)
            found = self._flow(np.arange(self.plan.units.blocks))
            spent = np.bincount(found.working[:-1], np.diff(found.times))
            unknown = [count for count in np.flatnonzero(spent).tolist() if count and count not in self.slowdown]
            shares = spent[unknown].cumsum() / found.times[-1]
            if len(self.runs) == _MOST_RUNS or not unknown or shares[-1] < _WORTH_A_RUN * 2 ** (len(self.runs) - 2):
                return found
            groups = unknown[int(np.searchsorted(shares, 0.6 * shares[-1]))]

    @property
    def duration(self) -> float:
        return float(self.flow.times[-1])

    def with_longest_first(self) -> float:
        return float(self._flow(np.argsort(-self._block_times, kind="stable")).times[-1])


def _product(left: Floats | Ints, right: Floats | Ints) -> Floats:
    """Not `@`, after which BLAS's threads spin on the cores that the engine needs."""
    return np.asarray(np.einsum("...i,ij->...j", left, right), np.float64)


def _held(run: Launch) -> float:
    return float((run.blocks.end - run.blocks.start).sum())
