"""The smallest change that gives `ok`: the fewest constants, then the nearest values."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.attention.compile_rules import rejections
from sim.kernels.attention.config import Attention
from sim.kernels.attention.flag_rules import hangs
from sim.kernels.attention.hazards import hazards
from sim.kernels.attention.layout import L0C_HALF, Layout
from sim.kernels.attention.program import check_size
from sim.kernels.kernel import Changes

# A pipeline that harms no tiling, to tell whether the tiling itself is sound.
_HARMLESS: Changes = {
    "qk_preload": 2,
    "cv_fifo_size": 3,
    "cons_sync_period": 1,
    "fifo_mode": 0,
    "fused_update": False,
}
_LARGEST_SIDE = L0C_HALF // (4 * 16)  # of an accumulator
_NEARBY = 40  # a pipeline constant that changes alone is tried at every value this near


def fix(config: Attention, chip: Chip) -> Changes | None:
    """The problem itself changes only if no tiling can serve it."""
    for count in range(4):
        found = [
            problem | changes
            for problem in _combinations(_problem_values(config), count)
            if (changes := _retune(config, problem, chip)) is not None
        ]
        if found:
            return min(found, key=lambda changes: _cost(config, changes))
    return None


def sound_tilings(config: Attention, chip: Chip) -> Iterator[Changes]:
    """Every CUBE_S0, CUBE_S1 and TILE_S1 that can be `ok` for this problem."""
    for m in range(16, min(config.s0, _LARGEST_SIDE) + 1, 16):
        if config.s0 % m:
            continue
        for n, f in itertools.product(range(16, L0C_HALF // (4 * m) + 1, 16), range(1, m // 16 + 1)):
            if m % (16 * f) == 0 and (config.causal_mask or config.s1 % (n * f) == 0):
                tiling: Changes = {"cube_s0": m, "cube_s1": n, "tile_s1": n * f}
                if passes_rules(config, tiling | _HARMLESS, chip):
                    yield tiling


def passes_rules(config: Attention, changes: Changes, chip: Chip) -> bool:
    """Whether the changed configuration is `ok` and free of races, unless it deadlocks."""
    try:
        layout = Layout(config.replace(changes), chip)
        check_size(layout.config)
    except InputError:
        return False
    return not any(rejections(layout)) and not any(f.rules_out for f in hazards(layout))


def _retune(config: Attention, problem: Changes, chip: Chip) -> Changes | None:
    try:
        config = config.replace(problem)
    except InputError:
        return None
    tilings = [config.replace(tiling).changes_from(config) for tiling in sound_tilings(config, chip)]
    for count in range(len(config.constants())):
        candidates = [
            pipeline | tiling
            for tiling in tilings
            if (left := count - len(tiling)) >= 0
            for pipeline in _combinations(_pipeline_values(config.replace(tiling), chip, left == 1), left)
        ]
        for changes in sorted(candidates, key=lambda changes: _cost(config, changes)):
            if passes_rules(config, changes, chip) and not hangs(config.replace(changes), chip):
                return changes
    return None


def _cost(config: Attention, changes: Changes) -> tuple[int, float]:
    old = config.as_dict()
    return len(changes), sum(abs(int(new) - int(old[name])) / max(int(old[name]), 1) for name, new in changes.items())


def _combinations(values: Mapping[str, Iterable[int]], count: int) -> Iterator[Changes]:
    for names in itertools.combinations(values, count):
        for chosen in itertools.product(*(values[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def _others(config: Attention, values: Mapping[str, Iterable[int]]) -> dict[str, list[int]]:
    """Those values that are allowed and differ from the present ones."""
    return {
        name: sorted({v for v in candidates if v >= config.constants()[name].minimum} - {getattr(config, name)})
        for name, candidates in values.items()
    }


def _pipeline_values(config: Attention, chip: Chip, every_nearby: bool) -> dict[str, list[int]]:
    preload, slots, tiles = config.qk_preload, config.cv_fifo_size, config.most_tiles
    layout = Layout(config, chip)
    # The most slots that leave the exp_max ring below each limit on UB.
    roomiest = [slots + (top - layout.ub_bytes) // layout.rescale.slot_bytes for top in layout.ub_ceilings]
    values: dict[str, list[int]] = {
        "qk_preload": [
            1,
            2,
            preload - 1,
            preload + 1,
            slots - 2,
            slots - 1,
            tiles,
            *(most - 1 for most in roomiest),
        ],
        "cv_fifo_size": [3, preload + 1, preload + 2, tiles - 1, tiles, *roomiest],
        "cons_sync_period": [1, 2, slots],
    }
    for name in values if every_nearby else ():
        values[name] += range(getattr(config, name) - _NEARBY, getattr(config, name) + _NEARBY)
    return _others(config, values | {"fifo_mode": [0, 1, 2] if chip.direct_paths else [0], "fused_update": [False]})


def _problem_values(config: Attention) -> dict[str, list[int]]:
    def around(value: int, *granules: int) -> list[int]:
        return [(value // granule + up) * granule for granule in granules for up in (0, 1)]

    head = [*around(config.head_size, 16), 128, 256, 512, 1024]
    s0, s1 = around(config.s0, 16, config.cube_s0), around(config.s1, 16, config.tile_s1)
    if config.causal_mask:
        s1 += around(config.s0 - 1, 16, config.cube_s1)
    return _others(config, {"s0": s0, "s1": [*s1, 32, 2 * config.tile_s1], "head_size": head})
