"""Finds the slips in a kernel that would otherwise fail later, in our code and far from their line."""

import inspect
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sim.lang.guard import at, site_of
from sim.support.errors import InputError, PastLimit

MAX_BLOCKS, MAX_GROUPS = 2**20, 2**10
_PARAMETERS = {
    "__init__": ("cfg", "chip"),
    "declare": (),
    "cube": ("c",),
    "vector": ("c",),
    "reference": ("rows", "inputs"),
}


def check_methods(kind: type) -> None:
    for name, method in vars(kind).items():
        if not inspect.isfunction(method) or not (name in _PARAMETERS or hasattr(method, "stage_name")):
            continue
        with at(site_of(method)):
            if inspect.isgeneratorfunction(method) or inspect.iscoroutinefunction(method):
                raise InputError(f"{name} must be a plain method, with no yield or async")
            if name in _PARAMETERS:
                wanted = ("self", *_PARAMETERS[name])
                try:
                    inspect.signature(method).bind(*wanted)
                except TypeError:
                    raise InputError(f"write it as def {name}({', '.join(wanted)})") from None


def check_declared(kernel: Any) -> None:
    """After `declare`, if nothing that it requires has failed."""
    kind, made = type(kernel), kernel.declared
    with at(kind._defined_at):
        if not kind._is_compiled and not (
            kind._defines("declare") and (kind._defines("cube") or kind._defines("vector"))
        ):
            raise InputError(f"{kind.__name__} needs the methods declare(self), and cube(self, c) or vector(self, c)")
        if not all(isinstance(size, numbers.Integral) for size in kernel.capacities.values()):
            raise InputError("capacities must be whole numbers of bytes")
    if kind._defines("reference") and not any(tensor.role == "output" for tensor in made.tensors.values()):
        with at(site_of(kind.reference)):
            raise InputError("there is a reference, but no output to compare with it: declare one with self.output")
    for name, check in SETTINGS.items():
        if kind._is_compiled and name in ("blocks", "groups"):
            continue  # they take a build
        with at(made.sites.get(name, kind._defined_at)):
            check(kernel)


def whole(what: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    if not hasattr(value, "__index__"):
        hint = ". Divide with //" * isinstance(value, float)
        raise InputError(f"{what} must be a whole number, not {value!r:.40}{hint}")
    if not least <= (number := operator.index(value)) <= most:
        limits = f"at least {least}" if most == math.inf else f"between {least} and {most:,}"
        raise InputError(f"{what} must be {limits}, not {number}")
    return number


def _blocks(kernel: Any) -> None:
    blocks = kernel.blocks
    if not isinstance(blocks, Iterable):
        raise InputError(f"blocks lists the blocks, as range(4) does, and cannot be {blocks!r:.40}")
    listed = blocks[: MAX_BLOCKS + 1] if isinstance(blocks, range) else list(itertools.islice(blocks, MAX_BLOCKS + 1))
    if not listed:
        raise InputError("blocks is empty")
    if len(listed) > MAX_BLOCKS:
        raise PastLimit(f"blocks is past the limit of {MAX_BLOCKS:,} entries")
    for label in (listed[0], listed[-1]) if isinstance(listed, range) else listed:
        whole("an entry of blocks", label, -(2**31), 2**31 - 1)
    vars(kernel)["blocks"] = listed  # a generator has been used up


def _groups(kernel: Any) -> None:
    vars(kernel)["groups"] = whole("groups", kernel.groups, 1, min(kernel.chip.cube_cores, MAX_GROUPS))


def _second_phase(kernel: Any) -> None:
    if kernel.second_phase is not None:
        whole("second_phase", kernel.second_phase, 1, len(list(kernel.blocks)))


def check_amount(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be a number of at least 0, not {value!r:.40}")


def _search_space(kernel: Any) -> None:
    space, config = kernel.search_space, kernel.cfg
    if not isinstance(space, Mapping) or any(isinstance(v, str) or not hasattr(v, "__len__") for v in space.values()):
        raise InputError('search_space lists the values of each constant, as in {"slots": (1, 2, 3)}')
    specs = config.constants()
    for name, values in space.items():
        if name not in specs:
            config.replace({name: 0})  # refuses it, with a suggestion
        for value in values:
            specs[name].parse(name, value)


def _offers(kernel: Any) -> None:
    if not isinstance(kernel.offers, tuple | list) or not all(hasattr(each, "kind_for") for each in kernel.offers):
        raise InputError("offers lists subclasses of Rules, as in offers = (MyRules,)")


SETTINGS: dict[str, Callable[[Any], None]] = {
    "blocks": _blocks,
    "groups": _groups,
    "second_phase": _second_phase,
    "tolerance": lambda kernel: check_amount("tolerance", kernel.tolerance),
    "flops": lambda kernel: check_amount("flops", kernel.flops),
    "search_space": _search_space,
    "offers": _offers,
}
