"""The one thing that limits a run most."""

from sim.analysis.stalls import pipe_times
from sim.engine.tables import FLAG_SERVICE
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
_MOSTLY_WAITING = 0.55  # if even the busiest pipe works less than this, its waits are the story


def bottleneck(trace: Trace) -> str:
    if not trace.busy.any():
        return "No pipe does any work."
    group = trace.last_group
    own_time = (trace.busy[group] - trace.slowed[group]) / trace.duration
    lane = LANE_NAMES[int(own_time.argmax())]
    work = _WORK_OF_PIPE.get(lane) or _WORK_OF_PIPE[lane.partition(".")[2]]
    idle = pipe_times(trace)[lane].idle_us
    limits = [(float(own_time.max()), work), (trace.saturated / trace.duration, "memory bandwidth")]
    # A busy flag server limits nothing unless it costs more time than bandwidth does.
    if idle.get(trace.causes[FLAG_SERVICE], 0) > trace.slowed[group].max():
        limits.append((trace.flag_service / trace.duration, "the cross-core flag service (inferred from timings)"))
    share, limit = max(limits)
    if share >= _MOSTLY_WAITING:
        return f"Limited by {limit} for {min(share, 1):.0%} of the run."
    cause, longest = next(iter(idle.items()))
    return (
        f"Limited by waiting: the busiest pipe, {lane}, works for {own_time.max():.0%} of the run "
        f"and waits on {cause} for {longest / trace.duration:.0%}."
    )
