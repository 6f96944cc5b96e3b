"""What a kernel provides. Everything else in the project works through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.checker.findings import Finding
from sim.checker.schedules import Schedule
from sim.chips import Chip
from sim.kernels.config import Config, Value
from sim.numerics.memory import Tensors
from sim.program.memory_map import Region
from sim.program.program import Ints, Program

MEASURED, EXTRAPOLATED, UNVALIDATED = "measured", "extrapolated", "unvalidated"
EVIDENCE_NOTES = {
    MEASURED: "inside the range of the board measurements",
    EXTRAPOLATED: "no board measurement covers these constants",
    UNVALIDATED: "no board measurement of this kernel on this chip",
}

C = TypeVar("C", bound=Config)
Changes = dict[str, Value]


class StageValues(NamedTuple):
    """One quantity of a block as computed and in fp64, each [tile, row, column]."""

    computed: NDArray[np.float32]
    reference: NDArray[np.float32]


class Sampling(NamedTuple):
    """What to replay: a few telling blocks, unless it says otherwise."""

    inputs: str | Tensors  # one of the kernel's patterns, or the user's own tensors
    seed: int = 0
    all_blocks: bool = False
    also: Sequence[int] = ()  # blocks that must be among them
    only: int | None = None  # this block, and what it takes to judge its output
    quick: bool = False  # as few as will do


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """A numerical replay, ready to run."""

    program: Program
    blocks: Sequence[int]  # those to run, in order
    inputs: Tensors
    new_outputs: Callable[[], Tensors]  # zeroed tensors that the blocks write
    result: Callable[[Tensors], NDArray[np.float64]]  # the part of those that `reference` describes
    reference: NDArray[np.float64]
    rows: Ints  # the output row of each row of `reference`
    tolerance: float
    coverage: tuple[str, str]  # for people: the kind of part that is replayed, and which of them
    has_upstream_test: bool = False
    stages: Callable[[int, Schedule], dict[str, StageValues]] | None = None  # of a block, in pipeline order
    stand_in: Program | None = None  # runs in place of the block that it was cut from

    @property
    def runs(self) -> list[tuple[Program, int]]:
        cut = self.stand_in
        return [(cut, 0) if cut and cut.first_block == block else (self.program, block) for block in self.blocks]


class Kernel(ABC, Generic[C]):
    title: ClassVar[str]
    caveat: ClassVar[str]  # what users should know of how faithful the model is
    input_patterns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def regions(self, config: C, chip: Chip) -> Sequence[Region]:
        """The buffers, also of a configuration that is rejected."""

    @abstractmethod
    def placed(self, config: C, chip: Chip) -> tuple[int, int]:
        """Bytes of L1 and of UB."""

    @abstractmethod
    def workspace_bytes(self, config: C, chip: Chip) -> int: ...

    @abstractmethod
    def rejections(self, config: C, chip: Chip) -> list[Finding]:
        """Why it would not compile. Raises InputError if it compiles but is too large to simulate."""

    # The rest is called only when there are no rejections, `fix` excepted.

    @abstractmethod
    def hazards(self, config: C, chip: Chip) -> list[Finding]:
        """What ordering cannot know, and better words for some of what it can."""

    def cause(self, finding: Finding, config: C, chip: Chip) -> str:
        """Which constants lie behind a finding of the checker, in a sentence or none."""
        return ""

    def replays_to_check(self, config: C) -> bool:
        """Whether a verdict needs a replay, since no rules cover the faults that ordering cannot see."""
        return False

    def not_checked(self, config: C) -> Iterator[str]:
        return iter(())

    @abstractmethod
    def fix(self, config: C, chip: Chip) -> Changes | None:
        """The smallest change that gives `ok` on a split chip: empty if none is needed, None if none exists."""

    @abstractmethod
    def build(self, config: C, chip: Chip) -> Program: ...

    @abstractmethod
    def flops(self, config: C) -> float: ...

    @abstractmethod
    def evidence(self, config: C, chip: Chip) -> str: ...

    @abstractmethod
    def neighbours(self, config: C, chip: Chip) -> Iterator[Changes]:
        """Changes of one constant that leave the problem as it is. They need not be legal."""

    @abstractmethod
    def experiment(self, config: C, chip: Chip, sampling: Sampling) -> Experiment: ...

    def facts(self, config: C, chip: Chip) -> dict[str, Any]:
        """Derived figures worth showing beside the constants, also of a configuration that is rejected."""
        return {}
