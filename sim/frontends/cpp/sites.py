"""Turns a program's return addresses into lines of the user's files."""

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sim.frontends.cpp import tools
from sim.frontends.cpp.compiling import Build
from sim.program.sites import Frame, Site
from sim.support.errors import InputError

_CALLED, _STAND_IN = "operator()", "fa_called"
_PLACE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_INNERMOST_BRACKETS = re.compile(r"<[^<>(){}]*>|\([^(){}]*\)|\{[^(){}]*\}|\[[^\[\]]*\]")


class Stack(NamedTuple):
    site: Site
    depths: tuple[int, ...]  # for each of its frames: the calls between the kernel's function and it


class Sites:
    """Of one of a build's programs."""

    def __init__(self, build: Build, on_cube: bool) -> None:
        self._build, self._program = build, build.programs[on_cube]
        self._paths = {os.path.normpath(path): build.shown(path) for path in build.files}
        self._frames: dict[int, list[Frame]] = {}
        self._stacks: dict[tuple[int, ...], Stack] = {}

    def learn(self, addresses: Iterable[int]) -> None:
        if not (new := sorted(set(addresses) - self._frames.keys())):
            return
        asked = "".join(f"{address - 1:#x}\n" for address in new)  # the call lies just before where it returns to
        try:
            done = tools.run(["addr2line", "-afiCr", "-e", self._program], self._build.folder, asked.encode())
        except FileNotFoundError:
            raise InputError("a C++ kernel needs addr2line. Install it with `sudo apt install binutils`") from None
        answers = re.split(r"^0x[0-9a-f]+\n", os.fsdecode(done.stdout), flags=re.MULTILINE)[1:]
        for address, answer in zip(new, answers, strict=True):
            rows, self._frames[address] = answer.splitlines(), []
            for function, place in zip(rows[::2], rows[1::2], strict=True):
                if (found := _PLACE.fullmatch(place)) and (path := self._paths.get(os.path.normpath(found[1]))):
                    self._frames[address].append(Frame(path, int(found[2]), plain_name(function)))

    def stack(self, addresses: Sequence[int]) -> Stack:
        """Of learnt addresses, from the outermost on."""
        if (known := self._stacks.get(key := tuple(addresses))) is None:
            found = [(frame, depth) for depth, at in reversed(list(enumerate(key))) for frame in self._frames[at]]
            frames = [frame for frame, _ in found]
            for place, (frame, caller) in enumerate(itertools.pairwise(tuple(frames))):
                if frame.function == _CALLED:
                    frames[place] = frame._replace(function=self._name_of_lambda(frame, caller))
            known = self._stacks[key] = Stack(tuple(frames), tuple(depth for _, depth in found))
        return known

    def _name_of_lambda(self, frame: Frame, caller: Frame) -> str:
        """The variable that holds it, if its caller's line names one."""
        above = "\n".join(self._build.lines[frame.path][: frame.line])
        named = re.findall(r"\bauto\s*&?&?\s*(\w+)\s*=\s*\[", above)
        return next(
            (name for name in reversed(named) if re.search(rf"\b{name}\b", self._build.text_at(caller))), _CALLED
        )


def plain_name(function: str) -> str:
    """Without its scope, its template's arguments and its parameters."""
    name, count = (
        re.sub(r"operator\s*(\(\)|\[\]|[^\w\s(]+)", lambda m: _STAND_IN if m[1] == "()" else "operator", function),
        1,
    )
    while count:
        name, count = _INNERMOST_BRACKETS.subn("", name)
    words = [word for word in re.findall(r"~?\w+", name) if word not in ("const", "volatile")]
    return words[-1].replace(_STAND_IN, _CALLED) if words else function
