"""Changes to the synchronisation of source lines, and the program that they would make."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.program.instructions import Instruction
from sim.program.program import Program, Template
from sim.program.sites import Frame, Site

NEEDED, REMOVABLE, REPLACEABLE = "needed", "removable", "replaceable"
REMOVE, REPLACE, BEFORE, AFTER = "remove", "replace", "before", "after"


class Edit(NamedTuple):
    """REMOVE and REPLACE take all synchronisation that the line issues, also through calls, and no work."""

    action: str
    line: Frame  # without its function
    instructions: tuple[Instruction, ...] = ()  # sets, waits and barriers, in place of the line or beside it


class Change(NamedTuple):
    """Edits that are made together or not at all, as those of a set and its wait."""

    edits: tuple[Edit, ...]
    reason: str
    repairs: bool = False  # it ends a race, where others save time


class Judged(NamedTuple):
    """A line that synchronises. `time_us` is the launch's after `change` alone, and None for a needed line."""

    line: Frame
    status: str
    reason: str
    time_us: float | None = None
    change: Change | None = None

    def to_dict(self) -> dict[str, object]:
        return {"site": str(self.line), "status": self.status, "reason": self.reason, "time_us": self.time_us}


@functools.lru_cache(2**16)
def lines_of(site: Site) -> Site:
    """Without their functions, of which one line can hold several."""
    return tuple(Frame(frame.path, frame.line) for frame in site)


def edits_of(changes: Sequence[Change]) -> tuple[Edit, ...]:
    return tuple(edit for change in changes for edit in change.edits)


def edited(program: Program, edits: Sequence[Edit]) -> Program:
    """Its work and its calls stay as they are."""
    at = defaultdict[Frame, list[Edit]](list)
    for edit in edits:
        at[edit.line].append(edit)

    @functools.cache
    def edits_at(site: Site) -> list[tuple[int, Edit]]:
        return [(depth, edit) for depth, line in enumerate(lines_of(site)) for edit in at.get(line, ())]

    def of_template(template: Template) -> Template:
        if not any(map(edits_at, template.sites)):
            return template
        lines: list[tuple[Instruction, Site]] = []
        for place, (instruction, site) in enumerate(zip(template.instructions, template.sites, strict=True)):
            if found := edits_at(site):
                lines += _in_place_of(template, place, found)
            else:
                lines.append((instruction, site))
        return template._replace(instructions=tuple(each for each, _ in lines), sites=tuple(site for _, site in lines))

    return dataclasses.replace(program, templates=list(map(of_template, program.templates))) if edits else program


def _in_place_of(template: Template, place: int, edits: list[tuple[int, Edit]]) -> Iterator[tuple[Instruction, Site]]:
    instruction, site = template.instructions[place], template.sites[place]

    def is_edge(depth: int, neighbour: int) -> bool:
        """Whether the neighbour belongs to another run of the line, or to another line."""
        if not 0 <= neighbour < len(template.sites) or template.sites[neighbour][depth - len(site) :] != site[depth:]:
            return True
        return depth == 0 and template.instructions[neighbour].op == instruction.op

    for depth, edit in reversed(edits):
        if edit.action == BEFORE and is_edge(depth, place - 1):
            yield from ((each, site[depth:]) for each in edit.instructions)
    if instruction.dst is None and (taking := [edit for _, edit in edits if edit.action in (REMOVE, REPLACE)]):
        yield from ((each, site) for each in taking[-1].instructions)
    else:
        yield instruction, site
    for depth, edit in edits:
        if edit.action == AFTER and is_edge(depth, place + 1):
            yield from ((each, site[depth:]) for each in edit.instructions)
