"""What limits a run, from that one run.

Each resource is needed for some share of the run, and no speed-up of another can shorten the run below that share.
So a resource is blamed only together with all that are needed for nearly as long.
"""

from typing import NamedTuple

from sim.analysis.breakdown import IDLE, IMBALANCE, empty_times, occupancy
from sim.analysis.resources import DISPATCHER, FLAGS, HBM, L2, SCALAR, hbm_ratio, resource_of
from sim.engine.tables import FLAG_SERVICE, ISSUE
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES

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
    share: float  # of the run
    words: str
    is_felt: bool = True


def loads(trace: Trace) -> list[Load]:
    """Largest first. A pipe's is that on the group that sets the time."""
    group, chip, duration = _pacing_group(trace), trace.chip, trace.duration
    if not duration:
        return []
    own, idle = (trace.busy[group] - trace.slowed[group]) / duration, trace.idle[group] / duration
    busiest = {resource_of(LANE_NAMES[lane]): int(lane) for lane in own.argsort(kind="stable")}
    found = [Load(resource, float(own[lane]), _work_of(LANE_NAMES[lane])) for resource, lane in busiest.items()]
    flags, lane = "the cross-core flag service (inferred from timings)", own.argmax()
    found += [
        *_bandwidth(trace),
        Load(FLAGS, trace.flag_service / duration, flags, idle[lane, FLAG_SERVICE] >= _FELT_FLAGS),
        Load(DISPATCHER, (len(trace.blocks) - 1) * chip.dispatch_cycles / chip.mhz / duration, "the blocks' dispatch"),
        Load(SCALAR, float(idle[lane, ISSUE]), "the scalar unit's issue"),
    ]
    return sorted(found, key=lambda load: -load.share)


def limits(trace: Trace) -> list[Load]:
    """The resources that bind together. None, if the run mostly waits."""
    every = loads(trace)
    top = next((load for load in every if load.is_felt), None)
    if top is None or top.share < _MOSTLY_WAITING:
        return []
    return [
        load for load in every if load.share >= top.share * (_NEARLY_IF_SHARED if load.resource in _SHARED else _NEARLY)
    ]


def bottleneck(trace: Trace, groups: int) -> str:
    """For a launch on a chip with so many groups."""
    if not trace.busy.any():
        return "No pipe does any work."
    limit, launch = _limit(trace), trace.chip.launch_us
    if launch > trace.duration:
        share = launch / (launch + trace.duration)
        return f"Limited by the launch, which is {share:.0%} of the time. The kernel is limited by {limit}."
    empty = empty_times(trace, groups)
    if empty[IDLE] + empty[IMBALANCE] < _MUCH_EMPTY * trace.duration:
        return f"Limited by {limit}."
    if empty[IDLE] >= empty[IMBALANCE]:
        cause = f"idle groups: {groups - len(trace.busy)} of {groups} get no block"
    else:
        cause = f"imbalance: the core groups stand empty for {1 - occupancy(trace, groups):.0%} of the run"
    which = "The one that works" if len(trace.busy) == 1 else "The slowest"
    return f"Limited by {cause}. {which} is limited by {limit}."


def _pacing_group(trace: Trace) -> int:
    """The one that finishes last, or that ends the first phase if that is the longer."""
    first_ends = trace.blocks.end[: trace.program.second_phase or 0]
    is_longer = first_ends.max(initial=0) > trace.duration / 2
    return int(trace.blocks.group[first_ends.argmax()]) if is_longer else trace.last_group


def _work_of(lane: str) -> str:
    return _WORK_OF_PIPE.get(lane) or _WORK_OF_PIPE[lane.partition(".")[2]]


def _bandwidth(trace: Trace) -> list[Load]:
    """L2 and HBM fill one pool. Its load goes to the one whose doubling relieves it more, or both if neither does."""
    chip, missing, ratio = trace.chip, trace.hbm_share, hbm_ratio(trace.chip)
    weight = max(ratio, 1)
    demand = sum(trace.totals.global_bytes) / (1 - missing + missing / weight)
    share = max(demand / (chip.pool_rate * chip.mhz), trace.saturated) / trace.duration
    relief = {
        L2: (1 - missing) / 2 + missing * (1 - max(ratio, 0.5) / weight),
        HBM: missing * (1 - max(ratio / 2, 1) / weight),
    }
    best = max(relief, key=relief.__getitem__)
    is_felt = trace.slowed[_pacing_group(trace)].max() >= _FELT_BANDWIDTH * trace.duration
    return [Load(each, share, each, is_felt) for each in relief if each == best or relief[best] < _LITTLE_RELIEF]


def _limit(trace: Trace) -> str:
    if len(found := limits(trace)) > 1:
        shares = [f"{min(load.share, 1):.0%}" for load in found]
        return f"{listed([load.words for load in found])} together, busy for {listed(shares)} of the run"
    if found:
        return f"{found[0].words} for {min(found[0].share, 1):.0%} of the run"
    group = _pacing_group(trace)
    own = (trace.busy - trace.slowed)[group] / trace.duration
    idle = trace.idle[group, own.argmax()] / trace.duration
    return (
        f"waiting: the busiest pipe, {LANE_NAMES[own.argmax()]}, works for {own.max():.0%} of the run "
        f"and waits on {trace.causes[idle.argmax()]} for {idle.max():.0%}"
    )


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
