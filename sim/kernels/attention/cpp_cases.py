"""Constants in C++: LaunchTFA<…> lines, generated_cases.h, and runTFA's name in a profile."""

import itertools
import re
from collections.abc import Iterator, Sequence

from sim.kernels.attention.attention import Attention
from sim.kernels.attention.upstream import TEMPLATE_ORDER
from sim.lang.config import Value
from sim.offers.forms import MAX_CASES
from sim.support.errors import InputError, at_line

# The line, the constants and the name of a case.
Entry = tuple[int, dict[str, Value], str]

_GENERATED_ORDER = (*TEMPLATE_ORDER[:7], "causal_mask")
_REQUIRED_ARGUMENTS = 4
_HEADER_DEFAULTS = {
    "kFaCubeS1": Attention.cube_s1,
    "kFaTileS1": Attention.tile_s1,
    "kFaQkPreload": Attention.qk_preload,
    "kFaCvFifoSize": Attention.cv_fifo_size,
    "kFaCvFifoConsSyncPeriod": Attention.cons_sync_period,
}

LAUNCH = re.compile(r"\b(?:LaunchTFA|runTFA)\s*<", re.IGNORECASE)
GENERATED = re.compile(r"\b(?:TFA_FOR_EACH_CASE|kGeneratedTfaCases)\b")
_STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_ARGUMENTS = re.compile(LAUNCH.pattern + r"([^<>;]*)(>?)", re.IGNORECASE)
_MACRO_ENTRY = re.compile(r"\b\w+ *\((\s*[-+]?\d[^()]*)(\)?)")
_ARRAY_ENTRY = re.compile(r'\{(\s*[-+]?\d[^{}"]*)(?:"((?:\\.|[^"\\\n])*)"[\s,]*)?(\}?)')
_LITERAL = re.compile(r"(?:\(\w+\))?(\w+?)(?:(?<=\d)[uUlL]{1,3})?")
_MANGLED = re.compile(r"runTFAI((?:L[a-z]\d+E)+)")


def without_comments(source: str) -> str:
    """Every line keeps its number."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), source)


def launches(source: str, origin: str) -> Iterator[Entry]:
    for line, match in _matches(_ARGUMENTS, source, origin):
        with at_line(origin, line):
            if not match[2]:
                raise InputError("the template arguments have no closing '>'")
            constants = _template_constants(match[1].split(","))
        yield line, constants, ""


def generated_cases(source: str, origin: str) -> Iterator[Entry]:
    """The header lists its cases twice: in a macro, and with their names in an array."""
    in_macro = _generated(_MACRO_ENTRY, source, origin)
    in_array = _generated(_ARRAY_ENTRY, source, origin)
    if not (_MACRO_ENTRY.search(source) and _ARRAY_ENTRY.search(source)):
        yield from in_macro
        yield from in_array
        return
    for line, constants, _ in in_macro:
        named = next(in_array, None)
        if named is None or named[1] != constants:
            raise _lists_disagree(origin, line)
        yield named
    if extra := next(in_array, None):
        raise _lists_disagree(origin, extra[0])


def op_name_constants(op_name: str) -> dict[str, Value]:
    """The template arguments in runTFA's mangled or demangled name, taken to be in LaunchTFA's order."""
    if match := _MANGLED.search(op_name):
        return _template_constants(re.findall(r"\d+", match[1]))
    if (match := _ARGUMENTS.search(op_name)) and match[2]:
        return _template_constants(match[1].split(","))
    return {}


def _lists_disagree(origin: str, line: int) -> InputError:
    return InputError(
        f"{origin}, line {line}: ambiguous: TFA_FOR_EACH_CASE and kGeneratedTfaCases disagree about this case"
    )


def _matches(pattern: re.Pattern[str], source: str, origin: str) -> Iterator[tuple[int, re.Match[str]]]:
    if any(itertools.islice(pattern.finditer(source), MAX_CASES, None)):
        raise InputError(f"{origin} is past the limit of {MAX_CASES:,} cases")
    line, counted = 1, 0
    for match in pattern.finditer(source):
        line += source.count("\n", counted, match.start())
        counted = match.start()
        yield line, match


def _generated(pattern: re.Pattern[str], source: str, origin: str) -> Iterator[Entry]:
    for line, match in _matches(pattern, source, origin):
        values, *name, closed = match.groups("")
        arguments = values.strip().removesuffix(",").split(",")
        with at_line(origin, line):
            if not closed:
                raise InputError("the case has no closing bracket")
            if len(arguments) not in (7, 8):
                raise InputError(f"a case has {_labels(_GENERATED_ORDER)}, but this has {len(arguments)} values")
            constants = _constants(_GENERATED_ORDER, arguments)
        yield line, constants, "".join(name)


def _template_constants(arguments: Sequence[str]) -> dict[str, Value]:
    if not _REQUIRED_ARGUMENTS <= len(arguments) <= len(TEMPLATE_ORDER):
        raise InputError(
            f"LaunchTFA takes {_REQUIRED_ARGUMENTS} to {len(TEMPLATE_ORDER)} template arguments "
            f"({_labels(TEMPLATE_ORDER)}), not {len(arguments)}"
        )
    return _constants(TEMPLATE_ORDER, arguments)


def _constants(order: Sequence[str], arguments: Sequence[str]) -> dict[str, Value]:
    specs = Attention.constants()
    return {name: specs[name].parse(name, _literal(text)) for name, text in zip(order, arguments, strict=False)}


def _literal(argument: str) -> int | str:
    text = argument.replace("\\\n", "").strip()
    if re.fullmatch(r"0\d+", text):
        raise InputError(f"{text[:40]} is ambiguous: it may be octal, or the end of a number such as 1,024")
    match = _LITERAL.fullmatch(text)
    return _HEADER_DEFAULTS.get(match[1], match[1]) if match else text


def _labels(order: Sequence[str]) -> str:
    return ", ".join(Attention.constants()[name].label for name in order)
