"""Every pair of source lines that race. The search for races keeps only a cell's last accesses, and so names few."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sim.checker import passes
from sim.checker.accesses import MAX_COVER, Accesses, Cells
from sim.checker.findings import Finding
from sim.checker.graph import Small
from sim.checker.passes import NONE
from sim.program.sites import Frame, spell_site
from sim.program.steps import spread


def with_further_pairs(
    findings: Sequence[Finding], accesses: Accesses, cells: Cells, order: Small, clocks: Small
) -> Iterator[Finding]:
    """The first race in each space names the pairs that no finding does."""
    named = defaultdict[str | None, set[frozenset[str]]](set)
    for finding in (each for each in findings if each.rule == "race"):
        named[finding.space].add(frozenset(line.site for line in finding.instructions))
    for finding in findings:
        pairs = named.pop(finding.space, None) if finding.rule == "race" else None
        more = pairs and _further_pairs(accesses, cells, order, clocks, finding.space or "", pairs)
        yield dataclasses.replace(finding, message=f"{finding.message} {more}") if more else finding


def _further_pairs(
    accesses: Accesses, in_cells: Cells, order: Small, clocks: Small, space: str, named: Collection[frozenset[str]]
) -> str:
    """A sentence on those of one space that are not `named` yet, if there are any."""
    graph, (rows, firsts, cells, count) = accesses.graph, in_cells
    chosen = spread(accesses.first[order], np.diff(accesses.first)[order])[1]
    chosen = chosen[np.array([each == space for each in accesses.spaces])[accesses.space[chosen]]]
    if rows["excuse"][chosen].any():
        return ""  # what an assumption orders does not show in the clocks
    sites, site = np.unique(rows["site"][chosen], return_inverse=True)
    frames = [graph.steps.distinct_sites[each][:1] for each in sites.tolist()]
    lines = sorted({tuple(Frame(*frame[:2]) for frame in each) for each in frames})
    numbers, line = {spell_site(each): number for number, each in enumerate(lines)}, np.zeros(len(rows), np.int32)
    line[chosen] = np.array([numbers[spell_site(each)] for each in frames])[site]
    own = rows[chosen]
    kinds = np.unique([own["footprint"], line[chosen], graph.lane[own["step"]], own["writes"], own["role"]], axis=1)
    if (room := int(np.diff(firsts)[kinds[0]].sum())) > MAX_COVER:
        return ""
    racing, shadow = np.zeros((len(lines),) * 2, bool), (np.full(count, NONE, np.int32), np.empty((room, 2), np.int32))
    passes.find_racing_lines(chosen, graph.lane, clocks, rows, line, firsts, cells, *shadow, racing)
    partners = defaultdict[str, list[str]](list)
    for pair in np.argwhere(np.triu(racing | racing.T)).tolist():
        one, other = (spell_site(lines[each]) for each in pair)
        if frozenset((one, other)) not in named:
            partners[one].append(other)
    told = "; ".join(f"{one} with {', '.join(others)}" for one, others in partners.items())
    return told and f"These lines race in {space} too: {told}."
