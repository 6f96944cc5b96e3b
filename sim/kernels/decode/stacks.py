"""One step of decoding as the host sees it: the problem, the paged cache, and each core group's list of work.

The query heads of one key head share a matmul. A *stack* is up to CUBE_S0 of their rows, and an *item* is a stack with
all of its keys, or with one split of them.
"""

import functools
import heapq
import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import Constants, InputError, Kernel, attention, bf16, constant, fp16, fp32

SUB_TILE = 128  # keys of one matmul
LATENT_V = 512  # columns
UB_TILE = 32 * 1024  # bytes
MAX_KEYS, MAX_ITEMS, MAX_PAGES, MAX_SPLITS = 2**20, 2**18, 2**22, 64
PAGE_SEED = 0
ITEM_KEYS = 64  # that would take as long as opening and closing an item
COMBINE_CYCLES, SPLIT_CYCLES = 2500, 150  # about what the second phase takes beside its loads: once, and for a split


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


class Decode(Constants):
    """Q and O are [sequence, head, S0, column]. K and V are [page, key, key head, column]."""

    batch: int = constant(1, "BATCH", "Sequences.", "Problem")
    heads: int = constant(8, "HEADS", "Query heads.", "Problem")
    kv_heads: int = constant(1, "KV_HEADS", "Key and value heads. Each serves HEADS / KV_HEADS query heads.", "Problem")
    s0: int = constant(
        1, "S0", "Query rows of a head: 1, or more with speculation. The last sees every key.", "Problem", maximum=64
    )
    s1: int = constant(4096, "S1", "Keys of a sequence, with those of this step.", "Problem", maximum=MAX_KEYS)
    lengths: tuple[int, ...] = constant(
        (),
        "LENGTHS",
        "Each sequence's keys, in place of BATCH and S1.",
        "Problem",
        maximum=MAX_KEYS,
        replaces=("batch", "s1"),
    )
    head_size: int = constant(128, "HEAD_SIZE", "Columns of Q and K: a multiple of 16, up to 640.", "Problem")
    v_head_size: int = constant(
        0, "V_HEAD_SIZE", "Columns of V and O. 0: HEAD_SIZE, up to 512.", "Problem", minimum=0, is_size=True
    )
    dtype: str = constant("fp16", "type", "Of Q, the cache and O.", "Problem", choices=("fp16", "bf16"))
    page_size: int = constant(128, "PAGE_SIZE", "Keys in a page of the cache.", "Problem")
    latent: bool = constant(False, "LATENT", "Latent attention, absorbed: V is the first columns of K.", "Problem")
    window: int = constant(
        0,
        "WINDOW",
        "A row sees only its last so many keys. 0: all.",
        "Problem",
        minimum=0,
        maximum=MAX_KEYS,
        is_size=True,
    )
    splits: int = constant(
        0, "SPLITS", "Parts into which each sequence's keys are cut. 0: chosen.", minimum=0, maximum=MAX_SPLITS
    )
    cube_s0: int = constant(0, "CUBE_S0", "The most query rows of one matmul. 0: chosen.", minimum=0, is_size=True)
    tile_s1: int = constant(0, "TILE_S1", "Keys of one softmax step (a tile). 0: chosen.", minimum=0, is_size=True)
    groups: int = constant(0, "GROUPS", "The most core groups to use. 0: all.", minimum=0, maximum=1024)
    qk_preload: int = constant(2, "QK_PRELOAD", "Tiles by which QK and P run ahead of PV.", "Pipeline", maximum=6)

    def __post_init__(self) -> None:
        super().__post_init__()
        stacks = self.kv_heads * ceil_div(self.shared_rows, self.stack_rows)
        items = stacks * len(self.key_counts) * max(self.splits, 1)
        step = min(self.page_size, SUB_TILE)
        loads = stacks * sum(ceil_div(keys - self.first_key(keys), step) for keys in self.key_counts)
        pages = sum(ceil_div(keys, self.page_size) for keys in self.key_counts)
        sizes = (items, MAX_ITEMS, "items"), (loads, MAX_PAGES, "loads of K"), (pages, MAX_PAGES, "pages")
        for count, limit, what in sizes:
            if count > limit:
                raise InputError(f"{count:,} {what} are past the size limit of {limit:,}")

    @property
    def key_counts(self) -> tuple[int, ...]:
        """Of each sequence."""
        return self.lengths or (self.s1,) * self.batch

    @property
    def v_size(self) -> int:
        return self.v_head_size or min(self.head_size, LATENT_V)

    @property
    def key_bytes(self) -> int:
        """Of one key of one head, in the cache."""
        return 2 * (self.head_size + self.v_size * (not self.latent))

    @property
    def cache_bytes(self) -> int:
        """Those that are read."""
        return sum(keys - self.first_key(keys) for keys in self.key_counts) * self.kv_heads * self.key_bytes

    @property
    def shared_rows(self) -> int:
        """The query rows of one key head."""
        return ceil_div(self.heads, self.kv_heads) * self.s0

    @property
    def stack_rows(self) -> int:
        """Even, so that both vector cores get as many. Past 64, UB would hold only short tiles."""
        stacks = ceil_div(self.shared_rows, self.cube_s0 or 64)
        return round_up(ceil_div(self.shared_rows, stacks), 2)

    @property
    def tile_keys(self) -> int:
        """As many as a buffer in UB holds the scores of."""
        fitting = UB_TILE // (2 * round_up(self.stack_rows, 32)) // SUB_TILE * SUB_TILE
        return self.tile_s1 or max(min(fitting, 512), SUB_TILE)

    def first_key(self, keys: int) -> int:
        """That any row sees, in a sequence of so many."""
        return max(keys - self.s0 + 1 - self.window, 0) if self.window else 0


