"""Lists of configurations, in whichever format the content shows them to be."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from sim.chips import Chip, parse_chip
from sim.errors import InputError
from sim.formats import cpp
from sim.formats.columns import (
    MAX_CASES,
    base_for,
    case_titles,
    constant_columns,
    near_misses,
    read_constants,
    read_name,
)
from sim.formats.json_rows import read_json_rows
from sim.formats.numerals import is_number, whole_number
from sim.formats.table import Row, at_line, has_header, lines_of, read_table
from sim.formats.upstream import CASE_ORDER, TEMPLATE_ORDER, forced_cube_s1, silent_rewrites
from sim.kernels.attention.attention import Attention
from sim.lang.config import Config

_Item = TypeVar("_Item")

_CASE_STRING = "HEAD_SIZE,S0,S1,CUBE_S0[,TILE_S1]"
_JSON_START = re.compile(r'\s*(?:\{\s*["\'}]|\{\s*$|\[\s*(?:[\[\]{"\d]|$))')
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_SYNTAX_REMINDER = re.compile(r"#.*HEAD_SIZE, ?S0, ?S1, ?CUBE_S0\W*(?:TILE_S1\W*)?\n")
_GENERATED_KEYS = {"name", "qk_preload", "cube_s1", *CASE_ORDER}  # of generated_cases.json, beside causal_mask
_QUOTES = "\"'\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class Case:
    config: Config
    name: str = ""
    chip: str | None = None
    notes: tuple[str, ...] = ()
    own_chip: Chip | None = None  # saved in the file itself
    supplied: tuple[str, ...] = field(default=(), compare=False)  # the constants that came from `base`

    def chip_for(self, selected: Chip, look_up: Callable[[str], Chip]) -> Chip:
        """The selected chip stands in where the case names none, and supplies one of the user's own by name."""
        return self.own_chip or (look_up(self.chip) if self.chip and self.chip != selected.name else selected)


def parse_cases(text: str, base: Config, origin: str, *, own_defaults: bool = False) -> list[Case]:
    """The cases in a file's text, in order. `base` supplies what they lack; `origin` is for errors.

    A file of ours that names another kernel than `base`'s yields configurations of that kernel.
    With `own_defaults`, upstream's formats take upstream's defaults for the template's constants, not `base`'s.
    """
    cases = _parse_any(text.removeprefix("\ufeff"), base, origin, own_defaults)
    if not cases:
        raise InputError(f"{origin} holds no cases")
    return cases


def parse_case_string(text: str, base: Config) -> list[Case]:
    """Upstream's HEAD_SIZE,S0,S1,CUBE_S0[,TILE_S1], or several joined by ';'."""
    strings = _within_limit(_split_cases(text), "--case")
    if not strings:
        raise InputError(f"the case is empty: expected {_CASE_STRING}")
    return [_string_case(string, base, False) for string in strings]


def _parse_any(text: str, base: Config, origin: str, own_defaults: bool) -> list[Case]:
    plain = text.replace("\r\n", "\n").replace("\r", "\n")
    uncommented = _COMMENT_LINE.sub("", plain)
    if _JSON_START.match(uncommented):
        return [
            _row_case(row, base, own_defaults and set(row.header.titles) - {"causal_mask"} == _GENERATED_KEYS)
            for row in read_json_rows(uncommented, origin, MAX_CASES)
        ]
    titles = case_titles(base)
    if cpp.GENERATED.search(plain) or cpp.LAUNCH.search(plain):
        # A table may quote C++ in a cell, and C++ may have what looks like a header in a comment.
        source = cpp.without_comments(plain)
        if not has_header(source, titles):
            return _cpp_cases(source, base, origin, own_defaults)
    if not _SYNTAX_REMINDER.match(plain) and (table := read_table(text, origin, titles, MAX_CASES)):
        return [_row_case(row, base, False) for row in table.rows]
    return _string_cases(uncommented, base, origin, own_defaults)


def _row_case(row: Row, given: Config, own_defaults: bool) -> Case:
    with row.located():
        base = _upstream_base(given, own_defaults) if own_defaults else base_for(row, given)
        if not constant_columns(row.header, base):
            raise InputError(f"nothing here names a constant of {base.kernel} ({', '.join(base.constants())})")
        stated = read_constants(row, base)
        config = base.replace(stated)
        notes = (*near_misses(row.header, base), *_rewrites(config))
        own_chip = parse_chip(text.encode(), "chip_file") if (text := row.text("chip_file")) else None
        return Case(
            config,
            read_name(row),
            row.text("chip") or None,
            notes,
            own_chip,
            _supplied(config, given, stated, own_defaults),
        )


