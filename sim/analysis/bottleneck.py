"""What limits a run, from that one run.

Each resource is needed for some share of the run, and no speed-up of another can shorten the run below that share.
So a resource is blamed only together with all that are needed for nearly as long.
"""

from typing import NamedTuple

from sim.analysis.breakdown import IDLE, IMBALANCE, empty_times, occupancy
from sim.analysis.resources import DISPATCHER, FLAGS, HBM, L2, SCALAR, resource_of
from sim.engine.hbm import hbm_ratio
from sim.engine.launch import Launch
from sim.engine.tables import FLAG_SERVICE, ISSUE
from sim.program.instructions import LANE_NAMES
from sim.program.program import Floats

_WORK_OF_PIPE = {
    "cube.MTE2": "the cube's loads into L1 (MTE2)",
    "cube.MTE1": "the cube's moves from L1 to L0 (MTE1)",
    "cube.M": "the cube's matrix unit (M)",
    "cube.FIX": "the cube's stores from L0C (FIX)",
    "MTE2": "the vector cores' loads (MTE2)",
    "V": "vector arithmetic (V)",
    "MTE3": "the vector cores' stores (MTE3)",
}
_SHARED = (L2, HBM, FLAGS, DISPATCHER)
_MOSTLY_WAITING = 0.55  # if no resource is needed for this much of the run, the waits are the story
_NEARLY = 0.88  # of the largest share
_NEARLY_IF_SHARED = 0.8  # queues form at a shared resource well before it is full
# Of the run. A shared resource that delays no pipe for this long is busy, but no limit yet.
_FELT_FLAGS, _FELT_BANDWIDTH = 0.05, 0.15
_MUCH_EMPTY = 0.2
_LITTLE_RELIEF = 0.15  # of the shared bandwidth's load


class Load(NamedTuple):
    resource: str
    share: float  # of the time, with the launch
    words: str
    is_felt: bool = True
    lane: int | None = None  # if it is a pipe


def busy_shares(launch: Launch, group: int) -> Floats:
    """By lane, as shares of the time. What a pipe loses to shared bandwidth is the bandwidth's load, not its own."""
    shares: Floats = (launch.busy[group] - launch.slowed[group]) / (_time(launch) or 1)
    return shares


def _time(launch: Launch) -> float:
    return launch.duration + launch.chip.launch_us


def loads(launch: Launch) -> list[Load]:
    """Largest first. A pipe's is that on the group that sets the time."""
    group, chip, duration = pacing_group(launch), launch.chip, launch.duration
    if not duration:
        return []
    own, idle, time = busy_shares(launch, group), launch.idle[group], _time(launch)
    busiest = {resource_of(LANE_NAMES[lane]): lane for lane in sorted(launch.lanes, key=own.__getitem__)}
    found = [Load(each, float(own[lane]), _work_of(LANE_NAMES[lane]), lane=lane) for each, lane in busiest.items()]
    flags, lane = "the cross-core flag service (inferred from timings)", own.argmax()
    found += [
        *_bandwidth(launch),
        Load(FLAGS, launch.flag_service / time, flags, idle[lane, FLAG_SERVICE] >= _FELT_FLAGS * duration),
        Load(DISPATCHER, (len(launch.blocks) - 1) * chip.dispatch_cycles / chip.mhz / time, "the blocks' dispatch"),
        Load(SCALAR, float(idle[lane, ISSUE]) / time, "the scalar unit's issue"),
    ]
    found.sort(key=lambda load: -load.share)
    return [load._replace(share=min(load.share, duration / time)) for load in found]


def limits(launch: Launch) -> list[Load]:
    """The resources that bind together. None, if the run mostly waits."""
    every = loads(launch)
    top = next((load for load in every if load.is_felt), None)
    if top is None or top.share * _time(launch) < _MOSTLY_WAITING * launch.duration:
        return []
    return [
        load for load in every if load.share >= top.share * (_NEARLY_IF_SHARED if load.resource in _SHARED else _NEARLY)
    ]


def bottleneck(launch: Launch) -> str:
    if not launch.busy.any():
        return "No pipe does any work."
    limit, launch_us = _limit(launch), launch.chip.launch_us
    if launch_us > launch.duration:
        share = launch_us / _time(launch)
        return f"Limited by the launch, which is {share:.0%} of the time. The kernel is limited by {limit}."
    empty, used = empty_times(launch), len(launch.busy)
    # Blocks that start one after another end so too, however alike they are.
    stagger = (used - 1) / 2 * launch.chip.dispatch_cycles / launch.chip.mhz * used / launch.groups
    empty[IMBALANCE] = max(empty[IMBALANCE] - stagger, 0)
    binding, nearly_all = limits(launch), (1 - _MUCH_EMPTY) * launch.duration / _time(launch)
    is_dispatch = any(load.resource == DISPATCHER for load in binding)  # which is why groups stand empty
    is_full = any(load.resource in (L2, HBM) and load.share > nearly_all for load in binding)  # more would not help
    if is_dispatch or is_full or empty[IDLE] + empty[IMBALANCE] < _MUCH_EMPTY * launch.duration:
        return f"Limited by {limit}."
    if empty[IDLE] >= empty[IMBALANCE]:
        cause = f"idle groups: {launch.groups - used} of {launch.groups} get no block"
    else:
        share = (1 - occupancy(launch)) * launch.duration / _time(launch)
        cause = f"imbalance: the core groups stand empty for {share:.0%} of the time"
    which = "The one that works" if used == 1 else "The slowest"
    return f"Limited by {cause}. {which} is limited by {limit}."


def pacing_group(launch: Launch) -> int:
    """The one that finishes last, or that ends the first phase if that is the longer."""
    first_ends = launch.blocks.end[: launch.second_phase or 0]
    is_longer = first_ends.max(initial=0) > launch.duration / 2
    return int(launch.blocks.group[first_ends.argmax()]) if is_longer else launch.last_group


def _work_of(lane: str) -> str:
    return _WORK_OF_PIPE.get(lane) or _WORK_OF_PIPE[lane.partition(".")[2]]


def _bandwidth(launch: Launch) -> list[Load]:
    """L2 and HBM fill one pool. Its load goes to the one whose doubling relieves it more, or both if neither does."""
    chip, missing, ratio = launch.chip, launch.hbm_share, hbm_ratio(launch.chip)
    weight = max(ratio, 1)
    share = max(sum(launch.pool_bytes) / (chip.pool_rate * chip.mhz), launch.saturated) / _time(launch)
    relief = {
        L2: (1 - missing) / 2 + missing * (1 - max(ratio, 0.5) / weight),
        HBM: missing * (1 - max(ratio / 2, 1) / weight),
    }
    best = max(relief, key=relief.__getitem__)
    is_felt = launch.slowed[pacing_group(launch)].max() >= _FELT_BANDWIDTH * launch.duration
    return [Load(each, share, each, is_felt) for each in relief if each == best or relief[best] < _LITTLE_RELIEF]


def _limit(launch: Launch) -> str:
    if len(found := limits(launch)) > 1:
        shares = [f"{load.share:.0%}" for load in found]
        return f"{listed([load.words for load in found])} together, busy for {listed(shares)} of the time"
    if found:
        return f"{found[0].words} for {found[0].share:.0%} of the time"
    group = pacing_group(launch)
    own = busy_shares(launch, group)
    idle = launch.idle[group, own.argmax()] / _time(launch)
    return (
        f"waiting: the busiest pipe, {LANE_NAMES[own.argmax()]}, works for {own.max():.0%} of the time "
        f"and waits on {launch.causes[idle.argmax()]} for {idle.max():.0%}"
    )


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
