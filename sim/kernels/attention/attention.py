"""LaunchTFA of pto-isa: one head of flash attention, on A2/A3 and on A5.

A block takes CUBE_S0 rows of Q through all their keys, a tile at a time, in four stages:

    QK (cube) ─► qk ring ─► P (vectors) ─► p ring ─► PV (cube) ─► pv ring ─► GU (vectors)

The cube cuts a tile into sub-tiles of CUBE_S1 keys. Each vector core takes half of the rows, in as many slices.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    MASKED,
    Constants,
    Core,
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
    constant,
    fp16,
    fp32,
    online_softmax,
    stage,
)

KIB = 1024
L0_HALF, L0C_HALF = 32 * KIB, 64 * KIB
MAX_ROWS, MAX_SQUARE = 2**20, 2**18
REVISIONS = ("2026-03", "2026-08")  # of pto-isa: defdb75f and 3186c381


class Attention(Constants):
    """One head of O = softmax(Q Kᵀ / sqrt(HEAD_SIZE)) V, and how LaunchTFA tiles it."""

    s0: int = constant(128, "S0", "Query rows.", "Problem", maximum=MAX_ROWS)
    head_size: int = constant(128, "HEAD_SIZE", "Columns of Q, K, V and O.", "Problem")
    s1: int = constant(1024, "S1", "Key and value rows.", "Problem", maximum=MAX_ROWS)
    cube_s0: int = constant(128, "CUBE_S0", "Query rows of one block. A block runs on one core group.", "Tiling")
    cube_s1: int = constant(128, "CUBE_S1", "Key rows of one matmul (a sub-tile).", "Tiling")
    tile_s1: int = constant(
        256, "TILE_S1", "Key rows of one softmax step (a tile), which fills one FIFO slot.", "Tiling"
    )
    qk_preload: int = constant(4, "QK_PRELOAD", "Tiles by which QK and softmax run ahead of PV.", "Pipeline")
    cv_fifo_size: int = constant(
        8, "CV_FIFO_SIZE", "Slots in each ring between the cube core and the vector cores.", "Pipeline"
    )
    cons_sync_period: int = constant(
        4, "CV_FIFO_CONS_SYNC_PERIOD", "Tiles that a consumer frees with one credit.", "Pipeline"
    )
    causal_mask: bool = constant(False, "CAUSAL_MASK", "Row i sees keys 0 to i only.", "Problem")
    intermediate_check: bool = constant(
        False, "INTERMEDIATE_CHECK", "Store each tile's rescale factors, for debugging.", "Variant"
    )
    fifo_mode: int = constant(
        0,
        "FIFO_MODE",
        "Arch 3510 only. 0: all through global memory. 1: all direct. 2: scores and PV direct.",
        "Variant",
        minimum=0,
    )
    fused_update: bool = constant(
        False, "Fma update", "What if: do O = O·exp_max + PV with one Fma, on archs that have it.", "Variant"
    )
    revision: str = constant(
        REVISIONS[0], "revision", "Upstream's source: March's or August's.", "Source", choices=REVISIONS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.s0 * self.s1 > MAX_SQUARE**2:
            raise InputError(f"s0 × s1 = {self.s0} × {self.s1} is past the size limit of {MAX_SQUARE}²")

    @property
    def blocks(self) -> int:
        return self.s0 // self.cube_s0

    @property
    def sub_tiles(self) -> int:
        """Matmuls in a tile, and equally the slices into which a vector core cuts its rows."""
        return self.tile_s1 // self.cube_s1

    @property
    def vector_rows(self) -> int:
        return self.cube_s0 // 2

    @property
    def slice_rows(self) -> int:
        return self.vector_rows // max(self.sub_tiles, 1)

    def tiles(self, block: int) -> int:
        return 1 + block * self.cube_s0 // self.tile_s1 if self.causal_mask else self.s1 // self.tile_s1

    @property
    def most_tiles(self) -> int:
        return self.tiles(self.blocks - 1)

    @property
    def flops(self) -> int:
        """Of the pairs of a query and a key that the mask leaves."""
        side = min(self.s0, self.s1) * self.causal_mask
        return 4 * self.head_size * (self.s0 * self.s1 - side * (2 * self.s1 - side - 1) // 2)


def segment_depth(m: int, k: int, n: int) -> int:
    """The part of a matmul's inner dimension that one mmad takes."""
    fitting = (depth for depth in (256, 128, 64) if max(m, n) * depth * 2 <= L0_HALF)
    return min(next(fitting, 32), k)


