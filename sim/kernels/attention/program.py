"""LaunchTFA's loop order, written once for every block, core and chip."""

import functools
from collections.abc import Sequence

import numpy as np

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.attention import handover as flag
from sim.kernels.attention.config import Attention
from sim.kernels.attention.cube import CubeStages
from sim.kernels.attention.layout import Layout
from sim.kernels.attention.offsets import offsets
from sim.kernels.attention.vector import VectorStages
from sim.program.builder import Builder
from sim.program.program import SETUP, Assumption, Ints, Program, Ring, Tensor

STAGES = ("QK", "P", "PV", "GU")
MAX_SUB_TILES, MAX_SUB_TILES_A_ROW = 2**23, 2**14
_SUB_TILES_A_CHUNK = 2**15  # bounds the scratch columns of a large causal problem
_ASSUMPTIONS = (
    Assumption("l1-race", "P", "compute_pv extracts a tile's P before the P of two tiles later is inserted."),
    Assumption(
        "staging-race", "NZ staging", "an insert ends before the next tile's copy: a softmax lies between.", True
    ),
)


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
        tensors={r.name: Tensor(r.end, r is not layout.o) for r in (layout.q, layout.k, layout.v, layout.o)},
        assumptions=_ASSUMPTIONS if layout.handover.direct_p else (),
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
    """Each turn runs QK and P on one tile, and PV and GU on the tile `lead` before it, where those exist.

    Within a turn the cube alternates QK and PV over the sub-tiles, and a vector core does every slice of P, then GU.
    A call's place in its stream is thus its own number plus the calls that the core's other stage has made by then.
    Arrays have a column for each tile of each block, and some a row for each sub-tile.
    """

    def __init__(self, layout: Layout) -> None:
        self.config, self.handover = layout.config, layout.handover
        self.builder = Builder(self.config.blocks)
        self.cube, self.vector = CubeStages(layout), VectorStages(layout)
        self.announces = layout.shares_rings and not self.handover.a5
        self.sub = np.arange(self.config.sub_tiles)[:, None]
        self.first, self.last = self.sub == 0, self.sub == self.config.sub_tiles - 1

    def add(self, blocks: Ints) -> Ints:
        """Add the calls of these blocks, and return their spans for each core."""
        config, period = self.config, self.config.cons_sync_period
        self.counts = np.array([config.tiles(block) for block in blocks.tolist()])
        self.block = np.repeat(np.arange(len(blocks)), self.counts)  # an index into `blocks`
        self.tile = np.arange(len(self.block)) - (self.counts.cumsum() - self.counts)[self.block]
        self.index = self.tile * config.sub_tiles + self.sub
        self.tiles, self.first_row = self.counts[self.block], blocks[self.block] * config.cube_s0
        self.lead = np.minimum(config.qk_preload, self.tiles)
        self.needs_credit = (self.tile >= config.cv_fifo_size) & (self.tile % period == 0)
        self.gives_credit = self.tile % period == period - 1
        cube, vec0 = self._add_cube(), self._add_vector(0)
        return np.stack([cube, vec0, self._add_vector(1) if config.causal_mask else vec0], axis=1)

    def _credits_left(self) -> Ints:
        period = self.config.cons_sync_period
        window = self.config.credited_tiles // period
        waits = np.maximum((self.counts - 1) // period - window + 1, 0)
        left: Ints = np.clip(self.counts // period - waits, 0, window)
        return left

    def _accumulator_draws(self) -> tuple[Ints, Ints]:
        """For QK and for PV, how often the toggle that hands out the halves of L0C has been read before."""
        tile, lead, preloaded = self.tile, self.lead, self.lead * self.config.sub_tiles
        by_qk = np.where(tile < lead, self.index, preloaded + tile - lead)
        if self.config.cube_s1 != self.config.head_size:
            return by_qk + 1, tile
        return by_qk + np.maximum(tile - lead, 0), preloaded + np.minimum(tile + 1, self.tiles - lead) + tile

    def _add_cube(self) -> Ints:
        config, cube, direct = self.config, self.cube, self.handover.direct_results
        f, tile, index, templates_for = config.sub_tiles, self.tile, self.index, self.builder.templates_for
        computed = self.first_row // config.cube_s1 + 1 if config.causal_mask else self.tiles * f
        runs, final = index < computed, self.last | (index + 1 == computed)
        pv_before, qk_before = (
            np.maximum(index - self.lead * f, 0),
            np.minimum(index + self.lead * f + 1, self.tiles * f),
        )
        qk_draws, pv_draws = self._accumulator_draws()
        # `runs & count` is the count's parity, and 0 where the call is skipped and needs none.
        qk = templates_for(
            "QK",
            True,
            cube.qk,
            skipped=~runs,
            buffer=runs & index,
            half=runs & (index * cube.qk_segments + pv_before * cube.pv_segments),
            acc=runs & qk_draws,
            loads_q=index == 0,
            needs_credit=self.first & self.needs_credit,
            reuses_ub=self.first & (tile >= 2) & direct,
            last=self.last,
        )
        pv = templates_for(
            "PV",
            True,
            cube.pv,
            skipped=~runs,
            buffer=runs & index,
            half=runs & (index * cube.pv_segments + np.minimum(qk_before, computed) * cube.qk_segments),
            acc=runs & pv_draws,
            first=self.first,
            gives_credit=self.last & self.gives_credit,
            final=final,
            needs_credit=final & self.needs_credit,
            age=final * np.minimum(tile, 2) if direct else 0,
        )
        opening = templates_for(SETUP, True, cube.open, announces=self.announces)
        buffers = np.minimum(self.counts, 2) * direct
        closing = templates_for(SETUP, True, cube.close, credits=self._credits_left(), buffers=buffers)
        return self._add_streams(opening, closing, (qk, index + pv_before), (pv, index + qk_before))

    def _add_vector(self, core: int) -> Ints:
        config, tile, templates_for = self.config, self.tile, self.builder.templates_for
        p_place = self.index + np.maximum(tile - self.lead, 0)
        gu_place = tile + np.minimum(tile + self.lead + 1, self.tiles)[None] * config.sub_tiles
        row = self.first_row + (core * config.vector_rows + self.sub * config.slice_rows)
        p = templates_for(
            "P",
            False,
            self.vector.p,
            event=p_place & 1,
            buffer=(tile if self.handover.direct_results else p_place) & 1,
            first_tile=tile == 0,
            diagonal=config.causal_mask and row // config.tile_s1 == tile,
            first=self.first,
            last=self.last,
            needs_credit=self.first & self.needs_credit,
            gives_credit=self.last & self.gives_credit,
        )
        gu = templates_for(
            "GU",
            False,
            self.vector.gu,
            event=(tile if self.handover.a5 else gu_place) & 1,
            first_tile=tile == 0,
            last_tile=tile == self.tiles - 1,
            gives_credit=self.gives_credit,
        )
        opening = templates_for(SETUP, False, self.vector.open, announced=self.announces)
        closing = templates_for(SETUP, False, self.vector.close, credits=self._credits_left())
        return self._add_streams(opening, closing, (p, p_place), (gu, gu_place))

    def _add_streams(self, opening: Ints, closing: Ints, *stages: tuple[Ints, Ints]) -> Ints:
        """Put each stage's templates at their places, between each block's opening and its closing."""
        lengths = self.counts * sum(len(places) for _, places in stages) + 2
        ends = lengths.cumsum()
        template, tile, sub = np.zeros((3, ends[-1]), np.int32)
        template[ends - lengths], template[ends - 1] = opening, closing
        for ids, places in stages:
            at = places + (ends - lengths + 1)[self.block]
            template[at], tile[at], sub[at] = ids, self.tile, self.sub[: len(places)]
        return self.builder.add_calls(template, tile, sub, lengths)
