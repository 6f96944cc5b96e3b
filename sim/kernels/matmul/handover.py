"""The flags that pass tiles from the cube to the vector cores through the workspace."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.kernels.matmul.layout import Layout
from sim.program.instructions import FLAG_LIMIT
from sim.program.program import Flag, Ints

FLAG_PAIRS = 5  # there are 11 ids, so the slots of a longer ring share pairs


def stored(pair: int) -> int:
    return 2 * pair


def consumed(pair: int) -> int:
    return 2 * pair + 1


FLAGS = {stored(pair): Flag("tile stored", "data from Store") for pair in range(FLAG_PAIRS)}
FLAGS |= {consumed(pair): Flag("workspace slot consumed", "FIFO credit") for pair in range(FLAG_PAIRS)}


class HandOver(NamedTuple):
    """A column for each task of one core."""

    address: Ints  # of its slot
    pair: Ints  # of flags
    needs_credit: NDArray[np.bool_]
    gives_credit: NDArray[np.bool_]

    @property
    def unclaimed(self) -> Ints:
        """For each pair, the credits that the cube has still to take when it ends."""
        given, taken = (self.pair[chosen] for chosen in (self.gives_credit, self.needs_credit))
        return np.bincount(given, minlength=FLAG_PAIRS) - np.bincount(taken, minlength=FLAG_PAIRS)


def hand_over(layout: Layout, block: int, tasks: int) -> HandOver:
    ring, turn = layout.workspace, np.arange(tasks)
    slot = turn % ring.slots
    address = block * ring.end + slot * ring.slot_bytes
    if layout.config.workspace_reuse:
        return HandOver(address, slot % FLAG_PAIRS, turn >= ring.slots, turn >= 0)
    # No slot is used twice, so credits only keep the counter of stored tiles from overflowing.
    place = turn % FLAG_LIMIT
    return HandOver(address, 0 * turn, (place == 0) & (turn > 0), np.equal(place, FLAG_LIMIT - 1))
