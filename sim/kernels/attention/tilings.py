"""The grid that `tune` searches, and which of its points run alike."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sim.chips import Chip
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.bounds import TilingBound
from sim.kernels.attention.fixes import sound_tilings
from sim.kernels.grid import Grid, Part
from sim.kernels.model import Changes
from sim.lang.config import Config, Value

TILING = ("cube_s0", "cube_s1", "tile_s1", "fifo_mode")
PIPELINE = ("qk_preload", "cv_fifo_size", "cons_sync_period")
PRELOADS, FIFO_SIZES, PERIODS = (1, 2, 3, 4, 6, 8), (3, 4, 6, 8, 12), (1, 2, 4, 8)
PIPELINES: tuple[Changes, ...] = tuple(
    dict(zip(PIPELINE, (preload, slots, period), strict=True))
    for preload, slots, period in itertools.product(PRELOADS, FIFO_SIZES, PERIODS)
    if preload < slots and period <= slots
)
_USUAL_SIDES, _USUAL_SUB_TILES = (32, 64, 128, 256), (1, 2, 4, 8)
_SHORT_TITLES = {"qk_preload": "preload", "cv_fifo_size": "FIFO", "cons_sync_period": "period", "fifo_mode": "mode"}


class TilingGrid(Grid):
    """Every tiling with every pipeline. A tiling and a period share a lower bound."""

    config: Attention
    ground, point, rules_suffice = "measured ground", "tiling", True

    def __init__(self, config: Attention, chip: Chip, measured: Mapping[str, tuple[int, int]]) -> None:
        super().__init__(config, dict.fromkeys(TILING + PIPELINE, ()))
        self._chip, self.home = chip, measured
        shown = (*TILING[:-1], *PIPELINE, *TILING[-1:] * chip.direct_paths)
        self.titles = {name: _SHORT_TITLES.get(name, self.titles[name]) for name in shown}

    def check(self) -> None:
        """Any shape has a grid."""

    def parts(self) -> Sequence[Part]:
        return [Part(tiling, PIPELINES) for tiling in tilings(self.config, self._chip)]

    def gentlest(self, part: Part) -> Attention:
        return gentlest(part.base)

    def split(self, part: Part, with_bounds: bool) -> Sequence[Part]:
        bound = TilingBound(gentlest(part.base), self._chip) if with_bounds else None
        by_period = {period: [v for v in part.variations if v["cons_sync_period"] == period] for period in PERIODS}
        return [Part(part.base, each, bound.time_us(period) if bound else 0) for period, each in by_period.items()]

    def family(self, config: Attention) -> tuple[int, ...]:
        """FIFO sizes hardly differ in time, and would fill a list with one result."""
        return family(config)

    def run_key(self, config: Attention) -> tuple[int, ...]:
        return stream_key(config)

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


def gentlest(tiling: Attention) -> Attention:
    """With the pipeline of the grid that passes the rules if any does."""
    return tiling.replace(dict(zip(PIPELINE, (min(tiling.sub_tiles, 2), FIFO_SIZES[0], 1), strict=True)))


def family(config: Attention) -> tuple[int, ...]:
    """Equal for configurations whose streams differ at most in when they wait for a FIFO slot."""
    tiles = config.most_tiles
    return (
        *values_of(config, TILING).values(),
        min(config.qk_preload, tiles),
        min(config.cons_sync_period, tiles + 1),
    )


def stream_key(config: Attention) -> tuple[int, ...]:
    """Equal for configurations whose streams differ only in addresses, and so take the same time.

    A producer waits only at multiples of the period, so the FIFO's size counts in whole periods.
    """
    slots = min(config.cv_fifo_size, config.most_tiles)
    return (*family(config), -(-slots // config.cons_sync_period))
