"""The trace of a launch whose steady state was carried forward."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from sim.engine.launch import Blocks, ItemTimes, Launch
from sim.engine.run import run_program
from sim.engine.tables import DISPATCH
from sim.engine.trace import Detail, Trace
from sim.program.program import Floats, Ints
from sim.program.steps import WORK
from sim.steady.estimate import Estimate
from sim.steady.flow import slowdowns


def carried(estimate: Estimate, block: int, item: int | None) -> Trace:
    """Its totals are estimates. Its steps are simulated when they are first asked for."""
    units, launch = estimate.plan.units, _launch(estimate)
    if units.are_items and item is None:
        item = int(np.diff(units.firsts)[block]) - 1
    return Trace(launch, block, item, functools.partial(_detail, estimate, launch, block, item))


def _launch(estimate: Estimate) -> Launch:
    plan, flow, causes = estimate.plan, estimate.flow, estimate.runs[1].causes
    blocks = Blocks(*flow[:3])
    # Each run of the sample stands for the time of each group that is most like it.
    slowdown = np.array(slowdowns(estimate.slowdown, plan.groups))[flow.working[:-1]]
    unlike = [abs(slowdown - estimate.slowdown[k]) + 1e-6 * abs(flow.working[:-1] - k) for k in estimate.runs]
    nearest, stretches, runs = np.argmin(unlike, axis=0), np.diff(flow.times), list(estimate.runs.values())
    so_far = (np.append(0, (stretches * (nearest == n)).cumsum()) for n in range(len(runs)))
    spent = [(run, np.interp(blocks.group_ends(), flow.times, each)) for run, each in zip(runs, so_far, strict=True)]

    def scaled(of_run: Callable[[Launch], Floats]) -> Floats:
        parts = [np.multiply.outer(time, of_run(run).sum(axis=0) / _group_time(run)) for run, time in spent]
        return np.asarray(np.sum(parts, axis=0))

    # A sample starts blocks more often than its launch, so the time between blocks is the launch's own.
    idle = scaled(lambda run: run.idle @ np.eye(len(causes))[_codes(run, causes)])
    total = idle.sum(axis=-1)
    between = np.minimum(_between(blocks)[:, None], total)
    idle[..., DISPATCH] = np.maximum(idle[..., DISPATCH] - scaled(lambda run: _between(run.blocks))[:, None], 1e-12)
    idle *= ((total - between) / idle.sum(axis=-1))[..., None]
    idle[..., DISPATCH] += between
    return dataclasses.replace(
        runs[0],
        duration=estimate.duration,
        blocks=blocks,
        items=_items(estimate) if plan.units.are_items else None,
        busy=scaled(lambda run: run.busy),
        slowed=scaled(lambda run: run.slowed),
        idle=idle,
        saturated=float(sum(run.saturated / run.duration * time.max() for run, time in spent)),
        flag_service=float(sum(run.flag_service / run.duration * time.max() for run, time in spent)),
        count=lambda: estimate.totals,
        chip=plan.chip,
        last_group=int(blocks.group_ends().argmax()),
        shortcut=(
            f"The steady state of {estimate.simulated:,} simulated instructions was carried over all "
            f"{len(plan.units):,} {'items' if plan.units.are_items else 'blocks'}, so the times and totals are "
            f"estimates, usually within {'5%' if estimate.depends_on_order else '1%'} of what --exact gives."
        ),
    )


def _items(estimate: Estimate) -> ItemTimes:
    units, flow, before = estimate.plan.units, estimate.flow, np.append(0, estimate.unit_times.cumsum())
    first, whole = before[units.firsts[:-1]][units.block], np.diff(before[units.firsts])[units.block]
    start, end = (np.interp(each, flow.times, flow.progress)[units.block] for each in (flow.start, flow.end))
    edges = (start + (end - start) * (each - first) / whole for each in (before[:-1], before[1:]))
    times = (np.interp(each, flow.progress, flow.times) for each in edges)
    return ItemTimes(units.block.copy(), units.number.copy(), *times)


def _detail(estimate: Estimate, launch: Launch, block: int, item: int | None) -> Detail:
    """The block, or the item between its two neighbours, beside as many groups as work then."""
    units, flow = estimate.plan.units, estimate.flow
    near = None if item is None else range(max(item - 1, 0), min(item + 2, int(np.diff(units.firsts)[block])))
    program, unit = estimate.plan.record({block: near}), units.firsts[block] + (item or 0)
    start, end = (launch.items or flow).start[unit], (launch.items or flow).end[unit]
    group_time = np.append(0, (np.diff(flow.times) * flow.working[:-1]).cumsum())
    groups = max(round(float(np.diff(np.interp([start, end], flow.times, group_time))[0] / (end - start))), 1)
    run = run_program(
        program.rearranged([block] * groups, groups), launch.chip, groups // 2, item, misses=launch.misses
    )
    steps, later = run.steps, start - run.window[0]
    steps = dataclasses.replace(
        steps,
        begin=steps.begin + later,
        end=steps.end + later,
        mark=steps.mark + later * (steps.kind != WORK),
        cause=_codes(run.launch, launch.causes)[steps.cause],
    )
    row = program.items.rows(block)[min(item, 1)] if program.items and item is not None else None
    return Detail(program, None if row is None else (row, row + 1), steps)


def _codes(run: Launch, causes: tuple[str, ...]) -> Ints:
    return np.array([causes.index(cause) if cause in causes else 0 for cause in run.causes])


def _between(blocks: Blocks) -> Floats:
    """For each group, before the end of its last."""
    return blocks.group_ends() - np.bincount(blocks.group, blocks.end - blocks.start)


def _group_time(run: Launch) -> float:
    """Of all its groups together, each up to the end of its last block."""
    return float(run.busy[:, 0].sum() + run.idle[:, 0].sum())
