"""Where the scalar unit reads data that only a board has, the kernel is run with guesses, which must not matter."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.diagnostics import cannot_follow
from sim.frontends.cpp.lines import Line
from sim.frontends.cpp.running import HAS_GUESSED, Output, Run
from sim.support.errors import InputError

_AT_RANDOM, _FLOAT = 1 << 32, 2 << 32  # as runtime.cpp reads a guess
_FLOATS = np.array([1, -1, 1e-3, 3e38, -np.inf], np.float32).view(np.uint32).tolist()
_GUESSES = (1, -1, _AT_RANDOM, _AT_RANDOM + 62, *(_FLOAT + bits for bits in _FLOATS))
_ALL_BLOCKS_UP_TO, _MOST_BLOCKS = 2**17, 4  # steps of a run; and past that, blocks of different lengths
_BRANCH = "a branch on computed data: what the kernel issues, or where, depends on the value that is read here"
_ADVICE = "Give it as a table, in a launch file"


def check_reads(build: Build, runs: Sequence[Run], known: Sequence[Line]) -> None:
    """Raises InputError for a read of what nobody supplied, and for a run that a guess has brought to a bad end."""
    written = {line.operands[0].space: line for line in known if line.writes_memory}
    for name in written.keys() & build.call.tables.keys():
        raise cannot_follow(written[name].place, f"a write to {name}, which is a table")
    for run in runs:
        reads = [line for line in run.lines if line.is_guessed]
        for line in reads:
            name = line.operands[0].space
            if name in build.call.tables:
                raise InputError(f"{line.place}: a scalar read falls outside the table {name}")
            if line.in_memory and name not in written:
                raise cannot_follow(line.place, f"a scalar read of {name}, which nobody supplied. {_ADVICE}")
        if reads and run.output.ending != "done" and run.output.asked & HAS_GUESSED and not _fails_alike(build, run):
            raise cannot_follow(reads[-1].place, _BRANCH)


def check_branches(build: Build, runs: Sequence[Run]) -> None:
    """Raises InputError unless these runs are the same with other guesses."""
    for run in runs:
        if (run.output.streams["asked"] & HAS_GUESSED).any() and (line := _telling_read(build, run)):
            raise cannot_follow(line.place, _BRANCH)


def _fails_alike(build: Build, run: Run) -> bool:
    job, is_quick = run.output.job._replace(blocks=[run.output.block]), run.output.ending in ("fail", "crash", "stray")
    guesses = [*_GUESSES, *_near(run.output.read("hints").tolist())] if is_quick else _GUESSES[:1]
    return run.output.ending != "idle" and all(
        Output(build, job._replace(guess=guess)).calls == run.output.calls for guess in guesses
    )


def _telling_read(build: Build, run: Run) -> Line | None:
    """The last one before a run with other data first differs."""
    streams = run.output.streams[run.output.streams["asked"] & HAS_GUESSED > 0]
    if streams["steps"].sum() > _ALL_BLOCKS_UP_TO:
        streams = streams[np.unique(streams["steps"], return_index=True)[1][-_MOST_BLOCKS:]]
    job = run.output.job._replace(
        blocks=sorted(set(streams["block"].tolist())), most_steps=int(streams["steps"].max()) + 1
    )
    first = Output(build, job)
    expected = first.forms()
    for guess in itertools.chain(_GUESSES, _near(first.read("hints").tolist())):
        trial = Output(build, job._replace(guess=guess))
        found = trial.forms()
        if trial.ending != "done" or not np.array_equal(found, expected):
            shared = min(found.shape[1], expected.shape[1])
            alike = np.append((found[:, :shared] != expected[:, :shared]).any(axis=0), True).argmax()
            by_form = dict(zip(run.output.line_forms().tolist(), run.lines, strict=True))
            before = (by_form[form] for form in expected[0, :alike][::-1].tolist())
            return next(line for line in itertools.chain(before, run.lines) if line.is_guessed)
    return None


def _near(compared: Sequence[int]) -> Iterator[int]:
    """The values that the kernel has compared the data with, and those just above."""
    for value in compared:
        yield from (value, value + 1) if value < 2**63 - 1 else ()
