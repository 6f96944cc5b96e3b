"""What a run can be short of, and the chip that has twice as much of it."""

import dataclasses
from collections.abc import Iterable

from sim.chips import Chip

VECTOR, CUBE, L2, HBM = "vector unit", "cube", "L2 bandwidth", "HBM bandwidth"
FLAGS, LAUNCH, CORES = "flag service", "launch", "core count"
PATHS, DISPATCHER, SCALAR = "data paths", "dispatch", "scalar issue"

_PATH_RATES = (
    *("l1_load_rate", "ub_load_rate", "l0c_store_rate", "ub_store_rate"),
    *("l0a_rate", "l0b_rate", "l0c_to_ub_rate", "ub_to_l1_rate"),
)
# The figures that double, and those that halve.
_FIGURES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    VECTOR: ((), ()),
    CUBE: (("mmad_rate",), ("mmad_cycles",)),
    L2: (("pool_rate",), ()),
    HBM: (("hbm_gb_s",), ()),
    FLAGS: ((), ("flag_service_cycles", "flag_delivery_cycles")),
    LAUNCH: ((), ("launch_us",)),
    CORES: (("cube_cores",), ()),
    PATHS: (_PATH_RATES, ("move_cycles", "transfer_cycles", "burst_cycles")),
    DISPATCHER: ((), ("dispatch_cycles",)),
    SCALAR: ((), ("issue_cycles",)),
}
RESOURCES = tuple(_FIGURES)


def resource_of(lane: str) -> str:
    return {"V": VECTOR, "M": CUBE}.get(lane.partition(".")[2], PATHS)


def doubled(chip: Chip, resources: Iterable[str]) -> Chip:
    for resource in resources:
        rates, costs = _FIGURES[resource]
        changes = {name: min(2 * getattr(chip, name), chip.figures()[name].maximum) for name in rates}
        chip = chip.edited(changes | {name: getattr(chip, name) / 2 for name in costs})
        if resource == VECTOR:
            chip = dataclasses.replace(chip, vector_speed=2 * chip.vector_speed)
    return chip
