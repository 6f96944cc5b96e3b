"""Runs a build for one core of some blocks, and says why where that does not end well."""

import shutil
import struct
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.frontends.cpp import tools
from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.diagnostics import Rejected, cannot_follow
from sim.frontends.cpp.lines import DISTINCT, Line, Lines
from sim.frontends.cpp.rewriting import MAX_BUFFERS
from sim.program.program import Ints
from sim.program.sites import spell_site
from sim.support.errors import InputError, PastLimit

MAX_A_STREAM, MAX_INSTRUCTIONS, MAX_LINES, MAX_BLOCKS = 2**22, 2**24, 2**17, 2**20
MAX_IDLE_SECONDS, MAX_BYTES = 3, 2**30

# These mirror runtime.cpp.
ASKS_SUBBLOCK_COUNT, ASKS_CORE_INDEX, HAS_GUESSED = 1, 2, 4
_CANNOT_WRITE = 3
_STEP = np.dtype([("line", np.uint32), ("kept", np.uint32), ("offset", np.int64)])
_STREAM = np.dtype([(name, np.int64) for name in ("launch", "blocks", "block", "steps", "asked")])

_ENDINGS = {
    "idle": f"the kernel issues nothing for {MAX_IDLE_SECONDS} s. Does its loop end?",
    "memory": f"the kernel's own code passes the limit of {MAX_BYTES >> 30} GiB of memory",
    "stray": "a global tensor points to none of the call's buffers. Is its pointer null, or its offset past 512 GiB?",
    "outside": "an instruction is issued outside any launch. Call a __global__ function, or one that launches it",
    "addresses": "the system does not let the recorder reserve addresses. Is `ulimit -v` set?",
}
_LIMITS = {
    "long": f"one core passes the limit of {MAX_A_STREAM:,} instructions in a block. Does its loop end?",
    "lines": f"the kernel passes the limit of {MAX_LINES:,} distinct instructions. Does its loop end?",
    "total": f"the launch passes the limit of {MAX_INSTRUCTIONS:,} instructions",
}


class Job(NamedTuple):
    core: int
    blocks: Sequence[int]  # ascending. If empty: the first two, the middle one and the last
    is_mixed: bool
    guess: int = 0  # for data that only a board would have
    most_steps: int = MAX_A_STREAM
    is_on_first_core: bool = False  # else the core's id is the block's number


class Steps(NamedTuple):
    """Streams, one after another."""

    line: Ints
    kept: NDArray[np.uint32]  # how many of the last step's frames have not returned since
    offset: Ints
    edges: Ints  # the first step of each stream, and their end

    def of(self, streams: NDArray[np.bool_]) -> "Steps":
        if streams.all():
            return self
        counts = np.diff(self.edges)
        chosen = np.repeat(streams, counts)
        return Steps(self.line[chosen], self.kept[chosen], self.offset[chosen], np.append(0, counts[streams].cumsum()))


class Output:
    """What one process has written. It stays on disk for as long as this lasts."""

    def __init__(self, build: Build, job: Job) -> None:
        self.job, self._folder = job, Path(tempfile.mkdtemp(dir=build.folder))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        tables = [np.asarray(build.call.tables.get(name, ())).tobytes() for name in build.buffers]
        limits = job.most_steps, MAX_INSTRUCTIONS, MAX_LINES, MAX_IDLE_SECONDS, MAX_BYTES
        numbers = [
            job.core,
            job.is_mixed,
            build.is_a5,
            len(tables),
            job.guess,
            job.is_on_first_core,
            *limits,
            len(job.blocks),
        ]
        numbers += [*map(len, tables), *[0] * (MAX_BUFFERS - len(tables)), *job.blocks]
        given = b"".join([struct.pack(f"{len(numbers)}q", *numbers), *tables])
        try:
            status = tools.run([build.programs[job.core == 0]], self._folder, given, is_heard=False).returncode
        except subprocess.TimeoutExpired:
            raise InputError(f"{build.name} has run past the limit of {tools.MAX_SECONDS} s") from None
        except OSError as error:
            raise InputError(f"cannot run the build of {build.name}: {error.strerror}. TMPDIR can move it") from None
        if status or not (self._folder / "ending").stat().st_size:
            cause = "its temporary files cannot be written" if status == _CANNOT_WRITE else f"status {status}"
            raise InputError(f"{build.name}: its recording has ended early: {cause}")
        self.ending, where, calls, self.words = (self._folder / "ending").read_text("utf-8", "replace").split("\n", 3)
        self.block, self.asked = map(int, where.split())  # of the stream in which it has ended
        self.calls = [int(each) for each in reversed(calls.split()) if int(each) < 2**32]  # libraries move
        self.streams = self.read("streams", _STREAM)

    def read(self, name: str, dtype: Any = np.int64) -> NDArray[Any]:
        return np.fromfile(self._folder / name, dtype)

    def line_forms(self) -> Ints:
        return self.read("lines", DISTINCT)["form"]

    def forms(self) -> Ints:
        """For each step: all that it is, but for its number."""
        steps = self.read("steps", _STEP)
        return np.stack([self.line_forms()[steps["line"]], steps["offset"]])


class Run:
    """An output whose lines are numbered."""

    def __init__(self, build: Build, lines: Lines, job: Job) -> None:
        self._build, self._lines, self.core = build, lines, job.core
        self.output = output = Output(build, job)
        self.numbers = lines.numbers(output.read("lines", DISTINCT), output.read("frames"), job.core == 0)
        self.lines: list[Line] = [lines.all[number] for number in self.numbers.tolist()]
        self._chosen = np.ones(len(output.streams), bool)

    @property
    def streams(self) -> NDArray[np.void]:
        return self.output.streams[self._chosen]

    def keep_launch(self, launch: int) -> None:
        self._chosen = self.output.streams["launch"] == launch

    def steps(self) -> Steps:
        steps = self.output.read("steps", _STEP)
        edges = np.append(0, self.output.streams["steps"].cumsum())
        return Steps(self.numbers[steps["line"]], steps["kept"], steps["offset"], edges).of(self._chosen)

    def working_launches(self) -> set[int]:
        streams, works = self.output.streams, np.array([line.works for line in self.lines], bool)
        done = np.append(0, works[self.output.read("steps", _STEP)["line"]].cumsum())
        return set(streams["launch"][np.diff(done[np.append(0, streams["steps"].cumsum())]) > 0].tolist())

    def trouble(self) -> Exception | None:
        """Why it has not run to its end."""
        output, sites = self.output, self._lines.sites[self.core == 0]
        if output.ending == "done":
            return None
        with self._lines.lock:
            sites.learn(output.calls)
            place = spell_site(sites.stack(output.calls).site) or self._build.name
        if output.ending == "fail":
            return Rejected([("assertion", f"{place}: assertion failed: {' '.join(output.words.split())}")])
        if output.ending == "refuse":
            return cannot_follow(place, output.words)
        if output.ending == "crash":
            how = output.words or "crashes, on a bad pointer or a full stack"
            return InputError(f"{place}: the kernel {how}, in block {output.block}")
        if output.ending in _LIMITS:
            return PastLimit(f"{place}: {_LIMITS[output.ending]}")
        return InputError(f"{place}: {_ENDINGS[output.ending]}")
