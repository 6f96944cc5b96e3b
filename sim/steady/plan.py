"""Whether a launch is long enough to have a steady state, and the programs that sample it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.chips import Chip
from sim.frontends import Recorder, sampler_for
from sim.lang.config import Config
from sim.lang.declaring import declaration, units_of
from sim.program.program import Program
from sim.program.sampling import Units, two_waves

LEAST_INSTRUCTIONS = 16_000_000  # of a launch. Of a smaller one, a sample saves little and errs more
SAMPLE_INSTRUCTIONS = 2_000_000  # at least
_LEAST_WAVES, _LEAST_ITEMS = 6, 8  # of blocks, or of items in each group's list
_LONG_UNITS = 4  # or fewer in a group's sample: too little of them is filling and draining for the step to matter
_MOST_IN_FULL = 200_000_000  # instructions
_EVERY_SIZE, _SIDE_BY_SIDE = 300_000, 16_000  # instructions


@dataclass(frozen=True, eq=False)
class Plan:
    record: Recorder
    chip: Chip
    groups: int
    units: Units
    typical: Program  # with the middle unit
    instructions: float  # of a unit, on average

    @property
    def _length(self) -> int:
        """Units that each group of a sample runs: an even number, so that large ones can make up for small ones."""
        return 2 * int(np.ceil(SAMPLE_INSTRUCTIONS / (2 * self.groups * self.instructions)))

    @property
    def may_fall_into_step(self) -> bool:
        """Groups that repeat one short unit can drift into step, long after a sample's end, and then run slower."""
        return len(self.units.counts) == 1 and self._length > _LONG_UNITS and self.is_affordable_in_full

    @property
    def is_affordable_in_full(self) -> bool:
        return self.instructions * len(self.units) < _MOST_IN_FULL

    def sample(self) -> tuple[Program, Sequence[Sequence[int]]]:
        """A program, and chains of its blocks that take alike long."""
        if not self.units.are_items and len(self.units.counts) == 1:
            return self.typical, [[self.units.middle] * self._length]
        excerpt, chains = self.units.chains(self._length, _EVERY_SIZE / self.instructions)
        return self.record(excerpt), chains

    def neighbours(self) -> Program:
        """Units of about the middle size that run side by side, with their own addresses."""
        if not self.units.are_items and self.typical.language == "c++":  # whose addresses are no formulas of the block
            return self.record(dict.fromkeys(two_waves(self.typical)))
        if not self.units.are_items:
            spans = np.broadcast_to(self.typical.spans[self.units.middle], self.typical.spans.shape)
            return dataclasses.replace(self.typical, spans=spans)
        excerpt = self.units.side_by_side(self.groups, max(1, int(_SIDE_BY_SIDE / self.instructions)))
        return self.record(excerpt).rearranged(range(self.groups), self.groups)


def plan(config: Config, chip: Chip) -> Plan | None:
    """None for a launch that is short, has phases or meetings, keeps state, or has blocks that differ and no `size`."""
    kernel = declaration(config, chip)
    has_few_blocks = isinstance(kernel.blocks, range) and len(kernel.blocks) < _LEAST_WAVES * kernel.groups
    if kernel.second_phase is not None or (has_few_blocks and not kernel.is_persistent):
        return None
    units = units_of(config, chip)
    groups = min(kernel.groups, units.blocks)
    if np.diff(units.firsts).min() < _LEAST_ITEMS if units.are_items else units.blocks < _LEAST_WAVES * groups:
        return None
    if (record := sampler_for(config, chip)) is None:
        return None
    typical, block = record(units.excerpt([units.middle])), units.block[units.middle]
    if typical.has_meetings:
        return None
    if not units.are_items and (typical.spans == typical.spans[block]).all():
        units = dataclasses.replace(units, kind=np.zeros_like(units.kind), counts=np.ones((1, 1)))
    elif not kernel._defines("size") or units.counts[0, 0] <= 0 or units.are_items != bool(typical.items):
        return None
    instructions = float(typical.block_lengths[block] * units.size.mean() / units.size[units.middle])
    if instructions * len(units) < LEAST_INSTRUCTIONS:
        return None
    return Plan(record, chip, groups, units, typical, instructions)
