"""Shorter and longer problems than the one at hand, on which an edit of the kernel must hold too."""

import bisect
from collections.abc import Iterator

from sim.chips import Chip
from sim.lang.config import Changes, Config, sizes_of
from sim.lang.declaring import declaration
from sim.offers.rules import Rules
from sim.support.errors import InputError

_MOST_INSTRUCTIONS = 500_000  # to which a small problem is stretched
_STRETCHES = (64, 16, 4)  # enough to take every ring round, and to give each core group several items


def other_shapes(config: Config, chip: Chip, instructions: int) -> Iterator[Changes]:
    """One constant at a time, in ways that compile. Each takes a build in C++, so that gets fewer."""
    for name in sizes_of(type(config)):
        yield from ({name: value} for value in _lengths(config, chip, name, instructions))
    for name, spec in config.constants().items():
        switched: Changes = {name: not getattr(config, name)}
        if spec.group == "Problem" and isinstance(spec.default, bool) and compiles(config, switched, chip):
            yield switched


def compiles(config: Config, changes: Changes, chip: Chip) -> bool:
    try:
        changed = config.replace(changes)
        return not (declaration(changed, chip).declared.failures or Rules.of(changed, chip).rejections())
    except InputError:
        return False


def _lengths(config: Config, chip: Chip, name: str, instructions: int) -> list[int]:
    """The shortest, few steps of it, an odd number of them beyond the given length, and a much longer one."""

    def fits(value: int) -> bool:
        return compiles(config, {name: value}, chip)

    if (given := getattr(config, name)) <= 0:
        return []
    odd = given // (given & -given)
    step = given
    for base in dict.fromkeys((1, odd)):
        ladder = [base << power for power in range(given.bit_length()) if base << power < given]
        if (place := bisect.bisect_left(ladder, True, key=fits)) < len(ladder):
            step = ladder[place]
            break
    stretched = [given * times for times in _STRETCHES if instructions * times <= _MOST_INSTRUCTIONS]
    longer = [2 * given + step, 2 * given, given + step]
    choices = [[step], stretched + longer] + [[2 * step], [3 * step], longer] * (not config.is_compiled)
    return sorted({next(filter(fits, values), given) for values in choices} - {given})
