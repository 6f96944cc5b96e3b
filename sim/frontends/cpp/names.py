"""The names that a source gives its tiles. Its text serves only as a hint: nothing but a label rests on this."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sim.program.sites import Frame, Site

_INSTRUCTION = r"(?!TPUSH|TALLOC|TFREE)T[A-Z_]{2,}"  # those three bind a slot that is none of their arguments
_TEMPLATE_ARGUMENTS = r"<(?:[^<>;]|<(?:[^<>;]|<[^<>;]*>)*>)*>"
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_VARIABLE = re.compile(r"\s*[*&]?(?:\w+(?:\.|->))*([A-Za-z_]\w*)\s*(?:\[.*\])?\s*", re.DOTALL)
_SAYS_NOTHING = re.compile(r"(?i)(tiles?|dst|src|buf(fer)?s?|data|tmp|te?mp_?tile|(dst|src)_?tile|v|t|ub|l1)_?\d*")


class _Mention(NamedTuple):
    """A call of a function, or its head."""

    first_line: int
    last_line: int
    opening: str  # up to the parenthesis
    parts: list[str]  # between the commas
    has_body: bool


class Names:
    def __init__(self, lines: Mapping[str, Sequence[str]]) -> None:
        self._lines = lines
        self._texts: dict[str, str] = {}
        self._mentions: dict[tuple[str, str], list[_Mention]] = {}
        self._at: dict[Site, str | None] = {}

    def best(self, sites: Iterable[Site]) -> str | None:
        """Of the tile that the instructions at these sites bind or write: what most of them call it."""
        counts = Counter(name for site in sites if (name := self._name_at(site)))
        return max(counts, key=counts.__getitem__, default=None)

    def _name_at(self, site: Site) -> str | None:
        if site not in self._at:
            telling = [name for name in self._passed_down(site) if not _SAYS_NOTHING.fullmatch(name)]
            self._at[site] = telling[-1] if telling else None
        return self._at[site]

    def _passed_down(self, site: Site) -> Iterator[str]:
        """The instruction's argument, and while that is a parameter, what each caller passes for it."""
        call = self._call_at(site[0], _INSTRUCTION) if site else None
        place = int(bool(call and re.match(r"TPOP\s*<", call.opening)))  # that form takes its pipe first
        for frame, caller in zip(site, (*site[1:], None), strict=False):
            if not call or not (variable := _VARIABLE.fullmatch("".join(call.parts[place : place + 1]))):
                return
            yield variable[1]
            function = re.escape(frame.function)
            heads = [m for m in self._mentions_of(frame.path, function) if m.has_body and m.first_line <= frame.line]
            places = [
                n for n, part in enumerate(heads[-1].parts if heads else ()) if variable[1] in re.split(r"\W", part)
            ]
            if not (places and caller):
                return
            call, place = self._call_at(caller, function), places[0]

    def _call_at(self, frame: Frame, function: str) -> _Mention | None:
        """Compilers give any line of a call that has several. Two calls on one line cannot be told apart."""
        mentions = self._mentions_of(frame.path, function)
        there = [each for each in mentions if each.first_line <= frame.line <= each.last_line and not each.has_body]
        return there[0] if len(there) == 1 else None

    def _mentions_of(self, path: str, function: str) -> list[_Mention]:
        if path not in self._texts:
            self._texts[path] = "\n".join(_COMMENT.sub("", line.rstrip("\n")) for line in self._lines[path])
        if (path, function) not in self._mentions:
            self._mentions[path, function] = list(_mentions(self._texts[path], function))
        return self._mentions[path, function]


def _mentions(text: str, function: str) -> Iterator[_Mention]:
    line, counted = 1, 0
    for found in re.finditer(rf"\b{function}\s*(?:=\s*\[[^\]]*\]\s*)?(?:{_TEMPLATE_ARGUMENTS}\s*)?\(", text):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        parts, end = _parts(text, found.end())
        has_body = bool(re.match(r"[\w\s]*(?:->[^;{]*)?\{", text[end : end + 80]))
        yield _Mention(line, line + text.count("\n", counted, end), found[0], parts, has_body)


_PUNCTUATION = re.compile(rf"(?<=\w){_TEMPLATE_ARGUMENTS}|[()\[\]{{}},]")


def _parts(text: str, start: int) -> tuple[list[str], int]:
    """Of the parenthesis that opens just before `start`, and its end."""
    parts, depth = [], 0
    for mark in _PUNCTUATION.finditer(text, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            parts.append(text[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    return parts, start
