"""Which kernel and which problem a measurement is of. One that is of another must never meet a prediction."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sim.formats import profiles
from sim.formats.columns import constant_columns, read_constants
from sim.formats.table import Row
from sim.kernels.registry import CONFIGS, FORMS, forms_of, lasting, taker_of
from sim.lang.config import Config, Value, sizes_of
from sim.offers.forms import Forms
from sim.offers.operators import Unmodelled
from sim.support.errors import InputError

KERNEL = "kernel"  # among the flagged names: the user has named the kernel
OUR_DEFAULTS = {kind: kind() for kind in CONFIGS.values()}


class Asked(NamedTuple):
    """What the user says of a file's rows."""

    base: Config
    flagged: Collection[str] = ()  # set on purpose for this file, be it to a default
    op: str = ""  # picks a profile's rows

    @property
    def given(self) -> dict[str, Value]:
        """The constants that are flagged, or are not at their defaults."""
        specs = self.base.constants()
        values = self.base.as_dict().items()
        return {name: value for name, value in values if name in self.flagged or value != specs[name].default}

    @property
    def has_problem(self) -> bool:
        """The defaults of a user's own file count as given."""
        return not self.base.is_builtin or not self.given.keys().isdisjoint(sizes_of(type(self.base)))

    @property
    def how_to_give(self) -> str:
        specs = self.base.constants()
        return f"give the sizes ({', '.join(specs[name].label for name in sizes_of(type(self.base)))})"

    def base_of(self, kind: type[Config], because: str) -> tuple[Config, list[str]]:
        """The configuration that supplies what a row of that kernel lacks, and a note if it is not the selected one."""
        base, known = self.base, kind.constants()
        if isinstance(base, kind) or (not base.is_builtin and _has_sizes_of(base, kind)):
            return base, []
        if KERNEL in self.flagged or not base.is_builtin:
            raise InputError(f"{because}, which is a problem of {kind.kernel}, not of {base.kernel}")
        # One profile has rows for several kernels, so a flag may be for the others.
        kin = {name for each in _kin(kind) for name in each.constants()}
        for name in (name for name in self.flagged if name not in kin):
            raise InputError(f"{because}, which is a problem of {kind.kernel}, and that has no constant {name}")
        carried = {name: value for name, value in self.given.items() if name in known}
        if type(base) in _kin(kind):  # each has a tiling of its own
            carried = {n: v for n, v in carried.items() if n in self.flagged or known[n].group == "Problem"}
        return kind().replace(carried), [f"The kernel is taken to be {kind.kernel}, as {because}."]


def _has_sizes_of(config: Config, kind: type[Config]) -> bool:
    return lasting(kind, sizes_of(kind)) <= config.constants().keys()


def _kin(kind: type[Config]) -> list[type[Config]]:
    """Itself, and the kernels that serve the same operators."""
    types = Forms.kind_for(kind).operator_types
    return [
        each for each in CONFIGS.values() if each is kind or (types and Forms.kind_for(each).operator_types is types)
    ]


def _server(kind: type[Config], problem: Mapping[str, object], asked: Asked) -> type[Config]:
    """Of the kernels for one operator, that for this problem. Raises Unmodelled if the user's choice cannot take it."""
    first, *others = kin = _kin(kind)
    best = (taker_of({**asked.given, **problem}) if others else None) or first
    if KERNEL not in asked.flagged and asked.base.is_builtin:
        return best
    chosen = next((each for each in reversed(kin) if _has_sizes_of(asked.base, each)), best)
    if chosen not in (first, best):
        raise Unmodelled(f"that {first.kernel} serves, and {asked.base.kernel} does not")
    return chosen


def base_by_columns(row: Row, asked: Asked) -> tuple[Config, list[str]]:
    """For a row that names no kernel: the selected one, unless another has its sizes and further ones in the row.

    Beside sizes of the selected kernel, a further one at its default, as a batch of 1 is, says nothing.
    """
    own = _stated_sizes(row, asked.base)
    if not asked.base.is_builtin and not own and constant_columns(row.header, asked.base):
        own = dict.fromkeys(constant_columns(row.header, asked.base), "")
    best, most = type(asked.base), own
    for kind, default in OUR_DEFAULTS.items():
        theirs = _stated_sizes(row, default)
        further = {name: text for name, text in theirs.items() if name not in own}
        telling = any(not own or text != str(kind.constants()[name].default) for name, text in further.items())
        if telling and theirs.keys() >= own.keys() and len(theirs) > len(most):
            best, most = kind, theirs
    if best.is_builtin and _kin(best)[1:] and best is _kin(best)[0]:
        best = _server(best, read_constants(row, OUR_DEFAULTS[best]), asked)
    return asked.base_of(best, f"the file gives {', '.join(most)}")


