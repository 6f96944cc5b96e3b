"""What `tune` tries for a matmul, and a time that each tiling cannot beat."""

from collections.abc import Sequence

import numpy as np

from sim.chips import Chip
from sim.engine.work import POOL, bound_us, busiest_pipes, staged_work
from sim.frontends import record
from sim.kernels.matmul.constants import Matmul
from sim.kernels.matmul.plan import MatmulPlan
from sim.offers.grid import Grid, Patch
from sim.program.program import Floats


class MatmulGrid(Grid):
    """Each point is a part, with a bound of its own."""

    def parts(self) -> Sequence[Patch]:
        return [Patch(self.config.replace(point), [{}]) for point in self.points()]

    def gentlest(self, part: Patch) -> Matmul:
        return part.base  # type: ignore[no-any-return]

    def split(self, part: Patch, with_bounds: bool) -> Sequence[Patch]:
        return [part._replace(bound_us=least_time_us(part.base, self.chip) if with_bounds else 0)]


def least_time_us(config: Matmul, chip: Chip) -> float:
    """From the program of one output tile. A tile at an edge has at least its share of that work, by area."""
    plan = MatmulPlan(config, chip)
    rows, cols = min(config.tile_m, plan.m), min(config.tile_n, plan.n)
    tile = config.replace({"m": rows, "n": cols, "cores": 1, "single_core_m": 0, "single_core_n": 0})
    program = record(tile, chip)

    def work_without(kept: str | None) -> Floats:
        return staged_work(program, chip, lambda each: each.dst is None or each.dst.buffer != kept)

    # Over a short K one operand may stay in L1 for the next tile, but never both.
    keepers = [feed.name for feed in (plan.a, plan.b) if plan.slice_k <= feed.keeps_up_to]
    work = np.min([work_without(kept) for kept in [None, *keepers]], axis=0)
    work *= plan.m * plan.n / (rows * cols)
    cube, vector = busiest_pipes(work)
    pipes = cube / plan.cores + vector / plan.groups if plan.reduces else max(cube, vector) / plan.cores
    return bound_us(chip, plan.groups, pipes, work[:, POOL].sum(), 0)
