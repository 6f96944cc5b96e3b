"""Rules that hold for any kernel: whether the chip can run it, and whether its buffers fit."""

from collections.abc import Iterator, Mapping, Sequence

from sim.checker.findings import OK, REJECTED, Finding
from sim.chips import Chip
from sim.program.memory_map import Region, itemise, placed_bytes
from sim.program.program import Program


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


def rings_past_l2(program: Program, chip: Chip) -> Iterator[Finding]:
    copies = min(program.groups, program.blocks)
    if (size := copies * sum(region.end for region in program.private_regions)) > chip.l2_bytes > 0:
        message = (
            f"The rings of {copies} core groups take {size / 1e6:,.0f} MB, and L2 has {chip.l2_bytes / 1e6:,.0f} MB, "
            "so tiles spill to HBM once the rings go round. Fewer slots, smaller tiles or fewer groups would fit."
        )
        yield Finding("rings-past-l2", OK, message)
