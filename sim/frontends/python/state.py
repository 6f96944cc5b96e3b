"""Watches what a kernel's code can change, and puts it back, so that every recording starts alike."""

import contextlib
import copy
import gc
import inspect
import itertools
import operator
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from sim.frontends.python.reach import Reach
from sim.lang.kernel import Kernel
from sim.support.errors import InputError

_ABSENT = object()


class _Cell(NamedTuple):
    """A variable, or a container's contents."""

    label: str
    read: Callable[[], Any]
    write: Callable[[Any], object]


class State:
    """Of some code: what it reaches and some code may change, as it was when it was first reached."""

    def __init__(self, reach: Reach, stored: set[str]) -> None:
        self.reach, self.size, self._stored = reach, 0, stored
        self._own = {name for name in stored if not hasattr(getattr(type(reach.kernel), name, None), "stage_name")}
        self._cells: list[_Cell] = []
        self._reads: list[Callable[[], Any]] = []
        self._saved: list[Any] = []
        self._taken = [0, 0, 0, 0]
        self.update()

    def update(self) -> None:
        """Take in what has been reached since."""
        reach = self.reach
        lists: list[list[Any]] = [reach.holders, reach.cells, reach.containers, reach.generators]
        holders, cells, containers, generators = (each[taken:] for each, taken in zip(lists, self._taken, strict=True))
        self._taken = list(map(len, lists))
        # A helper may be read whole, as by `==`. The kernel is read only by name.
        others, own = (
            (each for each in holders if each.owner is not reach.kernel),
            set(filter(reach.mentions, self._own)),
        )
        self._own -= own
        new = [_attribute(each.label, each.owner, name) for each in others for name in self._stored]
        new += [_attribute("self", reach.kernel, name) for name in own]
        new += [_variable(*each) for each in cells] + [_contents(*each) for each in containers]
        new += [_generator(*each) for each in generators]
        self.size += len(new) + sum(np.size(each) if type(each) is np.ndarray else len(each) for _, each in containers)
        self._cells += new
        self._reads += [cell.read for cell in new]
        self._saved += [cell.read() for cell in new]

    def change(self) -> str:
        """The name of something that has changed, if anything has."""
        with contextlib.suppress(ValueError):  # an array has taken another's place
            if list(map(operator.call, self._reads)) == self._saved:
                return ""
        return next(cell.label for cell, saved in zip(self._cells, self._saved, strict=True) if _differs(cell, saved))

    def restore(self) -> None:
        for cell, saved in zip(self._cells, self._saved, strict=True):
            cell.write(saved)
        for _, cache in self.reach.caches * self.reach.may_change:
            cache.cache_clear()


def state_of(kernel: Kernel[Any], cores: Iterable[Any] = ()) -> State:
    """Of the loops, and all that they call."""
    reach = Reach(kernel, with_symbols=False)
    reach.add("self", (kernel.cube, kernel.vector, kernel.items))
    reach.add("c", cores)
    return State(reach, reach.stored)


@contextlib.contextmanager
def left_as_it_is(declare: Callable[[], Kernel[Any]]) -> Iterator[Kernel[Any]]:
    """A new kernel, whose changes to globals and classes are undone. An iterator cannot go back, so it gets a twin."""
    before, twins = state_of(declare()).reach, dict[int, tuple[Any, ...]]()
    if before.iterators:
        before.add("self", [before.kernel.declare])
    with contextlib.ExitStack() as undo:
        for cell in _every_variable(before) if before.iterators else ():
            if id(value := cell.read()) in before.iterators:
                if id(value) not in twins:
                    twins[id(value)] = itertools.tee(value)
                kept, spent = twins[id(value)]
                cell.write(spent)
                undo.callback(cell.write, kept)
        state = state_of(kernel := declare())
        for lasting in state.reach.iterators.keys() & before.iterators.keys():
            raise InputError(f"{before.iterators[lasting]} would run on from launch to launch: make it in declare")
        undo.callback(state.restore)
        yield kernel


def _every_variable(reach: Reach) -> Iterator[_Cell]:
    yield from (_variable(*each) for each in reach.cells)
    for holder in reach.holders:
        names = list(holder.owner if type(holder.owner) is dict else getattr(holder.owner, "__dict__", ()))
        yield from (_attribute(holder.label, holder.owner, name) for name in names)
    for label, each in reach.containers:
        for key in list(each) if isinstance(each, dict) else range(len(each)) if isinstance(each, list) else ():
            yield _Cell(label, partial(operator.getitem, each, key), partial(operator.setitem, each, key))


def _differs(cell: _Cell, saved: Any) -> bool:
    try:
        return [cell.read()] != [saved]
    except ValueError:
        return True


def _attribute(label: str, owner: Any, name: str) -> _Cell:
    """Or a global, if the owner is a dict."""
    is_slot = inspect.ismemberdescriptor(getattr(type(owner), name, None))
    namespace: Any = owner if type(owner) is dict else getattr(owner, "__dict__", {})
    read = partial(getattr, owner, name, _ABSENT) if is_slot else partial(namespace.get, name, _ABSENT)

    def write(value: Any) -> None:
        if read() is value:
            return
        if is_slot or isinstance(owner, type):
            delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)
        else:
            namespace.pop(name) if value is _ABSENT else namespace.update({name: value})

    return _Cell(f"{label}.{name}".lstrip("."), read, write)


def _variable(name: str, cell: CellType) -> _Cell:
    def read() -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return _ABSENT

    def write(value: Any) -> None:
        delattr(cell, "cell_contents") if value is _ABSENT else setattr(cell, "cell_contents", value)

    return _Cell(name, read, write)


def _contents(label: str, container: Any) -> _Cell:
    if isinstance(container, np.ndarray):
        values = container.copy()

        def refill(saved: bytes) -> None:
            if saved != container.tobytes():
                container[...] = values

        return _Cell(label, container.tobytes, refill)

    def write(saved: Any) -> None:
        parts = (map(id, gc.get_referents(each)) for each in (container, saved))
        if operator.eq(*map(list, parts)) and container == saved:  # a symbol may have replaced an equal number
            return
        if isinstance(container, dict | set | deque):
            container.clear()
            (container.extend if isinstance(container, deque) else container.update)(saved)
        else:
            container[:] = saved

    return _Cell(label, container.copy if type(container) in (list, dict) else partial(copy.copy, container), write)


def _generator(label: str, generator: Any) -> _Cell:
    """Of random numbers."""
    if isinstance(generator, random.Random):
        return _Cell(label, generator.getstate, generator.setstate)
    if isinstance(generator, np.random.RandomState):
        return _Cell(label, generator.get_state, generator.set_state)
    bits = generator.bit_generator
    return _Cell(label, partial(getattr, bits, "state"), partial(setattr, bits, "state"))
