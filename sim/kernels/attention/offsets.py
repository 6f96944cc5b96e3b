"""The addresses that change from call to call: the named offsets that the templates refer to."""

import numpy as np

from sim.kernels.attention.layout import Layout
from sim.program.program import Ints, Offsets


def offsets(layout: Layout, block: int, core: int, tile: Ints, sub: Ints) -> Offsets:
    config = layout.config
    slot = block * config.cv_fifo_size + tile % config.cv_fifo_size
    return _of_vector(layout, block, core - 1, tile, sub, slot) if core else _of_cube(layout, block, tile, sub, slot)


def _of_cube(layout: Layout, block: int, tile: Ints, sub: Ints, slot: Ints) -> Offsets:
    config = layout.config
    m, n, h = config.cube_s0, config.cube_s1, config.head_size
    index = tile * config.sub_tiles + sub
    segments = h // layout.qk_depth
    drift = layout.qk_depth * segments * (segments - 1)  # a split QK never moves its L1 addresses back
    return {
        "q": np.full_like(tile, 2 * block * m * h),
        "keys": 2 * index * n * h,
        "qk": slot * layout.qk_ring.slot_bytes + 4 * sub * m * n,
        "p": slot * layout.p_ring.slot_bytes + 2 * sub * m * n,
        "pv": slot * layout.pv_ring.slot_bytes,
        "scores": tile % 2 * layout.scores.slot_bytes + 4 * sub * n,
        "pv input": tile % 2 * layout.pv_input.slot_bytes,
        "q drift": index * drift * m,
        "k drift": index // 2 * drift * n,
    }


def _of_vector(layout: Layout, block: int, vector: int, tile: Ints, sub: Ints, slot: Ints) -> Offsets:
    config = layout.config
    m, n, h = config.cube_s0, config.cube_s1, config.head_size
    first_row, slice_row = vector * config.vector_rows, sub * config.slice_rows
    row = first_row + slice_row
    rescale = tile % config.cv_fifo_size * layout.rescale.slot_bytes
    return {
        "qk": slot * layout.qk_ring.slot_bytes + 4 * row * n,
        "p": slot * layout.p_ring.slot_bytes + 2 * row * n,
        "pv": slot * layout.pv_ring.slot_bytes + 4 * first_row * h,
        "p in L1": tile % 2 * layout.p_tile.slot_bytes + 32 * row,
        "o": np.full_like(tile, 4 * (block * m + first_row) * h),
        "debug": 4 * (slot * m + first_row),
        "slice": 4 * slice_row,
        "rescale": rescale,
        "rescale slice": rescale + 4 * slice_row,
        "diagonal": (block * m + row) % config.tile_s1,
    }
