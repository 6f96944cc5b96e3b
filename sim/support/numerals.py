"""Numbers as spreadsheets spell them. A spelling with two readings is refused, never guessed."""

import math
import re
from collections.abc import Collection
from decimal import Decimal

from sim.support.errors import InputError

_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'’_ ])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_LONGEST = 40


def decimal_mark(text: str) -> str | None:
    """The decimal mark that this cell proves its file to use, if it proves one."""
    if _TWO_READINGS.fullmatch(text) or not is_number(text):
        return None
    mark = re.search(r"([.,])\d+(?:[eE].*)?$", text)
    return mark[1] if mark and text.count(mark[1]) == 1 else None


def is_number(text: str) -> bool:
    return _value(text) is not None


def whole_number(name: str, text: str) -> int | str:
    """The whole number that the text spells, or else the text, for the constant's own parser to judge."""
    if text.isdecimal():
        return text
    _refuse_two_readings(name, text, ())
    value = _value(text)
    if value is None or value != value.to_integral_value() or value.adjusted() > _LONGEST:
        return text
    if len(value.as_tuple().digits) <= value.adjusted():
        raise InputError(f"{name} = {text} may have been rounded by a spreadsheet: write all its digits")
    return int(value)


def real_number(name: str, text: str, decimal_marks: Collection[str]) -> float:
    """`decimal_marks` settle a spelling such as 1,024."""
    _refuse_two_readings(name, text, decimal_marks)
    value = _value(text)
    if value is None or not math.isfinite(value):
        raise InputError(f"{name} must be a number, not {text[:_LONGEST]!r}")
    return float(value)


def has_two_readings(text: str) -> bool:
    return _TWO_READINGS.fullmatch(text) is not None


def _refuse_two_readings(name: str, text: str, decimal_marks: Collection[str]) -> None:
    match = _TWO_READINGS.fullmatch(text)
    if match and match[1] not in decimal_marks:
        whole, fraction = text.split(match[1])
        raise InputError(
            f"{name} = {text} is ambiguous: {match[1]!r} may group thousands or mark decimals. "
            f"Write {whole}{fraction} if it groups thousands"
        )


def _value(text: str) -> Decimal | None:
    if len(text) > _LONGEST:
        return None
    if _PLAIN.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if match := _GROUPED.fullmatch(text):
        return Decimal(f"{match[1].replace(match[2], '')}.{match[3] or 0}")
    return None
