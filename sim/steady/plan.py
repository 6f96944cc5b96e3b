"""Whether a launch is long enough to have a steady state, and which of its blocks or items stand for the rest."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import cast

import numpy as np

from sim.chips import Chip
from sim.kernels.model import declaration, unit_sizes
from sim.lang.config import Config
from sim.lang.excerpts import Excerpt
from sim.lang.kernel import Constants, Kernel
from sim.lang.recorder import Only, Recording
from sim.program.program import Floats, Ints, Program

LEAST_INSTRUCTIONS = 16_000_000  # of a launch. Of a smaller one, a sample saves little and errs more
SAMPLE_INSTRUCTIONS = 2_000_000  # at least
_LEAST_WAVES, _LEAST_ITEMS = 6, 8  # of blocks, or of items in each group's list
_CHAINS = 12  # distinct ones among the groups of a sample of blocks; half as many for items
_LONG_UNITS = 4  # or fewer in a group's sample: too little of them is filling and draining for the step to matter
_MOST_IN_FULL = 200_000_000  # instructions
_SMALLEST_PROVED = 40
_EVERY_SIZE = 300_000  # instructions
_GOLDEN = 0.618034


@dataclass(frozen=True, eq=False)
class Plan:
    """A unit is a block, or an item of a persistent kernel. `block`, `number` and `kind` have a row for each."""

    record: Recording
    chip: Chip
    groups: int
    block: Ints
    number: Ints  # in its block's list of items
    kind: Ints  # into `counts`
    counts: Floats  # the distinct sizes, ascending
    typical: Program  # with one unit of the middle size
    instructions: float  # of a unit, on average

    @cached_property
    def size(self) -> Floats:
        return self.counts[:, 0].take(self.kind)

    @property
    def blocks(self) -> int:
        return self.typical.blocks

    @property
    def is_persistent(self) -> bool:
        return self.typical.items is not None

    @cached_property
    def first_units(self) -> Ints:
        return np.searchsorted(self.block, np.arange(self.blocks + 1))

    @property
    def _length(self) -> int:
        """Units that each group of a sample runs: an even number, so that large ones can make up for small ones."""
        return 2 * int(np.ceil(SAMPLE_INSTRUCTIONS / (2 * self.groups * self.instructions)))

    @property
    def may_fall_into_step(self) -> bool:
        """Groups that repeat one short unit can drift into step, long after a sample's end, and then run slower."""
        is_affordable = self.instructions * len(self.kind) < _MOST_IN_FULL
        return len(self.counts) == 1 and self._length > _LONG_UNITS and is_affordable

    def _at_shares(self, units: Ints, shares: Floats) -> Ints:
        """The units at these places in the order of size."""
        return units[np.argsort(self.kind[units], kind="stable")][(shares * len(units)).astype(np.int64)]

    @property
    def extremes(self) -> list[int]:
        """A smallest unit and a largest."""
        return [int(np.flatnonzero(self.kind == kind)[-1]) for kind in (0, len(self.counts) - 1)]

    def sample(self) -> tuple[Program, Sequence[Sequence[int]]]:
        """The smallest unit, the largest and a spread between, and chains of their blocks that take alike long."""
        ends = self.extremes
        if not self.is_persistent:
            offsets = (np.arange(_CHAINS) + 0.5) / (2 * _CHAINS)
            small, large = (self._at_shares(self.block, shares) for shares in (offsets, 1 - offsets))
            chains = np.tile(np.stack([small, large], axis=1), self._length // 2).tolist()
            if ends[0] == ends[1]:
                return self.typical, [[_middle(self.kind)] * self._length]
            return self.record(sorted({*ends, *small.tolist(), *large.tolist()})), chains
        # Blocks differ in their mix of items, often with a period, which the golden ratio is out of step with.
        chosen = np.unique((np.arange(_CHAINS // 2) * _GOLDEN % 1 * self.blocks).astype(int)).tolist()
        picked = []
        for place, block in enumerate(chosen):
            units = np.arange(self.first_units[block], self.first_units[block + 1])
            steps = np.arange(min(max(self._length, 4), len(units) // 2 * 2))
            shares = (steps + np.where(steps % 2, len(chosen) - place - 0.5, place + 0.5) / len(chosen)) / len(steps)
            skipped = np.maximum.accumulate((shares * (len(units) - len(steps) + 1)).astype(np.int64))
            picked += units[np.argsort(self.kind[units], kind="stable")][steps + skipped].tolist()
        excerpt: Excerpt = {}
        for unit in sorted({*picked, *self._beside(picked, chosen)}):
            excerpt.setdefault(int(self.block[unit]), []).append(int(self.number[unit]))
        return self.record(excerpt), [[each] for each in chosen]

    def _beside(self, picked: list[int], chosen: list[int]) -> list[int]:
        """Items of the sizes that those lack, or of the extremes if that is dear. Each follows its block's first."""
        lacking = np.setdiff1d(np.arange(len(self.counts)), self.kind[picked])
        if self.counts[lacking, 0].sum() / self.size.mean() * self.instructions > _EVERY_SIZE:
            lacking = np.intersect1d(lacking, [0, len(self.counts) - 1])
        order = np.argsort(np.isin(self.block, chosen) | (self.number == 0), kind="stable")
        units = order[np.unique(self.kind[order], return_index=True)[1][lacking]]
        return [*units.tolist(), *self.first_units[np.setdiff1d(self.block[units], chosen)].tolist()]

    def neighbours(self) -> Program:
        """Units of about the middle size that run side by side, with their own addresses."""
        middle = _middle(self.kind)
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
        smallest = (
            np.unique(each, return_index=True)[1][:_SMALLEST_PROVED].tolist() for each in (self.size, self.kind)
        )
        return sorted({0, self.blocks - 1, int(self.kind.argmax()), *chain(*smallest)})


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
    lengths, groups = np.array([len(sizes) for sizes in lists]), min(kernel.groups, len(lists))
    if lengths.min() < _LEAST_ITEMS if kernel.is_persistent else len(lists) < _LEAST_WAVES * groups:
        return None
    kinds = {size: kind for kind, size in enumerate(sorted(set(chain(*lists))))}
    block, kind = np.repeat(np.arange(len(lists)), lengths), np.array([kinds[size] for size in chain(*lists)])
    number, middle = np.arange(len(block)) - (lengths.cumsum() - lengths)[block], _middle(kind)
    only: Only = {int(block[middle]): [int(number[middle])]} if kernel.is_persistent else [middle]
    record = Recording(cast(Constants, config), chip)
    typical, counts = record(only), np.array(list(kinds), float)
    if not kernel.is_persistent and (typical.spans == typical.spans[middle]).all():
        kind, counts = np.zeros_like(kind), np.ones((1, 1))
    elif type(kernel).size is Kernel.size or counts[0, 0] <= 0 or kernel.is_persistent != bool(typical.items):
        return None
    instructions = float(typical.block_lengths[block[middle]] * counts[kind, 0].mean() / counts[kind[middle], 0])
    if instructions * len(kind) < LEAST_INSTRUCTIONS:
        return None
    return Plan(record, chip, groups, block, number, kind, counts, typical, instructions)


def _middle(kind: Ints) -> int:
    return int(np.argsort(kind, kind="stable")[len(kind) // 2])
