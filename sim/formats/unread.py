"""Columns of numbers that no constant takes. One of them may hold the lengths, under a title that we do not know."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Collection

from sim.formats.columns import constant_columns, constant_titles
from sim.formats.table import Header, Row, read_table
from sim.lang.config import Config, sizes_of
from sim.offers.forms import MAX_CASES
from sim.support.errors import InputError
from sim.support.files import lines_of
from sim.support.numerals import is_number

_OWN_TITLES = ("name", "case", "chip", "chip_file", "kernel", "config", "format", "format_version")
_LOOSE_NUMBER = re.compile(r"\d+ ?(?:k|tokens)|\d+ ?[x×*] ?\d+|\[(?:\.{3}|[\d, ]+)]", re.IGNORECASE)  # last: JSON's
_OF_A_LENGTH = re.compile(r"len(?:gth)?s?(?![a-z])|seq|token|context|ctx|prompt|长度|序列|上下文", re.IGNORECASE)
_MOST_NAMED = 4


def check_unread(row: Row, base: Config, chosen: Collection[str]) -> list[str]:
    """Refuses a row whose lengths may stand in an ignored column. Notes, where that is only possible."""
    lengths, columns = _lengths(base), constant_columns(row.header, base)
    given = {*columns, *chosen}
    given |= {other for name, spec in base.constants().items() if name in given for other in spec.replaces}
    lacking = [name for name in lengths if name not in given]
    if not lacking:
        return []
    numeric = [at for at in _ignored(row.header, base) if at < len(row.cells) and _is_numeric(row.cells[at])]
    if not numeric:
        return []
    telling = [at for at in numeric if _OF_A_LENGTH.search(row.header.titles[at])]
    named = _named(row.header, telling or numeric)
    if telling or len(lacking) == len(lengths):
        raise InputError(
            f"no column or flag gives {' or '.join(lacking)}, and {base.kernel} does not read the numbers in {named}. "
            f"Rename the column that holds {'it' if len(lacking) == 1 else 'them'}, or add one"
        )
    return [f"Ignored {named}, and assumed {base.spell({name: getattr(base, name) for name in lacking})}."]


def row_under_unknown_titles(text: str, origin: str) -> Row | None:
    """The first row of numbers, if the line above it has a title for each."""
    lines = (re.split(r'[,;\t|"]', line.strip()) for line in lines_of(text) if line.strip(',;\t|" \r\n'))
    for titles, cells in itertools.pairwise(itertools.chain([[]], lines)):
        if any(_is_numeric(cell.strip()) for cell in cells):
            table = read_table(text, origin, [title for title in titles if title.strip()], MAX_CASES)
            rows = table.rows[:1] if table else []
            return next((row for row in rows if not any(row.cells[len(row.header.titles) :])), None)
    return None


@functools.lru_cache(maxsize=16)
def _lengths(base: Config) -> tuple[str, ...]:
    """Attention's other sizes, such as the batch and the heads, do not say how long a sequence is."""
    return ("s0", "s1") if base.constants().keys() >= {"s0", "s1"} else sizes_of(type(base))


@functools.lru_cache(maxsize=16)
def _ignored(header: Header, base: Config) -> list[int]:
    read = header.columns(*_OWN_TITLES, *constant_titles(base))
    return [at for at in range(len(header.titles)) if at not in read]


def _is_numeric(cell: str) -> bool:
    text = unicodedata.normalize("NFKC", cell)
    return is_number(text) or _LOOSE_NUMBER.fullmatch(text) is not None


def _named(header: Header, columns: list[int]) -> str:
    titles = [repr(header.titles[at][:40]) if header.titles[at] else str(at + 1) for at in columns]
    more = f" and {len(titles) - _MOST_NAMED} more" * (len(titles) > _MOST_NAMED)
    return f"column{'s' * (len(titles) > 1)} {', '.join(titles[:_MOST_NAMED])}{more}"
