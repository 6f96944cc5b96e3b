"""Which columns hold a kernel's constants, and the configuration that a row spells."""

import difflib
import functools
import unicodedata
from collections.abc import Collection

from sim.formats.saved import check_version
from sim.formats.table import Header, Row, column_key, disagreement
from sim.kernels.loading import is_kernel_file
from sim.kernels.registry import CONFIGS, config_class, forms_of, lasting
from sim.lang.config import SOURCE, Config, Value
from sim.support.errors import InputError
from sim.support.numerals import whole_number


@functools.lru_cache(maxsize=16)
def spellings(config: Config) -> dict[str, tuple[str, ...]]:
    """The titles under which each constant may stand."""
    aliases = forms_of(config).aliases
    return {name: (name, spec.label, *aliases.get(name, ())) for name, spec in config.constants().items()}


def constant_titles(config: Config) -> list[str]:
    return [title for titles in spellings(config).values() for title in titles]


def case_titles(base: Config) -> list[str]:
    """The titles by which to recognise a header."""
    configs = [base, *(kind() for kind in CONFIGS.values())]
    return ["name", "case", "chip", *(title for config in configs for title in constant_titles(config))]


@functools.lru_cache(maxsize=16)
def constant_columns(header: Header, base: Config) -> dict[str, list[str]]:
    """The constants that have a column, with its titles."""
    columns = {name: header.columns(*titles) for name, titles in spellings(base).items()}
    return {name: [header.titles[at] for at in found] for name, found in columns.items() if found}


def base_for(row: Row, base: Config) -> tuple[Config, list[str]]:
    """`base`, or the defaults of another of our kernels if the row names one; and notes. It never opens a file.

    A user's kernel also takes the rows of its earlier names, and those of the kernel that it is a copy of.
    """
    named = row.text("kernel")
    kernel = named.lower()
    if version := row.text("format_version"):
        check_version(whole_number("format_version", version))
    elif kernel not in CONFIGS:
        return base, []  # In a file that is not ours, `kernel` may be any description.
    if kernel in ("", base.kernel.lower()):
        return base, []
    if not base.is_builtin:
        if kernel in CONFIGS:
            suits = lasting(CONFIGS[kernel], CONFIGS[kernel].constants()) <= base.constants().keys()
        else:
            suits = bool(constant_columns(row.header, base))
        if suits:
            return base, [f"The file is of {named[:40]}, and its constants are given to {base.kernel}."]
    if is_kernel_file(kernel):
        raise InputError(f"this is of the kernel in {named[:40]}, and a kernel's file runs only if --kernel names it")
    return config_class(kernel)(), []


def read_constants(row: Row, base: Config) -> dict[str, Value]:
    """The constants that the row states."""
    columns = constant_columns(row.header, base)
    row.check_width(title for titles in columns.values() for title in titles)
    stated = {}
    for name, titles in columns.items():
        spec = base.constants()[name]
        filled = row.filled(*titles)
        texts = (unicodedata.normalize("NFKC", text) for _, text in filled)
        values = {spec.parse(name, text if spec.is_list else whole_number(name, text)) for text in texts}
        if len(values) > 1:
            raise disagreement(filled)
        if values:
            stated[name] = values.pop()
    # A list that is not the row's own must not stand in for sizes that are.
    return {by: () for name, by in base.replaced().items() if name in stated} | stated


def sources_then(row: Row, base: Config, stated: Collection[str]) -> tuple[dict[str, Value], list[str]]:
    """Our own output from before a kernel had a revision or a constant keeps its meaning, whatever is selected."""
    lacking = {name: spec for name, spec in base.constants().items() if name not in stated}
    later = forms_of(base).later_constants
    sources = {name: spec.default for name, spec in lacking.items() if spec.group == SOURCE or name in later}
    # Lines of --json have no version, but they name the kernel and every constant.
    is_ours = row.text("format_version") or (row.text("kernel") in CONFIGS and lacking.keys() == sources.keys())
    if not is_ours:
        return {}, []
    is_other = any(getattr(base, name) != value for name, value in sources.items())
    return sources, [f"An earlier release saved this, so it keeps {base.spell(sources)}."] * is_other


def read_name(row: Row) -> str:
    return row.text("name") or row.text("case")


@functools.lru_cache(maxsize=16)
def near_misses(header: Header, base: Config) -> tuple[str, ...]:
    """Notes on unknown columns that look like a misspelt constant."""
    known = {column_key(title) for title in constant_titles(base)}
    lacking = {column_key(name): name for name in base.constants() if name not in constant_columns(header, base)}
    return tuple(
        f"Column {title!r} was ignored. Did you mean {lacking[close]}?"
        for title in header.titles
        if column_key(title) not in known
        for close in difflib.get_close_matches(column_key(title), lacking, n=1, cutoff=0.85)
    )
