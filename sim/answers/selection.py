"""Which instructions a replay runs: enough to reach every variant of every stage, spread over the launch."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.answers.oddities import odd_calls, unit_of
from sim.answers.sampling import Sampling
from sim.checker.footprints import Footprints, footprints
from sim.checker.slices import Dataflow
from sim.program.instructions import CORES
from sim.program.program import Ints, Program
from sim.program.sampling import covering, scattered, telling_blocks

_LEAST_SCATTERED = 3  # blocks, and stores of long blocks, beside those that the variants need
_MOST_SCATTERED = 64
_MOST_ALIKE = 32  # templates that differ only in addresses and numbers, and each count as a variant
_LONG_BLOCK = 12_000  # instructions. Of a longer one, only what some of its stores depend on is run


class Run(NamedTuple):
    program: Program
    block: int
    needed: NDArray[np.bool_] | None = None  # for each of its instructions; by default all


class Selection(NamedTuple):
    runs: list[Run]
    stores: Footprints  # to the output, whose bytes are judged


def stores_to(program: Program, tensor: str) -> Footprints:
    rows = footprints(program)
    return rows.where((rows.tensor == list(program.tensors).index(tensor)) & (rows.writes > 0))


def whole(program: Program, output: str, blocks: Sequence[int]) -> Selection:
    """These blocks, after the parts of earlier ones that they read from."""
    stores = stores_to(program, output)
    return _closed(program, stores.where(np.isin(stores.block, blocks)), blocks, {})


def telling(program: Program, output: str, scope: Sampling) -> Selection:
    """What the variants need. With a budget also the oddities, and more within so many instructions."""
    budget, among, also = scope.budget, scope.among, scope.also
    pool, lengths = np.arange(program.blocks) if among is None else np.array(among), program.block_lengths
    if lengths[pool].sum() <= budget:
        return whole(program, output, pool.tolist())
    stores, coarse = stores_to(program, output), _coarse(program)
    counts = np.bincount(stores.block, minlength=program.blocks)
    if counts.any() and program.second_phase:  # the other blocks are run for what those read
        pool = pool[counts[pool] > 0]
    pool, odd = np.sort(pool), np.zeros((0, 3), np.int64)
    if budget and among is None:
        odd = odd_calls(program)
    elif budget and program.items:
        numbers = program.items.number[unit_of(program, *stores[:3])]
        items = zip(stores.block.tolist(), numbers.tolist(), strict=True)
        odd = np.transpose(stores[:3])[[each in scope.odd_items for each in items]]
    needed = np.union1d(telling_blocks(coarse, pool.tolist()), np.intersect1d([*odd[:, 0], *scope.doubtful], pool))
    blocks = _with_scattered(np.searchsorted(pool, needed), lengths[pool], budget)
    chosen = sorted({*pool[blocks].tolist(), *also})
    is_long = ((lengths > _LONG_BLOCK) & (counts > len(CORES))) | bool(program.second_phase)
    flows = {block: Dataflow(program, block) for block in chosen if is_long[block] and block not in also}
    short = [block for block in chosen if block not in flows]
    judged = np.isin(stores.block, short)
    if flows:
        rows = np.flatnonzero(np.isin(stores.block, list(flows)))
        parts = (_fed(flow, stores.where(stores.block == block), coarse, odd) for block, flow in flows.items())
        has, costs, is_odd = map(np.concatenate, zip(*parts, strict=True))
        needed = np.array(covering(has, costs, {int(costs.argmax()), *np.flatnonzero(is_odd).tolist()}))
        order = stores.start[rows].argsort(kind="stable")
        taken = _with_scattered(
            order.argsort()[needed], costs[order], min(budget, 1) if program.second_phase else budget
        )
        judged[rows[order[taken]]] = True
    return _closed(program, stores.where(judged), short, flows)


def _coarse(program: Program) -> Program:
    """Very many templates of the same lines and shapes are one variant with its addresses written out."""
    alike = defaultdict[Any, list[int]](list)
    for number, (_, _, instructions, sites) in enumerate(program.templates):
        alike[sites, *((o.rows, o.cols) for each in instructions for o in each.operands)].append(number)
    variant = np.arange(len(program.templates))
    for numbers in (each for each in alike.values() if len(each) > _MOST_ALIKE):
        variant[numbers] = numbers[0]
    kept, variant = np.unique(variant, return_inverse=True)
    if len(kept) == len(variant):
        return program
    calls = program.calls.copy()
    calls["template"] = variant[calls["template"]]
    return dataclasses.replace(program, calls=calls, templates=[program.templates[each] for each in kept])


def _with_scattered(chosen: Sequence[int] | Ints, costs: Ints, budget: int) -> list[int]:
    taken = set(map(int, chosen))
    for count, place in enumerate(scattered(len(costs), _MOST_SCATTERED)[1:] if budget else ()):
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


def _closed(program: Program, judged: Footprints, short: Sequence[int], flows: dict[int, Dataflow]) -> Selection:
    """With all that the judged stores depend on, in their own blocks and in earlier ones."""
    every, runs, seeds = footprints(program), {block: Run(program, block) for block in short}, judged
    later = program.second_phase or 0
    for phase in (range(later, program.blocks), range(later)):
        for block in sorted(set(seeds.block.tolist()).intersection(phase) - runs.keys()):
            flow = flows[block] = flows.get(block) or Dataflow(program, block)
            runs[block] = Run(program, block, flow.feeding(seeds.where(seeds.block == block)) >= 0)
        if phase.start:
            is_read = (every.writes == 0) & np.isin(every.block, list(runs))
            for _, block, needed in runs.values():
                if needed is not None:
                    own = every.block == block
                    is_read[own] &= needed[flows[block].instructions(every.where(own))]
            earlier = every.where((every.writes > 0) & (every.block < later))
            seeds = earlier.where(earlier.meeting(every.where(is_read)) | earlier.meeting(judged))
    return Selection([runs[block] for block in sorted(runs)], judged)
