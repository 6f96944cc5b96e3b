"""ATB's fused matmul, reconstructed from its tiling struct and its published relatives.

Each core group runs one block, which takes its tasks in turn. A task is one output tile over one slice of K:

    Multiply (cube, step by step along K) ─► Store (cube) ─► workspace ring ─► Epilogue (vectors)

With no epilogue, Store writes the output. With split K it writes partial results, and later blocks Reduce them.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    ELEMENT_BYTES,
    Constants,
    Core,
    Event,
    Events,
    Flag,
    InputError,
    Kernel,
    Matrix,
    bf16,
    constant,
    fixpipe_scale,
    fp16,
    fp32,
    stage,
)

NORM, MDL, BASIC_BLOCK, IB_SHARE = MODES = ("norm", "mdl", "basic-block", "ib-share")
MAX_SIDE, STRIP, L0_HALF_ELEMENTS = 2**20, 16, 16384
FLAG_PAIRS, FLAG_LIMIT = 5, 15  # there are 11 ids, so the slots of a longer ring share pairs; an id counts to 15
# GELU(c) = c / (1 + exp(GELU_SLOPE × (c + GELU_CUBIC × c³))), with the vendor's fp16 constants.
GELU_CUBIC, GELU_SLOPE = 0.044708251953125, -1.595703125


class OutputType(NamedTuple):
    dtype: str
    quant: str  # Fixpipe's mode
    limits: tuple[float, float] = (-math.inf, math.inf)  # at which it saturates

    @property
    def scaled(self) -> bool:
        return self.quant.startswith("Q")


OUTPUT_TYPES = {
    "fp16": OutputType(fp16, "F322F16"),
    "bf16": OutputType(bf16, "F322BF16"),
    "fp32": OutputType(fp32, "NoQuant"),
    "int8": OutputType("int8", "QF322B8_PRE", (-128, 127)),
    "uint8": OutputType("uint8", "QF322B8_PRE", (0, 255)),
    "fp8": OutputType("float8_e4m3fn", "QF322FP8_PRE", (-448, 448)),
    "scaled-fp16": OutputType(fp16, "QF322F16_PRE", (-65504, 65504)),
    "scaled-bf16": OutputType(bf16, "QF322BF16_PRE"),
    "scaled-fp32": OutputType(fp32, "QF322F32_PRE"),
}


def _optional(label: str, doc: str, group: str = "Variant", **limits: Any) -> Any:
    """A number whose default, 0, has a meaning of its own."""
    return constant(0, label, doc, group, minimum=0, **limits)


def _stride(tensor: str) -> Any:
    doc = f"Elements from one row of {tensor} to the next. 0: dense."
    return _optional(f"stride{tensor.upper()}0", doc, maximum=2 * MAX_SIDE, is_size=True)


def _offset(tensor: str) -> Any:
    return _optional(
        f"offset{tensor.upper()}", f"Elements before the first one of {tensor}.", maximum=2**30, is_size=True
    )


class Matmul(Constants):
    """o = epilogue(x yᵀ) for fp16 x (M × K) and y (N × K), and how it is tiled. A is x, and B is y."""

    m: int = constant(1024, "M", "Rows of x and of the output.", "Problem", maximum=MAX_SIDE)
    n: int = constant(1024, "N", "Rows of y, and columns of the output.", "Problem", maximum=MAX_SIDE)
    k: int = constant(1024, "K", "Columns of x and of y.", "Problem", maximum=MAX_SIDE)
    epilogue: str = constant(
        "none",
        "epilogue",
        "What the vector cores do to the product: add the matrix v, or apply GELU.",
        "Problem",
        choices=("none", "add", "gelu"),
    )
    out_dtype: str = constant(
        "fp16",
        "output type",
        "The 8-bit and scaled types apply the quant scale. fp8 and the scaled ones need arch 3510.",
        "Problem",
        choices=tuple(OUTPUT_TYPES),
    )

    mode: str = constant(
        MDL,
        "mode",
        "How L1 is filled. norm: a transfer for each base block. mdl: one for each panel. "
        "basic-block: as norm, with no tails. ib-share: as norm, and two tiles share an operand that stays in L1.",
        "Tiling",
        choices=MODES,
    )
    tile_m: int = constant(128, "mTile", "Rows of an output tile, and of A in L1.", "Tiling")
    tile_n: int = constant(256, "nTile", "Columns of an output tile, and rows of B in L1.", "Tiling")
    tile_k: int = constant(256, "kTile", "The part of K in one panel of L1.", "Tiling")
    split_k: int = constant(
        1, "splitKSlices", "Tasks into which K is cut. The vector cores then sum their results.", "Tiling", maximum=64
    )
    swizzle_dir: int = constant(
        0, "swizzleDir", "Tiles are dealt in bands of rows (0) or of columns (1).", "Tiling", minimum=0, maximum=1
    )
    swizzle_count: int = constant(3, "swizzleCnt", "Tiles across one band.", "Tiling")
    cores: int = _optional("cores", "Core groups to use. 0: all. The vendor launches 20 (inferred).", "Tiling")

    depth_a1: int = _optional(
        "depthA1", "Base blocks of A that L1 holds. 0: two panels in mdl, else no double buffer.", "Pipeline"
    )
    depth_b1: int = _optional(
        "depthB1", "Base blocks of B that L1 holds. 0: two panels in mdl, else no double buffer.", "Pipeline"
    )
    step_ka: int = _optional("stepKa", "mdl: base blocks along K in a panel of A. 0: kTile.", "Pipeline")
    step_kb: int = _optional("stepKb", "mdl: base blocks along K in a panel of B. 0: kTile.", "Pipeline")
    l0_ping_pong: bool = constant(True, "L0 ping-pong", "L0A and L0B each hold two base blocks.", "Pipeline")
    unit_flag: str = constant(
        "auto",
        "enUnitFlag",
        "Fixpipe overlaps the Mmads next to it. auto: on in norm and ib-share.",
        "Pipeline",
        choices=("auto", "on", "off"),
    )
    workspace_buffers: int = constant(
        2, "workspaceBufferNum", "Slots of each core's ring to the epilogue (inferred).", "Pipeline", maximum=32
    )

    process_m: int = _optional("processM", "Rows of a base block, which is one Mmad. 0: mTile.", is_size=True)
    process_n: int = _optional("processN", "Columns of a base block. 0: nTile.", is_size=True)
    process_k: int = _optional("processK", "The part of K in a base block. 0: what fills half of L0.", is_size=True)
    shuffle_k: int = _optional("shuffleKType", "Unless 0, core i starts at K tile i and wraps around (inferred).")
    workspace_reuse: bool = constant(
        True, "workspaceReuse", "Tiles reach the epilogue through a ring, not a full buffer (inferred).", "Variant"
    )
    p_tiles: int = constant(
        4, "pTiles", "Blocks of 16 rows in one pass of a vector core (inferred). 0: all that fit.", "Variant", minimum=0
    )
    ub_max_bits: int = constant(
        8 * 192 * 1024,
        "ubMaxBitSize",
        "Bits of UB that a vector core's passes may use (inferred). 0: all of it.",
        "Variant",
        minimum=0,
        maximum=2**31,
    )
    tiling_key: int = constant(
        300, "key", "Names the compiled variant, and changes no instruction.", "Variant", minimum=0, maximum=2**53
    )
    shared_operand: str = constant(
        "auto",
        "shared operand",
        "ib-share: the operand that stays in L1. auto: b if it fits, else a.",
        "Variant",
        choices=("auto", "a", "b"),
    )
    single_core_m: int = _optional(
        "singleCoreM", "Rows that a core takes at a time, in place of the swizzle. 0: one tile's.", maximum=MAX_SIDE
    )
    single_core_n: int = _optional(
        "singleCoreN", "Columns that a core takes at a time, in place of the swizzle. 0: one tile's.", maximum=MAX_SIDE
    )
    relu: bool = constant(False, "enableRelu", "Zero the negative products, before any epilogue.", "Variant")
    quant_scale: int = constant(16, "quant scale", "Multiplies the 8-bit and scaled outputs.", "Variant")
    quant_divisor: int = constant(1, "quant divisor", "Divides the quant scale, to make it a fraction.", "Variant")
    quant_per_column: bool = constant(
        False, "per-column scale", "Each column has its own scale, between half of the quant scale and all.", "Variant"
    )
    stride_x: int = _stride("x")
    stride_y: int = _stride("y")
    stride_v: int = _stride("v")
    stride_o: int = _stride("o")
    offset_x: int = _offset("x")
    offset_y: int = _offset("y")
    offset_v: int = _offset("v")
    offset_o: int = _offset("o")

    def __post_init__(self) -> None:
        if str(self.out_dtype).strip().lower().startswith("hif"):
            raise InputError("out_dtype hifloat8 is not simulated; fp8 writes e4m3")
        super().__post_init__()

    @property
    def base_m(self) -> int:
        return self.process_m or min(self.tile_m, L0_HALF_ELEMENTS // STRIP)

    @property
    def base_n(self) -> int:
        return self.process_n or min(self.tile_n, L0_HALF_ELEMENTS // STRIP)

    @property
    def base_k(self) -> int:
        fitting = L0_HALF_ELEMENTS // max(self.base_m, self.base_n) // STRIP * STRIP
        return self.process_k or min(max(fitting, STRIP), self.tile_k)

    @property
    def uses_unit_flag(self) -> bool:
        return self.mode in (NORM, IB_SHARE) if self.unit_flag == "auto" else self.unit_flag == "on"

    @property
    def output(self) -> OutputType:
        return OUTPUT_TYPES[self.out_dtype]

    @property
    def scale(self) -> float:
        return self.quant_scale / self.quant_divisor if self.output.scaled else 1.0

    @property
    def scales_columns(self) -> bool:
        return self.quant_per_column and self.output.scaled

    @property
    def quant_mode(self) -> str:
        return "V" * self.scales_columns + self.output.quant

    @property
    def epilogue_dtype(self) -> str:
        """The vendor's kernel is all fp16. Any other output is worked on in fp32."""
        return fp16 if self.out_dtype == "fp16" else fp32


