"""flash_attn_lite of cann-samples: one head of attention in bf16 on A5, in seven ever faster schedules.

A block takes 128 rows of Q through all the keys, 128 at a time. Each such tile passes four stages:

    QK (cube) ─► scores ─► P (vectors) ─► weights ─► PV (cube) ─► product ─► GU (vectors)

    v0  One tile at a time, and everything passes through global memory.
    v1  Scores and products go straight from L0C to UB.
    v2  The weights go straight from UB to L1.
    v3  Tiles go in pairs, so that the cube works on one while the vector cores work on the other.
    v4  L0A, L0B and L0C get two slots too, and events take the place of v3's scalar waits.
    v5  V is loaded early, with K.
    v8  QK rolls three tiles ahead of PV, and the vector functions are tighter.

The source computes K Qᵀ and splits it by columns. Here it is Q Kᵀ, and each vector core takes half of the rows.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    MASKED,
    Buffers,
    Constants,
    Core,
    Events,
    Fed,
    Flag,
    Flags,
    Kernel,
    Matrix,
    Multiplier,
    ahead,
    attention,
    bf16,
    constant,
    fp32,
    stage,
    vector_function,
)

Array = NDArray[Any]

SIDE = 128  # the head size, the rows of a block and the keys of a tile
HALF = SIDE // 2  # the rows of a vector core
SCALE = 1 / math.sqrt(SIDE)
LEAD = 3  # tiles by which v8's QK runs ahead of its PV
VERSIONS = ("v0", "v1", "v2", "v3", "v4", "v5", "v8")

# Cycles for one vector core's half of a tile.
P_CYCLES = 1168  # the source's two functions together, as `fa-explorer calibrate` fits them. Assumed for v0 and v1
GU_CYCLES = 502  # this and the next two are from VfSim, pto-isa's register-level simulator
P_V8_CYCLES = 713
GU_V8_CYCLES = 217


class Lite(Constants):
    """O = softmax(Q Kᵀ / sqrt(128)) V."""

    default_chip = "A5"

    s0: int = constant(512, "S0", "Query rows, a multiple of 128.", "Problem", maximum=2**18)
    s1: int = constant(1024, "S1", "Key and value rows, a multiple of 128.", "Problem", maximum=2**18)
    version: str = constant("v2", "VERSION", "The schedule.", "Pipeline", choices=VERSIONS)
    groups: int = constant(0, "GROUPS", "Core groups to use. 0 means all.", "Variant", minimum=0, maximum=1024)
    unfused: bool = constant(False, "UNFUSED", "Give v8 the vector functions of v5.", "Variant")
    p_cycles: int = constant(P_CYCLES, "P_CYCLES", "What the softmax of v0 to v5 costs, for half a tile.", "Variant")


# What the vector functions compute


def softmax_step(scores: Array, old_max: Array, old_sum: Array) -> tuple[Array, Array, Array, Array]:
    """A tile's weights, the new maximum and sum, and the factor by which the earlier tiles shrink."""
    scaled = scores * SCALE
    new_max = np.maximum(old_max, scaled.max(axis=1, keepdims=True))
    weights, factor = np.exp(scaled - new_max), np.exp(old_max - new_max)
    return weights, new_max, old_sum * factor + weights.sum(axis=1, keepdims=True), factor


