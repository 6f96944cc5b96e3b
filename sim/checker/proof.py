"""Proves a program's blocks: all of a small one, and each distinct kind of a large one."""

from collections.abc import Iterable, Sequence

import numpy as np

from sim.checker.accesses import Accesses
from sim.checker.deadlock import deadlock
from sim.checker.findings import Finding
from sim.checker.graph import Graph
from sim.checker.races import overruns, races
from sim.checker.tokens import token_findings
from sim.program.program import Ints, Program
from sim.program.steps import steps_of
from sim.progress import Progress, unreported

_SMALL_INSTRUCTIONS, _SMALL_BLOCKS = 20_000, 16  # up to here every block is proved


def prove_block(program: Program, block: int) -> list[Finding]:
    """Under every schedule. Of a block that cannot finish, nothing else is said."""
    graph = Graph(program, block)
    accesses = Accesses(graph)
    walk = graph.walk(assumed=accesses.assumed if program.assumptions else None)
    if len(walk.order) < len(graph.lane):
        return [deadlock(graph, walk)]
    clocks = graph.clocks(walk.order)
    return [*races(accesses, walk.order, clocks), *overruns(accesses), *token_findings(graph, clocks)]


def prove(program: Program, blocks: Sequence[int], progress: Progress = unreported) -> list[Finding]:
    """One finding for each fault and space, from the first of these blocks that shows it."""
    found: dict[tuple[str, str | None], Finding] = {}
    for done, block in enumerate(blocks):
        progress(done, len(blocks))
        for finding in prove_block(program, block):
            found.setdefault((finding.rule, finding.space), finding)
    if ("flag-overflow", None) in found:
        found.pop(("flag-counter", None), None)
    return list(found.values())


def distinct_blocks(program: Program) -> list[int]:
    """Blocks are of one kind if they call the same templates. Each kind's shortest is taken, with the longest of all.

    So are the first and the last, whose addresses lie furthest apart.
    """
    if program.blocks <= _SMALL_BLOCKS and program.instruction_count <= _SMALL_INSTRUCTIONS:
        return list(range(program.blocks))
    changes = np.flatnonzero(np.append(True, (program.spans[1:] != program.spans[:-1]).any(axis=(1, 2))))
    calls = np.diff(program.spans[changes]).sum(axis=(1, 2))
    kinds: dict[bytes, int] = {}
    if len(changes) > 1:
        alike = _alike_templates(program)
        for block in changes[np.argsort(calls, kind="stable")].tolist():
            used = np.zeros(len(alike), bool)
            for first, end in program.spans[block].tolist():
                used[alike[program.calls["template"][first:end]]] = True
            kinds.setdefault(used.tobytes(), block)
    ends = () if program.labels is None else (int(program.labels.argmin()), int(program.labels.argmax()))
    return sorted({0, *kinds.values(), int(changes[calls.argmax()]), *ends, program.blocks - 1})


def _alike_templates(program: Program) -> Ints:
    """Numbers that are equal for templates that differ only in what they cost."""
    steps = steps_of(program)
    lines = _numbered(each._replace(cold=False) if each.cold else each for each in steps.instructions)[steps.lines]
    return _numbered(part.tobytes() for part in np.split(lines, steps.starts[1:]))


def _numbered(items: Iterable[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items])
