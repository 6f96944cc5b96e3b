"""Whether a launch is long enough to have a steady state, and which of its blocks or items stand for the rest."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.chips import Chip
from sim.kernels.model import declaration, unit_sizes
from sim.kernels.registry import kernel_of
from sim.lang.config import Config
from sim.lang.excerpts import Excerpt
from sim.lang.kernel import Kernel
from sim.lang.recorder import Only
from sim.program.program import Floats, Ints, Program

LEAST_INSTRUCTIONS = 6_000_000  # of a launch; a smaller one is simulated in full in a fraction of a second
SAMPLE_INSTRUCTIONS = 2_000_000  # at least
_LEAST_WAVES, _LEAST_ITEMS = 6, 8  # of blocks, or of items in each group's list
_CHAINS = 12  # distinct ones among the groups of a sample of blocks; half as many for items
_SMALLEST_PROVED = 40


@dataclass(frozen=True, eq=False)
class Plan:
    """A unit is a block, or an item of a persistent kernel. Each column has a row for every unit of the launch."""

    config: Config
    chip: Chip
    groups: int
    block: Ints
    number: Ints  # in its block's list of items
    size: Floats
    typical: Program  # with one unit of the middle size
    instructions: float  # of a unit, on average

    @property
    def blocks(self) -> int:
        return self.typical.blocks

    @property
    def is_persistent(self) -> bool:
        return self.typical.items is not None

    @cached_property
    def first_units(self) -> Ints:
        return np.searchsorted(self.block, np.arange(self.blocks + 1))

    def record(self, only: Only) -> Program:
        return kernel_of(self.config).build(self.config, self.chip, only)

    @property
    def _length(self) -> int:
        """Units that each group of a sample runs: an even number, so that large ones can make up for small ones."""
        return 2 * int(np.ceil(SAMPLE_INSTRUCTIONS / (2 * self.groups * self.instructions)))

    def _at_shares(self, units: Ints, shares: Floats) -> Ints:
        """The units at these places in the order of size."""
        return units[np.argsort(self.size[units], kind="stable")][(shares * len(units)).astype(np.int64)]

    @property
    def extremes(self) -> list[int]:
        """A smallest unit and a largest."""
        return [int(np.flatnonzero(self.size == size)[-1]) for size in (self.size.min(), self.size.max())]

    def sample(self) -> tuple[Program, Sequence[Sequence[int]]]:
        """The smallest unit, the largest and a spread between, and chains of their blocks that take alike long."""
        ends = self.extremes
        if not self.is_persistent:
            offsets = (np.arange(_CHAINS) + 0.5) / (2 * _CHAINS)
            small, large = (self._at_shares(self.block, shares) for shares in (offsets, 1 - offsets))
            chains = np.tile(np.stack([small, large], axis=1), self._length // 2).tolist()
            if ends[0] == ends[1]:
                return self.typical, [[_middle(self.size)] * self._length]
            return self.record(sorted({*ends, *small.tolist(), *large.tolist()})), chains
        excerpt: Excerpt = {}
        for unit in ends:
            excerpt.setdefault(int(self.block[unit]), [0]).append(int(self.number[unit]))
        spare = [block for block in range(self.blocks) if block not in excerpt] or list(excerpt)
        chosen = [spare[n] for n in np.unique(np.linspace(0, len(spare) - 1, _CHAINS // 2).astype(int)).tolist()]
        for place, block in enumerate(chosen):
            units = np.arange(self.first_units[block], self.first_units[block + 1])
            steps = np.arange(min(max(self._length, 4), len(units) // 2 * 2))
            shares = (steps + np.where(steps % 2, len(chosen) - place - 0.5, place + 0.5) / len(chosen)) / len(steps)
            excerpt.setdefault(block, []).extend(self.number[self._at_shares(units, shares)].tolist())
        return self.record({block: sorted(set(items)) for block, items in excerpt.items()}), [[each] for each in chosen]

    def neighbours(self) -> Program:
        """Units of about the middle size that run side by side, with their own addresses."""
        middle = _middle(self.size)
        if not self.is_persistent:
            spans = np.broadcast_to(self.typical.spans[middle], self.typical.spans.shape)
            return dataclasses.replace(self.typical, spans=spans)
        first, count = int(self.number[middle]), max(1, int(16_000 / self.instructions))
        lengths = np.diff(self.first_units)[: self.groups].tolist()
        excerpt = {
            block: range(max(min(first, n - count), 0), min(first + count, n)) for block, n in enumerate(lengths)
        }
        return self.record(excerpt).rearranged(range(self.groups), self.groups)

    def blocks_to_prove(self) -> list[int]:
        """The first, the last, the largest, and one of each of the smallest sizes."""
        smallest = np.unique(self.size, return_index=True)[1][:_SMALLEST_PROVED]
        return sorted({0, self.blocks - 1, int(self.size.argmax()), *smallest.tolist()})


def plan(config: Config, chip: Chip) -> Plan | None:
    """None for a launch that is short, has two phases, or has blocks that differ and no `size` for them."""
    if not hasattr(config, "body") or (kernel := declaration(config, chip)).second_phase is not None:
        return None
    if (
        isinstance(kernel.blocks, range)
        and not kernel.is_persistent
        and len(kernel.blocks) < _LEAST_WAVES * kernel.groups
    ):
        return None
    lists = unit_sizes(config, chip)
    counts, groups = np.array([len(sizes) for sizes in lists]), min(kernel.groups, len(lists))
    if counts.min() < _LEAST_ITEMS if kernel.is_persistent else len(lists) < _LEAST_WAVES * groups:
        return None
    block, size = np.repeat(np.arange(len(lists)), counts), np.concatenate(lists).astype(float)
    number, middle = np.arange(len(block)) - (counts.cumsum() - counts)[block], _middle(size)
    only: Only = {int(block[middle]): [int(number[middle])]} if kernel.is_persistent else [middle]
    typical = kernel_of(config).build(config, chip, only)
    are_alike = not kernel.is_persistent and bool((typical.spans == typical.spans[middle]).all())
    if are_alike:
        size[:] = 1
        middle = _middle(size)
    elif type(kernel).size is Kernel.size or size.min() <= 0 or kernel.is_persistent != bool(typical.items):
        return None
    instructions = float(typical.block_lengths[block[middle]] * size.mean() / size[middle])
    if instructions * len(size) < LEAST_INSTRUCTIONS:
        return None
    return Plan(config, chip, groups, block, number, size, typical, instructions)


def _middle(size: Floats) -> int:
    return int(np.argsort(size, kind="stable")[len(size) // 2])
