"""Proves a program's blocks: all of a small one, and each distinct kind of a large one."""

from collections.abc import Sequence

import numpy as np

from sim.checker.accesses import Accesses
from sim.checker.deadlock import deadlock
from sim.checker.findings import WRONG, Finding
from sim.checker.graph import Graph
from sim.checker.races import overruns, races
from sim.checker.tokens import token_findings
from sim.program.program import Program
from sim.progress import Progress, stop_if_asked, unreported

_SMALL_INSTRUCTIONS, _SMALL_BLOCKS = 20_000, 16  # up to here every block is proved


def prove_block(program: Program, block: int) -> list[Finding]:
    """Under every schedule. Of a block that cannot finish, nothing else is said."""
    return _findings(_accesses(program, block))


def _accesses(program: Program, block: int) -> Accesses:
    graph = Graph(program, block)
    stop_if_asked()
    return Accesses(graph)


def _findings(accesses: Accesses) -> list[Finding]:
    graph = accesses.graph
    assumed = accesses.assumed if graph.program.assumptions else None
    stop_if_asked()
    walk = graph.walk(assumed=assumed)
    if len(walk.order) < len(graph.lane):
        return [deadlock(graph, walk)]
    stop_if_asked()
    clocks = graph.clocks(walk.order)
    stop_if_asked()
    found = list(races(accesses, walk.order, clocks))
    if any(finding.verdict == WRONG for finding in found):
        # A pipe that has lost its wait runs far ahead. The listing's order names the pair next to the fault instead.
        found = list(races(accesses, graph.walk(np.arange(len(graph.lane)), assumed).order, clocks))
    stop_if_asked()
    return [*found, *overruns(accesses), *token_findings(graph, clocks)]


def prove(program: Program, blocks: Sequence[int], progress: Progress = unreported) -> list[Finding]:
    """One finding for each fault and space, from the first of these blocks that shows it."""
    found: dict[tuple[str, str | None], Finding] = {}
    last: Accesses | None = None
    accesses: Accesses | None
    for done, block in enumerate(blocks):
        progress(done, len(blocks))
        stop_if_asked()
        if last and (program.spans[block] == program.spans[last.graph.block]).all():
            accesses = last.of_twin(block)
            findings = list(overruns(accesses)) if accesses.overlap_as(last) else _findings(accesses)
        else:
            last = accesses = None  # two long blocks at once would double the memory
            findings = _findings(last := _accesses(program, block))
        for finding in findings:
            found.setdefault((finding.rule, finding.space), finding)
    if ("flag-overflow", None) in found:
        found.pop(("flag-counter", None), None)
    return list(found.values())


def distinct_blocks(program: Program, among: Sequence[int] | None = None) -> list[int]:
    """The longest block, the first and the last, and as few others as it takes to run every variant of every stage."""
    if program.blocks <= _SMALL_BLOCKS and program.instruction_count <= _SMALL_INSTRUCTIONS:
        return list(range(program.blocks))
    is_new = np.append(True, (program.spans[1:] != program.spans[:-1]).any(axis=(1, 2)))
    ends = () if program.labels is None else (int(program.labels.argmin()), int(program.labels.argmax()))
    calls = np.diff(program.spans).sum(axis=(1, 2))
    chosen = {0, program.blocks - 1, int(calls.argmax()), *ends}
    if among is not None:
        chosen, is_new = chosen & set(among), is_new & np.isin(np.arange(program.blocks), among)
    if is_new.sum() > 1:
        shortest_first = np.flatnonzero(is_new)[np.argsort(calls[is_new], kind="stable")]
        used, template = np.zeros((program.blocks, len(program.templates)), bool), program.calls["template"]
        for block in {*shortest_first.tolist(), *chosen}:
            for first, end in set(map(tuple, program.spans[block].tolist())):
                used[block, template[first:end]] = True
        unproved, used = ~used[list(chosen)].any(axis=0), used[shortest_first]
        while (gains := (used & unproved).sum(axis=1)).any():
            chosen.add(int(shortest_first[gains.argmax()]))
            unproved &= ~used[gains.argmax()]
    return sorted(chosen)
