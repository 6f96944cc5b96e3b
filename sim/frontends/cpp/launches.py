"""Finds out which launch of a call does the work, and on which cores, and runs those."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import Future

import numpy as np

from sim.frontends.cpp import tools
from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.diagnostics import cannot_follow
from sim.frontends.cpp.guesses import check_branches, check_reads
from sim.frontends.cpp.lines import Line, Lines
from sim.frontends.cpp.running import ASKS_CORE_INDEX, ASKS_SUBBLOCK_COUNT, MAX_BLOCKS, MAX_INSTRUCTIONS, Job, Run
from sim.program.instructions import EVERY, PAIR
from sim.program.program import CORES_OF_LAUNCH, Ints
from sim.support.errors import InputError, PastLimit
from sim.support.progress import local_cores

_STEPS_A_RUN = 2**19  # bounds the memory that reading one takes


class Launch:
    """Making one runs a sample of the blocks."""

    def __init__(self, build: Build) -> None:
        self.build, self.lines = build, Lines(build)
        self._known: set[int] = set()  # the launch's number, once it is found
        self.kind = build.call.cores or "mixed"
        self._cores = [core for core in CORES_OF_LAUNCH[self.kind] if (core == 0) in build.programs]
        sample = self._run([Job(core, (), self.kind == "mixed") for core in self._cores])
        self.kind = build.call.cores or _kind_of(sample)
        # A file with no guards gives both builds the same work, which only one kind of core can do.
        strays = {run.core for run in sample if self.kind == "mixed" and _sides(run) == {run.core != 0}}
        self._cores = [
            core for core in self._cores if core in CORES_OF_LAUNCH[self.kind] and core not in strays
        ] or self._cores
        self._idle = [run.core for run in sample if run.core < 2 and run.core not in self._cores and not _sides(run)]
        is_same = self.kind == (build.call.cores or "mixed")
        self.sample = [run for run in sample if run.core in self._cores] if is_same else self.runs(())
        counts = {count for run in self.sample for count in run.streams["blocks"].tolist()}
        if len(counts) > 1:
            raise InputError(f"{build.name} launches {min(counts)} blocks in one build and {max(counts)} in the other")
        self.blocks: int = counts.pop()
        self.is_whole = len(self.sample[0].streams) == self.blocks  # the sample
        if is_same and self.is_whole:
            check_branches(build, sample)
        if self.blocks > MAX_BLOCKS:
            raise PastLimit(f"{build.name} launches {self.blocks:,} blocks, which is past the limit of {MAX_BLOCKS:,}")
        known = np.unique(np.concatenate([run.streams["block"] for run in self.sample]))
        self._likely = np.interp(np.arange(self.blocks), known, lengths(self.sample, self.blocks)[known])
        self.has_meetings = any(line.flag_modes == (EVERY,) for run in self.sample for line in run.lines)

    @property
    def likely_instructions(self) -> int:
        return int(self._likely.sum())

    def runs(self, blocks: Sequence[int]) -> list[Run]:
        """Of ascending blocks, or of the sample if there are none."""
        batches: Iterable[Sequence[int]] = [()]
        if len(blocks):
            ends = self._likely[np.asarray(blocks)].cumsum()
            if ends[-1] > MAX_INSTRUCTIONS:
                raise PastLimit(
                    f"about {ends[-1]:,.0f} instructions are past the limit of {MAX_INSTRUCTIONS:,} for a C++ kernel"
                )
            cuts = np.flatnonzero(np.diff(ends // (_STEPS_A_RUN * len(self._cores)))) + 1
            batches = [each.tolist() for each in np.split(np.asarray(blocks), cuts)]
        jobs = [Job(core, batch, self.kind == "mixed") for batch in batches for core in (*self._cores, *self._idle)]
        runs = self._run(jobs)
        for line in (line for run in runs if run.core in self._idle for line in run.lines if _side(line) is not None):
            raise InputError(f"{line.place}: only some blocks use this kind of core. Say that the launch is mixed")
        check_branches(self.build, runs)
        return [run for run in runs if run.core in self._cores]

    @functools.cached_property
    def by_core(self) -> set[str]:
        """The buffers in which a block's place follows from its core's id, as block 1 shows on another core."""
        asking = [run for run in self.sample if (run.streams["asked"] & ASKS_CORE_INDEX).any() and self.blocks > 1]
        jobs = [
            Job(run.core, [1], self.kind == "mixed", is_on_first_core=moves)
            for run in asking
            for moves in (False, True)
        ]
        steps, moved = [run.steps() for run in self._run(jobs)] if jobs else [], set[int]()
        for here, there in zip(steps[::2], steps[1::2], strict=True):
            is_alike = np.array_equal(here.line, there.line)
            moved.update(np.unique(here.line[here.offset != there.offset] if is_alike else here.line).tolist())
        return {operand.space for number in moved if (operand := self.lines.all[number].in_memory)}

    def _run(self, jobs: Sequence[Job]) -> list[Run]:
        runs: list[Run] = []
        waiting, begun = iter(jobs), list[Future[Run]]()
        while begun := begun + [
            tools.begun(Run, self.build, self.lines, job)
            for job in itertools.islice(waiting, min(local_cores(), 8) + 1 - len(begun))
        ]:
            runs.append(tools.awaited(begun.pop(0)))
            if sum(run.streams["steps"].sum() for run in runs) > MAX_INSTRUCTIONS:
                raise PastLimit(f"the launch is past the limit of {MAX_INSTRUCTIONS:,} instructions for a C++ kernel")
            if runs[-1].output.ending != "done":
                waiting = iter(())
        check_reads(self.build, runs, list(self.lines.all))
        for trouble in filter(None, (run.trouble() for run in runs)):
            raise trouble
        self._keep_one_launch(runs)
        return runs

    def _keep_one_launch(self, runs: Sequence[Run]) -> None:
        """Others may only warm the cores up."""
        streams = np.concatenate([run.output.streams for run in runs])
        found = set(streams["launch"][streams["steps"] > 0].tolist())
        if len(found | self._known) > 1:
            found = self._known.union(*(run.working_launches() for run in runs)) or {max(found)}
        if len(found := found | self._known) > 1:
            raise cannot_follow(self.build.name, f"{len(found)} launches in one call. Call each kernel by itself")
        if not found:
            cause = "its kernel issues no instruction" if len(streams) else "it launches no kernel"
            raise InputError(f"{self.build.name}: there is nothing to record of {self.build.call.text[:80]}: {cause}")
        self._known = found
        for run in runs:
            run.keep_launch(min(found))


def lengths(runs: Iterable[Run], blocks: int) -> Ints:
    """The steps of each block in these runs."""
    counts = np.zeros(blocks, np.int64)
    for run in runs:
        counts[run.streams["block"]] += run.streams["steps"]
    return counts


def _side(line: Line) -> bool | None:
    """Whether it is the cube's work or a vector core's. None if it is either's."""
    spaces = {operand.space for operand in line.operands if not operand.is_global} if line.works else set()
    return (spaces != {"UB"} and line.op != "insert") if spaces else None


