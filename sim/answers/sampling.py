"""What a replay is asked to run."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sim.interpreter.tensors import Tensors


class Part(NamedTuple):
    """One block of a launch, or one of its items."""

    block: int
    item: int | None = None

    def __str__(self) -> str:
        return f"block {self.block}" if self.item is None else f"item {self.item} of block {self.block}"


class Sampling(NamedTuple):
    inputs: str | Tensors  # a pattern, or the user's own tensors
    seed: int = 0
    all_blocks: bool = False
    among: Sequence[int] | None = None  # the blocks that were recorded, if not all
    also: Collection[int] = ()  # blocks that must be run whole
    budget: int = 30_000  # instructions, within which more is run than the variants need
    only_longest: bool = False  # and not every variant
    doubtful: Collection[int] = ()  # blocks of which something must be run
    odd_items: Collection[tuple[int, int]] = ()  # if not all were recorded: a block, and a place in its list
    part: Part | None = None  # if only its output is to be judged
