"""Which instructions a replay runs: enough to reach every variant of every stage, spread over the launch."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.answers.oddities import odd_calls, unit_of
from sim.answers.sampling import Part, Sampling
from sim.checker.footprints import Footprints, footprints
from sim.checker.passes import ADDS
from sim.checker.slices import Dataflow
from sim.program.instructions import CORES
from sim.program.program import Ints, Program, Template
from sim.program.sampling import covering, scattered, telling_blocks
from sim.support.errors import InputError

_LEAST_SCATTERED = 3  # blocks, and stores of long blocks, beside those that the variants need
_MOST_SCATTERED = 64
_MOST_ALIKE = 32  # templates that differ only in addresses and numbers, and each count as a variant
_MOST_TRACED = 2_000_000  # instructions whose dataflow is held at once
_LONG_BLOCK = 12_000  # instructions. Of a longer one, only what some of its stores depend on is run


class Run(NamedTuple):
    program: Program
    block: int
    needed: NDArray[np.bool_] | None = None  # for each of its instructions; by default all

    @property
    def size(self) -> int:
        return int(self.program.block_lengths[self.block] if self.needed is None else self.needed.sum())


class Selection(NamedTuple):
    runs: list[Run]
    stores: Footprints  # to the output, whose bytes are judged


def stores_to(program: Program, tensor: str) -> Footprints:
    rows = footprints(program)
    return rows.where((rows.tensor == list(program.tensors).index(tensor)) & (rows.writes > 0))


def whole(program: Program, output: str, blocks: Sequence[int]) -> Selection:
    """These blocks, after the parts of earlier ones that they read from."""
    stores = stores_to(program, output)
    return _closed(program, stores.where(np.isin(stores.block, blocks)), blocks, _flows(program))


def telling(program: Program, output: str, scope: Sampling) -> Selection:
    """What the variants need, the oddities, and more within the budget."""
    pool, lengths = _pool(program, output, scope.among), program.block_lengths
    if lengths[scope.among or slice(None)].sum() <= scope.budget:
        return whole(program, output, scope.among or range(program.blocks))
    stores, coarse, odd = stores_to(program, output), _coarse(program), _odd(program, output, scope)
    needed = np.union1d(telling_blocks(coarse, pool.tolist()), np.intersect1d([*odd[:, 0], *scope.doubtful], pool))
    blocks = pool[_with_scattered(np.searchsorted(pool, needed), lengths[pool], scope.budget)]
    (short, long), flows = _short_and_long(program, stores, blocks.tolist(), scope.also), _flows(program)
    judged = np.isin(stores.block, short)
    if long:
        rows = np.flatnonzero(np.isin(stores.block, long))
        parts = (_fed(flows(block), stores.where(stores.block == block), coarse, odd) for block in long)
        has, costs, is_odd = map(np.concatenate, zip(*parts, strict=True))
        needed = np.array(covering(has, costs, {int(costs.argmax()), *np.flatnonzero(is_odd).tolist()}))
        order, budget = stores.start[rows].argsort(kind="stable"), 0 if program.second_phase else scope.budget
        judged[rows[order[_with_scattered(order.argsort()[needed], costs[order], budget)]]] = True
    return _closed(program, stores.where(judged), short, flows)


def of_part(program: Program, output: str, part: Part, scope: Sampling) -> Selection:
    """What one block or item stores, and all that this depends on. Of a long block, what its variants need."""
    stores = stores_to(program, output)
    stores = stores.where(stores.block == part.block)
    if program.items and part.item is not None:
        stores = stores.where(program.items.number[unit_of(program, *stores[:3])] == part.item)
    if not len(stores.block):
        raise InputError(f"{part} stores none of {output}, so it has no numbers of its own to judge")
    if program.has_meetings:
        return whole(program, output, range(program.blocks))._replace(stores=stores)
    if part.item is not None:
        return _closed(program, stores, [], _flows(program))
    if scope.all_blocks:
        return whole(program, output, [part.block])
    return telling(program, output, scope._replace(among=[part.block], also=(), doubtful=(), odd_items=()))


def longest(program: Program, output: str, among: Sequence[int] | None) -> Selection:
    """The longest block, and the one that ends the output. Of a long one, its dearest stores and its last."""
    pool, stores = _pool(program, output, among), stores_to(program, output)
    blocks = [pool[::-1][program.block_lengths[pool[::-1]].argmax()], *stores.block[stores.start.argsort()[-1:]]]
    (short, long), flows = _short_and_long(program, stores, list(map(int, blocks)), ()), _flows(program)
    judged = np.isin(stores.block, short)
    for block in long:
        rows = np.flatnonzero(stores.block == block)
        costs = np.bincount(flows(block).feeding(stores.where(rows)) + 1, minlength=len(rows) + 1)[1:]
        dearest = rows[costs.argsort(kind="stable")[-1:]]
        judged[[*dearest, *rows[stores.start[rows].argsort()[-2:]]]] = True
    return _closed(program, stores.where(judged), short, flows)


def _pool(program: Program, output: str, among: Sequence[int] | None) -> Ints:
    """With two phases, a block that stores no output is run only for what the others read."""
    pool = np.arange(program.blocks) if among is None else np.sort(among)
    storing = np.intersect1d(pool, stores_to(program, output).block) if program.second_phase else pool
    return storing if len(storing) else pool


def _odd(program: Program, output: str, scope: Sampling) -> Ints:
    if scope.among is None:
        return odd_calls(program)
    calls = np.transpose(stores_to(program, output)[:3])
    if not program.items:
        return calls[:0]
    items = zip(calls[:, 0].tolist(), program.items.number[unit_of(program, *calls.T)].tolist(), strict=True)
    return np.asarray(calls[np.array([each in scope.odd_items for each in items], bool)])


def _short_and_long(
    program: Program, stores: Footprints, blocks: list[int], whole: Collection[int]
) -> tuple[list[int], list[int]]:
    """Those to run whole, and those of which to run a part."""
    counts, chosen = np.bincount(stores.block, minlength=program.blocks), sorted({*blocks, *whole})
    is_long = counts > 0 if program.second_phase else (program.block_lengths > _LONG_BLOCK) & (counts > len(CORES))
    long = [block for block in chosen if is_long[block] and block not in whole]
    return sorted(set(chosen).difference(long)), long


def _flows(program: Program) -> Callable[[int], Dataflow]:
    """For each block. Few are kept if they are large."""
    kept = max(_MOST_TRACED // max(int(program.block_lengths.max()), 1), 1)
    return functools.lru_cache(kept)(functools.partial(Dataflow, program))


def _coarse(program: Program) -> Program:
    """Very many templates of the same lines and shapes are one variant with its addresses written out.

    Those that only synchronise are one too. C++ has all addresses written out, so it needs no such number.
    """
    alike = defaultdict[Any, list[int]](list)
    for number, (_, _, instructions, sites) in enumerate(program.templates):
        shapes = [(o.rows, o.cols) for each in instructions if each.dst for o in each.operands]
        alike[(sites, *shapes) if shapes else None].append(number)
    variant = np.arange(len(program.templates))
    if program.language == "c++":
        firsts: dict[Any, int] = {}
        variant[:] = [firsts.setdefault(_work_of(each), number) for number, each in enumerate(program.templates)]
    for numbers in (each for key, each in alike.items() if key is None or len(each) > _MOST_ALIKE):
        variant[np.isin(variant, variant[numbers])] = variant[numbers].min()
    kept, variant = np.unique(variant, return_inverse=True)
    if len(kept) == len(variant):
        return program
    calls = program.calls.copy()
    calls["template"] = variant[calls["template"]]
    return dataclasses.replace(program, calls=calls, templates=[program.templates[each] for each in kept])


def _work_of(template: Template) -> tuple[Any, ...]:
    """All that it computes, but not where."""
    return tuple(
        (site, line._replace(dst=None, sources=(), results=(), scratch=None), *(each[2:7] for each in line.operands))
        for line, site in zip(template.instructions, template.sites, strict=True)
        if line.dst
    )


def _with_scattered(chosen: Sequence[int] | Ints, costs: Ints, budget: int) -> list[int]:
    taken = set(map(int, chosen))
    for count, place in enumerate(scattered(len(costs), _MOST_SCATTERED)[1:]):
        if count < _LEAST_SCATTERED or costs[[*taken, place]].sum() <= budget:
            taken.add(place)
    return sorted(taken)


def _fed(flow: Dataflow, stores: Footprints, coarse: Program, odd: Ints) -> tuple[Any, Ints, Any]:
    """For each store: the variants on each core that feed it, their instructions, and whether an odd call does."""
    graph, store = flow.graph, flow.feeding(stores)
    feeds, count = store >= 0, len(stores.block)
    store, (core, call, _) = store[feeds], graph.places[feeds].T
    call = call + coarse.spans[graph.block, core, 0]
    has = np.zeros((count, len(coarse.templates) * len(CORES)), bool)
    has[store, coarse.calls["template"][call] * len(CORES) + core] = True
    _, odd_core, odd_call = odd[odd[:, 0] == graph.block].T
    is_odd = np.bincount(store[np.isin(call * len(CORES) + core, odd_call * len(CORES) + odd_core)], minlength=count)
    return has, 2 * np.bincount(store, minlength=count), is_odd > 0  # about half of a block's instructions do work


def _closed(program: Program, judged: Footprints, short: Sequence[int], flows: Callable[[int], Dataflow]) -> Selection:
    """With all that the judged stores depend on, in their own blocks and in earlier ones, and all that adds to them."""
    every, runs, seeds = footprints(program), {block: Run(program, block) for block in short}, judged
    later = program.second_phase or 0
    if (every.writes == ADDS).any() and len(judged.block):
        seeds = every.where((every.writes > 0) & every.meeting(judged))
    for phase in (range(later, program.blocks), range(later)):
        for block in sorted(set(seeds.block.tolist()).intersection(phase) - runs.keys()):
            runs[block] = Run(program, block, flows(block).feeding(seeds.where(seeds.block == block)) >= 0)
        if phase.start:
            is_read = (every.writes == 0) & np.isin(every.block, list(runs))
            for _, block, needed in runs.values():
                if needed is not None:
                    own = every.block == block
                    is_read[own] &= needed[flows(block).instructions(every.where(own))]
            earlier = every.where((every.writes > 0) & (every.block < later))
            seeds = earlier.where(earlier.meeting(every.where(is_read)) | earlier.meeting(judged))
    return Selection([runs[block] for block in sorted(runs)], judged)
