"""What synchronisation means: each template as steps on its pipes, over channels of tokens.

Events, cross-core flags and the unit flag all become channels. A token is added by SIGNAL or SEND, and
every pipe that AWAITs the channel takes it once. The scheduler and the engine both run these steps.
"""

from functools import cached_property
from typing import NamedTuple

from sim.program.instructions import CUBE_PIPES, SECOND_VECTOR, VECTOR_PIPES, Instruction
from sim.program.program import Program

WORK, SIGNAL, SEND, AWAIT, HOLD = range(5)  # HOLD is an AWAIT by the scalar unit, seen from each pipe
OWN = -1  # the channel belongs to the core that runs the step

OPERANDS, BUFFER = "operands", "buffer"


class Channel(NamedTuple):
    kind: str  # "event", "flag", or the unit flag's "empty" and "full"
    number: int  # the event's or flag's id, or the accumulator's address
    event: tuple[str, str] = ("", "")


class Step(NamedTuple):
    kind: int
    position: int  # of its instruction in the template
    channel: int = 0
    owner: int = OWN  # each core has its own copy of every channel
    cause: str = ""


Part = tuple[int, int, int, int, str]  # the index of a step's pipe in its core; its kind, channel, owner and cause


class Steps:
    """`parts[t][i]` lists what instruction i of template t becomes."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._channel_ids: dict[Channel, int] = {}
        # By identity, which is much cheaper than hashing: templates share most of their instructions.
        lowered: dict[tuple[int, bool], list[Part]] = {}
        self.parts: list[list[list[Part]]] = []
        for _, on_cube, instructions in program.templates:
            for instruction in instructions:
                if (key := (id(instruction), on_cube)) not in lowered:
                    lowered[key] = self._lower(instruction, on_cube)
            self.parts.append([lowered[id(instruction), on_cube] for instruction in instructions])
        self.channels = list(self._channel_ids)
        self.initial_tokens = [int(channel.kind == "empty") for channel in self.channels]

    @cached_property
    def of_template(self) -> list[list[list[Step]]]:
        """`of_template[t][p]` lists the steps of template t on the p-th pipe of its core."""
        steps: list[list[list[Step]]] = [[[] for _ in _pipes(t.on_cube)] for t in self._program.templates]
        for on_pipe, instructions in zip(steps, self.parts, strict=True):
            for position, parts in enumerate(instructions):
                for pipe, kind, channel, owner, cause in parts:
                    on_pipe[pipe].append(Step(kind, position, channel, owner, cause))
        return steps

    def _channel(self, channel: Channel) -> int:
        return self._channel_ids.setdefault(channel, len(self._channel_ids))

    def _lower(self, instruction: Instruction, on_cube: bool) -> list[Part]:
        op, pipes = instruction.op, _pipes(on_cube)
        if op == "barrier":
            return []  # pipes are in order already, and a block ends when all of them have drained
        if op in ("xset", "xwait"):
            return self._lower_flag(instruction, on_cube)
        pipe = pipes.index(instruction.pipe)
        if op in ("set", "wait"):
            channel = self._channel(Channel("event", instruction.flag, instruction.event))
            downstream = pipes.index(instruction.event[0]) < pipes.index(instruction.event[1])
            return [(pipe, SIGNAL if op == "set" else AWAIT, channel, OWN, OPERANDS if downstream else BUFFER)]
        if self._program.unit_flag and instruction.pipe in ("M", "FIX"):
            return self._under_unit_flag(instruction, pipe)
        return [(pipe, WORK, 0, OWN, "")]

    def _under_unit_flag(self, instruction: Instruction, pipe: int) -> list[Part]:
        is_mmad = instruction.op == "mmad"
        address = instruction.operands[0 if is_mmad else 1].address
        empty, full = self._channel(Channel("empty", address)), self._channel(Channel("full", address))
        return [
            (pipe, AWAIT, empty if is_mmad else full, OWN, BUFFER if is_mmad else OPERANDS),
            (pipe, WORK, 0, OWN, ""),
            (pipe, SIGNAL, full if is_mmad and instruction.final else empty, OWN, ""),
        ]

    def _lower_flag(self, instruction: Instruction, on_cube: bool) -> list[Part]:
        number, sending, pipes = instruction.flag % SECOND_VECTOR, instruction.op == "xset", _pipes(on_cube)
        channel, cause = self._channel(Channel("flag", number)), self._program.flags[number].cause
        owners = self._flag_owners(instruction.flag, on_cube, sending)
        if not instruction.pipe:
            return [(pipe, HOLD, channel, owner, cause) for pipe in range(len(pipes)) for owner in owners]
        return [(pipes.index(instruction.pipe), SEND if sending else AWAIT, channel, owner, cause) for owner in owners]

    def _flag_owners(self, flag: int, on_cube: bool, sending: bool) -> tuple[int, ...]:
        if self._program.point_to_point:
            return (1 + flag // SECOND_VECTOR,) if on_cube else (OWN,)
        if sending:
            return (OWN,)
        return (1, 2) if on_cube else (0,)


def _pipes(on_cube: bool) -> tuple[str, ...]:
    return CUBE_PIPES if on_cube else VECTOR_PIPES
