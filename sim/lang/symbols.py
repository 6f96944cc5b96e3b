"""Whole numbers that remember how they were computed, so that one run of a stage can stand for many.

A symbol may go into an address freely. Whatever else is asked of it, such as a comparison, is answered from its value
and noted as a guard: another call of the stage issues the same instructions if every guard gives the same answer.
"""

import functools
import math
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

from sim.program.formulas import Atom, Sum, Terms, variable

Guards = dict[str, Any]  # an expression, and the value that it had
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


@functools.lru_cache(maxsize=4096)
def compiled(source: str, mode: str = "eval") -> CodeType:
    code: CodeType = compile(source, "<recorder>", mode)
    return code


@functools.lru_cache(maxsize=4096)
def added(left: Terms, right: Terms, sign: int) -> Terms:
    factors = dict(left)
    for atom, factor in right:
        factors[atom] = factors.get(atom, 0) + sign * factor
    return tuple(sorted(term for term in factors.items() if term[1]))


@functools.lru_cache(maxsize=4096)
def _spelled(terms: Terms) -> str:
    atoms = ((_spelled_atom(atom), factor) for atom, factor in sorted(terms, key=lambda term: term[1] < 0))
    products = (atom if factor == 1 else f"{factor} * {atom}" for atom, factor in atoms)
    return " + ".join(products).replace("+ -1 * ", "- ")


def _spelled_atom(atom: Atom) -> str:
    sums = (f"({' + '.join(filter(None, [_spelled(each.terms), str(each.constant or '')]))})" for each in atom.operands)
    return f"({atom.name.join(sums)})" if atom.operands else atom.name


@functools.lru_cache(maxsize=4096)
def _comparison(terms: Terms, relation: str, bound: int) -> str:
    """In lowest terms, since a guard is evaluated at every call."""
    common = math.gcd(bound, *(factor for _, factor in terms))
    return f"{_spelled(tuple((atom, factor // common) for atom, factor in terms))} {relation} {bound // common}"


def _pinning(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.__index__(), name)(*map(plain, others))


def _by_value(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    return lambda self, other: operation(*(plain(each) for each in ((other, self) if reflected else (self, other))))


class Symbol:
    """`constant` plus the `terms`."""

    __slots__ = ("constant", "guards", "terms", "value")
    __array_ufunc__ = None  # NumPy's numbers then leave the arithmetic to us

    def __init__(self, value: int, terms: Terms, constant: int, guards: Guards) -> None:
        self.value, self.terms, self.constant, self.guards = value, terms, constant, guards

    @classmethod
    def named(cls, name: str, value: int, guards: Guards) -> Any:
        return cls(value, variable(name), 0, guards)

    def _with(self, name: str, other: Any, value: int) -> Any:
        right = Sum(other.terms, other.constant) if type(other) is Symbol else Sum((), other)
        return Symbol(value, ((Atom(name, (Sum(self.terms, self.constant), right)), 1),), 0, self.guards)

    def _plus(self, other: Any, sign: int) -> Any:
        if type(other) is Symbol:
            terms, value = added(self.terms, other.terms, sign), self.value + sign * other.value
            return Symbol(value, terms, self.constant + sign * other.constant, self.guards) if terms else value
        if not isinstance(other, int):
            return self.__index__() + sign * other
        return Symbol(self.value + sign * other, self.terms, self.constant + sign * other, self.guards)

    def __add__(self, other: Any) -> Any:
        if type(other) is int:
            return Symbol(self.value + other, self.terms, self.constant + other, self.guards) if other else self
        return self._plus(other, 1)

    def __sub__(self, other: Any) -> Any:
        return self._plus(other, -1)

    def __rsub__(self, other: Any) -> Any:
        return self * -1 + other

    def __neg__(self) -> Any:
        return self * -1

    def __mul__(self, other: Any) -> Any:
        if type(other) is Symbol:
            return self._with("*", other, self.value * other.value)
        if not isinstance(other, int):
            return self.__index__() * other
        return (
            Symbol(self.value * other, added((), self.terms, other), self.constant * other, self.guards) if other else 0
        )

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other := plain(other), int):
            return self.__index__() // other
        return self if other == 1 else self._with("//", other, self.value // other)

    def __mod__(self, other: Any) -> Any:
        if not isinstance(other := plain(other), int):
            return self.__index__() % other
        return 0 if other == 1 else self._with("%", other, self.value % other)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __and__(self, other: Any) -> Any:
        mask = plain(other)
        return self % (mask + 1) if mask >= 0 and mask & (mask + 1) == 0 else self.__index__() & mask

    def __index__(self) -> int:
        self.guards[_spelled(self.terms)] = self.value - self.constant
        return self.value

    def _compare(self, other: Any, relation: str) -> bool:
        if type(other) is not Symbol and not isinstance(other, int):
            return bool(_COMPARISONS[relation](self.__index__(), other))
        difference = self._plus(other, -1)
        if type(difference) is not Symbol:
            return bool(_COMPARISONS[relation](difference, 0))
        answer = bool(_COMPARISONS[relation](difference.value, 0))
        self.guards[_comparison(difference.terms, relation, -difference.constant)] = answer
        return answer

    def __eq__(self, other: object) -> bool:
        return self._compare(other, "==")

    def __lt__(self, other: Any) -> bool:
        return self._compare(other, "<")

    def __le__(self, other: Any) -> bool:
        return self._compare(other, "<=")

    def __gt__(self, other: Any) -> bool:
        return not self._compare(other, "<=")

    def __ge__(self, other: Any) -> bool:
        return not self._compare(other, "<")

    def __bool__(self) -> bool:
        return not self._compare(0, "==")

    __int__ = __index__
    __hash__, __float__, __abs__, __repr__, __format__ = map(
        _pinning, ("__hash__", "__float__", "__abs__", "__repr__", "__format__")
    )
    __truediv__, __rtruediv__ = _by_value(operator.truediv), _by_value(operator.truediv, reflected=True)
    __rfloordiv__, __rmod__ = _by_value(operator.floordiv, reflected=True), _by_value(operator.mod, reflected=True)


def plain(number: Any) -> Any:
    """The value of a symbol, which from now on is part of what was asked of it."""
    return number.__index__() if type(number) is Symbol else number
