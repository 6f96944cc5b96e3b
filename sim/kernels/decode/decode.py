"""Attention for one step of decoding, on a paged cache. The design is our own: no public source builds it.

Each core group works through its list of items, a tile of keys at a time:

    QK (cube) ─► scores ─► P (vectors) ─► weights ─► PV (cube) ─► product ─► GU (vectors)

QK and P run ahead of PV and GU, and on into the next item, so the cache keeps streaming. A split stores its running
output, maximum and sum, and a second phase combines them. On A2/A3 tiles pass between the cores through global memory.
With direct paths they stay on the chip, and the vector work is fused.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, tee, zip_longest
from typing import NamedTuple

from sim.kernels.decode.stacks import SUB_TILE, Combine, Item, Stacks, ceil_div, round_up
from sim.lang import (
    MASKED,
    Core,
    Event,
    Flag,
    FusedSoftmax,
    Guarded,
    Matrix,
    Multiplier,
    Ring,
    Softmax,
    fp32,
    fused_divide,
    fused_update,
    online_softmax,
    stage,
)

L0_HALF, ACCUMULATOR = 32 * 1024, 64 * 1024  # bytes


class Tile(NamedTuple):
    """What the stages need to know of one."""

    item: int  # how many the group has begun before its own
    row: int  # its stack's first, in Q and O
    rows: int
    keys: int
    newest: int  # the last key that the first row of a head sees, counted from the tile's start
    is_first: int  # of its item
    is_last: int
    split: int


class Decoding(Stacks):
    def declare(self) -> None:
        super().declare()
        cfg = self.cfg
        self.direct, self.scale, self.lead = self.chip.direct_paths, 1 / math.sqrt(cfg.head_size), cfg.qk_preload
        # PV and GU go through the columns of V a panel at a time.
        widest = min(ACCUMULATOR // (4 * round_up(cfg.stack_rows, 16)), L0_HALF // SUB_TILE) // 16 * 16
        self.panels = ceil_div(cfg.v_size, widest)
        self.panel_cols = round_up(ceil_div(cfg.v_size, self.panels), 16)
        message = f"QK_PRELOAD = {self.lead} lets more than the 15 products wait that a flag can count."
        self.require(self.direct or (self.lead + 1) * self.panels <= 15, message, "preload")
        self.declare_vector_buffers()
        self.declare_rings()
        self.declare_cube_buffers()

    def declare_vector_buffers(self) -> None:
        """P runs ahead of GU, so what it leaves for GU has a slot for each tile in flight."""
        cfg, rows, cols, in_flight = self.cfg, self.cfg.stack_rows // 2, self.panel_cols, self.lead + 1
        self.outputs = self.buffers(self.panels, "UB", "running output", rows, cols)
        self.result = self.buffer("UB", "result", rows, cols, self.half)
        self.weights = self.buffer("UB", "weights", rows, cfg.tile_keys, self.half, "NZ" if self.direct else "ND")
        self.running_max = self.buffers(in_flight, "UB", "running max", rows, 1)
        self.running_sum = self.buffers(in_flight, "UB", "running sum", rows, 1)
        self.factors = self.buffers(in_flight, "UB", "factor", rows, 1)
        self.local_max = self.buffer("UB", "local max", rows, 1)
        self.local_sum = self.buffer("UB", "local sum", rows, 1)
        self.mask = self.buffer("UB", "mask", 1, cfg.tile_keys)
        self.maxima = self.buffers(1, "UB", "maxima", self.most_splits, rows, pad_rows=True)[0]
        self.sums = self.buffers(1, "UB", "sums", self.most_splits, rows, pad_rows=True)[0]
        self.weights_free, self.result_free = Event("MTE3", "V", 0), Event("MTE3", "V", 1)
        self.softmax = FusedSoftmax(self.scale)

    def declare_rings(self) -> None:
        """With a slot for each tile in flight, the order of the loops protects a ring, and it needs no credits."""
        m, t, cols, in_flight = self.cfg.stack_rows, self.cfg.tile_keys, self.panel_cols, self.lead + 1
        if self.direct:
            scores = self.buffers(2, "UB", "scores", m // 2, t)
            products = self.buffers(2, "UB", "product", m // 2, cols)
            weights = p_tiles = self.buffers(in_flight, "L1", "P", m, t, self.half, "NZ")
            credits: Sequence[Flag | None] = Flag(3, "scores freed", "V", "FIX"), Flag(4, "product freed", "V", "FIX")
            self.inputs = Guarded(products, "MTE2", "V", (0, 1))  # only the second phase loads them
        else:
            scores = self.buffers(in_flight, "global", "qk_ring", m, t)
            products = self.buffers(in_flight * self.panels, "global", "pv_ring", m, cols)
            weights = self.buffers(in_flight, "global", "p_ring", m, t, self.half)
            credits = None, None
            p_tiles = self.buffers(2, "L1", "P", m, t, self.half, "NZ")
            self.inputs = Guarded(self.buffers(2, "UB", "input", m // 2, max(t, cols)), "MTE2", "V", (0, 1))
            end, scratch = self.inputs.region.end, self.library_scratch
            message = f"The buffers in UB end at byte {end:,}, and the library's scratch starts at {scratch.start:,}."
            self.require(end - 1 not in scratch, message, "ub-library-scratch")
        self.p_tiles = Guarded(p_tiles, "MTE2", "MTE1", (6, 7))  # unless the vector cores fill them
        on_vector, on_cube = ("V", "MTE1") if self.direct else (None, None)
        self.qk_ring = self.ring("qk", scores, ("QK", "P"), Flag(0, "QK ready", "FIX", on_vector), credits[0])
        self.p_ring = self.ring("p", weights, ("P", "PV"), Flag(1, "P ready", "MTE3", on_cube))
        self.pv_ring = self.ring("pv", products, ("PV", "GU"), Flag(2, "PV ready", "FIX", on_vector), credits[1])
        self.vector_events = [*self.inputs.free, self.weights_free, self.result_free]

    def declare_cube_buffers(self) -> None:
        """K and V take turns in the same slots. They get what L1 has left, and Q a second slot if there is room."""
        cfg, half, m, cols = self.cfg, self.half, self.cfg.stack_rows, max(self.cfg.head_size, self.panel_cols)
        room, q_bytes = self.capacities["L1"] - self.p_tiles.region.end, 2 * round_up(m, 16) * cfg.head_size
        slots = 4 if q_bytes + 4 * 2 * SUB_TILE * cols <= room else 2
        q_slots = 2 if 2 * q_bytes + slots * 2 * SUB_TILE * cols <= room else 1
        pages = self.buffers(slots, "L1", "K and V", SUB_TILE, cols, half, "NZ")
        q_tiles = self.buffers(q_slots, "L1", "Q", m, cfg.head_size, half, "NZ")
        self.cached = Guarded(pages, "MTE2", "MTE1", range(slots))
        self.q_tiles = Guarded(q_tiles, "MTE2", "MTE1", range(4, 4 + q_slots))
        left = self.buffers(2, "L0A", "left operand", 1, L0_HALF // 2, half)
        right = self.buffers(2, "L0B", "right operand", 1, L0_HALF // 2, half)
        self.l0 = Multiplier(left, right)
        accumulators = self.buffers(2, "L0C", "accumulator", m, max(SUB_TILE, self.panel_cols), fp32, "NZ")
        self.accumulators = Guarded(accumulators, "M", "FIX", (0, 1))
        self.cube_events = [*self.l0.free, *self.cached.free, *self.q_tiles.free, *self.accumulators.free]
        self.cube_events += [] if self.direct else self.p_tiles.free

    # The loops. `t` counts a group's tiles, through all of its items.

    def tiles(self, c: Core) -> Iterator[tuple[Tile, Item, int]]:
        """Each with its item and its first key."""
        cfg, most_rows, most_keys = self.cfg, self.cfg.stack_rows, self.cfg.tile_keys
        for number, item in enumerate(c.items()):
            row, rows = self.first_row(item), min(most_rows, cfg.shared_rows - item.row)
            newest = (cfg.lengths[item.sequence] if cfg.lengths else cfg.s1) - cfg.s0
            for start in range(item.start, item.end, most_keys):
                keys = min(most_keys, item.end - start)
                ends = int(start == item.start), int(start + keys == item.end)
                yield Tile(number, row, rows, keys, newest - start, *ends, item.split), item, start

    def steps(self, c: Core) -> Iterator[tuple[bool, int, Tile, Item, int]]:
        """Each tile twice, with its number: early for QK and P, and late for PV and GU."""
        early, late = tee(enumerate(self.tiles(c)))
        for pair in zip_longest(early, chain(repeat(None, self.lead), late)):
            for is_early, step in zip((True, False), pair, strict=True):
                if step:
                    t, (tile, item, start) = step
                    yield is_early, t, tile, item, start

    def is_combining(self, c: Core) -> bool:
        return self.second_phase is not None and c.block >= self.second_phase

    def cube(self, c: Core) -> None:
        if self.is_combining(c):
            for _ in c.items():
                pass
            return
        cfg, tiles = self.cfg, 0
        c.set(*self.cube_events)
        for is_early, t, tile, item, start in self.steps(c):
            sub_tiles, table = range(ceil_div(tile.keys, SUB_TILE)), self.tables[item.sequence]
            if is_early:
                if tile.is_first:
                    self.load_q(c, t, 0, tile)
                for j in sub_tiles:
                    slot = c.turn(self.cached)
                    for at, row, keys in self.pieces(table, start, tile.keys, j):
                        self.load_k(c, t, j, slot, at, row, keys, item.head * cfg.head_size)
                    self.qk(c, t, j, slot, tile)
                tiles += 1
                continue
            left = item.head * (cfg.head_size if cfg.latent else cfg.v_size)
            for panel in range(self.panels):
                side = c.turn(self.accumulators)
                for j in sub_tiles:
                    slot = c.turn(self.cached)
                    for at, row, keys in self.pieces(table, start, tile.keys, j):
                        self.load_v(c, t, j, slot, at, row, keys, left, panel)
                    self.pv(c, t, j, slot, panel, side, tile)
        c.wait(*self.cube_events)
        c.drain(self.qk_ring, tiles)
        c.drain(self.pv_ring, tiles * self.panels)

    def pieces(self, table: list[int], start: int, keys: int, j: int) -> Iterator[tuple[int, int, int]]:
        """Of a tile's sub-tile j, one for each page that it meets: a row in L1, a row of the cache, and the keys."""
        size, first = self.cfg.page_size, start + j * SUB_TILE
        key, end = first, min(first + SUB_TILE, start + keys)
        while key < end:
            page, place = divmod(key, size)
            count = min(size - place, end - key)
            yield key - first, table[page] * size + place, count
            key += count

    def vector(self, c: Core) -> None:
        c.set(*self.vector_events)
        if self.is_combining(c):
            for number, item in enumerate(c.items()):
                self.weigh(c, number, 0, item)
                for panel in range(self.panels):
                    for split in range(item.splits):
                        self.add_split(c, number, split, panel, item)
                    self.finish_combining(c, number, panel, self.first_row(item), item.rows)
        else:
            for is_early, t, tile, _, _ in self.steps(c):
                if is_early:
                    self.p(c, t, 0, tile)
                    continue
                for panel in range(self.panels):
                    self.gu(c, t, panel, tile)
        c.wait(*self.vector_events)

    # The stages. Each vector core takes half of a stack's rows.

    @stage("QK")
    def load_q(self, c: Core, t: int, part: int, tile: Tile) -> None:
        """An odd stack takes its last row twice. The hand-over of K covers these loads."""
        q = self.q_tiles[tile.item].reshape(round_up(tile.rows, 2), self.cfg.head_size)
        c.claim(self.q_tiles, tile.item)
        c.load(q[: tile.rows], self.q[tile.row : tile.row + tile.rows])
        if tile.rows % 2:
            c.load(q[tile.rows :], self.q[tile.row + tile.rows - 1 : tile.row + tile.rows])

    @stage("QK")
    def load_k(self, c: Core, t: int, j: int, slot: int, at: int, row: int, keys: int, left: int) -> None:
        self.load_piece(c, slot, at, self.k.part(keys, self.cfg.head_size, row, left))

    @stage("QK")
    def qk(self, c: Core, t: int, j: int, slot: int, tile: Tile) -> None:
        keys, is_last = self.sub_tile(tile, j)
        rows, side = round_up(tile.rows, 2), c.turn(self.accumulators)
        q, scores = (
            self.q_tiles[tile.item].reshape(rows, self.cfg.head_size),
            self.accumulators[side].reshape(rows, keys),
        )
        c.hand_over(self.cached, slot)
        c.claim(self.accumulators, side)
        self.l0.in_fitting_segments(c, scores, q, self.cached[slot].part(keys, q.cols).T)
        c.free(self.cached, slot)
        if is_last and tile.is_last:
            c.free(self.q_tiles, tile.item)
        if j == 0:
            c.reserve(self.qk_ring, t)
        self.send(c, self.qk_ring[t], j * SUB_TILE, scores, side)
        if is_last:
            c.set(self.qk_ring.ready)

    @stage("P")
    def p(self, c: Core, t: int, part: int, tile: Tile) -> None:
        rows = int(ceil_div(tile.rows, 2))
        x, turn = self.receive(c, self.qk_ring, t, rows, tile.keys)
        p, maximum, total = self.weights.part(rows, x.cols), self.running_max[tile.item], self.running_sum[tile.item]
        state = Softmax(self.local_max, maximum, self.local_sum, total, self.factors[t], self.scale).rows(0, rows)
        self.apply_mask(c, x, tile)
        c.wait(self.weights_free)
        if self.direct:
            self.softmax.step(c, p, x, state.running_max, state.running_sum, state.factor, bool(tile.is_first))
        else:
            online_softmax(c, p, x, state, bool(tile.is_first))
        self.let_go(c, self.qk_ring, t, turn)
        c.sync("V", "MTE3")
        (c.insert if self.direct else c.store)(self.p_ring[t].part(rows, x.cols, c.half * rows), p)
        c.set(self.p_ring.ready, self.weights_free)

    @stage("PV")
    def load_v(self, c: Core, t: int, j: int, slot: int, at: int, row: int, keys: int, left: int, panel: int) -> None:
        self.load_piece(c, slot, at, self.v.part(keys, self.width(panel), row, left + panel * self.panel_cols))

    @stage("PV")
    def pv(self, c: Core, t: int, j: int, slot: int, panel: int, side: int, tile: Tile) -> None:
        keys, is_last = self.sub_tile(tile, j)
        p, u = self.p_tiles[t][: round_up(tile.rows, 2)], t * self.panels + panel
        product = self.accumulators[side].reshape(p.rows, self.width(panel))
        if j == 0:
            if panel == 0:
                c.wait(self.p_ring.ready)
            if panel == 0 and not self.direct:
                c.claim(self.p_tiles, t)
                c.load(p[:, : tile.keys], self.p_ring[t].part(p.rows, tile.keys))
            c.claim(self.accumulators, side)
        c.hand_over(self.cached, slot)
        v = self.cached[slot].part(keys, product.cols)
        self.l0.in_fitting_segments(c, product, p.part(p.rows, keys, left=j * SUB_TILE), v, init=j == 0)
        c.free(self.cached, slot)
        if is_last:
            if panel == self.panels - 1 and not self.direct:
                c.free(self.p_tiles, t)
            c.reserve(self.pv_ring, u)
            self.send(c, self.pv_ring[u], 0, product, side)
            c.set(self.pv_ring.ready)

    @stage("GU")
    def gu(self, c: Core, t: int, panel: int, tile: Tile) -> None:
        rows, u = int(ceil_div(tile.rows, 2)), t * self.panels + panel
        product, turn = self.receive(c, self.pv_ring, u, rows, self.width(panel))
        output = self.outputs[panel].part(rows, product.cols)
        if tile.is_first:
            c.muls(output, product, 1)  # a copy
        elif self.direct:
            fused_update(c, output, self.factors[t][:rows], product)
        else:
            c.rowmul(output, output, self.factors[t][:rows])
            self.drain(c)
            c.add(output, output, product)
        self.let_go(c, self.pv_ring, u, turn)
        if tile.is_last and tile.split < 0:
            self.finish(c, output, self.running_sum[tile.item][:rows], panel, tile.row, tile.rows)
        elif tile.is_last:
            self.store_split(c, output, panel, tile)

    # Their parts on the cube

    def sub_tile(self, tile: Tile, j: int) -> tuple[int, bool]:
        """Its keys, and whether it is the tile's last."""
        left = tile.keys - j * SUB_TILE
        return int(min(SUB_TILE, left)), left <= SUB_TILE

    def width(self, panel: int) -> int:
        return int(min(self.panel_cols, self.cfg.v_size - panel * self.panel_cols))

    def load_piece(self, c: Core, slot: int, at: int, piece: Matrix) -> None:
        if at == 0:
            c.claim(self.cached, slot)
        c.load(self.cached[slot].part(piece.rows, piece.cols, at), piece)

    def send(self, c: Core, slot: Matrix, left: int, result: Matrix, side: int) -> None:
        """From an accumulator to the vector cores."""
        c.hand_over(self.accumulators, side)
        if self.direct:
            c.move_split(slot.part(result.rows // 2, result.cols, left=left), result)
        else:
            c.store(slot.part(result.rows, result.cols, left=left), result)
        c.free(self.accumulators, side)

    # And on the vector cores

    def receive(self, c: Core, ring: Ring, t: int, rows: int, cols: int) -> tuple[Matrix, int]:
        """This core's rows of what the cube has sent, once they are in UB, and their slot among the inputs."""
        c.wait(ring.ready)
        if self.direct:
            return ring[t].part(rows, cols), 0
        return self.fetch(c, ring[t].part(rows, cols, c.half * rows), ring[t].cols)

    def fetch(self, c: Core, source: Matrix, pitch: int) -> tuple[Matrix, int]:
        turn = c.turn(self.inputs)
        x = self.inputs[turn].reshape(source.rows, source.cols, pitch)
        c.claim(self.inputs, turn)
        c.load(x, source)
        c.hand_over(self.inputs, turn)
        return x, turn

    def let_go(self, c: Core, ring: Ring, t: int, turn: int) -> None:
        if self.direct:
            c.release(ring, t)
        else:
            c.free(self.inputs, turn)

    def apply_mask(self, c: Core, x: Matrix, tile: Tile) -> None:
        """Every S0-th row is of the same token, and so takes the same row of mask."""
        cfg, mask = self.cfg, self.mask[:, : x.cols]
        if tile.newest >= x.cols - 1 and not (cfg.window and tile.newest + cfg.s0 > cfg.window):
            return
        for first in range(min(cfg.s0, x.rows)):
            rows = x[first:].reshape(ceil_div(x.rows - first, cfg.s0), x.cols, cfg.s0 * x.pitch)
            last_seen = tile.newest + (tile.row + c.half * x.rows + first) % cfg.s0
            edges = [(c.tri, last_seen + 1)] if last_seen < x.cols - 1 else []
            edges += [(c.tril, last_seen - cfg.window)] if cfg.window and last_seen >= cfg.window else []
            for ones, diagonal in edges:
                ones(mask, diagonal)
                c.muls(mask, mask, MASKED)
                self.drain(c)
                c.add(rows, rows, mask)
                self.drain(c)

    def finish(self, c: Core, output: Matrix, total: Matrix, panel: int, row: int, rows: int) -> None:
        """Divide by the sums, and store those rows of O that exist."""
        result, top = self.result.part(output.rows, output.cols), c.half * output.rows
        c.wait(self.result_free)
        if self.direct:
            fused_divide(c, result, output, total)
        else:
            self.drain(c)
            c.rowdiv(output, output, total)
            self.drain(c)
            c.cast(result, output)
        c.sync("V", "MTE3")
        if own := int(min(output.rows, rows - top)):
            c.store(self.o.part(own, output.cols, row + top, panel * self.panel_cols), result[:own])
        c.set(self.result_free)

    def store_split(self, c: Core, output: Matrix, panel: int, tile: Tile) -> None:
        rows, top = output.rows, c.half * output.rows
        c.sync("V", "MTE3")
        corner = tile.split * self.cfg.stack_rows + top, panel * self.panel_cols
        c.store(self.split_outputs.part(rows, output.cols, *corner), output)
        if panel == 0:
            for stored, running in ((self.split_maxima, self.running_max), (self.split_sums, self.running_sum)):
                c.store(stored.part(1, rows, tile.split, top), running[tile.item].reshape(1, rows))
        c.sync("MTE3", "V", 2)

    def drain(self, c: Core) -> None:
        if not self.chip.register_vectors:
            c.barrier("V")

    # The second phase: O = Σ weight × output / Σ weight × sum, where a split's weight is exp(its max − the highest)

    @stage("Combine")
    def weigh(self, c: Core, number: int, part: int, item: Combine) -> None:
        """Leaves the weights in `maxima`, a row for each split, and the whole sum in `local_sum`."""
        rows = int(ceil_div(item.rows, 2))
        maxima, sums = self.maxima.part(item.splits, rows), self.sums.part(item.splits, rows)
        highest, total = self.local_max.reshape(1, rows), self.local_sum.reshape(1, rows)
        c.sync("V", "MTE2", 2)
        c.load(maxima, self.split_maxima.part(item.splits, rows, item.split, c.half * rows))
        c.load(sums, self.split_sums.part(item.splits, rows, item.split, c.half * rows))
        c.sync("MTE2", "V", 2)
        c.colmax(highest, maxima)
        c.colsub(maxima, maxima, highest)
        self.drain(c)
        if not self.direct:  # the fused softmax keeps its maximum scaled
            c.muls(maxima, maxima, self.scale)
            self.drain(c)
        c.exp(maxima, maxima)
        self.drain(c)
        c.mul(sums, sums, maxima)
        self.drain(c)
        c.colsum(total, sums)

    @stage("Combine")
    def add_split(self, c: Core, number: int, split: int, panel: int, item: Combine) -> None:
        rows = int(ceil_div(item.rows, 2))
        corner = (item.split + split) * self.cfg.stack_rows + c.half * rows, panel * self.panel_cols
        x, turn = self.fetch(c, self.split_outputs.part(rows, self.width(panel), *corner), self.panel_cols)
        output, weight = self.outputs[panel].part(rows, x.cols), self.maxima[split : split + 1].reshape(rows, 1)
        c.rowmul(x if split > 0 else output, x, weight)
        if split > 0:
            self.drain(c)
            c.add(output, output, x)
        c.free(self.inputs, turn)

    @stage("Combine")
    def finish_combining(self, c: Core, number: int, panel: int, row: int, rows: int) -> None:
        output = self.outputs[panel].part(ceil_div(rows, 2), self.width(panel))
        self.finish(c, output, self.local_sum[: output.rows], panel, row, rows)
