"""The constants that `tune`, the fix and the advice try."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sim.checker.findings import Finding
from sim.chips import Chip
from sim.lang.config import Changes, Config, Value
from sim.offers.grid import Grid
from sim.offers.offer import C, Offer
from sim.offers.rules import Rules

_GROUPS = ("Pipeline", "Variant", "Tiling", "Problem", "Source")  # of equal changes, one of an earlier group is taken


class Fusion(NamedTuple):
    config: Config
    launches: int  # that it stands for
    unit: str  # what one of those computes


class Remedy(NamedTuple):
    """The same problem for another of our kernels."""

    title: str
    kernel: str
    constants: Changes


class Search(Offer[C]):
    """This much follows from a kernel's `search_space`."""

    fix_undoes_edits = False  # of equal fixes, take one that leaves the defaults alone

    def space(self) -> dict[str, list[Value]]:
        """The values to try of each constant."""
        given, specs = self.kernel.search_space, self.cfg.constants()
        self.cfg.replace({name: specs[name].default if name in specs else 0 for name in given})  # names the unknown
        return {name: [specs[name].parse(name, value) for value in values] for name, values in given.items()}

    def grid(self) -> Grid:
        """What `tune` searches."""
        return Grid(self.cfg, self.chip, self.space())

    @classmethod
    def map_axes(cls, config: Config) -> Sequence[str]:
        """A map starts with the first two of these constants."""
        specs, first = config.constants(), {"Pipeline": 0, "Tiling": 1}
        return sorted(specs, key=lambda name: first.get(specs[name].group, 2))

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        """Changes that may give `ok`. Any in an earlier round is better than any in a later one."""
        others = other_values(self.cfg, self.space())
        return (combinations(others, count) for count in range(1, min(len(others), 3) + 1))

    def why_no_fix(self) -> str:
        if type(self) is not Search:
            return "no change of constants helps"
        return "no near change in its search space helps" if self.space() else "the kernel has no search space"

    def objection(self) -> Finding | None:
        """What rules it out, if that can be told much sooner than by the full check."""
        return next((finding for finding in Rules.of(self.cfg, self.chip).findings() if finding.rules_out), None)

    def may_be_ok(self) -> bool:
        return self.objection() is None

    def neighbours(self) -> Iterator[Changes]:
        """Changes of one constant that leave the problem as it is. They need not be legal."""
        for name, values in self.space().items():
            now: Any = getattr(self.cfg, name)
            yield from ({name: new} for new in sorted(v for v in values if v < now)[-1:])
            yield from ({name: new} for new in sorted(v for v in values if v > now)[:1])

    def for_idle_groups(self) -> Remedy | None:
        """If another kernel can give work to the groups that this one leaves idle."""
        return None

    @classmethod
    def fusion_of(cls, other: Config, chip: Chip) -> Fusion | None:
        """If one launch of this kernel can do the work of several of another's."""
        return None


def other_values(config: Config, values: Any) -> dict[str, list[Any]]:
    return {name: [each for each in tried if each != getattr(config, name)] for name, tried in values.items()}


def combinations(values: dict[str, list[Any]], count: int) -> Iterator[Changes]:
    """Every change of so many constants."""
    for names in itertools.combinations(values, count):
        for chosen in itertools.product(*(values[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def cost(config: Config, changes: Changes) -> tuple[int, float, int, list[tuple[int, int]]]:
    """How large a change is. The sum of the relative changes is rounded, so that equal sums tie."""
    distance = round(math.fsum(_distance(getattr(config, name), new) for name, new in changes.items()), 12)
    specs, names, undoes = config.constants(), list(config.constants()), Search.kind_for(config).fix_undoes_edits
    defaults = undoes * sum(getattr(config, name) == specs[name].default for name in changes)
    return len(changes), distance, defaults, sorted((_GROUPS.index(specs[n].group), names.index(n)) for n in changes)


def _distance(old: Value, new: Value) -> float:
    # A choice, or a change to or from 0, is one of meaning and not of size. It counts as doubling a number does.
    return abs(new - old) / old if type(old) is int and type(new) is int and old and new else 1
