"""Times that no synchronisation can beat, because one resource has that much to do."""

from typing import NamedTuple

import numpy as np

from sim.engine.launch import Launch
from sim.program.instructions import LANE_NAMES

PIPE, L2, HBM = "pipe", "l2", "hbm"


class Bound(NamedTuple):
    kind: str  # PIPE, L2 or HBM
    name: str  # for people: "cube.M", "L2" or "HBM"
    time_us: float  # with the launch's own cost, like `time_us`


def bounds(launch: Launch) -> list[Bound]:
    """Of the busiest pipe of any group, of all global bytes at L2's rate, and of those that miss it at HBM's."""
    chip, work = launch.chip, (launch.busy - launch.slowed).max(axis=0)
    lane = int(np.argmax(work.round(6)))  # the first of two that differ only by rounding
    found = [
        (PIPE, LANE_NAMES[lane], float(work[lane])),
        (L2, "L2", sum(launch.totals.global_bytes) / (chip.pool_rate * chip.mhz)),
        (HBM, "HBM", launch.hbm_us),
    ]
    return [Bound(kind, name, time + chip.launch_us) for kind, name, time in found]
