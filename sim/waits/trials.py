"""Tries edits on every kind of block of several programs of one kernel."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sim.checker.between import between_blocks
from sim.checker.deadlock import deadlock
from sim.checker.findings import Finding
from sim.program.instructions import EVENT_IDS, SCALAR_UNIT, Instruction, set_event, wait_event
from sim.program.program import Program
from sim.program.sites import Frame
from sim.program.steps import steps_of
from sim.support.progress import stop_if_asked
from sim.waits.changes import Edit, edited
from sim.waits.needs import Needs, Order, Pairs

Edits = tuple[Edit, ...]


class Subject(NamedTuple):
    """A program, and the blocks that stand for it. The first subject is the one that was asked about."""

    program: Program
    blocks: Sequence[int]
    name: str = ""

    @property
    def shortest_first(self) -> list[int]:
        return sorted(self.blocks, key=lambda block: int(self.program.block_lengths[block]))


class Fault(NamedTuple):
    """What some edits would cause."""

    words: str  # a noun
    subject: str
    pipes: frozenset[tuple[str, str]] = frozenset()  # of the pairs on one core that are then out of order
    lost: tuple[Needs, Pairs] | None = None

    def at(self, line: Frame | None = None) -> str:
        """In words. Of many races, it names one next to the line."""
        words = self.lost[0].told(self.lost[0].beside(self.lost[1], line)) if self.lost and line else self.words
        return f"{words}, for {self.subject}" if self.subject else words


class _Guard:
    def __init__(self, subject: Subject, base: Edits) -> None:
        self._subject, self._base, self._program = subject, base, edited(subject.program, base)
        self._needs: dict[int, Needs] = {}

    def needs(self) -> Iterator[Needs]:
        for block in self._subject.shortest_first:
            stop_if_asked()
            if block not in self._needs:
                self._needs[block] = Needs(self._program, block)
            yield self._needs[block]

    @cached_property
    def _between(self) -> set[tuple[object, ...]]:
        return set(map(_identity, between_blocks(self._program)))

    def fault(self, edits: Edits) -> Fault | None:
        program, name = edited(self._subject.program, self._base + edits), self._subject.name
        for needs in self.needs():
            if (order := Order(program, needs.block)).hangs:
                return Fault(f"a deadlock: {deadlock(order.graph, order.walk).waits[0]}", name)
            if len((lost := needs.lost(order)).later):
                own = lost.where(needs.cores(lost.earlier) == needs.cores(lost.later))
                pipes = frozenset(zip(needs.pipes(own.earlier), needs.pipes(own.later), strict=True))
                return Fault(needs.told(lost), name, pipes, (needs, lost))
            if warning := needs.new_warning(order):
                return Fault(_quoted(warning), name)
        found = between_blocks(program) if self._subject.program.has_meetings else ()  # it may have lost its last
        return next((Fault(_quoted(each), name) for each in found if _identity(each) not in self._between), None)


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.space, *sorted((line.site, line.callers) for line in finding.instructions)


def _quoted(finding: Finding) -> str:
    return f"this finding ({finding.rule}): {finding.message.removesuffix('.')}"


class Trials:
    """Edits are safe if, on top of `base`, they lose no order between two uses of a byte, and bring no new finding."""

    def __init__(self, subjects: Sequence[Subject], base: Edits = ()) -> None:
        self.subjects, self.base = subjects, base
        self._guards = [_Guard(subject, base) for subject in subjects]
        self._tried: dict[frozenset[Edit], Fault | None] = {frozenset(): None}

    def fault(self, edits: Edits) -> Fault | None:
        if (key := frozenset(edits)) not in self._tried:
            self._tried[key] = next(filter(None, (guard.fault(edits) for guard in self._guards)), None)
        return self._tried[key]


def free_event(subjects: Sequence[Subject], edits: Edits, source: str, target: str) -> tuple[Instruction, ...]:
    """A set and its wait, on an id that the kernel never uses and these edits use least. Empty if there is none."""
    if source in (target, SCALAR_UNIT) or (source, target) == ("MTE1", SCALAR_UNIT):
        return ()
    channels = (channel for subject in subjects for channel in steps_of(subject.program).channels)
    used = {channel.number for channel in channels if channel.event == (source, target)}
    added = [each.flag for edit in edits for each in edit.instructions if each.event == (source, target)]
    number = min((each for each in EVENT_IDS if each not in used), key=added.count, default=None)
    return () if number is None else (set_event(source, target, number), wait_event(source, target, number))
