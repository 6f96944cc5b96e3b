"""Times that a tiling cannot beat, whatever its preload and FIFO size. In cycles unless named otherwise."""

import heapq
from collections.abc import Sequence

import numpy as np

from sim.chips import Chip
from sim.engine.work import CREDITS, FLAGS, PIPES, POOL, bound_us, template_work
from sim.frontends import record
from sim.kernels.attention.attention import Attention
from sim.lang.declaring import declaration
from sim.program.instructions import VECTOR_PIPES
from sim.program.program import Floats
from sim.program.sampling import evenly

_SAMPLED_BLOCKS = 32
_VECTOR_STORE = VECTOR_PIPES.index("MTE3")


class TilingBound:
    """Reads the work off the tiling's own program, so it knows no cost that the engine does not."""

    def __init__(self, tiling: Attention, chip: Chip) -> None:
        self._chip, self._groups = chip, min(chip.cube_cores, tiling.blocks)
        sampled = evenly(tiling.blocks, _SAMPLED_BLOCKS if tiling.causal_mask else 1)
        eager = tiling.replace({"cv_fifo_size": 3, "cons_sync_period": 1})  # a period of 1 in either revision
        program, kernel = record(eager, chip, dict.fromkeys(sampled)), declaration(eager, chip)
        # A ring with a period of its own, as A5's direct hand-overs have, sets the same flags in every pipeline.
        varying = {ring.credit.id for ring in (kernel.qk_ring, kernel.p_ring, kernel.pv_ring) if ring.period == 1}
        costs = template_work(program, chip, varying)
        calls = [[costs[program.stream(b, core).calls["template"]] for core in range(3)] for b in sampled]
        totals = np.array([np.concatenate(block).sum(axis=0) for block in calls])

        # A causal block has at least the work of an earlier one, so a sample stands for the blocks after it.
        self._weights = np.diff([*sampled, tiling.blocks])
        self._tiles = np.array([tiling.tiles(block) for block in sampled])
        self._credits_a_tile = totals[:, CREDITS] / self._tiles
        self._other_flags = totals[:, FLAGS]
        durations = np.repeat([_block_duration(block, chip) for block in calls], self._weights)
        self._waves, self._pooled = _waves(durations.tolist(), chip), float(self._weights @ totals[:, POOL])

    def time_us(self, period: int) -> float:
        """With the launch, at this period in force."""
        flags = float(self._weights @ (self._other_flags + self._credits_a_tile * (self._tiles // period)))
        return bound_us(self._chip, self._groups, self._waves, self._pooled, flags)


def _block_duration(calls: Sequence[Floats], chip: Chip) -> float:
    """The busiest pipe's work, with the fill before it and the drain after it."""
    cube, *vectors = (core[1:-1, :PIPES] for core in calls)  # without the opening and the closing
    first_load, *first_multiply = cube[0]
    fill = first_load + max(first_multiply) + chip.flag_delivery_cycles
    longest = 0.0
    for vector in vectors:
        last_update = vector[-1]
        drains = np.where(np.arange(PIPES) < _VECTOR_STORE, last_update[_VECTOR_STORE], 0)
        on_cube = cube.sum(axis=0).max() + chip.flag_delivery_cycles + last_update.sum()
        longest = max(longest, on_cube, fill + (vector.sum(axis=0) + drains).max())
    return longest


def _waves(durations: Sequence[float], chip: Chip) -> float:
    """Blocks start in order, each on the first free group, so no longer block lets a later one end sooner."""
    ends: list[float] = []
    start = -chip.dispatch_cycles
    for duration in durations:
        free = heapq.heappop(ends) if len(ends) == chip.cube_cores else start
        start = max(start, free) + chip.dispatch_cycles
        heapq.heappush(ends, start + duration)
    return max(ends)
