"""A kernel as the rest of the project sees it. This much follows from its file alone; ours add to it."""

import functools
import itertools
import math
import re
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from sim.checker.findings import REJECTED, WRONG, Finding
from sim.chips import Chip
from sim.kernels.experiment import Experiment, OutputError, Sampling, plain_experiment
from sim.kernels.forms import Forms
from sim.kernels.grid import Grid
from sim.kernels.operators import Operator, Problem
from sim.kernels.placement import overflows, unsplit_chip
from sim.lang.config import Config, Value
from sim.lang.excerpts import Excerpt, Sizes, sizes_of, telling_items
from sim.lang.kernel import GlobalTensor, Kernel
from sim.lang.recorder import Only, declared, record
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Region, placed_bytes
from sim.program.program import Ints, Program, Totals

MEASURED, EXTRAPOLATED, UNVALIDATED = "measured", "extrapolated", "unvalidated"
EVIDENCE_NOTES = {
    MEASURED: "inside the range of the board measurements",
    EXTRAPOLATED: "no board measurement covers these constants",
    UNVALIDATED: "no board measurement of this kernel on this chip",
}

C = TypeVar("C", bound=Config)
Changes = dict[str, Value]
_GROUPS = ("Pipeline", "Variant", "Tiling", "Problem", "Source")  # of equal changes, one of an earlier group is taken
_HELD = weakref.WeakValueDictionary[Any, Any]()  # whoever holds a declaration never waits for `declare` again


class TilingStruct(NamedTuple):
    """The struct of int64 that a kernel's launch takes."""

    name: str
    fields: tuple[str, ...]  # the constants behind them, in order. Their labels are the fields' names
    in_force: Mapping[str, str]  # for a constant that may be automatic: the property to write in its place
    lacks: tuple[str, ...] = ()  # constants that a user would expect among the fields


class TileMap(NamedTuple):
    """Both are [tile row, tile column] of the output."""

    owners: Ints  # the core group that takes each tile
    order: Ints  # its place in the order in which they are dealt


class Fusion(NamedTuple):
    config: Config
    launches: int  # that it stands for
    unit: str  # what one of those computes


def declaration(config: Any, chip: Chip) -> Any:
    """The kernel after `declare`, to read and not to run."""
    return _declaration(config, chip, config.body)  # a notebook's cell may give the same constants a new kernel


@functools.lru_cache(maxsize=8)
def _declaration(config: Any, chip: Chip, body: type) -> Any:
    if (kernel := _HELD.get((config, chip, body))) is None:
        kernel = _HELD[config, chip, body] = declared(config, chip)
    return kernel


@functools.lru_cache(maxsize=4)
def unit_sizes(config: Any, chip: Chip) -> Sizes:
    return sizes_of(declared(config, chip))


