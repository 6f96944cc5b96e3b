"""Makes a program for any front end, and keeps it compact: equal instructions and equal templates are held once."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.program.formulas import argument, variable
from sim.program.instructions import Instruction
from sim.program.program import CALL, SETUP, Ints, Program, Template
from sim.program.sites import Site

_LONGEST_CALL, _MOST_OFFSETS = 256, 8  # of a flat stream
PLACE = 2  # a call's first arguments are its tile and its part


class Issued(NamedTuple):
    """One distinct line of a flat stream."""

    instruction: Instruction
    site: Site
    on_cube: bool


class Flat(NamedTuple):
    """Streams of instructions, one after another, and where a new stage or tile starts. Each stream starts one."""

    lines: Sequence[Issued]
    line: Ints  # for each instruction
    offset: Ints  # likewise: the bytes to add to its operand in global memory, or else to its first
    starts: Ints
    stage: Sequence[str]  # for each start
    place: Ints  # [start, tile or part]


class Builder:
    def __init__(self, word: str = "i") -> None:
        """`word` is the type of a call's numbers, as `struct` and NumPy name it."""
        self.word, self.width = word, 1 + PLACE
        self.calls = bytearray()  # `width` words for each: its template, then its arguments
        self.templates: list[Template] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._instructions: dict[Instruction, Instruction] = {}

    def __len__(self) -> int:
        return len(self.calls) // (struct.calcsize(self.word) * self.width)

    def shared(self, instruction: Instruction) -> Instruction:
        return self._instructions.setdefault(instruction, instruction)

    def template(self, stage: str, on_cube: bool, instructions: Sequence[Instruction], sites: Sequence[Site]) -> int:
        """The instructions are `shared` ones."""
        number = self._numbers.setdefault((stage, on_cube, *map(id, instructions), *sites), len(self._numbers))
        if number == len(self.templates):
            self.templates.append(Template(stage, on_cube, tuple(instructions), tuple(sites)))
        return number

    def widen(self, arguments: int) -> bool:
        """Make room for so many in every call. Returns whether there was none."""
        if arguments < self.width:
            return False
        self.calls[:] = np.pad(self._table(), ((0, 0), (0, 1 + arguments - self.width))).tobytes()
        self.width = 1 + arguments
        return True

    def call(self, template: int, arguments: Sequence[int]) -> None:
        padding = [0] * (self.width - 1 - len(arguments))
        self.calls += struct.pack(f"{self.width}{self.word}", template, *arguments, *padding)

    def flat(self, flat: Flat) -> Ints:
        """Returns the first instruction of each call that it has added."""
        moves = (np.bincount(flat.line[flat.offset != 0], minlength=len(flat.lines)) > 0)[flat.line]
        moved = np.append(0, moves.cumsum())
        begun = np.repeat(flat.starts, np.diff(flat.starts, append=len(moves)))
        within, offsets = np.arange(len(moves)) - begun, moved[:-1] - moved[begun]
        is_full = (within % _LONGEST_CALL == 0) | (moves & (offsets % _MOST_OFFSETS == 0) & (offsets > 0))
        edges = np.append(np.flatnonzero(is_full), len(moves))
        start = np.searchsorted(flat.starts, edges[:-1], side="right") - 1

        known, numbers, words = dict[tuple[str, bytes], int](), [], flat.line.astype(np.int32).tobytes()
        for owner, (first, end) in zip(start.tolist(), itertools.pairwise(edges.tolist()), strict=True):
            if (number := known.get(key := (flat.stage[owner], words[4 * first : 4 * end]))) is None:
                lines = [flat.lines[each] for each in flat.line[first:end].tolist()]
                number = known[key] = self._template_of(key[0], lines, moves[first:end].tolist())
            numbers.append(number)

        movers = np.flatnonzero(moves)
        call = np.searchsorted(edges, movers, side="right") - 1
        column = 1 + PLACE + moved[movers] - moved[edges[call]]
        self.widen(int(column.max(initial=PLACE)))
        table = np.zeros((len(numbers), self.width), self.word)
        table[:, 0], table[:, 1 : 1 + PLACE], table[call, column] = numbers, flat.place[start], flat.offset[movers]
        self.calls += table.tobytes()
        return edges[:-1]

    def _template_of(self, stage: str, lines: Sequence[Issued], moves: Sequence[bool]) -> int:
        instructions, arguments = [], itertools.count(PLACE)
        for (instruction, _, _), is_moved in zip(lines, moves, strict=True):
            shifted = _shifted(instruction, next(arguments)) if is_moved else instruction
            instructions.append(self.shared(shifted))
        return self.template(stage, lines[0].on_cube, instructions, [line.site for line in lines])

    def _table(self) -> Any:
        return np.frombuffer(self.calls, self.word).reshape(-1, self.width)

    def program(self, stages: Sequence[str], spans: Ints, *, goes_on: bool = False, **launch: Any) -> Program:
        """`stages` gives their order. If the builder `goes_on`, it forgets these calls and keeps its templates."""
        table, templates = self._table(), self.templates
        if goes_on:
            table = table.copy()
            self.calls.clear()
            is_used = np.bincount(table[:, 0], minlength=len(templates)) > 0
            table[:, 0], templates = (is_used.cumsum() - 1)[table[:, 0]], list(itertools.compress(templates, is_used))
        working = dict.fromkeys(t.stage for t in templates if t.stage != SETUP or any(e.dst for e in t.instructions))
        working |= {stage: None for ring in launch["rings"].values() for stage in (ring.producer, ring.consumer)}
        return Program(
            stages=tuple(name for name in dict.fromkeys([*stages, *working]) if name in working) or (SETUP,),
            templates=templates or [Template(SETUP, True, (), ())],
            calls=table[:, : 1 + PLACE].astype(np.int32, copy=False).view(CALL)[:, 0],
            arguments=table[:, 1:],
            spans=spans,
            **launch,
        )


def _shifted(instruction: Instruction, number: int) -> Instruction:
    """With one of the call's arguments added to the address of its first global operand, or else of its first."""
    dst, *sources = instruction.operands
    place = next((place for place, operand in enumerate(instruction.operands) if operand.is_global), 0)
    operands = [dst, *sources]
    operands[place] = operands[place]._replace(shift=(*variable(argument(number)), *operands[place].shift))
    return instruction._replace(dst=operands[0], sources=tuple(operands[1:]))
