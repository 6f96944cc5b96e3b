"""What a program asks of each pipe and of what the cores share, without running it. Lower bounds start from this."""

from collections.abc import Callable, Collection

import numpy as np

from sim.chips import Chip
from sim.engine.costs import pool_bytes
from sim.program.instructions import CORES, CUBE_PIPES, SECOND_VECTOR, VECTOR_PIPES, Instruction
from sim.program.operations import cycles
from sim.program.program import SETUP, Floats, Program

# The columns of a row of work: the cycles of each pipe of a core, bytes from the shared pool, and cross-core flags.
PIPES = len(CUBE_PIPES)
POOL, CREDITS, FLAGS = range(PIPES, PIPES + 3)
_ROUNDING = 1 - 1e-9  # the engine adds the same costs in another order


def template_work(
    program: Program, chip: Chip, credits: Collection[int] = (), counts: Callable[[Instruction], bool] = bool
) -> Floats:
    """A row for each template. The flags with the ids in `credits` are counted apart from the others."""
    work = np.zeros((len(program.templates), FLAGS + 1))
    for row, template in zip(work, program.templates, strict=True):
        pipes = CUBE_PIPES if template.on_cube else VECTOR_PIPES
        for instruction in filter(counts, template.instructions):
            if instruction.dst is not None:
                row[pipes.index(instruction.pipe)] += cycles(instruction, chip)
                row[POOL] += pool_bytes(instruction)
            elif instruction.op == "xset":
                row[CREDITS if instruction.flag % SECOND_VECTOR in credits else FLAGS] += 1
    return work


def staged_work(program: Program, chip: Chip, counts: Callable[[Instruction], bool] = bool) -> Floats:
    """A row for the cubes and one for the vector cores, over all blocks, less the blocks' openings and exits."""
    is_staged = [template.stage != SETUP for template in program.templates]
    work = template_work(program, chip, counts=counts) * (program.template_uses * is_staged)[:, None]
    on_cube = np.array([template.on_cube for template in program.templates])
    return np.array([work[on_cube].sum(axis=0), work[~on_cube].sum(axis=0)])


def busiest_pipes(work: Floats) -> Floats:
    """The cycles of the cube's and of a vector core's, if one group does this `staged_work`."""
    return np.asarray(work[..., :PIPES].max(axis=-1) / (1, len(CORES) - 1))


def bound_us(chip: Chip, groups: int, pipe_cycles: float, pooled: float, flags: float) -> float:
    """A time that no launch with this work beats, with the launch's own cost."""
    service = flags * chip.flag_service_cycles / (1 if chip.shared_flag_service else groups)
    return max(pipe_cycles, pooled / chip.pool_rate, service) * _ROUNDING / chip.mhz + chip.launch_us
