"""Makes programs from a C++ file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.chips import Chip
from sim.frontends.cpp import tools
from sim.frontends.cpp.assembling import Assembly
from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.diagnostics import Failure, Rejected
from sim.frontends.cpp.launches import Launch, lengths
from sim.frontends.cpp.running import Run
from sim.frontends.cpp.source import LAUNCHES, REVISIONS, Call, Source
from sim.program.program import Program, check_block
from sim.program.sampling import Excerpt
from sim.support.errors import InputError

_WHOLE_AT_ONCE = 2**22  # instructions. Of a larger launch, blocks are recorded as they are asked for


class _Start(NamedTuple):
    launch: Launch
    runs: list[Run]
    whole: Assembly | None


class CppRecording:
    """A `Recorder`. The compilers start as soon as it is made, and any thread may use it."""

    def __init__(self, source: Source, call: Call, chip: Chip, origin: Any = None) -> None:
        if call.revision not in REVISIONS:
            raise InputError(f"the library's revision is one of {', '.join(REVISIONS)}, not {call.revision!r}")
        if call.cores not in ("", *LAUNCHES):
            raise InputError(f"a launch is one of {', '.join(LAUNCHES)}, not {call.cores!r}")
        if call.blocks is not None and not 0 < call.blocks < 2**31:
            raise InputError(f"blocks must be a positive number that fits a launch, not {call.blocks}")
        self._chip, self._origin, self._start = chip, origin, tools.begun(_start, source, call, chip)

    @property
    def failures(self) -> list[Failure]:
        """The assertions that fail, each as its rule and its words with FILE:LINE. If any does, there is no program."""
        try:
            tools.awaited(self._start)
        except Rejected as rejection:
            return rejection.failures
        return []

    @property
    def blocks(self) -> int:
        """Of the launch."""
        return tools.awaited(self._start).launch.blocks

    def lengths(self, blocks: Sequence[int]) -> list[int]:
        """About how many instructions each of these has, without making a program."""
        launch, runs, whole = tools.awaited(self._start)
        counts: list[int] = lengths(runs if whole else launch.runs(sorted(set(blocks))), launch.blocks)[
            list(blocks)
        ].tolist()
        return counts

    def __call__(self, only: Excerpt | None) -> Program:
        """The whole launch also where its blocks wait for one another."""
        launch, sample, assembly = tools.awaited(self._start)
        blocks = None if only is None or launch.has_meetings else sorted(only)
        for block in blocks or ():
            check_block(block, launch.blocks)
        if assembly is None:
            runs = launch.runs(range(launch.blocks)) if blocks is None else [*sample, *launch.runs(blocks)]
            assembly = Assembly(launch, runs, self._chip)
        return assembly.program(blocks, self._origin)


def _start(source: Source, call: Call, chip: Chip) -> _Start:
    launch = Launch(Build(source, call, chip.direct_paths))
    if launch.likely_instructions > _WHOLE_AT_ONCE and not launch.is_whole:
        return _Start(launch, launch.sample, None)
    runs = launch.sample if launch.is_whole else launch.runs(range(launch.blocks))
    return _Start(launch, runs, Assembly(launch, runs, chip))
