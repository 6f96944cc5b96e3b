"""LaunchTFA's template constants, and the figures that follow from them."""

from dataclasses import dataclass
from typing import ClassVar

from sim.errors import InputError
from sim.kernels.config import Config, constant

MAX_ROWS = 2**20
MAX_SQUARE = 262144


@dataclass(frozen=True, kw_only=True)
class Attention(Config):
    """One head of O = softmax(Q Kᵀ / sqrt(HEAD_SIZE)) V, and how LaunchTFA tiles it."""

    kernel: ClassVar[str] = "attention"

    s0: int = constant(128, "S0", "Query rows.", "Problem", maximum=MAX_ROWS)
    head_size: int = constant(128, "HEAD_SIZE", "Columns of Q, K, V and O.", "Problem")
    s1: int = constant(1024, "S1", "Key and value rows.", "Problem", maximum=MAX_ROWS)
    cube_s0: int = constant(128, "CUBE_S0", "Query rows of one block. A block runs on one core group.", "Tiling")
    cube_s1: int = constant(128, "CUBE_S1", "Key rows of one matmul (a sub-tile).", "Tiling")
    tile_s1: int = constant(
        256,
        "TILE_S1",
        "Key rows of one softmax step (a tile), which fills one FIFO slot.",
        "Tiling",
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
    def most_sub_tiles(self) -> int:
        """Those that the longest block computes: with the mask, up to the one that holds its first row."""
        if self.causal_mask:
            return (self.s0 - self.cube_s0) // self.cube_s1 + 1
        return self.most_tiles * self.sub_tiles

    @property
    def credited_tiles(self) -> int:
        """Tiles that a producer writes before it first waits for a credit: the slots, rounded up to whole periods."""
        return -(-self.cv_fifo_size // self.cons_sync_period) * self.cons_sync_period

    @property
    def shares_accumulator(self) -> bool:
        """Whether QK draws the half of L0C in which PV is still summing a tile's sub-tiles."""
        preloaded = self.qk_preload * self.sub_tiles
        out_of_step = self.cube_s1 != self.head_size and self.sub_tiles > 1 and preloaded % 2 == 1
        return out_of_step and self.most_sub_tiles > preloaded + 1