# What the host works out before the launch


class Item(NamedTuple):
    sequence: int
    head: int  # the key head
    row: int  # the stack's first, among the rows of that head
    start: int  # its keys, in the sequence
    end: int
    split: int = -1  # its place in the workspace, unless it has all of the stack's keys


class Combine(NamedTuple):
    """An item of the second phase: some rows of a stack that was split."""

    sequence: int
    head: int
    row: int
    rows: int
    split: int  # the first
    splits: int


class Pace(NamedTuple):
    """A chip's speed on this problem, in keys of one item. It is rough, and only chooses among work lists."""

    groups: int
    dispatch: float  # from one group's start to the next one's
    phase: float  # that the second phase takes at least
    split: float  # that it takes for each split
    saturating: float  # so many groups at work take all that HBM delivers


@functools.lru_cache(maxsize=4)
def page_tables(cfg: Decode) -> list[list[int]]:
    """Each sequence's pages, which lie anywhere in the cache."""
    counts = [ceil_div(keys, cfg.page_size) for keys in cfg.key_counts]
    pages = np.random.default_rng(PAGE_SEED).permutation(sum(counts))
    return [table.tolist() for table in np.split(pages, np.cumsum(counts)[:-1])]


@functools.lru_cache(maxsize=4)
def work_lists(cfg: Decode, pace: Pace) -> tuple[list[list[Item]], list[list[Combine]]]:
    """The items of each block, in the first phase and in the second."""
    stacks = [
        Item(sequence, head, row, cfg.first_key(keys), keys)
        for sequence, keys in enumerate(cfg.key_counts)
        for head in range(cfg.kv_heads)
        for row in range(0, cfg.shared_rows, cfg.stack_rows)
    ]
    if cfg.splits:
        choices = [dealt(in_splits(stacks, cfg.splits), pace)]
    else:
        even = (in_splits(stacks, splits) for splits in range(2, min(pace.groups // len(stacks), MAX_SPLITS) + 1))
        choices = [dealt(stacks, pace), *(dealt(items, pace) for items in even), in_shares(stacks, pace)]
    plans = [(lists, combines(cfg, lists, pace)) for lists in choices]
    return min(plans, key=lambda plan: duration(plan[0], plan[1], pace))


def load_of(item: Item) -> int:
    return item.end - item.start + ITEM_KEYS


def in_splits(stacks: list[Item], splits: int) -> list[Item]:
    """Even ones, of whole sub-tiles. A short sequence gets fewer."""
    items, places = list[Item](), itertools.count()
    for stack in stacks:
        sub_tiles = ceil_div(stack.end - stack.start, SUB_TILE)
        count = min(splits, sub_tiles)
        cuts = [min(stack.start + n * sub_tiles // count * SUB_TILE, stack.end) for n in range(count + 1)]
        parts = (stack._replace(start=start, end=end, split=next(places)) for start, end in itertools.pairwise(cuts))
        items += parts if count > 1 else [stack]
    return items


def dealt(items: list[Item], pace: Pace) -> list[list[Item]]:
    """The longest first, each to the group that would be free first."""
    lists: list[list[Item]] = [[] for _ in range(pace.groups)]
    ends = [(group * pace.dispatch, group) for group in range(pace.groups)]
    for item in sorted(items, key=load_of, reverse=True):
        end, group = ends[0]
        lists[group].append(item)
        heapq.heapreplace(ends, (end + load_of(item), group))
    return [each for each in lists if each]


def in_shares(stacks: list[Item], pace: Pace) -> list[list[Item]]:
    """The stacks end to end, cut so that all groups finish together. So only a stack at a cut is split."""
    waiting, left, places = deque(stacks), sum(map(load_of, stacks)), itertools.count()
    # A further group must start early enough to take more keys off the others than its split costs.
    groups = min(pace.groups, MAX_SPLITS, math.ceil(math.sqrt(2 * left / (pace.dispatch + pace.split))))
    lists: list[list[Item]] = []
    for later in reversed(range(groups)):
        share, items = left / (later + 1) + pace.dispatch * later / 2 if later else math.inf, list[Item]()
        while waiting and (not items or share > SUB_TILE / 2 + ITEM_KEYS):
            item = waiting.popleft()
            if load_of(item) > share + SUB_TILE / 2:
                cut = item.start + max(round((share - ITEM_KEYS) / SUB_TILE), 1) * SUB_TILE
                if cut < item.end:
                    item = item if item.split >= 0 else item._replace(split=next(places))
                    waiting.appendleft(item._replace(start=cut, split=next(places)))
                    item, left, share = item._replace(end=cut), left + ITEM_KEYS, 0
            items.append(item)
            left, share = left - load_of(item), share - load_of(item)
        lists += [items] if items else []
    return lists


def combines(cfg: Decode, lists: list[list[Item]], pace: Pace) -> list[list[Combine]]:
    """On few groups, since each takes time to start."""
    parts = sorted(item for items in lists for item in items if item.split >= 0)
    found = []
    for (sequence, head, row), group in itertools.groupby(parts, key=lambda item: item[:3]):
        places, rows = [item.split for item in group], min(cfg.stack_rows, cfg.shared_rows - row)
        found.append(Combine(sequence, head, row, rows, places[0], len(places)))
    work = sum(combining(each, pace) for each in found)
    groups = min(math.ceil(math.sqrt(work / max(pace.dispatch, 1))), pace.groups, len(found))
    return [found[group::groups] for group in range(groups)]


def combining(item: Combine, pace: Pace) -> float:
    return (item.splits + 2) * pace.split


def duration(lists: list[list[Item]], second: list[list[Combine]], pace: Pace) -> float:
    """While more groups work than HBM can feed, all of them slow down."""
    ends = sorted((group * pace.dispatch + sum(map(load_of, items)) for group, items in enumerate(lists)), reverse=True)
    stretches = enumerate(itertools.pairwise([*ends, 0]), 1)
    first = sum((end - before) * max(1, working / pace.saturating) for working, (end, before) in stretches)
    if not second:
        return first
    longest = max(sum(combining(item, pace) for item in items) for items in second)
    return first + pace.phase + len(second) * pace.dispatch + longest


class Stacks(Kernel[Decode]):
    """The problem and its items, on any chip."""

    def declare(self) -> None:
        cfg = self.cfg
        self.assert_limits()
        self.half, self.tables = bf16 if cfg.dtype == "bf16" else fp16, page_tables(cfg)
        first, second = work_lists(cfg, self.pace())
        self.lists: list[Sequence[Item | Combine]] = [*first, *second]
        self.blocks, self.second_phase = range(len(self.lists)), len(first) if second else None
        self.groups = min(cfg.groups or self.groups, self.groups)
        self.most_splits = max((item.splits for items in second for item in items), default=1)
        heights = (0, 32) if cfg.shared_rows > 32 else (0,)
        self.search_space = {"splits": (0, 1, 4), "cube_s0": heights, "tile_s1": (0, 256), "qk_preload": (2, 3)}
        self.declare_tensors(sum(item.splits for items in second for item in items))

    def assert_limits(self) -> None:
        cfg, require = self.cfg, self.require
        require(cfg.heads % cfg.kv_heads == 0, f"KV_HEADS = {cfg.kv_heads} must divide HEADS = {cfg.heads}.", "heads")
        message = f"A sequence's keys include this step's, so it has at least S0 = {cfg.s0}, not {min(cfg.key_counts)}."
        require(min(cfg.key_counts) >= cfg.s0, message, "rows-without-keys")
        for label, size, most in (("HEAD_SIZE", cfg.head_size, 640), ("V_HEAD_SIZE", cfg.v_size, 512)):
            require(size % 16 == 0 and size <= most, f"{label} = {size} must be a multiple of 16 up to {most}.", "head")
        message = f"With LATENT, V is part of K, so V_HEAD_SIZE = {cfg.v_size} cannot pass HEAD_SIZE = {cfg.head_size}."
        require(not cfg.latent or cfg.v_size <= cfg.head_size, message, "latent")
        require(cfg.cube_s0 in range(0, 129, 2), f"CUBE_S0 = {cfg.cube_s0} must be even, and 128 at most.", "rows")
        message = f"TILE_S1 = {cfg.tile_s1} must be a multiple of {SUB_TILE}, and 2048 at most."
        require(cfg.tile_s1 in range(0, 2049, SUB_TILE), message, "whole-sub-tiles")

    def pace(self) -> Pace:
        """A key takes as long as the slowest of its loads, its extracts and its mmads."""
        cfg, chip = self.cfg, self.chip
        rows, cols = round_up(cfg.stack_rows, 16), cfg.head_size + cfg.v_size
        is_strided = cfg.kv_heads > 1 or cfg.latent
        starting = chip.transfer_cycles / min(cfg.page_size, SUB_TILE) + chip.burst_cycles * is_strided
        cycles = max(
            2 * cols / chip.l1_load_rate + 2 * starting,
            2 * cols / chip.l0b_rate + 2 * rows * cols / SUB_TILE / chip.l0a_rate,
            rows * cols / chip.mmad_rate,
        )
        asked = cfg.key_bytes / ceil_div(cfg.shared_rows, cfg.stack_rows) / cycles * chip.mhz / 1000  # GB/s
        groups = min(cfg.groups or chip.cube_cores, chip.cube_cores)
        split = SPLIT_CYCLES + 2 * cfg.stack_rows * cfg.v_size / chip.ub_load_rate
        in_keys = chip.dispatch_cycles / cycles, COMBINE_CYCLES / cycles, split / cycles
        is_in_l2 = chip.starts_warm and not chip.starts_cold and cfg.cache_bytes <= chip.l2_bytes
        return Pace(groups, *in_keys, math.inf if is_in_l2 else chip.delivered_gb_s / asked)

    def declare_tensors(self, splits: int) -> None:
        cfg, half = self.cfg, self.half
        queries, keys = len(cfg.key_counts) * cfg.heads * cfg.s0, sum(map(len, self.tables)) * cfg.page_size
        self.q = self.input("q", queries, cfg.head_size, half, deviation=1.5)
        self.k = self.v = self.input("k", keys, cfg.kv_heads * cfg.head_size, half, deviation=1.5, from_hbm=True)
        if not cfg.latent:
            self.v = self.input("v", keys, cfg.kv_heads * cfg.v_size, half, deviation=1.5, from_hbm=True)
        self.o = self.output("o", queries, cfg.v_size, half)
        if splits:
            self.split_outputs = self.workspace("split_outputs", splits * cfg.stack_rows, cfg.v_size, fp32)
            self.split_maxima = self.workspace("split_maxima", splits, cfg.stack_rows, fp32)
            self.split_sums = self.workspace("split_sums", splits, cfg.stack_rows, fp32)
        seen = np.minimum(np.array(cfg.key_counts)[:, None] - np.arange(cfg.s0), cfg.window or MAX_KEYS)
        self.flops = 2.0 * cfg.heads * int(seen.sum()) * (cfg.head_size + cfg.v_size)

    def items(self, block: int) -> Sequence[Item | Combine]:
        return self.lists[block]

    def size(self, item: Item | Combine) -> tuple[int, int]:
        if isinstance(item, Combine):
            return item.splits, 0
        keys, rows = item.end - item.start, min(self.cfg.stack_rows, self.cfg.shared_rows - item.row)
        return ceil_div(keys, SUB_TILE) * rows, ceil_div(keys, self.cfg.tile_keys) * rows

    def first_row(self, item: Item | Combine) -> int:
        return (item.sequence * self.cfg.kv_heads + item.head) * self.cfg.shared_rows + item.row

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        cfg, parts = self.cfg, []
        for stack in range(rows.start // cfg.shared_rows, (rows.stop - 1) // cfg.shared_rows + 1):
            top, end = max(rows.start, stack * cfg.shared_rows), min(rows.stop, (stack + 1) * cfg.shared_rows)
            sequence, head = divmod(stack, cfg.kv_heads)
            k = self.gathered(inputs["k"], sequence, head)
            v = k[:, : cfg.v_size] if cfg.latent else self.gathered(inputs["v"], sequence, head)
            q, output = inputs["q"][top:end], np.empty((end - top, cfg.v_size))
            for first in range(min(cfg.s0, end - top)):
                stop = len(k) - cfg.s0 + 1 + (top + first) % cfg.s0
                seen = slice(max(stop - cfg.window, 0) if cfg.window else 0, stop)
                output[first :: cfg.s0] = attention(q[first :: cfg.s0], k[seen], v[seen])
            parts.append(output)
        return np.concatenate(parts)

    def gathered(self, cache: NDArray[Any], sequence: int, head: int) -> NDArray[Any]:
        """One head's keys or values in order, from the first that any row sees."""
        cfg, cols = self.cfg, cache.shape[1] // self.cfg.kv_heads
        size, keys = cfg.page_size, cfg.key_counts[sequence]
        skipped, first = divmod(cfg.first_key(keys), size)
        pages = (cache[page * size : (page + 1) * size] for page in self.tables[sequence][skipped:])
        whole = np.concatenate([page[:, head * cols : (head + 1) * cols].astype(np.float32) for page in pages])
        return whole[first : keys - skipped * size]
