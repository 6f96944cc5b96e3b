"""Flash attention for every head of a layer in one launch, on A2/A3.

At the defaults of the groups "Tiling" and "Variant" this is the public fork of LaunchTFA (pto-kernels at abe6ecbd).
The rest is our own design. Each core group stays for the whole launch and works through its list of items: an item
is CUBE_S0 rows of one head. Within an item the stages are LaunchTFA's, and the rings' credits run on between items.
"""

import functools
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    MASKED,
    Constants,
    Core,
    Event,
    Events,
    Flag,
    Guarded,
    InputError,
    Kernel,
    Matrix,
    Multiplier,
    Softmax,
    ahead,
    attention,
    bf16,
    constant,
    fp16,
    fp32,
    online_softmax,
    stage,
)

L0_HALF, L0C_HALF = 32 * 1024, 64 * 1024
MAX_ROWS, MAX_ITEMS, MAX_SUB_TILES = 2**20, 2**18, 2**26
ITEM_OVERHEAD = 2  # in tiles, as the fork balances its groups


class Layer(Constants):
    """Q and O are dense [batch, head, S0, column], and K and V [batch, key head, S1, column]."""

    batch: int = constant(1, "BATCH", "Sequences.", "Problem")
    heads: int = constant(1, "HEADS", "Query heads.", "Problem")
    kv_heads: int = constant(1, "KV_HEADS", "Key and value heads. Each serves HEADS / KV_HEADS query heads.", "Problem")
    s0: int = constant(128, "S0", "Query rows of a head.", "Problem", maximum=MAX_ROWS)
    s1: int = constant(1024, "S1", "Key and value rows of a head.", "Problem", maximum=MAX_ROWS)
    qk_preload: int = constant(4, "QK_PRELOAD", "Tiles by which QK and softmax run ahead of PV.", "Pipeline")
    causal_mask: bool = constant(False, "CAUSAL_MASK", "A row sees no key past its own place.", "Problem")
    head_size: int = constant(128, "HEAD_SIZE", "What if: columns of Q and K, from 64 to 256.", "Problem")
    v_head_size: int = constant(
        0, "V_HEAD_SIZE", "What if: columns of V and O. 0: HEAD_SIZE.", "Problem", minimum=0, is_size=True
    )
    dtype: str = constant("fp16", "type", "What if: of Q, K, V and P.", "Problem", choices=("fp16", "bf16"))
    mask_align: str = constant(
        "top-left",
        "mask corner",
        "What if: with bottom-right the last row sees every key, as chunked prefill and decoding need.",
        "Problem",
        choices=("top-left", "bottom-right"),
    )
    cube_s0: int = constant(128, "CUBE_S0", "What if: query rows of one item.", "Tiling")
    cube_s1: int = constant(128, "CUBE_S1", "What if: key rows of one matmul (a sub-tile).", "Tiling")
    tile_s1: int = constant(512, "TILE_S1", "What if: key rows of one softmax step (a tile).", "Tiling")
    groups: int = constant(24, "groups", "What if: the most core groups to start.", "Tiling", maximum=1024)
    cv_fifo_size: int = constant(8, "CV_FIFO_SIZE", "What if: slots in each ring.", "Pipeline")
    cons_sync_period: int = constant(4, "CV_FIFO_CONS_SYNC_PERIOD", "What if: tiles that one credit frees.", "Pipeline")
    ragged: bool = constant(False, "ragged", "What if: take any S0 and S1, and cut the last tiles to size.", "Variant")
    pack_heads: bool = constant(
        False, "pack heads", "What if: the query heads of one key head share their items.", "Variant"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        items = self.item_count
        sub_tiles = items * -(-self.s1 // self.cube_s1)
        for count, limit, what in ((items, MAX_ITEMS, "items"), (sub_tiles, MAX_SUB_TILES, "sub-tiles")):
            if count > limit:
                raise InputError(f"{count:,} {what} are past the size limit of {limit:,}")

    @property
    def v_size(self) -> int:
        return self.v_head_size or self.head_size

    @property
    def stacks(self) -> int:
        """Of a sequence. A stack is the rows that are cut into items: one head's, or those of the heads packed."""
        return min(self.kv_heads, self.heads) if self.pack_heads else self.heads

    @property
    def stack_rows(self) -> int:
        return self.heads // self.stacks * self.s0

    @property
    def blocks(self) -> int:
        """Items of one stack."""
        return -(-self.stack_rows // self.cube_s0)

    @property
    def item_count(self) -> int:
        return self.batch * self.stacks * self.blocks

    @property
    def most_tiles(self) -> int:
        return self.tiles(self.blocks - 1)

    @property
    def diagonal(self) -> int:
        """With the mask, row i sees the keys up to i and so many more."""
        return self.s1 - self.s0 if self.mask_align == "bottom-right" else 0

    def keys(self, block: int) -> int:
        """Those that some row of a block sees."""
        if not self.causal_mask:
            return self.s1
        top = block * self.cube_s0
        rows = min(top % self.s0 + min(self.cube_s0, self.stack_rows - top), self.s0)
        return min(rows + self.diagonal, self.s1)

    def tiles(self, block: int) -> int:
        return -(-self.keys(block) // self.tile_s1)


class Item(NamedTuple):
    batch: int
    head: int  # with packed heads, the key head
    block: int


class Work(NamedTuple):
    """Where an item's numbers are."""

    first_tile: int  # the tiles of the group's earlier items
    top: int  # its first row of Q and of O
    rows: int
    key_top: int  # its first row of K and of V
    keys: int


@functools.lru_cache(maxsize=4)
def work_lists(cfg: Layer) -> list[list[Item]]:
    """Each head's items go, last block first, to whichever group has the least so far."""
    costs = [(block, cfg.tiles(block) + ITEM_OVERHEAD) for block in reversed(range(cfg.blocks))]
    lists: list[list[Item]] = [[] for _ in range(min(cfg.groups, cfg.item_count))]
    loads = [(0, group) for group in range(len(lists))]
    for batch in range(cfg.batch):
        for head in range(cfg.stacks):
            for block, cost in costs:
                load, group = loads[0]
                lists[group].append(Item(batch, head, block))
                heapq.heapreplace(loads, (load + cost, group))
    return lists


class MultiHead(Kernel[Layer]):
    unit_flag = True

    def declare(self) -> None:
        cfg = self.cfg
        self.half = bf16 if cfg.dtype == "bf16" else fp16
        self.sub_tiles, self.vector_rows = max(cfg.tile_s1 // cfg.cube_s1, 1), cfg.cube_s0 // 2
        self.slice_rows = self.vector_rows // self.sub_tiles
        self.blocks = range(min(cfg.groups, cfg.item_count))
        self.a5 = self.chip.register_vectors  # it has no barrier on V, and no ramp of floats to build the table with
        self.search_space = {
            "cube_s0": (64, 128),
            "tile_s1": (256, 512, 1024),
            "qk_preload": (2, 4),
            "groups": (self.chip.cube_cores,),
            "pack_heads": (False, True) if cfg.heads > cfg.kv_heads and cfg.s0 % 128 else (cfg.pack_heads,),
        }
        seen = np.minimum(np.arange(1, cfg.s0 + 1) + cfg.diagonal, cfg.s1).sum() if cfg.causal_mask else cfg.s0 * cfg.s1
        self.flops = 2.0 * cfg.batch * cfg.heads * int(seen) * (cfg.head_size + cfg.v_size)

        queries, keys = cfg.batch * cfg.heads * cfg.s0, cfg.batch * cfg.kv_heads * cfg.s1
        self.q = self.input("q", queries, cfg.head_size, self.half, deviation=1.5)
        self.k = self.input("k", keys, cfg.head_size, self.half, deviation=1.5)
        self.v = self.input("v", keys, cfg.v_size, self.half, deviation=1.5)
        self.o = self.output("o", queries, cfg.v_size, fp32)
        self.assert_limits()
        self.declare_buffers()
        self.declare_rings()

    def assert_limits(self) -> None:
        cfg, require = self.cfg, self.require
        m, n, t, slots, period = cfg.cube_s0, cfg.cube_s1, cfg.tile_s1, cfg.cv_fifo_size, cfg.cons_sync_period
        require(cfg.heads % cfg.kv_heads == 0, f"KV_HEADS = {cfg.kv_heads} must divide HEADS = {cfg.heads}.", "heads")
        message = f"CUBE_S0 = {m} must divide {'the packed rows,' if cfg.pack_heads else 'S0 ='} {cfg.stack_rows}."
        require(cfg.ragged or cfg.stack_rows % m == 0, message, "whole-blocks")
        require(cfg.ragged or cfg.s1 % t == 0, f"TILE_S1 = {t} must divide S1 = {cfg.s1}.", "whole-tiles")
        message = f"QK_PRELOAD must be between 2 and {min(slots, 14)}, not {cfg.qk_preload}."
        require(2 <= cfg.qk_preload <= min(slots, 14), message, "preload")

        message = f"With the mask at the bottom right, S0 = {cfg.s0} past S1 = {cfg.s1} leaves rows that see no key."
        require(cfg.diagonal >= 0 or not cfg.causal_mask, message, "rows-without-keys")
        for label, size in (("HEAD_SIZE", cfg.head_size), ("V_HEAD_SIZE", cfg.v_size)):
            require(size in range(64, 257, 16), f"{label} = {size} must be a multiple of 16 from 64 to 256.", "head")
        message = f"CUBE_S1 = {n} must be a multiple of 16 that divides TILE_S1 = {t}, which is 2048 at most."
        require(n % 16 == t % n == 0 and t <= 2048, message, "whole-sub-tiles")
        message = (
            f"CUBE_S0 = {m} must be a multiple of 16 × TILE_S1 / CUBE_S1, for slices of whole multiples of 8 rows."
        )
        require(m % (16 * self.sub_tiles) == 0, message, "slice-rows")
        message = f"The period, {period}, must divide CV_FIFO_SIZE = {slots}, into 14 credits at most."
        require(slots % period == 0 and slots <= 14 * period, message, "period")
        size = 4 * m * max(n, cfg.v_size)
        require(
            size <= L0C_HALF, f"An accumulator needs {size:,} bytes, and half of L0C is {L0C_HALF:,}.", "accumulator"
        )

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
        end, scratch = (self.table if cfg.causal_mask else self.halves).region.end, self.library_scratch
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

    def items(self, block: int) -> Sequence[Item]:
        return work_lists(self.cfg)[block]

    def size(self, item: Item) -> tuple[int, int]:
        cfg, keys = self.cfg, self.cfg.keys(item.block)
        rows = min(cfg.cube_s0, cfg.stack_rows - item.block * cfg.cube_s0)
        return -(-keys // cfg.cube_s1) * rows, -(-keys // cfg.tile_s1) * rows

    def work(self, c: Core) -> Iterator[tuple[Work, int]]:
        """Each item of this group, and its number of tiles."""
        cfg, done = self.cfg, 0
        for batch, head, block in c.items():
            top = (batch * cfg.stacks + head) * cfg.stack_rows + block * cfg.cube_s0
            key_top = (batch * cfg.kv_heads + head * cfg.kv_heads // cfg.stacks) * cfg.s1
            rows = min(cfg.cube_s0, cfg.stack_rows - block * cfg.cube_s0)
            yield Work(done, top, rows, key_top, cfg.keys(block)), cfg.tiles(block)
            done += cfg.tiles(block)

    def cube(self, c: Core) -> None:
        sub_tiles, end = range(self.sub_tiles), 0
        c.set(*self.cube_events)
        for work, tiles in self.work(c):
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
        if self.cfg.causal_mask and not self.a5:
            self.build_table(c)
        c.set(*self.vector_events)
        for work, tiles in self.work(c):
            end = work.first_tile + tiles
            c.restart(self.inputs)
            for early, late in ahead(range(work.first_tile, end), self.cfg.qk_preload):
                for i in () if early is None else slices:
                    self.p(c, early, i, work)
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
            self.multiply(c, scores, q, k, init=True, final=True)
            c.free(self.k_tiles, slot)
            c.store(self.qk_ring[t].part(q.rows, keys, j * cfg.cube_s0), scores)
        if j == self.sub_tiles - 1:
            c.set(self.qk_ring.ready)

    @stage("P")
    def p(self, c: Core, u: int, i: int, work: Work) -> None:
        cfg, turn, t = self.cfg, c.turn(self.inputs), u - work.first_tile
        m, n, last = cfg.cube_s0, cfg.cube_s1, i == self.sub_tiles - 1
        top = c.half * self.vector_rows + i * self.slice_rows  # a row of the item
        rows = self.rows_from(top, self.slice_rows, work)
        width = int(min(cfg.tile_s1, cfg.s1 - t * cfg.tile_s1)) if cfg.ragged else cfg.tile_s1
        x, p = self.inputs[turn].reshape(rows, width, cfg.tile_s1), self.halves[turn].reshape(rows, width, cfg.tile_s1)

        c.wait(self.input_free[turn])
        if i == 0:
            c.wait(self.qk_ring.ready)
        for j in range(self.sub_tiles if rows else 0):
            if keys := self.keys_of(t, j, work):
                c.load(x.part(rows, keys, left=j * n), self.qk_ring[t].part(rows, keys, top + j * m))
        if last:
            c.release(self.qk_ring, u)
        c.sync("MTE2", "V")
        c.wait(self.half_free[turn])

        if rows:
            self.apply_mask(c, x, t, work.top + top)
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
        self.multiply(c, product, p, v, init=j == 0, final=complete)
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
        if not self.a5:
            c.barrier("V")

    def keys_of(self, t: int, j: int, work: Work) -> int:
        """Those of a sub-tile that exist. None, if the mask hides them all from the item."""
        cfg = self.cfg
        start = t * cfg.tile_s1 + j * cfg.cube_s1
        if (cfg.causal_mask or cfg.ragged) and start >= work.keys:
            return 0
        return int(min(cfg.cube_s1, cfg.s1 - start)) if cfg.ragged else cfg.cube_s1

    def rows_from(self, top: int, most: int, work: Work) -> int:
        """Those of a slice that exist."""
        if not self.cfg.ragged or work.rows == self.cfg.cube_s0:
            return most
        return int(max(0, min(most, work.rows - top)))

    def multiply(self, c: Core, result: Matrix, a: Matrix, b: Matrix, init: bool, final: bool) -> None:
        """In segments that fit half of L0A and of L0B."""
        depth = L0_HALF // 2 // max(self.cfg.cube_s0, -(-b.cols // 16) * 16) // 16 * 16
        self.l0.in_segments(c, result, a, b, depth, init, final)

    def apply_mask(self, c: Core, x: Matrix, t: int, top: int) -> None:
        """`top` is the row of Q behind the first row of x."""
        cfg, done = self.cfg, 0
        while cfg.causal_mask and done < x.rows:
            place = (top + done) % cfg.s0
            rows = int(min(x.rows - done, cfg.s0 - place)) if cfg.pack_heads else x.rows  # up to the end of its head
            if (last_seen := place + cfg.diagonal - t * cfg.tile_s1) < x.cols - 1:
                mask, scores = self.mask[:rows, : x.cols], x[done : done + rows]
                self.make_mask(c, mask, last_seen)
                c.add(scores, scores, mask)
                self.drain(c)
            done += rows

    def make_mask(self, c: Core, mask: Matrix, last_seen: int) -> None:
        """Zero up to column `last_seen` of the first row, and one column further in each row after it."""
        if self.a5:
            c.tri(mask, last_seen + 1)
            c.muls(mask, mask, MASKED)
            return
        c.cvt(mask, self.table[0].part(mask.rows, mask.cols))
        c.barrier("V")
        for step, operand in ((c.adds, last_seen), (c.mins, 0), (c.muls, 1e9)):
            step(mask, mask, operand)
            c.barrier("V")

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        cfg, parts = self.cfg, []
        for head in range(rows.start // cfg.s0, (rows.stop - 1) // cfg.s0 + 1):  # counted over all sequences
            top, end = max(rows.start, head * cfg.s0), min(rows.stop, (head + 1) * cfg.s0)
            key_head = head // (cfg.heads // cfg.kv_heads)
            k, v = (inputs[name][key_head * cfg.s1 : (key_head + 1) * cfg.s1] for name in "kv")
            last_keys = np.arange(top, end) % cfg.s0 + cfg.diagonal if cfg.causal_mask else None
            parts.append(attention(inputs["q"][top:end], k, v, last_keys))
        return np.concatenate(parts)
