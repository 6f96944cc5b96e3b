"""Lists of configurations, in whichever format the content shows them to be."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sim.chips import Chip, parse_chip
from sim.formats.columns import (
    base_for,
    case_titles,
    constant_columns,
    near_misses,
    read_constants,
    read_name,
    sources_then,
)
from sim.formats.json_rows import read_json_rows
from sim.formats.table import Row, has_header, read_table
from sim.formats.unread import check_unread, row_under_unknown_titles
from sim.kernels.registry import forms_of, forms_to_read
from sim.lang.config import Changes, Config
from sim.offers.forms import MAX_CASES, Reading, Spelt
from sim.support.errors import InputError

_JSON_START = re.compile(r'\s*(?:\{\s*["\'}]|\{\s*$|\[\s*(?:[\[\]{"\d]|$))')
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)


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


def parse_cases(
    text: str, base: Config, origin: str, *, own_defaults: bool = False, chip: Chip | None = None,
    chosen: Collection[str] = (),
) -> list[Case]:  # fmt: skip
    """The cases in a file's text, in order. `base` supplies what they lack; `origin` is for errors.

    A file of ours that names another kernel than `base`'s yields configurations of that kernel.
    With `own_defaults`, a kernel's own forms take their tools' defaults for what they omit, not `base`'s.
    The tools for `chip` may imply more, but none of the constants that the user has `chosen`.
    Lengths that are neither in the file nor `chosen` come from `base` only if no ignored column may hold them.
    """
    cases = _parse_any(text.removeprefix("\ufeff"), Reading(base, own_defaults, chip, chosen), origin)
    if not cases:
        raise InputError(f"{origin} holds no cases")
    return cases


def parse_case_string(text: str, base: Config, chip: Chip | None = None, chosen: Collection[str] = ()) -> list[Case]:
    """What `--case` takes."""
    return [_case(each, base) for each in forms_to_read(base).read_string(text, Reading(base, False, chip, chosen))]


def _parse_any(text: str, reading: Reading, origin: str) -> list[Case]:
    base, own_defaults = reading.base, reading.own_defaults
    forms = forms_to_read(base)
    plain = text.replace("\r\n", "\n").replace("\r", "\n")
    uncommented = _COMMENT_LINE.sub("", plain)
    if _JSON_START.match(uncommented):
        rows = read_json_rows(uncommented, origin, MAX_CASES)
        return [
            _row_case(row, reading, forms.json_base(row.header.titles, base) if own_defaults else None) for row in rows
        ]
    titles = case_titles(base)
    # A table may quote C++ in a cell, and C++ may have what looks like a header in a comment.
    if (source := forms.source_in(plain)) is not None and not has_header(source, titles):
        return [_case(each, base) for each in forms.read_source(source, base, origin, own_defaults)]
    if not forms.starts_lines(plain) and (table := read_table(text, origin, titles, MAX_CASES)):
        return [_row_case(row, reading) for row in table.rows]
    try:
        return [_case(each, base) for each in forms.read_lines(uncommented, reading, origin)]
    except InputError:
        # A table with no title that we know is better refused by its columns than as bad case strings.
        if row := row_under_unknown_titles(uncommented, origin):
            with row.located():
                check_unread(row, base, reading.chosen)
        raise


def _case(spelt: Spelt, base: Config) -> Case:
    return Case(spelt.config, spelt.name, notes=spelt.notes, supplied=_supplied(spelt.config, base, spelt.settled))


def _row_case(row: Row, reading: Reading, defaults: Spelt | None = None) -> Case:
    given = reading.base
    with row.located():
        base, renamed = (defaults.config, []) if defaults else base_for(row, given)
        unread = check_unread(row, base, reading.chosen if base.kernel == given.kernel else ())
        if not constant_columns(row.header, base):
            raise InputError(f"nothing here names a constant of {base.kernel} ({', '.join(base.constants())})")
        stated = read_constants(row, base)
        sources, dated = sources_then(row, base, stated)
        stated |= sources
        config = base.replace(stated)
        empty = _empty_sizes(row, base, stated)
        notes = (*renamed, *dated, *empty, *unread, *near_misses(row.header, base), *forms_of(config).notes(config))
        own_chip = parse_chip(text.encode(), "chip_file") if (text := row.text("chip_file")) else None
        supplied = _supplied(config, given, {*stated, *(defaults.settled if defaults else ())})
        return Case(config, read_name(row), row.text("chip") or None, notes, own_chip, supplied)


def _empty_sizes(row: Row, base: Config, stated: Changes) -> list[str]:
    """A forgotten cell must not change the problem in silence."""
    settled = {*stated, *base.replace(stated).replaced()}
    settled |= {name for name, spec in base.constants().items() if not stated.keys().isdisjoint(spec.replaces)}
    lacking = (name for name in constant_columns(row.header, base) if name not in settled)
    assumed = {name: getattr(base, name) for name in lacking if base.constants()[name].group == "Problem"}
    return [f"Empty in the file, so assumed: {base.spell(assumed)}."] * bool(assumed)


def _supplied(config: Config, base: Config, settled: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in base.constants() if name not in settled and config.kernel == base.kernel)
