"""What `tune` searches. This is the plain product of a search space; a kernel that knows more may prune its own."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from sim.chips import Chip
from sim.lang.config import Config, Value, spell_value
from sim.support.errors import InputError, PastLimit
from sim.support.progress import local_cores

MAX_PLAIN_POINTS = 2_000  # each is simulated

Variation = Mapping[str, Value]


class Patch(NamedTuple):
    """Some of the grid's points: the base with each variation."""

    base: Any
    variations: Sequence[Variation]
    bound_us: float = 0  # none of them is faster


class Grid:
    ground = "the defaults"  # from which `distance` counts
    point = "point of the search space"
    rules_suffice = False  # whether what passes the kernel's rules may be shown as `ok` without the full check
    edit_mark, unedited_title = "needs a source edit", "The best that needs no source edit"
    many_heads = ""  # a sentence for those who count a launch for each head

    def __init__(self, config: Config, chip: Chip, space: Mapping[str, Sequence[Value]]) -> None:
        specs, self.config, self.chip = config.constants(), config, chip
        # A fix may change the problem, but a smaller problem is no gain.
        self._space = {
            name: list(dict.fromkeys(each)) for name, each in space.items() if specs[name].group != "Problem"
        }
        self.names = tuple(self._space)
        self.titles = {name: specs[name].label for name in self.names}  # of a table's columns
        self.home: Mapping[str, tuple[int, int]] = {}  # ranges that are as near to `ground` as a default is

    @property
    def default(self) -> Any:
        """The same problem, with every searched constant at its default."""
        return self.config.replace({name: self.config.constants()[name].default for name in self.names})

    def check(self) -> None:
        """Raises InputError if there is nothing to search, or too much."""
        kernel = self.config.kernel
        if not self.names:
            holder = "a launch file (see new --from)" if self.config.is_compiled else "its kernel"
            raise InputError(
                f"{kernel} has no search space for tune. Give {holder} a search_space, such as "
                "{'slots': (1, 2, 4)}, of constants outside the group Problem; or use sweep"
            )
        for name in (name for name, values in self._space.items() if not values):
            raise InputError(f"the search space of {kernel} has no values of {name}")
        if (count := math.prod(map(len, self._space.values()))) > MAX_PLAIN_POINTS:
            raise PastLimit(
                f"the search space of {kernel} has {count:,} points, past the limit of {MAX_PLAIN_POINTS:,}: use sweep"
            )

    def points(self) -> list[Variation]:
        return [dict(zip(self.names, values, strict=True)) for values in itertools.product(*self._space.values())]

    def parts(self) -> Sequence[Patch]:
        points, size = self.points(), 2 * local_cores()
        return [Patch(self.config, points[at : at + size]) for at in range(0, len(points), size)]

    def gentlest(self, part: Patch) -> Config | None:
        """A configuration that passes the rules if any of the part does."""
        return None

    def split(self, part: Patch, with_bounds: bool) -> Sequence[Patch]:
        """Into parts that share a bound. The gentlest has passed the rules."""
        return [part]

    def is_scout(self, base: Any, variation: Variation) -> bool:
        """Whether a part is first tried there. Its other points are timed only if they are beside a fast one."""
        return True

    def is_beside(self, config: Any, variation: Variation) -> bool:
        """Of two points of one part."""
        return True

    def needs_edit(self, config: Any) -> bool:
        """Whether the kernel's public source and scripts cannot build it as they are."""
        return False

    def maybe_unedited(self, part: Patch) -> Sequence[Variation]:
        """The variations, less any that need an edit at a glance."""
        return [] if self.needs_edit(part.base) else part.variations

    def family(self, config: Any) -> Hashable:
        """A list shows one configuration of each."""
        return config  # type: ignore[no-any-return]

    def run_key(self, config: Any) -> Hashable:
        """Equal for configurations that take the same time."""
        return config  # type: ignore[no-any-return]

    def constants(self, config: Config) -> dict[str, Value]:
        """Those to name in a sentence."""
        return {name: getattr(config, name) for name in self.names}

    def cell(self, config: Any, name: str) -> str:
        """A constant, for a table."""
        return spell_value(getattr(config, name))

    def distance(self, config: Config) -> tuple[int, float]:
        """How many constants lie outside `ground`, then by how many doublings. A change of meaning counts as one."""
        outside = []
        for name in self.names:
            value = getattr(config, name)
            default: Any = config.constants()[name].default
            low, high = self.home.get(name, (default, default))
            if (nearest := min(max(value, low), high)) != value:
                is_size = type(value) is int and value * nearest > 0
                outside.append(abs(math.log2(value / nearest)) if is_size else 1.0)
        return len(outside), sum(outside)
