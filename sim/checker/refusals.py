"""The instructions of a program that its chip refuses, in any call of any block."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.checker.findings import MOST_OF_A_KIND, REJECTED, Finding, line_of
from sim.checker.footprints import calls_to
from sim.program.formulas import BLOCK, POSITION, mentions
from sim.program.instructions import ALIGNMENT, CORES, SECOND_VECTOR, Instruction, Operand
from sim.program.limits import of_operand
from sim.program.operations import OPERATIONS, broken_limit
from sim.program.program import Program
from sim.program.steps import steps_of
from sim.support.progress import stop_if_asked

_Place = tuple[int, int, int]  # a block, a core, and a call in the program's table


def refusals(program: Program) -> list[Finding]:
    """One for each source line, with a block that shows it."""
    found: dict[Any, Finding] = {}
    for template, position, rule, reason, place in _refused(program):
        key = program.templates[template].sites[position][:1] or (template, position)
        if key in found or sum(each.rule == rule for each in found.values()) == MOST_OF_A_KIND:
            continue
        if place := place or next(_places(program, template), None):
            line = line_of(program, *place, position)
            message = f"{line} cannot be built for {program.chip.name}: {reason}."
            found[key] = Finding(rule, REJECTED, message, place[0], instructions=(line,))
    return list(found.values())


def _refused(program: Program) -> Iterator[tuple[int, int, str, str, _Place | None]]:
    """A template and a position in it, the rule and the reason, and the call if only some are at fault."""
    distinct = steps_of(program).instructions
    taken = {each.flag % SECOND_VECTOR: each.library for each in distinct if each.library}
    broken, wandering = {}, {}  # by identity, which is much cheaper than hashing
    for each in distinct:
        if fault := broken_limit(each, program.chip) or (taken and _library_flag(each, taken)):
            broken[id(each)] = fault
        elif each.dst and (operands := [o for o in each.named if o.shift and _may_wander(each, o)]):
            wandering[id(each)] = operands
    for number, template in enumerate(program.templates if broken or wandering else ()):
        stop_if_asked()
        for position, each in enumerate(template.instructions):
            if id(each) in broken:
                yield number, position, *broken[id(each)], None
            for operand in wandering.get(id(each), ()):
                for address, place in _misaligned(program, number, operand):
                    if fault := of_operand(operand._replace(address=address, shift=())):
                        yield number, position, *fault, place


def _library_flag(instruction: Instruction, taken: dict[int, str]) -> tuple[str, str] | None:
    number = instruction.flag % SECOND_VECTOR
    if instruction.op in ("xset", "xwait") and not instruction.library and number in taken:
        return "library-flag", f"the library uses flag {number} for {taken[number]}, which this kernel calls"
    return None


def _may_wander(instruction: Instruction, operand: Operand) -> bool:
    """Whether some call can move it off its alignment."""
    if operand.is_global or OPERATIONS[instruction.op].any_address:
        return False
    return bool(operand.address % ALIGNMENT or any(factor % ALIGNMENT for _, factor in operand.shift))


def _calls(program: Program, template: int, of_every_block: bool) -> tuple[Any, Any, Any]:
    """Their blocks, cores and rows. Blocks that share their calls count once, unless `of_every_block`."""
    streams = None if of_every_block else np.sort(program.distinct_streams[0])
    stream, call = calls_to(program, np.arange(len(program.templates)) == template, streams)
    return *np.divmod(stream, len(CORES)), call


def _places(program: Program, template: int) -> Iterator[_Place]:
    return zip(*(column[:1].tolist() for column in _calls(program, template, False)), strict=True)


def _misaligned(program: Program, template: int, operand: Operand) -> Iterator[tuple[int, _Place]]:
    """The first such address, if any."""
    block, core, call = _calls(program, template, mentions(operand.shift, BLOCK) or mentions(operand.shift, POSITION))
    address = np.broadcast_to(operand.address + program.offsets(operand.shift, call, block, core), len(call))
    for at in np.flatnonzero(address % ALIGNMENT)[:1].tolist():
        yield int(address[at]), (int(block[at]), int(core[at]), int(call[at]))
