"""What the checker, and a kernel's rules, say about a configuration."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.checker.schedules import Schedule
from sim.program.instructions import CORES
from sim.program.program import SETUP, Program
from sim.program.spelling import spell_instruction

OK, REJECTED, DEADLOCK, WRONG = "ok", "rejected", "deadlock", "wrong"
HAZARD_RULE, SCRATCH_RULE = "pipe-hazard", "scratch-overwritten"
MOST_OF_A_KIND = 12  # findings of one rule in one space


def spell_place(stage: str, tile: int) -> str:
    return "the block's opening or exit" if stage == SETUP else f"{stage} of tile {tile}"


def _within(stage: str, tile: int) -> str:
    """Outside the stages the line says enough, and a kernel may have none."""
    return "" if stage == SETUP else f" in {spell_place(stage, tile)}"


class Line(NamedTuple):
    """An instruction of a block. `line` counts from 0 within its core's section of the listing."""

    core: str
    line: int
    stage: str
    tile: int
    text: str
    site: str = ""  # the file and line that issued it
    callers: tuple[str, ...] = ()

    def __str__(self) -> str:
        where = ", ".join(filter(None, [f"{self.core} line {self.line}", " from ".join([self.site, *self.callers])]))
        return f"`{self.text}`{_within(self.stage, self.tile)} ({where})"


def line_of(program: Program, block: int, core: int, call: int, position: int) -> Line:
    """`call` is in the program's table."""
    stream = program.stream(block, core)
    call -= stream.first_call
    number, template = int(program.lengths[stream.calls["template"][:call]].sum()) + position, stream.template(call)
    site, *callers = map(str, template.sites[position] or [""])
    text = spell_instruction(stream.instruction(call, position))
    return Line(CORES[core], number, template.stage, stream.tile(call), text, site, tuple(callers))


class Overwrite(NamedTuple):
    """A write that can land in a slot on the wrong side of another access to it."""

    buffer: str
    slot: int
    writer: str
    written_tile: int
    reader: str
    read_tile: int

    def __str__(self) -> str:
        if self.writer == self.reader == SETUP:
            return f"a write to slot {self.slot} of {self.buffer} is in a race with another access"
        write = f"{spell_place(self.writer, self.written_tile)} writes slot {self.slot} of {self.buffer}"
        if (self.writer, self.written_tile) == (self.reader, self.read_tile) or self.written_tile <= self.read_tile:
            return f"{write} in a race with {spell_place(self.reader, self.read_tile)}"
        return f"{write} before {spell_place(self.reader, self.read_tile)} has read it"


class Wait(NamedTuple):
    """One link of a deadlock: who waits, for what, and where the missing signal would come from, if anywhere."""

    waiter: str
    stage: str
    tile: int
    awaited: str
    setter_stage: str
    setter_tile: int

    def __str__(self) -> str:
        here, there = spell_place(self.stage, self.tile), spell_place(self.setter_stage, self.setter_tile)
        afterwards = "is set only afterwards" if self.stage == SETUP else "that same stage sets only afterwards"
        setter = afterwards if there == here else f"only {there} sets"
        setter = setter if self.setter_stage else "nothing sets for it"
        return f"{self.waiter} waits{_within(self.stage, self.tile)} for {self.awaited}, which {setter}"


@dataclass(frozen=True)
class Finding:
    """`verdict` is the one that this finding causes: `ok` for a warning."""

    rule: str
    verdict: str
    message: str
    block: int | None = None  # one that shows it
    overwrite: Overwrite | None = None
    waits: tuple[Wait, ...] = ()
    space: str | None = None
    instructions: tuple[Line, ...] = ()  # only the checker names these
    exposed_by: tuple[Schedule, ...] = ()  # of a race: the orders that can show it, likeliest first
    explains: str = ""  # of a rule: the checker's finding in `space` that it has better words for
    instances: Any = field(default=None, compare=False, repr=False)  # of a race: [pair, 2, core or call or position]
    other_block: int | None = None  # of a race between blocks
    margin_us: float | None = None  # of a race: from the first's end to the second's start, where they come closest
    unavoidable: bool = False  # a race that every run of this variant has, and assumes away

    @property
    def severity(self) -> str:
        return "warning" if self.verdict == OK else "error"

    @property
    def rules_out(self) -> bool:
        """Whether to keep from proposing the configuration: an error, or a warning that data is at risk."""
        is_risky = self.overwrite is not None or self.explains == SCRATCH_RULE
        return self.verdict != OK or (is_risky and not self.unavoidable)

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = {"rule": self.rule, "severity": self.severity, "message": self.message}
        if not self.instructions:
            return plain
        plain |= {} if self.margin_us is None else {"margin_us": self.margin_us}
        return plain | {
            "space": self.space,
            "instructions": [line._asdict() | {"callers": list(line.callers)} for line in self.instructions],
        }


def verdict_of(findings: Iterable[Finding]) -> str:
    found = {finding.verdict for finding in findings}
    return next((verdict for verdict in (REJECTED, DEADLOCK, WRONG) if verdict in found), OK)
