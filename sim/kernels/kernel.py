"""What a kernel provides. Everything else in the project works through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.kernels.config import Config, Value
from sim.kernels.findings import Finding
from sim.numerics.memory import Tensors
from sim.program.memory_map import Region
from sim.program.program import Ints, Program
from sim.program.scheduler import Schedule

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """A numerical replay, ready to run."""

    program: Program
    blocks: Sequence[int]  # those to run, in order
    schedules: Sequence[Schedule]
    inputs: Tensors
    new_outputs: Callable[[], Tensors]  # zeroed tensors that the blocks write
    result: Callable[[Tensors], NDArray[np.float64]]  # the part of those that `reference` describes
    reference: NDArray[np.float64]
    rows: Ints  # the output row of each row of `reference`
    tolerance: float
    coverage: tuple[str, str]  # for people: the kind of part that is replayed, and which of them
    has_upstream_test: bool = False
    stages: Callable[[int, Schedule], dict[str, StageValues]] | None = None  # of a block, in pipeline order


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
        """Why its output would be wrong, and warnings."""

    @abstractmethod
    def deadlock(self, config: C, chip: Chip) -> Finding | None: ...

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
    def experiment(self, config: C, chip: Chip, inputs: str | Tensors, seed: int, all_blocks: bool) -> Experiment:
        """`inputs` is one of `input_patterns`, or the user's own tensors."""

    def facts(self, config: C, chip: Chip) -> dict[str, Any]:
        """Derived figures worth showing beside the constants, also of a configuration that is rejected."""
        return {}
