"""How an address or a number varies from call to call, as data."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

BLOCK, HALF, POSITION = "_b", "_h", "_p"  # a block's number, its vector core, and its place in the launch
_OPERATORS = {"*": operator.mul, "//": operator.floordiv, "%": operator.mod}


class Atom(NamedTuple):
    """A variable, or an operator with its two operands."""

    name: str
    operands: tuple["Sum", ...] = ()


Terms = tuple[tuple[Atom, int], ...]  # each with its factor, sorted


class Sum(NamedTuple):
    terms: Terms
    constant: int


def argument(number: int) -> str:
    """The variable for one of a call's arguments."""
    return f"_a{number}"


def variable(name: str, factor: int = 1) -> Terms:
    return ((Atom(name), factor),)


def evaluate(terms: Terms, value_of: Callable[[str], Any]) -> Any:
    """The variables may be numbers or arrays."""
    total = None
    for (name, operands), factor in terms:
        value = _OPERATORS[name](*[_sum(each, value_of) for each in operands]) if operands else value_of(name)
        value = value if factor == 1 else factor * value
        total = value if total is None else total + value
    return 0 if total is None else total


def _sum(given: Sum, value_of: Callable[[str], Any]) -> Any:
    return evaluate(given.terms, value_of) + given.constant if given.constant else evaluate(given.terms, value_of)


def mentions(terms: Terms, name: str) -> bool:
    return any(atom.name == name or any(mentions(each.terms, name) for each in atom.operands) for atom, _ in terms)
