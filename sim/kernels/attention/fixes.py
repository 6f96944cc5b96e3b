"""The changes worth trying for a fix: every tiling, and for the rest the values at which a rule starts or stops."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

from sim.checker.findings import Finding
from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.kernels.attention import rules
from sim.kernels.attention.attention import L0C_HALF, Attention
from sim.kernels.model import Changes, combinations, declaration
from sim.lang.recorder import record
from sim.program.instructions import FLAG_LIMIT, padded

_LARGEST_SIDE = L0C_HALF // (4 * 16)  # of an accumulator
_MOST_CHANGES = 6
_NEAR = 16  # values of the preload and the period on each side, where no formula gives a hang's edge


def rounds(config: Attention, chip: Chip) -> Iterator[Iterable[Changes]]:
    """The variant changes only if the chip lacks it, and the problem only upwards, if no tiling serves it."""
    forced: Changes = {"fused_update": False} if config.fused_update and not chip.has_fma else {}
    if (mode := min(config.fifo_mode, 2) * chip.direct_paths) != config.fifo_mode:
        forced["fifo_mode"] = mode
    for padding in _paddings(config):
        try:
            problem = config.replace(forced | padding)
        except InputError:
            continue
        sound = [problem.replace(tiling) for tiling in sound_tilings(problem, chip)]
        # A tiling too fine for us to simulate is still better than another problem.
        for tilings in ([each for each in sound if can_simulate(each)], sound):
            for count in range(_MOST_CHANGES + 1) if tilings else ():
                yield (forced | padding | each for tiled in tilings for each in _retunings(problem, tiled, chip, count))


def _paddings(config: Attention) -> list[Changes]:
    """Least work first. Sixteen rows and keys always make a tiling, and 32 rows one for FIFO_MODE 1."""
    found: list[dict[str, int]] = []
    heads = range(padded(config.head_size), _LARGEST_SIDE + 1, 16)
    for s0, head_size in itertools.product({padded(config.s0), padded(config.s0, 32)}, heads):
        least = max(config.s1, s0 if config.causal_mask else 32)
        for s1 in {least if config.causal_mask else padded(least), padded(least, 32), config.s1}:
            found.append({"s0": s0, "head_size": head_size, "s1": s1})
    found.sort(key=lambda sizes: (math.prod(sizes.values()), *sizes.values()))
    return [{name: size for name, size in sizes.items() if size != getattr(config, name)} for sizes in found]


def can_simulate(config: Attention) -> bool:
    try:
        rules.check_size(config)
    except PastLimit:
        return False
    return True


def sound_tilings(config: Attention, chip: Chip) -> Iterator[Changes]:
    """Every CUBE_S0, CUBE_S1 and TILE_S1 that can be `ok` for this problem and variant."""
    s0, h, s1, kernel = config.s0, config.head_size, config.s1, declaration(config, chip)
    for m in range(16, min(s0, _LARGEST_SIDE) + 1, 16):
        for n in range(16, L0C_HALF // (4 * m) + 1, 16) if s0 % m == h % 16 == 0 and 4 * m * h <= L0C_HALF else ():
            # These tests are far cheaper than the rules, and leave little for them to refuse.
            if config.causal_mask and ((s0 - m) // n * n + n > s1 or (n % m and s0 > n and s1 != n)):
                continue
            if not rules.multiplies_whole(kernel, m, n) and not (config.causal_mask and s0 - m < n):
                continue
            for f in (f for f in range(1, m // 16 + 1) if m % (16 * f) == 0):
                tiling: Changes = {"cube_s0": m, "cube_s1": n, "tile_s1": n * f}
                gentle = {"qk_preload": min(f, 2), "cv_fifo_size": 3, "cons_sync_period": 1}
                covers = config.causal_mask or (s1 % (n * f) == 0 and s1 > n * f)
                if covers and passes_rules(config.replace(tiling | gentle), chip):
                    yield tiling


def passes_rules(config: Attention, chip: Chip) -> bool:
    """Whether it is `ok` and free of the races that can be avoided, unless the checker objects."""
    kernel = declaration(config, chip)
    if kernel.declared.failures or rules.shares_accumulator(config) or any(rules.memory_limits(kernel)):
        return False
    return not any(finding.rules_out for finding in rules.hazards(kernel))


def is_ordered(config: Attention, chip: Chip) -> bool:
    return not any(finding.rules_out for finding in proved_briefly(config, chip))


def proved_briefly(config: Attention, chip: Chip) -> list[Finding]:
    """What the checker finds in the longest block, cut off where its flags begin to repeat themselves."""
    from sim.checker.proof import prove_block  # loads numba

    horizon = 3 * (config.cv_fifo_size + declaration(config, chip).p_ring.period) + config.qk_preload + 12
    block = min(config.blocks - 1, horizon * config.tile_s1 // config.cube_s0) if config.causal_mask else 0
    short = config if config.causal_mask else config.replace({"s1": min(config.s1, horizon * config.tile_s1)})
    return prove_block(record(short, chip, [block]), block)


def _retunings(problem: Attention, tiled: Attention, chip: Chip, count: int) -> Iterator[Changes]:
    """This tiling, with enough changes of the pipeline to make so many in all."""
    tiling = tiled.changes_from(problem)
    if not 0 <= count - len(tiling) <= 3:
        return
    kernel = declaration(tiled, chip)
    most_slots, tiles = rules.most_slots(kernel), tiled.most_tiles
    edges = _edges(tiled, most_slots)
    if not rules.period_matters(kernel):
        del edges["cons_sync_period"]
    for changes in combinations(edges, count - len(tiling)):
        preload, slots = (int(changes.get(name, getattr(tiled, name))) for name in ("qk_preload", "cv_fifo_size"))
        if slots <= most_slots and (preload < slots or tiles <= slots + 1) and (preload > 1 or tiled.sub_tiles == 1):
            yield tiling | changes


def _edges(config: Attention, most_slots: int) -> dict[str, list[int]]:
    preload, slots, period, tiles = config.qk_preload, config.cv_fifo_size, config.cons_sync_period, config.most_tiles
    edges = {
        "qk_preload": [1, 2, 3, preload - 1, preload + 1, slots - 2, slots - 1, tiles - 1, tiles, most_slots - 1],
        "cv_fifo_size": [2, 3, preload + 1, preload + 2, tiles - 1, tiles, slots - 1, slots + 1, most_slots],
        "cons_sync_period": [1, *_nearest(period, range(1, tiles), lambda each: (tiles - 1) % each == 0)],
    }
    if max(preload, slots // period) >= FLAG_LIMIT:  # a counter can overflow
        edges["qk_preload"] += range(FLAG_LIMIT - 1, min(preload, FLAG_LIMIT + 3))
        edges["cv_fifo_size"] += range(FLAG_LIMIT * period, min(slots, (FLAG_LIMIT + 1) * period + 2))
        edges["cons_sync_period"] += [period + 1, -(-slots // FLAG_LIMIT)]
    if config.fifo_mode == 2 and preload > 5:  # it can hang, though the preload is below the FIFO's size
        edges["qk_preload"] += [*range(4, min(preload, _NEAR)), *range(preload - _NEAR, preload)]
        edges["cv_fifo_size"] += [
            periods * period + 1 for periods in (-(-slots // period), -(-(preload - 5) // period))
        ]
        edges["cons_sync_period"] += [*range(period - _NEAR, period + _NEAR), tiles]
    specs = config.constants()
    return {
        name: sorted({each for each in values if 1 <= each <= specs[name].maximum} - {getattr(config, name)})
        for name, values in edges.items()
    }


def _nearest(value: int, among: range, suits: Callable[[int], bool]) -> list[int]:
    """The two nearest suitable values on each side."""
    sides = range(min(value - 1, among.stop - 1), among.start - 1, -1), range(value + 1, among.stop)
    return [found for side in sides for found in itertools.islice(filter(suits, side), 2)]
