"""Who does what in the fused matmul, and how its operands pass through L1 and UB."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from sim.chips import Chip
from sim.kernels.matmul.constants import BASIC_BLOCK, IB_SHARE, MDL, Matmul
from sim.lang import (
    ELEMENT_BYTES,
    fp16,
    fp32,
)
from sim.program.instructions import ALIGNMENT, EVENT_IDS, STRIP, padded


class Span(NamedTuple):
    start: int
    size: int


def pieces(size: int, piece: int) -> int:
    return -(-size // piece)


@functools.lru_cache(maxsize=1024)
def parts(size: int, piece: int, start: int = 0) -> list[Span]:
    return [Span(start + done, min(piece, size - done)) for done in range(0, size, piece)]


class Task(NamedTuple):
    rows: Span
    cols: Span
    k: Span
    k_slice: int
    first_k: int  # where in its slice the K shuffle starts it
    core: int

    @property
    def tile(self) -> tuple[Span, Span]:
        """Equally, the rows that it takes of A and of B."""
        return self.rows, self.cols


class Feed(NamedTuple):
    """How one operand passes through L1: a ring of slots, each of which holds a tile's rows over `panel` of K."""

    name: str
    base: int
    panel: int
    slots: int
    blocks_a_slot: int
    keeps_up_to: int  # a K of this length stays in L1 for the next task
    slot_bytes: int
    events: range = range(0)  # an id for each slot, or fewer that the panels take in turn


class Use(NamedTuple):
    """What one step along K does with one operand."""

    width: int
    depth: int
    slot: int
    event: int
    claims: bool  # it takes the event, which a later step `frees`
    loads: int  # so much of K comes into the slot first
    frees: bool


@functools.lru_cache(maxsize=64)
def k_steps(length: int, first: int, step: int) -> list[Span]:
    return parts(length - first, step, first) + parts(first, step)


@functools.lru_cache(maxsize=64)
def task_uses(
    feed: Feed, width: int, along: tuple[int, int, int], slot: int, turn: int, kept: bool, stays: bool
) -> list[Use]:
    """`along` is for `k_steps`. The operand was `kept` by the task before, and `stays` for the next.

    With fewer events than slots, every panel takes the next in `turn`, loaded or not. A load is then at most so many
    panels ahead of the multiply, and its slot was last read before that.
    """
    uses, length, in_turn = [], along[0], len(feed.events) < feed.slots
    for k, depth in k_steps(*along):
        starts_panel, ends_panel = k % feed.panel == 0, (k + depth) % feed.panel == 0 or k + depth == length
        loads = min(feed.panel, length - k) if starts_panel and not kept else 0
        if in_turn:
            uses.append(Use(width, depth, slot, feed.events[turn], starts_panel, loads, ends_panel))
        else:
            uses.append(Use(width, depth, slot, feed.events[slot], bool(loads), loads, ends_panel and not stays))
        slot, turn = (slot + ends_panel) % feed.slots, (turn + ends_panel) % len(feed.events)
    return uses


