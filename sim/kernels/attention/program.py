"""LaunchTFA's loop order, written once for every block, core and chip."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.attention import handover as flag
from sim.kernels.attention.config import Attention
from sim.kernels.attention.cube import CubeStages
from sim.kernels.attention.layout import Layout
from sim.kernels.attention.offsets import offsets
from sim.kernels.attention.vector import VectorStages
from sim.program.builder import Builder
from sim.program.program import SETUP, Ints, Program, Ring

STAGES = ("QK", "P", "PV", "GU")
MAX_SUB_TILES, MAX_SUB_TILES_A_ROW = 2**23, 2**14
_SUB_TILES_A_CHUNK = 2**15  # bounds the scratch columns of a large causal problem


class _Calls(NamedTuple):
    """A column for each property of the calls of some blocks, in program order."""

    block: Ints  # index into those blocks
    turn: Ints  # below 0 while preloading
    tile: Ints
    sub: Ints
    early: NDArray[np.bool_]  # QK or P, which run ahead, rather than PV or GU

    def where(self, chosen: NDArray[np.bool_]) -> "_Calls":
        return _Calls._make(column[chosen] for column in self)


def check_size(config: Attention) -> None:
    row = config.most_tiles * max(config.sub_tiles, 1)
    total = config.blocks * row // (2 if config.causal_mask else 1)
    for count, limit, where in ((row, MAX_SUB_TILES_A_ROW, "a block"), (total, MAX_SUB_TILES, "all")):
        if count > limit:
            raise InputError(f"{count:,} sub-tiles in {where} are past the limit of {limit:,}; use larger tiles")


def build(config: Attention, chip: Chip, only: Sequence[int] | None = None) -> Program:
    """The program of a configuration that compiles. With `only`, the other blocks may be left empty."""
    layout = Layout(config, chip)
    loop = _Loop(layout)
    if config.causal_mask:
        blocks = np.arange(config.blocks) if only is None else np.array(only)
        chunk = max(1, _SUB_TILES_A_CHUNK // (config.most_tiles * config.sub_tiles))
        for first in range(0, len(blocks), chunk):
            loop.builder.spans[blocks[first : first + chunk]] = loop.add(blocks[first : first + chunk])
    else:
        loop.builder.spans[:] = loop.add(np.zeros(1, np.int64))
    return Program(
        stages=STAGES,
        templates=loop.builder.templates,
        calls=loop.builder.calls,
        spans=loop.builder.spans,
        offsets=functools.partial(offsets, layout),
        flags=layout.handover.flags,
        rings=_rings(layout),
        regions=layout.regions,
        capacities=layout.capacities,
        groups=chip.cube_cores,
        unit_flag=not layout.handover.a5,
        point_to_point=layout.handover.a5,
    )


def _rings(layout: Layout) -> dict[str, Ring]:
    direct = layout.handover.direct_results
    return {
        "qk": Ring(layout.scores if direct else layout.qk_ring, "QK", "P", flag.QK_CREDIT),
        "p": Ring(layout.p_tile if layout.handover.direct_p else layout.p_ring, "P", "PV", flag.P_CREDIT),
        "pv": Ring(layout.pv_input if direct else layout.pv_ring, "PV", "GU", flag.PV_CREDIT),
    }


class _Loop:
    def __init__(self, layout: Layout) -> None:
        self.config, self.handover = layout.config, layout.handover
        self.builder = Builder(self.config.blocks)
        self.cube, self.vector = CubeStages(layout), VectorStages(layout)
        self.announces = layout.shares_rings and not self.handover.a5

    def add(self, blocks: Ints) -> Ints:
        """Add the calls of these blocks, and return their spans for each core."""
        config, f = self.config, self.config.sub_tiles
        self.first_row = blocks * config.cube_s0
        self.tiles = np.array([config.tiles(block) for block in blocks.tolist()])
        self.lead = np.minimum(config.qk_preload, self.tiles)
        # Each turn, the cube alternates QK and PV over the sub-tiles; a vector core does every slice, then GU.
        cube = self._add_cube(self._turns(early=[True, False] * f, sub=np.arange(2 * f) // 2))
        vector_calls = self._turns(early=[True] * f + [False], sub=np.arange(f + 1) % f)
        vec0 = self._add_vector(vector_calls, 0)
        vec1 = self._add_vector(vector_calls, 1) if config.causal_mask else vec0
        return np.stack([cube, vec0, vec1], axis=1)

    def _turns(self, early: list[bool], sub: Ints) -> _Calls:
        """Turn u runs the early stages on tile u + lead and the late ones on tile u, where those exist."""
        counts = self.tiles + self.lead
        block = np.repeat(np.arange(len(counts)), counts)
        turn = np.arange(len(block)) - (counts.cumsum() - self.tiles)[block]
        tile = turn[:, None] + self.lead[block, None] * np.array(early)
        row, column = np.nonzero((tile >= 0) & (tile < self.tiles[block, None]))
        return _Calls(block[row], turn[row], tile[row, column], sub[column], np.array(early)[column])

    def _needs_credit(self, tile: Ints) -> NDArray[np.bool_]:
        return (tile >= self.config.cv_fifo_size) & np.equal(tile % self.config.cons_sync_period, 0)

    def _gives_credit(self, tile: Ints) -> NDArray[np.bool_]:
        return np.equal((tile + 1) % self.config.cons_sync_period, 0)

    def _credits_left(self) -> Ints:
        period = self.config.cons_sync_period
        window = -(-self.config.cv_fifo_size // period)
        waits = np.maximum((self.tiles - 1) // period - window + 1, 0)
        left: Ints = np.clip(self.tiles // period - waits, 0, window)
        return left

    def _accumulators(self, calls: _Calls) -> Ints:
        """The half of L0C that the toggle hands to each call."""
        f, lead, turn = self.config.sub_tiles, self.lead[calls.block], calls.turn
        qk_draws = np.where(turn < 0, calls.tile * f + calls.sub, lead * f + turn)
        if self.config.cube_s1 != self.config.head_size:
            return np.where(calls.early, qk_draws + 1, turn) % 2
        qk_so_far = lead * f + np.minimum(turn + 1, self.tiles[calls.block] - lead)
        pv_draws = np.maximum(turn, 0)
        return np.where(calls.early, qk_draws + pv_draws, qk_so_far + pv_draws) % 2

    def _add_cube(self, calls: _Calls) -> Ints:
        config, cube, direct = self.config, self.cube, self.handover.direct_results
        f, tile, early = config.sub_tiles, calls.tile, calls.early
        index = tile * f + calls.sub
        computed = self.first_row // config.cube_s1 + 1 if config.causal_mask else self.tiles * f
        runs = index < computed[calls.block]
        first, last = calls.sub == 0, calls.sub == f - 1
        final = last | (index + 1 == computed[calls.block])
        segments = np.where(runs, np.where(early, cube.qk_segments, cube.pv_segments), 0)
        shared = {
            "skipped": ~runs,
            "buffer": runs * index % 2,
            "half": runs * _sum_before(segments, calls.block) % 2,
            "acc": runs * self._accumulators(calls),
        }
        qk = shared | {
            "loads_q": index == 0,
            "needs_credit": first & self._needs_credit(tile),
            "reuses_ub": first & (tile >= 2) & direct,
            "last": last,
        }
        pv = shared | {
            "first": first,
            "gives_credit": last & self._gives_credit(tile),
            "final": final,
            "needs_credit": final & self._needs_credit(tile),
            "age": final * np.minimum(tile, 2) * direct,
        }
        templates_for = self.builder.templates_for
        ids = np.empty(len(tile), np.int64)
        ids[early] = templates_for("QK", True, cube.qk, **{name: column[early] for name, column in qk.items()})
        ids[~early] = templates_for("PV", True, cube.pv, **{name: column[~early] for name, column in pv.items()})
        opening = templates_for(SETUP, True, cube.open, announces=self.announces)
        buffers = np.minimum(self.tiles, 2) * direct
        closing = templates_for(SETUP, True, cube.close, credits=self._credits_left(), buffers=buffers)
        return self._frame(calls, ids, opening, closing)

    def _add_vector(self, calls: _Calls, core: int) -> Ints:
        config, templates_for = self.config, self.builder.templates_for
        counter = _sum_before(np.ones(len(calls.tile), np.int64), calls.block) % 2
        p, gu = calls.where(calls.early), calls.where(~calls.early)
        row = self.first_row[p.block] + core * config.vector_rows + p.sub * config.slice_rows
        first, last = p.sub == 0, p.sub == config.sub_tiles - 1
        ids = np.empty(len(counter), np.int64)
        ids[calls.early] = templates_for(
            "P",
            False,
            self.vector.p,
            event=counter[calls.early],
            buffer=p.tile % 2 if self.handover.direct_results else counter[calls.early],
            first_tile=p.tile == 0,
            diagonal=(row // config.tile_s1 == p.tile) & config.causal_mask,
            first=first,
            last=last,
            needs_credit=first & self._needs_credit(p.tile),
            gives_credit=last & self._gives_credit(p.tile),
        )
        ids[~calls.early] = templates_for(
            "GU",
            False,
            self.vector.gu,
            event=gu.tile % 2 if self.handover.a5 else counter[~calls.early],
            first_tile=gu.tile == 0,
            last_tile=gu.tile == self.tiles[gu.block] - 1,
            gives_credit=self._gives_credit(gu.tile),
        )
        opening = templates_for(SETUP, False, self.vector.open, announced=self.announces)
        closing = templates_for(SETUP, False, self.vector.close, credits=self._credits_left())
        return self._frame(calls, ids, opening, closing)

    def _frame(self, calls: _Calls, ids: Ints, opening: Ints, closing: Ints) -> Ints:
        """Put each block's calls between its opening and its closing."""
        counts = np.bincount(calls.block, minlength=len(closing))
        edges = np.stack([counts.cumsum() - counts, counts.cumsum()], axis=1).ravel()
        frames = np.stack(np.broadcast_arrays(opening, closing), axis=1).ravel()
        tile, sub = np.insert(calls.tile, edges, 0), np.insert(calls.sub, edges, 0)
        return self.builder.add_calls(np.insert(ids, edges, frames), tile, sub, counts + 2)


def _sum_before(values: Ints, block: Ints) -> Ints:
    """For each call, the sum of the values of the earlier calls of its block."""
    before: Ints = values.cumsum() - values
    return before - before[np.searchsorted(block, block)]
