"""Rules that hold for any kernel: whether the chip can run it, and whether its buffers fit."""

from collections.abc import Iterator, Mapping, Sequence

from sim.checker.findings import REJECTED, Finding
from sim.chips import Chip
from sim.program.memory_map import Region, itemise, placed_bytes


def unsplit_chip(chip: Chip) -> Iterator[Finding]:
    if not chip.split:
        message = (
            f"{chip.name} (arch {chip.arch}) has no split cube and vector cores. "
            "This kernel needs one cube core and two vector cores that each run their own program."
        )
        yield Finding("no-split-cores", REJECTED, message)


def overflows(regions: Sequence[Region], capacities: Mapping[str, int], verdict: str) -> Iterator[Finding]:
    for space, capacity in capacities.items():
        if (placed := placed_bytes(regions, space)) > capacity:
            message = (
                f"The buffers in {space} end at byte {placed:,}, {placed - capacity:,} past its size of {capacity:,}: "
                f"{itemise(regions, space)}."
            )
            yield Finding(f"{space.lower()}-overrun", verdict, message, space=space, explains="overrun")
