"""What a function's code may do, as far as its bytecode tells."""

import dis
import functools
from types import CodeType
from typing import NamedTuple

from sim.program.sites import Frame

# What changes a list or a dict. `insert` is an instruction too, and what only grows is noticed in the end anyway.
CHANGERS = {
    *("append", "extend", "remove", "pop", "popitem", "clear", "sort", "reverse", "update", "setdefault"),
    *("heappush", "heappop", "heappushpop", "heapreplace", "heapify", "insort", "insort_left", "insort_right"),
    *("setitem", "delitem", "__setitem__", "__delitem__", "getattr", "methodcaller"),
}
_UNNAMED_READS = {"getattr", "attrgetter", "methodcaller", "__getattribute__"}
_UNNAMED_WRITES = {"setattr", "delattr", "vars", "globals", "__dict__", "__setattr__", "eval", "exec"}
_BUILDERS = ("__init__", "__post_init__", "__new__")


class Reading(NamedTuple):
    """Of a function, with those inside it."""

    names: set[str]  # of attributes and globals
    globals: dict[str, Frame]  # with a place that uses each
    imports: dict[str, Frame]
    stored: set[str]  # attributes, globals, and variables of the functions around it
    item_stores: list[Frame]
    identities: list[tuple[str, Frame]]  # each `is` but with None, and the name on its right

    @property
    def may_change(self) -> bool:
        return bool(self.stored or self.item_stores or self.names & CHANGERS)

    @property
    def reads_any_name(self) -> bool:
        return bool(self.names & (_UNNAMED_READS | _UNNAMED_WRITES))

    @property
    def unnamed_writes(self) -> set[str]:
        return self.names & _UNNAMED_WRITES


@functools.lru_cache(maxsize=1024)
def reading(code: CodeType, path: str) -> Reading:
    """Equal code in two files is two readings."""
    _read(code, path, found := Reading(set(), {}, {}, set(), [], []))
    return found


def _read(code: CodeType, path: str, found: Reading) -> None:
    found.names.update(code.co_names)
    if _UNNAMED_WRITES.intersection(code.co_names):
        found.stored.update(each for each in code.co_consts if isinstance(each, str))
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        verb, _, what = step.opname.partition("_")
        place = Frame(path, (step.positions and step.positions.lineno) or code.co_firstlineno)
        if verb in ("STORE", "DELETE"):
            owner = before.argval[-1] if isinstance(before.argval, tuple) and before.argval else before.argval
            is_new = what == "ATTR" and code.co_name in _BUILDERS and (owner,) == code.co_varnames[:1]
            if what in ("SUBSCR", "SLICE"):
                found.item_stores.append(place)
            elif (what in ("ATTR", "GLOBAL") and not is_new) or (what == "DEREF" and step.argval in code.co_freevars):
                found.stored.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.globals.setdefault(step.argval, place)
        elif step.opname == "IMPORT_NAME":
            found.imports.setdefault(step.argval, place)
        elif step.opname == "IS_OP" and (before.opname, before.argval) != ("LOAD_CONST", None):
            found.identities.append((before.argval if before.opname in ("LOAD_ATTR", "LOAD_GLOBAL") else "", place))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _read(inner, path, found)
