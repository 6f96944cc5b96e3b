"""The changes worth trying for a fix: many values of one constant, round values of two, and then fresh starts."""

import itertools
from collections.abc import Iterable, Iterator

from sim.chips import Chip
from sim.kernels.matmul.constants import BASIC_BLOCK, IB_SHARE, NORM, Matmul
from sim.kernels.matmul.rules import dense_strides, offered_outputs
from sim.lang.config import Changes, Value
from sim.lang.declaring import declaration
from sim.offers.search import Search, combinations
from sim.program.instructions import STRIP
from sim.program.memory_map import placed_bytes
from sim.support.errors import InputError

_OPTIONS = (
    *("process_m", "process_n", "process_k", "step_ka", "step_kb", "depth_a1", "depth_b1"),
    *("single_core_m", "single_core_n", "split_k", "p_tiles", "ub_max_bits", "shared_operand"),
)
_ROUND_SIZES = (256, 128, 64, 32, 16)


def rounds(config: Matmul, chip: Chip) -> Iterator[Iterable[Changes]]:
    forced = _forced(config, chip)
    config = config.replace(forced)
    rounded = _round_values(config)
    values = {name: _all_values(config, name, chip) or each for name, each in rounded.items()}

    def passes(changes: Changes) -> bool:
        try:
            return Search.of(config.replace(changes), chip).may_be_ok()
        except InputError:
            return False

    def drawn_back(changes: Changes) -> Changes:
        """Without the changes that it can spare, and with the others as small as the rules allow."""
        for name in 2 * list(changes):  # keeping one constant can make room for an earlier one
            fewer = {other: value for other, value in changes.items() if other != name}
            changes = fewer if passes(fewer) else changes
        for name in changes:
            changes = next(filter(passes, (changes | {name: value} for value in values[name])), changes)
        return forced | changes

    yield [forced] if forced else []
    yield (forced | each for each in combinations(values, 1))
    pairs = (filter(passes, group) for _, group in itertools.groupby(combinations(rounded, 2), key=list))
    yield (drawn_back(changes) for group in pairs for changes in itertools.islice(group, 1))
    defaults = {name: each[0] for name, each in rounded.items()}
    fresh = (defaults | {"tile_m": min(size, 128), "tile_n": size, "tile_k": size} for size in _ROUND_SIZES)
    yield (drawn_back(config.replace(changes).changes_from(config)) for changes in fresh if passes(changes))


def _forced(config: Matmul, chip: Chip) -> Changes:
    """For the rules that only one constant can satisfy."""
    changes: Changes = {**dense_strides(config)}
    if config.cores > chip.cube_cores:
        changes["cores"] = chip.cube_cores
    if config.split_k > config.k:
        changes["split_k"] = config.k
    if config.out_dtype not in offered_outputs(chip):
        changes["out_dtype"] = "int8" if config.out_dtype == "fp8" else config.out_dtype.removeprefix("scaled-")
    return changes


def _round_values(config: Matmul) -> dict[str, list[Value]]:
    """The tiles, and the options that are not at their defaults. An option that is cannot be at fault."""
    values: dict[str, list[Value]] = {
        name: _nearest_first(_ROUND_SIZES, getattr(config, name)) for name in ("tile_m", "tile_n", "tile_k")
    }
    changed = config.changes_from(Matmul())
    values |= {name: [config.constants()[name].default] for name in _OPTIONS if name in changed}
    return values | ({"mode": [NORM]} if config.mode in (BASIC_BLOCK, IB_SHARE) else {})


def _all_values(config: Matmul, name: str, chip: Chip) -> list[Value]:
    """Of a number."""
    old, spec = getattr(config, name), config.constants()[name]
    if spec.choices:
        return []
    if name == "ub_max_bits":
        one_row = placed_bytes(declaration(config.replace({name: 8}), chip).declared.regions.values(), "UB")
        return [8 * one_row, 8 * chip.ub_bytes]
    step = 1 if name.startswith(("step", "depth", "split", "p_")) else STRIP
    counts = sorted({*range(65), *range(old // step - 16, old // step + 17)})
    return _nearest_first((step * count for count in counts if step * count >= spec.minimum), old)


def _nearest_first(values: Iterable[int], old: int) -> list[Value]:
    return [*sorted((value for value in values if value != old), key=lambda value: abs(value - old))]
