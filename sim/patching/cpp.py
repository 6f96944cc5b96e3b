"""Finds where C++ statements start and end. The compiler judges the result."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sim.patching.text import INSTEAD, Splice, Text, Uneditable, by_place, chosen, spell
from sim.waits.changes import AFTER, BEFORE, Edit

_REST_OF_LINE = r"(?:\\\r?\n|[^\r\n])*"
_NOT_CODE = re.compile(
    rf"//{_REST_OF_LINE}|/\*.*?\*/|(?<![^\r\n])[ \t]*#(?:/\*.*?\*/|\\\r?\n|[^\r\n])*"
    r"""|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\r\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\r\n])+'""",
    re.S,
)
_HEAD = re.compile(
    r"\s*(?:(?P<tested>if(?:\s+constexpr)?|for|while|switch)\s*\(|(?:else|do)\b|\[\[\w+\]\]"
    r"|(?P<label>case\b(?:::|[^:])*|\w+\s*):(?!:))"
)
_CALL = re.compile(r"(?:[\w\s]*::\s*)*(\w+)\s*(?:<.*>\s*)?(?:\(.*\)\s*)?;", re.S)
_SIDE_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)")
_JUMP = re.compile(r"\b(?:break|continue|goto|return|asm|__asm__)\b")
_SYNCHRONISING = {
    *("pipe_barrier", "set_flag", "wait_flag", "PipeBarrier", "SetFlag", "WaitFlag"),
    *("ffts_cross_core_sync", "wait_flag_dev", "set_intra_block", "wait_intra_block"),
}
_CALLED = re.compile(r"(\w+)\s*(?:<[^;()]*>\s*)?\(")
_FUNCTION = re.compile(r"\b(\w+)\s*(?:\([^;{}()]*\)[\w\s]*|=\s*\[[^;{}]*)\{")
_KEYWORDS = {"if", "constexpr", "while", "switch"}
_HARMLESS = {*_KEYWORDS, "static_cast", "event_t", "pipe_t"}


class _Statement(NamedTuple):
    start: int
    end: int
    is_body: bool  # of an `if`, a loop or a label, with no braces


class CppText(Text):
    TRAILER = re.compile(rf"(?:[ \t]|/\*(?:(?!\*/)[^\r\n])*\*/)*(?://{_REST_OF_LINE})?(?![^\r\n])")

    def splices(self, edits: Collection[Edit]) -> Iterator[Splice]:
        for (start, end, is_body), new in by_place(edits, self._targets).items():
            spelt = {place: [spell(one, "c++") + ";" for one in each] for place, each in new.items()}
            if is_body:
                parts = [*spelt.get(BEFORE, ()), *spelt.get(INSTEAD, [self.text[start:end]]), *spelt.get(AFTER, ())]
                yield Splice(start, end, " ".join(["{", *parts, "}"]) if parts else "{}")
            else:
                yield from self.changed(start, end, spelt, " ")

    def _targets(self, edit: Edit) -> list[_Statement]:
        first, last = self.starts[edit.line.line - 1 : edit.line.line + 1]
        there = [each for each in self._statements if each.start < last and each.end > first]
        targets = chosen(edit, there, self._only_synchronises)
        for start, end, _ in targets:
            code = self._code[start:end]
            if re.search(r"[\r\n][ \t]*#", self.text[start:end]):
                raise Uneditable("a directive cuts through its statement")
            if edit.action == AFTER and re.match(r"return\b", code):
                raise Uneditable("nothing can follow a return")
            if edit.action not in (BEFORE, AFTER) and _SIDE_EFFECT.search(code):
                raise Uneditable("its statement also changes a variable")
            if self.is_header and any(start in span and self._is_wrapper(name) for name, span in _functions(self.text)):
                raise Uneditable("other kernels may rely on that helper in a header")
        return targets

    def _only_synchronises(self, statement: _Statement) -> bool:
        call = _CALL.fullmatch(self._code, statement.start, statement.end)
        return bool(call and self._is_wrapper(call[1]))

    def _is_wrapper(self, name: str, callers: frozenset[str] = frozenset()) -> bool:
        """Whether each macro and function of this name, for any chip, does nothing but synchronise."""
        if name in _SYNCHRONISING or name in callers:
            return True
        bodies = [body for text in (self.text, *self.beside) if name in text for body in _bodies(name, text)]
        called = {each for body in bodies for each in _CALLED.findall(body)} - _HARMLESS
        does_more = any(_SIDE_EFFECT.search(body) or _JUMP.search(body) for body in bodies)
        return bool(called) and not does_more and all(self._is_wrapper(each, callers | {name}) for each in called)

    @functools.cached_property
    def _code(self) -> str:
        return _code_of(self.text)

    @functools.cached_property
    def _statements(self) -> list[_Statement]:
        """Those that hold no others. Braces with no statement in them are an initialiser, unless they follow a head."""
        found, start, depth = [], 0, 0
        outer: list[tuple[int, int, int]] = []
        for mark in re.finditer(r"[(){};]", self._code):
            if mark[0] in "()":
                depth = depth + 1 if mark[0] == "(" else max(depth - 1, 0)
            elif mark[0] == "{":
                outer.append((start, depth, mark.start()))
                start, depth = mark.end(), 0
            elif mark[0] == "}":
                start, depth, opened = outer.pop() if outer else (start, 0, 0)
                head = self._code[start:opened].rstrip()
                if ";" in self._code[opened : mark.start()] or not (depth or re.search(r"[\w>=\]](?<!else)$", head)):
                    start = mark.end()
            elif not depth:
                found.append(self._past_heads(start, mark.end()))
                start = mark.end()
        return [each for each in found if re.match(r"[\w:(*]", self._code[each.start : each.end])]

    def _past_heads(self, start: int, end: int) -> _Statement:
        is_body = False
        while head := _HEAD.match(self._code, start, end):
            start, is_body = _closed(self._code, head.end(), "()") if head["tested"] else head.end(), True
        return _Statement(end - len(self._code[start:end].lstrip()), end, is_body)


@functools.lru_cache(maxsize=64)
def _code_of(text: str) -> str:
    """With blanks for comments, literals and directives."""
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)


def _closed(code: str, start: int, pair: str) -> int:
    """The place past the bracket that closes the one before `start`."""
    depth = 1
    for mark in re.compile(f"[{pair}]").finditer(code, start):
        if not (depth := depth + (1 if mark[0] == pair[0] else -1)):
            return mark.end()
    return len(code)


def _bodies(name: str, text: str) -> Iterator[str]:
    for macro in re.finditer(rf"#[ \t]*define[ \t]+{name}\b(?:\([^)]*\))?({_REST_OF_LINE})", text):
        yield _code_of(macro[1])
    yield from (_code_of(text)[span.start : span.stop] for own, span in _functions(text) if own == name)


@functools.lru_cache(maxsize=64)
def _functions(text: str) -> list[tuple[str, range]]:
    """With their bodies. Named lambdas too."""
    heads = _FUNCTION.finditer(code := _code_of(text))
    return [(head[1], range(head.end(), _closed(code, head.end(), "{}"))) for head in heads if head[1] not in _KEYWORDS]
