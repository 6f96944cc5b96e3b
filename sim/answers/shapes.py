"""Shorter and longer problems than the one at hand, on which an edit of the kernel must hold too."""

import bisect
import functools
from collections.abc import Callable, Iterator

from sim.answers.results import Result
from sim.answers.verdict import Proof, checked
from sim.checker.findings import OK
from sim.lang.config import Config, Value, sizes_of
from sim.program.instructions import ON_CHIP
from sim.support.errors import InputError

_MOST_INSTRUCTIONS = 200_000  # to which a small problem is stretched
_STRETCHES = (64, 16, 4)  # enough to take every ring round, and to give each core group several items


def other_shapes(result: Result) -> Iterator[Config]:
    """Each differs in one constant of the problem."""
    config = result.config
    for name in sizes_of(type(config)):
        if name in config.replaced() or config.constants()[name].is_list:
            continue
        served = functools.cache(functools.partial(_served, result, name))
        yield from (config.replace({name: value}) for value in _lengths(result, getattr(config, name), served))
    for name, spec in config.constants().items():
        if spec.group == "Problem":
            others = _others(getattr(config, name))
            yield from (config.replace({name: value}) for value in others if _served(result, name, value))


def _others(value: Value) -> list[Value]:
    """A switch's other state, or a shorter and a longer list."""
    if isinstance(value, tuple) and value:
        return [(min(value),), (*value, *(2 * each for each in value))]
    return [not value] if isinstance(value, bool) else []


def _served(result: Result, name: str, value: Value) -> Proof | None:
    """None if the kernel does worse there. If it lacks events, a longer run on the same buffers may show more."""
    try:
        findings, proof = checked(result.config.replace({name: value}), result.chip, replays=False)
    except InputError:
        return None
    if not (proof and result.proof):
        return None
    known = {(each.rule, each.space) for each in result.findings if each.verdict != OK}
    new = {each.rule for each in findings if each.verdict != OK and (each.rule, each.space) not in known}
    shows_more = new == {"race"} and known and _buffers(proof) == _buffers(result.proof)
    return proof if shows_more or not new else None


def _is_narrower(one: Proof | None, other: Proof | None) -> bool:
    """Whether it has other tiles, and about as many."""
    if not (one and other):
        return False
    return _buffers(one) != _buffers(other) and 2 * one.program.instruction_count > other.program.instruction_count


def _buffers(proof: Proof) -> set[tuple[str, int, int]]:
    return {(each.space, each.address, each.end) for each in proof.program.regions if each.space in ON_CHIP}


def _lengths(result: Result, given: int, served: Callable[[int], Proof | None]) -> list[int]:
    """The shortest, two and three times that, and two longer ones. Each takes a build in C++, so that gets fewer."""
    if given <= 0:
        return []
    step = given
    for base in dict.fromkeys((1, given // (given & -given))):
        ladder = [base << power for power in range(given.bit_length()) if base << power < given]
        if (place := bisect.bisect_left(ladder, True, key=lambda value: bool(served(value)))) < len(ladder):
            step = ladder[place]
            break
    if step < given and _is_narrower(served(step), result.proof):  # the tiniest tiles need barriers of their own
        return [value for value in (given // 2, 2 * given) if served(value)]
    times = next((each for each in _STRETCHES if (result.instructions or 0) * each <= _MOST_INSTRUCTIONS), 2)
    longer = [2 * given + step, 2 * given, given + step]
    choices = [[step], [times * given + step, times * given, *longer]]
    choices += [[2 * step], [3 * step], longer] * (not result.config.is_compiled)
    return sorted({next(filter(served, values), given) for values in choices} - {given})
