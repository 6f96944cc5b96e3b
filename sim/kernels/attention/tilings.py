"""The grid that `tune` searches, and which of its points run alike."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sim.chips import Chip
from sim.kernels.attention import rules, upstream
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.bounds import TilingBound
from sim.kernels.attention.fixes import gentlest, sound_tilings
from sim.lang.config import Changes, Config, Value
from sim.lang.declaring import declaration
from sim.offers.grid import Grid, Patch, Variation

TILING = ("cube_s0", "cube_s1", "tile_s1", "fifo_mode")
PIPELINE = ("qk_preload", "cv_fifo_size", "cons_sync_period")
PRELOADS, FIFO_SIZES, PERIODS = (1, 2, 3, 4, 6, 8), (3, 4, 6, 8, 12), (1, 2, 4, 8)
PIPELINES: tuple[Changes, ...] = tuple(
    dict(zip(PIPELINE, (preload, slots, period), strict=True))
    for preload, slots, period in itertools.product(PRELOADS, FIFO_SIZES, PERIODS)
    if preload < slots and period <= slots
)
# The default; the longest lead with the fewest flags; and rings so short that L2 is likely to hold them.
_SCOUTS = ((4, 8, 4), (8, 12, 8), (3, 4, 2))
_USUAL_SIDES, _USUAL_SUB_TILES = (32, 64, 128, 256), (1, 2, 4, 8)
_SHORT_TITLES = {"qk_preload": "preload", "cv_fifo_size": "FIFO", "cons_sync_period": "period", "fifo_mode": "mode"}


class TilingGrid(Grid):
    """Every tiling with every pipeline. A tiling and a period in force share a lower bound."""

    config: Attention
    ground, point, rules_suffice = "measured ground", "tiling", True
    many_heads = "To time all heads in one launch, use tune --kernel layer, with --heads and --kv-heads or --model."

    def __init__(self, config: Attention, chip: Chip, measured: Mapping[str, tuple[int, int]]) -> None:
        self._rings = dict[tuple[int, int, int], tuple[int, int]]()
        modes = (declaration(config.replace({"fifo_mode": mode}), chip) for mode in range(3))
        self._period_matters = list(map(rules.period_matters, modes))
        pipeline = PIPELINE if self._period_matters[0] else PIPELINE[:-1]
        super().__init__(config, chip, dict.fromkeys(TILING + pipeline, ()))
        shown = (*TILING[:-1], *pipeline, *TILING[-1:] * chip.direct_paths)
        self.home, self.titles = measured, {name: _SHORT_TITLES.get(name, self.titles[name]) for name in shown}

    def check(self) -> None:
        """Any shape has a grid."""

    def parts(self) -> Sequence[Patch]:
        # A dead period stays as given. The header's own is tried too, as only that can be built without an edit.
        kept = [each | {"cons_sync_period": self.config.cons_sync_period} for each in PIPELINES]
        kept += filter(_is_the_headers, PIPELINES)
        dead = list({tuple(each.values()): each for each in kept}.values())
        bases = tilings(self.config, self.chip)
        return [Patch(each, PIPELINES if self._period_matters[each.fifo_mode] else dead) for each in bases]

    def gentlest(self, part: Patch) -> Attention:
        return gentlest(part.base)

    def split(self, part: Patch, with_bounds: bool) -> Sequence[Patch]:
        bound = TilingBound(gentlest(part.base), self.chip) if with_bounds else None
        by_period = defaultdict(list)
        variations: Sequence[Mapping[str, Any]] = part.variations
        for each in variations:
            _, period = self._ring(part.base.fifo_mode, each["cv_fifo_size"], each["cons_sync_period"])
            by_period[period].append(each)
        return [Patch(part.base, each, bound.time_us(period) if bound else 0) for period, each in by_period.items()]

    def is_scout(self, base: Attention, variation: Variation) -> bool:
        live = len(PIPELINE) - (not self._period_matters[base.fifo_mode])
        return any([variation[name] for name in PIPELINE[:live]] == [*scout[:live]] for scout in _SCOUTS)

    def is_beside(self, config: Attention, variation: Variation) -> bool:
        """With the same preload, or the same rings."""
        preload, slots, period = (variation[name] == getattr(config, name) for name in PIPELINE)
        return preload or (slots and (period or not self._period_matters[config.fifo_mode]))

    def needs_edit(self, config: Attention) -> bool:
        return not upstream.run_sh(config, self.chip)[0]

    def maybe_unedited(self, part: Patch) -> Sequence[Variation]:
        return [] if upstream.forced_cube_s1(part.base) else list(filter(_is_the_headers, part.variations))

    def family(self, config: Attention) -> tuple[int, ...]:
        """Equal where the streams differ at most in when they wait for a FIFO slot, which hardly changes the time."""
        _, period = self._ring(config.fifo_mode, config.cv_fifo_size, config.cons_sync_period)
        tiles = config.most_tiles
        return (*values_of(config, TILING).values(), min(config.qk_preload, tiles), min(period, tiles + 1))

    def run_key(self, config: Attention) -> tuple[int, ...]:
        """A producer waits only at multiples of the period, so the FIFO's size counts in whole periods."""
        depth, period = self._ring(config.fifo_mode, config.cv_fifo_size, config.cons_sync_period)
        return (*self.family(config), -(-min(depth, config.most_tiles) // period))

    def _ring(self, mode: int, slots: int, period: int) -> tuple[int, int]:
        """The depth and the period in force, of P's ring: if any ring follows the constants, that one does."""
        if (key := (mode, slots, period)) not in self._rings:
            changes = {"fifo_mode": mode, "cv_fifo_size": slots, "cons_sync_period": period}
            ring = declaration(self.config.replace(changes), self.chip).p_ring
            self._rings[key] = ring.depth, ring.period
        return self._rings[key]

    def constants(self, config: Config) -> dict[str, Value]:
        """Less a FIFO_MODE of 0."""
        return {name: value for name, value in super().constants(config).items() if value}


def values_of(config: Attention, names: Iterable[str]) -> dict[str, int]:
    return {name: getattr(config, name) for name in names}


def tilings(config: Attention, chip: Chip) -> Iterator[Attention]:
    """Every tiling that can be `ok`, and the usual powers of two, so that a user learns why those are not."""
    sizes = {(t["cube_s0"], t["cube_s1"], t["tile_s1"]) for t in sound_tilings(config.replace({"fifo_mode": 0}), chip)}
    sizes |= {(m, n, n * f) for m, n, f in itertools.product(_USUAL_SIDES, _USUAL_SIDES, _USUAL_SUB_TILES)}
    for size, mode in itertools.product(sorted(sizes), (0, 1, 2) if chip.direct_paths else (0,)):
        yield config.replace(dict(zip(TILING, (*size, mode), strict=True)))


def _is_the_headers(pipeline: Variation) -> bool:
    return all(pipeline[name] == getattr(Attention, name) for name in PIPELINE[1:])
