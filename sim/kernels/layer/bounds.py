"""A time that a tiling of a layer cannot beat, whatever its preload, from the programs of a few of its items."""

import numpy as np

from sim.chips import Chip
from sim.engine.work import FLAGS, POOL, bound_us, busiest_pipes, staged_work
from sim.frontends import recorder_for
from sim.kernels.layer.heads import Block, Layer
from sim.lang.declaring import declaration
from sim.program.instructions import Instruction
from sim.program.program import Floats
from sim.program.sampling import evenly

_SAMPLED_SIZES = 8
_OF_THE_MASK = ("mask", "last keys")  # buffers


def least_time_us(config: Layer, chip: Chip) -> float:
    kernel, record = declaration(config, chip), recorder_for(config, chip)
    lists = [[kernel.stack_blocks[item.batch][item.block] for item in kernel.items(group)] for group in kernel.blocks]
    places = {size: (group, place) for group, sizes in enumerate(lists) for place, size in enumerate(sizes)}
    rank = {size: at for at, size in enumerate(sorted(places, key=lambda size: (size.rows * size.keys, size)))}
    sizes = list(rank)

    least = np.zeros((len(sizes), 2, FLAGS + 1))
    for sample in (sizes[-1 - at] for at in evenly(len(sizes), _SAMPLED_SIZES)):
        group, place = places[sample]
        work = staged_work(record({group: [place]}), chip, _is_no_masking)
        least = np.maximum(least, np.multiply.outer(_shares(sizes, sample, config), work))
    of_groups = np.array([least[[rank[size] for size in each]].sum(axis=0) for each in lists])
    total, groups = of_groups.sum(axis=0), min(len(lists), chip.cube_cores)
    pipes = max(busiest_pipes(of_groups).max(), busiest_pipes(total).max() / groups)
    unsent = 2 * len(kernel.declared.rings) * len(lists)  # credits for a group's last tiles, short of a period
    return bound_us(chip, groups, pipes, total[:, POOL].sum(), total[:, FLAGS].sum() - unsent)


def _shares(sizes: list[Block], sample: Block, config: Layer) -> Floats:
    """Of the sample's work, what each size has at least: all if it is no smaller, else its part of whole tiles."""
    rows, _, keys, _ = np.transpose(sizes)
    down = np.where(rows >= sample.rows, 1, rows / config.cube_s0)
    return np.asarray(down * np.where(keys >= sample.keys, 1, keys / (sample.tiles * config.tile_s1)))


def _is_no_masking(instruction: Instruction) -> bool:
    """Items of one size differ in how much they mask."""
    return instruction.dst is None or all(operand.buffer not in _OF_THE_MASK for operand in instruction.operands)
