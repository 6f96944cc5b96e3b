"""The multiply from L1 through L0A and L0B."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.lang.core import Core
from sim.lang.memory import Buffers, Matrix
from sim.lang.signals import Event, Guarded
from sim.program.instructions import ELEMENT_BYTES, STRIP, padded


class Fed(NamedTuple):
    """An operand in L1, with what its extract must wait for and what it then sets."""

    matrix: Matrix
    ready: Sequence[Event] = ()
    free: Sequence[Event] = ()


class Multiplier:
    """Takes turns among the slots of L0A and L0B. A block sets `free` as it opens, and waits for it at its exit."""

    def __init__(self, left: Buffers, right: Buffers, *, settles: bool = True) -> None:
        """Unless it `settles`, mmads into a small accumulator have no barrier between them."""
        ids = range(left.count)
        self._left, self._right = Guarded(left, "MTE1", "M", ids, ids), right
        self.free, self._settles = self._left.free, settles

    def multiply(
        self, c: Core, result: Matrix, a: Matrix | Fed, b: Matrix | Fed, init: bool = True, final: bool = True,
        after: Sequence[Event] = (),
    ) -> None:  # fmt: skip
        """One mmad, which also waits for `after`."""
        a, a_ready, a_free = a if isinstance(a, Fed) else (a, (), ())
        b, b_ready, b_free = b if isinstance(b, Fed) else (b, (), ())
        side = c.turn(self._left)
        left, right = self._left[side].reshape(a.rows, a.cols), self._right[side].reshape(b.rows, b.cols)
        c.wait(*a_ready, self.free[side])
        c.extract(left, a)
        c.set(*a_free)
        c.wait(*b_ready)
        c.extract(right, b)
        c.set(*b_free)
        c.hand_over(self._left, side)
        c.wait(*after)
        if self._settles and not init:
            c.settle(result)
        c.mmad(result, left, right, init, final)
        c.free(self._left, side)

    def in_segments(self, c: Core, result: Matrix, a: Matrix, b: Matrix, depth: int, init: bool, final: bool) -> None:
        """An mmad for each `depth` of the inner dimension."""
        for start in range(0, a.cols, depth):
            end = min(start + depth, a.cols)
            self.multiply(c, result, a[:, start:end], b[start:end], init and start == 0, final and end == a.cols)

    def in_fitting_segments(
        self, c: Core, result: Matrix, a: Matrix, b: Matrix, init: bool = True, final: bool = True
    ) -> None:
        """The deepest segments that a slot of L0A and one of L0B hold."""
        sides = (self._left, a.rows), (self._right, b.cols)
        depth = min(slots.region.slot_bytes // (padded(side) * ELEMENT_BYTES[a.dtype]) for slots, side in sides)
        self.in_segments(c, result, a, b, max(depth // STRIP, 1) * STRIP, init, final)