class LaunchTFA(Kernel[Attention]):
    search_space = {  # noqa: RUF012
        "cube_s0": (64, 128),
        "tile_s1": (128, 256, 512),
        "qk_preload": (1, 2, 3, 4, 6, 7),
        "cv_fifo_size": (4, 8),
        "cons_sync_period": (1, 2, 4),
    }

    def declare(self) -> None:
        cfg = self.cfg
        self.blocks = range(cfg.blocks)
        self.flops, self.a5, august = cfg.flops, self.chip.direct_paths, cfg.revision == "2026-08"
        self.new_a2, self.new_a5 = august and not self.a5, august and self.a5  # each has changes of its own
        self.direct = self.a5 and cfg.fifo_mode in (1, 2)  # scores and PV go from L0C to UB
        self.direct_p = self.a5 and cfg.fifo_mode == 1  # P goes from UB to L1
        self.unit_flag, self.point_to_point = not self.a5, self.a5
        self.has_barriers = not (self.a5 or self.chip.register_vectors)  # on V
        # From 25 blocks on, the rings belong to the core group, and on A2/A3 the group announces itself.
        self.shares_rings = cfg.blocks >= 25 and not cfg.intermediate_check

        self.q = self.input("q", cfg.s0, cfg.head_size, fp16, deviation=1.5)
        self.k = self.input("k", cfg.s1, cfg.head_size, fp16, deviation=1.5)
        self.v = self.input("v", cfg.s1, cfg.head_size, fp16, deviation=1.5)
        self.o = self.output("o", cfg.s0, cfg.head_size, fp32)
        self.assert_limits()
        self.declare_cube()
        self.declare_vector()
        self.declare_rings()
        self.declare_handshakes()

    def assert_limits(self) -> None:
        cfg, chip, require = self.cfg, self.chip, self.require
        m, n, t, f, mode = cfg.cube_s0, cfg.cube_s1, cfg.tile_s1, cfg.sub_tiles, cfg.fifo_mode
        require(mode <= 2, f"FIFO_MODE must be 0, 1 or 2, not {mode}.", "fifo-mode")
        message = f"FIFO_MODE {mode} needs arch 3510's direct paths; {chip.name} has none."
        require(self.a5 or mode not in (1, 2), message, "fifo-mode")
        message = f"FIFO_MODE 1 has two P buffers in L1, so QK_PRELOAD must be 1 or 2, not {cfg.qk_preload}."
        require(not self.direct_p or cfg.qk_preload <= 2, message, "preload-past-l1")
        message = f"{chip.name} (arch {chip.arch}) has no Fma for compute_gu to use."
        require(chip.has_fma or not cfg.fused_update, message, "no-fma")
        message = f"At this revision FIFO_MODE {mode} needs TILE_S1 = CUBE_S1, not {t} and {n}."
        require(not (self.new_a5 and self.direct) or f == 1, message, "direct-path-sub-tiles")
        in_a_byte = not self.a5 or (self.new_a5 and not self.direct_p)
        message = f"A ring keeps CV_FIFO_SIZE in 8 bits, where {cfg.cv_fifo_size} is 0."
        require(not in_a_byte or cfg.cv_fifo_size % 256, message, "fifo-size")
        message = f"CUBE_S0 = {m} must divide S0 = {cfg.s0}: LaunchTFA has no partial block."
        require(cfg.s0 % m == 0, message, "whole-blocks")
        for label, size in (("CUBE_S0", m), ("CUBE_S1", n), ("HEAD_SIZE", cfg.head_size)):
            message = f"{label} = {size} must be a multiple of 16, the cube's fractal (compute_qk, compute_pv)."
            require(size % 16 == 0, message, "fractal")
        message = f"CUBE_S1 = {n} must divide TILE_S1 = {t}: compute_qk fills a tile in whole sub-tiles."
        require(t % n == 0, message, "whole-sub-tiles")
        if t % n == 0:
            message = f"compute_p takes slices of CUBE_S0 / (2 × TILE_S1 / CUBE_S1) = {m} / {2 * f} = {m / (2 * f):.4g}"
            require(m % (16 * f) == 0, f"{message} rows, which must be a whole multiple of 8.", "slice-rows")
            message = f"QK_PRELOAD must be at least 2 when a tile has several sub-tiles (TILE_S1 / CUBE_S1 = {f})."
            require(cfg.qk_preload > 1 or f == 1, message, "preload-too-small")

    def declare_cube(self) -> None:
        m, n, h = self.cfg.cube_s0, self.cfg.cube_s1, self.cfg.head_size
        self.capacities["L1"] = min(self.capacities["L1"], 512 * KIB)
        self.q_tile = self.buffer("L1", "Q", m, h, fp16, "NZ")
        self.k_tiles = Guarded(self.buffers(2, "L1", "K", h, n, fp16, "ZN"), "MTE2", "MTE1", (0, 1))
        self.p_tiles = self.buffers(2, "L1", "P", m, n, fp16, "NZ")
        self.v_tiles = Guarded(self.buffers(2, "L1", "V", n, h, fp16, "NZ"), "MTE2", "MTE1", (2, 3))
        self.qk_depth, self.pv_depth = segment_depth(m, h, n), segment_depth(m, n, h)
        deepest, largest = max(self.qk_depth, self.pv_depth), max(n * self.qk_depth, h * self.pv_depth)
        left = self.buffers(2, "L0A", "left operand", m, deepest, fp16, stride=L0_HALF)
        right = self.buffers(2, "L0B", "right operand", 1, largest, fp16, stride=L0_HALF)
        self.l0 = Multiplier(left, right, settles=False)  # the source has no barrier on M

        self.accumulators = self.buffers(2, "L0C", "accumulator", m, max(n, h), fp32, "NZ", stride=L0C_HALF)
        self.accumulator_free = Events("FIX", "M", (0, 1))
        # The toggle is a static of a template, so QK and PV share it only if their results have the same shape.
        self.pv_toggle = self.turn()
        self.qk_toggle = self.pv_toggle if n == h else self.turn(first=1)

    def declare_vector(self) -> None:
        cfg = self.cfg
        rows, n, h = cfg.vector_rows, cfg.cube_s1, cfg.head_size
        self.ub_limit = 256 * KIB if self.a5 else 192 * KIB
        self.capacities["UB"] = min(self.capacities["UB"] + 8 * KIB * self.a5, self.ub_limit)
        if self.direct:
            self.scores = self.buffers(2, "UB", "scores", rows, n)
            self.running_output = self.buffer("UB", "running output", rows, h)
            self.products = self.buffers(2, "UB", "PV", rows, h)
            if self.new_a5:
                self.assume("pv-race", self.products, "GU reads a tile's PV before that of two tiles later arrives.")
        else:
            self.running_output = self.buffer("UB", "running output", rows, h)
            self.scores = self.products = self.buffers(2, "UB", "input", rows, max(n, h))
        self.local_max = self.buffer("UB", "local max", rows, 1)
        self.running_max = self.buffer("UB", "global max", rows, 1)
        if not self.a5:
            self.buffer("UB", "reduce scratch", 1, rows * n // 8)
        self.mask = self.buffer("UB", "scratch" if self.a5 else "mask", rows, n)
        self.local_sum = self.buffer("UB", "local sum", rows, 1)
        self.running_sum = self.buffer("UB", "global sum", rows, 1)
        self.factors = self.buffers(cfg.cv_fifo_size, "UB", "exp_max ring", rows, 1)  # no flag protects it
        self.halves = self.buffers(2, "UB", "fp16 P", rows, n, fp16)
        self.vector_turn = self.turn()  # P and GU both advance it
        self.input_free, self.half_free = Events("V", "MTE2", (0, 1)), Events("MTE3", "V", (0, 1))
        if self.direct_p:
            top = max(256 * KIB - 2 * (cfg.slice_rows + 1) * n, 0)
            self.staging = self.buffers(1, "UB", "NZ staging", cfg.slice_rows + 1, n, fp16, "NZ", address=top)
            self.assume("l1-race", self.p_tiles, "a tile's P is extracted before that of two tiles later is inserted.")
            claim = "an insert ends before the next tile's copy: a softmax lies between."
            self.assume("staging-race", self.staging, claim, unavoidable=True)

    def declare_rings(self) -> None:
        cfg = self.cfg
        m, n, h, f, slots = cfg.cube_s0, cfg.cube_s1, cfg.head_size, cfg.sub_tiles, cfg.cv_fifo_size

        def flag(id: int, meaning: str, set_on: str, waited_on: str, cause: str = "") -> Flag:
            return Flag(id, meaning, set_on, waited_on if self.a5 else None, cause)  # A2/A3 hold the scalar unit

        # A slot of scores or of P is a panel for each sub-tile, one below the other.
        qk = self.scores if self.direct else self.buffers(slots, "global", "qk_ring", f * m, n)
        p = self.p_tiles if self.direct_p else self.buffers(slots, "global", "p_ring", f * m, n, fp16)
        pv = self.products if self.direct else self.buffers(slots, "global", "pv_ring", m, h)
        period = (slots if slots <= 2 else slots // 2) if self.new_a2 else cfg.cons_sync_period

        def credits(direct: bool) -> dict[str, int]:
            if not self.new_a5:
                return {"depth": slots, "period": period}
            return {"depth": 2, "period": 2} if direct else {"depth": slots % 256, "period": period % 256 or 1}

        reader = "V" if self.direct and self.new_a5 else "MTE2"
        ready, credit = flag(0, "QK ready", "FIX", reader), flag(1, "qk_ring slot freed", reader, "FIX")
        self.qk_ring = self.ring("qk", qk, ("QK", "P"), ready, credit, **credits(self.direct))
        ready = flag(2, "P ready", "MTE3", "MTE1" if self.direct_p else "MTE2")
        credit = flag(3, "p_ring slot freed", "MTE1" if self.a5 else "MTE2", "MTE3")
        self.p_ring = self.ring("p", p, ("P", "PV"), ready, credit, **credits(self.direct_p))
        reader = "V" if self.direct else "MTE2"
        ready, credit = flag(4, "PV ready", "FIX", reader), flag(5, "pv_ring slot freed", reader, "FIX")
        self.pv_ring = self.ring("pv", pv, ("PV", "GU"), ready, credit, **credits(self.direct))

        self.scores_free = flag(7, "UB score buffer freed", "V", "FIX", "FIFO credit")
        self.product_in_ub = flag(8, "PV is in UB", "FIX", "V", "data from PV")
        self.product_free = flag(9, "UB PV buffer freed", "V", "FIX", "FIFO credit")
        if cfg.intermediate_check:
            self.debug = self.buffers(slots, "global", "exp_max", 1, m)

    def declare_handshakes(self) -> None:
        """Where each variant of the source waits and signals. At one point, the rows run in this order."""
        qk, p, pv, no = self.qk_ring, self.p_ring, self.pv_ring, ""
        direct, direct_p, shared = self.direct, self.direct_p, self.shares_rings
        done, group = (
            Flag(7, "vectors done", "MTE2", cause="block end"),
            Flag(12, "group ready", "MTE2", cause="dispatch", library="TSYNC_CVID"),
        )

        def either(holds: bool, point: str, other: str = no) -> str:
            return point if holds else other

        # fmt: off
        rows: list[Any] = [
            # What is done, for tile t; and where: on A2/A3 in March, in August, on A5 in March, in August.
            (lambda c, t: c.reserve(qk, t), "QK stores", "QK opens", "QK stores", no),
            (lambda c, t: c.wait(*[self.scores_free] * (t >= 2)), no, no, *[either(direct, "QK stores")] * 2),
            (lambda c, t: c.reserve(qk, t), no, no, no, "QK stores"),
            (lambda c, t: c.release(qk, t), *["P has loaded"] * 3, either(direct, "P has computed", "P has loaded")),
            (lambda c, t: c.set(self.scores_free), no, no, *[either(direct, "P has computed")] * 2),
            (lambda c, t: c.reserve(p, t), *["P stores"] * 3, either(direct_p, "P inserts", "P stores")),
            (lambda c, t: c.wait(p.ready), "PV loads P", "PV opens", "PV loads P", "PV loads P"),
            (lambda c, t: c.release(p, t), *["PV has loaded"] * 3, either(direct_p, "PV stores", "PV has loaded")),
            (lambda c, t: c.reserve(pv, t), *["PV stores"] * 4),
            (lambda c, t: c.wait(*[self.product_free] * (t >= 2)), no, no, either(direct, "PV stores"), no),
            (lambda c, t: c.set(self.product_in_ub), no, no, either(direct, "PV has stored"), no),
            (lambda c, t: c.wait(pv.ready), "GU loads", "GU loads", "GU opens", "GU loads"),
            (lambda c, t: c.wait(self.product_in_ub), no, no, either(direct, "GU loads"), no),
            (lambda c, t: c.release(pv, t), "GU has loaded", "GU has computed", "GU ends",
             either(direct, "GU has computed", "GU has loaded")),
            (lambda c, t: c.set(self.product_free), no, no, either(direct, "GU has computed"), no),
            # A block's opening, and its exit after t tiles.
            (lambda c, t: c.set(group), *[either(shared, "cube is announced")] * 2, no, no),
            (lambda c, t: c.set(p.credit), no, no, no, "cube opens"),  # a credit that no formula counts
            (lambda c, t: c.barrier(), no, "cube exits", no, no),
            (lambda c, t: c.drain(qk, t), "cube exits", no, "cube exits", "cube exits"),
            (lambda c, t: c.drain(pv, t), *["cube exits"] * 4),
            (lambda c, t: c.drain(qk, t), no, "cube exits", no, no),
            (lambda c, t: c.wait(*[self.scores_free] * min(t, 2)), no, no, *[either(direct, "cube exits")] * 2),
            (lambda c, t: c.wait(*[self.product_free] * min(t, 2)), no, no, either(direct, "cube exits"), no),
            (lambda c, t: c.wait(done), "cube exits", no, no, no),
            (lambda c, t: c.barrier(), "cube exits", no, "cube exits", "cube exits"),
            (lambda c, t: c.wait(pv.credit, qk.credit), no, no, no, "cube exits"),
            (lambda c, t: c.wait(group), *[either(shared, "vector is announced")] * 2, no, no),
            (lambda c, t: c.set(qk.credit, pv.credit), no, no, no, "vector opens"),
            (lambda c, t: c.barrier(), no, "vector exits", no, no),
            (lambda c, t: c.drain(p, t), *["vector exits"] * 4),
            (lambda c, t: c.set(done), "vector exits", no, no, no),
            (lambda c, t: c.barrier(), "vector exits", no, "vector exits", "vector exits"),
            (lambda c, t: c.wait(p.credit), no, no, no, "vector exits"),
        ]
        # fmt: on
        variant = 2 * self.a5 + REVISIONS.index(self.cfg.revision)
        self.handshakes: dict[str, list[Any]] = {}
        for action, *points in rows:
            self.handshakes.setdefault(points[variant], []).append(action)
        self.mends_addresses = self.ready_before_free = self.new_a5

    def at(self, c: Core, point: str, t: int = 0) -> None:
        for action in self.handshakes.get(point, ()):
            action(c, t)

    # The loops

    def cube(self, c: Core) -> None:
        tiles, sub_tiles = self.tiles(c), range(self.cfg.sub_tiles)
        self.open_cube(c)
        for early, late in ahead(range(tiles), self.cfg.qk_preload):
            if late is None:
                for j in sub_tiles:
                    self.qk(c, early, j, c.turn(self.qk_toggle))
                continue
            qk_half = 0 if early is None else c.turn(self.qk_toggle)
            pv_half = c.turn(self.pv_toggle)
            for j in sub_tiles:
                if early is not None:
                    self.qk(c, early, j, qk_half)
                self.pv(c, late, j, pv_half)
        self.close_cube(c, tiles)

    def vector(self, c: Core) -> None:
        tiles, slices = self.tiles(c), range(self.cfg.sub_tiles)
        self.open_vector(c)
        for early, late in ahead(range(tiles), self.cfg.qk_preload):
            for i in () if early is None else slices:
                self.p(c, early, i)
            if late is not None:
                self.gu(c, late, late == tiles - 1)
        self.close_vector(c, tiles)

    def size(self, block: int) -> tuple[int, int]:
        return self.cfg.tiles(block), self.cfg.causal_mask * block * self.cfg.cube_s0 // self.cfg.cube_s1

    def tiles(self, c: Core) -> int:
        return self.cfg.tiles(c.block if self.cfg.causal_mask else 0)

    def is_masked(self, c: Core, sub_tile: int) -> bool:
        """Whether a sub-tile starts past the block's first row. Its flags are still exchanged."""
        return self.cfg.causal_mask and sub_tile * self.cfg.cube_s1 > c.block * self.cfg.cube_s0

    # The stages

    @stage("QK")
    def qk(self, c: Core, t: int, j: int, half: int) -> None:
        cfg, ring = self.cfg, self.qk_ring
        m, n, h, depth = cfg.cube_s0, cfg.cube_s1, cfg.head_size, self.qk_depth
        slot, index, last = c.turn(self.k_tiles), t * cfg.sub_tiles + j, j == cfg.sub_tiles - 1
        if self.is_masked(c, index):
            if last:
                c.set(ring.ready)
            return

        # A fault, mended on the new A5: a segment's offset is added to the last one's, and L1 addresses never go back.
        segments = h // depth
        drift = 0 if self.mends_addresses else depth * segments * (segments - 1)
        q, k = self.q_tile.moved(index * drift * m), self.k_tiles[slot].moved(index // 2 * drift * n)
        if j == 0:
            self.at(c, "QK opens", t)
        c.claim(self.k_tiles, slot)
        if index == 0:
            c.load(self.q_tile, self.q[c.block * m : (c.block + 1) * m])
        c.load(k, self.k[index * n : (index + 1) * n].T)
        c.hand_over(self.k_tiles, slot)

        scores = self.claim_accumulator(c, half, first=True).reshape(m, n)
        for s in range(segments):
            start = depth * (s if self.mends_addresses else s * (s + 1) // 2)
            left, right = q[:, start : start + depth], k[start : start + depth]
            self.l0.multiply(c, scores, left, right, init=s == 0)
        c.free(self.k_tiles, slot)

        if self.a5:
            c.sync("M", "FIX")
        if j == 0:
            self.at(c, "QK stores", t)
        if self.direct:
            c.move_split(ring[t].reshape(m // 2, cfg.tile_s1)[:, j * n : (j + 1) * n], scores)
        else:
            c.store(ring[t][j * m : (j + 1) * m], scores)
        self.pass_on(c, half, [ring.ready] * last)

    @stage("P")
    def p(self, c: Core, t: int, i: int) -> None:
        cfg = self.cfg
        m, n, rows, last = cfg.cube_s0, cfg.cube_s1, cfg.slice_rows, i == cfg.sub_tiles - 1
        turn, top = c.turn(self.vector_turn), c.half * cfg.vector_rows + i * rows  # `top` is a row of the block
        x = self.scores[t if self.direct else turn].reshape(rows, cfg.tile_s1)
        p = self.halves[turn].reshape(rows, cfg.tile_s1)

        c.wait(self.input_free[turn])
        if i == 0:
            c.wait(self.qk_ring.ready)
        for j in range(0 if self.direct else cfg.sub_tiles):
            c.load(x.part(rows, n, left=j * n), self.qk_ring[t].part(rows, n, top + j * m))
        if last:
            self.at(c, "P has loaded", t)
        c.sync("MTE2", "V")
        c.wait(self.half_free[turn])

        if cfg.causal_mask and (c.block * m + top) // cfg.tile_s1 == t:
            self.apply_mask(c, x, 1 + (c.block * m + top) % cfg.tile_s1)
        columns = self.local_max, self.running_max, self.local_sum, self.running_sum, self.factors[t]
        state = Softmax(*columns, 1 / math.sqrt(cfg.head_size)).rows(i * rows, rows)
        online_softmax(c, p, x, state, first_tile=t == 0, barriers=self.has_barriers, settles=False)
        if last:
            self.at(c, "P has computed", t)
        c.probe("max", state.running_max)
        c.probe("sum", state.running_sum)
        c.set(self.input_free[turn])

        c.sync("V", "MTE3")
        if i == 0:
            self.at(c, "P stores", t)
        for j in range(cfg.sub_tiles):
            if self.direct_p:
                self.insert_p(c, t, top, p.part(rows, n, left=j * n))
            else:
                c.store(self.p_ring[t].part(rows, n, top + j * m), p.part(rows, n, left=j * n))
        if last:
            c.set(self.p_ring.ready)
        c.set(self.half_free[turn])
        if last and cfg.intermediate_check:
            factors = self.factors[t].reshape(1, cfg.vector_rows)
            c.store(self.debug[t].part(1, factors.cols, left=c.half * factors.cols), factors)

    @stage("PV")
    def pv(self, c: Core, t: int, j: int, half: int) -> None:
        cfg, ring = self.cfg, self.pv_ring
        m, n, h, depth = cfg.cube_s0, cfg.cube_s1, cfg.head_size, self.pv_depth
        slot, index, last = c.turn(self.v_tiles), t * cfg.sub_tiles + j, j == cfg.sub_tiles - 1
        if self.is_masked(c, index):
            if last:
                c.release(self.p_ring, t)
            return

        p, v = self.p_tiles[slot], self.v_tiles[slot]
        if j == 0:
            self.at(c, "PV opens", t)
        c.claim(self.v_tiles, slot)
        c.load(v, self.v[index * n : (index + 1) * n])
        if j == 0:
            self.at(c, "PV loads P", t)
        if not self.direct_p:
            c.load(p, self.p_ring[t][j * m : (j + 1) * m])
        if last:
            self.at(c, "PV has loaded", t)
        c.hand_over(self.v_tiles, slot)
        product = self.claim_accumulator(c, half, first=j == 0).reshape(m, h)
        complete = last or self.is_masked(c, index + 1)
        for s in range(n // depth):
            start = depth * s * self.mends_addresses  # elsewhere, a fault makes every segment the first
            left, right = p[:, start : start + depth], v[start : start + depth]
            self.l0.multiply(c, product, left, right, j == 0 and s == 0, complete)
        c.probe("P", p)
        c.free(self.v_tiles, slot)
        if not complete:
            return

        if self.a5:
            c.sync("M", "FIX")
        self.at(c, "PV stores", t)
        if self.direct:
            c.move_split(self.running_output if t == 0 else ring[t], product)
        else:
            c.store(ring[t], product)
        self.at(c, "PV has stored", t)
        self.pass_on(c, half, [ring.ready])

    @stage("GU")
    def gu(self, c: Core, t: int, last_tile: bool) -> None:
        cfg, ring, output = self.cfg, self.pv_ring, self.running_output
        rows, turn = cfg.vector_rows, c.turn(self.vector_turn)
        slot = t if self.a5 else turn
        product = output if t == 0 else self.products[slot].reshape(rows, cfg.head_size)

        self.at(c, "GU opens", t)
        c.wait(self.input_free[slot])
        self.at(c, "GU loads", t)
        if not self.direct:
            c.load(product, ring[t][c.half * rows : (c.half + 1) * rows])
            self.at(c, "GU has loaded", t)
            c.sync("MTE2", "V")
        c.probe("PV", product)
        if t > 0:
            c.probe("rescale", self.factors[t])
            if cfg.fused_update:
                c.rowfma(output, output, self.factors[t], product)
            else:
                c.rowmul(output, output, self.factors[t])
                c.add(output, output, product)
        if last_tile and (t > 0 or cfg.causal_mask):
            c.rowdiv(output, output, self.running_sum)

        self.at(c, "GU has computed", t)
        c.probe("O", output)
        c.set(self.input_free[slot])
        self.at(c, "GU ends", t)
        if last_tile:
            c.sync("V", "MTE3")
            c.store(self.o.part(rows, cfg.head_size, c.block * cfg.cube_s0 + c.half * rows), output)

    # Their parts

    def claim_accumulator(self, c: Core, half: int, first: bool) -> Matrix:
        if self.a5 and first:  # it has no unit flag
            c.wait(self.accumulator_free[half])
        return self.accumulators[int(half)]

    def pass_on(self, c: Core, half: int, ready: list[Flag]) -> None:
        freed: list[Any] = [self.accumulator_free[half]] if self.a5 else []
        c.set(*([*ready, *freed] if self.ready_before_free else [*freed, *ready]))

    def apply_mask(self, c: Core, x: Matrix, diagonal: int) -> None:
        mask = self.mask.reshape(x.rows, x.cols)
        c.tri(mask, diagonal)
        self.drain_vector_unit(c)
        c.muls(mask, mask, MASKED)
        self.drain_vector_unit(c)
        c.add(x, x, mask)
        self.drain_vector_unit(c)

    def drain_vector_unit(self, c: Core) -> None:
        if self.has_barriers:
            c.barrier("V")

    def insert_p(self, c: Core, t: int, top: int, panel: Matrix) -> None:
        # March's library rounds the copy's shape up, whether or not the staging buffer has room.
        rows = -(-panel.rows // 16) * 16
        cols = panel.cols if panel.cols <= 128 else -(-panel.cols // 128) * 128
        staged = self.staging[0].reshape(rows, cols, pitch=rows + 1)
        c.nd_to_nz(staged.part(panel.rows, panel.cols) if self.mends_addresses else staged, panel)
        c.sync("V", "MTE3")
        self.at(c, "P inserts", t)
        c.insert(self.p_tiles[t].part(panel.rows, panel.cols, top), staged.part(panel.rows, panel.cols))

    # A block's opening and exit

    @stage()
    def open_cube(self, c: Core) -> None:
        c.set(*self.l0.free)
        self.at(c, "cube is announced")
        c.set(*self.k_tiles.free, *self.v_tiles.free, *self.accumulator_free)
        self.at(c, "cube opens")

    @stage()
    def close_cube(self, c: Core, tiles: int) -> None:
        c.wait(*self.l0.free, *self.k_tiles.free, *self.v_tiles.free, *self.accumulator_free)
        self.at(c, "cube exits", tiles)

    @stage()
    def open_vector(self, c: Core) -> None:
        self.at(c, "vector is announced")
        c.set(*self.input_free, *self.half_free)
        self.at(c, "vector opens")

    @stage()
    def close_vector(self, c: Core, tiles: int) -> None:
        c.wait(*self.input_free, *self.half_free)
        self.at(c, "vector exits", tiles)

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        last_keys = np.arange(rows.start, rows.stop) if self.cfg.causal_mask else None
        return attention(inputs["q"][rows], inputs["k"], inputs["v"], last_keys)
