"""The layer on A2/A3, whose cores hand their tiles over through global memory.

At the defaults of the groups "Tiling" and "Variant" this is the public fork of LaunchTFA (pto-kernels at abe6ecbd).
The rest is our own design. Within an item the stages are LaunchTFA's, and the rings' credits run on between items.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from sim.kernels.layer.heads import Heads
from sim.lang import (
    MASKED,
    Core,
    Event,
    Events,
    Flag,
    Guarded,
    Matrix,
    Multiplier,
    Softmax,
    ahead,
    fp16,
    fp32,
    online_softmax,
    stage,
)

L0_HALF, L0C_HALF = 32 * 1024, 64 * 1024


class Work(NamedTuple):
    """Where an item's numbers are."""

    first_tile: int  # the tiles of the group's earlier items
    top: int  # its first row of Q and of O
    rows: int
    key_top: int  # its first row of K and of V
    keys: int  # in whole sub-tiles, as far as they exist


class Sight(NamedTuple):
    """What an item's rows see."""

    first_tile: int
    rows: int
    keys: int
    first_key: int
    place: int  # of its first row, in its head
    s1: int


class MultiHead(Heads):
    unit_flag = True

    def declare(self) -> None:
        super().declare()
        cfg = self.cfg
        self.sub_tiles, self.vector_rows = max(cfg.tile_s1 // cfg.cube_s1, 1), cfg.cube_s0 // 2
        self.slice_rows = self.vector_rows // self.sub_tiles
        self.in_registers = self.chip.register_vectors  # then there is no barrier on V, and no ramp of floats
        self.search_space = {
            "cube_s0": (64, 128),
            "tile_s1": (256, 512, 1024),
            "qk_preload": (2, 4),
            "groups": (self.chip.cube_cores,),
            "pack_heads": (False, True) if cfg.may_pack(128) else (cfg.pack_heads,),
        }
        self.assert_tiling()
        self.declare_buffers()
        self.declare_rings()

    def assert_tiling(self) -> None:
        cfg, require = self.cfg, self.require
        m, n, t, slots, period = cfg.cube_s0, cfg.cube_s1, cfg.tile_s1, cfg.cv_fifo_size, cfg.cons_sync_period
        rows = cfg.stack_rows(cfg.s0)
        message = f"CUBE_S0 = {m} must divide {'the packed rows,' if cfg.pack_heads else 'S0 ='} {rows}."
        require(cfg.is_ragged or rows % m == 0, message, "whole-blocks")
        require(cfg.is_ragged or cfg.s1 % t == 0, f"TILE_S1 = {t} must divide S1 = {cfg.s1}.", "whole-tiles")
        message = f"QK_PRELOAD must be between 2 and {min(slots, 14)}, not {cfg.qk_preload}."
        require(2 <= cfg.qk_preload <= min(slots, 14), message, "preload")

        message = f"CUBE_S1 = {n} must be a multiple of 16 that divides TILE_S1 = {t}, which is 2048 at most."
        require(n % 16 == t % n == 0 and t <= 2048, message, "whole-sub-tiles")
        message = (
            f"CUBE_S0 = {m} must be a multiple of 16 × TILE_S1 / CUBE_S1, for slices of whole multiples of 8 rows."
        )
        require(m % (16 * self.sub_tiles) == 0, message, "slice-rows")
        message = f"The period, {period}, must divide CV_FIFO_SIZE = {slots}, into 14 credits at most."
        require(slots % period == 0 and slots <= 14 * period, message, "period")
        size = 4 * m * max(n, cfg.v_size)
        message = f"An accumulator needs {size:,} bytes, and half of L0C is {L0C_HALF:,}."
        require(size <= L0C_HALF, message, "accumulator")

    def declare_buffers(self) -> None:
        cfg, rows, half = self.cfg, self.vector_rows, self.half
        m, n, h, hv = cfg.cube_s0, cfg.cube_s1, cfg.head_size, cfg.v_size
        self.q_tile = self.buffer("L1", "Q", m, h, half, "NZ")
        self.k_tiles = Guarded(self.buffers(2, "L1", "K", h, n, half, "ZN"), "MTE2", "MTE1", (0, 1))
        self.p_tiles = self.buffers(2, "L1", "P", m, n, half, "NZ")
        self.v_tiles = Guarded(self.buffers(2, "L1", "V", n, hv, half, "NZ"), "MTE2", "MTE1", (2, 3))
        left = self.buffers(2, "L0A", "left operand", 1, L0_HALF // 2, half)
        right = self.buffers(2, "L0B", "right operand", 1, L0_HALF // 2, half)
        self.accumulators = self.buffers(2, "L0C", "accumulator", m, max(n, hv), fp32, "NZ", stride=L0C_HALF)
        self.q_free, self.l0 = Event("MTE1", "MTE2", 4), Multiplier(left, right)
        self.cube_events = [
            *self.l0.free,
            *self.k_tiles.free,
            *self.v_tiles.free,
            *Events("FIX", "M", (0, 1)),
            self.q_free,
        ]

        self.running_output = self.buffer("UB", "running output", rows, hv)
        self.inputs = self.buffers(2, "UB", "input", rows, max(n, hv))
        self.local_max = self.buffer("UB", "local max", rows, 1)
        self.running_max = self.buffer("UB", "global max", rows, 1)
        self.buffer("UB", "reduce scratch", 1, rows * n // 8)
        self.mask = self.buffer("UB", "mask", self.slice_rows, cfg.tile_s1)
        self.local_sum = self.buffer("UB", "local sum", rows, 1)
        self.running_sum = self.buffer("UB", "global sum", rows, 1)
        self.factors = self.buffers(cfg.cv_fifo_size, "UB", "exp_max ring", rows, 1)  # no flag protects it
        self.halves = self.buffers(2, "UB", f"{cfg.dtype} P", rows, n, half)
        self.table = self.buffers(1, "UB", "mask table", self.slice_rows, cfg.tile_s1, fp16)  # of row − column
        end, scratch = (self.table if cfg.is_masked else self.halves).region.end, self.library_scratch
        message = f"The buffers in UB end at byte {end:,}, and the library's scratch starts at {scratch.start:,}."
        self.require(end - 1 not in scratch, message, "ub-library-scratch")
        self.input_free, self.half_free = Events("V", "MTE2", (0, 1)), Events("MTE3", "V", (0, 1))
        self.output_free = Event("MTE3", "MTE2")
        self.vector_events = [*self.input_free, *self.half_free, self.output_free]

    def declare_rings(self) -> None:
        cfg, rings = self.cfg, list[Any]()
        panels = (self.sub_tiles * cfg.cube_s0, cfg.cube_s1)  # a slot is a panel for each sub-tile, one below the other
        for name, shape, dtype, stages, set_on in (
            ("qk", panels, fp32, ("QK", "P"), "FIX"),
            ("p", panels, self.half, ("P", "PV"), "MTE3"),
            ("pv", (cfg.cube_s0, cfg.v_size), fp32, ("PV", "GU"), "FIX"),
        ):
            slots = self.buffers(cfg.cv_fifo_size, "global", f"{name}_ring", *shape, dtype)
            ready = Flag(2 * len(rings), f"{stages[0]} ready", set_on)
            credit = Flag(2 * len(rings) + 1, f"{name}_ring slot freed", "MTE2")
            rings.append(self.ring(name, slots, stages, ready, credit, period=cfg.cons_sync_period))
        self.qk_ring, self.p_ring, self.pv_ring = rings

    # The loops. `t` is a tile's number in its item, and `u` in the group's whole launch.

    def work(self, c: Core) -> Iterator[tuple[Work, Sight, int]]:
        """Each item of this group, and its number of tiles."""
        cfg, done = self.cfg, 0
        for item in c.items():
            rows, first, keys, tiles = self.stack_blocks[item.batch][item.block]
            (s0, s1), (top, key_top) = self.sequences[item.batch], self.tops(item)
            keys = min(-(-keys // cfg.cube_s1) * cfg.cube_s1, s1 - first)
            sight = Sight(done, rows, keys, first, item.block * cfg.cube_s0 % s0, s1)
            yield Work(done, top, rows, key_top + first, keys), sight, tiles
            done += tiles

    def cube(self, c: Core) -> None:
        sub_tiles, end = range(self.sub_tiles), 0
        c.set(*self.cube_events)
        for work, _, tiles in self.work(c):
            end = work.first_tile + tiles
            c.restart(self.k_tiles, self.v_tiles)
            self.pass_q(c, True)
            for early, late in ahead(range(work.first_tile, end), self.cfg.qk_preload):
                if late is None:
                    for j in sub_tiles:
                        self.qk(c, early, j, c.turn(self.accumulators), work)
                    continue
                qk_half = 0 if early is None else c.turn(self.accumulators)
                pv_half = c.turn(self.accumulators)
                for j in sub_tiles:
                    if early is not None:
                        self.qk(c, early, j, qk_half, work)
                    self.pv(c, late, j, pv_half, work)
            self.pass_q(c, False)
        c.wait(*self.cube_events)
        c.barrier()
        c.drain(self.pv_ring, end)
        c.drain(self.qk_ring, end)

    def vector(self, c: Core) -> None:
        slices, end = range(self.sub_tiles), 0
        if self.cfg.is_masked and not self.in_registers:
            self.build_table(c)
        c.set(*self.vector_events)
        for work, sight, tiles in self.work(c):
            end = work.first_tile + tiles
            c.restart(self.inputs)
            for early, late in ahead(range(work.first_tile, end), self.cfg.qk_preload):
                for i in () if early is None else slices:
                    self.p(c, early, i, sight)
                if late is not None:
                    self.gu(c, late, 0, late == end - 1, work)
        c.wait(*self.vector_events)
        c.barrier()
        c.drain(self.p_ring, end)

    # The stages

    @stage("QK")
    def qk(self, c: Core, u: int, j: int, half: int, work: Work) -> None:
        cfg, slot, t = self.cfg, c.turn(self.k_tiles), u - work.first_tile
        if j == 0:
            c.reserve(self.qk_ring, u)
        if keys := self.keys_of(t, j, work):
            q, k = self.q_tile[: work.rows], self.k_tiles[slot][:, :keys]
            c.claim(self.k_tiles, slot)
            if t == 0 and j == 0:
                c.load(q, self.q[work.top : work.top + work.rows])
            c.load(k, self.k.part(keys, cfg.head_size, work.key_top + t * cfg.tile_s1 + j * cfg.cube_s1).T)
            c.hand_over(self.k_tiles, slot)
            scores = self.accumulators[int(half)].reshape(q.rows, keys)
            self.l0.in_fitting_segments(c, scores, q, k, init=True, final=True)
            c.free(self.k_tiles, slot)
            c.store(self.qk_ring[t].part(q.rows, keys, j * cfg.cube_s0), scores)
        if j == self.sub_tiles - 1:
            c.set(self.qk_ring.ready)

    @stage("P")
    def p(self, c: Core, u: int, i: int, sight: Sight) -> None:
        cfg, turn, t = self.cfg, c.turn(self.inputs), u - sight.first_tile
        m, n, last = cfg.cube_s0, cfg.cube_s1, i == self.sub_tiles - 1
        top = c.half * self.vector_rows + i * self.slice_rows  # a row of the item
        rows = self.rows_from(top, self.slice_rows, sight)
        start = sight.first_key + t * cfg.tile_s1  # a key of the head
        width = self.cut(cfg.tile_s1, t, sight.s1 - sight.first_key)
        x, p = self.inputs[turn].reshape(rows, width, cfg.tile_s1), self.halves[turn].reshape(rows, width, cfg.tile_s1)

        c.wait(self.input_free[turn])
        if i == 0:
            c.wait(self.qk_ring.ready)
        for j in range(self.sub_tiles if rows else 0):
            if keys := self.keys_of(t, j, sight):
                c.load(x.part(rows, keys, left=j * n), self.qk_ring[t].part(rows, keys, top + j * m))
        if last:
            c.release(self.qk_ring, u)
        c.sync("MTE2", "V")
        c.wait(self.half_free[turn])

        if rows:
            self.apply_mask(c, x, sight.place + top, start, sight.s1 if cfg.lengths else cfg.s0)
            columns = self.local_max, self.running_max, self.local_sum, self.running_sum, self.factors[t]
            state = Softmax(*columns, 1 / math.sqrt(cfg.head_size)).rows(i * self.slice_rows, rows)
            online_softmax(c, p, x, state, first_tile=t == 0, by_running_max=True)
        c.set(self.input_free[turn])

        c.sync("V", "MTE3")
        if i == 0:
            c.reserve(self.p_ring, u)
        for j, left in enumerate(range(0, width if rows else 0, n)):
            keys = min(n, width - left)
            c.store(self.p_ring[t].part(rows, keys, top + j * m), p.part(rows, keys, left=left))
        if last:
            c.set(self.p_ring.ready)
        c.set(self.half_free[turn])

    @stage("PV")
    def pv(self, c: Core, u: int, j: int, half: int, work: Work) -> None:
        cfg, slot, t, last = self.cfg, c.turn(self.v_tiles), u - work.first_tile, j == self.sub_tiles - 1
        if j == 0:
            c.wait(self.p_ring.ready)
        if keys := self.keys_of(t, j, work):
            p, v = self.p_tiles[slot][: work.rows, :keys], self.v_tiles[slot][:keys]
            c.claim(self.v_tiles, slot)
            c.load(v, self.v.part(keys, cfg.v_size, work.key_top + t * cfg.tile_s1 + j * cfg.cube_s1))
            c.load(p, self.p_ring[t].part(p.rows, keys, j * cfg.cube_s0))
        if last:
            c.release(self.p_ring, u)
        if not keys:
            return
        c.hand_over(self.v_tiles, slot)
        product, complete = (
            self.accumulators[int(half)].reshape(p.rows, v.cols),
            last or not self.keys_of(t, j + 1, work),
        )
        self.l0.in_fitting_segments(c, product, p, v, init=j == 0, final=complete)
        c.free(self.v_tiles, slot)
        if complete:
            c.reserve(self.pv_ring, u)
            c.store(self.pv_ring[u][: p.rows], product)
            c.set(self.pv_ring.ready)

    @stage("GU")
    def gu(self, c: Core, u: int, part: int, last_tile: bool, work: Work) -> None:
        turn, t, top = c.turn(self.inputs), u - work.first_tile, c.half * self.vector_rows
        rows = self.rows_from(top, self.vector_rows, work)
        output = self.running_output[:rows]
        product = output if t == 0 else self.inputs[turn].reshape(rows, output.cols)

        c.wait(self.input_free[turn], self.pv_ring.ready)
        if t == 0:
            c.wait(self.output_free)
        if rows:
            c.load(product, self.pv_ring[u][top : top + rows])
        c.sync("MTE2", "V")
        if rows and t > 0:
            c.rowmul(output, output, self.factors[t][:rows])
            self.drain(c)
            c.add(output, output, product)
            if last_tile:
                self.drain(c)
        if rows and last_tile:
            c.rowdiv(output, output, self.running_sum[:rows])
        c.release(self.pv_ring, u)
        c.set(self.input_free[turn])
        if last_tile:
            c.sync("V", "MTE3")
            if rows:
                c.store(self.o[work.top + top : work.top + top + rows], output)
            c.set(self.output_free)

    @stage()
    def pass_q(self, c: Core, takes: bool) -> None:
        (c.wait if takes else c.set)(self.q_free)

    @stage()
    def build_table(self, c: Core) -> None:
        c.ramp(self.mask[:1])
        c.barrier("V")
        for row in range(1, self.mask.rows):
            c.adds(self.mask[row : row + 1], self.mask[:1], row)
        c.barrier("V")
        c.cvt(self.table[0], self.mask)
        c.barrier("V")

    # Their parts

    def drain(self, c: Core) -> None:
        if not self.in_registers:
            c.barrier("V")

    def keys_of(self, t: int, j: int, item: Work | Sight) -> int:
        """Those of a sub-tile that exist. None, if the mask hides them all from the item."""
        cfg, number = self.cfg, t * self.sub_tiles + j
        if (cfg.is_masked or cfg.is_ragged) and number * cfg.cube_s1 >= item.keys:
            return 0
        return self.cut(cfg.cube_s1, number, item.keys)

    def cut(self, size: int, number: int, keys: int) -> int:
        """The width of one of the pieces of a size into which so many keys are cut."""
        return int(keys % size) if self.cfg.is_ragged and (number + 1) * size > keys else size

    def rows_from(self, top: int, most: int, item: Work | Sight) -> int:
        """Those of a slice that exist."""
        if not self.cfg.is_ragged or item.rows == self.cfg.cube_s0:
            return most
        return int(max(0, min(most, item.rows - top)))

    def apply_mask(self, c: Core, x: Matrix, place: int, start: int, s0: int) -> None:
        """x has the scores of the rows from `place` on, for the keys from `start` on."""
        cfg, done = self.cfg, 0
        while cfg.is_masked and done < x.rows:
            row = (place + done) % s0 if cfg.pack_heads else place
            rows = x.rows - done
            if cfg.pack_heads and s0 - row < rows:  # its head ends. As a remainder, this repeats from call to call
                rows = int((s0 - row) % rows)
            if (last_seen := row + cfg.diagonal - start) < x.cols - 1:
                self.hide(c, x[done : done + rows], last_seen, after=True)
            if cfg.window and last_seen + rows > cfg.window:
                self.hide(c, x[done : done + rows], last_seen + 1 - cfg.window, after=False)
            done += rows

    def hide(self, c: Core, scores: Matrix, edge: int, after: bool) -> None:
        """Mask the columns after this one of the first row, or before it. The edge moves on by one with each row."""
        mask = self.mask[: scores.rows, : scores.cols]
        if self.in_registers:
            c.tri(mask, edge + after)
            steps = [(c.muls, MASKED)] if after else [(c.adds, -1), (c.muls, -MASKED)]
        else:
            c.cvt(mask, self.table[0].part(mask.rows, mask.cols))
            steps = (
                [(c.adds, edge), (c.mins, 0), (c.muls, 1e9)] if after else [(c.adds, edge), (c.maxs, 0), (c.muls, -1e9)]
            )
        for step, operand in steps:
            self.drain(c)
            step(mask, mask, operand)
        self.drain(c)
        c.add(scores, scores, mask)
        self.drain(c)