def _sides(run: Run) -> set[bool]:
    return {side for line in run.lines if (side := _side(line)) is not None}


def _kind_of(runs: Sequence[Run]) -> str:
    """From a sample that was run as a mixed launch."""
    by_core = {run.core: run for run in runs}

    def takes_part(core: int) -> bool:
        if not (run := by_core.get(core)):
            return False
        if sides := _sides(run):
            return (core == 0) in sides
        return any(line.flag_modes == () or line.op == "scalar_write" for line in run.lines) and not same(0, 1)

    def same(one: int, other: int) -> bool:
        if one not in by_core or other not in by_core:
            return False
        if one == 0:
            return [line.site for line in by_core[one].lines] == [line.site for line in by_core[other].lines]
        first, second = by_core[one].steps(), by_core[other].steps()
        return np.array_equal(first.line, second.line) and np.array_equal(first.offset, second.offset)

    cube, vector = takes_part(0), takes_part(1) or takes_part(2)
    if cube or 1 not in by_core:
        return "mixed" if vector else "cube"
    second = by_core[2]
    if any(line.flag_modes in ((PAIR,), ()) for line in second.lines):
        return "mixed"
    # A kernel that asks how many vector cores a block has does all its work with one.
    shares = any(line.works for line in second.lines) and not same(1, 2)
    return "mixed" if shares and not (second.streams["asked"] & ASKS_SUBBLOCK_COUNT).any() else "vector"
