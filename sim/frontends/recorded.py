"""A program that is already made, wherever constants are expected. It has none, and no rules."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from sim.checker.findings import Finding
from sim.chips import Chip
from sim.lang.config import Config
from sim.lang.kernel import Constants, Kernel
from sim.offers.facts import Facts
from sim.offers.numerics import Numerics
from sim.offers.rules import Rules
from sim.program.instructions import ON_CHIP
from sim.program.program import Program


class Recorded(Constants):
    program: Program = dataclasses.field(repr=False)

    def on(self, chip: Chip) -> Program:
        if chip == self.program.chip:
            return self.program
        capacities, groups = {space: chip.capacity(space) for space in ON_CHIP}, self.program.groups
        most = self.program.most_groups(chip)
        groups = most if groups == self.program.most_groups(self.program.chip) else min(groups, most)
        return dataclasses.replace(self.program, chip=chip, capacities=capacities, groups=groups)

    @property
    def origin(self) -> Config | None:
        """The configuration that has the reference."""
        return origin if isinstance(origin := self.program.origin, Config) else None

    @property
    def kernel(self) -> str:  # type: ignore[override]
        return "listing" if self.program.file else "program"

    def describe(self) -> str:
        part = "" if self.program.cut_at is None else f" of block {self.program.cut_at}"
        return f"a {self.kernel}{part}" + (f" of {self.origin.describe()}" if self.origin else "")


class RecordedRules(Rules[Recorded]):
    def limits(self) -> Iterable[Finding]:
        """Its buffers only name bytes. What leaves a space is an overrun."""
        return ()

    def not_checked(self) -> Iterator[str]:
        if not self.cfg.origin:
            yield f"the numbers: {self.cfg.program.origin or 'it is of no kernel'}, so there is no reference"


class RecordedFacts(Facts[Recorded]):
    title = "Listing"
    caveat = "Judged by its instructions alone. One block of a launch runs with the chip to itself."

    def placed(self) -> tuple[int, int]:
        return Facts.of(self.cfg.origin, self.cfg.program.chip).placed() if self.cfg.origin else super().placed()

    def derived(self) -> dict[str, Any]:
        return {"file": self.cfg.program.file, "block": self.cfg.program.first_block}


class RecordedNumerics(Numerics[Recorded]):
    def __new__(cls, config: Recorded, chip: Chip) -> Any:
        return Numerics.of(config.origin, config.program.chip) if config.origin else super().__new__(cls)


class Playback(Kernel[Recorded]):
    offers = (RecordedRules, RecordedFacts, RecordedNumerics)

    def declare(self) -> None:
        program = self.cfg.on(self.chip)
        self.blocks, self.groups, self.second_phase = range(program.blocks), program.groups, program.second_phase
        self.declared.regions = {region.name: region for region in program.regions}
        self.declared.tensors = dict(program.tensors)
