"""Attention for one step of decoding, on a paged cache. The design is our own: no public source builds it.

The query heads of one key head share a matmul. A *stack* is up to CUBE_S0 of their rows, and an *item* is a stack with
all of its keys, or with one split of them. Each core group works through a list of items, a tile of keys at a time:

    QK (cube) ─► scores ─► P (vectors) ─► weights ─► PV (cube) ─► product ─► GU (vectors)

QK and P run ahead of PV and GU, and on into the next item, so the cache keeps streaming. A split stores its running
output, maximum and sum, and a second phase combines them. On A2/A3 tiles pass between the cores through global memory.
With direct paths they stay on the chip, and the vector work is fused.
"""

import functools
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    MASKED,
    Constants,
    Core,
    Event,
    Flag,
    FusedSoftmax,
    Guarded,
    InputError,
    Kernel,
    Matrix,
    Multiplier,
    Ring,
    Softmax,
    attention,
    bf16,
    constant,
    fp16,
    fp32,
    fused_update,
    online_softmax,
    stage,
)

SUB_TILE = 128  # keys of one matmul
LATENT_V = 512  # columns
L0_HALF, ACCUMULATOR, UB_TILE = 32 * 1024, 64 * 1024, 32 * 1024  # bytes
MAX_KEYS, MAX_ITEMS, MAX_PAGES, MAX_SPLITS = 2**20, 2**18, 2**22, 64
PAGE_SEED = 0
ITEM_KEYS = 64  # that would take as long as opening and closing an item
COMBINE_CYCLES, SPLIT_CYCLES = 2500, 250  # about what the second phase takes at least, and for each split that it reads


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
    cycle: float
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
        choices = [dealt(stacks, pace), in_shares(stacks, pace)]
    plans = [(lists, combines(cfg, lists, pace)) for lists in choices]
    return min(plans, key=lambda plan: duration(*plan, pace))


def load_of(item: Item) -> int:
    return item.end - item.start + ITEM_KEYS


def in_splits(stacks: list[Item], splits: int) -> list[Item]:
    """Even ones, of whole sub-tiles. A short sequence gets fewer."""
    items, places = [], itertools.count()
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
    groups = min(pace.groups, MAX_SPLITS, math.ceil(math.sqrt(2 * left / (pace.dispatch + SPLIT_CYCLES * pace.cycle))))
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
    work = sum(combining(each, pace) for each in found) * max(1, cfg.stack_rows * cfg.v_size / 8192)
    groups = min(math.ceil(math.sqrt(work / max(pace.dispatch, 1))), pace.groups, len(found))
    return [found[group::groups] for group in range(groups)]


def combining(item: Combine, pace: Pace) -> float:
    return (item.splits + 3) * SPLIT_CYCLES * pace.cycle


def duration(lists: list[list[Item]], second: list[list[Combine]], pace: Pace) -> float:
    """While more groups work than HBM can feed, all of them slow down."""
    ends = sorted((group * pace.dispatch + sum(map(load_of, items)) for group, items in enumerate(lists)), reverse=True)
    stretches = enumerate(itertools.pairwise([*ends, 0]), 1)
    first = sum((end - before) * max(1, working / pace.saturating) for working, (end, before) in stretches)
    if not second:
        return first
    longest = max(sum(combining(item, pace) for item in items) for items in second)
    return first + COMBINE_CYCLES * pace.cycle + len(second) * pace.dispatch + longest


# The kernel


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


