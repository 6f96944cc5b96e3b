"""Proves some of a program's blocks, each under every schedule."""

from collections.abc import Sequence
from typing import Any

from sim.checker.accesses import Accesses
from sim.checker.deadlock import deadlock
from sim.checker.findings import WRONG, Finding
from sim.checker.graph import Graph
from sim.checker.races import overruns, races
from sim.checker.tokens import token_findings
from sim.program.program import Program
from sim.support.progress import Progress, stop_if_asked, unreported


def prove_block(program: Program, block: int) -> list[Finding]:
    """Under every schedule. Of a block that cannot finish, nothing else is said."""
    return _findings(_accesses(program, block), set())


def _accesses(program: Program, block: int) -> Accesses:
    graph = Graph(program, block)
    stop_if_asked()
    return Accesses(graph)


def _findings(accesses: Accesses, known: set[Any]) -> list[Finding]:
    graph = accesses.graph
    assumed = accesses.assumed if graph.program.assumptions else None
    stop_if_asked()
    walk = graph.walk(assumed=assumed)
    if len(walk.order) < len(graph.lane):
        return [deadlock(graph, walk)]
    stop_if_asked()
    clocks = graph.clocks(walk.order)
    stop_if_asked()
    found = list(races(accesses, walk.order, clocks, known))
    stop_if_asked()
    return [*found, *overruns(accesses), *token_findings(graph, clocks)]


def prove(program: Program, blocks: Sequence[int], progress: Progress = unreported) -> list[Finding]:
    """One finding for each fault, space and pair of source lines, from the first of these blocks that shows it."""
    found: dict[tuple[Any, ...], Finding] = {}
    known: set[Any] = set()
    last: Accesses | None = None
    accesses: Accesses | None
    for done, block in enumerate(blocks):
        progress(done, len(blocks))
        stop_if_asked()
        if last and not program.has_meetings and (program.spans[block] == program.spans[last.graph.block]).all():
            accesses = last.of_twin(block)
            findings = list(overruns(accesses)) if accesses.overlap_as(last) else _findings(accesses, known)
        else:
            last = accesses = None  # two long blocks at once would double the memory
            findings = _findings(last := _accesses(program, block), known)
        for finding in findings:
            sites = {
                (line.site, line.callers) for line in finding.instructions if finding.space and finding.verdict == WRONG
            }
            found.setdefault((finding.rule, finding.space, *sorted(sites)), finding)
    if ("flag-overflow", None) in found:
        found.pop(("flag-counter", None), None)
    return list(found.values())
