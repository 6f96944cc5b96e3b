"""Shorter and longer problems than the one at hand, on which an edit of the kernel must hold too."""

import bisect
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sim.answers.results import Result
from sim.answers.verdict import Proof, checked
from sim.checker.findings import OK, Finding
from sim.chips import Chip
from sim.lang.config import Config, Value, sizes_of
from sim.program.instructions import ON_CHIP
from sim.support.errors import InputError

_MOST_INSTRUCTIONS = 200_000  # to which a small problem is stretched, and a large one is cut before it is varied
_LARGE, _CLEARLY_LESS = 1_000_000, 0.9  # instructions, and a share of them
_STRETCHES = (64, 16, 4)  # enough to take every ring round, and to give each core group several items


@dataclass(frozen=True)
class Problem:
    """One on which an edit must hold."""

    words: str
    config: Config
    chip: Chip

    @classmethod
    def beside(cls, result: Result, config: Config, chip: Chip) -> "Problem":
        words = config.spell(config.changes_from(result.config)) or "the same"
        return cls(words + f" on {chip.name}" * (chip != result.chip), config, chip)

    @functools.cached_property
    def checked(self) -> tuple[list[Finding], Proof | None]:
        """As the kernel stands, without a replay."""
        return checked(self.config, self.chip, replays=False)

    @property
    def proof(self) -> Proof:
        """Of one that is not rejected."""
        _, proof = self.checked
        assert proof
        return proof


Served = Callable[[int], Problem | None]


def other_shapes(result: Result) -> Iterator[Problem]:
    """Each differs in one constant of the problem. If that is large, sizes are varied from a cut-down one."""
    config = result.config
    sizes = [n for n in sizes_of(type(config)) if n not in config.replaced() and not config.constants()[n].is_list]
    base, proof = _cut_down(result, sizes)
    for name in sizes:
        served = functools.cache(functools.partial(_served, result, base, name))
        yield from filter(None, map(served, _lengths(result, getattr(base, name), proof, served)))
    for name, spec in config.constants().items():
        if spec.group == "Problem":
            yield from filter(None, (_served(result, config, name, each) for each in _others(getattr(config, name))))


def _cut_down(result: Result, sizes: list[str]) -> tuple[Config, Proof]:
    """The greatest size is halved again and again, so that heads and sequences stay many."""
    assert result.proof
    base, proof, left = result.config, result.proof, [*sizes]
    if _length(proof) < _LARGE or base.is_compiled:  # in C++ each step would take a build
        return base, proof
    while left and _length(proof) > _MOST_INSTRUCTIONS:
        name = max(left, key=lambda each: getattr(base, each))
        given = getattr(base, name)
        # Dropping the lowest bit of an odd multiple keeps whole tiles whole.
        halves = dict.fromkeys((given // 2, (given - (given & -given)) // 2))
        found = next(filter(None, (_served(result, base, name, each) for each in halves if each)), None)
        if found and _length(found.proof) < _CLEARLY_LESS * _length(proof):
            base, proof = found.config, found.proof
        else:
            left.remove(name)
    return base, proof


def _length(proof: Proof) -> int:
    return proof.program.instruction_count


def _others(value: Value) -> list[Value]:
    """A switch's other state, or a shorter and a longer list."""
    if isinstance(value, tuple) and value:
        return [(min(value),), (*value, *(2 * each for each in value))]
    return [not value] if isinstance(value, bool) else []


def _served(result: Result, base: Config, name: str, value: Value) -> Problem | None:
    """None if the kernel does worse there. If it lacks events, a longer run on the same buffers may show more."""
    try:
        problem = Problem.beside(result, base.replace({name: value}), result.chip)
        findings, proof = problem.checked
    except InputError:
        return None
    if not (proof and result.proof):
        return None
    known = {(each.rule, each.space) for each in result.findings if each.verdict != OK}
    new = {each.rule for each in findings if each.verdict != OK and (each.rule, each.space) not in known}
    shows_more = new == {"race"} and known and _buffers(proof) == _buffers(result.proof)
    return problem if shows_more or not new else None


def _is_narrower(one: Problem | None, other: Proof) -> bool:
    """Whether it has other tiles, and about as many."""
    return one is not None and _buffers(one.proof) != _buffers(other) and 2 * _length(one.proof) > _length(other)


def _is_longer(one: Problem | None, other: Proof) -> bool:
    return one is not None and _CLEARLY_LESS * _length(one.proof) > _length(other)


def _buffers(proof: Proof) -> set[tuple[str, int, int]]:
    return {(each.space, each.address, each.end) for each in proof.program.regions if each.space in ON_CHIP}


def _lengths(result: Result, given: int, proof: Proof, served: Served) -> list[int]:
    """The shortest, two and three times that, and two longer ones. Each takes a build in C++, so that gets fewer."""
    if given <= 0:
        return []
    nearest = (each for each in (given // 2, 2 * given) if served(each))
    if not result.config.is_compiled and _is_longer(served(given // 2), proof):  # a grain, such as a page's size
        return list(nearest)
    step = given
    for base in dict.fromkeys((1, given // (given & -given))):
        ladder = [base << power for power in range(given.bit_length()) if base << power < given]
        if (place := bisect.bisect_left(ladder, True, key=lambda value: bool(served(value)))) < len(ladder):
            step = ladder[place]
            break
    if step < given and _is_narrower(served(step), proof):  # tiny tiles need more barriers
        return list(nearest)
    times = next((each for each in _STRETCHES if (result.instructions or 0) * each <= _MOST_INSTRUCTIONS), 2)
    longer = [2 * given + step, 2 * given, given + step]
    choices = [[step], [times * given + step, times * given, *longer]]
    choices += [[2 * step], [3 * step], longer] * (not result.config.is_compiled)
    return sorted({next(filter(served, values), given) for values in choices} - {given})
