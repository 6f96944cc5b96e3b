"""What to say of a kernel beside its verdict, and how far boards support its times."""

import itertools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from sim.lang.config import Changes
from sim.lang.declaring import declared
from sim.offers.offer import C, Offer
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Region, placed_bytes
from sim.program.program import Ints

MEASURED, EXTRAPOLATED, UNVALIDATED = "measured", "extrapolated", "unvalidated"
EVIDENCE_NOTES = {
    MEASURED: "inside the range of the board measurements",
    EXTRAPOLATED: "no board measurement covers these constants",
    UNVALIDATED: "no board measurement of this kernel on this chip",
}


class TileMap(NamedTuple):
    """Both are [tile row, tile column] of the output."""

    owners: Ints  # the core group that takes each tile
    order: Ints  # its place in the order in which they are dealt


class Facts(Offer[C]):
    """All but `evidence` and `tile_map` are also asked of a configuration that is rejected."""

    title = ""  # by default, the kernel's name
    caveat = "No rules of ours cover this kernel: its verdict rests on its own limits, the checker and a replay."
    # Where constants are many: those that matter most, in words (empty if the label says it). The page folds the rest.
    foremost: ClassVar[Mapping[str, str]] = {}

    def evidence(self) -> str:
        return UNVALIDATED

    @property
    def regions(self) -> list[Region]:
        return list(self.kernel._all_regions())

    @property
    def private_bytes(self) -> int:
        """Of one block's own buffers in global memory."""
        return sum(region.end for region in self.regions if region.space not in ON_CHIP)

    def placed(self) -> tuple[int, int]:
        """Bytes of L1 and of UB."""
        return placed_bytes(self.regions, "L1"), placed_bytes(self.regions, "UB")

    def workspace_bytes(self) -> int:
        """With a set of the blocks' own buffers for each core group, or for each block that keeps its own."""
        kernel = declared(self.cfg, self.chip)  # its blocks may be an iterator
        groups = len(list(itertools.islice(kernel.blocks, max(kernel.groups, 0))))
        shared = sum(tensor.nbytes for tensor in kernel._all_tensors().values() if tensor.role == "workspace")
        of_blocks = sum(region.end for region in self.regions if not region.of_group)
        blocks = len(list(kernel.blocks)) if of_blocks else 0
        return shared + groups * (self.private_bytes - of_blocks) + blocks * of_blocks

    def derived(self) -> dict[str, Any]:
        """Figures worth showing beside the constants."""
        return {}

    def in_force(self) -> Changes:
        """The constants that the kernel ignores here, each with the value that it uses instead."""
        return {}

    def tile_map(self) -> TileMap | None:
        """If the kernel deals the tiles of its output to the cores itself."""
        return None
