"""Flash attention for every head of a layer in one launch, on A2/A3.

At the defaults of the groups "Tiling" and "Variant" this is the public fork of LaunchTFA (pto-kernels at abe6ecbd).
The rest is our own design. Each core group stays for the whole launch and works through its list of items: an item
is CUBE_S0 rows of one head. Within an item the stages are LaunchTFA's, and the rings' credits run on between items.
"""

import functools
import heapq
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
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
MAX_ROWS, MAX_ITEMS, MAX_SUB_TILES = 2**20, 2**20, 2**28
FORKS_GROUPS = 24
ITEM_OVERHEAD = 2  # in tiles, as the fork balances its groups


class Block(NamedTuple):
    """CUBE_S0 rows of a stack, or what is left of it, and the keys that some of them see."""

    rows: int
    first_key: int
    keys: int  # from the first on
    tiles: int


class Layer(Constants):
    """Q and O are dense [sequence, head, row, column], and K and V [sequence, key head, key, column]."""

    batch: int = constant(1, "BATCH", "Sequences.", "Problem")
    heads: int = constant(1, "HEADS", "Query heads.", "Problem")
    kv_heads: int = constant(1, "KV_HEADS", "Key and value heads. Each serves HEADS / KV_HEADS query heads.", "Problem")
    s0: int = constant(128, "S0", "Query rows of a head.", "Problem", maximum=MAX_ROWS)
    s1: int = constant(1024, "S1", "Key and value rows of a head.", "Problem", maximum=MAX_ROWS)
    lengths: tuple[int, ...] = constant(
        (), "LENGTHS", "What if: each sequence's rows and keys.", "Problem",
        maximum=MAX_ROWS, replaces=("batch", "s0", "s1"),
    )  # fmt: skip
    qk_preload: int = constant(4, "QK_PRELOAD", "Tiles by which QK and softmax run ahead of PV.", "Pipeline")
    causal_mask: bool = constant(False, "CAUSAL_MASK", "A row sees no key past its own place.", "Problem")
    window: int = constant(
        0, "WINDOW", "What if: a row sees only so many keys, up to its own place. 0: no window.", "Problem",
        maximum=MAX_ROWS, is_size=True,
    )  # fmt: skip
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
    groups: int = constant(0, "groups", "What if: the most core groups to start. 0: 24, or all on A5.", maximum=1024)
    cv_fifo_size: int = constant(8, "CV_FIFO_SIZE", "What if: slots in each ring.", "Pipeline")
    cons_sync_period: int = constant(4, "CV_FIFO_CONS_SYNC_PERIOD", "What if: tiles that one credit frees.", "Pipeline")
    ragged: bool = constant(False, "ragged", "What if: take any S0 and S1, and cut the last tiles to size.", "Variant")
    pack_heads: bool = constant(
        False, "pack heads", "What if: the query heads of one key head share their items.", "Variant"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        items = self.item_count
        sub_tiles = sum(count * self.items_of(s0) * -(-s1 // self.cube_s1) for (s0, s1), count in self.shapes.items())
        for count, limit, what in ((items, MAX_ITEMS, "items"), (sub_tiles, MAX_SUB_TILES, "sub-tiles")):
            if count > limit:
                raise InputError(f"{count:,} {what} are past the size limit of {limit:,}")

    @property
    def v_size(self) -> int:
        return self.v_head_size or self.head_size

    @property
    def sequences(self) -> list[tuple[int, int]]:
        """The rows and the keys of each."""
        return [(length, length) for length in self.lengths] or [(self.s0, self.s1)] * self.batch

    @property
    def shapes(self) -> Mapping[tuple[int, int], int]:
        """How many sequences there are of each."""
        return Counter(self.sequences) if self.lengths else {(self.s0, self.s1): self.batch}

    @property
    def is_masked(self) -> bool:
        return self.causal_mask or self.window > 0

    @property
    def is_ragged(self) -> bool:
        return bool(self.ragged or self.lengths or self.window)

    @property
    def diagonal(self) -> int:
        """With the mask, row i sees the keys up to i and so many more."""
        return self.s1 - self.s0 if self.mask_align == "bottom-right" and not self.lengths else 0

    @property
    def stacks(self) -> int:
        """Of a sequence. A stack is the rows that are cut into items: one head's, or those of the heads packed."""
        return min(self.kv_heads, self.heads) if self.pack_heads else self.heads

    def stack_rows(self, s0: int) -> int:
        return self.heads // self.stacks * s0

    def items_of(self, s0: int) -> int:
        return self.stacks * -(-self.stack_rows(s0) // self.cube_s0)

    @property
    def item_count(self) -> int:
        return sum(count * self.items_of(s0) for (s0, _), count in self.shapes.items())

    @property
    def is_whole(self) -> bool:
        """No item and no tile is cut short."""
        return not any(self.stack_rows(s0) % self.cube_s0 or s1 % self.tile_s1 for s0, s1 in self.shapes)

    def may_pack(self, height: int) -> bool:
        """Packing gains only where a head's rows leave an item part empty."""
        return self.heads > self.kv_heads and any(s0 % height for s0, _ in self.shapes)

    @property
    def has_blind_rows(self) -> bool:
        is_past_window = self.window > 0 and self.s0 + self.diagonal >= self.s1 + self.window
        return self.is_masked and not self.lengths and (self.diagonal < 0 or is_past_window)

    def group_count(self, chip: Any) -> int:
        return min(self.groups or (chip.cube_cores if chip.direct_paths else FORKS_GROUPS), self.item_count)

    def seen(self, place: Any, s1: int) -> tuple[Any, Any]:
        """The first key that a row at this place of its head sees, and one past the last. It takes arrays too."""
        end = place + self.diagonal + 1 if self.is_masked else np.full_like(place, s1)
        return np.maximum(end - self.window, 0) * (self.window > 0), np.minimum(end, s1)

    def blocks(self, s0: int, s1: int) -> list[Block]:
        """Of each stack of such a sequence."""
        tops = np.arange(0, self.stack_rows(s0), self.cube_s0)
        rows = np.minimum(self.stack_rows(s0) - tops, self.cube_s0)
        ends = tops % s0 + rows
        first, _ = self.seen(np.where(ends > s0, 0, tops % s0), s1)  # packed rows may run on into the next head
        keys = self.seen(np.minimum(ends, s0) - 1, s1)[1] - first
        return list(map(Block._make, np.stack([rows, first, keys, -(-keys // self.tile_s1)], axis=1).tolist()))

    @property
    def most_tiles(self) -> int:
        return max(block.tiles for shape in self.shapes for block in self.blocks(*shape))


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
    keys: int  # in whole sub-tiles, as far as they exist


class Sight(NamedTuple):
    """What an item's rows see."""

    first_tile: int
    rows: int
    keys: int
    first_key: int
    place: int  # of its first row, in its head
    s1: int


@functools.lru_cache(maxsize=4)
def blocks_of(cfg: Layer) -> list[list[Block]]:
    """By sequence."""
    by_shape = {shape: cfg.blocks(*shape) for shape in cfg.shapes}
    return [by_shape[shape] for shape in cfg.sequences]


@functools.lru_cache(maxsize=2)
def work_lists(cfg: Layer, groups: int) -> list[list[Item]]:
    """Each head's items go, last block first, to whichever group has the least so far. Long sequences go first."""
    lists: list[list[Item]] = [[] for _ in range(groups)]
    loads = [(0, group) for group in range(groups)]
    for batch, blocks in sorted(enumerate(blocks_of(cfg)), key=lambda each: -len(each[1])):
        costs = [(number, block.tiles + ITEM_OVERHEAD) for number, block in enumerate(blocks)][::-1]
        for head in range(cfg.stacks):
            for block, cost in costs:
                load, group = loads[0]
                lists[group].append(Item(batch, head, block))
                heapq.heapreplace(loads, (load + cost, group))
    return lists


class Heads(Kernel[Layer]):
    """The problem and its items, on any chip."""

    def declare(self) -> None:
        cfg = self.cfg
        self.half = bf16 if cfg.dtype == "bf16" else fp16
        self.group_count, self.sequences, self.stack_blocks = cfg.group_count(self.chip), cfg.sequences, blocks_of(cfg)
        self.blocks = range(self.group_count)
        # The rows and the keys of all earlier sequences, in one head.
        self.rows_before, self.keys_before = ([0, *accumulate(each)] for each in zip(*self.sequences, strict=True))
        self.assert_problem()

        scores = cached = read = 0
        for (s0, s1), count in cfg.shapes.items():
            first, end = cfg.seen(np.arange(s0), s1)
            scores += count * int((end - first).sum())
            # The last S0 keys that the rows see are this step's own. Those before them come from the cache.
            read, cached = read + count * int(end[-1] - first[0]), cached + count * max(int(end[-1] - first[0]) - s0, 0)
        self.flops, from_hbm = 2.0 * cfg.heads * scores * (cfg.head_size + cfg.v_size), cached / max(read, 1)

        queries, keys = cfg.heads * self.rows_before[-1], cfg.kv_heads * self.keys_before[-1]
        self.q = self.input("q", queries, cfg.head_size, self.half, deviation=1.5)
        self.k = self.input("k", keys, cfg.head_size, self.half, deviation=1.5, from_hbm=from_hbm)
        self.v = self.input("v", keys, cfg.v_size, self.half, deviation=1.5, from_hbm=from_hbm)
        self.o = self.output("o", queries, cfg.v_size, fp32)

    def assert_problem(self) -> None:
        cfg, require = self.cfg, self.require
        require(cfg.heads % cfg.kv_heads == 0, f"KV_HEADS = {cfg.kv_heads} must divide HEADS = {cfg.heads}.", "heads")
        mask = "the mask at the bottom right" if cfg.diagonal else f"WINDOW = {cfg.window}"
        message = f"With {mask}, S0 = {cfg.s0} past S1 = {cfg.s1} leaves rows that see no key."
        require(not cfg.has_blind_rows, message, "rows-without-keys")
        for label, size in (("HEAD_SIZE", cfg.head_size), ("V_HEAD_SIZE", cfg.v_size)):
            require(size in range(64, 257, 16), f"{label} = {size} must be a multiple of 16 from 64 to 256.", "head")

    def items(self, block: int) -> Sequence[Item]:
        return work_lists(self.cfg, self.group_count)[block]

    def size(self, item: Item) -> tuple[int, int]:
        rows, _, keys, tiles = self.stack_blocks[item.batch][item.block]
        return -(-keys // self.cfg.cube_s1) * rows, tiles * rows

    def tops(self, item: Item) -> tuple[int, int]:
        """Its first row of Q and of O, and the row of K and of V at which its key head starts."""
        cfg, (batch, head, block), (s0, s1) = self.cfg, item, self.sequences[item.batch]
        top = cfg.heads * self.rows_before[batch] + head * cfg.stack_rows(s0) + block * cfg.cube_s0
        return top, cfg.kv_heads * self.keys_before[batch] + head * cfg.kv_heads // cfg.stacks * s1

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        cfg, parts, top = self.cfg, [], rows.start
        while top < rows.stop:  # a head at a time
            batch = bisect_right(self.rows_before, top // cfg.heads) - 1
            s0, s1 = self.sequences[batch]
            head, place = divmod(top - cfg.heads * self.rows_before[batch], s0)
            first, end = cfg.seen(np.arange(place, min(s0, place + rows.stop - top)), s1)
            key_top = cfg.kv_heads * self.keys_before[batch] + head // (cfg.heads // cfg.kv_heads) * s1
            k, v = (inputs[name][key_top : key_top + s1] for name in "kv")
            parts.append(attention(inputs["q"][top : top + len(end)], k, v, end - 1, first))
            top += len(end)
        return np.concatenate(parts)


class MultiHead(Heads):
    """The fork, whose cores hand their tiles over through global memory."""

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
            self.multiply(c, scores, q, k, init=True, final=True)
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
        width = int(min(cfg.tile_s1, sight.s1 - start)) if cfg.is_ragged else cfg.tile_s1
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
        if not self.in_registers:
            c.barrier("V")

    def keys_of(self, t: int, j: int, item: Work | Sight) -> int:
        """Those of a sub-tile that exist. None, if the mask hides them all from the item."""
        cfg = self.cfg
        left = item.keys - t * cfg.tile_s1 - j * cfg.cube_s1
        if (cfg.is_masked or cfg.is_ragged) and left <= 0:
            return 0
        return int(min(cfg.cube_s1, left)) if cfg.is_ragged else cfg.cube_s1

    def rows_from(self, top: int, most: int, item: Work | Sight) -> int:
        """Those of a slice that exist."""
        if not self.cfg.is_ragged or item.rows == self.cfg.cube_s0:
            return most
        return int(max(0, min(most, item.rows - top)))

    def multiply(self, c: Core, result: Matrix, a: Matrix, b: Matrix, init: bool, final: bool) -> None:
        """In segments that fit half of L0A and of L0B."""
        depth = L0_HALF // 2 // max(self.cfg.cube_s0, -(-b.cols // 16) * 16) // 16 * 16
        self.l0.in_segments(c, result, a, b, depth, init, final)

    def apply_mask(self, c: Core, x: Matrix, place: int, start: int, s0: int) -> None:
        """x has the scores of the rows from `place` on, for the keys from `start` on."""
        cfg, done = self.cfg, 0
        while cfg.is_masked and done < x.rows:
            row = (place + done) % s0 if cfg.pack_heads else place
            rows = int(min(x.rows - done, s0 - row)) if cfg.pack_heads else x.rows  # up to the end of its head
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
