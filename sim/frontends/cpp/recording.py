"""Makes programs from a C++ file."""

from typing import Any

from sim.chips import Chip
from sim.frontends.cpp.source import Call, Source
from sim.program.program import Program
from sim.program.sampling import Excerpt


class CppRecording:
    """A `Recorder`. The compilers start as soon as it is made."""

    def __init__(self, source: Source, call: Call, chip: Chip, origin: Any = None) -> None:
        self._source, self._call, self._chip, self._origin = source, call, chip, origin

    @property
    def failures(self) -> list[tuple[str, str]]:
        """The assertions that fail, each as its rule and its words with FILE:LINE. If any does, there is no program."""
        raise NotImplementedError

    @property
    def blocks(self) -> int:
        """Of the launch."""
        raise NotImplementedError

    def __call__(self, only: Excerpt | None) -> Program:
        raise NotImplementedError
