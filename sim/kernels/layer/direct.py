"""The layer on a chip with direct paths, as A5 is. It is our own design, after flash_attn_lite's rolling schedule.

    QK (cube) ─► scores in UB ─► P (vectors) ─► weights in L1 ─► PV (cube) ─► product in UB ─► GU (vectors)

Only Q, K, V and O pass through global memory. A tile is CUBE_S1 keys, since UB must hold two tiles of scores. The tiles
of all of a group's items are one stream, so QK is already in the next items while PV ends this one.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, tee, zip_longest
from typing import Any, NamedTuple

from sim.kernels.layer.heads import Heads, Item, Layer, work_lists
from sim.lang import (
    Core,
    Flag,
    FusedSoftmax,
    Guarded,
    Kernel,
    Matrix,
    Multiplier,
    Ring,
    fp32,
    fused_divide,
    fused_update,
    stage,
)

PANEL = 128  # columns of O that go through PV and GU at once. A wider head has two panels
SORTED_ROUNDS = 4  # of items at a time: few enough that their keys stay in L2
MOST_LEAD = 14  # a flag counts to 15
MOST_KV_SLOTS = 6  # with Q's two, the eight events from MTE1 to MTE2


class Task(NamedTuple):
    """Where an item's numbers are."""

    first_tile: int  # the tiles of the group's earlier items
    number: int  # of those items
    top: int  # its first row of Q and of O
    rows: int
    key_top: int  # its first row of K and of V
    keys: int


class View(NamedTuple):
    """What an item's rows see."""

    first_tile: int
    rows: int
    keys: int
    first_key: int
    place: int  # of its first row, in its head
    s0: int


class Tile(NamedTuple):
    u: int
    task: Task
    view: View


