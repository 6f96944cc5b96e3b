"""Changes the little in preprocessed text that a host's compiler cannot take. Every line keeps its number."""

import os
import re
from collections.abc import Iterator, Sequence

from sim.frontends.cpp.source import Call
from sim.program.instructions import LOCAL_SPACES
from sim.support.errors import InputError

CALL_FILE = "--call"  # what the compiler calls the text of the call
MAX_BUFFERS = 256

_NAME = r"[A-Za-z_]\w*"
_LITERAL = r"""(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')"""
_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\\n])*)"(.*)$', re.MULTILINE)
_LAUNCH = re.compile(rf"{_LITERAL}|<<\s*<(?P<shape>[^;]*?)>>\s*>(?=\s*\()")
_UB_POINTER = r"(?:(?:const|volatile)\s+)*__ubuf__\b[^;(){}=*]*(?:\([^;(){}]*\)[^;(){}=*]*)?\*\s*(?:const\s*)?"
_UB_ALIAS = re.compile(rf"\busing\s+({_NAME})\s*=\s*{_UB_POINTER};|\btypedef\s+{_UB_POINTER}({_NAME})\s*;")
_KEYWORDS = frozenset({"nullptr", "true", "false", "NULL"})


def _opening(text: str, end: int, pair: str) -> int:
    """Where the bracket opens that closes just before `end`. A comparison in parentheses is no bracket."""
    depth, place = 0, end
    while place > 0:
        place -= 1
        if text[place] == ")" and pair != "()":
            place = _opening(text, place + 1, "()")
        elif text[place] in pair and not (depth := depth + (1 if text[place] == pair[1] else -1)):
            break
    return place


def callee(call: Call) -> str:
    found = re.fullmatch(rf"\s*(?:::)?(?:{_NAME}::)*({_NAME})\s*(<.*>)?\s*\(.*\)\s*;?\s*", call.text, re.DOTALL)
    if not found or call.text.count("(") != call.text.count(")"):
        raise InputError(f"a call looks like 'scale<256>(x, out, 24576)', and {call.text[:80]!r} does not")
    return found[1]


def buffer_names(call: Call) -> list[str]:
    """Those that may be buffers: bare arguments, perhaps with a cast or an offset, and what the call declares."""
    text = call.text.rstrip("; \t\r\n")
    arguments = re.sub(_LITERAL, "0", text[_opening(text, len(text), "()") :])
    bare = re.findall(
        rf"[(,]\s*(?:\([^()]*\)\s*)?({_NAME})\s*(?=[,)+])", re.sub(r"\(\s*\w+\s*\)(?=\s*\w)", "", arguments)
    )
    names = [name for name in dict.fromkeys([*bare, *call.tensors, *call.tables]) if name not in _KEYWORDS]
    if len(names) > MAX_BUFFERS:
        raise InputError(f"a call may name {MAX_BUFFERS} buffers, not {len(names)}")
    for name in LOCAL_SPACES.intersection(names):
        raise InputError(f"{name} is a space on the chip, so the call must give its buffer another name")
    return names


def driver(call: Call) -> str:
    """Follows the user's file into the preprocessor."""
    return f'#line 1 "{CALL_FILE}"\n__fa_open__ {" ".join(call.text.split()).rstrip(";")}; }}\n'


def _path(spelled: str) -> str:
    """Of a line marker, in text that was decoded as Latin-1."""
    return os.fsdecode(spelled.encode("latin-1").decode("unicode_escape").encode("latin-1"))


def sections(text: str) -> Iterator[tuple[str, list[str], str]]:
    """For each line marker: its file, its flags (1 enters the file, and 3 is the system's), and its text."""
    markers = list(_MARKER.finditer(text))
    for marker, end in zip(markers, [*(each.start() for each in markers[1:]), len(text)], strict=True):
        yield _path(marker[2]), marker[3].split(), text[marker.end() : end]


def defines_kernel(users_text: str, name: str) -> bool:
    return bool(re.search(rf"\b__global__\b[^;{{}}]*?\b{name}\s*\(", users_text))


def rewritten(text: str, users_text: str, call: Call, names: Sequence[str]) -> str:
    text = _with_launches(text) if re.search(r"<<\s*<", users_text) else text
    text = _with_ub_casts(text, users_text) if "__ubuf__" in users_text else text
    text = text.replace("__fa_open__", _opening_of_call(users_text, call, names))
    text = re.sub(r"\[ *aicore *\]", "", text) if "aicore" in users_text else text
    text = re.sub(r"\b__builtin_(?=mem(?:cpy|move|set)\b)", "::fa::builtin_", text)
    return text.replace("__ubuf__", "").replace("__global__", "")


def _opening_of_call(users_text: str, call: Call, names: Sequence[str]) -> str:
    """`::name` finds the file's own declaration if there is one, and else the one in `fa_buffers`."""
    constants = set(re.findall(rf"(?:\nconst|constexpr)\s[^;()<*&=]*\b({_NAME})\s*[={{]", users_text))
    enumerators = " ".join(re.findall(r"enum\s+(?!class|struct)[^;{}()]*\{([^{}]*)\}", users_text))
    assigned = {*re.findall(rf"\b({_NAME})\s*(?:=(?!=)|\{{)", users_text), *re.findall(_NAME, enumerators)}
    outer, inner = [], []
    for number, name in enumerate(names):
        buffer = f"fa::Buffer{{{number}}}"
        if name in call.tensors or name in call.tables or name not in assigned:
            inner.append(f"constexpr auto {name} = {buffer};")
        elif name not in constants:
            outer.append(f"constexpr auto {name} = {buffer};")
            inner.append(f"const auto {name} = fa::either(::{name}, {buffer});")
    loop = f"for (fa::launch({call.blocks or 1}); fa::next_block();)" * defines_kernel(users_text, callee(call))
    fallbacks = f"namespace fa_buffers {{ {' '.join(outer)} }} using namespace fa_buffers;"
    return f"{fallbacks} void fa_call() {{ {' '.join(inner)} {loop}"


def _with_launches(text: str) -> str:
    parts, done = [], 0
    for launch in _LAUNCH.finditer(text):
        if launch["shape"] is None or (before := text[done : launch.start()].rstrip()).endswith("operator"):
            continue
        start = (
            _opening(before, len(before), pair) if (pair := {">": "<>", ")": "()"}.get(before[-1:])) else len(before)
        )
        window = max(start - 1000, 0)
        name = "" if pair == "()" else rf"(?:::\s*)?(?:{_NAME}\s*::\s*)*{_NAME}\s*"
        if found := re.search(rf"(?:\breturn\b(\s*))?({name})\Z", before[window:start]):
            loop = (
                "; fa::next_block();) " if found[1] is None else f";;) if (!fa::next_block()) return; else {found[1]}"
            )
            kernel = text[done + window + found.start(2) : launch.start()]
            parts += [before[: window + found.start()], f"for (fa::launch({launch['shape']}){loop}", kernel]
            done = launch.end()
    return "".join([*parts, text[done:]])


def _with_ub_casts(text: str, users_text: str) -> str:
    pointer = "|".join([_UB_POINTER, *(rf"{one or other}\s*" for one, other in _UB_ALIAS.findall(users_text))])
    text = re.sub(rf"\breinterpret_cast(?=\s*<\s*(?:{pointer})>)", "fa::in_ub", text)
    return re.sub(rf"\(\s*(?:{pointer})\)(?=\s*(?!const\b|noexcept\b)[\w(&])", r"\g<0>(fa::InUb)", text)
