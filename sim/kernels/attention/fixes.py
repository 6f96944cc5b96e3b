"""The changes worth trying for a fix: some tilings, and for the rest the values at which a rule starts or stops."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from sim.checker.findings import HAZARD_RULE, Finding
from sim.chips import Chip
from sim.frontends import record
from sim.kernels.attention import rules
from sim.kernels.attention.attention import L0C_HALF, Attention
from sim.lang.config import Changes
from sim.lang.declaring import declaration
from sim.offers.search import combinations, cost
from sim.program.instructions import FLAG_LIMIT, padded
from sim.support.errors import InputError, PastLimit

_LARGEST_SIDE = L0C_HALF // (4 * 16)  # of an accumulator
_USUAL_TILINGS = (
    *((128, 128, 256), (128, 128, 128), (64, 128, 256), (64, 64, 128)),
    *((64, 64, 64), (32, 64, 64), (32, 32, 32), (16, 16, 16)),
)
_MOST_PADDED = 5
_NEAR = 16  # values of the preload and the period on each side, where no formula gives a hang's edge


def rounds(config: Attention, chip: Chip) -> Iterator[Iterable[Changes]]:
    """The pipeline alone, then a few likely tilings, each on the problem as it is or on the next that it serves."""
    forced: Changes = {"fused_update": False} if config.fused_update and not chip.has_fma else {}
    if (mode := min(config.fifo_mode, 2) * chip.direct_paths) != config.fifo_mode:
        forced["fifo_mode"] = mode
    problem = config.replace(forced)
    if _is_sound(problem, chip) and not overlap_in(problem, chip):
        yield from ((forced | each for each in _retunings(problem, chip, count)) for count in range(4))
    sound = [problem.replace(tiling) for tiling in sound_tilings(problem, chip)]
    likely = dict.fromkeys([*_likeliest(problem, sound), *_padded(problem, chip)])
    for tilings in (likely, [each for each in sound if each not in likely]):
        retuned = (_retuned(each, chip) for each in tilings if can_simulate(each) and not overlap_in(each, chip))
        yield (each.changes_from(config) for each in retuned if each)


def _likeliest(problem: Attention, sound: list[Attention]) -> Iterator[Attention]:
    """The nearest and the widest, and the widest of lower blocks, which fill more cores."""
    yield from sorted(sound, key=lambda each: cost(problem, each.changes_from(problem)))[:2]
    widest = sorted(sound, key=lambda each: (-each.cube_s0 * each.cube_s1, abs(math.log(each.tile_s1 / 360))))
    yield from widest[:2]
    yield from [each for each in widest if 2 * each.cube_s0 <= widest[0].cube_s0][:1]


def _padded(problem: Attention, chip: Chip) -> Iterator[Attention]:
    """The user's tiling and a few usual ones, where they need a larger problem."""
    for head_size in range(padded(problem.head_size), _LARGEST_SIDE + 1, 16):
        found = []
        for m, n, t in [(problem.cube_s0, problem.cube_s1, problem.tile_s1), *_USUAL_TILINGS]:
            s0 = padded(problem.s0, m)
            s1 = max(problem.s1, padded(s0 - m + 1, n)) if problem.causal_mask else max(padded(problem.s1, t), 2 * t)
            sizes = {"s0": s0, "s1": s1, "head_size": head_size}
            with suppress(InputError):
                if problem.replace(sizes) != problem:
                    found.append(problem.replace(sizes | {"cube_s0": m, "cube_s1": n, "tile_s1": t}))
        if found := [
            each for each in found if _is_sound(each, chip) and can_simulate(each) and not overlap_in(each, chip)
        ]:
            yield from found[:_MOST_PADDED]
            return


def _is_sound(config: Attention, chip: Chip) -> bool:
    """Whether some pipeline makes this tiling pass the rules."""
    return passes_rules(gentlest(config), chip)


def overlap_in(config: Attention, chip: Chip) -> Finding | None:
    """If the instructions of a sound tiling are so short that they overlap on their pipe. No pipeline parts them."""
    found = proved_briefly(gentlest(config), chip) if rules.has_short_work(declaration(config, chip)) else ()
    return next((finding for finding in found if finding.rule == HAZARD_RULE), None)


def gentlest(tiling: Attention) -> Attention:
    """With a pipeline that passes the rules if any does."""
    return tiling.replace({"qk_preload": min(max(tiling.sub_tiles, 1), 2), "cv_fifo_size": 3, "cons_sync_period": 1})


def _retuned(tiled: Attention, chip: Chip) -> Attention | None:
    """With the smallest change of the pipeline that it needs."""
    for count in range(4):
        for changes in sorted(_retunings(tiled, chip, count), key=functools.partial(cost, tiled)):
            if passes_rules(changed := tiled.replace(changes), chip) and is_ordered(changed, chip):
                return changed
    return None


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
                covers = config.causal_mask or (s1 % (n * f) == 0 and s1 > n * f)
                if covers and _is_sound(config.replace(tiling), chip):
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
    return prove_block(record(short, chip, {block: None}), block)


def _retunings(tiled: Attention, chip: Chip, count: int) -> Iterator[Changes]:
    """So many changes of the pipeline."""
    kernel = declaration(tiled, chip)
    most_slots, tiles = rules.most_slots(kernel), tiled.most_tiles
    edges = _edges(tiled, most_slots)
    if not rules.period_matters(kernel):
        del edges["cons_sync_period"]
    for changes in combinations(edges, count):
        values: dict[str, Any] = changes
        preload, slots = (values.get(name, getattr(tiled, name)) for name in ("qk_preload", "cv_fifo_size"))
        if slots <= most_slots and (preload < slots or tiles <= slots + 1) and (preload > 1 or tiled.sub_tiles == 1):
            yield changes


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
