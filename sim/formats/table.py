"""CSV as people really save it, and CSV that is safe to open in a spreadsheet."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from sim.support.errors import InputError, at_line
from sim.support.files import lines_of
from sim.support.numerals import decimal_mark, has_two_readings, is_number, real_number

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_TOTAL_LABELS = {"total", "totals", "sum", "grandtotal", "合计", "总计"}
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_ERROR_CELL = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")  # of a spreadsheet: alone in a row, it is no comment
# Text that itself begins with apostrophes gets one more, so that reading undoes writing exactly.
_NEEDS_GUARD = re.compile(r"[' \n]*[=+\-@\t\r]")


@functools.lru_cache(maxsize=4096)
def column_key(title: str) -> str:
    """What is left of a title without case, spaces and punctuation: 'Time (µs)' gives 'timeus'."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", title).casefold().replace("μ", "u"))


class Header:
    """Column titles, found by any spelling that has the same key."""

    def __init__(self, titles: Sequence[str], line: int = 1) -> None:
        self.titles = titles
        self.line = line
        self._columns: dict[str, list[int]] = {}
        for column, title in enumerate(titles):
            self._columns.setdefault(column_key(title), []).append(column)

    def columns(self, *spellings: str) -> list[int]:
        return sorted({at for spelling in spellings for at in self._columns.get(column_key(spelling), ())})

    def has(self, *spellings: str) -> bool:
        return any(column_key(spelling) in self._columns for spelling in spellings)


