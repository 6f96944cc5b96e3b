"""A launch as a profile describes it, for a kernel's model to read its problem from."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.lang.config import Value


class Argument(NamedTuple):
    shape: tuple[int, ...] = ()  # empty if the launch left it out
    dtype: str = ""  # fp16, bf16 or fp32, or else as the profile spells it
    layout: str = ""


class Operator(NamedTuple):
    type: str
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]


class Problem(NamedTuple):
    constants: dict[str, Value]
    notes: list[str]  # where the kernel's problem is not quite the operator's


class Unmodelled(Exception):
    """The kernel does not compute this. The message follows '3 rows', as 'with a batch' does."""


def half_type(arguments: Sequence[Argument]) -> str:
    """That of these inputs, or '' if it is not stated."""
    types = sorted({each.dtype for each in arguments} - {""})
    if types not in ([], ["fp16"], ["bf16"]):
        raise Unmodelled(f"with inputs in {' and '.join(types)[:40]}")
    return "".join(types)
