"""The smallest change that gives `ok`: the fewest constants, then the nearest values."""

import itertools
from collections.abc import Iterable, Iterator

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.matmul.config import BASIC_BLOCK, IB_SHARE, NORM, Matmul
from sim.kernels.matmul.layout import Layout
from sim.kernels.matmul.limits import check_size
from sim.kernels.matmul.output_types import offered_outputs
from sim.kernels.matmul.rules import dense_strides, rejections
from sim.kernels.model import Changes
from sim.lang.config import Value
from sim.program.instructions import STRIP
from sim.program.memory_map import placed_bytes

_TILES = ("tile_m", "tile_n", "tile_k")
_OPTIONS = (
    *("process_m", "process_n", "process_k", "step_ka", "step_kb", "depth_a1", "depth_b1"),
    *("single_core_m", "single_core_n", "split_k", "p_tiles", "ub_max_bits", "shared_operand"),
)
_ROUND_SIZES = (256, 128, 64, 32, 16)
_CHOICE_DISTANCE = 1  # as far as doubling a number


def fix(config: Matmul, chip: Chip) -> Changes | None:
    """Tries every change of one constant and round values for two. Past that it keeps what it can, one by one."""
    forced = _forced(config, chip)
    config = config.replace(forced)
    if builds(config, {}, chip):
        return forced
    for candidates in (_singles(config, chip), _pairs(config), _from_scratch(config, chip)):
        found = [_nearest(config, changes, chip) for changes in _best_of_each_kind(config, candidates, chip)]
        if found:
            return forced | min(found, key=lambda changes: _cost(config, changes))
    return None


def builds(config: Matmul, changes: Changes, chip: Chip) -> bool:
    try:
        layout = Layout(config.replace(changes), chip)
        if any(rejections(layout)):
            return False
        check_size(layout)
    except InputError:
        return False
    return True


def _forced(config: Matmul, chip: Chip) -> Changes:
    """For the rules that only one constant can satisfy."""
    changes: Changes = {**dense_strides(Layout(config, chip))}
    if config.cores > chip.cube_cores:
        changes["cores"] = chip.cube_cores
    if config.split_k > config.k:
        changes["split_k"] = config.k
    if config.out_dtype not in offered_outputs(chip):
        changes["out_dtype"] = "int8" if config.out_dtype == "fp8" else config.out_dtype.removeprefix("scaled-")
    return changes


def _cost(config: Matmul, changes: Changes) -> tuple[int, float, int]:
    """Between equals, change what the user changed."""
    specs, old = config.constants(), {name: getattr(config, name) for name in changes}
    distance = sum(_distance(old[name], value) for name, value in changes.items())
    return len(changes), distance, sum(value == specs[name].default for name, value in old.items())


def _distance(old: Value, new: Value) -> float:
    # To or from 0 is a change of meaning, not of size.
    if type(old) is int and type(new) is int and old and new:
        return abs(new - old) / old
    return _CHOICE_DISTANCE


def _best_of_each_kind(config: Matmul, candidates: Iterable[Changes], chip: Chip) -> Iterable[Changes]:
    """For each set of constants, the nearest of its candidates that builds."""
    best: dict[frozenset[str], Changes] = {}
    for changes in sorted(candidates, key=lambda changes: _cost(config, changes)):
        if frozenset(changes) not in best and builds(config, changes, chip):
            best[frozenset(changes)] = changes
    return best.values()


def _round_values(config: Matmul) -> dict[str, list[Value]]:
    """The tiles, and the options that are not at their defaults. An option that is cannot be at fault."""
    specs = config.constants()
    values: dict[str, list[Value]] = {name: list(_ROUND_SIZES) for name in _TILES}
    values |= {name: [specs[name].default] for name in _OPTIONS}
    values["mode"] = [NORM] * (config.mode in (BASIC_BLOCK, IB_SHARE))
    others = {name: [value for value in each if value != getattr(config, name)] for name, each in values.items()}
    return {name: each for name, each in others.items() if each}


def _all_values(config: Matmul, name: str, chip: Chip) -> list[Value]:
    old, spec = getattr(config, name), config.constants()[name]
    if spec.choices:
        return list(_round_values(config).get(name, ()))
    if name == "ub_max_bits":
        one_row = placed_bytes(Layout(config.replace({name: 8}), chip).on_chip, "UB")
        return [8 * one_row, 8 * chip.ub_bytes]
    step = 1 if name.startswith(("step", "depth", "split", "p_")) else STRIP
    nearby = range(old // step - 16, old // step + 17)
    return [step * count for count in sorted({*range(65), *nearby}) if spec.minimum <= step * count != old]


def _singles(config: Matmul, chip: Chip) -> Iterator[Changes]:
    for name in _round_values(config):
        yield from ({name: value} for value in _all_values(config, name, chip))


def _pairs(config: Matmul) -> Iterator[Changes]:
    values = _round_values(config)
    for first, second in itertools.combinations(values, 2):
        yield from ({first: a, second: b} for a, b in itertools.product(values[first], values[second]))


def _from_scratch(config: Matmul, chip: Chip) -> Iterator[Changes]:
    defaults = {name: values[0] for name, values in _round_values(config).items()}
    for size in _ROUND_SIZES:
        tiles: Changes = {"tile_m": min(size, 128), "tile_n": size, "tile_k": size}
        changes = config.replace(defaults | tiles).changes_from(config)
        if builds(config, changes, chip):
            for name in 2 * list(changes):  # keeping one constant can make room for an earlier one
                fewer = {other: value for other, value in changes.items() if other != name}
                changes = fewer if builds(config, fewer, chip) else changes
            yield changes


def _nearest(config: Matmul, changes: Changes, chip: Chip) -> Changes:
    """Move each changed constant back as near to its old value as still builds."""
    for name in changes if len(changes) > 1 else ():
        tried = [changes, *(changes | {name: value} for value in _all_values(config, name, chip))]
        (changes,) = _best_of_each_kind(config, tried, chip)
    return changes
