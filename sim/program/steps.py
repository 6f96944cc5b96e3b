"""What synchronisation means: each instruction as steps on its core's pipes, over channels of tokens.

Events, cross-core flags, barriers and the unit flag all become channels. SIGNAL and SEND add a token. A core takes
a channel's tokens in the order of its listing: AWAIT takes the next one and waits for it, PASS takes it without
waiting, and FOLLOW waits for the one that was taken last. What the scalar unit does holds all that it issues later.
At an all-core barrier, a *meeting*, the steps of a block join its own cores, and the channel's kind adds the others.
The engine, the checker and, through the checker's orders, the interpreter all run these steps.
"""

import functools
import weakref
from typing import NamedTuple

import numpy as np

from sim.program.instructions import (
    CUBE_PIPES,
    EVERY,
    KEEPS,
    PAIR,
    SCALAR_UNIT,
    SECOND_VECTOR,
    UNFLAGGED,
    Instruction,
    barrier,
    pipes_of,
)
from sim.program.program import Ints, Program
from sim.program.sites import Site

WORK, SIGNAL, SEND, PASS, AWAIT, FOLLOW, HOLD = range(7)  # HOLD is the scalar unit's AWAIT, seen from each pipe
SCALAR = len(CUBE_PIPES)  # the scalar unit, among a core's pipes
RELAY = SCALAR + 1  # the cube's MTE3, which has no work here but passes events and flags on
OWN = -1  # the channel belongs to the core that runs the step

OPERANDS, BUFFER, BARRIER = "operands", "buffer", "barrier"
FLAG_KINDS = ("flag", PAIR, EVERY)
_ALL, _RELAY_PIPE = "ALL", "MTE3"


