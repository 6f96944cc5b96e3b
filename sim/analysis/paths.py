"""The paths between a core group's memories and units, and what the detailed block moves along each."""

from typing import NamedTuple

import numpy as np

from sim.engine.trace import Trace
from sim.program.instructions import BIAS_TABLE, LANES, SCALE_TABLE, Instruction, Operand
from sim.program.operations import OPERATIONS

GLOBAL, L1, L0, CUBE, L0C, FIXPIPE, UB, VECTOR = "global memory", "L1", "L0", "cube", "L0C", "Fixpipe", "UB", "vector"
_PLACES = {"L0A": L0, "L0B": L0, BIAS_TABLE: L0, SCALE_TABLE: FIXPIPE}


class Path(NamedTuple):
    source: str
    target: str
    pipe: str
    on_cube: bool

    @property
    def lanes(self) -> list[int]:
        """Of its pipe: on the vector side, one for each core."""
        return [lane for lane, (core, pipe) in enumerate(LANES) if (pipe, core == 0) == (self.pipe, self.on_cube)]


def legs(instruction: Instruction, on_cube: bool) -> dict[Path, int]:
    """The bytes that an instruction moves along each path, in the order that they go."""
    pipe, sources, writes = instruction.pipe, instruction.sources, instruction.writes
    if not (pipe and writes):
        return {}
    written = sum(each.nbytes for each in writes) * (1 + OPERATIONS[instruction.op].writes_both_halves)
    target = _place(writes[0])
    if unit := {"M": CUBE, "V": VECTOR, "FIX": FIXPIPE}.get(pipe):
        read = {Path(_place(sources[0]), unit, pipe, on_cube): sum(each.nbytes for each in sources)} if sources else {}
        return read if target == unit else read | {Path(unit, target, pipe, on_cube): written}
    if not sources or _place(sources[0]) == target:  # it fills or pads in place
        return {}
    moved = instruction.transfer[0].nbytes if instruction.transfer else written
    return {Path(_place(sources[0]), target, pipe, on_cube): moved}


def path_bytes(trace: Trace) -> dict[Path, int]:
    """Of the instructions that have ended. The two vector cores count together."""
    templates, moved = trace.program.templates, dict[Path, int]()
    width = int(trace.program.lengths.max())
    lines, counts = np.unique(trace.work.template * width + trace.work.position, return_counts=True)
    for line, count in zip(lines.tolist(), counts.tolist(), strict=True):
        template = templates[line // width]
        for path, nbytes in legs(template.instructions[line % width], template.on_cube).items():
            moved[path] = moved.get(path, 0) + count * nbytes
    return moved


def _place(operand: Operand) -> str:
    return GLOBAL if operand.is_global else _PLACES.get(operand.space, operand.space)