class Decoding(Kernel[Decode]):
    def declare(self) -> None:
        cfg = self.cfg
        self.assert_limits()
        self.half, self.direct = bf16 if cfg.dtype == "bf16" else fp16, self.chip.direct_paths
        self.scale, self.lead = 1 / math.sqrt(cfg.head_size), cfg.qk_preload
        # PV and GU go through the columns of V a panel at a time.
        widest = min(ACCUMULATOR // (4 * round_up(cfg.stack_rows, 16)), L0_HALF // SUB_TILE) // 16 * 16
        self.panels = ceil_div(cfg.v_size, widest)
        self.panel_cols = round_up(ceil_div(cfg.v_size, self.panels), 16)
        message = f"QK_PRELOAD = {self.lead} lets more than the 15 products wait that a flag can count."
        self.require(self.direct or (self.lead + 1) * self.panels <= 15, message, "preload")

        first, second = work_lists(cfg, self.pace())
        self.lists: list[Sequence[Item | Combine]] = [*first, *second]
        self.blocks, self.second_phase = range(len(self.lists)), len(first) if second else None
        self.groups = min(cfg.groups or self.groups, self.groups)
        self.most_splits = max((item.splits for items in second for item in items), default=1)
        self.search_space = {"splits": (0, 1), "tile_s1": (0, 128, 256, 512, 1024), "qk_preload": (1, 2, 3)}
        self.declare_tensors(sum(item.splits for items in second for item in items))
        self.declare_vector_buffers()
        self.declare_rings()
        self.declare_cube_buffers()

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
        cycles = max(
            2 * cols / chip.l1_load_rate + 2 * chip.burst_cycles * (cfg.kv_heads > 1 or cfg.latent),
            2 * cols / chip.l0b_rate + 2 * rows * cols / SUB_TILE / chip.l0a_rate,
            rows * cols / chip.mmad_rate,
        )
        asked = cfg.key_bytes / ceil_div(cfg.shared_rows, cfg.stack_rows) / cycles * chip.mhz / 1000  # GB/s
        groups = min(cfg.groups or chip.cube_cores, chip.cube_cores)
        return Pace(groups, chip.dispatch_cycles / cycles, 1 / cycles, chip.hbm_gb_s / asked)

    def declare_tensors(self, splits: int) -> None:
        cfg, half = self.cfg, self.half
        queries, keys = len(cfg.key_counts) * cfg.heads * cfg.s0, sum(map(len, page_tables(cfg))) * cfg.page_size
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
            weights = self.p_tiles = self.buffers(in_flight, "L1", "P", m, t, self.half, "NZ")
            credits = Flag(3, "scores freed", "V", "FIX"), Flag(4, "product freed", "V", "FIX")
            self.inputs = Guarded(products, "MTE2", "V", (0, 1))  # only the second phase loads them
        else:
            scores = self.buffers(in_flight, "global", "qk_ring", m, t)
            products = self.buffers(in_flight * self.panels, "global", "pv_ring", m, cols)
            weights = self.buffers(in_flight, "global", "p_ring", m, t, self.half)
            credits = None, None
            self.p_tiles = self.buffers(2, "L1", "P", m, t, self.half, "NZ")
            self.inputs = Guarded(self.buffers(2, "UB", "input", m // 2, max(t, cols)), "MTE2", "V", (0, 1))
            end, scratch = self.inputs.region.end, self.library_scratch
            message = f"The buffers in UB end at byte {end:,}, and the library's scratch starts at {scratch.start:,}."
            self.require(end - 1 not in scratch, message, "ub-library-scratch")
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
        self.p_tiles = Guarded(self.p_tiles, "MTE2", "MTE1", (6, 7))
        left = self.buffers(2, "L0A", "left operand", 1, L0_HALF // 2, half)
        right = self.buffers(2, "L0B", "right operand", 1, L0_HALF // 2, half)
        self.l0 = Multiplier(left, right)
        accumulators = self.buffers(2, "L0C", "accumulator", m, max(SUB_TILE, self.panel_cols), fp32, "NZ")
        self.accumulators = Guarded(accumulators, "M", "FIX", (0, 1))
        self.cube_events = [*self.l0.free, *self.cached.free, *self.q_tiles.free, *self.accumulators.free]
        self.cube_events += [] if self.direct else self.p_tiles.free

    # The loops. `t` counts a group's tiles, through all of its items.

    def items(self, block: int) -> Sequence[Item | Combine]:
        return self.lists[block]

    def size(self, item: Item | Combine) -> tuple[int, int]:
        if isinstance(item, Combine):
            return item.splits, 0
        keys, rows = item.end - item.start, min(self.cfg.stack_rows, self.cfg.shared_rows - item.row)
        return ceil_div(keys, SUB_TILE) * rows, ceil_div(keys, self.cfg.tile_keys) * rows

    def first_row(self, item: Item | Combine) -> int:
        return (item.sequence * self.cfg.kv_heads + item.head) * self.cfg.shared_rows + item.row

    def steps(self, c: Core) -> Iterator[tuple[bool, int, Tile, Item, int]]:
        """Each tile twice, early for QK and P and late for PV and GU: with its number, its item and its first key."""
        cfg, t, in_flight = self.cfg, 0, deque[tuple[int, Tile, Item, int]]()
        most_rows, most_keys = cfg.stack_rows, cfg.tile_keys
        for number, item in enumerate(c.items()):
            row, rows = self.first_row(item), min(most_rows, cfg.shared_rows - item.row)
            newest = (cfg.lengths[item.sequence] if cfg.lengths else cfg.s1) - cfg.s0
            for start in range(item.start, item.end, most_keys):
                keys = min(most_keys, item.end - start)
                ends = int(start == item.start), int(start + keys == item.end)
                in_flight.append((t, Tile(number, row, rows, keys, newest - start, *ends, item.split), item, start))
                yield True, *in_flight[-1]
                if len(in_flight) > self.lead:
                    yield False, *in_flight.popleft()
                t += 1
        yield from ((False, *each) for each in in_flight)

    def is_combining(self, c: Core) -> bool:
        return self.second_phase is not None and c.block >= self.second_phase

    def cube(self, c: Core) -> None:
        if self.is_combining(c):
            for _ in c.items():
                pass
            return
        cfg, tables, tiles = self.cfg, page_tables(self.cfg), 0
        c.set(*self.cube_events)
        for is_early, t, tile, item, start in self.steps(c):
            sub_tiles, table = range(ceil_div(tile.keys, SUB_TILE)), tables[item.sequence]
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

    # The cube's stages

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
        self.multiply(c, scores, q, self.cached[slot].part(keys, q.cols).T, init=True)
        c.free(self.cached, slot)
        if is_last and tile.is_last:
            c.free(self.q_tiles, tile.item)
        if j == 0:
            c.reserve(self.qk_ring, t)
        self.send(c, self.qk_ring[t], j * SUB_TILE, scores, side)
        if is_last:
            c.set(self.qk_ring.ready)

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
        self.multiply(c, product, p.part(p.rows, keys, left=j * SUB_TILE), v, init=j == 0)
        c.free(self.cached, slot)
        if is_last:
            if panel == self.panels - 1 and not self.direct:
                c.free(self.p_tiles, t)
            c.reserve(self.pv_ring, u)
            self.send(c, self.pv_ring[u], 0, product, side)
            c.set(self.pv_ring.ready)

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

    def multiply(self, c: Core, result: Matrix, a: Matrix, b: Matrix, init: bool) -> None:
        """In segments that fit half of L0A and of L0B."""
        depth = L0_HALF // 2 // round_up(max(a.rows, b.cols), 16) // 16 * 16
        self.l0.in_segments(c, result, a, b, depth, init, True)

    def send(self, c: Core, slot: Matrix, left: int, result: Matrix, side: int) -> None:
        """From an accumulator to the vector cores."""
        c.hand_over(self.accumulators, side)
        if self.direct:
            c.move_split(slot.part(result.rows // 2, result.cols, left=left), result)
        else:
            c.store(slot.part(result.rows, result.cols, left=left), result)
        c.free(self.accumulators, side)

    # The vector cores' stages. Each takes half of a stack's rows.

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

    @stage("GU")
    def gu(self, c: Core, t: int, panel: int, tile: Tile) -> None:
        rows, u = int(ceil_div(tile.rows, 2)), t * self.panels + panel
        product, turn = self.receive(c, self.pv_ring, u, rows, self.width(panel))
        output = self.outputs[panel].part(rows, product.cols)
        if tile.is_first:
            c.muls(output, product, 1)  # a copy
        else:
            self.update(c, output, self.factors[t][:rows], output, product)
        self.let_go(c, self.pv_ring, u, turn)
        if tile.is_last and tile.split < 0:
            self.finish(c, output, self.running_sum[tile.item][:rows], panel, tile.row, tile.rows)
        elif tile.is_last:
            self.store_split(c, output, panel, tile)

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

    def update(self, c: Core, result: Matrix, factor: Matrix, scaled: Matrix, other: Matrix) -> None:
        """result = scaled × factor + other, which spoils `scaled`."""
        if self.direct and result is scaled:
            fused_update(c, result, factor, other)
            return
        c.rowmul(scaled, scaled, factor)
        self.drain(c)
        c.add(result, scaled, other)

    def finish(self, c: Core, output: Matrix, total: Matrix, panel: int, row: int, rows: int) -> None:
        """Divide by the sums, and store those rows of O that exist."""
        result, top = self.result.part(output.rows, output.cols), c.half * output.rows
        c.wait(self.result_free)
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
        if split == 0:
            c.rowmul(output, x, weight)
        else:
            self.update(c, output, weight, x, output)
        c.free(self.inputs, turn)

    @stage("Combine")
    def finish_combining(self, c: Core, number: int, panel: int, row: int, rows: int) -> None:
        output = self.outputs[panel].part(ceil_div(rows, 2), self.width(panel))
        self.finish(c, output, self.local_sum[: output.rows], panel, row, rows)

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
        pages = (cache[page * size : (page + 1) * size] for page in page_tables(cfg)[sequence][skipped:])
        whole = np.concatenate([page[:, head * cols : (head + 1) * cols].astype(np.float32) for page in pages])
        return whole[first : keys - skipped * size]
