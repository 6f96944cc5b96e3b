"""A file's text, cut and added to in place. Every other byte stays as it was, whatever the encoding."""

import codecs
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from sim.checker.remedies import SPELLINGS
from sim.program.instructions import Instruction
from sim.support.files import lines_of
from sim.waits.changes import AFTER, BEFORE, Edit

INSTEAD = "instead"
S = TypeVar("S")  # a statement


class Splice(NamedTuple):
    start: int
    end: int
    new: str = ""


class Uneditable(Exception):
    """Its message says why, and can follow "since"."""


class Text:
    """One character stands for each byte. A subclass knows a language."""

    TRAILER: ClassVar[re.Pattern[str]]  # what may follow a statement that has its line to itself

    def __init__(self, data: bytes, beside: Iterable[bytes] = (), is_header: bool = False) -> None:
        """`beside` are the kernel's other files."""
        self.beside, self.is_header = [each.decode("latin-1") for each in beside], is_header
        if b"\0" in data:
            raise Uneditable("a diff cannot change a file in UTF-16")
        self._mark = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
        self.text = data.removeprefix(self._mark).decode("latin-1")
        self.lines = list(lines_of(self.text))
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = found[0] if (found := re.search(r"\r\n?|\n", self.text)) else "\n"

    def splices(self, edits: Collection[Edit]) -> Iterable[Splice]:
        """Raises Uneditable."""
        raise NotImplementedError

    def edited(self, edits: Collection[Edit]) -> bytes:
        parts, done = [], 0
        for start, end, new in sorted(self.splices(edits), key=lambda splice: splice[:2]):
            parts += [self.text[done:start], new]
            done = max(done, end)
        return self._mark + "".join([*parts, self.text[done:]]).encode("latin-1")

    def lead(self, start: int) -> str:
        """What stands before a place on its line."""
        return self.text[max(self.text.rfind(end, 0, start) for end in "\r\n") + 1 : start]

    def line_end(self, start: int, end: int) -> int | None:
        """Before the line break, if the stretch has its lines to itself."""
        trailer = self.TRAILER.match(self.text, end)
        return trailer.end() if trailer and not self.lead(start).strip() else None

    def without(self, start: int, end: int) -> Splice:
        """With its lines and their comment, if it has them to itself."""
        if (last := self.line_end(start, end)) is not None:
            ending = 2 if self.text.startswith("\r\n", last) else 1
            return Splice(start - len(self.lead(start)), min(last + ending, len(self.text)))
        if self.text[end : end + 1] == " ":
            return Splice(start, end + 1)
        return Splice(start - (self.text[start - 1] == " "), end)

    def changed(self, start: int, end: int, new: Mapping[str, Sequence[str]], inline: str) -> list[Splice]:
        """New statements by their place. They get a line each if the old one has that, else `inline` parts them."""
        before, after, last = new.get(BEFORE, ()), new.get(AFTER, ()), self.line_end(start, end)
        between, last = (inline, end) if last is None else (self.newline + self.lead(start), last)
        if INSTEAD in new:
            statements = [*before, *new[INSTEAD], *after]
            return [Splice(start, last, between.join(statements)) if statements else self.without(start, end)]
        return [
            Splice(start, start, "".join(each + between for each in before)),
            Splice(last, last, "".join(between + each for each in after)),
        ]


def spell(instruction: Instruction, language: str) -> str:
    """A set, a wait or a barrier."""
    forms, (source, target) = SPELLINGS[language], instruction.event
    form = {"set": forms.set_event, "wait": forms.wait_event, "barrier": forms.barrier}[instruction.op]
    return form.format(source=source, target=target, id=instruction.flag, pipe=instruction.pipe)


def by_place(edits: Iterable[Edit], targets: Callable[[Edit], Sequence[S]]) -> dict[S, dict[str, list[Instruction]]]:
    """What is to stand before, instead of and after each statement. The first of an edit's targets gets what is new."""
    found: dict[S, dict[str, list[Instruction]]] = {}
    for edit in edits:
        place = edit.action if edit.action in (BEFORE, AFTER) else INSTEAD
        for number, statement in enumerate(targets(edit)):
            found.setdefault(statement, {}).setdefault(place, []).extend(() if number else edit.instructions)
    return found


def chosen(edit: Edit, statements: Sequence[S], only_synchronises: Callable[[S], bool]) -> list[S]:
    """Which of a line's statements an edit is for."""
    if not statements:
        raise Uneditable("no plain statement stands there")
    if edit.action in (BEFORE, AFTER):
        return [statements[0 if edit.action == BEFORE else -1]]
    if not (going := list(filter(only_synchronises, statements))):
        raise Uneditable("it lies inside a macro or a call that does more, or in the library")
    return going
