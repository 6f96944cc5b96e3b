"""A C++ file, and the call that launches a kernel in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from sim.program.program import Assumption, GlobalTensor
from sim.support.files import read_bytes

REVISIONS = ("2026-03", "2026-08")  # of pto-isa: defdb75f and 3186c381
LAUNCHES = ("mixed", "cube", "vector")


@dataclass(frozen=True)
class Source:
    path: str
    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE
    include_dirs: tuple[str, ...] = ()

    def files(self) -> Mapping[str, bytes]:
        """The file and every user's file that it includes, as last read. Before any build, the file alone."""
        return last_read.get(self) or {self.path: read_bytes(self.path)}


last_read: dict[Source, Mapping[str, bytes]] = {}


@dataclass(frozen=True, eq=False)
class Call:
    """A bare name that the file does not declare is a global buffer, and so is each of `tensors` and `tables`.

    One that is in neither is as long as what is touched. It is an input if it is only read, and else a workspace.
    """

    text: str  # 'scale<256>(x, out, 24576)': a __global__ function, or a host function that launches one
    blocks: int | None = None  # of a __global__ function; 1 by default
    cores: str = ""  # one of LAUNCHES; inferred from the pipes if empty
    revision: str = REVISIONS[-1]  # of the library
    tensors: Mapping[str, GlobalTensor] = field(default_factory=dict)
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # contents that the kernel may read as scalars
    names: Mapping[tuple[str, int], str] = field(default_factory=dict)  # of on-chip buffers, by space and address
    stages: Mapping[str, str] = field(default_factory=dict)  # other names for stages, by the name of their function
    assumptions: Sequence[Assumption] = ()