def _stated_sizes(row: Row, config: Config) -> dict[str, str]:
    columns = constant_columns(row.header, config)
    cells = {name: row.filled(*columns.get(name, ())) for name in sizes_of(type(config))}
    return {name: filled[0][1] for name, filled in cells.items() if filled}


def launches(rows: Sequence[Row], asked: Asked) -> list[Row]:
    """The rows that were asked for, by default the kernel's own. Raises InputError, with what is there, if none."""
    if op := asked.op.strip().casefold():
        named = [(row, (profiles.type_of(row).casefold(), profiles.name_of(row).casefold())) for row in rows]
        found = [row for row, names in named if op in names] or [row for row, names in named if op in "\n".join(names)]
    else:
        found = [row for row in rows if is_named_for(row, asked.base)] or _yardsticks(rows, asked)
    if found:
        return found
    sought = f"the op {asked.op[:60]!r}" if op else f"this kernel ({_function(asked.base)})"
    no_pipes = "" if op or rows[0].header.has(*profiles.PIPE_TITLES) else ", and no pipe metrics"
    raise InputError(
        f"{rows[0].table.origin} has no row of {sought}{no_pipes}. It has: {profiles.list_kernels(rows)}. "
        "Choose another kernel, or pick rows by their op (--op NAME)"
    )


def _yardsticks(rows: Sequence[Row], asked: Asked) -> list[Row]:
    """The rows of the vendor's operators that do the kernel's work. If none was chosen, those of any layer."""
    is_default = KERNEL not in asked.flagged and type(asked.base) is next(iter(CONFIGS.values()))
    forms = next(each for each in FORMS if each.is_of_layers) if is_default else forms_of(asked.base)
    types = forms.operator_types
    return [row for row in rows if types and types.fullmatch(profiles.type_of(row))]


def _function(config: Config) -> str:
    return forms_of(config).function_of(config)


def is_named_for(row: Row, config: Config) -> bool:
    """A plain word must stand alone, or in a mangled name: `layer` is not LayerNorm."""
    function, names = _function(config).casefold(), f"{profiles.name_of(row)} {profiles.type_of(row)}".casefold()
    if forms_of(config).device_function or Forms.kind_for(config)().models_operators:
        return function in names
    word = re.escape(function)
    return re.search(rf"(?<![a-z]){word}(?![a-z])|(?<!\d){len(function)}{word}", names) is not None


class Subject(NamedTuple):
    """What a profile's row is a launch of."""

    base: Config
    stated: dict[str, Value]
    notes: list[str]
    other_kernel: str  # its type, if it is not the kernel that is simulated


def subject_of(row: Row, asked: Asked) -> Subject:
    """Raises Unmodelled for a row to skip, and InputError if the user has asked for an unrelated kernel."""
    op_type, reader, problem = profiles.type_of(row), _reader(row, asked), None
    if reader and (operator := profiles.operator_of(row)):
        problem = Forms.kind_for(reader)().problem_of(operator, asked.given)
        reader = _server(reader, problem.constants, asked)
    elif reader and type(asked.base) in _kin(reader):
        reader = type(asked.base)
    base, notes = asked.base_of(reader, f"the rows are of {op_type}") if reader else (asked.base, [])
    for kind, default in OUR_DEFAULTS.items():
        is_its = forms_of(default).device_function and is_named_for(row, default)
        if is_its and base.is_builtin and base.constants().keys().isdisjoint(sizes_of(kind)):
            base, notes = asked.base_of(kind, f"the rows are of {_function(default)}")
    own = Forms.kind_for(base)()
    is_own = own.models_operators if reader else is_named_for(row, base)
    if "cube" in own.cores_at_work(base) and "VECTOR" in row.text(*profiles.CORE_TYPE).upper():
        raise Unmodelled("that ran on vector cores alone")
    stated, name_notes = forms_of(base).op_name_constants(profiles.name_of(row))
    if not reader and own.models_operators and (operator := profiles.operator_of(row)):
        if not asked.op:
            raise Unmodelled(f"of {op_type}, which must be asked for as an op")
        problem = own.problem_of(operator, asked.given)
    if problem:
        stated, name_notes = problem
        stated, is_own = {n: v for n, v in stated.items() if n in base.constants()}, is_own and bool(reader)
    return Subject(base, stated, [*notes, *name_notes], "" if is_own else op_type)


def _reader(row: Row, asked: Asked) -> type[Config] | None:
    """The kernel of ours that computes what this operator does. A user's may restate it in constants of its own."""
    for kind, forms in zip(CONFIGS.values(), FORMS, strict=True):
        if forms.operator_types and forms.operator_types.fullmatch(profiles.type_of(row)):
            own_terms = not asked.base.is_builtin and not _has_sizes_of(asked.base, kind)
            return None if own_terms and asked.given else kind
    return None
