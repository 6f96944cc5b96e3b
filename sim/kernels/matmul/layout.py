"""The sizes that follow from the constants, and where the buffers go."""

from typing import NamedTuple, TypeVar

from sim.chips import Chip
from sim.kernels.matmul.config import BASIC_BLOCK, IB_SHARE, MDL, Matmul
from sim.program.instructions import ELEMENT_BYTES, STRIP, Operand, padded
from sim.program.memory_map import Allocator, Region, global_buffer
from sim.program.program import Ints

Count = TypeVar("Count", int, Ints)


def pieces(size: Count, piece: int) -> Count:
    """How many pieces cover a size."""
    return -(-size // piece)


class Tensor(NamedTuple):
    """A row-major matrix in global memory, as a descriptor of KernelArgs gives it."""

    name: str
    rows: int
    cols: int
    dtype: str
    pitch: int
    offset: int = 0

    @property
    def elements(self) -> int:
        return self.offset + self.rows * self.pitch

    def address(self, row: Count, col: Count) -> Count:
        return (self.offset + row * self.pitch + col) * ELEMENT_BYTES[self.dtype]

    def window(self, rows: int, cols: int, top: int = 0, left: int = 0) -> Operand:
        """A part of it, counted from the call's offset of the same name."""
        address = (top * self.pitch + left) * ELEMENT_BYTES[self.dtype]
        return Operand(self.name, address, rows, cols, self.dtype, self.pitch, "ND", self.name, self.name)


class Feed(NamedTuple):
    """How one operand passes through L1: a ring of slots, each of which holds `width` rows by `panel` of K."""

    name: str
    width: int
    panel: int
    slots: int
    blocks_a_slot: int
    keeps_up_to: int  # a K of this length stays in L1 for the next task

    @property
    def slot_bytes(self) -> int:
        return 2 * padded(self.width) * padded(self.panel)

    @property
    def nbytes(self) -> int:
        return self.slots * self.slot_bytes


class Layout:
    """Defined for any constants, so that a rejected configuration can still be drawn."""

    def __init__(self, config: Matmul, chip: Chip) -> None:
        self.config, self.chip = config, chip
        self.cores = min(config.cores or chip.cube_cores, chip.cube_cores)
        self.m, self.n, self.k = config.m, config.n, config.k
        if config.mode == BASIC_BLOCK:
            self.m, self.n = padded(self.m, config.base_m), padded(self.n, config.base_n)
            self.k = padded(self.k, config.base_k * config.split_k)
        self.slice_k = self.k // config.split_k
        self.last_slice_k = self.k - (config.split_k - 1) * self.slice_k
        self.reduces = config.split_k > 1
        self.hands_over = config.epilogue != "none" and not self.reduces
        self._plan_feeds()
        self._describe_tensors()
        self.on_chip = [*self._place_cube(), *(self._place_vector() if self.reduces or self.hands_over else ())]

    def _plan_feeds(self) -> None:
        config = self.config
        self.a = self._feed("A", config.tile_m, config.base_m, config.step_ka, config.depth_a1)
        self.b = self._feed("B", config.tile_n, config.base_n, config.step_kb, config.depth_b1)
        self.shared = ""
        if config.mode == IB_SHARE:
            slots = pieces(self.last_slice_k, config.base_k)
            a, b = (feed._replace(slots=slots, keeps_up_to=self.last_slice_k) for feed in (self.a, self.b))
            only_a_fits = a.nbytes + self.b.nbytes <= self.chip.l1_bytes < self.a.nbytes + b.nbytes
            self.shared = config.shared_operand.upper().replace("AUTO", "A" if only_a_fits else "B")
            self.a, self.b = (a, self.b) if self.shared == "A" else (self.a, b)
        self.short_panel, self.long_panel = sorted((self.a.panel, self.b.panel))

    def _feed(self, name: str, width: int, base: int, step: int, depth: int) -> Feed:
        base_k, in_panels = self.config.base_k, self.config.mode == MDL
        panel = (step * base_k or self.config.tile_k) if in_panels else base_k
        blocks = pieces(width, base) * pieces(panel, base_k)
        slots = max(depth // blocks, 1) if depth else 1 + in_panels
        return Feed(name, width, panel, slots, blocks, panel if in_panels else panel * slots)

    def _describe_tensors(self) -> None:
        config, m, n, k = self.config, self.m, self.n, self.k
        self.x = Tensor("x", m, k, "float16", max(config.stride_x, k), config.offset_x)
        self.y = Tensor("y", n, k, "float16", max(config.stride_y, k), config.offset_y)
        self.v = Tensor("v", m, n, "float16", max(config.stride_v, n), config.offset_v)
        self.o = Tensor("o", m, n, config.output.dtype, max(config.stride_o, n), config.offset_o)
        self.scales = Tensor("scales", 1, n, "float32", n)
        self.partials = Tensor("partials", config.split_k * m, n, "float32", n)

    def _place_cube(self) -> list[Region]:
        config, l1 = self.config, Allocator("L1")
        self.a_slots = l1.place("A", self.a.slot_bytes, self.a.slots, "float16", "NZ")
        self.b_slots = l1.place("B", self.b.slot_bytes, self.b.slots, "float16", "ZN")
        halves, depth = 1 + config.l0_ping_pong, padded(config.base_k)
        self.left = Region("L0A", "left operand", 0, 2 * padded(config.base_m) * depth, halves, "float16")
        self.right = Region("L0B", "right operand", 0, 2 * padded(config.base_n) * depth, halves, "float16")
        self.accumulator = Region("L0C", "accumulator", 0, 4 * config.tile_m * config.tile_n, layout="NZ")
        return [*l1.regions, self.left, self.right, self.accumulator]

    def _place_vector(self) -> list[Region]:
        """As many rows in a pass as pTiles asks for and the budget allows, and at least one."""
        config, work = self.config, self.config.epilogue_dtype
        wanted = [  # name, type, matrices in a slot, slots
            ("input", "float32" if self.reduces else work, config.split_k, 2),
            ("v", "float16", config.epilogue == "add", 2),
            ("rounded", work, self.reduces and config.epilogue != "none" and work == "float16", 1),
            ("scratch", work, config.epilogue == "gelu" or (config.epilogue == "add" and work == "float32"), 1),
            ("output", config.output.dtype, 1, 2),
        ]
        row_bytes = sum(config.tile_n * ELEMENT_BYTES[dtype] * count * slots for _, dtype, count, slots in wanted)
        scale_bytes = 4 * config.tile_n * config.scales_columns
        fitting = (self.ub_budget - 2 * scale_bytes) // row_bytes
        self.pass_rows = max(min(fitting, STRIP * config.p_tiles or fitting, pieces(config.tile_m, 2)), 1)
        ub = Allocator("UB")
        for name, dtype, count, slots in wanted:
            if count:
                ub.place(name, count * self.pass_rows * config.tile_n * ELEMENT_BYTES[dtype], slots, dtype)
        if scale_bytes:
            ub.place("scales", scale_bytes, 2)
        self.ub = {region.name: region for region in ub.regions}
        return ub.regions

    @property
    def ub_budget(self) -> int:
        return self.config.ub_max_bits // 8 if self.config.ub_max_bits else self.chip.ub_bytes

    @property
    def share(self) -> tuple[int, int]:
        """The rows and columns of the output that a core takes at a time."""
        config = self.config
        return (
            config.single_core_m or config.tile_m * (1 + (self.shared == "B")),
            config.single_core_n or config.tile_n * (1 + (self.shared == "A")),
        )

    @property
    def shares(self) -> int:
        """How many shares there are to deal, over all slices of K."""
        return pieces(self.m, self.share[0]) * pieces(self.n, self.share[1]) * self.config.split_k

    @property
    def most_tasks(self) -> int:
        """Of one core, were all its shares whole."""
        rows, cols = min(self.share[0], self.m), min(self.share[1], self.n)
        return pieces(self.shares, self.cores) * pieces(rows, self.config.tile_m) * pieces(cols, self.config.tile_n)

    @property
    def workspace(self) -> Region:
        config = self.config
        slot_bytes = config.tile_m * config.tile_n * ELEMENT_BYTES[config.epilogue_dtype]
        slots = config.workspace_buffers if config.workspace_reuse else self.most_tasks
        return global_buffer("workspace", slot_bytes, slots, config.epilogue_dtype)

    def workspace_slot(self, cols: int) -> Tensor:
        """A tile is dense in its slot, whatever its width."""
        return Tensor("workspace", self.config.tile_m, cols, self.config.epilogue_dtype, cols)

    @property
    def regions(self) -> list[Region]:
        return self.on_chip + [self.workspace] * self.hands_over

    @property
    def workspace_bytes(self) -> int:
        if self.reduces:
            return 4 * self.partials.elements
        return min(self.cores, self.shares) * self.workspace.end * self.hands_over
