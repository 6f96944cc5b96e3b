"""The trace of a launch whose steady state was carried forward."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sim.engine.replay import replay
from sim.engine.tables import DISPATCH
from sim.engine.trace import Blocks, ItemTimes, Rows, Trace
from sim.program.program import Floats, Ints, Program, Totals
from sim.program.steps import WORK
from sim.steady.estimate import Estimate
from sim.steady.flow import slowdowns


class CarriedTrace(Trace):
    """Its totals are estimates. The steps are simulated, when first asked for, beside as many groups as work then."""

    def __init__(self, estimate: Estimate, block: int, item: int | None) -> None:
        plan = estimate.plan
        last = int(plan.first_units[block + 1] - plan.first_units[block]) - 1
        vars(self).update(chip=plan.chip, block=block, estimate=estimate, _last_item=last)
        vars(self).update(_item=(last if item is None else item) if plan.is_persistent else None)

    estimate: Estimate
    _item: int | None
    _last_item: int

    @property
    def shortcut(self) -> str:
        estimate = self.estimate
        return (
            f"The steady state of {estimate.simulated:,} simulated instructions was carried over all "
            f"{len(estimate.plan.size):,} {'items' if estimate.plan.is_persistent else 'blocks'}, so the times and "
            "totals are estimates, usually within 1% of what --exact gives."
        )

    @property
    def finished(self) -> bool:
        return True

    @cached_property
    def duration(self) -> float:
        return self.estimate.duration

    @property
    def totals(self) -> Totals:
        return self.estimate.totals

    @property
    def misses(self) -> Any:
        return self.estimate.misses

    @property
    def causes(self) -> tuple[str, ...]:
        return self.estimate.runs[1].causes

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(*self.estimate.flow[:3])

    @cached_property
    def items(self) -> ItemTimes | None:
        plan, flow, times = self.estimate.plan, self.estimate.flow, self.estimate.unit_times
        if not plan.is_persistent:
            return None
        before = np.append(0, times.cumsum())
        first, whole = before[plan.first_units[:-1]][plan.block], np.diff(before[plan.first_units])[plan.block]
        start, end = (np.interp(each, flow.times, flow.progress)[plan.block] for each in (flow.start, flow.end))
        edges = (start + (end - start) * (each - first) / whole for each in (before[:-1], before[1:]))
        return ItemTimes(
            plan.block.copy(), plan.number.copy(), *(np.interp(each, flow.progress, flow.times) for each in edges)
        )

    @cached_property
    def _ends(self) -> Floats:
        return _group_ends(self.blocks)

    @property
    def last_group(self) -> int:
        return int(self._ends.argmax())

    @cached_property
    def _spent(self) -> list[tuple[Trace, Floats]]:
        """Each run of the sample, and the time of each group that is most like it."""
        estimate, flow = self.estimate, self.estimate.flow
        slowdown = np.array(slowdowns(estimate.slowdown, estimate.plan.groups))[flow.working[:-1], None]
        unlike = [abs(slowdown[:, 0] - estimate.slowdown[k]) + 1e-6 * abs(flow.working[:-1] - k) for k in estimate.runs]
        nearest, stretches = np.argmin(unlike, axis=0), np.diff(flow.times)
        so_far = (np.append(0, (stretches * (nearest == n)).cumsum()) for n in range(len(estimate.runs)))
        return [
            (run, np.interp(self._ends, flow.times, each))
            for run, each in zip(estimate.runs.values(), so_far, strict=True)
        ]

    def _scaled(self, of_run: Callable[[Trace], Floats]) -> Floats:
        scaled: Floats = np.sum(
            [np.multiply.outer(spent, of_run(run).sum(axis=0) / _group_time(run)) for run, spent in self._spent], axis=0
        )
        return scaled

    def _own_causes(self, run: Trace) -> Ints:
        return np.array([self.causes.index(cause) if cause in self.causes else 0 for cause in run.causes])

    @property
    def busy(self) -> Floats:
        return self._scaled(lambda run: run.busy)

    @property
    def slowed(self) -> Floats:
        return self._scaled(lambda run: run.slowed)

    @property
    def idle(self) -> Floats:
        """A sample starts blocks more often than its launch, so the time between blocks is the launch's own."""
        idle = self._scaled(lambda run: run.idle @ np.eye(len(self.causes))[self._own_causes(run)])
        total = idle.sum(axis=-1)
        between = np.minimum(_between_blocks(self)[:, None], total)
        idle[..., DISPATCH] = np.maximum(idle[..., DISPATCH] - self._scaled(_between_blocks)[:, None], 1e-12)
        idle *= ((total - between) / idle.sum(axis=-1))[..., None]
        idle[..., DISPATCH] += between
        return idle

    @property
    def saturated(self) -> float:
        return float(sum(run.saturated / run.duration * spent.max() for run, spent in self._spent))

    @property
    def flag_service(self) -> float:
        return float(sum(run.flag_service / run.duration * spent.max() for run, spent in self._spent))

    @property
    def item(self) -> int | None:
        return self._item

    @cached_property
    def program(self) -> Program:  # type: ignore[override, unused-ignore]
        """Of the block on show only, or of the item and its two neighbours."""
        if self._item is None:
            return self.estimate.plan.record([self.block])
        return self.estimate.plan.record(
            {self.block: range(max(self._item - 1, 0), min(self._item + 1, self._last_item) + 1)}
        )

    @cached_property
    def item_rows(self) -> tuple[int, int] | None:  # type: ignore[override, unused-ignore]
        if not self.program.items or self._item is None:
            return None
        row = self.program.items.rows(self.block)[min(self._item, 1)]
        return row, row + 1

    @cached_property
    def steps(self) -> Rows:
        flow, unit = self.estimate.flow, self.estimate.plan.first_units[self.block] + (self._item or 0)
        start, end = (
            (self.items.start[unit], self.items.end[unit]) if self.items else (flow.start[unit], flow.end[unit])
        )
        group_time = np.append(0, (np.diff(flow.times) * flow.working[:-1]).cumsum())
        groups = max(round(float(np.diff(np.interp([start, end], flow.times, group_time))[0] / (end - start))), 1)
        copies = self.program.rearranged([self.block] * groups, groups)
        run = replay(copies, self.chip, groups // 2, self._item, misses=self.misses)
        steps, later = run.steps, start - run.window[0]
        return dataclasses.replace(
            steps,
            begin=steps.begin + later,
            end=steps.end + later,
            mark=steps.mark + later * (steps.kind != WORK),
            cause=self._own_causes(run)[steps.cause],
        )


def _group_ends(blocks: Blocks) -> Floats:
    ends = np.zeros(blocks.group.max() + 1)
    np.maximum.at(ends, blocks.group, blocks.end)
    return ends


def _between_blocks(run: Trace) -> Floats:
    """For each group, before the end of its last."""
    return _group_ends(run.blocks) - np.bincount(run.blocks.group, run.blocks.end - run.blocks.start)


def _group_time(run: Trace) -> float:
    """Of all its groups together, each up to the end of its last block."""
    return float(run.busy[:, 0].sum() + run.idle[:, 0].sum())
