"""Which core takes which output tile, and when."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.kernels.matmul.config import Matmul
from sim.kernels.matmul.layout import Layout, pieces
from sim.kernels.matmul.limits import check_task_count
from sim.program.program import Ints


class Tasks(NamedTuple):
    """A task is one output tile over one slice of K. They are sorted by core, then by turn."""

    core: Ints
    tile: Ints  # in the grid of tiles, row by row
    top: Ints
    rows: Ints
    left: Ints
    cols: Ints
    k_start: Ints
    k_length: Ints
    k_slice: Ints
    first_k_tile: Ints  # where the K shuffle starts it, in long panels

    def where(self, chosen: NDArray[np.bool_] | Ints) -> "Tasks":
        return Tasks._make(column[chosen] for column in self)

    @property
    def turn(self) -> Ints:
        return np.arange(len(self.core)) - np.searchsorted(self.core, self.core)


class _Axis(NamedTuple):
    start: Ints
    size: Ints
    share: Ints


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """For items that have `counts` parts each: every part's item, and its place in that item."""
    item = np.repeat(np.arange(len(counts)), counts)
    return item, np.arange(len(item)) - (counts.cumsum() - counts)[item]


def cut(sizes: Ints, piece: int) -> tuple[Ints, Ints, Ints]:
    """Cut each size into pieces: every piece's item, its start in that item, and its size."""
    item, place = expand(pieces(sizes, piece))
    return item, place * piece, np.minimum(sizes[item] - place * piece, piece)


def swizzle(rows: int, cols: int, direction: int, count: int) -> Ints:
    """Each tile's place in the order: band by band, across the band first, and odd bands backwards."""
    if direction:
        return swizzle(cols, rows, 0, count).T
    row, col = np.ogrid[:rows, :cols]
    band, within = np.divmod(row, count)
    along = np.where(band % 2, cols - 1 - col, col)
    places: Ints = band * count * cols + along * np.minimum(count, rows - band * count) + within
    return places


class _Grid:
    def __init__(self, layout: Layout) -> None:
        check_task_count(layout)
        config = layout.config
        self.down = self._axis(layout.m, layout.share[0], config.tile_m)
        self.across = self._axis(layout.n, layout.share[1], config.tile_n)
        rows, cols = int(self.down.share[-1]) + 1, int(self.across.share[-1]) + 1
        if config.single_core_m or config.single_core_n:
            dealt = np.arange(rows * cols).reshape(rows, cols)
        else:
            dealt = swizzle(rows, cols, config.swizzle_dir, config.swizzle_count)
        self.share = dealt[np.ix_(self.down.share, self.across.share)]
        # Within a share M runs fastest, so that B stays the same, unless A is the one to keep.
        row, col = np.indices(self.share.shape).reshape(2, -1)
        self.tiles = np.lexsort((*((col, row) if layout.shared == "A" else (row, col)), self.share.ravel()))

    @staticmethod
    def _axis(size: int, share: int, tile: int) -> _Axis:
        _, share_start, share_size = cut(np.array([size]), share)
        owner, start, tile_size = cut(share_size, tile)
        return _Axis(share_start[owner] + start, tile_size, owner)


def all_tasks(layout: Layout) -> Tasks:
    grid, slices = _Grid(layout), layout.config.split_k
    k_slice, tile = np.repeat(np.arange(slices), len(grid.tiles)), np.tile(grid.tiles, slices)
    core = (k_slice * (layout.shares // slices) + grid.share.ravel()[tile]) % layout.cores
    row, col = np.divmod(tile, grid.share.shape[1])
    k_length = np.where(k_slice == slices - 1, layout.last_slice_k, layout.slice_k)
    return Tasks(
        core=core,
        tile=tile,
        top=grid.down.start[row],
        rows=grid.down.size[row],
        left=grid.across.start[col],
        cols=grid.across.size[col],
        k_start=k_slice * layout.slice_k,
        k_length=k_length,
        k_slice=k_slice,
        first_k_tile=core % pieces(k_length, layout.long_panel) * bool(layout.config.shuffle_k),
    ).where(np.argsort(core, kind="stable"))


def tile_owners(config: Matmul, chip: Chip) -> Ints:
    """[tile row, tile column]: the core that takes each output tile; with split K, its first slice."""
    layout = Layout(config, chip)
    owners: Ints = _Grid(layout).share % layout.cores
    return owners


def tile_order(config: Matmul, chip: Chip) -> Ints:
    """[tile row, tile column]: each output tile's place in the order in which they are dealt."""
    grid = _Grid(Layout(config, chip))
    return np.argsort(grid.tiles).reshape(grid.share.shape)
