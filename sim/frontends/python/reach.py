"""All that some of a kernel's code can reach: the values that it names, the functions among those, and so on."""

import array
import builtins
import contextlib
import dataclasses
import enum
import functools
import gc
import inspect
import io
import itertools
import numbers
import random
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import BuiltinMethodType, CellType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from sim.frontends.python.bytecode import CHANGERS, Reading, reading
from sim.lang.core import Core, vector_function
from sim.lang.kernel import Constants, Kernel
from sim.program.instructions import VectorFunction

# Their functions depend on their arguments alone.
_STATELESS = {
    *("sim", "numpy", "ml_dtypes", "builtins", "abc", "array", "bisect", "cmath", "collections", "contextlib", "copy"),
    *("dataclasses", "enum", "fractions", "functools", "heapq", "itertools", "math", "numbers", "operator", "re"),
    *("reprlib", "statistics", "string", "struct", "types", "typing", "warnings"),
}
_SCALARS = {int, bool, float, str, bytes, range, type(None)}
_FIXED = (
    numbers.Number,
    np.generic,
    np.dtype,
    np.ufunc,
    re.Pattern,
    VectorFunction,
)  # whose meaning only a replay runs
_CONTAINERS = (list, dict, set, deque, bytearray, array.array, np.ndarray)
_CACHE, _TWIN = type(functools.cache(len)), type(itertools.tee("")[0])
_MADE_AT_RUN_TIME = 1 << 9  # among the flags of a class
_NOT_RUN = {"declare", "reference", "__init__", "declared"}  # of a kernel, by its loops
_SEE_THROUGH_SYMBOLS = {id(type): "type", id(id): "id", id(vector_function): "vector_function"}


@dataclasses.dataclass
class Holder:
    """Something with attributes, or a function's globals."""

    label: str
    owner: Any
    unvisited: dict[str, Any]
    is_the_users: bool