class Direct(Heads, Kernel[Layer]):
    @staticmethod
    def is_for(chip: Any) -> bool:
        return bool(chip.direct_paths and chip.register_vectors)

    def declare(self) -> None:
        super().declare()
        cfg = self.cfg
        self.search_space = {
            "cube_s0": (64, 128),
            "qk_preload": (2, 4),
            "pack_heads": (False, True) if cfg.may_pack(cfg.cube_s0) else (cfg.pack_heads,),
        }
        for label, size, rule in (("CUBE_S0", cfg.cube_s0, "slice-rows"), ("CUBE_S1", cfg.cube_s1, "whole-sub-tiles")):
            self.require(size % 16 == 0, f"{label} = {size} must be a multiple of 16.", rule)
        self.require(
            cfg.qk_preload <= MOST_LEAD, f"QK_PRELOAD is {MOST_LEAD} at most, not {cfg.qk_preload}.", "preload"
        )

        self.tiled = cfg.replace({"tile_s1": cfg.cube_s1})
        self.panels = [(left, min(PANEL, cfg.v_size - left)) for left in range(0, cfg.v_size, PANEL)]
        self.softmax = FusedSoftmax(1 / math.sqrt(cfg.head_size), cfg.window)
        self.declare_cube()
        self.declare_vector()

    def declare_cube(self) -> None:
        cfg, half = self.cfg, self.half
        m, n, widest = cfg.cube_s0, cfg.cube_s1, max(cfg.head_size, cfg.v_size)
        self.q_tiles = Guarded(self.buffers(2, "L1", "Q", m, cfg.head_size, half, "NZ"), "MTE2", "MTE1", (6, 7))
        # These need no credit: P of a tile follows its QK, which follows PV of the tile that last had the slot.
        weights = self.buffers(cfg.qk_preload + 1, "L1", "P", m, n, half, "NZ")
        self.p_ring = self.ring("p", weights, ("P", "PV"), Flag(2, "P ready", "MTE3", "MTE1"))
        # K and V take turns in what is left of L1, so their loads run far ahead.
        slots = range(min(max((self.capacities["L1"] - weights.region.end) // (2 * n * widest), 2), MOST_KV_SLOTS))
        kv_tiles = self.buffers(len(slots), "L1", "K and V", n, widest, half, "NZ")
        self.kv_tiles = Guarded(kv_tiles, "MTE2", "MTE1", slots, slots)

        left = self.buffers(2, "L0A", "left operand", 1, self.capacities["L0A"] // 4, half)
        self.l0 = Multiplier(left, self.buffers(2, "L0B", "right operand", 1, self.capacities["L0B"] // 4, half))
        cols = max(n, min(PANEL, cfg.v_size))
        slots = range(4 if 4 * (4 * m * cols) <= self.capacities["L0C"] else 2)
        accumulators = self.buffers(len(slots), "L0C", "accumulator", m, cols, fp32, "NZ")
        self.accumulators = Guarded(accumulators, "M", "FIX", slots, slots)
        self.cube_events = [*self.q_tiles.free, *self.kv_tiles.free, *self.l0.free, *self.accumulators.free]

    def declare_vector(self) -> None:
        cfg = self.cfg
        rows, n, panel = cfg.cube_s0 // 2, cfg.cube_s1, min(PANEL, cfg.v_size)
        ready, freed = Flag(0, "scores ready", "FIX", "V"), Flag(1, "scores freed", "V", "FIX")
        self.qk_ring = self.ring("scores", self.buffers(2, "UB", "scores", rows, n), ("QK", "P"), ready, freed)
        ready, freed = Flag(4, "PV ready", "FIX", "V"), Flag(5, "PV freed", "V", "FIX")
        self.pv_ring = self.ring("pv", self.buffers(2, "UB", "PV", rows, panel), ("PV", "GU"), ready, freed)

        self.staging = Guarded(self.buffers(2, "UB", "staging", rows, n, self.half, "NZ"), "V", "MTE3", (0, 1), (0, 1))
        self.outputs = Guarded(self.buffers(2, "UB", "running output", rows, panel), "V", "MTE3", (2, 3), (2, 3))
        self.running_max = self.buffer("UB", "max", rows, 1)
        self.running_sum = self.buffer("UB", "sum", rows, 1)
        # These last from a tile's P to its GU. Only an item's last tile leaves a total.
        self.factors = self.buffers(cfg.qk_preload + 1, "UB", "factor", rows, 1)
        self.totals = self.buffers(cfg.qk_preload + 1, "UB", "total", rows, 1)
        self.last_keys = self.buffer("UB", "last keys", 1, rows, "int32")
        self.vector_events = [*self.staging.free, *self.outputs.free]

    # The loops. `t` is a tile's number in its item, and `u` in the group's whole launch.

    def items(self, block: int) -> Sequence[Item]:
        return work_lists(self.tiled, self.group_count, SORTED_ROUNDS)[block]

    def size(self, item: Item) -> tuple[int, ...]:
        rows, _, keys, _ = self.stack_blocks[item.batch][item.block]
        tiles = -(-keys // self.cfg.cube_s1)
        return tiles * rows, tiles, rows

    def tiles(self, c: Core) -> Iterator[Tile]:
        cfg, done = self.cfg, 0
        for number, item in enumerate(c.items()):
            rows, first_key, keys, _ = self.stack_blocks[item.batch][item.block]
            (top, key_top), (s0, _) = self.tops(item), self.sequences[item.batch]
            task = Task(done, number, top, rows, key_top + first_key, keys)
            view = View(done, rows, keys, first_key, item.block * cfg.cube_s0 % s0, s0)
            done += -(-keys // cfg.cube_s1)
            for u in range(task.first_tile, done):
                yield Tile(u, task, view)

    def steps(self, c: Core) -> Iterator[tuple[Tile | None, Tile | None]]:
        """The tile of a core's early stage, and that of its late one, which trails it by QK_PRELOAD."""
        early, late = tee(self.tiles(c))
        return zip_longest(early, chain(repeat(None, self.cfg.qk_preload), late))

    def cube(self, c: Core) -> None:
        end = 0
        c.set(*self.cube_events)
        for early, late in self.steps(c):
            if early:
                self.qk(c, early.u, 0, early.task)
            if late:
                self.pv(c, late.u, 0, late.task)
                end = late.u + 1
        c.wait(*self.cube_events)
        c.drain(self.qk_ring, end)
        c.drain(self.pv_ring, end * len(self.panels))

    def vector(self, c: Core) -> None:
        c.set(*self.vector_events)
        for early, late in self.steps(c):
            if early:
                self.p(c, early.u, 0, early.view)
            if late:
                self.gu(c, late.u, 0, late.task)
        c.wait(*self.vector_events)

    # The stages

    @stage("QK")
    def qk(self, c: Core, u: int, part: int, task: Task) -> None:
        cfg, t, slot = self.cfg, u - task.first_tile, c.turn(self.kv_tiles)
        (keys, is_last), rows = self.keys_of(t, task.keys), int(task.rows)
        q = self.q_tiles[task.number][: 2 * self.half_of(rows)]
        if t == 0:
            c.claim(self.q_tiles, task.number)
            c.load(q[:rows], self.q.part(rows, q.cols, task.top))
            if rows < q.rows:  # the last row once more, to make the halves equal
                c.load(q[rows:], self.q.part(1, q.cols, task.top + rows - 1))
        k = self.fetch(c, self.k, slot, task.key_top + t * cfg.cube_s1, keys, transposed=True)
        self.multiply_into(c, self.qk_ring, u, q, k)
        c.free(self.kv_tiles, slot)
        if is_last:
            c.free(self.q_tiles, task.number)

    @stage("P")
    def p(self, c: Core, u: int, part: int, view: View) -> None:
        t, slot, rows = u - view.first_tile, c.turn(self.staging), self.half_of(view.rows)
        keys, is_last = self.keys_of(t, view.keys)
        scores, weights = self.qk_ring[u].part(rows, keys), self.staging[slot].part(rows, keys)
        last_keys = self.mask_for(c, scores, view.place + c.half * rows, view.first_key + t * self.cfg.cube_s1, view.s0)

        c.claim(self.staging, slot)
        c.wait(self.qk_ring.ready)
        columns = self.running_max[:rows], self.running_sum[:rows], self.factors[u][:rows]
        total = self.totals[u][:rows] if is_last else None
        self.softmax.step(c, weights, scores, *columns, first_tile=t == 0, last_keys=last_keys, new_sum=total)
        c.release(self.qk_ring, u)

        c.hand_over(self.staging, slot)
        c.insert(self.p_ring[u].part(rows, keys, c.half * rows), weights)
        c.free(self.staging, slot)
        c.set(self.p_ring.ready)

    @stage("PV")
    def pv(self, c: Core, u: int, part: int, task: Task) -> None:
        t, slot = u - task.first_tile, c.turn(self.kv_tiles)
        keys, _ = self.keys_of(t, task.keys)
        v = self.fetch(c, self.v, slot, task.key_top + t * self.cfg.cube_s1, keys)
        weights = self.p_ring[u].part(2 * self.half_of(task.rows), keys)
        c.wait(self.p_ring.ready)
        for j, (left, cols) in enumerate(self.panels):
            self.multiply_into(c, self.pv_ring, u * len(self.panels) + j, weights, v.part(keys, cols, left=left))
        c.free(self.kv_tiles, slot)

    @stage("GU")
    def gu(self, c: Core, u: int, part: int, task: Task) -> None:
        t, rows, count = u - task.first_tile, self.half_of(task.rows), len(self.panels)
        _, is_last = self.keys_of(t, task.keys)
        for j, (left, cols) in enumerate(self.panels):
            slot, piece = task.number * count + j, u * count + j
            output, product = self.outputs[slot].part(rows, cols), self.pv_ring[piece].part(rows, cols)
            c.wait(self.pv_ring.ready)
            if t == 0:
                c.claim(self.outputs, slot)
            if t > 0:
                fused_update(c, output, self.factors[u][:rows], product)
            elif not is_last:
                c.muls(output, product, 1)  # a copy
            if is_last:
                fused_divide(c, output, product if t == 0 else output, self.totals[u][:rows])
            c.release(self.pv_ring, piece)
            if is_last:
                c.hand_over(self.outputs, slot)
                if real := rows - 1 if task.rows % 2 and c.half else rows:
                    c.store(self.o.part(real, cols, task.top + c.half * rows, left), output[:real])
                c.free(self.outputs, slot)

    # Their parts

    def half_of(self, rows: int) -> int:
        """Each vector core's share of an item's rows."""
        return -(-int(rows) // 2)

    def keys_of(self, t: int, keys: int) -> tuple[int, bool]:
        """Those of a tile, and whether it is its item's last."""
        left = keys - t * self.cfg.cube_s1
        return (int(left), True) if left <= self.cfg.cube_s1 else (self.cfg.cube_s1, False)

    def fetch(self, c: Core, tensor: Matrix, slot: int, top: int, keys: int, transposed: bool = False) -> Matrix:
        """So many rows of K or V, into L1."""
        tile, source = self.kv_tiles[slot].part(keys, tensor.cols), tensor.part(keys, tensor.cols, top)
        tile, source = (tile.T, source.T) if transposed else (tile, source)
        c.claim(self.kv_tiles, slot)
        c.load(tile, source)
        c.hand_over(self.kv_tiles, slot)
        return tile

    def multiply_into(self, c: Core, ring: Ring, piece: int, a: Matrix, b: Matrix) -> None:
        """Each vector core gets half of the rows of a × b."""
        slot = c.turn(self.accumulators)
        result = self.accumulators[slot].reshape(a.rows, b.cols)
        c.claim(self.accumulators, slot)
        self.l0.in_fitting_segments(c, result, a, b)
        c.hand_over(self.accumulators, slot)
        c.reserve(ring, piece)
        c.move_split(ring[piece].part(a.rows // 2, b.cols), result)
        c.set(ring.ready)
        c.free(self.accumulators, slot)

    def mask_for(self, c: Core, x: Matrix, place: int, start: int, s0: int) -> Matrix | None:
        """The last column that each row sees, unless all see all. x has the rows from `place` and keys from `start`."""
        cfg = self.cfg
        if not cfg.is_masked:
            return None
        place = place % s0 if cfg.pack_heads else place
        wraps = cfg.pack_heads and place + x.rows > s0  # into the next head
        lowest, highest = (0, s0 - 1) if wraps else (place, place + x.rows - 1)
        shift = cfg.diagonal - start
        if lowest + shift >= x.cols - 1 and not (cfg.window and highest + shift >= cfg.window):
            return None
        last_keys = self.last_keys[:, : x.rows]
        c.varange(last_keys, place if wraps else place + shift)
        if wraps:
            c.rem(last_keys, last_keys, s0)
            c.adds(last_keys, last_keys, shift)
        return last_keys
