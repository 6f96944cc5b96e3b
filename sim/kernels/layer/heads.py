"""Flash attention for every head of a layer in one launch.

Each core group stays for the whole launch and works through its list of items. An item is CUBE_S0 rows of one head,
with the keys that they see.
"""

import functools
import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import Constants, InputError, Kernel, attention, bf16, constant, fp16, fp32

MAX_ROWS, MAX_ITEMS, MAX_SUB_TILES = 2**20, 2**21, 2**29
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
        0, "WINDOW", "What if: a row sees only its last so many keys. It implies the mask. 0: none.", "Problem",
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
        sub_tiles, reach = 0, self.window + self.cube_s0 if self.window else MAX_ROWS
        for (s0, s1), count in self.shapes.items():
            sub_tiles += count * self.items_of(s0) * -(-min(s1, reach) // self.cube_s1)
        for count, limit, what in ((self.item_count, MAX_ITEMS, "items"), (sub_tiles, MAX_SUB_TILES, "sub-tiles")):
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
        first, _ = self.seen(tops % s0 * (ends <= s0), s1)  # packed rows may run on into the next head
        keys = self.seen(np.minimum(ends, s0) - 1, s1)[1] - first
        return list(map(Block._make, np.stack([rows, first, keys, -(-keys // self.tile_s1)], axis=1).tolist()))

    @property
    def most_tiles(self) -> int:
        return max(block.tiles for shape in self.shapes for block in self.blocks(*shape))


class Item(NamedTuple):
    batch: int
    head: int  # with packed heads, the key head
    block: int


@functools.lru_cache(maxsize=4)
def blocks_of(cfg: Layer) -> list[list[Block]]:
    """By sequence."""
    by_shape = {shape: cfg.blocks(*shape) for shape in cfg.shapes}
    return [by_shape[shape] for shape in cfg.sequences]


@functools.lru_cache(maxsize=2)
def work_lists(cfg: Layer, groups: int, sorted_rounds: int = 0) -> list[list[Item]]:
    """Each head's items go, last block first, to whichever group has the least so far. Long sequences go first.

    With `sorted_rounds`, the items of so many rounds at a time go longest first, so that the groups end together.
    """
    by_batch, items = blocks_of(cfg), list[Item]()
    for batch, blocks in sorted(enumerate(by_batch), key=lambda each: -len(each[1])):
        items += map(Item._make, product([batch], range(cfg.stacks), reversed(range(len(blocks)))))
    for end in range(len(items), 0, -sorted_rounds * groups) if sorted_rounds else ():
        rounds = slice(max(end - sorted_rounds * groups, 0), end)
        items[rounds] = sorted(items[rounds], key=lambda item: -by_batch[item.batch][item.block].tiles)
    lists: list[list[Item]] = [[] for _ in range(groups)]
    loads = [(0, group) for group in range(groups)]
    for item in items:
        load, group = loads[0]
        lists[group].append(item)
        heapq.heapreplace(loads, (load + by_batch[item.batch][item.block].tiles + ITEM_OVERHEAD, group))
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
            span = int(end[-1] - first[0])
            read, cached = read + count * span, cached + count * max(span - s0, 0)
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

    def size(self, item: Item) -> tuple[int, ...]:
        rows, _, keys, tiles = self.stack_blocks[item.batch][item.block]
        sub_tiles = -(-keys // self.cfg.cube_s1)
        return sub_tiles * rows, tiles * rows, sub_tiles, rows  # K and V are loaded whole, however few the rows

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
