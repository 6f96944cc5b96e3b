"""Where in its source an instruction was issued."""

import os
from typing import NamedTuple


class Frame(NamedTuple):
    path: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.line}"  # noqa: PTH119


Site = tuple[Frame, ...]  # the line itself, then its callers


def spell_site(site: Site) -> str:
    return str(site[0]) if site else ""
