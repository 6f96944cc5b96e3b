"""Named stretches of memory: where a kernel puts its buffers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Address = TypeVar("Address", int, NDArray[np.int64])


@dataclass(frozen=True)
class Region:
    """A buffer of equal slots, in an on-chip space or in a global buffer of its own."""

    space: str
    name: str
    address: int
    slot_bytes: int
    slots: int = 1
    dtype: str = "float32"
    layout: str = "ND"
    stride: int = 0  # from one slot to the next, where they don't simply follow each other
    of_group: bool = True  # in global memory: a core group's blocks use one copy in turn. Else each block keeps its own

    def slot_address(self, slot: int) -> int:
        return self.address + slot * (self.stride or self.slot_bytes)

    def slot_at(self, address: Address) -> Address:
        return (address - self.address) // (self.stride or self.slot_bytes) % self.slots

    @property
    def end(self) -> int:
        return self.slot_address(self.slots - 1) + self.slot_bytes


def placed_bytes(regions: Iterable[Region], space: str) -> int:
    """The address just past the last buffer of a space."""
    return max((region.end for region in regions if region.space == space), default=0)


def itemise(regions: Iterable[Region], space: str) -> str:
    """'Q 32,768 + K 2 × 32,768 + …'"""
    return " + ".join(
        f"{r.name} {f'{r.slots} × ' if r.slots > 1 else ''}{r.slot_bytes:,}" for r in regions if r.space == space
    )