class Model(Generic[C]):
    title = "Your kernel"
    caveat = "No rules of ours cover this kernel: its verdict rests on its own limits, the checker and a replay."
    input_patterns: tuple[str, ...] = ("normal",)
    forms: Forms | None = None
    tiling_struct: TilingStruct | None = None
    block_word = "block"  # what a listing's first line calls one
    listed_constants: Sequence[str] | None = None  # that this line always gives; by default all but the variants
    most_fix_trials: int | None = 16  # each may take a replay
    is_whole_launch = True  # else the chip's other groups are no part of it, and do not count as idle
    fix_undoes_edits = False  # of equal fixes, take one that leaves the defaults alone
    operator_types: re.Pattern[str] | None = None  # the vendor's operators whose shapes `problem_of` reads
    models_operators = False  # their times are the kernel's own, and not only a yardstick
    takes_only: Mapping[str, tuple[str, ...]] = {}  # in columns of a measurement that are no constants

    def problem_of(self, operator: Operator, given: Changes) -> Problem:
        """From a profile's shapes and the constants that the user gave. Raises Unmodelled."""
        return Problem({}, [])

    def cores_at_work(self, config: C) -> set[str]:
        """Of "cube" and "vector"."""
        return {name for name in ("cube", "vector") if not hasattr(config, "body") or config.body._defines(name)}

    def regions(self, config: C, chip: Chip) -> Sequence[Region]:
        """The buffers, also of a configuration that is rejected."""
        return list(declaration(config, chip).declared.regions.values())

    def tensors(self, config: C, chip: Chip) -> Mapping[str, GlobalTensor]:
        """Those in global memory, which the user's files may give."""
        return declaration(config, chip).declared.tensors if hasattr(config, "body") else {}

    def placed(self, config: C, chip: Chip) -> tuple[int, int]:
        """Bytes of L1 and of UB."""
        regions = self.regions(config, chip)
        return placed_bytes(regions, "L1"), placed_bytes(regions, "UB")

    def workspace_bytes(self, config: C, chip: Chip) -> int:
        """With a set of the blocks' own buffers for each core group."""
        kernel = declared(config, chip)  # type: ignore[arg-type]
        groups = len(list(itertools.islice(kernel.blocks, max(kernel.groups, 0))))
        shared = sum(tensor.nbytes for tensor in kernel.declared.tensors.values() if tensor.role == "workspace")
        return shared + groups * sum(r.end for r in kernel.declared.regions.values() if r.space not in ON_CHIP)

    def assertions(self, config: C, chip: Chip) -> list[Finding]:
        """The chip's and the file's own reasons to refuse it."""
        failures = declaration(config, chip).declared.failures
        return [*unsplit_chip(chip), *(Finding(rule, REJECTED, message) for rule, message in failures)]

    def rejections(self, config: C, chip: Chip) -> list[Finding]:
        """Why it would not compile. Raises InputError if it compiles but is too large to simulate."""
        capacities = declaration(config, chip).capacities
        return self.assertions(config, chip) or list(overflows(self.regions(config, chip), capacities, REJECTED))

    # The rest is called only when there are no rejections, but for `fix_rounds` and `facts`.

    def build(self, config: C, chip: Chip, only: Only = None) -> Program:
        """With `only`, the other blocks may be left empty."""
        return record(config, chip, only)  # type: ignore[arg-type]

    def excerpt(self, config: C, chip: Chip) -> Excerpt | None:
        """Of a persistent kernel with long lists: the items to prove."""
        return telling_items(unit_sizes(config, chip), 8, 8) if declaration(config, chip).is_persistent else None

    def hazards(self, config: C, chip: Chip) -> list[Finding]:
        """What ordering cannot know, and better words for some of what it can."""
        return []

    def cause(self, finding: Finding, config: C, chip: Chip) -> str:
        """Which constants lie behind a finding of the checker, in a sentence or none."""
        return ""

    def notes(self, config: C, chip: Chip, verdict: str, fix: Changes | None) -> Iterator[str]:
        """Remarks that are no finding, also on a configuration that is rejected."""
        return iter(())

    def gaps(self, config: C, chip: Chip, totals: Totals) -> Iterator[Finding]:
        """Where no rules cover the kernel: whether its blocks leave out some of the output, as no one block shows."""
        for name, tensor in declaration(config, chip).declared.tensors.items():
            size = tensor.nbytes // tensor.elements * tensor.rows * tensor.cols if tensor.elements else 0
            if tensor.role == "output" and (stored := totals.traffic.get((name, True), 0)) < size:
                message = f"All blocks together store {stored:,} bytes to {name}, which has {size:,}."
                yield Finding("output-incomplete", WRONG, message)

    def has_rules(self) -> bool:
        """Whether `hazards` covers the faults that ordering cannot see."""
        return type(self) is not Model

    def has_reference(self, config: C) -> bool:
        return config.body.reference is not Kernel.reference  # type: ignore[attr-defined]

    def replays_to_check(self, config: C) -> bool:
        return not self.has_rules() and self.has_reference(config)

    def not_checked(self, config: C) -> Iterator[str]:
        if not self.has_rules():
            yield "the compiler's limits, beyond the buffers' sizes and the kernel's own assertions"
            if not self.has_reference(config):
                yield "the numbers: the kernel has no reference, so a fault such as a dropped tail would go unseen"

    def search_space(self, config: C, chip: Chip) -> dict[str, list[Value]]:
        """The values to try of each constant."""
        given, specs = declaration(config, chip).search_space, config.constants()
        config.replace({name: specs[name].default if name in specs else 0 for name in given})  # names the unknown
        return {name: [specs[name].parse(name, value) for value in values] for name, values in given.items()}

    def grid(self, config: C, chip: Chip) -> Grid:
        """What `tune` searches."""
        return Grid(config, self.search_space(config, chip))

    def map_axes(self, config: C) -> Sequence[str]:
        """A map starts with the first two of these constants."""
        specs, first = config.constants(), {"Pipeline": 0, "Tiling": 1}
        return sorted(specs, key=lambda name: first.get(specs[name].group, 2))

    def fix_rounds(self, config: C, chip: Chip) -> Iterator[Iterable[Changes]]:
        """Changes that may give `ok`. Any in an earlier round is better than any in a later one."""
        space = self.search_space(config, chip)
        others = {name: [each for each in values if each != getattr(config, name)] for name, values in space.items()}
        return (combinations(others, count) for count in range(1, min(len(others), 3) + 1))

    def may_be_ok(self, config: C, chip: Chip) -> bool:
        """A quick answer that spares the full check."""
        return not self.rejections(config, chip) and not any(f.rules_out for f in self.hazards(config, chip))

    def neighbours(self, config: C, chip: Chip) -> Iterator[Changes]:
        """Changes of one constant that leave the problem as it is. They need not be legal."""
        for name, values in self.search_space(config, chip).items():
            now: Any = getattr(config, name)
            yield from ({name: new} for new in sorted(v for v in values if v < now)[-1:])
            yield from ({name: new} for new in sorted(v for v in values if v > now)[:1])

    def on_twice_the_cores(self, config: C) -> Changes:
        """For a kernel that a constant keeps to some groups: that constant doubled. Its 0 stands for all."""
        given = {name: value for name, value in config.as_dict().items() if name in ("groups", "cores")}
        return {name: 2 * value for name, value in given.items() if type(value) is int}

    def fusion_of(self, other: Config, chip: Chip) -> Fusion | None:
        """If one launch of this kernel can do the work of several of another's."""
        return None

    def flops(self, config: C, chip: Chip, totals: Totals) -> float:
        stated: float | None = declaration(config, chip).flops
        return totals.flops if stated is None else stated

    def evidence(self, config: C, chip: Chip) -> str:
        return UNVALIDATED

    def experiment(self, config: C, chip: Chip, sampling: Sampling) -> Experiment:
        return plain_experiment(config, chip, sampling)  # type: ignore[arg-type]

    def output_errors(self, config: C, chip: Chip, seed: int = 0) -> list[OutputError]:
        """If the kernel can write several types: the error of each."""
        return []

    def tile_map(self, config: C, chip: Chip) -> TileMap | None:
        """If the kernel deals the tiles of its output to the cores itself."""
        return None

    def yardstick(self, config: C) -> Changes | None:
        """A variant whose error `verify` should give beside this one's."""
        return None

    def in_force(self, config: C, chip: Chip) -> Changes:
        """The constants that the kernel ignores here, each with the value that it uses instead."""
        return {}

    def facts(self, config: C, chip: Chip) -> dict[str, Any]:
        """Derived figures worth showing beside the constants, also of a configuration that is rejected."""
        return {}


def combinations(values: dict[str, list[Any]], count: int) -> Iterator[Changes]:
    """Every change of so many constants."""
    for names in itertools.combinations(values, count):
        for chosen in itertools.product(*(values[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def cost(config: Config, changes: Changes, undoing: bool = False) -> tuple[int, float, int, list[tuple[int, int]]]:
    """The sum of the relative changes is rounded, so that equal sums tie."""
    distance = round(math.fsum(_distance(getattr(config, name), new) for name, new in changes.items()), 12)
    specs, names = config.constants(), list(config.constants())
    groups = {name: _GROUPS.index(specs[name].group) for name in changes}
    defaults = sum(getattr(config, name) == specs[name].default for name in changes) * undoing
    return len(changes), distance, defaults, sorted((group, names.index(name)) for name, group in groups.items())


def _distance(old: Value, new: Value) -> float:
    # A choice, or a change to or from 0, is one of meaning and not of size. It counts as doubling a number does.
    return abs(new - old) / old if type(old) is int and type(new) is int and old and new else 1
