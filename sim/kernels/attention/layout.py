"""Where LaunchTFA puts its buffers, and the limits that its source checks them against."""

from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.kernels.attention.handover import HandOver
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Allocator, Region, global_buffer

KIB = 1024
L1_LIMIT = 512 * KIB
UB_LIMIT_A2, UB_LIMIT_A5 = 192 * KIB, 256 * KIB
UB_TOP = 8 * KIB  # A2/A3: the library's scratch. A5: checked by the kernel, but not offered by the chip
L0_HALF, L0C_HALF = 32 * KIB, 64 * KIB
SHARED_RINGS_FROM = 25  # blocks; from here on the rings belong to the core group


def segment_depth(m: int, k: int, n: int) -> int:
    """The part of a matmul's inner dimension that one mmad takes."""
    fitting = (depth for depth in (256, 128, 64) if max(m, n) * depth * 2 <= L0_HALF)
    return min(next(fitting, 32), k)


class Layout:
    """Defined for any constants, so that a rejected configuration can still be drawn."""

    def __init__(self, config: Attention, chip: Chip) -> None:
        self.config, self.chip = config, chip
        self.handover = HandOver.of(config, chip)
        m, n, h = config.cube_s0, config.cube_s1, config.head_size
        self.qk_depth, self.pv_depth = segment_depth(m, h, n), segment_depth(m, n, h)
        self.ub_limit = UB_LIMIT_A5 if self.handover.a5 else UB_LIMIT_A2
        self.regions = [*self._place_cube(), *self._place_vector(), *self._place_global()]

    def _place_cube(self) -> list[Region]:
        m, n, h = self.config.cube_s0, self.config.cube_s1, self.config.head_size
        l1 = Allocator("L1")
        self.q_tile = l1.place("Q", 2 * m * h, 1, "float16", "NZ")
        self.k_tile = l1.place("K", 2 * h * n, 2, "float16", "ZN")
        self.p_tile = l1.place("P", 2 * m * n, 2, "float16", "NZ")
        self.v_tile = l1.place("V", 2 * n * h, 2, "float16", "NZ")
        left_bytes = 2 * m * max(self.qk_depth, self.pv_depth)
        right_bytes = 2 * max(n * self.qk_depth, h * self.pv_depth)
        self.left = Region("L0A", "left operand", 0, left_bytes, 2, "float16", stride=L0_HALF)
        self.right = Region("L0B", "right operand", 0, right_bytes, 2, "float16", stride=L0_HALF)
        self.accumulator = Region("L0C", "accumulator", 0, 4 * m * max(n, h), 2, layout="NZ", stride=L0C_HALF)
        return [*l1.regions, self.left, self.right, self.accumulator]

    def _place_vector(self) -> list[Region]:
        config, ub = self.config, Allocator("UB")
        column = 4 * config.vector_rows
        scores, output = column * config.cube_s1, column * config.head_size
        if self.handover.direct_results:
            self.scores = ub.place("scores", scores, 2)
            self.output = ub.place("running output", output)
            self.pv_input = ub.place("PV", output, 2)
        else:
            self.output = ub.place("running output", output)
            self.scores = self.pv_input = ub.place("input", max(scores, output), 2)
        self.local_max = ub.place("local max", column)
        self.running_max = ub.place("global max", column)
        if not self.handover.a5:
            ub.place("reduce scratch", scores // 8)
        self.mask = ub.place("scratch" if self.handover.a5 else "mask", scores)
        self.local_sum = ub.place("local sum", column)
        self.running_sum = ub.place("global sum", column)
        self.rescale = ub.place("exp_max ring", column, config.cv_fifo_size)
        self.half_p = ub.place("fp16 P", scores // 2, 2, "float16")
        self.ub_bytes = self.half_p.end
        self.checked_ub_bytes = self.ub_bytes - column  # the source's sum leaves one vector out
        staged = 2 * (config.slice_rows + 1) * config.cube_s1
        self.staging = Region("UB", "NZ staging", max(UB_LIMIT_A5 - staged, 0), staged, 1, "float16", "NZ")
        return ub.regions + [self.staging] * self.handover.direct_p

    def _place_global(self) -> list[Region]:
        config, handover = self.config, self.handover
        m, h, t, slots = config.cube_s0, config.head_size, config.tile_s1, config.cv_fifo_size
        self.q = global_buffer("q", 2 * config.s0 * h, dtype="float16")
        self.k = global_buffer("k", 2 * config.s1 * h, dtype="float16", layout="DN")
        self.v = global_buffer("v", 2 * config.s1 * h, dtype="float16")
        self.o = global_buffer("o", 4 * config.s0 * h)
        self.qk_ring = global_buffer("qk_ring", 4 * m * t, slots)
        self.p_ring = global_buffer("p_ring", 2 * m * t, slots, "float16")
        self.pv_ring = global_buffer("pv_ring", 4 * m * h, slots)
        self.debug = global_buffer("exp_max", 4 * m, slots)
        used = (not handover.direct_results, not handover.direct_p, not handover.direct_results)
        rings = [ring for ring, is_used in zip((self.qk_ring, self.p_ring, self.pv_ring), used, strict=True) if is_used]
        return rings + [self.debug] * config.intermediate_check

    @property
    def shares_rings(self) -> bool:
        return self.config.blocks >= SHARED_RINGS_FROM and not self.config.intermediate_check

    @property
    def workspace_bytes(self) -> int:
        """Global memory that the rings of a launch occupy."""
        sets = min(self.config.blocks, self.chip.cube_cores) if self.shares_rings else self.config.blocks
        return sets * sum(region.end for region in self.regions if region.space not in ON_CHIP)

    @property
    def used_ub_bytes(self) -> int:
        """As placed, less the second fp16 buffer if the longest row is one slice and so never reaches it."""
        one_slice = self.config.most_tiles * self.config.sub_tiles == 1
        return self.ub_bytes - self.half_p.slot_bytes * one_slice

    @property
    def ub_ceilings(self) -> list[int]:
        """The addresses that the placed buffers must not pass."""
        return [self.capacities["UB"]] + [self.staging.address] * self.handover.direct_p

    @property
    def capacities(self) -> dict[str, int]:
        """What the kernel can address: the chip's sizes, and no more than its source assumes."""
        sizes = {space: self.chip.capacity(space) for space in ON_CHIP}
        sizes["L1"] = min(sizes["L1"], L1_LIMIT)
        sizes["UB"] = min(sizes["UB"] + UB_TOP * self.handover.a5, self.ub_limit)
        return sizes
