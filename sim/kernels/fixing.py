"""The smallest change that gives `ok`, for any kernel: the fewest constants, then the nearest values."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.kernels.model import Changes
from sim.kernels.registry import kernel_of
from sim.lang.config import Config, Value

_GROUPS = ("Pipeline", "Variant", "Tiling", "Problem", "Source")  # of equal changes, one of an earlier group is taken


def smallest_fix(config: Config, chip: Chip, is_ok: Callable[[Config], bool]) -> Changes | None:
    """`is_ok` is the full check, which has the last word."""
    for changes in itertools.islice(_likely(config, chip), kernel_of(config).most_fix_trials):
        try:
            if not is_ok(config.replace(changes)):
                continue
        except PastLimit:
            if not kernel_of(config).has_rules():  # else they have passed it, and our limit is not the board's
                continue
        except InputError:
            continue
        return {name: changes[name] for name in config.constants() if name in changes}
    return None


def _likely(config: Config, chip: Chip) -> Iterator[Changes]:
    model = kernel_of(config)
    for candidates in model.fix_rounds(config, chip):
        for changes in sorted(candidates, key=functools.partial(cost, config)):
            try:
                if model.may_be_ok(config.replace(changes), chip):
                    yield changes
            except InputError:
                continue


def cost(config: Config, changes: Changes) -> tuple[int, float, int, list[tuple[int, int]]]:
    """The sum of the relative changes is rounded, so that equal sums tie."""
    distance = round(math.fsum(_distance(getattr(config, name), new) for name, new in changes.items()), 12)
    specs, names = config.constants(), list(config.constants())
    groups = {name: _GROUPS.index(specs[name].group) for name in changes}
    defaults = kernel_of(config).fix_undoes_edits * sum(getattr(config, n) == specs[n].default for n in changes)
    return len(changes), distance, defaults, sorted((group, names.index(name)) for name, group in groups.items())


def _distance(old: Value, new: Value) -> float:
    # A choice, or a change to or from 0, is one of meaning and not of size. It counts as doubling a number does.
    return abs(new - old) / old if type(old) is int and type(new) is int and old and new else 1