def _rewrites(config: Config) -> list[str]:
    return silent_rewrites(config) if isinstance(config, Attention) else []


def _supplied(config: Config, base: Config, stated: Iterable[str], own_defaults: bool) -> tuple[str, ...]:
    settled = {*stated, *(TEMPLATE_ORDER if own_defaults else ())}
    return tuple(name for name in base.constants() if name not in settled and config.kernel == base.kernel)


def _upstream_base(base: Config, own_defaults: bool) -> Attention:
    if own_defaults:
        kept = base.as_dict() if isinstance(base, Attention) else {}
        return Attention().replace({name: value for name, value in kept.items() if name not in TEMPLATE_ORDER})
    if not isinstance(base, Attention):
        raise InputError(f"upstream's cases are for attention, not for {base.kernel}")
    return base


def _within_limit(items: Iterable[_Item], origin: str) -> list[_Item]:
    taken = list(itertools.islice(items, MAX_CASES + 1))
    if len(taken) > MAX_CASES:
        raise InputError(f"{origin} is past the limit of {MAX_CASES:,} cases")
    return taken


def _cpp_cases(source: str, base: Config, origin: str, own_defaults: bool) -> list[Case]:
    is_launch = not cpp.GENERATED.search(source)
    entries = cpp.launches(source, origin) if is_launch else cpp.generated_cases(source, origin)
    cases = []
    for line, constants, name in entries:
        with at_line(origin, line):
            config = _upstream_base(base, own_defaults).replace(constants)
        changed = config.changes_from(Attention())
        omitted = {key: changed[key] for key in TEMPLATE_ORDER[len(constants) :] if key in changed}
        notes = _rewrites(config)
        if is_launch and omitted:
            notes.append(f"The line omits {config.spell(omitted)}: C++ would use the template's default.")
        cases.append(Case(config, name, notes=tuple(notes), supplied=_supplied(config, base, constants, own_defaults)))
    return cases


def _string_cases(text: str, base: Config, origin: str, own_defaults: bool) -> list[Case]:
    lines = itertools.dropwhile(lambda numbered: _is_title(numbered[1]), enumerate(lines_of(text), 1))
    strings = ((number, string) for number, line in lines for string in _split_cases(line.partition("#")[0]))
    cases = []
    for number, string in _within_limit(strings, origin):
        with at_line(origin, number):
            cases.append(_string_case(string, base, own_defaults))
    if not cases and text.strip():
        raise InputError(
            f"{origin}, line 1: found no cases. Expected {_CASE_STRING} strings, LaunchTFA<…> lines, "
            "JSON, generated_cases.h, or CSV whose header names constants"
        )
    return cases


def _is_title(line: str) -> bool:
    """Words above the first case. Four or more fields are a header, whose order may not be upstream's."""
    fields = _fields(line)
    return len(fields) < 4 and not (fields and fields[0][0].isdecimal() and not re.search("[a-zA-Z]{3}", line))


def _split_cases(text: str) -> Iterator[str]:
    # NFKC turns the commas and semicolons of a Chinese keyboard into ASCII.
    return (string for string in re.split("[;\n]", unicodedata.normalize("NFKC", text)) if _fields(string))


def _fields(string: str) -> list[str]:
    return [text for part in re.split("[,\t]", string) if (text := part.strip().strip(_QUOTES))]


def _string_case(string: str, base: Config, own_defaults: bool) -> Case:
    fields = _fields(string)
    shown = repr(string.strip()[:60])
    if not any(map(is_number, fields)):
        raise InputError(f"expected {_CASE_STRING}, or a header that names constants, not {shown}")
    if len(fields) not in (4, 5):
        raise InputError(f"a case is {_CASE_STRING}, 4 or 5 numbers, but {shown} has {len(fields)}")
    if any(re.fullmatch(r"0\d\d", text) for text in fields):
        raise InputError(f"{shown} is ambiguous: a comma seems to group thousands. Write 1024, not 1,024")
    values = {name: whole_number(name, text) for name, text in zip(CASE_ORDER, fields, strict=False)}
    config = _upstream_base(base, own_defaults).replace(values)
    notes = (*silent_rewrites(config), *forced_cube_s1(config))
    return Case(config, notes=notes, supplied=_supplied(config, base, values, own_defaults))
