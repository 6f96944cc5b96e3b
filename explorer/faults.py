"""Where a finding of the checker lies, for the charts that mark it."""

from collections.abc import Iterable
from typing import NamedTuple

from sim import Check
from sim.checker.findings import HAZARD_RULE, OK, Finding, Line
from sim.program.instructions import CORES

BETWEEN_BLOCKS, INCOMPLETE = "race-between-blocks", "output-incomplete"


class Slot(NamedTuple):
    """`buffer` may also be a tensor or a whole memory, and then `number` is 0."""

    buffer: str
    number: int = 0


def kind_of(finding: Finding) -> str:
    """The checker's name for it, even where a kernel's rules have a better one."""
    return finding.explains or finding.rule


def ops_of(lines: Iterable[Line]) -> str:
    return " and ".join(line.text.split()[0] for line in lines)


def marked(checked: Check) -> list[Finding]:
    """What the charts point out, errors first. Of the warnings, only races."""
    return [finding for finding in checked.findings if finding.verdict != OK or finding.overwrite]


def slot_of(checked: Check, finding: Finding) -> Slot | None:
    """What two accesses contend for, or what is left unwritten. None for other findings."""
    if finding.overwrite:
        return Slot(finding.overwrite.buffer, finding.overwrite.slot)
    if not finding.space or kind_of(finding) not in (HAZARD_RULE, BETWEEN_BLOCKS, INCOMPLETE):
        return None
    if kind_of(finding) == HAZARD_RULE and checked.proof and finding.instructions:
        program, writer = checked.proof.program, finding.instructions[0]
        stream = program.stream(finding.block or 0, CORES.index(writer.core))
        for operand in stream.instruction(*stream.locate(writer.line)).writes:
            if operand.space == finding.space and (region := program.region_at(operand)):
                return Slot(region.name, region.slot_at(operand.address))
    return Slot(finding.space)
