"""What the rules say about a configuration."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sim.chips import Chip
from sim.program.deadlock import Wait, wait_cycle
from sim.program.memory_map import Region, itemise, placed_bytes
from sim.program.scheduler import Walk

OK, REJECTED, DEADLOCK, WRONG = "ok", "rejected", "deadlock", "wrong"


class Overwrite(NamedTuple):
    """A write that lands in a slot before the slot's last read."""

    buffer: str
    slot: int
    writer: str
    written_tile: int
    reader: str
    read_tile: int

    def __str__(self) -> str:
        return (
            f"{self.writer} of tile {self.written_tile} writes slot {self.slot} of {self.buffer} "
            f"before {self.reader} of tile {self.read_tile} has read it"
        )


@dataclass(frozen=True)
class Finding:
    """`verdict` is the one that this finding causes: `ok` for a warning."""

    rule: str
    verdict: str
    message: str
    block: int | None = None  # one that shows it
    overwrite: Overwrite | None = None
    waits: tuple[Wait, ...] = ()

    @property
    def severity(self) -> str:
        return "warning" if self.verdict == OK else "error"

    @property
    def rules_out(self) -> bool:
        """Whether to keep from proposing the configuration: an error, or a race that is only a warning."""
        return self.verdict != OK or self.overwrite is not None


def verdict_of(findings: Iterable[Finding]) -> str:
    found = {finding.verdict for finding in findings}
    return next((verdict for verdict in (REJECTED, DEADLOCK, WRONG) if verdict in found), OK)


def deadlock_finding(walk: Walk, cause: str) -> Finding:
    """For a finished walk that is stuck."""
    waits = wait_cycle(walk)
    message = f"Block {walk.block} never finishes: {'; '.join(map(str, waits))}. {cause}"
    return Finding("deadlock", DEADLOCK, message, walk.block, waits=tuple(waits))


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
            yield Finding(f"{space.lower()}-overrun", verdict, message)
