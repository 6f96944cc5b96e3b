"""What a kernel's loops are made of."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat, zip_longest
from typing import Any, TypeVar, cast

from sim.program.program import SETUP
from sim.support.errors import InputError

Method = TypeVar("Method", bound=Callable[..., None])


def stage(name: str = SETUP) -> Callable[[Method], Method]:
    """Marks a method `(self, c, tile, part, …)`. Its instructions go by this name and its first two numbers.

    A stage that depends only on its arguments, the constants and `c` is run a few times, however often it is called.
    """
    if not isinstance(name, str):
        raise InputError('a stage needs its name, as in @stage("QK"), or @stage() for a block\'s opening and exit')

    def mark(method: Method) -> Method:
        cast(Any, method).stage_name = name
        return method

    return mark


def ahead(tiles: range, lead: int) -> Iterator[tuple[Any, Any]]:
    """For each step: an early stage's tile and a late stage's, which trails it by `lead`. None where one has none."""
    return zip_longest(tiles, chain(repeat(None, min(lead, len(tiles))), tiles))