class Part(NamedTuple):
    start: int
    size: int


def pieces(size: int, piece: int) -> int:
    return -(-size // piece)


def padded(size: int, granule: int = STRIP) -> int:
    return pieces(size, granule) * granule


def parts(size: int, piece: int, start: int = 0) -> list[Part]:
    return [Part(start + done, min(piece, size - done)) for done in range(0, size, piece)]


class Task(NamedTuple):
    rows: Part
    cols: Part
    k: Part
    k_slice: int
    first_k: int  # where in its slice the K shuffle starts it
    core: int

    @property
    def tile(self) -> tuple[Part, Part]:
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
    first_event: int = 0  # each slot has an id of its own


class Use(NamedTuple):
    """What one step along K does with one operand."""

    width: int
    depth: int
    slot: int
    loads: int  # so much of K comes into the slot first
    frees: bool


@functools.lru_cache(maxsize=64)
def k_steps(length: int, first: int, step: int) -> list[Part]:
    return parts(length - first, step, first) + parts(first, step)


@functools.lru_cache(maxsize=64)
def task_uses(feed: Feed, width: int, along: tuple[int, int, int], slot: int, kept: bool, stays: bool) -> list[Use]:
    """`along` is for `k_steps`. The operand was `kept` by the task before, and `stays` for the next."""
    uses, length = [], along[0]
    for k, depth in k_steps(*along):
        loads = 0 if kept or k % feed.panel else min(feed.panel, length - k)
        ends_panel = (k + depth) % feed.panel == 0 or k + depth == length
        uses.append(Use(width, depth, slot, loads, ends_panel and not stays))
        slot = (slot + ends_panel) % feed.slots
    return uses


class FusedMatmul(Kernel[Matmul]):
    def declare(self) -> None:
        """It takes any constants, so that a rejected configuration can still be drawn."""
        cfg = self.cfg
        m, n, k = cfg.m, cfg.n, cfg.k
        if cfg.mode == BASIC_BLOCK:
            m, n, k = padded(m, cfg.base_m), padded(n, cfg.base_n), padded(k, cfg.base_k * cfg.split_k)
        self.m, self.n, self.k, self.slice_k = m, n, k, k // cfg.split_k
        self.last_slice_k = k - (cfg.split_k - 1) * self.slice_k
        self.reduces = cfg.split_k > 1
        self.hands_over = cfg.epilogue != "none" and not self.reduces
        self.unit_flag, self.flops = cfg.uses_unit_flag, 2.0 * cfg.m * cfg.n * cfg.k
        self.tolerance = 1 if "int" in cfg.output.dtype else None

        spread = cfg.k**-0.25  # the product then has deviation 1, so that GELU is not just a ramp
        self.x = self.input("x", m, k, fp16, deviation=spread, pitch=max(cfg.stride_x, k), offset=cfg.offset_x)
        self.y = self.input("y", n, k, fp16, deviation=spread, pitch=max(cfg.stride_y, k), offset=cfg.offset_y)
        if cfg.epilogue == "add":
            self.v = self.input("v", m, n, fp16, pitch=max(cfg.stride_v, n), offset=cfg.offset_v)
        if cfg.scales_columns:
            self.scales = self.input("scales", 1, n, fp32)
        self.o = self.output("o", m, n, cfg.output.dtype, pitch=max(cfg.stride_o, n), offset=cfg.offset_o)
        if self.reduces:
            self.partials = self.workspace("partials", cfg.split_k * m, n, fp32)
        self.plan_feeds()
        self.plan_launch()
        self.declare_cube()
        if self.reduces or self.hands_over:
            self.declare_vector()
        if self.hands_over:
            self.declare_ring()

    def plan_feeds(self) -> None:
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
        self.a, self.b = a, b._replace(first_event=max(a.slots, 2))
        self.step, self.long_panel = sorted((a.panel, b.panel))

    def plan_launch(self) -> None:
        cfg = self.cfg
        self.groups = min(cfg.cores or self.groups, self.groups)
        # A share is the part of the output that a core takes at a time.
        self.share_m = cfg.single_core_m or cfg.tile_m * (1 + (self.shared == "B"))
        self.share_n = cfg.single_core_n or cfg.tile_n * (1 + (self.shared == "A"))
        shares = pieces(self.m, self.share_m) * pieces(self.n, self.share_n) * cfg.split_k
        tiles = pieces(min(self.share_m, self.m), cfg.tile_m) * pieces(min(self.share_n, self.n), cfg.tile_n)
        self.cores, self.most_tasks = min(self.groups, shares), pieces(shares, self.groups) * tiles
        self.blocks, self.second_phase = self.launch(), self.cores if self.reduces else None

    def declare_cube(self) -> None:
        cfg, halves = self.cfg, 1 + self.cfg.l0_ping_pong
        self.a_slots = self.buffers(self.a.slots, "L1", "A", padded(cfg.tile_m), padded(self.a.panel), fp16, "NZ")
        self.b_slots = self.buffers(self.b.slots, "L1", "B", padded(self.b.panel), padded(cfg.tile_n), fp16, "ZN")
        self.left = self.buffers(halves, "L0A", "left operand", padded(cfg.base_m), padded(cfg.base_k), fp16)
        self.right = self.buffers(halves, "L0B", "right operand", padded(cfg.base_k), padded(cfg.base_n), fp16)
        self.accumulator = self.buffer("L0C", "accumulator", cfg.tile_m, cfg.tile_n, fp32, "NZ")
        self.l0_free = Events("M", "MTE1", range(halves))
        self.accumulator_free = [] if self.unit_flag else [Event("FIX", "M")]

    def declare_vector(self) -> None:
        """As many rows in a pass as pTiles asks for and the budget allows, and at least one."""
        cfg, work = self.cfg, self.cfg.epilogue_dtype
        wanted = [  # name, type, matrices in a slot, slots
            ("input", fp32 if self.reduces else work, cfg.split_k, 2),
            ("v", fp16, cfg.epilogue == "add", 2),
            ("rounded", work, self.reduces and cfg.epilogue != "none" and work == fp16, 1),
            ("scratch", work, cfg.epilogue == "gelu" or (cfg.epilogue == "add" and work == fp32), 1),
            ("output", cfg.output.dtype, 1, 2),
        ]
        row_bytes = sum(cfg.tile_n * ELEMENT_BYTES[dtype] * count * slots for _, dtype, count, slots in wanted)
        budget = cfg.ub_max_bits // 8 if cfg.ub_max_bits else self.chip.ub_bytes
        fitting = (budget - 8 * cfg.tile_n * cfg.scales_columns) // row_bytes
        self.pass_rows = max(min(fitting, STRIP * cfg.p_tiles or fitting, pieces(cfg.tile_m, 2)), 1)
        self.ub = {
            name: self.buffers(slots, "UB", name, count * self.pass_rows, cfg.tile_n, dtype)
            for name, dtype, count, slots in wanted
            if count
        }
        if cfg.scales_columns:
            self.ub["scales"] = self.buffers(2, "UB", "scales", 1, cfg.tile_n)
        self.input_free, self.output_free = Events("V", "MTE2", (0, 1)), Events("MTE3", "V", (0, 1))

    def declare_ring(self) -> None:
        cfg, pairs = self.cfg, range(FLAG_PAIRS)
        count = cfg.workspace_buffers if cfg.workspace_reuse else self.most_tasks
        slots = self.buffers(count, "global", "workspace", cfg.tile_m, cfg.tile_n, cfg.epilogue_dtype)
        self.stored = [Flag(2 * pair, "tile stored", "FIX", cause="data from Store") for pair in pairs]
        self.consumed = [Flag(2 * pair + 1, "workspace slot consumed", "MTE3", cause="FIFO credit") for pair in pairs]
        # Where no slot is used twice, credits only keep the counter of stored tiles from overflowing.
        credits = {} if cfg.workspace_reuse else {"depth": FLAG_LIMIT, "period": FLAG_LIMIT}
        self.tiles = self.ring("workspace", slots, ("Store", "Epilogue"), self.stored[0], self.consumed[0], **credits)

    # Who does what

    def shares(self) -> Iterator[tuple[Part, Part]]:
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
            k = Part(k_slice * self.slice_k, self.last_slice_k if k_slice == cfg.split_k - 1 else self.slice_k)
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
    def bands(self) -> list[tuple[Part, Part]]:
        """With split K: the output, cut into what one pass takes. They are dealt to all the vector cores in turn."""
        tiles = (task for tasks in self.tasks for task in tasks if self.reduces and task.k_slice == 0)
        return [(rows, tile.cols) for tile in tiles for rows in parts(tile.rows.size, self.pass_rows, tile.rows.start)]

    def launch(self) -> Iterator[int]:
        """Lazy, so that a problem too large to deal can be declared and refused."""
        yield from range(self.cores + min(self.groups, pieces(len(self.bands), 2)))

    def uses(self, operand: int, tasks: list[Task]) -> Iterator[list[Use]]:
        """For each task. An operand that stays in L1 is not loaded again, and is read from the same slots."""
        feed, slot, kept = (self.a, self.b)[operand], 0, False
        for task, following in itertools.zip_longest(tasks, tasks[1:]):
            rows, length = task.tile[operand], task.k.size
            same = following is not None and (following.tile[operand], following.k) == (rows, task.k)
            stays = same and length <= feed.keeps_up_to
            yield task_uses(feed, rows.size, (length, task.first_k, self.step), slot, kept, stays)
            slot, kept = slot if stays else (slot + pieces(length, feed.panel)) % feed.slots, stays

    # The loops

    def cube(self, c: Core) -> None:
        if c.block >= self.cores or not (tasks := self.tasks[c.block]):
            return
        self.open_cube(c)
        for t, (task, of_a, of_b) in enumerate(zip(tasks, self.uses(0, tasks), self.uses(1, tasks), strict=True)):
            (top, rows), (left, cols), (k_start, length) = task.rows, task.cols, task.k
            steps = k_steps(length, task.first_k, self.step)
            last = len(steps) - 1
            for s, (k, _) in enumerate(steps):
                self.multiply(c, t, s, top, left, k_start, k, of_a[s], of_b[s], s == last)
            self.store(c, t, last, task.k_slice * self.m + top, left, rows, cols)
        self.close_cube(c, len(tasks))

    def vector(self, c: Core) -> None:
        if self.hands_over and (tasks := self.tasks[c.block]):
            self.open_vector(c)
            for t, task in enumerate(tasks):
                upper = pieces(task.rows.size, 2)
                height = task.rows.size - upper if c.half else upper
                # A core with no rows, as the second one of a tile of one row, still answers the flags.
                passes = parts(height, self.pass_rows, c.half * upper) or [Part(0, 0)]
                for i, rows in enumerate(passes):
                    self.epilogue(c, t, i, task.rows.start, rows, task.cols, i == len(passes) - 1)
            self.close_vector(c)
        elif c.block >= self.cores and (bands := self.bands[2 * (c.block - self.cores) + c.half :: 2 * self.groups]):
            self.open_vector(c)
            for t, (rows, cols) in enumerate(bands):
                self.reduce(c, t, 0, rows, cols)
            self.close_vector(c)

    # The stages

    @stage("Multiply")
    def multiply(
        self, c: Core, t: int, s: int, top: int, left: int, k_start: int, k: int, a: Use, b: Use, final: bool
    ) -> None:
        """One step along K, as long as the shorter of the two panels."""
        cfg = self.cfg
        a_panel = self.a_slots[a.slot].reshape(a.width, self.a.panel)
        b_panel = self.b_slots[b.slot].reshape(self.b.panel, b.width)
        a_ready, a_free = self.fill(c, self.a, a, a_panel, self.x.part(a.width, a.loads, top, k_start + k))
        b_ready, b_free = self.fill(c, self.b, b, b_panel.T, self.y.part(b.width, b.loads, left, k_start + k))
        if cfg.mode != MDL:
            # The two blocks are taken and given back together, so without a double buffer no load overlaps a move.
            a_ready, b_ready, a_free, b_free = a_ready + b_ready, [], [], a_free + b_free
        a_tile = a_panel.part(a.width, a.depth, left=k % self.a.panel)
        b_tile = b_panel.part(b.depth, b.width, top=k % self.b.panel)

        depths = parts(a.depth, cfg.base_k)
        blocks = list(itertools.product(depths, parts(a.width, cfg.base_m), parts(b.width, cfg.base_n)))
        for number, (depth, down, across) in enumerate(blocks):
            opens, closes, side = number == 0, number == len(blocks) - 1, c.turn(self.left)
            l0a, l0b = self.left[side].reshape(down.size, depth.size), self.right[side].reshape(depth.size, across.size)
            c.wait(*a_ready * opens, self.l0_free[side])
            c.extract(l0a, window(a_tile, down, depth))
            c.set(*a_free * closes)
            c.wait(*b_ready * opens)
            c.extract(l0b, window(b_tile, depth, across))
            c.set(*b_free * closes)
            c.sync("MTE1", "M", side)
            if opens and s == 0:
                c.wait(*self.accumulator_free)
            init, done = depth == depths[0] and s == 0, depth == depths[-1] and final
            c.mmad(self.result(down, across), l0a, l0b, init, done)
            c.set(self.l0_free[side])

    @stage("Store")
    def store(self, c: Core, t: int, s: int, top: int, left: int, rows: int, cols: int) -> None:
        cfg, rows, cols = self.cfg, int(rows), int(cols)
        if not self.unit_flag:
            c.sync("M", "FIX")
        if self.hands_over and self.tiles.needs_credit(t):
            c.wait(self.consumed[self.pair(t)])
        for down, across in itertools.product(parts(rows, cfg.base_m), parts(cols, cfg.base_n)):
            result, place = self.result(down, across), (down.size, across.size, top + down.start, left + across.start)
            if self.reduces:
                c.store(self.partials.part(*place), result)
            elif self.hands_over:
                slot = window(self.tiles[t].reshape(rows, cols), down, across)
                quant = "F322F16" if slot.dtype == fp16 else "NoQuant"
                c.store(slot, result, quant, relu=cfg.relu)
            else:
                scale = cfg.scale if cfg.output.scaled else None
                scales = self.scales.part(1, across.size, 0, left + across.start) if cfg.scales_columns else scale
                c.store(self.o.part(*place), result, cfg.quant_mode, scales, cfg.relu)
        c.set(*self.accumulator_free)
        if self.hands_over:
            c.set(self.stored[self.pair(t)])

    @stage("Epilogue")
    def epilogue(self, c: Core, t: int, i: int, top: int, rows: Part, cols: Part, last: bool) -> None:
        """One pass over some rows of the tile."""
        turn = c.turn(self.ub["input"])
        if i == 0:
            c.wait(self.stored[self.pair(t)])
        if rows.size:
            source = self.tiles[t].reshape(rows.size, cols.size).part(rows.size, cols.size, rows.start)
            self.finish(c, turn, [source], top + rows.start, cols.start)
        if last and self.tiles.gives_credit(t):
            c.set(self.consumed[self.pair(t)])

    @stage("Reduce")
    def reduce(self, c: Core, t: int, i: int, rows: Part, cols: Part) -> None:
        slices = [window(self.partials[s * self.m :], rows, cols) for s in range(self.cfg.split_k)]
        self.finish(c, c.turn(self.ub["input"]), slices, rows.start, cols.start)

    # Their parts

    def fill(self, c: Core, feed: Feed, use: Use, panel: Matrix, source: Matrix) -> tuple[list[Event], list[Event]]:
        """Load a panel if one is due. Returns what the step has to wait for, and what it has to set."""
        free, ready = (Event(*pipes, feed.first_event + use.slot) for pipes in (("MTE1", "MTE2"), ("MTE2", "MTE1")))
        if use.loads:
            c.wait(free)
            for rows in parts(use.width, use.width if self.cfg.mode == MDL else feed.base):
                there, here = (window(each, rows, Part(0, use.loads)) for each in (source, panel))
                c.load(*((here, there) if feed.name == "A" else (here.T, there.T)))
            c.set(ready)
        return [ready] * bool(use.loads), [free] * use.frees

    def result(self, down: Part, across: Part) -> Matrix:
        """A base block has the same address in an edge tile as in a whole one: the unit flag goes by address."""
        height = min(self.cfg.base_m, self.cfg.tile_m - down.start)
        corner = self.accumulator.moved(4 * (down.start * self.cfg.tile_n + across.start * height))
        return corner.reshape(down.size, across.size)

    def pair(self, t: int) -> int:
        """The flags of a task's slot in the workspace."""
        return t % self.cfg.workspace_buffers % FLAG_PAIRS if self.cfg.workspace_reuse else 0

    def finish(self, c: Core, turn: int, sources: list[Matrix], top: int, left: int) -> None:
        """From the sum of the sources to the output."""
        rows, cols = sources[0].rows, sources[0].cols
        ub = {name: slots[turn].reshape(1 if name == "scales" else rows, cols) for name, slots in self.ub.items()}
        inputs = [ub["input"].part(rows, cols, number * rows) for number in range(len(sources))]
        c.wait(self.input_free[turn])
        for target, source in zip(inputs, sources, strict=True):
            c.load(target, source)
        if "v" in ub:
            c.load(ub["v"], self.v.part(rows, cols, top, left))
        if "scales" in ub:
            c.load(ub["scales"], self.scales.part(1, cols, 0, left))
        c.sync("MTE2", "V", turn)
        c.wait(self.output_free[turn])
        self.compute(c, inputs, ub)
        c.set(self.input_free[turn])
        c.sync("V", "MTE3", turn)
        c.store(self.o.part(rows, cols, top, left), ub["output"])
        c.set(self.output_free[turn])

    def compute(self, c: Core, inputs: list[Matrix], ub: dict[str, Matrix]) -> None:
        cfg, x, out = self.cfg, inputs[0], ub["output"]
        casts, scales = ub.get("rounded", x).dtype != out.dtype, cfg.output.scaled
        # The last operation writes the output, unless a cast has to follow.
        ends_early = cfg.epilogue == "none" and not (casts or scales)
        for other in inputs[1:]:
            c.add(out if ends_early and not cfg.relu and other is inputs[-1] else x, x, other)
        if cfg.relu and self.reduces:
            c.max(out if ends_early else x, x, 0)
        if "rounded" in ub:
            c.cast(ub["rounded"], x)
            x = ub["rounded"]
        if cfg.epilogue == "gelu":
            gelu(c, x if casts or scales else out, x, ub["scratch"])
        elif cfg.epilogue == "add":
            if "scratch" in ub:
                c.cast(ub["scratch"], ub["v"])
            c.add(x if casts or scales else out, x, ub.get("scratch", ub["v"]))
        if cfg.scales_columns:
            c.mul(x if casts else out, x, ub["scales"])
        elif scales:
            c.muls(x if casts else out, x, float(fixpipe_scale(cfg.scale)))
        if casts:
            c.cast(out, x, cfg.output.quant)

    # A block's opening and exit

    def cube_events(self) -> list[Event]:
        ids = (feed.first_event + slot for feed in (self.a, self.b) for slot in range(feed.slots))
        return [*(Event("MTE1", "MTE2", id) for id in ids), *self.l0_free, *self.accumulator_free]

    @stage()
    def open_cube(self, c: Core) -> None:
        c.set(*self.cube_events())

    @stage()
    def close_cube(self, c: Core, tasks: int) -> None:
        c.wait(*self.cube_events())
        if self.hands_over:
            c.wait(*sorted(self.consumed[self.pair(t)] for t in range(self.tiles.credits_left(tasks))))
        c.barrier()

    @stage()
    def open_vector(self, c: Core) -> None:
        c.set(*self.input_free, *self.output_free)

    @stage()
    def close_vector(self, c: Core) -> None:
        c.wait(*self.input_free, *self.output_free)
        c.barrier()

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        v, scales = inputs["v"][rows] if "v" in inputs else 0, inputs.get("scales", fixpipe_scale(self.cfg.scale))
        return finished(self.cfg, inputs["x"][rows] @ inputs["y"].T, v, scales)


def window(matrix: Matrix, rows: Part, cols: Part) -> Matrix:
    return matrix.part(rows.size, cols.size, rows.start, cols.start)


def gelu(c: Core, dst: Matrix, x: Matrix, scratch: Matrix) -> None:
    c.mul(scratch, x, x)
    c.mul(scratch, scratch, x)
    c.muls(scratch, scratch, GELU_CUBIC)
    c.add(scratch, scratch, x)
    c.muls(scratch, scratch, GELU_SLOPE)
    c.exp(scratch, scratch)
    c.adds(scratch, scratch, 1)
    c.div(dst, x, scratch)


def finished(cfg: Matmul, product: NDArray[Any], v: Any, scales: Any) -> NDArray[Any]:
    """The output that a product makes, saturated but not rounded."""
    x = np.maximum(product, 0) if cfg.relu else product
    if cfg.epilogue == "add":
        x = x + v
    elif cfg.epilogue == "gelu":
        with np.errstate(over="ignore"):
            x = x / (1 + np.exp(GELU_SLOPE * (x + GELU_CUBIC * x**3)))
    return np.asarray(np.clip(x * scales, *cfg.output.limits))
