"""Which blocks or items stand for the rest: for the proof, the replay, the steady state, L2 and lower bounds.

A unit is a block, or an item of a persistent kernel. Before a launch is recorded, its units are known only by the sizes
that the kernel states. Once it is, they are known by the templates that they call.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sim.program.program import Floats, Ints, Program

Excerpt = Mapping[int, Sequence[int] | None]  # by a block's place in the launch: places in its list of items, or all
Sizes = list[list[tuple[int, ...]]]  # by block and item

_CHAINS = 12  # distinct ones among the groups of a sample of blocks; half as many for items
_SMALL_INSTRUCTIONS, _SMALL_BLOCKS = 20_000, 16  # up to here every block is proved
_EVERY_KIND, _A_BLOCK = 3_000_000, 3_000  # instructions: about a second of proof, and what a block costs besides
_UNLIKE = 0.1
_GOLDEN = 0.618034


def evenly(count: int, most: int) -> list[int]:
    """From the first place to the last."""
    return list(dict.fromkeys(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()))


def scattered(count: int, most: int) -> list[int]:
    """The first, and then places that are out of step with any period, such as that of a layer's heads."""
    return list(dict.fromkeys((np.arange(most) * _GOLDEN % 1 * count).astype(int).tolist()))


def two_waves(program: Program) -> list[int]:
    """Blocks that run side by side, from the middle of the launch."""
    first = 0 if program.second_phase else max(program.blocks // 2 - program.groups, 0)
    return list(range(first, min(first + 2 * program.groups, program.blocks)))


def covering(has: NDArray[np.bool_], costs: NDArray[Any], chosen: Iterable[int] = ()) -> list[int]:
    """`chosen`, and then few further rows of `has`, until every column is had. Of equal gains the cheaper is taken."""
    chosen, cheapest_first = list(chosen), np.argsort(costs, kind="stable")
    lacking = has[np.ix_(cheapest_first, np.flatnonzero(~has[chosen].any(axis=0)))]
    while lacking.size and (gains := lacking.sum(axis=1)).any():
        chosen.append(int(cheapest_first[gains.argmax()]))
        lacking = lacking[:, ~lacking[gains.argmax()]]
    return chosen


def templates_of(program: Program, blocks: Sequence[int]) -> NDArray[np.bool_]:
    """[one of these blocks, template]: whether it calls it."""
    used, template = np.zeros((len(blocks), len(program.templates)), bool), program.calls["template"]
    for row, block in zip(used, blocks, strict=True):
        for first, end in set(map(tuple, program.spans[block].tolist())):
            row[template[first:end]] = True
    return used


def telling_blocks(program: Program, among: Sequence[int] | None = None) -> list[int]:
    """The longest block, the first and the last, and as few others as it takes to run every variant of every stage."""
    if among is None and program.blocks <= _SMALL_BLOCKS and program.instruction_count <= _SMALL_INSTRUCTIONS:
        return list(range(program.blocks))
    blocks = np.arange(program.blocks) if among is None else np.array(among)
    spans, labels = program.spans[blocks], blocks if program.labels is None else program.labels[blocks]
    calls = np.diff(spans).sum(axis=(1, 2))
    ends = {0, len(blocks) - 1, int(calls.argmax()), int(labels.argmin()), int(labels.argmax())}
    is_new = np.append(True, (spans[1:] != spans[:-1]).any(axis=(1, 2)))
    rows = np.union1d(np.flatnonzero(is_new), list(ends))
    chosen = covering(templates_of(program, blocks[rows].tolist()), calls[rows], np.searchsorted(rows, list(ends)))
    return sorted(blocks[rows[chosen]].tolist())


def successions(program: Program, spans: Ints) -> NDArray[np.bool_]:
    """For units with these spans on each core: which templates each calls, and which after which."""
    count, template = len(program.templates), program.calls["template"]

    def codes(unit: list[list[int]]) -> Ints:
        calls = [template[first:end].astype(np.int64) for first, end in set(map(tuple, unit))]
        return np.unique(np.concatenate([np.append(count, each)[:-1] * count + each for each in calls]))

    own = [codes(unit) for unit in spans.tolist()]
    every = np.unique(np.concatenate(own))
    has = np.zeros((len(own), len(every)), bool)
    for row, found in zip(has, own, strict=True):
        row[np.searchsorted(every, found)] = True
    return has


def of_every_kind(program: Program, kind: Ints) -> tuple[list[int], int]:
    """A block of each kind while that is quick, and else of each succession of two calls. And the kinds left out."""
    blocks, lengths = np.unique(kind, return_index=True)[1], program.block_lengths
    if program.blocks <= _SMALL_BLOCKS and lengths.sum() <= _SMALL_INSTRUCTIONS:
        return list(range(program.blocks)), 0
    chosen = blocks
    if (lengths[blocks] + _A_BLOCK).sum() > _EVERY_KIND:
        has = successions(program, program.spans[blocks])
        chosen = blocks[covering(has, lengths[blocks], [int(lengths[blocks].argmax())])]
    return sorted(chosen.tolist()), len(blocks) - len(chosen)


def of_every_succession(program: Program) -> Excerpt:
    """Of a persistent kernel: items that have each succession of two calls, each after its block's first."""
    assert program.items
    items, rows = program.items, np.flatnonzero(program.items.number >= 0)
    spans, block = (
        np.stack([items.calls[rows], items.calls[rows + 1]], axis=-1),
        np.searchsorted(items.first_rows, rows, "right") - 1,
    )
    excerpt: dict[int, set[int]] = {}
    for unit in covering(successions(program, spans), np.diff(spans).sum(axis=(1, 2)), scattered(len(rows), 4)):
        excerpt.setdefault(int(block[unit]), {0}).add(int(items.number[rows[unit]]))
    return {each: sorted(excerpt[each]) for each in sorted(excerpt)}


@dataclass(frozen=True, eq=False)
class Units:
    """Those of a launch, by their stated sizes. `block`, `number` and `kind` have a row for each."""

    block: Ints
    number: Ints  # in its block's list of items
    kind: Ints  # into `counts`
    counts: Floats  # the distinct sizes, ascending
    blocks: int
    are_items: bool

    @classmethod
    def of(cls, sizes: Sizes, are_items: bool) -> Self:
        kinds = {size: kind for kind, size in enumerate(sorted(set(chain(*sizes))))}
        lengths = np.array([len(each) for each in sizes])
        block, kind = np.repeat(np.arange(len(sizes)), lengths), np.array([kinds[size] for size in chain(*sizes)], int)
        number = np.arange(len(block)) - (lengths.cumsum() - lengths)[block]
        return cls(block, number, kind, np.array(list(kinds), float), len(sizes), are_items)

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def size(self) -> Floats:
        return self.counts[:, 0].take(self.kind)

    @cached_property
    def terms(self) -> Floats:
        """For each kind: 1 and its counts, of which its time is a weighted sum."""
        return np.column_stack([np.ones(len(self.counts)), self.counts])

    @property
    def _has_like_lists(self) -> bool:
        """Whether each block has about the same mix of items, so that a few can stand for all."""
        sums = np.array([np.bincount(self.block, each[self.kind]) for each in self.terms.T if each.any()])
        mix = sums / np.maximum(sums[1], 1)
        return bool((np.ptp(mix, axis=1) <= _UNLIKE * mix.mean(axis=1)).all())

    def _spanning(self, kinds: Ints) -> list[int]:
        """Further kinds, until each term's weight can be told. One may be a rare item that is cut short."""
        added, terms = list[int](), self.terms / self.terms.max(axis=0).clip(1)
        for _ in terms.T:
            known = terms[[*np.unique(kinds), *added]]
            unknown = abs(terms - np.einsum("ij,jk->ik", terms, np.linalg.pinv(known, rcond=1e-9) @ known)).sum(axis=1)
            added += [int(unknown.argmax())] * bool(unknown.max() > 1e-6)
        return added

    @cached_property
    def firsts(self) -> Ints:
        """Of each block, and one past the last."""
        return np.searchsorted(self.block, np.arange(self.blocks + 1))

    def _by_size(self, units: Ints) -> Ints:
        return units[np.argsort(self.kind[units], kind="stable")]

    @cached_property
    def middle(self) -> int:
        return int(self._by_size(np.arange(len(self)))[len(self) // 2])

    @property
    def extremes(self) -> list[int]:
        """A smallest unit and a largest."""
        return [int(np.flatnonzero(self.kind == kind)[-1]) for kind in (0, len(self.counts) - 1)]

    def excerpt(self, units: Iterable[int]) -> Excerpt:
        excerpt: dict[int, list[int]] = {}
        for unit in sorted(set(units)):
            excerpt.setdefault(int(self.block[unit]), []).append(int(self.number[unit]))
        return excerpt

    def telling(self, smallest: int, also: Iterable[int] = ()) -> Excerpt:
        """The first, the last, the largest and one of each of the smallest sizes.

        Items are chosen so within each of the blocks that hold such an item of the launch, or are asked for.
        """

        def among(units: Ints, smallest: int) -> list[int]:
            firsts = [np.unique(each[units], return_index=True)[1] for each in (self.size, self.kind)]
            return units[[0, -1, firsts[1][-1], *chain(*(each[:smallest] for each in firsts))]].tolist()  # type: ignore[no-any-return]

        if not self.are_items:
            return self.excerpt([*among(np.arange(len(self)), smallest), *also])
        blocks = {*self.block[among(np.arange(len(self)), 1)].tolist(), *also}
        lists = (np.arange(*self.firsts[block : block + 2]) for block in blocks)
        return self.excerpt(chain(*(among(units, smallest) for units in lists if len(units))))

    def chains(self, length: int, spare: float) -> tuple[Excerpt, Sequence[Sequence[int]]]:
        """A spread from the smallest unit to the largest, and chains of its blocks that take alike long.

        A chain has about `length` units. Items of further sizes may add `spare` times an average item's work.
        """
        if not self.are_items:
            # Even steps could meet only blocks that end at the same place in their last tile.
            steps, ordered = np.arange(_CHAINS), self._by_size(self.block)
            offsets = (steps + (0.5 + steps * _GOLDEN) % 1) / (2 * _CHAINS)
            small, large = (ordered[(shares * len(self)).astype(np.int64)] for shares in (offsets, 1 - offsets))
            chains = np.tile(np.stack([small, large], axis=1), length // 2).tolist()
            return self.excerpt([*self.extremes, *small, *large]), chains
        chosen = sorted(scattered(self.blocks, _CHAINS // 2)) if self._has_like_lists else range(self.blocks)
        picked = []
        for place, block in enumerate(chosen):
            units = self._by_size(np.arange(*self.firsts[block : block + 2]))
            steps = np.arange(min(max(length, 4), len(units) // 2 * 2))
            shares = (steps + np.where(steps % 2, len(chosen) - place - 0.5, place + 0.5) / len(chosen)) / len(steps)
            skipped = np.maximum.accumulate((shares * (len(units) - len(steps) + 1)).astype(np.int64))
            picked += units[steps + skipped].tolist()
        # Then items of the sizes that those lack, or of the extremes if that is dear. Each follows its block's first.
        lacking = np.setdiff1d(np.arange(len(self.counts)), self.kind[picked])
        if self.counts[lacking, 0].sum() / self.size.mean() > spare:
            lacking = np.intersect1d(lacking, [0, len(self.counts) - 1, *self._spanning(self.kind[picked])])
        order = np.argsort(np.isin(self.block, chosen) | (self.number == 0), kind="stable")
        others = order[np.unique(self.kind[order], return_index=True)[1][lacking]]
        openers = self.firsts[np.setdiff1d(self.block[others], chosen)]
        return self.excerpt([*picked, *others, *openers]), [[each] for each in chosen]

    def side_by_side(self, groups: int, count: int) -> Excerpt:
        """Up to so many items of each group, from about where the middle item runs."""
        first, lengths = int(self.number[self.middle]), np.diff(self.firsts)[:groups].tolist()
        return {b: list(range(max(min(first, n - count), 0), min(first + count, n))) for b, n in enumerate(lengths)}
