"""Whole numbers that remember how they were computed, so that one run of a stage can stand for many.

A symbol may go into an address freely. Whatever else is asked of it, such as a comparison, is answered from its value
and noted as a guard: another call of the stage issues the same instructions if every guard gives the same answer.
"""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from sim.program.formulas import Atom, Sum, Terms, variable
from sim.program.sites import Frame

Guards = dict[str, Any]  # an expression, and the value that it had
INSPECTED = "inspected"  # among the guards: where something asked what a symbol is, which no guard can note
RANK = "_rank"  # the name under which condensed guards must find `bisect_right`
_CUTS = {"<": (0,), "<=": (1,), "==": (0, 1)}  # where the answer changes, from the bound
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


def condensed(guards: Iterable[str]) -> list[str]:
    """Fewer expressions, which settle all of these. The comparisons of one sum become its rank among their bounds."""
    by_sum: dict[str, dict[str, tuple[int, ...]]] = {}
    for guard in guards:
        match guard.rsplit(" ", 2):
            case [terms, relation, bound] if relation in _CUTS:
                by_sum.setdefault(terms, {})[guard] = tuple(int(bound) + each for each in _CUTS[relation])
            case _:
                by_sum[f"({guard})"] = {guard: ()}
    return [
        f"{RANK}({tuple(sorted({*itertools.chain(*cuts.values())}))}, {terms})" if len(cuts) > 1 else next(iter(cuts))
        for terms, cuts in by_sum.items()
    ]


def _by_value(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: operation(*map(plain, operands))


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: operation(plain(other), plain(self))


class Symbol:
    """`constant` plus the `terms`."""

    __slots__ = ("_value", "constant", "guards", "terms")
    __array_ufunc__ = None  # NumPy's numbers then leave the arithmetic to us

    def __init__(self, value: int, terms: Terms, constant: int, guards: Guards) -> None:
        self._value, self.terms, self.constant, self.guards = value, terms, constant, guards

    @classmethod
    def named(cls, name: str, value: int, guards: Guards) -> Any:
        return cls(value, variable(name), 0, guards)

    def _inspected(self) -> None:
        """By the caller's caller, unless that is the language itself."""
        if not str((frame := sys._getframe(2)).f_globals.get("__name__")).startswith("sim."):
            self.guards.setdefault(INSPECTED, Frame(frame.f_code.co_filename, frame.f_lineno))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance`, `match` and `singledispatch` ask this."""
        self._inspected()
        return Symbol

    def __getattr__(self, name: str) -> Any:
        """So does NumPy, and whatever wants a method of `int`."""
        self._inspected()
        raise AttributeError(f"'int' object has no attribute {name!r}")

    def _with(self, name: str, other: Any, value: int) -> Any:
        right = Sum(other.terms, other.constant) if type(other) is Symbol else Sum((), other)
        return Symbol(value, ((Atom(name, (Sum(self.terms, self.constant), right)), 1),), 0, self.guards)

    def _plus(self, other: Any, sign: int) -> Any:
        if type(other) is Symbol:
            terms, value = added(self.terms, other.terms, sign), self._value + sign * other._value
            return Symbol(value, terms, self.constant + sign * other.constant, self.guards) if terms else value
        if not isinstance(other, int):
            return self.__index__() + sign * other
        return Symbol(self._value + sign * other, self.terms, self.constant + sign * other, self.guards)

    def __add__(self, other: Any) -> Any:
        if type(other) is int:
            return Symbol(self._value + other, self.terms, self.constant + other, self.guards) if other else self
        return self._plus(other, 1)

    def __sub__(self, other: Any) -> Any:
        return self._plus(other, -1)

    def __rsub__(self, other: Any) -> Any:
        return self * -1 + other

    def __neg__(self) -> Any:
        return self * -1

    def __mul__(self, other: Any) -> Any:
        if type(other) is Symbol:
            return self._with("*", other, self._value * other._value)
        if not isinstance(other, int):
            return self.__index__() * other
        return (
            Symbol(self._value * other, added((), self.terms, other), self.constant * other, self.guards)
            if other
            else 0
        )

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other := plain(other), int):
            return self.__index__() // other
        return self if other == 1 else self._with("//", other, self._value // other)

    def __mod__(self, other: Any) -> Any:
        if not isinstance(other := plain(other), int):
            return self.__index__() % other
        return 0 if other == 1 else self._with("%", other, self._value % other)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __and__(self, other: Any) -> Any:
        mask = plain(other)
        return self % (mask + 1) if type(mask) is int and mask & (mask + 1) == 0 <= mask else self.__index__() & mask

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << plain(other))

    def __rshift__(self, other: Any) -> Any:
        return self // (1 << plain(other))

    def __invert__(self) -> Any:
        return -1 - self

    def __pos__(self) -> Any:
        return self

    def __index__(self) -> int:
        self.guards[_spelled(self.terms)] = self._value - self.constant
        return self._value

    def _compare(self, other: Any, relation: str) -> bool:
        if type(other) is not Symbol and not isinstance(other, int):
            return bool(_COMPARISONS[relation](self.__index__(), other))
        difference = self._plus(other, -1)
        if type(difference) is not Symbol:
            return bool(_COMPARISONS[relation](difference, 0))
        answer = bool(_COMPARISONS[relation](difference._value, 0))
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

    __int__, __rand__, __ceil__, __floor__, __trunc__ = __index__, __and__, __pos__, __pos__, __pos__
    __hash__, __float__, __round__ = _by_value(hash), _by_value(float), _by_value(round)
    __abs__, __repr__, __format__ = _by_value(abs), _by_value(repr), _by_value(format)
    __truediv__, __rtruediv__ = _by_value(operator.truediv), _reflected(operator.truediv)
    __rfloordiv__, __rmod__, __rdivmod__ = _reflected(operator.floordiv), _reflected(operator.mod), _reflected(divmod)
    __pow__, __rpow__ = _by_value(pow), _reflected(pow)
    __or__, __ror__ = _by_value(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _by_value(operator.xor), _reflected(operator.xor)
    __rlshift__, __rrshift__ = _reflected(operator.lshift), _reflected(operator.rshift)


def plain(number: Any) -> Any:
    """The value of a symbol, which from now on is part of what was asked of it."""
    return number.__index__() if type(number) is Symbol else number