def ties_away(weights: Array, *others: Array) -> tuple[Array, ...]:
    """Round the weights to bf16. Left in fp32, they would be rounded to even when they are written."""
    return ((weights.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32), *others


@vector_function(P_CYCLES)
def softmax_row_major(scores: Array, old_max: Array, old_sum: Array) -> tuple[Array, ...]:
    return softmax_step(scores, old_max, old_sum)


@vector_function(P_CYCLES)
def softmax(scores: Array, old_max: Array, old_sum: Array) -> tuple[Array, ...]:
    return ties_away(*softmax_step(scores, old_max, old_sum))


@vector_function(P_V8_CYCLES)
def softmax_v8(scores: Array, old_max: Array, old_sum: Array) -> tuple[Array, ...]:
    return ties_away(*softmax_step(scores, old_max, old_sum))


@vector_function(GU_CYCLES)
def update(output: Array, factor: Array, product: Array) -> Any:
    return output * factor + product


@vector_function(GU_V8_CYCLES)
def update_v8(output: Array, factor: Array, product: Array) -> Any:
    return output.astype(np.float64) * factor + product  # a multiply-add rounds once


class FlashAttnLite(Kernel[Lite]):
    def declare(self) -> None:
        cfg, chip = self.cfg, self.chip
        message = f"This kernel needs arch 3510's direct paths, and {chip.name} has none. Use --chip A5."
        self.require(chip.direct_paths, message)
        self.require(cfg.s0 % SIDE == cfg.s1 % SIDE == 0, f"S0 and S1 must be multiples of {SIDE}.")
        self.require(cfg.groups <= chip.cube_cores, f"{chip.name} has only {chip.cube_cores} core groups.")
        self.search_space = {"version": VERSIONS}

        self.version, self.tiles = int(cfg.version[1:]), cfg.s1 // SIDE
        self.groups = cfg.groups or chip.cube_cores
        # The source is persistent: a group takes its rows lap by lap, and v5 and v8 double Q and O to overlap laps.
        # On long rows a block for each lap is within 0.5% of that, and far cheaper to record, prove and replay.
        # v0 would be 4% off, so it keeps its laps.
        self.persistent = self.version == 0
        self.blocks = range(min(cfg.s0 // SIDE, self.groups) if self.persistent else cfg.s0 // SIDE)

        self.q = self.input("q", cfg.s0, SIDE, bf16, deviation=1.5)
        self.k = self.input("k", cfg.s1, SIDE, bf16, deviation=1.5)
        self.v = self.input("v", cfg.s1, SIDE, bf16, deviation=1.5)
        self.o = self.output("o", cfg.s0, SIDE, bf16)
        self.fused = self.version == 8 and not cfg.unfused
        plain = softmax_row_major if self.version <= 1 else softmax
        self.softmax = softmax_v8 if self.fused else plain._replace(cycles=float(cfg.p_cycles))
        self.declare_buffers()
        self.declare_signals()

    def declare_buffers(self) -> None:
        """Tile t takes slot t of each, going round."""
        version = self.version
        near = 1 if version <= 2 else 2  # slots of what the next stage uses up
        far = LEAD + 1 if version == 8 else near  # and of what must last until the tile's PV or GU
        l0 = 1 if version <= 3 else 2

        self.q_tile = self.buffer("L1", "Q", SIDE, SIDE, bf16, "NZ")
        self.k_tiles = self.buffers(near, "L1", "K", SIDE, SIDE, bf16, "ZN")
        self.v_tiles = self.buffers(far, "L1", "V", SIDE, SIDE, bf16, "NZ")
        self.p_tiles = self.buffers(far, "L1", "P", SIDE, SIDE, bf16, "NZ")
        self.left = self.buffers(l0, "L0A", "left operand", SIDE, SIDE, bf16)
        self.right = self.buffers(l0, "L0B", "right operand", SIDE, SIDE, bf16)
        self.accumulators = self.buffers(4 if version == 8 else l0, "L0C", "accumulator", SIDE, SIDE, fp32, "NZ")

        self.scores = self.buffers(near, "UB", "scores", HALF, SIDE)
        self.products = self.buffers(near, "UB", "PV", HALF, SIDE)
        self.factors = self.buffers(far, "UB", "factor", HALF, 1)
        self.running_max = self.buffer("UB", "max", HALF, 1)
        self.running_sum = self.buffer("UB", "sum", HALF, 1)
        self.running_output = self.buffer("UB", "running output", HALF, SIDE)
        self.result = self.buffer("UB", "bf16 output", HALF, SIDE, bf16)
        if version <= 1:
            self.staging = self.buffers(1, "UB", "staging", HALF, SIDE, bf16)
            self.global_p = self.buffer("global", "p_slot", SIDE, SIDE, bf16)
        else:  # in strips, as L1 wants it, with a spare row in each
            self.staging = self.buffers(near, "UB", "staging", HALF + 1, SIDE, bf16, "NZ")
        if version == 0:
            self.global_scores = self.buffer("global", "scores_slot", SIDE, SIDE)
            self.global_product = self.buffer("global", "pv_slot", SIDE, SIDE)

    def declare_signals(self) -> None:
        version = self.version
        self.k_free = Events("MTE1", "MTE2", (0, 1))
        self.v_free = Events("MTE1", "MTE2", (2, 3, 4, 5) if version == 8 else (0, 1))
        self.k_loaded, self.v_loaded = Events("MTE2", "MTE1", (0, 1)), Events("MTE2", "MTE1", (2, 3, 4, 5))
        self.l0 = Multiplier(self.left, self.right)
        self.operands_free = self.l0.free
        self.accumulator_free = Events("FIX", "M", range(self.accumulators.count))
        self.staging_free = Events("MTE3", "V", (0, 1))

        def ids(first: int, buffers: Buffers) -> range:
            return range(first, first + buffers.count)

        # A wait for a flag holds only the first pipe that needs the data, so the other pipes run on.
        on_cube, on_vector = "MTE2" if version <= 1 else "MTE1", "MTE2" if version == 0 else "V"
        self.scores_ready = Flags(ids(0, self.scores), "scores ready", "FIX", on_vector, "data from QK")
        self.product_ready = Flags(ids(2, self.products), "PV ready", "FIX", on_vector, "data from PV")
        self.p_ready = Flags(ids(4, self.p_tiles), "P ready", "MTE3", on_cube, "data from P")
        self.tile_done = Flag(8, "tile done", "V", on_cube, "data from GU")  # up to v2
        self.p_ready_for_load = Flags(ids(8, self.p_tiles), "P ready, for MTE2", "MTE3", "MTE2", "data from P")  # v4
        # v8. The source sends these back on the ids of "ready". Ids of their own tell the two apart in the timeline.
        self.scores_free = Flags(ids(8, self.scores), "scores freed", "V", "FIX", "FIFO credit")
        self.product_free = Flags(ids(10, self.products), "PV freed", "V", "FIX", "FIFO credit")

        # These let the FIFOs view draw how full the slots are.
        self.ring("scores", self.scores, ("QK", "P"), self.scores_ready[0])
        self.ring("p", self.p_tiles, ("P", "PV"), self.p_ready[0])
        self.ring("pv", self.products, ("PV", "GU"), self.product_ready[0])

        # What is free at the start. It is set before the first tile, and taken back after the last.
        self.cube_tokens = [*self.operands_free, *self.accumulator_free, *self.v_free] if version >= 4 else []
        self.cube_tokens += self.k_free if version == 8 else []
        self.vector_tokens = [*self.staging_free] if version == 8 else []
        self.credits = [*self.scores_free, *self.product_free] if version == 8 else []

    # The loops

    def cube(self, c: Core) -> None:
        for lap in range(self.laps(c)):
            self.open_cube(c, lap)
            for is_early, t in self.order():
                (self.qk if is_early else self.pv)(c, t)
            self.close_cube(c)

    def vector(self, c: Core) -> None:
        for lap in range(self.laps(c)):
            self.open_vector(c)
            for is_early, t in self.order():
                (self.p if is_early else self.gu)(c, t)
            self.close_vector(c, lap)

    def order(self) -> list[tuple[bool, int]]:
        """Each tile twice: for a core's early stage, and for its late one."""
        if self.version == 8:
            steps = ahead(range(self.tiles), LEAD)
            return [(not late, t) for step in steps for late, t in enumerate(step) if t is not None]
        # Single tiles, or from v3 on pairs. This order protects the slots of UB and of P, so they need no credits.
        batches = (range(t, min(t + self.scores.count, self.tiles)) for t in range(0, self.tiles, self.scores.count))
        return [(is_early, t) for batch in batches for is_early in (True, False) for t in batch]

    def laps(self, c: Core) -> int:
        return len(range(c.block, self.cfg.s0 // SIDE, self.groups)) if self.persistent else 1

    def first_row(self, c: Core, lap: int) -> int:
        return (c.block + lap * self.groups) * SIDE

    # The stages

    @stage("QK")
    def qk(self, c: Core, t: int) -> None:
        if self.version <= 3:
            self.qk_in_turn(c, t)
        elif self.version <= 5:
            self.qk_doubled(c, t)
        else:
            self.qk_rolling(c, t)

    @stage("P")
    def p(self, c: Core, t: int) -> None:
        version, scores, mine = self.version, self.scores[t], c.half * HALF
        weights = self.staging[t].reshape(HALF, SIDE, pitch=0 if version <= 1 else HALF + 1)
        if version == 8:
            c.wait(self.staging_free[t])
        c.wait(self.scores_ready[t])
        if version == 0:
            c.load(scores, self.global_scores[mine : mine + HALF])
            c.sync("MTE2", "V")

        state = self.running_max, self.running_sum
        c.apply(self.softmax, [weights, *state, self.factors[t]], [scores, *state])
        if version == 8:
            c.set(self.scores_free[t])

        c.sync("V", "MTE3")
        if version <= 1:
            c.store(self.global_p[mine : mine + HALF], weights)
            c.sync("MTE3", "V")
        else:
            c.insert(self.p_tiles[t][mine : mine + HALF], weights)
        if version == 8:
            c.set(self.staging_free[t])
        c.set(self.p_ready[t])
        if version == 4:
            c.set(self.p_ready_for_load[t])

    @stage("PV")
    def pv(self, c: Core, t: int) -> None:
        c.wait(self.p_ready[t])
        if self.version <= 3:
            self.pv_in_turn(c, t)
        elif self.version <= 5:
            self.pv_doubled(c, t)
        else:
            self.pv_rolling(c, t)

    @stage("GU")
    def gu(self, c: Core, t: int) -> None:
        version, output, product = self.version, self.running_output, self.products[t]
        c.wait(self.product_ready[t])
        if version == 0:
            c.load(product, self.global_product[c.half * HALF : (c.half + 1) * HALF])
            c.sync("MTE2", "V")
        if self.fused and t == 0:
            c.muls(output, product, 1)  # a copy
        else:
            c.apply(update_v8 if self.fused else update, [output], [output, self.factors[t], product])
        if version <= 2:
            c.set(self.tile_done)
        elif version == 8:
            c.set(self.product_free[t])

    # The cube in v0 to v3: L0A, L0B and L0C have one slot, so the matmuls take turns

    def qk_in_turn(self, c: Core, t: int) -> None:
        if self.version <= 2 and t > 0:
            c.wait(self.tile_done)  # v2 holds MTE1 here, and not MTE2, so its K loads early
        self.load_k(c, t)
        c.sync("MTE2", "MTE1")
        c.extract(self.right[0], self.k_tiles[t])
        c.extract(self.left[0], self.q_tile)
        self.multiply_in_turn(c, self.global_scores if self.version == 0 else self.scores[t], self.scores_ready[t])

    def pv_in_turn(self, c: Core, t: int) -> None:
        if self.version <= 1:
            c.load(self.p_tiles[t], self.global_p)
            c.barrier("ALL")
        c.extract(self.left[0], self.p_tiles[t])
        if self.version <= 1:
            c.barrier("ALL")
        c.sync("MTE1", "MTE2")
        self.load_v(c, t)
        c.sync("MTE2", "MTE1")
        c.extract(self.right[0], self.v_tiles[t])
        self.multiply_in_turn(c, self.global_product if self.version == 0 else self.products[t], self.product_ready[t])

    def multiply_in_turn(self, c: Core, target: Matrix, ready: Flag) -> None:
        c.sync("MTE1", "M")
        c.mmad(self.accumulators[0], self.left[0], self.right[0])
        c.sync("M", "FIX")
        if self.version == 0:
            c.store(target, self.accumulators[0])
        else:
            c.move_split(target, self.accumulators[0])
        c.set(ready)
        if self.version == 3:
            c.sync("FIX", "S")  # the scalar unit waits, so nothing of the next matmul starts early

    # The cube in v4 and v5: a tile keeps one slot of L0A, L0B and L0C from its QK to its PV

    def qk_doubled(self, c: Core, t: int) -> None:
        s = t % 2
        c.wait(self.operands_free[s])
        c.extract(self.left[s], self.q_tile)
        if self.version == 5:
            c.wait(self.v_free[s])
        self.load_k(c, t)
        if self.version == 5:
            self.load_v(c, t)
        c.sync("MTE2", "MTE1", s)
        c.extract(self.right[s], self.k_tiles[s])
        c.sync("MTE1", "M", s)
        c.wait(self.accumulator_free[s])
        c.mmad(self.accumulators[s], self.left[s], self.right[s])
        c.sync("M", "FIX", s)
        c.move_split(self.scores[s], self.accumulators[s])
        c.set(self.scores_ready[s])

    def pv_doubled(self, c: Core, t: int) -> None:
        s = t % 2
        c.extract(self.left[s], self.p_tiles[s])
        if self.version == 4:
            c.wait(self.v_free[s], self.p_ready_for_load[s])
            self.load_v(c, t)
            c.sync("MTE2", "MTE1", s)
        c.extract(self.right[s], self.v_tiles[s])
        c.set(self.v_free[s])
        c.sync("MTE1", "M", s)
        c.mmad(self.accumulators[s], self.left[s], self.right[s])
        c.set(self.operands_free[s])
        c.sync("M", "FIX", s)
        c.move_split(self.products[s], self.accumulators[s])
        c.set(self.accumulator_free[s], self.product_ready[s])

    # The cube in v8: every slot has a lock of its own, and the matmuls of both kinds go round L0

    def qk_rolling(self, c: Core, t: int) -> None:
        c.wait(self.k_free[t])
        self.load_k(c, t)
        c.set(self.k_loaded[t])
        c.wait(self.v_free[t])
        self.load_v(c, t)
        c.set(self.v_loaded[t])

        k = Fed(self.k_tiles[t], [self.k_loaded[t]], [self.k_free[t]])
        self.multiply_rolling(c, self.q_tile, k, self.scores[t], self.scores_free[t], self.scores_ready[t])

    def pv_rolling(self, c: Core, t: int) -> None:
        v = Fed(self.v_tiles[t], [self.v_loaded[t]], [self.v_free[t]])
        self.multiply_rolling(c, self.p_tiles[t], v, self.products[t], self.product_free[t], self.product_ready[t])

    def multiply_rolling(self, c: Core, a: Matrix, b: Fed, target: Matrix, free: Flag, ready: Flag) -> None:
        slot = c.turn(self.accumulators)
        self.l0.multiply(c, self.accumulators[slot], a, b, after=[self.accumulator_free[slot]])
        c.sync("M", "FIX")
        c.wait(free)
        c.move_split(target, self.accumulators[slot])
        c.set(ready, self.accumulator_free[slot])

    # What all versions share

    def load_k(self, c: Core, t: int) -> None:
        c.load(self.k_tiles[t], self.k[t * SIDE : (t + 1) * SIDE].T)

    def load_v(self, c: Core, t: int) -> None:
        c.load(self.v_tiles[t], self.v[t * SIDE : (t + 1) * SIDE])

    @stage()
    def open_cube(self, c: Core, lap: int) -> None:
        c.set(*self.cube_tokens)
        c.load(self.q_tile, self.q.part(SIDE, SIDE, top=self.first_row(c, lap)))
        c.sync("MTE2", "MTE1")

    @stage()
    def close_cube(self, c: Core) -> None:
        if self.version <= 2:
            c.wait(self.tile_done)
        c.wait(*self.cube_tokens, *self.credits)

    @stage()
    def open_vector(self, c: Core) -> None:
        c.set(*self.vector_tokens, *self.credits)
        c.fill(self.running_max, MASKED)
        c.fill(self.running_sum, 0)
        if not self.fused:
            c.fill(self.running_output, 0)

    @stage()
    def close_vector(self, c: Core, lap: int) -> None:
        c.rowdiv(self.running_output, self.running_output, self.running_sum)
        c.cvt(self.result, self.running_output)
        c.sync("V", "MTE3")
        c.store(self.o.part(HALF, SIDE, top=self.first_row(c, lap) + c.half * HALF), self.result)
        c.sync("MTE3", "V", 2)
        c.wait(*self.vector_tokens)

    def reference(self, rows: slice, inputs: Mapping[str, Array]) -> Array:
        return attention(inputs["q"][rows], inputs["k"], inputs["v"])
