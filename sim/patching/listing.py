"""A listing has one instruction to a line."""

import re
from collections.abc import Collection, Iterator

from sim.patching.text import Splice, Text, by_place
from sim.program.spelling import spell_instruction
from sim.waits.changes import Edit


class ListingText(Text):
    TRAILER = re.compile(r"[^\r\n]*")

    def splices(self, edits: Collection[Edit]) -> Iterator[Splice]:
        for line, new in by_place(edits, lambda edit: [edit.line.line]).items():
            code = self.lines[line - 1].partition("#")[0]
            start = self.starts[line - 1] + len(code) - len(code.lstrip())
            spelt = {place: list(map(spell_instruction, each)) for place, each in new.items()}
            yield from self.changed(start, start + len(code.strip()), spelt, "")
