"""The source lines that synchronise, in groups that can only go together: a set goes with its waits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.checker.graph import Graph
from sim.program.instructions import Instruction
from sim.program.sites import Frame, Site
from sim.program.steps import AWAIT, FLAG_KINDS, steps_of
from sim.waits.changes import lines_of
from sim.waits.trials import Subject


class Group(NamedTuple):
    lines: tuple[Frame, ...]
    issued: frozenset[tuple[Instruction, bool]]  # each with whether it is on the cube
    is_proved: bool  # all of it runs in some block that stands for a subject

    @property
    def is_full_barrier(self) -> bool:
        """On one kind of core, so that events between its pipes can stand for it."""
        kinds = {(each.op, each.pipe, on_cube) for each, on_cube in self.issued}  # probes may tell them apart
        return [kind[:2] for kind in kinds] == [("barrier", "ALL")]


def groups_of(subjects: Sequence[Subject]) -> list[Group]:
    """Those of the lines themselves. Then those of calls that only synchronise, where a helper has several callers."""
    issued, working = defaultdict[Site, set[tuple[Instruction, bool]]](set), set[Site]()
    for program in (subject.program for subject in subjects):
        for template in (program.templates[number] for number in np.flatnonzero(program.template_uses).tolist()):
            for instruction, site in zip(template.instructions, template.sites, strict=True):
                if instruction.dst:
                    working.add(site)
                elif site:
                    issued[lines_of(site)].add((instruction, template.on_cube))
    works = {line for site in working for line in lines_of(site)}
    proved, partners = _pairing(subjects)
    under = defaultdict[Frame, list[Site]](list)
    for site in issued:
        for line in site:
            under[line].append(site)

    def line_at(site: Site, depth: int) -> Frame:
        return [site[0], *(line for line in site[1 : depth + 1] if line not in works)][-1]

    groups, known = [], list[frozenset[Site]]()
    for depth in range(max(map(len, issued), default=0)):
        seen: set[Site] = set()
        for start in (site for site in issued if site not in seen):
            lines, sites, waiting = set[Frame](), set[Site](), [start]
            while waiting:
                if (site := waiting.pop()) not in sites:
                    lines.add(line := line_at(site, depth))
                    sites.update(new := [each for each in under[line] if each not in sites])
                    waiting += [partner for each in new for partner in partners[each]]
            seen |= sites
            if not depth or sites != set().union(*(each for each in known if each <= sites)):
                known.append(frozenset(sites))
                instructions = frozenset(each for site in sites for each in issued[site])
                groups.append(Group(tuple(sorted(lines)), instructions, sites <= proved))
    return groups


def _pairing(subjects: Iterable[Subject]) -> tuple[set[Site], dict[Site, set[Site]]]:
    """The sites that the subjects' blocks run, and for each those that it signals or waits for."""
    proved, partners = set[Site](), defaultdict[Site, set[Site]](set)
    for program, blocks, _ in subjects:
        sites = list(map(lines_of, steps_of(program).distinct_sites))
        for graph in (Graph(program, block) for block in blocks):
            proved.update(sites[number] for number in np.flatnonzero(np.bincount(graph.sites)).tolist())
            for one, other in _partners(graph, len(sites)):
                if sites[one] and sites[other]:
                    partners[sites[one]].add(sites[other])
                    partners[sites[other]].add(sites[one])
    return proved, partners


def _partners(graph: Graph, sites: int) -> Iterator[tuple[int, int]]:
    channels = graph.steps.channels
    signals = [number for number, channel in enumerate(channels) if channel.kind in ("event", *FLAG_KINDS)]
    is_signal = np.isin(graph.slot % max(len(channels), 1), signals)
    waits = np.flatnonzero((graph.kind == AWAIT) & (graph.source >= 0) & is_signal)
    waiting, setting = graph.sites[graph.instruction[np.stack([waits, graph.source[waits]])]]
    return (divmod(code, sites) for code in np.unique(waiting * sites + setting).tolist())
