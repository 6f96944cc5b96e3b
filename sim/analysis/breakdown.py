"""A run's time split by cause, from the top down. Each part is a mean over all the chip's core groups."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from sim.analysis.resources import DISPATCHER, FLAGS, HBM, L2, LAUNCH, SCALAR, resource_of
from sim.engine.hbm import hbm_ratio
from sim.engine.launch import Launch
from sim.engine.tables import BLOCK_END, DISPATCH, FLAG_SERVICE, ISSUE
from sim.program.instructions import LANE_NAMES
from sim.program.program import Floats

IDLE, IMBALANCE, FILLING, SECOND_PHASE = "idle groups", "imbalance", "filling and draining", "second phase"
WAITS = "waits: "  # before a cause of idle time
LEVELS = ("launch", "empty groups", "filling and draining", "steady state")
_LEVEL_OF = {LAUNCH: 0, IDLE: 1, IMBALANCE: 1, DISPATCHER: 1, FILLING: 2}
_IN_THE_PIPELINE = 0.1  # of the busiest pipe's work; a pipe with less may be done long before the block drains
_ROUNDING = 1e-9


def level_of(cause: str) -> str:
    return LEVELS[_LEVEL_OF.get(cause, -1)]


def occupancy(launch: Launch) -> float:
    """The share of so many groups' time in which they hold a block."""
    held = float((launch.blocks.end - launch.blocks.start).sum())
    return min(held / (launch.groups * launch.duration), 1.0) if launch.duration else 0.0


def empty_times(launch: Launch) -> dict[str, float]:
    """Why groups hold no block: they get none, they wait for other groups to end, or their next one is starting."""
    blocks, phase = launch.blocks, launch.second_phase
    ends = blocks.group_ends()
    uneven = float((launch.duration - ends).sum())
    if phase:
        before = blocks.group_ends(phase)[np.unique(blocks.group[phase:])]
        uneven += float((blocks.end[:phase].max() - before).sum())
    starting = len(ends) * launch.duration - uneven - float((blocks.end - blocks.start).sum())
    parts = {IDLE: (launch.groups - len(ends)) * launch.duration, IMBALANCE: uneven, DISPATCHER: starting}
    return {cause: max(time, 0) / launch.groups for cause, time in parts.items()}


def breakdown(launch: Launch) -> dict[str, float]:
    """In µs. It adds up to the time with the launch."""
    blocks, phase = launch.blocks, launch.second_phase
    late = np.arange(len(blocks)) >= (phase or len(blocks))
    held, second = (np.bincount(blocks.group, (blocks.end - blocks.start) * each) for each in (1, late))
    totals = zip(held, second, launch.busy - launch.slowed, launch.slowed, launch.idle, strict=True)
    inside = defaultdict[str, float](float)
    missing = launch.hbm_share if hbm_ratio(launch.chip) > 1 else 0.0
    for time, *rest in totals:
        parts = list(_in_blocks(launch.causes, missing, *rest))
        whole = sum(part for _, part in parts)  # `time`, but for rounding or the error of a shortcut
        for cause, part in parts if whole else [(FILLING, whole := 1.0)]:
            inside[cause] += float(part * time / whole / launch.groups)
    found = {LAUNCH: launch.chip.launch_us, **empty_times(launch), FILLING: inside.pop(FILLING, 0.0)}
    found |= sorted(inside.items(), key=lambda part: -part[1])
    return _adding_up(found, launch.duration + launch.chip.launch_us)


def difference(ours: Mapping[str, float], theirs: Mapping[str, float]) -> dict[str, float]:
    causes = sorted({**ours, **theirs}, key=lambda cause: LEVELS.index(level_of(cause)))
    return {cause: ours.get(cause, 0.0) - theirs.get(cause, 0.0) for cause in causes}


def _in_blocks(
    causes: tuple[str, ...], missing: float, second_phase: float, own: Floats, slowed: Floats, idle: Floats
) -> Iterator[tuple[str, float]]:
    """One group's time, as its busiest pipe spent it. That pipe's waits for others are traced back where totals can."""
    lane = int(own.argmax())
    waits = {
        causes[n]: time for n, time in enumerate(idle[lane]) if n not in (ISSUE, FLAG_SERVICE, DISPATCH, BLOCK_END)
    }
    waiting, left_out = sum(waits.values()), min(second_phase, idle[lane, BLOCK_END])
    # A pipeline takes about as long to fill as its first pipe stands idle at the end.
    depth = max(idle[own >= _IN_THE_PIPELINE * own[lane], BLOCK_END].max() - left_out, 0)
    filling = min(waiting, depth)
    starved = min(waiting - filling, slowed.max() - slowed[lane])
    yield FILLING, filling + idle[lane, BLOCK_END] - left_out
    yield SECOND_PHASE, left_out
    yield resource_of(LANE_NAMES[lane]), max(own[lane], 0)
    yield L2, (slowed[lane] + starved) * (1 - missing)
    yield HBM, (slowed[lane] + starved) * missing
    yield FLAGS, idle[lane, FLAG_SERVICE]
    yield SCALAR, idle[lane, ISSUE]
    for cause, time in waits.items() if waiting else ():
        yield WAITS + cause, time * max(1 - (filling + starved) / waiting, 0)


def _adding_up(parts: Mapping[str, float], total: float) -> dict[str, float]:
    """Without the empty parts. The rest become whole multiples of the total's last bit, so that any sum is exact."""
    bit = float(np.spacing(total))
    kept = {cause: round(time / bit) * bit for cause, time in parts.items() if time > _ROUNDING * total}
    if kept:
        largest = max(kept, key=kept.__getitem__)
        kept[largest] = total - sum(time for cause, time in kept.items() if cause != largest)
    return kept
