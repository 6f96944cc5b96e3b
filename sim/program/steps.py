"""What synchronisation means: each instruction as steps on its core's pipes, over channels of tokens.

Events, cross-core flags, barriers and the unit flag all become channels. SIGNAL and SEND add a token. A core takes
a channel's tokens in the order of its listing: AWAIT takes the next one and waits for it, PASS takes it without
waiting, and FOLLOW waits for the one that was taken last. What the scalar unit does holds all that it issues later.
The engine, the checker and, through the checker's orders, the interpreter all run these steps.
"""

import functools
import weakref
from typing import Any, NamedTuple

import numpy as np

from sim.program.instructions import CUBE_PIPES, SCALAR_UNIT, SECOND_VECTOR, Instruction, barrier, pipes_of
from sim.program.program import Ints, Program

WORK, SIGNAL, SEND, PASS, AWAIT, FOLLOW, HOLD = range(7)  # HOLD is the scalar unit's AWAIT, seen from each pipe
SCALAR = len(CUBE_PIPES)  # the scalar unit, among a core's pipes
OWN = -1  # the channel belongs to the core that runs the step

OPERANDS, BUFFER, BARRIER = "operands", "buffer", "barrier"


class Channel(NamedTuple):
    kind: str  # "event", "flag", "barrier", or the unit flag's "complete" and "stored"
    number: int  # the event's or flag's id, the pipe, or the accumulator's address
    event: tuple[str, str] = ("", "")
    to_cube: bool = False


class Step(NamedTuple):
    pipe: int
    kind: int
    channel: int = 0
    owner: int = OWN  # each core has its own copy of every channel
    cause: str = ""


class Steps:
    """A program's distinct instructions, and the steps that each becomes."""

    def __init__(self, program: Program) -> None:
        self._flags, self._unit_flag, self._point_to_point = program.flags, program.unit_flag, program.point_to_point
        self._templates = program.templates
        self._channel_ids: dict[Channel, int] = {}
        self.instructions: list[Instruction] = [_EXIT]
        self.on_cube: list[bool] = [False]
        self.steps: list[list[Step]] = [[]]
        # By identity, which is much cheaper than hashing: templates share most of their instructions.
        numbers: tuple[dict[int, int], ...] = ({}, {})
        lines: list[int] = []
        for template in program.templates:
            known = numbers[template.on_cube]
            for instruction in template.instructions:
                if (number := known.get(id(instruction))) is None:
                    number = known[id(instruction)] = len(self.steps)
                    self.instructions.append(instruction)
                    self.on_cube.append(template.on_cube)
                    self.steps.append(self._lower(instruction, template.on_cube))
                lines.append(number)
        self.channels = list(self._channel_ids)
        self.lines: Ints = np.array(lines, np.int64)  # the templates, one after another, as indices of `steps`
        self.starts: Ints = program.lengths.cumsum() - program.lengths  # of each template in `lines`
        for number in _closing_templates(program):
            if program.templates[number].instructions[-1:] == (_EXIT,):
                self.lines[self.starts[number] + program.lengths[number] - 1] = 0

    @functools.cached_property
    def sites(self) -> Ints:
        """For each of `lines`, a number that is equal for those of one site."""
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(site, len(numbers)) for t in self._templates for site in t.sites], np.int64)

    def _channel(self, *identity: object) -> int:
        return self._channel_ids.setdefault(Channel(*identity), len(self._channel_ids))  # type: ignore[arg-type]

    def _lower(self, instruction: Instruction, on_cube: bool) -> list[Step]:
        op, pipes = instruction.op, pipes_of(on_cube)
        if op == "barrier":
            if instruction.pipe != "ALL":
                return []  # it matters only to hazards within the pipe
            drained = [self._channel("barrier", pipe) for pipe in range(len(pipes))]
            signals = [Step(pipe, SIGNAL, channel) for pipe, channel in enumerate(drained)]
            return signals + [Step(SCALAR, AWAIT, channel, OWN, BARRIER) for channel in drained]
        pipe = pipes.index(instruction.pipe) if instruction.pipe else SCALAR
        if op in ("xset", "xwait"):
            return self._lower_flag(instruction, pipe, on_cube)
        if op in ("set", "wait"):
            source, target = instruction.event
            cause = OPERANDS if target != SCALAR_UNIT and pipes.index(source) < pipes.index(target) else BUFFER
            channel = self._channel("event", instruction.flag, instruction.event)
            return [Step(pipe, SIGNAL if op == "set" else AWAIT, channel, OWN, cause)]
        if self._unit_flag and instruction.pipe in ("M", "FIX"):
            return self._under_unit_flag(instruction, pipe)
        return [Step(pipe, WORK)]

    def _under_unit_flag(self, instruction: Instruction, pipe: int) -> list[Step]:
        """A store follows the last final mmad into its accumulator, and an mmad the last store from it."""
        is_mmad = instruction.op == "mmad"
        address = instruction.operands[0 if is_mmad else 1].address
        stored, complete = self._channel("stored", address), self._channel("complete", address)
        before, after, cause = (stored, complete, BUFFER) if is_mmad else (complete, stored, OPERANDS)
        steps = [Step(pipe, FOLLOW, before, OWN, cause), Step(pipe, WORK)]
        return steps + [Step(pipe, SIGNAL, after), Step(pipe, PASS, after)] * (instruction.final or not is_mmad)

    def _lower_flag(self, instruction: Instruction, pipe: int, on_cube: bool) -> list[Step]:
        number, sending = instruction.flag % SECOND_VECTOR, instruction.op == "xset"
        channel = self._channel("flag", number, ("", ""), on_cube != sending)
        if self._point_to_point:
            owners: tuple[int, ...] = (1 + instruction.flag // SECOND_VECTOR,) if on_cube else (OWN,)
        else:
            owners = (OWN,) if sending else (1, 2) if on_cube else (0,)
        return [Step(pipe, SEND if sending else AWAIT, channel, owner, self._flags[number].cause) for owner in owners]


_EXIT = barrier("ALL")  # as a core's last instruction it needs no steps: a block ends when every pipe has drained
_known: weakref.WeakKeyDictionary[Program, Steps] = weakref.WeakKeyDictionary()


def steps_of(program: Program) -> Steps:
    if program not in _known:
        _known[program] = Steps(program)
    return _known[program]


def spread(first: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """For items that own `counts` rows from `first` on: the item of every such row, and the row."""
    item = np.repeat(np.arange(len(counts)), counts)
    return item, np.arange(len(item)) + (first - counts.cumsum() + counts)[item]


def _closing_templates(program: Program) -> list[int]:
    """Those that only ever end a stream."""
    spans = program.spans.reshape(-1, 2)
    last_calls = spans[spans[:, 1] > spans[:, 0], 1] - 1
    as_last = np.bincount(program.calls["template"][last_calls], minlength=len(program.templates))
    closing: list[int] = np.flatnonzero((as_last > 0) & (as_last == program.template_uses)).tolist()
    return closing
