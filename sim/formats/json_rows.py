"""JSON objects as rows of a table, so that a key and a column are read by the same code."""

import functools
import json
import re
from collections.abc import Iterator

from sim.formats.table import Header, Row, Table
from sim.support.errors import InputError


class _Object(list[tuple[str, object]]):
    """An object's members. A dict would hide a repeated key."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_int=str, parse_float=str, parse_constant=str)
_TOKEN = re.compile(r"[^\s,]")
_header = functools.lru_cache(maxsize=16)(Header)


def read_json_rows(text: str, origin: str, max_rows: int) -> list[Row]:
    """A row for each object, whether alone, in a list or one a line. `config` is merged into its owner."""
    table = Table(origin)
    for line, members in _objects(text, origin):
        if len(table.rows) == max_rows:
            raise InputError(f"{origin}, line {line}: the file is past the limit of {max_rows:,} rows")
        pairs = list(_flatten(members))
        header = _header(tuple(key for key, _ in pairs))
        table.rows.append(Row(table, header, line, [_cell(value) for _, value in pairs]))
    return table.rows


def _objects(text: str, origin: str) -> Iterator[tuple[int, _Object]]:
    """Lists are opened here, not by the decoder, which would not say on which line an object starts."""
    position = counted = open_lists = 0
    line = 1
    while token := _TOKEN.search(text, position):
        line += text.count("\n", counted, token.start())
        counted = token.start()
        if token[0] == "{":
            try:
                members, position = _DECODER.raw_decode(text, token.start())
            except json.JSONDecodeError as error:
                raise InputError(f"{origin}, line {error.lineno}: broken JSON: {error.msg}") from None
            except RecursionError:
                raise InputError(f"{origin}, line {line}: the JSON is nested too deeply") from None
            yield line, members
        elif token[0] == "[" or (token[0] == "]" and open_lists):
            open_lists += 1 if token[0] == "[" else -1
            position = token.end()
        else:
            found = text[token.start() : token.start() + 20]
            raise InputError(f"{origin}, line {line}: expected a JSON object of constants, not {found!r}")
    if open_lists:
        raise InputError(f"{origin}, line {line}: broken JSON: the list is not closed. Was the file cut short?")


def _flatten(members: _Object) -> Iterator[tuple[str, object]]:
    nested = [value for key, value in members if key == "config" and isinstance(value, _Object)]
    for key, value in members:
        # Beside `config` stand results, whose names may be those of constants.
        if not nested or key in ("format_version", "kernel", "chip", "chip_file", "name", "case"):
            yield key, value
    for config in nested:
        yield from config


def _cell(value: object) -> str:
    if type(value) is list and all(isinstance(each, str) and each.isdecimal() for each in value):
        return f"[{', '.join(value)}]"
    if isinstance(value, list):
        return "{…}" if isinstance(value, _Object) else "[…]"
    # JSON can spell half a surrogate pair, which could not be printed.
    return "" if value is None else str(value).strip().encode(errors="replace").decode()
