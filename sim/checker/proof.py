"""Proves a program's blocks: all of a small one, and each distinct kind of a large one."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from sim.checker.accesses import Accesses
from sim.checker.deadlock import deadlock
from sim.checker.findings import WRONG, Finding
from sim.checker.graph import Graph
from sim.checker.races import overruns, races
from sim.checker.tokens import token_findings
from sim.program.program import Program
from sim.program.steps import steps_of
from sim.progress import Progress, unreported

_SMALL_INSTRUCTIONS, _SMALL_BLOCKS = 20_000, 16  # up to here every block is proved


def prove_block(program: Program, block: int) -> list[Finding]:
    """Under every schedule. Of a block that cannot finish, nothing else is said."""
    return _findings(Accesses(Graph(program, block)))


def _findings(accesses: Accesses) -> list[Finding]:
    graph = accesses.graph
    assumed = accesses.assumed if graph.program.assumptions else None
    walk = graph.walk(assumed=assumed)
    if len(walk.order) < len(graph.lane):
        return [deadlock(graph, walk)]
    clocks = graph.clocks(walk.order)
    found = list(races(accesses, walk.order, clocks))
    if any(finding.verdict == WRONG for finding in found):
        # A pipe that has lost its wait runs far ahead. The listing's order names the pair next to the fault instead.
        found = list(races(accesses, graph.walk(np.arange(len(graph.lane)), assumed).order, clocks))
    return [*found, *overruns(accesses), *token_findings(graph, clocks)]


def prove(program: Program, blocks: Sequence[int], progress: Progress = unreported) -> list[Finding]:
    """One finding for each fault and space, from the first of these blocks that shows it."""
    found: dict[tuple[str, str | None], Finding] = {}
    last: Accesses | None = None
    for done, block in enumerate(blocks):
        progress(done, len(blocks))
        if last and (program.spans[block] == program.spans[last.graph.block]).all():
            accesses = last.of_twin(block)
            findings = list(overruns(accesses)) if accesses.overlap_as(last) else _findings(accesses)
        else:
            findings = _findings(last := Accesses(Graph(program, block)))
        for finding in findings:
            found.setdefault((finding.rule, finding.space), finding)
    if ("flag-overflow", None) in found:
        found.pop(("flag-counter", None), None)
    return list(found.values())


def distinct_blocks(program: Program) -> list[int]:
    """The longest block, the first and the last, and as few others as it takes to run every variant of every stage."""
    if program.blocks <= _SMALL_BLOCKS and program.instruction_count <= _SMALL_INSTRUCTIONS:
        return list(range(program.blocks))
    is_new = np.append(True, (program.spans[1:] != program.spans[:-1]).any(axis=(1, 2)))
    ends = () if program.labels is None else (int(program.labels.argmin()), int(program.labels.argmax()))
    calls = np.diff(program.spans).sum(axis=(1, 2))
    chosen = {0, program.blocks - 1, int(calls.argmax()), *ends}
    if is_new.sum() > 1:
        shortest_first, alike = (
            np.flatnonzero(is_new)[np.argsort(calls[is_new], kind="stable")],
            _alike_templates(program),
        )
        used, template = np.zeros((program.blocks, len(alike)), bool), alike[program.calls["template"]]
        for block in {*shortest_first.tolist(), *chosen}:
            for first, end in set(map(tuple, program.spans[block].tolist())):
                used[block, template[first:end]] = True
        unproved, used = ~used[list(chosen)].any(axis=0), used[shortest_first]
        while (gains := (used & unproved).sum(axis=1)).any():
            chosen.add(int(shortest_first[gains.argmax()]))
            unproved &= ~used[gains.argmax()]
    return sorted(chosen)


def _alike_templates(program: Program) -> NDArray[np.int32]:
    """Numbers that are equal for templates that differ only in what they cost."""
    steps = steps_of(program)
    lines = _numbered(each._replace(cold=False) if each.cold else each for each in steps.instructions)[steps.lines]
    return _numbered(part.tobytes() for part in np.split(lines, steps.starts[1:]))


def _numbered(items: Iterable[object]) -> NDArray[np.int32]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int32)
