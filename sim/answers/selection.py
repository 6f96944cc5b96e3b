"""Which instructions a replay runs: enough to reach every variant of every stage, spread over the launch."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker.footprints import Footprints, footprints
from sim.checker.slices import Dataflow
from sim.program.instructions import CORES
from sim.program.program import Ints, Program
from sim.program.sampling import covering, scattered, telling_blocks

_LEAST_SCATTERED = 3  # blocks, and stores of long blocks, beside those that the variants need
_MOST_SCATTERED = 64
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


def telling(
    program: Program, output: str, budget: int, among: Sequence[int] | None, also: Collection[int]
) -> Selection:
    """What the variants need, and more within about `budget` instructions. The blocks `also` are run whole."""
    pool, lengths = np.arange(program.blocks) if among is None else np.array(among), program.block_lengths
    if lengths[pool].sum() <= budget:
        return whole(program, output, pool.tolist())
    stores = stores_to(program, output)
    counts = np.bincount(stores.block, minlength=program.blocks)
    if counts.any() and program.second_phase:  # the other blocks are run for what those read
        pool = pool[counts[pool] > 0]
    blocks = _with_scattered(np.searchsorted(pool, telling_blocks(program, pool.tolist())), lengths[pool], budget)
    chosen = sorted({*pool[blocks].tolist(), *also})
    is_long = ((lengths > _LONG_BLOCK) & (counts > len(CORES))) | bool(program.second_phase)
    flows = {block: Dataflow(program, block) for block in chosen if is_long[block] and block not in also}
    short = [block for block in chosen if block not in flows]
    judged = np.isin(stores.block, short)
    if flows:
        rows = np.flatnonzero(np.isin(stores.block, list(flows)))
        parts = (_variants(flow, stores.where(stores.block == block)) for block, flow in flows.items())
        has, costs = map(np.concatenate, zip(*parts, strict=True))
        judged[rows[_with_scattered(covering(has, costs), costs, 0 if program.second_phase else budget)]] = True
    return _closed(program, stores.where(judged), short, flows)


def _with_scattered(chosen: Sequence[int] | Ints, costs: Ints, budget: int) -> list[int]:
    taken = set(map(int, chosen))
    for count, place in enumerate(scattered(len(costs), _MOST_SCATTERED)[1:]):
        if count < _LEAST_SCATTERED or costs[[*taken, place]].sum() <= budget:
            taken.add(place)
    return sorted(taken)


def _variants(flow: Dataflow, stores: Footprints) -> tuple[NDArray[np.bool_], Ints]:
    """For each store: the templates on each core that feed it, and their instructions."""
    graph, store = flow.graph, flow.feeding(stores)
    feeds, count = store >= 0, len(stores.block)
    variant = graph.calls["template"][graph.call] * len(CORES) + graph.places[:, 0]
    has = np.zeros((count, len(graph.program.templates) * len(CORES)), bool)
    has[store[feeds], variant[feeds]] = True
    return has, 2 * np.bincount(store[feeds], minlength=count)  # about half of a block's instructions do work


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
