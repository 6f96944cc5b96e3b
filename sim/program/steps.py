"""What synchronisation means: each template as steps on its pipes, over channels of tokens.

Events, cross-core flags and the unit flag all become channels. A token is added by SIGNAL or SEND, and
every pipe that AWAITs the channel takes it once. The scheduler and the engine both run these steps.
"""

import functools
from typing import NamedTuple

from sim.program.instructions import CUBE_PIPES, SECOND_VECTOR, VECTOR_PIPES, Instruction
from sim.program.program import Program, Template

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


class Steps:
    """`of_template[t][p]` lists the steps of template t on the p-th pipe of its core."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._channel_ids: dict[Channel, int] = {}
        self._sync_steps = functools.cache(self._lower_sync)
        self.of_template = [self._lower(template) for template in program.templates]
        self.channels = list(self._channel_ids)
        self.initial_tokens = [int(channel.kind == "empty") for channel in self.channels]

    def _channel(self, channel: Channel) -> int:
        return self._channel_ids.setdefault(channel, len(self._channel_ids))

    def _lower(self, template: Template) -> list[list[Step]]:
        on_pipe: dict[str, list[Step]] = {p: [] for p in (CUBE_PIPES if template.on_cube else VECTOR_PIPES)}
        for position, instruction in enumerate(template.instructions):
            if instruction.dst is None:
                op, pipe, event, flag = instruction.op, instruction.pipe, instruction.event, instruction.flag
                for target, kind, channel, owner, cause in self._sync_steps(op, pipe, event, flag, template.on_cube):
                    on_pipe[target].append(Step(kind, position, channel, owner, cause))
            elif self._program.unit_flag and instruction.pipe in ("M", "FIX"):
                on_pipe[instruction.pipe] += self._under_unit_flag(instruction, position)
            else:
                on_pipe[instruction.pipe].append(Step(WORK, position))
        return list(on_pipe.values())

    def _under_unit_flag(self, instruction: Instruction, position: int) -> list[Step]:
        is_mmad = instruction.op == "mmad"
        address = instruction.operands[0 if is_mmad else 1].address
        empty, full = self._channel(Channel("empty", address)), self._channel(Channel("full", address))
        return [
            Step(AWAIT, position, empty if is_mmad else full, OWN, BUFFER if is_mmad else OPERANDS),
            Step(WORK, position),
            Step(SIGNAL, position, full if is_mmad and instruction.final else empty),
        ]

    def _lower_sync(
        self, op: str, pipe: str, event: tuple[str, str], flag: int, on_cube: bool
    ) -> list[tuple[str, int, int, int, str]]:
        pipes = CUBE_PIPES if on_cube else VECTOR_PIPES
        if op == "barrier":
            return []  # pipes are in order already, and a block ends when all of them have drained
        if op in ("set", "wait"):
            channel = self._channel(Channel("event", flag, event))
            downstream = pipes.index(event[0]) < pipes.index(event[1])
            return [(pipe, SIGNAL if op == "set" else AWAIT, channel, OWN, OPERANDS if downstream else BUFFER)]
        number = flag % SECOND_VECTOR
        channel, cause = self._channel(Channel("flag", number)), self._program.flags[number].cause
        owners = self._flag_owners(flag, on_cube, op == "xset")
        if op == "xset":
            return [(pipe, SEND, channel, owner, cause) for owner in owners]
        if pipe:
            return [(pipe, AWAIT, channel, owner, cause) for owner in owners]
        return [(each, HOLD, channel, owner, cause) for each in pipes for owner in owners]

    def _flag_owners(self, flag: int, on_cube: bool, sending: bool) -> tuple[int, ...]:
        if self._program.point_to_point:
            return (1 + flag // SECOND_VECTOR,) if on_cube else (OWN,)
        if sending:
            return (OWN,)
        return (1, 2) if on_cube else (0,)
