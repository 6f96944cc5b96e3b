"""Named stretches of memory: where a kernel puts its buffers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.program.instructions import Operand, padded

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

    def slot_address(self, slot: int) -> int:
        return self.address + slot * (self.stride or self.slot_bytes)

    def slot_at(self, address: Address) -> Address:
        return (address - self.address) // (self.stride or self.slot_bytes) % self.slots

    @property
    def end(self) -> int:
        return self.slot_address(self.slots - 1) + self.slot_bytes

    def matrix(
        self, rows: int, cols: int, slot: int = 0, *, offset: int = 0, pitch: int = 0, shift: str = ""
    ) -> Operand:
        """A matrix `offset` bytes into a slot, dense unless a pitch is given."""
        if not pitch:
            pitch = cols if self.layout in ("ND", "ZN") else rows
            pitch = pitch if self.layout in ("ND", "DN") else padded(pitch)
        address = self.slot_address(slot) + offset
        return Operand(self.space, address, rows, cols, self.dtype, pitch, self.layout, self.name, shift)


class Allocator:
    """Places regions one after another in one space."""

    def __init__(self, space: str) -> None:
        self.space = space
        self.regions: list[Region] = []

    def place(self, name: str, slot_bytes: int, slots: int = 1, dtype: str = "float32", layout: str = "ND") -> Region:
        address = self.regions[-1].end if self.regions else 0
        self.regions.append(Region(self.space, name, address, slot_bytes, slots, dtype, layout))
        return self.regions[-1]


def global_buffer(name: str, slot_bytes: int, slots: int = 1, dtype: str = "float32", layout: str = "ND") -> Region:
    return Region(name, name, 0, slot_bytes, slots, dtype, layout)


def placed_bytes(regions: Iterable[Region], space: str) -> int:
    """The address just past the last buffer of a space."""
    return max((region.end for region in regions if region.space == space), default=0)


def itemise(regions: Iterable[Region], space: str) -> str:
    """'Q 32,768 + K 2 × 32,768 + …'"""
    return " + ".join(
        f"{r.name} {f'{r.slots} × ' if r.slots > 1 else ''}{r.slot_bytes:,}" for r in regions if r.space == space
    )