class Channel(NamedTuple):
    kind: str  # "event", one of FLAG_KINDS, "barrier", or the unit flag's "complete" and "stored"
    number: int  # the event's or flag's id, the pipe, or the accumulator's address
    event: tuple[str, str] = ("", "")
    to_cube: bool = False
    quorum: int = 0  # of a meeting: only so many of the launch's first cores take part, if not all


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
        self._templates, self._vectors = program.templates, tuple(core for core in program.core_numbers if core)
        self._channel_ids: dict[Channel, int] = {}
        self.instructions: list[Instruction] = [_EXIT]
        self.on_cube: list[bool] = [False]
        # By identity, which is much cheaper than hashing: templates share most of their instructions.
        numbers: tuple[dict[int, int], ...] = ({}, {})
        lines: list[int] = []
        for template in program.templates:
            known = numbers[template.on_cube]
            for instruction in template.instructions:
                if (number := known.get(id(instruction))) is None:
                    number = known[id(instruction)] = len(self.instructions)
                    self.instructions.append(instruction)
                    self.on_cube.append(template.on_cube)
                lines.append(number)
        distinct = list(zip(self.instructions, self.on_cube, strict=True))
        signals = [(each, on_cube) for each, on_cube in distinct if each.dst is None and each.op != "barrier"]
        self.has_relay = any(on_cube and each.pipe == _RELAY_PIPE for each, on_cube in signals)
        self._quorums = {(on_cube, each.flag): each.scalar for each, on_cube in signals if each.op == "xset"}
        self.steps: list[list[Step]] = [[], *(self._lower(*each) for each in distinct[1:])]
        self.channels = list(self._channel_ids)
        self.lines: Ints = np.array(lines, np.int64)  # the templates, one after another, as indices of `steps`
        self.starts: Ints = program.lengths.cumsum() - program.lengths  # of each template in `lines`
        for number in _closing_templates(program):
            if program.templates[number].instructions[-1:] == (_EXIT,):
                self.lines[self.starts[number] + program.lengths[number] - 1] = 0

    @functools.cached_property
    def distinct_sites(self) -> list[Site]:
        return list(dict.fromkeys(site for template in self._templates for site in template.sites))

    @functools.cached_property
    def sites(self) -> Ints:
        """For each of `lines`, its place among `distinct_sites`."""
        numbers = {site: number for number, site in enumerate(self.distinct_sites)}
        return np.array([numbers[site] for t in self._templates for site in t.sites], np.int64)

    def _channel(self, *identity: object) -> int:
        return self._channel_ids.setdefault(Channel(*identity), len(self._channel_ids))  # type: ignore[arg-type]

    def meeting_cores(self, channel: Channel) -> tuple[int, ...]:
        """Those of a block that set and wait for a flag of the mode PAIR or EVERY."""
        return (0,) if channel.to_cube else self._vectors

    def quorum(self, channel: Channel, program: Program) -> int:
        """The cores that a meeting waits for. One block that is cut from a launch waits only for its own."""
        present = program.blocks * len(self.meeting_cores(channel))
        return channel.quorum if channel.quorum and program.cut_at is None else present

    def _lower(self, instruction: Instruction, on_cube: bool) -> list[Step]:
        op, pipe = instruction.op, _place_of(instruction.pipe, on_cube)
        if instruction.dst is not None:
            assert pipe is not None
            uses_l0c = instruction.pipe == "M" or (instruction.pipe == "FIX" and instruction.sources[0].space == "L0C")
            if self._unit_flag and uses_l0c and UNFLAGGED not in instruction.modes:
                return self._under_unit_flag(instruction, pipe)
            return [Step(pipe, WORK)]
        drains = instruction.pipe == _ALL and op in ("barrier", "set", "xset")
        first = self._draining(on_cube) if drains else []
        if op == "barrier":
            return first  # on one pipe, it matters only to hazards within that
        if op in ("xset", "xwait"):
            return first + self._lower_flag(instruction, pipe, on_cube)
        source, target = (_place_of(end, on_cube) for end in instruction.event)
        if source is None or target is None or pipe is None:
            return []  # the event is the other kind of core's
        cause = OPERANDS if source < target != SCALAR else BUFFER
        channel = self._channel("event", instruction.flag, instruction.event)
        return [*first, Step(pipe, SIGNAL if op == "set" else AWAIT, channel, OWN, cause)]

    def _draining(self, on_cube: bool) -> list[Step]:
        pipes = [*range(len(pipes_of(on_cube))), *[RELAY] * (on_cube and self.has_relay)]
        signals = [Step(pipe, SIGNAL, self._channel("barrier", pipe)) for pipe in pipes]
        return signals + [Step(SCALAR, AWAIT, each.channel, OWN, BARRIER) for each in signals]

    def _under_unit_flag(self, instruction: Instruction, pipe: int) -> list[Step]:
        """A store follows the last final mmad into its accumulator, and an mmad the last store from it."""
        is_mmad = instruction.op == "mmad"
        address = instruction.operands[0 if is_mmad else 1].address
        stored, complete = self._channel("stored", address), self._channel("complete", address)
        before, after, cause = (stored, complete, BUFFER) if is_mmad else (complete, stored, OPERANDS)
        steps = [Step(pipe, FOLLOW, before, OWN, cause), Step(pipe, WORK)]
        hands_over = instruction.final if is_mmad else KEEPS not in instruction.modes
        return steps + [Step(pipe, SIGNAL, after), Step(pipe, PASS, after)] * hands_over

    def _lower_flag(self, instruction: Instruction, pipe: int | None, on_cube: bool) -> list[Step]:
        number, sending = instruction.flag % SECOND_VECTOR, instruction.op == "xset"
        owners: tuple[int, ...]
        if instruction.modes:
            quorum = instruction.scalar if sending else instruction.scalar or self._quorums.get((on_cube, number))
            identity = Channel(instruction.modes[0], number, to_cube=on_cube, quorum=int(quorum or 0))
            owners = (OWN,) if sending else self.meeting_cores(identity)
        else:
            identity = Channel("flag", number, to_cube=on_cube != sending)
            if self._point_to_point:
                owners = (1 + instruction.flag // SECOND_VECTOR,) if on_cube else (OWN,)
            else:
                owners = (OWN,) if sending else (1, 2) if on_cube else (0,)
        # A pipe that the core lacks has no work to wait for, and none to hold.
        kind, pipe = SEND if sending else PASS if pipe is None else AWAIT, SCALAR if pipe is None else pipe
        return [Step(pipe, kind, self._channel(*identity), owner, self._flags[number].cause) for owner in owners]


@functools.cache
def _place_of(pipe: str, on_cube: bool) -> int | None:
    """Among a core's pipes, if it has that one."""
    if pipe in ("", SCALAR_UNIT, _ALL):
        return SCALAR
    if pipe in pipes_of(on_cube):
        return pipes_of(on_cube).index(pipe)
    return RELAY if pipe == _RELAY_PIPE else None


_EXIT = barrier(_ALL)  # as a core's last instruction it needs no steps: a block ends when every pipe has drained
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
