"""A listing, seen as a kernel with one block and no constants."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sim.checker.findings import Finding
from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.config import Config
from sim.kernels.kernel import UNVALIDATED, Changes, Experiment, Kernel, Sampling
from sim.kernels.placement import unsplit_chip
from sim.kernels.registry import kernel_of
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Region, placed_bytes
from sim.program.program import Program


@dataclass(frozen=True, kw_only=True)
class Listing(Config):
    kernel: ClassVar[str] = "listing"

    name: str
    text: str = field(repr=False)
    program: Program = field(repr=False, compare=False)
    origin: Config | None = field(compare=False)  # the configuration that it was written from, if it is of our kernels
    chip: Chip = field(repr=False, compare=False)  # that it was written for

    def describe(self) -> str:
        return f"a listing of block {self.program.first_block}" + (
            f" of {self.origin.describe()}" if self.origin else ""
        )


class ListedKernel(Kernel[Listing]):
    title = "Listing"
    caveat = "One block, run alone on the chip."
    input_patterns = ("normal",)

    def regions(self, config: Listing, chip: Chip) -> Sequence[Region]:
        return config.program.regions

    def placed(self, config: Listing, chip: Chip) -> tuple[int, int]:
        if origin := _sound_origin(config):
            return kernel_of(origin).placed(origin, config.chip)
        return placed_bytes(config.program.regions, "L1"), placed_bytes(config.program.regions, "UB")

    def workspace_bytes(self, config: Listing, chip: Chip) -> int:
        return sum(region.end for region in config.program.private_regions)

    def rejections(self, config: Listing, chip: Chip) -> list[Finding]:
        return list(unsplit_chip(chip))

    def hazards(self, config: Listing, chip: Chip) -> list[Finding]:
        return []

    def replays_to_check(self, config: Listing) -> bool:
        return _sound_origin(config) is not None

    def not_checked(self, config: Listing) -> Iterator[str]:
        if not self.replays_to_check(config):
            yield "the numbers: the header names no kernel of ours, so there is no reference"

    def fix(self, config: Listing, chip: Chip) -> Changes | None:
        return None

    def build(self, config: Listing, chip: Chip) -> Program:
        if chip == config.chip:
            return config.program
        return dataclasses.replace(config.program, capacities={space: chip.capacity(space) for space in ON_CHIP})

    def flops(self, config: Listing) -> float:
        mmads = (i.sources for template in config.program.templates for i in template.instructions if i.op == "mmad")
        return sum(2.0 * left.rows * left.cols * right.cols for left, right in mmads)

    def evidence(self, config: Listing, chip: Chip) -> str:
        return UNVALIDATED

    def neighbours(self, config: Listing, chip: Chip) -> Iterator[Changes]:
        return iter(())

    def experiment(self, config: Listing, chip: Chip, sampling: Sampling) -> Experiment:
        if (origin := _sound_origin(config)) is None:
            raise InputError(
                f"the header of {config.name} names no kernel of ours that builds, so there is no reference"
            )
        only = sampling._replace(all_blocks=False, also=(), only=config.program.first_block)
        whole = kernel_of(origin).experiment(origin, config.chip, only)
        return dataclasses.replace(whole, stand_in=self.build(config, chip), stages=None)

    def facts(self, config: Listing, chip: Chip) -> dict[str, Any]:
        return {"file": config.name, "block": config.program.first_block}


def _sound_origin(listing: Listing) -> Config | None:
    origin = listing.origin
    return origin if origin and not kernel_of(origin).rejections(origin, listing.chip) else None


Listing.model = ListedKernel()