@dataclass
class Table:
    origin: str
    delimiter: str = ","
    rows: list["Row"] = field(default_factory=list, repr=False)

    @functools.cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that the cells prove, or else the one that goes with the delimiter."""
        proven = {mark for row in self.rows for cell in row.cells if (mark := decimal_mark(cell))}
        return proven or ({",", "."} if self.delimiter == ";" else {"."})


@dataclass(frozen=True)
class Row:
    """Cells under a header. Read them inside `with row.located():`, so that errors name the line."""

    table: Table = field(repr=False, compare=False)
    header: Header
    line: int
    cells: Sequence[str]

    def located(self) -> AbstractContextManager[None]:
        return at_line(self.table.origin, self.line)

    def filled(self, *spellings: str) -> list[tuple[str, str]]:
        """The title and text of each cell in these columns that is not empty."""
        columns = (at for at in self.header.columns(*spellings) if at < len(self.cells) and self.cells[at])
        return [(self.header.titles[at], self.cells[at]) for at in columns]

    def text(self, *spellings: str) -> str:
        """The cell in the column of these spellings, or '' without one."""
        filled = self.filled(*spellings)
        if len({text for _, text in filled}) > 1:
            raise disagreement(filled)
        return filled[0][1] if filled else ""

    def number(self, *spellings: str) -> float | None:
        """None for an empty cell, or one such as NA."""
        text = self.text(*spellings)
        if text.lower() in _NO_VALUE:
            return None
        text = unicodedata.normalize("NFKC", text)
        marks = self.table.decimal_marks if has_two_readings(text) else ()
        return real_number(self.filled(*spellings)[0][0], text, marks)

    def check_width(self, needed: Iterable[str]) -> None:
        """Refuse a row whose cells may have slipped: too long, or ending before a needed column."""
        width, cells = len(self.header.titles), len(self.cells)
        if any(self.cells[width:]):
            raise InputError(
                f"the row has {cells} cells and the header {width}. "
                f"Quote any value that contains {self.table.delimiter!r}"
            )
        if cells < width and any(column >= cells for column in self.header.columns(*needed)):
            raise InputError(f"the row has only {cells} of the header's {width} cells")


def disagreement(filled: Iterable[tuple[str, str]]) -> InputError:
    values = " and ".join(f"{title[:40]!r} = {text[:40]!r}" for title, text in filled)
    return InputError(f"ambiguous: columns for the same thing disagree, {values}")


def read_table(text: str, origin: str, known: Collection[str], max_rows: int) -> Table | None:
    """The rows under the header, which is recognised by its `known` titles. None if there is no header.

    Lines above the header are a title. A later header, as in joined files, governs the rows below it.
    """
    keys = {column_key(title) for title in known}
    text = text.removeprefix("\ufeff")
    found = _find_header(text, keys)
    if found is None:
        return None
    start, delimiter = found
    table = Table(origin, delimiter)
    records = _records(text, start, table)
    header = _header(*next(records))
    enough = min(2, _known_titles(header.titles, keys))
    for line, cells in records:
        has_numbers = any(map(is_number, cells))
        if not has_numbers and cells[0].startswith(("#", "```")) and not _ERROR_CELL.fullmatch(cells[0]):
            continue
        if cells == header.titles or (not has_numbers and _known_titles(cells, keys) >= enough):
            _drop_title(table.rows)
            header = _header(line, cells)
        elif len(table.rows) == max_rows:
            raise InputError(f"{origin}, line {line}: the file is past the limit of {max_rows:,} rows")
        else:
            table.rows.append(Row(table, header, line, cells))
    if _ends_with_total(table.rows):
        table.rows.pop()
    return table


def has_header(text: str, known: Collection[str]) -> bool:
    return _find_header(text, {column_key(title) for title in known}) is not None


def _find_header(text: str, keys: set[str]) -> tuple[int, str] | None:
    """The header's index and its delimiter. The `sep=` line of Excel needs no reading: it is a title."""
    written = ((at, line) for at, line in enumerate(lines_of(text)) if line.strip(_DELIMITERS + " \r\n"))
    best, found = 0, None
    for at, line in itertools.islice(written, _HEADER_SEARCH_LINES):
        splits = {delimiter: _split(line, delimiter) for delimiter in _DELIMITERS}
        if found and any(is_number(cell) for cell in splits[found[1]]) and best > 1:
            break
        for delimiter, cells in splits.items():
            score = _known_titles(cells, keys)
            doubtful = line.startswith("#") or any(map(is_number, cells))
            if score > max(best, 1 if doubtful else 0):
                best, found = score, (at, delimiter)
    return found


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _records(text: str, start: int, table: Table) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    lines = itertools.islice(lines_of(text), start, None)
    reader = csv.reader(lines, delimiter=table.delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for record in reader:
            cells = [_unguard(cell) for cell in record]
            if any(cells):
                yield line, cells
            line = start + 1 + reader.line_num
    except csv.Error as error:
        too_long = "field limit" in str(error)
        cause = "a cell is too long, or its quote is not closed" if too_long else "a quote is misplaced or not closed"
        raise InputError(f"{table.origin}, line {line}: {cause}") from None


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell.strip()


def _known_titles(cells: Iterable[str], keys: set[str]) -> int:
    return sum(column_key(cell) in keys for cell in cells)


def _header(line: int, titles: list[str]) -> Header:
    while not titles[-1]:
        titles.pop()
    return Header(titles, line)


def _ends_with_total(rows: Sequence[Row]) -> bool:
    """A spreadsheet's total row has the label and a sum. A case that is merely named 'total' stays."""
    if len(rows) < 2 or not any(column_key(cell) in _TOTAL_LABELS for cell in rows[-1].cells):
        return False
    for column in zip(*(row.cells for row in rows), strict=False):
        *parts, total = (int(cell) if cell.isdecimal() and is_number(cell) else 0 for cell in column)
        if sum(parts) == total > max(parts):
            return True
    return False


def _drop_title(rows: list[Row]) -> None:
    while rows and not any(rows[-1].cells[1:]) and not is_number(rows[-1].cells[0]):
        rows.pop()


def csv_line(cells: Iterable[object]) -> str:
    """One row and its newline. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(_guard, cells))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _guard(cell: object) -> object:
    if isinstance(cell, str) and _NEEDS_GUARD.match(cell):
        return f"'{cell}"
    if isinstance(cell, tuple):
        return f"[{', '.join(map(str, cell))}]"  # a spreadsheet would take 100,200 for one number
    return int(cell) if isinstance(cell, bool) else cell
