"""A listing, seen as a kernel with one block and no constants."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from sim.checker.findings import REJECTED, Finding
from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.kernels.experiment import Experiment, Sampling
from sim.kernels.model import Model
from sim.kernels.placement import unsplit_chip
from sim.kernels.registry import kernel_of
from sim.lang.config import Config, Value
from sim.lang.recorder import Only
from sim.numerics.interpreter import fixpipe_arch
from sim.numerics.quant import supports
from sim.program.instructions import ON_CHIP, Instruction
from sim.program.memory_map import Region, placed_bytes
from sim.program.program import Program, Totals

_QUICK_BYTES, _QUICK_INSTRUCTIONS = 2**27, 300_000  # past these, a replay would keep `check` waiting


@dataclass(frozen=True, kw_only=True)
class Listing(Config):
    kernel: ClassVar[str] = "listing"

    name: str
    text: str = field(repr=False)
    program: Program = field(repr=False, compare=False)
    origin: Config | None = field(compare=False)  # the configuration that it was written from, if it is of our kernels
    chip: Chip = field(repr=False, compare=False)  # that it was written for

    @cached_property
    def whole(self) -> Program | str:
        """The program that the block was cut from, or why there is none to judge its numbers by."""
        if self.origin is None:
            return "the header names no kernel of ours"
        try:
            if kernel_of(self.origin).rejections(self.origin, self.chip):
                return "the header's constants do not compile"
            program = kernel_of(self.origin).build(self.origin, self.chip)
        except InputError as error:
            return f"the header's constants are refused ({error})"
        if self.program.first_block >= program.blocks:
            return f"the header's kernel has no block {self.program.first_block}"
        for name, tensor in self.program.tensors.items():
            if name not in program.tensors or program.tensors[name].nbytes != tensor.nbytes:
                return f"the header's kernel has no tensor {name} of {tensor.nbytes:,} bytes"
        for name in program.tensors.keys() & {region.space for region in self.program.regions}:
            return f"the header makes a buffer of its kernel's tensor {name}"
        for site, function in ((site, each.function) for site, each in _lines(self) if each.function):
            return f"a listing does not say what the function {function.name} computes ({site})"
        return program

    def describe(self) -> str:
        return f"a listing of block {self.program.first_block}" + (
            f" of {self.origin.describe()}" if self.origin else ""
        )


class ListedModel(Model[Listing]):
    title = "Listing"
    caveat = "One block, run alone on the chip."
    is_whole_launch = False

    def regions(self, config: Listing, chip: Chip) -> Sequence[Region]:
        return config.program.regions

    def placed(self, config: Listing, chip: Chip) -> tuple[int, int]:
        if config.origin and self.replays_to_check(config):
            return kernel_of(config.origin).placed(config.origin, config.chip)
        return placed_bytes(config.program.regions, "L1"), placed_bytes(config.program.regions, "UB")

    def workspace_bytes(self, config: Listing, chip: Chip) -> int:
        return sum(region.end for region in config.program.private_regions)

    def rejections(self, config: Listing, chip: Chip) -> list[Finding]:
        return [*unsplit_chip(chip), *_missing_modes(config, chip)]

    def replays_to_check(self, config: Listing) -> bool:
        return isinstance(config.whole, Program)

    def not_checked(self, config: Listing) -> Iterator[str]:
        if not self.replays_to_check(config):
            yield f"the numbers: {config.whole}, so there is no reference"

    def search_space(self, config: Listing, chip: Chip) -> dict[str, list[Value]]:
        return {}

    def excerpt(self, config: Any, chip: Chip) -> None:
        return None

    def build(self, config: Listing, chip: Chip, only: Only = None) -> Program:
        if chip == config.chip:
            return config.program
        return dataclasses.replace(config.program, capacities={space: chip.capacity(space) for space in ON_CHIP})

    def flops(self, config: Listing, chip: Chip, totals: Totals) -> float:
        return totals.flops

    def experiment(self, config: Listing, chip: Chip, sampling: Sampling) -> Experiment:
        if isinstance(config.whole, str) or config.origin is None:
            raise InputError(f"{config.name} cannot be verified: {config.whole}, so there is no reference")
        if sampling.quick and sum(tensor.nbytes for tensor in config.whole.tensors.values()) > _QUICK_BYTES:
            raise PastLimit(f"the tensors take more than {_QUICK_BYTES >> 20} MiB, so only verify replays the block")
        only = sampling._replace(all_blocks=False, also=(), only=config.program.first_block)
        whole = kernel_of(config.origin).experiment(config.origin, config.chip, only)
        if sampling.quick and whole.program.block_lengths[list(whole.blocks)].sum() > _QUICK_INSTRUCTIONS:
            raise PastLimit("the blocks that it works with are long, so only verify replays them")
        # An edit may store into an input, which must spoil neither the caller's array nor the next replay.
        spoiled = {operand.space for _, each in _lines(config) for operand in each.writes} & whole.inputs.keys()
        return dataclasses.replace(
            whole,
            stand_in=self.build(config, chip),
            stages=None,
            new_outputs=lambda: {**whole.new_outputs(), **{name: whole.inputs[name].copy() for name in spoiled}},
        )

    def facts(self, config: Listing, chip: Chip) -> dict[str, Any]:
        return {"file": config.name, "block": config.program.first_block}


def _lines(listing: Listing) -> Iterator[tuple[str, Instruction]]:
    """Each instruction, after its file and line."""
    for template in listing.program.templates:
        yield from zip(template.sites, template.instructions, strict=True)


def _missing_modes(listing: Listing, chip: Chip) -> Iterator[Finding]:
    sites: dict[str, str] = {}
    for site, instruction in _lines(listing):
        sites.setdefault(instruction.quant, site)
    for mode, site in sites.items():
        if not supports(fixpipe_arch(chip.arch), mode):
            yield Finding("quant-mode", REJECTED, f"{chip.name} (arch {chip.arch}) has no mode {mode} ({site}).")


Listing.model = ListedModel()
