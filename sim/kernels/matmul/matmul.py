"""ATB's fused matmul, reconstructed from its tiling struct and its published relatives.

Each core group runs one block, which takes its tasks in turn. A task is one output tile over one slice of K:

    Multiply (cube, step by step along K) ─► Store (cube) ─► workspace ring ─► Epilogue (vectors)

With no epilogue, Store writes the output. With split K it writes partial results, and later blocks Reduce them.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.kernels.matmul.constants import MDL, Matmul
from sim.kernels.matmul.plan import Feed, MatmulPlan, Span, Use, k_steps, parts, pieces
from sim.lang import (
    Core,
    Event,
    Events,
    Fed,
    Flag,
    Kernel,
    Matrix,
    Multiplier,
    fixpipe_scale,
    fp16,
    fp32,
    stage,
)
from sim.program.instructions import FLAG_LIMIT, padded

FLAG_PAIRS = 5  # there are 11 ids, so the slots of a longer ring share pairs
# GELU(c) = c / (1 + exp(GELU_SLOPE × (c + GELU_CUBIC × c³))), with the vendor's fp16 constants.
GELU_CUBIC, GELU_SLOPE = 0.044708251953125, -1.595703125


class FusedMatmul(Kernel[Matmul]):
    def declare(self) -> None:
        cfg, plan = self.cfg, MatmulPlan(self.cfg, self.chip)
        self.plan, self.groups, (m, n, k) = plan, plan.groups, (plan.m, plan.n, plan.k)
        self.blocks, self.second_phase = plan.launch(), plan.cores if plan.reduces else None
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
        if self.plan.reduces:
            self.partials = self.workspace("partials", cfg.split_k * m, n, fp32)
        self.declare_cube()
        if self.plan.reduces or self.plan.hands_over:
            self.declare_vector()
        if self.plan.hands_over:
            self.declare_ring()

    def declare_cube(self) -> None:
        cfg, halves = self.cfg, 1 + self.cfg.l0_ping_pong
        self.a_slots = self.buffers(
            self.plan.a.slots, "L1", "A", padded(cfg.tile_m), padded(self.plan.a.panel), fp16, "NZ"
        )
        self.b_slots = self.buffers(
            self.plan.b.slots, "L1", "B", padded(self.plan.b.panel), padded(cfg.tile_n), fp16, "ZN"
        )
        left = self.buffers(halves, "L0A", "left operand", padded(cfg.base_m), padded(cfg.base_k), fp16)
        right = self.buffers(halves, "L0B", "right operand", padded(cfg.base_k), padded(cfg.base_n), fp16)
        self.accumulator = self.buffer("L0C", "accumulator", cfg.tile_m, cfg.tile_n, fp32, "NZ")
        self.l0 = Multiplier(left, right)
        self.accumulator_free = [] if self.unit_flag else [Event("FIX", "M")]

    def declare_vector(self) -> None:
        cfg = self.cfg
        self.ub = {
            name: self.buffers(slots, "UB", name, count * self.plan.pass_rows, cfg.tile_n, dtype, pad_rows=True)
            for name, dtype, count, slots in self.plan.ub
            if count
        }
        if cfg.scales_columns:
            self.ub["scales"] = self.buffers(2, "UB", "scales", 1, cfg.tile_n)
        self.input_free, self.output_free = Events("V", "MTE2", (0, 1)), Events("MTE3", "V", (0, 1))

    def declare_ring(self) -> None:
        cfg, pairs = self.cfg, range(FLAG_PAIRS)
        count = cfg.workspace_buffers if cfg.workspace_reuse else self.plan.most_tasks
        slots = self.buffers(count, "global", "workspace", cfg.tile_m, cfg.tile_n, cfg.epilogue_dtype)
        self.stored = [Flag(2 * pair, "tile stored", "FIX", cause="data from Store") for pair in pairs]
        self.consumed = [Flag(2 * pair + 1, "workspace slot consumed", "MTE3", cause="FIFO credit") for pair in pairs]
        # Where no slot is used twice, credits only keep the counter of stored tiles from overflowing.
        credits = {} if cfg.workspace_reuse else {"depth": FLAG_LIMIT, "period": FLAG_LIMIT}
        self.tiles = self.ring("workspace", slots, ("Store", "Epilogue"), self.stored[0], self.consumed[0], **credits)

    # The loops

    def cube(self, c: Core) -> None:
        if c.block >= self.plan.cores or not (tasks := self.plan.tasks[c.block]):
            return
        self.open_cube(c)
        for t, (task, of_a, of_b) in enumerate(
            zip(tasks, self.plan.uses(0, tasks), self.plan.uses(1, tasks), strict=True)
        ):
            (top, rows), (left, cols), (k_start, length) = task.rows, task.cols, task.k
            steps = k_steps(length, task.first_k, self.plan.step)
            last = len(steps) - 1
            for s, (k, _) in enumerate(steps):
                self.multiply(c, t, s, top, left, k_start, k, of_a[s], of_b[s], s == last)
            self.store(c, t, last, task.k_slice * self.plan.m + top, left, rows, cols)
        self.close_cube(c, len(tasks))

    def vector(self, c: Core) -> None:
        if self.plan.hands_over and (tasks := self.plan.tasks[c.block]):
            self.open_vector(c)
            for t, task in enumerate(tasks):
                upper = pieces(task.rows.size, 2)
                height = task.rows.size - upper if c.half else upper
                # A core with no rows, as the second one of a tile of one row, still answers the flags.
                passes = parts(height, self.plan.pass_rows, c.half * upper) or [Span(0, 0)]
                for i, rows in enumerate(passes):
                    self.epilogue(c, t, i, task.rows.start, rows, task.cols, i == len(passes) - 1)
            self.close_vector(c)
        elif c.block >= self.plan.cores and (
            bands := self.plan.bands[2 * (c.block - self.plan.cores) + c.half :: 2 * self.groups]
        ):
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
        a_panel = self.a_slots[a.slot].reshape(a.width, self.plan.a.panel)
        b_panel = self.b_slots[b.slot].reshape(self.plan.b.panel, b.width)
        a_ready, a_free = self.fill(c, self.plan.a, a, a_panel, self.x.part(a.width, a.loads, top, k_start + k))
        b_ready, b_free = self.fill(c, self.plan.b, b, b_panel.T, self.y.part(b.width, b.loads, left, k_start + k))
        if cfg.mode != MDL:
            # The two blocks are taken and given back together, so without a double buffer no load overlaps a move.
            a_ready, b_ready, a_free, b_free = a_ready + b_ready, [], [], a_free + b_free
        a_tile = a_panel.part(a.width, a.depth, left=k % self.plan.a.panel)
        b_tile = b_panel.part(b.depth, b.width, top=k % self.plan.b.panel)

        depths = parts(a.depth, cfg.base_k)
        blocks = list(itertools.product(depths, parts(a.width, cfg.base_m), parts(b.width, cfg.base_n)))
        for number, (depth, down, across) in enumerate(blocks):
            opens, closes = number == 0, number == len(blocks) - 1
            a_block = Fed(window(a_tile, down, depth), a_ready * opens, a_free * closes)
            b_block = Fed(window(b_tile, depth, across), b_ready * opens, b_free * closes)
            init, done = depth == depths[0] and s == 0, depth == depths[-1] and final
            after = self.accumulator_free if opens and s == 0 else []
            self.l0.multiply(c, self.result(down, across), a_block, b_block, init, done, after)

    @stage("Store")
    def store(self, c: Core, t: int, s: int, top: int, left: int, rows: int, cols: int) -> None:
        cfg, rows, cols = self.cfg, int(rows), int(cols)
        if not self.unit_flag:
            c.sync("M", "FIX")
        if self.plan.hands_over and self.tiles.needs_credit(t):
            c.wait(self.consumed[self.pair(t)])
        for down, across in itertools.product(parts(rows, cfg.base_m), parts(cols, cfg.base_n)):
            result, place = self.result(down, across), (down.size, across.size, top + down.start, left + across.start)
            if self.plan.reduces:
                c.store(self.partials.part(*place), result)
            elif self.plan.hands_over:
                slot = window(self.tiles[t].reshape(rows, cols), down, across)
                quant = "F322F16" if slot.dtype == fp16 else "NoQuant"
                c.store(slot, result, quant, relu=cfg.relu)
            else:
                scale = cfg.scale if cfg.output.scaled else None
                scales = self.scales.part(1, across.size, 0, left + across.start) if cfg.scales_columns else scale
                c.store(self.o.part(*place), result, cfg.quant_mode, scales, cfg.relu)
        c.set(*self.accumulator_free)
        if self.plan.hands_over:
            c.set(self.stored[self.pair(t)])

    @stage("Epilogue")
    def epilogue(self, c: Core, t: int, i: int, top: int, rows: Span, cols: Span, last: bool) -> None:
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
    def reduce(self, c: Core, t: int, i: int, rows: Span, cols: Span) -> None:
        slices = [window(self.partials[s * self.plan.m :], rows, cols) for s in range(self.cfg.split_k)]
        self.finish(c, c.turn(self.ub["input"]), slices, rows.start, cols.start)

    # Their parts

    def fill(self, c: Core, feed: Feed, use: Use, panel: Matrix, source: Matrix) -> tuple[list[Event], list[Event]]:
        """Load a panel if one is due. Returns what the step has to wait for, and what it has to set."""
        free, ready = (Event(*pipes, int(use.event)) for pipes in (("MTE1", "MTE2"), ("MTE2", "MTE1")))
        if use.claims:
            c.wait(free)
        if use.loads:
            for rows in parts(use.width, use.width if self.cfg.mode == MDL else feed.base):
                there, here = (window(each, rows, Span(0, use.loads)) for each in (source, panel))
                c.load(*((here, there) if feed.name == "A" else (here.T, there.T)))
            c.set(ready)
        return [ready] * bool(use.loads), [free] * use.frees

    def result(self, down: Span, across: Span) -> Matrix:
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
        ub = {name: slots[turn].part(1 if name == "scales" else rows, cols) for name, slots in self.ub.items()}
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

        def step(operation: Callable[..., None], dst: Matrix, *sources: Any) -> None:
            operation(dst, *sources)
            if dst is not out:
                c.settle(dst)

        for other in inputs[1:]:
            step(c.add, out if ends_early and not cfg.relu and other is inputs[-1] else x, x, other)
        if cfg.relu and self.plan.reduces:
            step(c.max, out if ends_early else x, x, 0)
        if "rounded" in ub:
            step(c.cast, ub["rounded"], x)
            x = ub["rounded"]
        if cfg.epilogue == "gelu":
            for operation, *sources in gelu_divisor(c, x, ub["scratch"]):
                step(operation, ub["scratch"], *sources)
            step(c.div, x if casts or scales else out, x, ub["scratch"])
        elif cfg.epilogue == "add":
            if "scratch" in ub:
                step(c.cast, ub["scratch"], ub["v"])
            step(c.add, x if casts or scales else out, x, ub.get("scratch", ub["v"]))
        if cfg.scales_columns:
            step(c.mul, x if casts else out, x, ub["scales"])
        elif scales:
            step(c.muls, x if casts else out, x, float(fixpipe_scale(cfg.scale)))
        if casts:
            c.cast(out, x, cfg.output.quant)

    # A block's opening and exit

    def cube_events(self) -> list[Event]:
        ids = (*self.plan.a.events, *self.plan.b.events)
        return [*(Event("MTE1", "MTE2", id) for id in ids), *self.l0.free, *self.accumulator_free]

    @stage()
    def open_cube(self, c: Core) -> None:
        c.set(*self.cube_events())

    @stage()
    def close_cube(self, c: Core, tasks: int) -> None:
        c.wait(*self.cube_events())
        if self.plan.hands_over:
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


def window(matrix: Matrix, rows: Span, cols: Span) -> Matrix:
    return matrix.part(rows.size, cols.size, rows.start, cols.start)


def gelu_divisor(c: Core, x: Matrix, so_far: Matrix) -> list[Any]:
    """Each operation and its sources. All write `so_far`."""
    return [
        (c.mul, x, x),
        (c.mul, so_far, x),
        (c.muls, so_far, GELU_CUBIC),
        (c.add, so_far, x),
        (c.muls, so_far, GELU_SLOPE),
        (c.exp, so_far),
        (c.adds, so_far, 1),
    ]


def finished(cfg: Matmul, product: NDArray[Any], v: Any, scales: Any) -> NDArray[Any]:
    """The output that a product makes, saturated but not rounded."""
    x = np.maximum(product, 0) if cfg.relu else product
    if cfg.epilogue == "add":
        x = x + v
    elif cfg.epilogue == "gelu":
        with np.errstate(over="ignore"):
            x = x / (1 + np.exp(GELU_SLOPE * (x + GELU_CUBIC * x**3)))
    return np.asarray(np.clip(x * scales, *cfg.output.limits))
