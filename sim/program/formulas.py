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
    total = 0
    for (name, operands), factor in terms:
        values = [evaluate(each.terms, value_of) + each.constant for each in operands]
        total = total + factor * (_OPERATORS[name](*values) if values else value_of(name))
    return total


def mentions(terms: Terms, name: str) -> bool:
    return any(atom.name == name or any(mentions(each.terms, name) for each in atom.operands) for atom, _ in terms)
