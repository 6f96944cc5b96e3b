"""Times that a tiling cannot beat, whatever its preload and FIFO size. In cycles unless named otherwise."""

import heapq
from collections.abc import Sequence

import numpy as np

from sim.chips import Chip
from sim.engine.costs import pool_bytes
from sim.frontends import record
from sim.kernels.attention.attention import Attention
from sim.lang.declaring import declaration
from sim.program.instructions import CUBE_PIPES, SECOND_VECTOR, VECTOR_PIPES
from sim.program.operations import cycles
from sim.program.program import Floats, Program
from sim.program.sampling import evenly

_SAMPLED_BLOCKS = 32
_ROUNDING = 1 - 1e-9  # the engine adds the same costs in another order
# A template's columns: the work of each pipe, then what it takes from the resources that cores share.
_PIPES = len(CUBE_PIPES)
_POOL, _CREDITS, _OTHER_FLAGS = range(_PIPES, _PIPES + 3)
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
        costs = _template_costs(program, chip, varying)
        calls = [[costs[program.stream(b, core).calls["template"]] for core in range(3)] for b in sampled]
        totals = np.array([np.concatenate(block).sum(axis=0) for block in calls])

        # A causal block has at least the work of an earlier one, so a sample stands for the blocks after it.
        self._weights = np.diff([*sampled, tiling.blocks])
        self._tiles = np.array([tiling.tiles(block) for block in sampled])
        self._credits_a_tile = totals[:, _CREDITS] / self._tiles
        self._other_flags = totals[:, _OTHER_FLAGS]
        durations = np.repeat([_block_duration(block, chip) for block in calls], self._weights)
        pool = float(self._weights @ totals[:, _POOL]) / chip.pool_rate
        self._any_period = max(_waves(durations.tolist(), chip), pool)

    def time_us(self, period: int) -> float:
        """With the launch, at this period in force."""
        chip = self._chip
        flags = float(self._weights @ (self._other_flags + self._credits_a_tile * (self._tiles // period)))
        service = flags * chip.flag_service_cycles / (1 if chip.shared_flag_service else self._groups)
        return max(self._any_period, service) * _ROUNDING / chip.mhz + chip.launch_us


def _template_costs(program: Program, chip: Chip, credit_flags: set[int]) -> Floats:
    costs = np.zeros((len(program.templates), _OTHER_FLAGS + 1))
    for row, template in zip(costs, program.templates, strict=True):
        pipes: Sequence[str] = CUBE_PIPES if template.on_cube else VECTOR_PIPES
        for instruction in template.instructions:
            if instruction.dst is not None:
                row[pipes.index(instruction.pipe)] += cycles(instruction, chip)
                row[_POOL] += pool_bytes(instruction)
            elif instruction.op == "xset":
                row[_CREDITS if instruction.flag % SECOND_VECTOR in credit_flags else _OTHER_FLAGS] += 1
    return costs


def _block_duration(calls: Sequence[Floats], chip: Chip) -> float:
    """The busiest pipe's work, with the fill before it and the drain after it."""
    cube, *vectors = (core[1:-1, :_PIPES] for core in calls)  # without the opening and the closing
    first_load, *first_multiply = cube[0]
    fill = first_load + max(first_multiply) + chip.flag_delivery_cycles
    longest = 0.0
    for vector in vectors:
        last_update = vector[-1]
        drains = np.where(np.arange(_PIPES) < _VECTOR_STORE, last_update[_VECTOR_STORE], 0)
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
