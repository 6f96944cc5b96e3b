"""Variants of a program that serve only to be timed."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sim.program.instructions import CORES, Instruction
from sim.program.program import CALL, Ints, Program, Stream, Template
from sim.program.sites import Frame, Site

Rewrite = Callable[[Program], Program]
_MOST_FRAMES = 4


class Suspect(NamedTuple):
    """It is waste if the rewritten program is quicker."""

    kind: str
    message: str
    frames: tuple[Frame, ...]
    rewrite: Rewrite
    buffers: tuple[str, ...] = ()


def own_frame(site: Site) -> Frame:
    """The innermost line in the file of the outermost: the kernel's own, and no library's."""
    return next(frame for frame in site if frame.path == site[-1].path)


def chief_frames(weighted: Iterable[tuple[Site, float]]) -> tuple[Frame, ...]:
    weights = Counter[Frame]()
    for site, weight in weighted:
        if site and weight:
            weights[own_frame(site)] += weight  # type: ignore[assignment]
    return tuple(frame for frame, _ in weights.most_common(_MOST_FRAMES))


def replaced(template: Template, changes: Mapping[int, Instruction | None]) -> Template:
    """By position. None drops an instruction."""
    lines = [(changes.get(at, each), template.sites[at]) for at, each in enumerate(template.instructions)]
    return template._replace(
        instructions=tuple(each for each, _ in lines if each), sites=tuple(site for each, site in lines if each)
    )


def with_instructions(program: Program, change: Callable[[Instruction, bool], Instruction]) -> Program:
    """`change` is also told whether the cube runs it."""
    known: dict[tuple[int, bool], Instruction] = {}  # templates go on sharing their instructions

    def changed(each: Instruction, on_cube: bool) -> Instruction:
        if (key := (id(each), on_cube)) not in known:
            known[key] = change(each, on_cube)
        return known[key]

    templates = [
        t._replace(instructions=tuple(changed(each, t.on_cube) for each in t.instructions)) for t in program.templates
    ]
    return dataclasses.replace(program, templates=templates)


def streams(program: Program) -> Iterator[Stream]:
    """Those that have calls."""
    for block, core in np.argwhere(program.spans[..., 1] > program.spans[..., 0]).tolist():
        yield program.stream(block, core)


class Variants:
    """Gives single calls other templates. Such calls lose their arguments, which timing does not read."""

    def __init__(self, program: Program) -> None:
        self._program, self._templates, self._spans = program, list(program.templates), program.spans.copy()
        self._calls, self._end = [program.calls], len(program.calls)
        self._firsts: dict[bytes, int] = {}

    def add(self, template: Template) -> int:
        self._templates.append(template)
        return len(self._templates) - 1

    def assign(self, stream: Stream, templates: Ints) -> None:
        """One for each of the stream's calls."""
        if (first := self._firsts.setdefault(templates.tobytes(), self._end)) == self._end:
            calls = np.zeros(len(templates), CALL)
            calls["template"] = templates
            self._calls.append(calls)
            self._end += len(calls)
        self._spans[stream.block, stream.core] = first, first + len(templates)

    def program(self) -> Program:
        program, items = self._program, self._program.items
        if items:
            moved = (self._spans - program.spans)[..., 0].reshape(-1, len(CORES))
            items = items._replace(calls=items.calls + moved.repeat(np.diff(items.first_rows), axis=0))
        calls = np.concatenate(self._calls)
        return dataclasses.replace(program, templates=self._templates, calls=calls, spans=self._spans, items=items)