class Reach:
    """An attribute counts as reached if any reached code has its name, whatever that takes it from."""

    def __init__(self, kernel: Kernel[Any], with_symbols: bool) -> None:
        self._with_symbols, self._packages = with_symbols, {_package(kind.__module__) for kind in type(kernel).__mro__}
        self.kernel = kernel
        self.doubt = ""  # the first reason to run every call
        self.may_change = False  # any of it
        self.stored: set[str] = set()
        self.holders: list[Holder] = []
        self.containers: list[tuple[str, Any]] = []
        self.cells: list[tuple[str, CellType]] = []
        self.generators: list[tuple[str, Any]] = []  # of random numbers
        self.iterators: dict[int, str] = {}
        self.caches: list[tuple[str, Any]] = []
        self._names: set[str] = set()
        self._any_name = False
        self._identities: list[tuple[str, Any]] = []
        self._enumerated: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._todo: list[tuple[str, Any]] = []
        self._cached: set[int] = set()  # functions whose changes are to their own results

    def add(self, label: str, values: Iterable[Any]) -> bool:
        """Returns whether any is new."""
        self._within(label, values)
        count = len(self._seen)
        scanned, known = len(self.holders), (len(self._names), self._any_name)
        while self._todo:
            while self._todo:
                label, value = self._todo.pop()
                if type(value) not in _SCALARS and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(label, value)
            scanned *= known == (known := (len(self._names), self._any_name))
            for holder in self.holders[scanned:]:
                self._scan(holder)
            scanned = len(self.holders)
        while self._identities:
            name, place = self._identities.pop()
            if name not in self._enumerated:
                self._doubt(f"a stage uses `is` ({place})")
        return len(self._seen) > count

    def mentions(self, name: str) -> bool:
        return self._any_name or name in self._names

    def _doubt(self, reason: str) -> None:
        self.doubt = self.doubt or reason

    def _scan(self, holder: Holder) -> None:
        is_open = self._any_name and holder.is_the_users
        for name in [name for name in holder.unvisited if is_open or name in self._names]:
            value = holder.unvisited.pop(name)
            if isinstance(value, functools.cached_property) and not isinstance(holder.owner, type):
                with contextlib.suppress(Exception):  # the kernel may never ask for it
                    value = getattr(holder.owner, name)
            if isinstance(value, enum.Enum | type):
                self._enumerated.add(name)
            self._todo.append((f"{holder.label}.{name}", value))

    def _hold(self, label: str, owner: Any, attributes: Mapping[str, Any], is_the_users: bool) -> None:
        hidden = _NOT_RUN if issubclass(owner if isinstance(owner, type) else type(owner), Kernel) else ()
        own = {name: each for name, each in attributes.items() if name not in hidden and not name.startswith("__")}
        self.holders.append(Holder(label, owner, own, is_the_users))

    def _is_the_users(self, module: str | None) -> bool:
        package = _package(module)
        if package in _STATELESS or package in sys.stdlib_module_names:
            return str(module).startswith("sim.kernels.")  # one of ours, as a base, calls the user's methods
        return package in self._packages or "-packages" not in str(getattr(sys.modules.get(package), "__file__", ""))

    def _foreign(self, label: str, module: str | None) -> None:
        if _package(module) not in _STATELESS or str(module).startswith("numpy.random"):
            self.may_change = True
            self._doubt(f"{label} comes from {module}, which may keep state")

    def _within(self, label: str, values: Any) -> None:
        self._todo += [(label, each) for each in values if type(each) not in _SCALARS]

    def _visit(self, label: str, value: Any) -> None:
        if isinstance(value, _FIXED) and not isinstance(value, enum.Enum):
            return
        if self._with_symbols and (name := _SEE_THROUGH_SYMBOLS.get(id(value))):
            self._doubt(f"a stage calls {label if label.startswith(name) else name}")
        elif isinstance(value, FunctionType):
            self._function(label, value)
        elif isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
            self.may_change |= value.__name__ in CHANGERS
            self._within(label, [value.__self__, getattr(value, "__func__", None)])
        elif isinstance(value, ModuleType):
            self._module(label, value)
        elif isinstance(value, type):
            self._class(label, value)
        elif isinstance(value, _CACHE):
            self.caches.append((label, value))
            self._cached.add(id(value.__wrapped__))
            self._within(label, [value.__wrapped__])
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self.iterators[id(value)], self.may_change = label, True
            self._doubt(f"{label} is an iterator, whose state is hidden")
            self._within(label, () if type(value) is _TWIN else gc.get_referents(value))
        elif type(value) in (random.Random, np.random.RandomState, np.random.Generator):
            self.generators.append((label, value))
            self.may_change = True
            self._doubt(f"{label} draws random numbers")
        else:
            self._instance(label, value)

    def _module(self, label: str, module: ModuleType) -> None:
        if not (is_the_users := self._is_the_users(module.__name__)):
            self._foreign(label, module.__name__)
        if is_the_users or _package(module.__name__) in ("sim", "random", "numpy"):
            lazy = {"random": np.random} if module is np else {}
            self._hold(label.partition(" ")[0], module, vars(module) | lazy, is_the_users)

    def _class(self, label: str, kind: type) -> None:
        if not self._is_the_users(_module_of(kind)):
            return self._foreign(label, kind.__module__)
        self._hold(kind.__name__, kind, vars(kind), True)
        self._within(label, kind.__bases__)
        for base in set(kind.__mro__) - {*Kernel.__mro__, *Constants.__mro__}:
            if not self._is_the_users(_module_of(base)):  # it may call what overrides its methods
                self._names |= vars(base).keys() & vars(kind).keys()
        is_generated = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
        for name, each in vars(kind).items():  # Python calls these by no name
            method = inspect.unwrap(getattr(each, "__func__", each)) if name.startswith("__") else None
            is_run = isinstance(method, FunctionType) and not (name in _NOT_RUN and issubclass(kind, Kernel))
            if is_run and not (is_generated and method.__code__.co_filename == "<string>"):  # type: ignore[union-attr]
                self._within(label, [each])
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        return self._within(label, [field.default_factory for field in fields])

    def _instance(self, label: str, value: Any) -> None:
        kind: Any = type(value)
        is_the_users = self._is_the_users(_module_of(kind))
        self._within(label, [kind])
        if isinstance(value, _CONTAINERS):
            self.containers.append((label, value))
            self.may_change |= kind not in (list, dict)
        if isinstance(value, np.ndarray):
            self._within(label, value.flat if value.dtype == object else ())
        elif isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            self._within(label, gc.get_referents(value))
        elif not (is_the_users or _package(kind.__module__) == "sim" or kind.__name__ == "SimpleNamespace"):
            if _package(kind.__module__) in _STATELESS:  # such as a property or a partial function
                self._within(label, _parts(value))
            return
        if hasattr(value, "__dict__") or (is_the_users and not isinstance(value, tuple)):
            slots, lazy = _members(kind)
            attributes = {name: getattr(value, name, None) for name in slots} | (lazy if is_the_users else {})
            attributes |= getattr(value, "__dict__", {})
            self._hold(label, value, {} if isinstance(value, Core) else attributes, is_the_users)

    def _function(self, label: str, function: FunctionType) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        is_the_users = self._is_the_users(module)
        if not is_the_users:
            self._foreign(label, module)
            return self._within(label, [getattr(function, "__wrapped__", None), getattr(function, "registry", None)])
        self._hold(function.__name__, function, vars(function), True)
        self._within(label, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._seen:
                self._seen[id(cell)] = cell
                self.cells.append((name, cell))
                self._within(name, gc.get_referents(cell))
        if id(function.__globals__) not in self._seen:
            self._seen[id(function.__globals__)] = function.__globals__
            self.holders.append(Holder("", function.__globals__, {}, False))
        return self._code(function, reading(code, code.co_filename))

    def _code(self, function: FunctionType, found: Reading) -> None:
        self._names |= found.names
        self.stored |= found.stored
        self._any_name |= found.reads_any_name
        self.may_change |= found.may_change and id(function) not in self._cached
        self._identities += found.identities * self._with_symbols
        for name in sorted(found.unnamed_writes):
            self.may_change = True
            self._doubt(f"{function.__name__} uses {name}")
        for name, place in found.globals.items():
            value = function.__globals__.get(name, vars(builtins).get(name))
            if isinstance(value, enum.Enum | type):
                self._enumerated.add(name)
            self._todo.append((name if name in function.__globals__ else f"{name} ({place})", value))
        for name, place in found.imports.items():
            self._within(f"{name} ({place})", [sys.modules.get(name), sys.modules.get(name.partition(".")[0])])
            if name not in sys.modules:
                self._foreign(f"the import in {place}", name)


def _package(module: str | None) -> str:
    """`_heapq` is a part of `heapq`."""
    top = str(module).partition(".")[0]
    return top[1:] if top[:1] == "_" and top[1:] in sys.stdlib_module_names else top


def _module_of(kind: type) -> str | None:
    """A class that `exec` makes in an empty namespace claims to be built in."""
    return None if kind.__module__ == "builtins" and kind.__flags__ & _MADE_AT_RUN_TIME else kind.__module__


@functools.lru_cache(maxsize=64)
def _members(kind: type) -> tuple[list[str], dict[str, Any]]:
    """Its slots, and its cached properties."""
    every = {name: each for base in reversed(kind.__mro__) for name, each in vars(base).items()}
    lazy = {name: each for name, each in every.items() if isinstance(each, functools.cached_property)}
    return [name for name, each in every.items() if inspect.ismemberdescriptor(each)], lazy


def _parts(value: Any) -> list[Any]:
    """Of one of the library's objects, whose own dicts are not the kernel's state."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return list(vars(value).values()) if hasattr(value, "__dict__") else gc.get_referents(value)
