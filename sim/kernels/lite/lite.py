"""flash_attn_lite of cann-samples: one head of attention in bf16 on A5, in ever faster schedules.

A block takes 128 rows of Q through the keys, 128 at a time. Each such tile passes four stages:

    QK (cube) ─► scores ─► P (vectors) ─► weights ─► PV (cube) ─► product ─► GU (vectors)

The vendor wrote it twice: as v0 to v8 without a mask, and as v00 to v12 with the causal one. Here any takes the mask.

    v00      One core group, one tile at a time, and everything passes through global memory.
    v01  v0  The rows are dealt round all core groups.
    v02  v1  Scores and products go straight from L0C to UB.
    v03  v2  The weights go straight from UB to L1.
    v04  v3  Tiles go in pairs, so that the cube works on one while the vector cores work on the other.
    v05  v4  L0A, L0B and L0C get two slots too.
    v06  v5  V is loaded early, with K.
    v07      Tiles roll on, and no pair waits for the last. Two QKs go before the first PV, and L0C has two slots.
    v08      Three and three. Now the vector cores never wait.
    v09      Four and four, which can gain nothing.
    v10      v08 with fused vector functions. Three tiles no longer cover one's way to the vector cores and back.
    v11  v8  v09 with fused vector functions. Four do.
    v12      A fifth QK ahead, for which L0C has no fifth slot.

The source computes K Qᵀ and splits it by columns. Here it is Q Kᵀ, and each vector core takes half of the rows.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.lang import (
    FUSED_SOFTMAX_CYCLES,
    MASKED,
    Buffers,
    Constants,
    Core,
    Event,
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
    fused_update,
    stage,
    vector_function,
)

Array = NDArray[Any]

SIDE = 128  # the head size, the rows of a block and the keys of a tile
HALF = SIDE // 2  # the rows of a vector core
SCALE = 1 / math.sqrt(SIDE)

# Cycles for one vector core's half of a tile, before the functions were fused.
P_CYCLES = 956  # the source's two functions together, as `fa-explorer calibrate` fits them
GU_CYCLES = 493  # 516 in the vendor's simulator, less the 4.5% by which that overstates v08


class Schedule(NamedTuple):
    direct: int = 2  # paths past global memory: none, L0C to UB, or UB to L1 too
    slots: int = 2  # of what the next stage uses up
    l0: int = 2  # slots of L0A and L0B, and unless the tiles roll, of L0C
    early_v: bool = False
    look_ahead: int = 0  # QKs before the first PV, if the tiles roll
    l0c: int = 0
    fused: bool = False
    locks: bool = True  # only the pipe that needs a slot waits for it. Without them, barriers and the scalar unit do
    groups: int = 0


IN_TURN, IN_PAIRS = Schedule(slots=1, l0=1), Schedule(l0=1)
FIRST = {
    "v0": IN_TURN._replace(direct=0, locks=False),
    "v1": IN_TURN._replace(direct=1, locks=False),
    "v2": IN_TURN,
    "v3": IN_PAIRS._replace(locks=False),
    "v4": Schedule(),
    "v5": Schedule(early_v=True),
    "v8": Schedule(look_ahead=4, l0c=4, fused=True),
}
REWRITTEN = {
    "v00": IN_TURN._replace(direct=0, groups=1),
    "v01": IN_TURN._replace(direct=0),
    "v02": IN_TURN._replace(direct=1),
    "v03": IN_TURN,
    "v04": IN_PAIRS,
    "v05": Schedule(),
    "v06": Schedule(early_v=True),
    "v07": Schedule(look_ahead=2, l0c=2),
    "v08": Schedule(look_ahead=3, l0c=3),
    "v09": Schedule(look_ahead=4, l0c=4),
    "v10": Schedule(look_ahead=3, l0c=3, fused=True),
    "v11": Schedule(look_ahead=4, l0c=4, fused=True),
    "v12": Schedule(look_ahead=5, l0c=4, fused=True),
}
SCHEDULES = FIRST | REWRITTEN


class Lite(Constants):
    """O = softmax(Q Kᵀ / sqrt(128)) V."""

    default_chip = "A5"

    s0: int = constant(512, "S0", "Query rows, a multiple of 128.", "Problem", maximum=2**18)
    s1: int = constant(1024, "S1", "Key and value rows, a multiple of 128.", "Problem", maximum=2**18)
    causal_mask: bool = constant(False, "CAUSAL_MASK", "Row i sees the keys up to i.", "Problem")
    version: str = constant("v2", "VERSION", "The schedule.", "Pipeline", choices=tuple(SCHEDULES))
    look_ahead: int = constant(
        0, "LOOK_AHEAD", "In v8 and v07 to v12: QKs before the first PV. 0 means the version's.", "Pipeline", maximum=5
    )
    l0c_slots: int = constant(
        0, "L0C_SLOTS", "In v8 and v07 to v12: results that L0C holds. 0 means the version's.", "Pipeline", maximum=8
    )
    groups: int = constant(0, "GROUPS", "Core groups to use. 0 means all, or in v00 one.", "Variant", maximum=1024)
    unfused: bool = constant(False, "UNFUSED", "Give v8 and v10 to v12 the earlier vector functions.", "Variant")
    p_cycles: int = constant(P_CYCLES, "P_CYCLES", "What the unfused softmax costs, for half a tile.", "Variant")


# What the vector functions compute


def softmax_function(cycles: int, ties_away: bool, first_row: int | None = None) -> Any:
    """For a tile on the diagonal, `first_row` is the vector core's."""

    @vector_function(cycles)
    def softmax(scores: Array, old_max: Array, old_sum: Array) -> tuple[Array, ...]:
        """A tile's weights, the new maximum and sum, and the factor by which the earlier tiles shrink."""
        scaled = scores * SCALE
        if first_row is not None:
            scaled = np.where(np.tri(HALF, SIDE, first_row, dtype=bool), scaled, np.float32(MASKED))
        new_max = np.maximum(old_max, scaled.max(axis=1, keepdims=True))
        weights, factor = np.exp(scaled - new_max), np.exp(old_max - new_max)
        new_sum = old_sum * factor + weights.sum(axis=1, keepdims=True)
        if ties_away:  # left in fp32, the weights would be rounded to even when they are written
            weights = ((weights.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
        return weights, new_max, new_sum, factor

    return softmax if first_row is None else softmax._replace(name=f"masked_softmax_{first_row}")


@vector_function(GU_CYCLES)
def scale_and_add(output: Array, factor: Array, product: Array) -> Any:
    return output * factor + product


class FlashAttnLite(Kernel[Lite]):
    def declare(self) -> None:
        cfg, chip, own = self.cfg, self.chip, SCHEDULES[self.cfg.version]
        message = f"This kernel needs arch 3510's direct paths, and {chip.name} has none. Use --chip A5."
        self.require(chip.direct_paths, message)
        self.require(cfg.s0 % SIDE == cfg.s1 % SIDE == 0, f"S0 and S1 must be multiples of {SIDE}.")
        self.require(cfg.groups <= chip.cube_cores, f"{chip.name} has only {chip.cube_cores} core groups.")
        self.rolls = own.look_ahead > 0
        message = f"LOOK_AHEAD and L0C_SLOTS are for v8 and v07 to v12, whose tiles roll. In {cfg.version} they are 0."
        self.require(self.rolls or cfg.look_ahead == cfg.l0c_slots == 0, message)
        self.search_space = {"version": tuple(FIRST if cfg.version in FIRST else REWRITTEN)}
        if self.rolls:
            self.search_space |= {"look_ahead": (0, 2, 3, 4, 5), "l0c_slots": (0, 2, 3, 4)}

        self.schedule = own._replace(
            look_ahead=cfg.look_ahead or own.look_ahead,
            l0c=cfg.l0c_slots or own.l0c or own.l0,
            fused=own.fused and not cfg.unfused,
        )
        self.key_tiles = cfg.s1 // SIDE
        self.groups = cfg.groups or own.groups or chip.cube_cores
        # The source is persistent: a group takes its rows lap by lap. On the long rows at which v1 to v8 were timed, a
        # block for each lap is within 0.5% of that, and cheaper to prove and replay.
        self.persistent = cfg.version == "v0" or cfg.version in REWRITTEN
        self.blocks = range(min(cfg.s0 // SIDE, self.groups) if self.persistent else cfg.s0 // SIDE)

        self.q = self.input("q", cfg.s0, SIDE, bf16, deviation=1.5)
        self.k = self.input("k", cfg.s1, SIDE, bf16, deviation=1.5)
        self.v = self.input("v", cfg.s1, SIDE, bf16, deviation=1.5)
        self.o = self.output("o", cfg.s0, SIDE, bf16)
        cycles, ties_away = FUSED_SOFTMAX_CYCLES if self.schedule.fused else cfg.p_cycles, own.direct == 2
        self.softmax = softmax_function(cycles, ties_away)
        self.masked_softmax = [softmax_function(cycles, ties_away, first_row) for first_row in (0, HALF)]
        self.declare_buffers()
        self.declare_signals()

    def declare_buffers(self) -> None:
        """Tile t takes slot t of each, going round."""
        direct, near, l0 = self.schedule.direct, self.schedule.slots, self.schedule.l0
        far = self.schedule.look_ahead or near  # slots of what must last until the tile's PV or GU

        self.q_tile = self.buffer("L1", "Q", SIDE, SIDE, bf16, "NZ")
        self.k_tiles = self.buffers(near, "L1", "K", SIDE, SIDE, bf16, "ZN")
        self.v_tiles = self.buffers(far, "L1", "V", SIDE, SIDE, bf16, "NZ")
        self.p_tiles = self.buffers(far, "L1", "P", SIDE, SIDE, bf16, "NZ")
        self.left = self.buffers(l0, "L0A", "left operand", SIDE, SIDE, bf16)
        self.right = self.buffers(l0, "L0B", "right operand", SIDE, SIDE, bf16)
        self.accumulators = self.buffers(self.schedule.l0c, "L0C", "accumulator", SIDE, SIDE, fp32, "NZ")

        self.scores = self.buffers(near, "UB", "scores", HALF, SIDE)
        self.products = self.buffers(near, "UB", "PV", HALF, SIDE)
        self.factors = self.buffers(far, "UB", "factor", HALF, 1)
        self.running_max = self.buffer("UB", "max", HALF, 1)
        self.running_sum = self.buffer("UB", "sum", HALF, 1)
        self.running_output = self.buffer("UB", "running output", HALF, SIDE)
        self.result = self.buffer("UB", "bf16 output", HALF, SIDE, bf16)
        if direct < 2:
            self.staging = self.buffers(1, "UB", "staging", HALF, SIDE, bf16)
            self.global_p = self.buffer("global", "p_slot", SIDE, SIDE, bf16)
        else:  # in strips, as L1 wants it, with a spare row in each
            self.staging = self.buffers(near, "UB", "staging", HALF + 1, SIDE, bf16, "NZ")
        if direct == 0:
            self.global_scores = self.buffer("global", "scores_slot", SIDE, SIDE)
            self.global_product = self.buffer("global", "pv_slot", SIDE, SIDE)

    def declare_signals(self) -> None:
        direct, rolls = self.schedule.direct, self.rolls
        v_ids = range(2, 2 + self.v_tiles.count)
        self.q_free, self.q_loaded = Event("MTE1", "MTE2", 7), Event("MTE2", "MTE1", 7)
        self.k_free, self.v_free = Events("MTE1", "MTE2", (0, 1)), Events("MTE1", "MTE2", v_ids)
        self.k_loaded, self.v_loaded = Events("MTE2", "MTE1", (0, 1)), Events("MTE2", "MTE1", v_ids)
        self.l0 = Multiplier(self.left, self.right)
        self.operands_free = self.l0.free
        self.accumulator_free = Events("FIX", "M", range(self.accumulators.count))
        self.staging_free, self.result_free = Events("MTE3", "V", (0, 1)), Event("MTE3", "V", 2)

        def ids(first: int, buffers: Buffers) -> range:
            return range(first, first + buffers.count)

        # A wait for a flag holds only the first pipe that needs the data, so the other pipes run on.
        on_cube, on_vector = "MTE1" if direct == 2 else "MTE2", "V" if direct else "MTE2"
        self.scores_ready = Flags(ids(0, self.scores), "scores ready", "FIX", on_vector, "data from QK")
        self.product_ready = Flags(ids(2, self.products), "PV ready", "FIX", on_vector, "data from PV")
        self.p_ready = Flags(ids(4, self.p_tiles), "P ready", "MTE3", on_cube, "data from P")
        # For single tiles. Where this holds MTE1 and not MTE2, the next K loads early.
        self.tile_done = Flag(8, "tile done", "V", "MTE1" if self.schedule.locks else "MTE2", "data from GU")
        self.loads_v_after_p = self.schedule.l0 == 2 and not (rolls or self.schedule.early_v)
        self.p_ready_for_load = Flags(ids(8, self.p_tiles), "P ready, for MTE2", "MTE3", "MTE2", "data from P")
        # For rolling tiles. The source sends these back on the ids of "ready". Their own tell them apart in a timeline.
        self.scores_free = Flags(ids(10, self.scores), "scores freed", "V", "FIX", "FIFO credit")
        self.product_free = Flags(ids(12, self.products), "PV freed", "V", "FIX", "FIFO credit")

        # These let the FIFOs view draw how full the slots are.
        self.ring("scores", self.scores, ("QK", "P"), self.scores_ready[0])
        self.ring("p", self.p_tiles, ("P", "PV"), self.p_ready[0])
        self.ring("pv", self.products, ("PV", "GU"), self.product_ready[0])

        # What is free at the start. It is set before the first tile, and taken back after the last.
        self.locks_l0 = self.schedule.locks and self.schedule.slots == 2  # a single tile has no one to lock out
        self.cube_tokens = [self.q_free, *([*self.operands_free, *self.accumulator_free] if self.locks_l0 else [])]
        self.cube_tokens += [*(self.v_free if self.schedule.l0 == 2 else []), *(self.k_free if rolls else [])]
        self.vector_tokens = [self.result_free, *(self.staging_free if rolls else [])]
        self.credits = [*self.scores_free, *self.product_free] if rolls else []

    # The loops. A lap is one block of rows

    @property
    def is_persistent(self) -> bool:
        return self.persistent

    def items(self, block: int) -> range:
        return range(block, self.cfg.s0 // SIDE, self.groups)

    def size(self, rows: int) -> int:
        """The tiles of keys that a block of rows sees."""
        return min(rows + 1, self.key_tiles) if self.cfg.causal_mask else self.key_tiles

    def cube(self, c: Core) -> None:
        self.open_cube(c)
        for lap in self.laps(c):
            tiles, _ = self.extent(c, lap)
            self.load_q(c, lap)
            for is_early, t in self.order(tiles):
                (self.qk if is_early else self.pv)(c, t)
                if is_early and t == tiles - 1:
                    self.free_q(c)
            if self.schedule.slots == 1:
                self.await_lap(c)
        self.close_cube(c)

    def vector(self, c: Core) -> None:
        self.open_vector(c)
        for lap in self.laps(c):
            tiles, diagonal = self.extent(c, lap)
            self.clear_state(c)
            for is_early, t in self.order(tiles):
                if is_early:
                    self.p(c, t, t == diagonal)
                else:
                    self.gu(c, t)
            self.store_output(c, lap)
        self.close_vector(c)

    def order(self, tiles: int) -> list[tuple[bool, int]]:
        """Each tile twice: for a core's early stage, and for its late one."""
        if self.rolls:
            steps = ahead(range(tiles), self.schedule.look_ahead - 1)
            return [(not late, t) for step in steps for late, t in enumerate(step) if t is not None]
        # Single tiles, or pairs. This order protects the slots of UB and of P, so they need no credits.
        batches = (range(t, min(t + self.scores.count, tiles)) for t in range(0, tiles, self.scores.count))
        return [(is_early, t) for batch in batches for is_early in (True, False) for t in batch]

    def laps(self, c: Core) -> Iterable[int]:
        items: Iterable[int] = c.items() if self.persistent else [0]
        return items

    def rows(self, c: Core, lap: int) -> int:
        """Which block of rows this is."""
        return lap if self.persistent else c.block

    def extent(self, c: Core, lap: int) -> tuple[int, int | None]:
        """How many tiles the lap has, and which lies on the diagonal."""
        if not self.cfg.causal_mask:
            return self.key_tiles, None
        return self.size(self.rows(c, lap)), self.rows(c, lap)

    # The stages

    @stage("QK")
    def qk(self, c: Core, t: int) -> None:
        if self.rolls:
            self.qk_rolling(c, t)
        elif self.schedule.l0 == 2:
            self.qk_doubled(c, t)
        else:
            self.qk_in_turn(c, t)

    @stage("P")
    def p(self, c: Core, t: int, is_masked: bool) -> None:
        direct, scores, mine = self.schedule.direct, self.scores[t], c.half * HALF
        weights = self.staging[t].reshape(HALF, SIDE, pitch=HALF + 1 if direct == 2 else 0)
        if self.rolls:
            c.wait(self.staging_free[t])
        c.wait(self.scores_ready[t])
        if direct == 0:
            c.load(scores, self.global_scores[mine : mine + HALF])
            c.sync("MTE2", "V")

        softmax = self.masked_softmax[c.half] if is_masked else self.softmax
        state = self.running_max, self.running_sum
        c.apply(softmax, [weights, *state, self.factors[t]], [scores, *state])
        if self.rolls:
            c.set(self.scores_free[t])

        c.sync("V", "MTE3", t % 2)
        if direct == 2:
            c.insert(self.p_tiles[t][mine : mine + HALF], weights)
        else:
            c.store(self.global_p[mine : mine + HALF], weights)
            c.sync("MTE3", "V")
        if self.rolls:
            c.set(self.staging_free[t])
        c.set(self.p_ready[t])
        if self.loads_v_after_p:
            c.set(self.p_ready_for_load[t])

    @stage("PV")
    def pv(self, c: Core, t: int) -> None:
        c.wait(self.p_ready[t])
        if self.rolls:
            self.pv_rolling(c, t)
        elif self.schedule.l0 == 2:
            self.pv_doubled(c, t)
        else:
            self.pv_in_turn(c, t)

    @stage("GU")
    def gu(self, c: Core, t: int) -> None:
        output, product = self.running_output, self.products[t]
        c.wait(self.product_ready[t])
        if self.schedule.direct == 0:
            c.load(product, self.global_product[c.half * HALF : (c.half + 1) * HALF])
            c.sync("MTE2", "V")
        if not self.schedule.fused:
            c.apply(scale_and_add, [output], [output, self.factors[t], product])
        elif t == 0:
            c.muls(output, product, 1)  # a copy
        else:
            fused_update(c, output, self.factors[t], product)
        if self.schedule.slots == 1:
            c.set(self.tile_done)
        elif self.rolls:
            c.set(self.product_free[t])

    # The cube up to v3 and v04: L0A, L0B and L0C have one slot, so the matmuls take turns

    def qk_in_turn(self, c: Core, t: int) -> None:
        if self.schedule.slots == 1 and t > 0:
            c.wait(self.tile_done)
        self.load_k(c, t)
        c.sync("MTE2", "MTE1", t % 2)
        if self.locks_l0:
            c.wait(self.operands_free[0])
        c.extract(self.right[0], self.k_tiles[t])
        c.extract(self.left[0], self.q_tile)
        target = self.scores[t] if self.schedule.direct else self.global_scores
        self.multiply_in_turn(c, target, self.scores_ready[t])

    def pv_in_turn(self, c: Core, t: int) -> None:
        direct, locks = self.schedule.direct, self.schedule.locks
        if direct < 2:
            c.load(self.p_tiles[t], self.global_p)
            if locks:
                c.sync("MTE2", "MTE1", 2)
            else:
                c.barrier("ALL")
        if self.locks_l0:
            c.wait(self.operands_free[0])
        c.extract(self.left[0], self.p_tiles[t])
        if direct < 2 and not locks:
            c.barrier("ALL")
        if direct == 2 or not locks:
            c.sync("MTE1", "MTE2")
        self.load_v(c, t)
        c.sync("MTE2", "MTE1", 3)
        c.extract(self.right[0], self.v_tiles[t])
        self.multiply_in_turn(c, self.products[t] if direct else self.global_product, self.product_ready[t])

    def multiply_in_turn(self, c: Core, target: Matrix, ready: Flag) -> None:
        c.sync("MTE1", "M")
        if self.locks_l0:
            c.wait(self.accumulator_free[0])
        c.mmad(self.accumulators[0], self.left[0], self.right[0])
        if self.locks_l0:
            c.set(self.operands_free[0])
        c.sync("M", "FIX")
        if self.schedule.direct:
            c.move_split(target, self.accumulators[0])
        else:
            c.store(target, self.accumulators[0])
        c.set(ready)
        if self.locks_l0:
            c.set(self.accumulator_free[0])
        elif self.schedule.slots == 2:
            c.sync("FIX", "S")  # the scalar unit waits, so nothing of the next matmul starts early

    # The cube in v4, v5, v05 and v06: a tile keeps one slot of L0A, L0B and L0C from its QK to its PV

    def qk_doubled(self, c: Core, t: int) -> None:
        s = t % 2
        c.wait(self.operands_free[s])
        c.extract(self.left[s], self.q_tile)
        if self.schedule.early_v:
            c.wait(self.v_free[s])
        self.load_k(c, t)
        if self.schedule.early_v:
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
        if self.loads_v_after_p:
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

    # The cube in v8 and from v07 on: every slot has a lock of its own, and the matmuls of both kinds go round L0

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
        c.sync("M", "FIX", slot)
        c.wait(free)
        c.move_split(target, self.accumulators[slot])
        c.set(ready, self.accumulator_free[slot])

    # What all versions share

    def load_k(self, c: Core, t: int) -> None:
        c.load(self.k_tiles[t], self.k[t * SIDE : (t + 1) * SIDE].T)

    def load_v(self, c: Core, t: int) -> None:
        c.load(self.v_tiles[t], self.v[t * SIDE : (t + 1) * SIDE])

    @stage()
    def open_cube(self, c: Core) -> None:
        c.set(*self.cube_tokens)

    @stage()
    def load_q(self, c: Core, lap: int) -> None:
        """The source doubles Q and O to overlap its laps. Here each is freed as soon as it can be, to the same end."""
        c.wait(self.q_free)
        c.load(self.q_tile, self.q.part(SIDE, SIDE, top=self.rows(c, lap) * SIDE))
        c.set(self.q_loaded)
        c.wait(self.q_loaded)

    @stage()
    def free_q(self, c: Core) -> None:
        c.set(self.q_free)

    @stage()
    def await_lap(self, c: Core) -> None:
        c.wait(self.tile_done)

    @stage()
    def close_cube(self, c: Core) -> None:
        c.wait(*self.cube_tokens, *self.credits)

    @stage()
    def open_vector(self, c: Core) -> None:
        c.set(*self.vector_tokens, *self.credits)

    @stage()
    def clear_state(self, c: Core) -> None:
        c.fill(self.running_max, MASKED)
        c.fill(self.running_sum, 0)
        if not self.schedule.fused:
            c.fill(self.running_output, 0)

    @stage()
    def store_output(self, c: Core, lap: int) -> None:
        c.rowdiv(self.running_output, self.running_output, self.running_sum)
        c.wait(self.result_free)
        c.cvt(self.result, self.running_output)
        c.sync("V", "MTE3", 2)
        c.store(self.o.part(HALF, SIDE, top=self.rows(c, lap) * SIDE + c.half * HALF), self.result)
        c.set(self.result_free)

    @stage()
    def close_vector(self, c: Core) -> None:
        c.wait(*self.vector_tokens)

    def reference(self, rows: slice, inputs: Mapping[str, Array]) -> Array:
        last_keys = np.arange(self.cfg.s0)[rows] if self.cfg.causal_mask else None
        return attention(inputs["q"][rows], inputs["k"], inputs["v"], last_keys)