class MatmulPlan:
    """It takes any constants, so that a rejected configuration can still be drawn."""

    def __init__(self, cfg: Matmul, chip: Chip) -> None:
        self.cfg, self.chip = cfg, chip
        m, n, k = cfg.m, cfg.n, cfg.k
        if cfg.mode == BASIC_BLOCK:
            m, n, k = padded(m, cfg.base_m), padded(n, cfg.base_n), padded(k, cfg.base_k * cfg.split_k)
        self.m, self.n, self.k, self.slice_k = m, n, k, k // cfg.split_k
        self.last_slice_k = k - (cfg.split_k - 1) * self.slice_k
        self.reduces = cfg.split_k > 1
        self.hands_over = cfg.epilogue != "none" and not self.reduces
        self._plan_feeds()
        self._plan_launch()
        self._plan_passes()

    def _plan_feeds(self) -> None:
        cfg = self.cfg

        def feed(name: str, width: int, base: int, step: int, depth: int) -> Feed:
            panel = (step * cfg.base_k or cfg.tile_k) if cfg.mode == MDL else cfg.base_k
            blocks = pieces(width, base) * pieces(panel, cfg.base_k)
            slots = max(depth // blocks, 1) if depth else 1 + (cfg.mode == MDL)
            keeps = panel if cfg.mode == MDL else panel * slots
            return Feed(name, base, panel, slots, blocks, keeps, 2 * padded(width) * padded(panel))

        def fit(*feeds: Feed) -> bool:
            return sum(each.slots * each.slot_bytes for each in feeds) <= self.chip.l1_bytes

        a = feed("A", cfg.tile_m, cfg.base_m, cfg.step_ka, cfg.depth_a1)
        b = feed("B", cfg.tile_n, cfg.base_n, cfg.step_kb, cfg.depth_b1)
        self.shared = ""
        if cfg.mode == IB_SHARE:
            slots = pieces(self.last_slice_k, cfg.base_k)
            all_a, all_b = (each._replace(slots=slots, keeps_up_to=self.last_slice_k) for each in (a, b))
            self.shared = cfg.shared_operand.upper().replace("AUTO", "A" if fit(all_a, b) > fit(a, all_b) else "B")
            a, b = (all_a, b) if self.shared == "A" else (a, all_b)
        of_a = min(a.slots, max(len(EVENT_IDS) - b.slots, len(EVENT_IDS) // 2))
        first_of_b = max(of_a, 2)
        self.a, self.b = a._replace(events=EVENT_IDS[:of_a]), b._replace(events=EVENT_IDS[first_of_b:][: b.slots])
        self.step, self.long_panel = sorted((a.panel, b.panel))

    def _plan_launch(self) -> None:
        cfg = self.cfg
        self.groups = min(cfg.cores or self.chip.cube_cores, self.chip.cube_cores)
        # A share is the part of the output that a core takes at a time.
        self.share_m = cfg.single_core_m or cfg.tile_m * (1 + (self.shared == "B"))
        self.share_n = cfg.single_core_n or cfg.tile_n * (1 + (self.shared == "A"))
        shares = pieces(self.m, self.share_m) * pieces(self.n, self.share_n) * cfg.split_k
        tiles = pieces(min(self.share_m, self.m), cfg.tile_m) * pieces(min(self.share_n, self.n), cfg.tile_n)
        self.cores, self.most_tasks = min(self.groups, shares), pieces(shares, self.groups) * tiles

    def _plan_passes(self) -> None:
        """As many rows in a pass as pTiles asks for and the budget allows, and at least one."""
        cfg, work = self.cfg, self.cfg.epilogue_dtype
        self.ub = [  # name, type, matrices in a slot, slots
            ("input", fp32 if self.reduces else work, cfg.split_k, 2),
            ("v", fp16, cfg.epilogue == "add", 2),
            ("rounded", work, self.reduces and cfg.epilogue != "none" and work == fp16, 1),
            ("scratch", work, cfg.epilogue == "gelu" or (cfg.epilogue == "add" and work == fp32), 1),
            ("output", cfg.output.dtype, 1, 2),
        ]
        row_bytes = sum(
            padded(cfg.tile_n * ELEMENT_BYTES[dtype], ALIGNMENT) * count * slots for _, dtype, count, slots in self.ub
        )
        budget = cfg.ub_max_bits // 8 if cfg.ub_max_bits else self.chip.ub_bytes
        fitting = (budget - 8 * cfg.tile_n * cfg.scales_columns) // row_bytes
        self.pass_rows = max(min(fitting, STRIP * cfg.p_tiles or fitting, pieces(cfg.tile_m, 2)), 1)

    def shares(self) -> Iterator[tuple[Span, Span]]:
        """The swizzle: band by band, across the band first, and odd bands backwards."""
        cfg, down, across = self.cfg, parts(self.m, self.share_m), parts(self.n, self.share_n)
        if cfg.single_core_m or cfg.single_core_n:
            yield from itertools.product(down, across)
            return
        banded, along = (across, down) if cfg.swizzle_dir else (down, across)
        for band, (first, count) in enumerate(parts(len(banded), cfg.swizzle_count)):
            for place in reversed(along) if band % 2 else along:
                for within in banded[first : first + count]:
                    yield (place, within) if cfg.swizzle_dir else (within, place)

    def deal(self) -> Iterator[Task]:
        cfg = self.cfg
        for number, (k_slice, (rows, cols)) in enumerate(itertools.product(range(cfg.split_k), self.shares())):
            core = number % self.groups
            k = Span(k_slice * self.slice_k, self.last_slice_k if k_slice == cfg.split_k - 1 else self.slice_k)
            first_k = core % pieces(k.size, self.long_panel) * self.long_panel if cfg.shuffle_k else 0
            tops, lefts = parts(rows.size, cfg.tile_m, rows.start), parts(cols.size, cfg.tile_n, cols.start)
            tiles = itertools.product(tops, lefts)
            # Within a share M runs fastest, so that B stays the same, unless A is the one to keep.
            for down, across in tiles if self.shared == "A" else sorted(tiles, key=lambda tile: tile[1]):
                yield Task(down, across, k, k_slice, first_k, core)

    @functools.cached_property
    def tasks(self) -> list[list[Task]]:
        """Of each core."""
        tasks: list[list[Task]] = [[] for _ in range(self.cores)]
        for task in self.deal():
            tasks[task.core].append(task)
        return tasks

    @functools.cached_property
    def bands(self) -> list[tuple[Span, Span]]:
        """With split K: the output, cut into what one pass takes. They are dealt to all the vector cores in turn."""
        tiles = (task for tasks in self.tasks for task in tasks if self.reduces and task.k_slice == 0)
        return [(rows, tile.cols) for tile in tiles for rows in parts(tile.rows.size, self.pass_rows, tile.rows.start)]

    def launch(self) -> Iterator[int]:
        """Lazy, so that a problem too large to deal can be declared and refused."""
        yield from range(self.cores + min(self.groups, pieces(len(self.bands), 2)))

    def uses(self, operand: int, tasks: list[Task]) -> Iterator[list[Use]]:
        """For each task. An operand that stays in L1 is not loaded again, and is read from the same slots."""
        feed, slot, turn, kept = (self.a, self.b)[operand], 0, 0, False
        for task, following in itertools.zip_longest(tasks, tasks[1:]):
            rows, length = task.tile[operand], task.k.size
            same = following is not None and (following.tile[operand], following.k) == (rows, task.k)
            stays = same and length <= feed.keeps_up_to
            yield task_uses(feed, rows.size, (length, task.first_k, self.step), slot, turn, kept, stays)
            panels = pieces(length, feed.panel)
            slot, turn = slot if stays else (slot + panels) % feed.slots, (turn + panels) % len(feed.events)
            kept = stays
