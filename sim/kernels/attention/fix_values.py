"""The values worth trying for a fix: those at which some rule starts or stops to apply."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.kernels.attention.layout import L0C_HALF, Layout, segment_depth
from sim.kernels.kernel import Changes
from sim.program.instructions import FLAG_LIMIT

Values = dict[str, list[int]]

_LARGEST_SIDE = L0C_HALF // (4 * 16)  # of an accumulator
# With direct results, long rows hang once the preload is this far past the tiles before a ring's last period.
_DIRECT_SLACK = 5
_LONG_ROW = 12  # tiles past the first wait for a credit


def combinations(values: Mapping[str, Iterable[int]], count: int) -> Iterator[Changes]:
    for names in itertools.combinations(values, count):
        for chosen in itertools.product(*(values[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def plausible_tilings(config: Attention) -> Iterator[Changes]:
    """Every tiling that the rules can accept, and few others. This is far cheaper than asking the rules."""
    s0, h, s1 = config.s0, config.head_size, config.s1
    for m in range(16, min(s0, _LARGEST_SIDE) + 1, 16):
        if s0 % m or h % 16 or 4 * m * h > L0C_HALF:
            continue
        for n in range(16, L0C_HALF // (4 * m) + 1, 16):
            if segment_depth(m, n, h) < n or segment_depth(m, h, n) * (1 + (config.causal_mask and s0 - m < n)) < h:
                continue
            if config.causal_mask and ((s0 - m) // n * n + n > s1 or (n % m and s0 > n and s1 != n)):
                continue
            for t in (n * f for f in range(1, m // 16 + 1) if m % (16 * f) == 0):
                if config.causal_mask or (s1 % t == 0 and s1 > t):
                    yield {"cube_s0": m, "cube_s1": n, "tile_s1": t}


class Pipelines:
    """The changes of preload, FIFO size, period and mode that may suit a configuration's tiling."""

    def __init__(self, config: Attention, chip: Chip) -> None:
        self._config, self._chip = config, chip
        modes = (0, 1, 2) if chip.direct_paths else (0,)
        self._most_slots = {mode: _most_slots(config.replace({"fifo_mode": mode}), chip) for mode in modes}
        self._values = _others(config, self._edges())

    def changing(self, count: int) -> Iterator[Changes]:
        config = self._config
        now = {name: getattr(config, name) for name in self._values}
        for changes in combinations(self._values, count):
            if self._plausible(**{name: int(value) for name, value in (now | changes).items()}):
                yield changes

    def _edges(self) -> Values:
        config = self._config
        preload, slots, period = config.qk_preload, config.cv_fifo_size, config.cons_sync_period
        tiles, roomiest = config.most_tiles, list(self._most_slots.values())
        direct_limit = config.credited_tiles - period + _DIRECT_SLACK
        edges = {
            "qk_preload": [1, 2, preload - 1, preload + 1, slots - 2, slots - 1, tiles - 1, tiles]
            + [most - 1 for most in roomiest],
            "cv_fifo_size": [2, 3, preload + 1, preload + 2, tiles - 1, tiles, *roomiest],
            "cons_sync_period": [1, *_nearest(period, range(1, tiles), lambda s: (tiles - 1) % s == 0)],
            "fifo_mode": list(self._most_slots),
        }
        if config.credited_tiles > FLAG_LIMIT * period:
            edges["cons_sync_period"] += [period + 1, -(-slots // FLAG_LIMIT)]
            edges["cv_fifo_size"] += range(FLAG_LIMIT * period, min(slots, (FLAG_LIMIT + 1) * period + preload + 2))
        edges["qk_preload"] += range(FLAG_LIMIT - 1, min(preload, FLAG_LIMIT + 3))
        if config.fifo_mode == 2 and preload > direct_limit:
            edges["qk_preload"] += range(direct_limit, direct_limit + 3)
            edges["cv_fifo_size"] += [-(-(preload - _DIRECT_SLACK) // period) * period + 1, config.credited_tiles + 1]
            periods = range(1, max(tiles, period) + 1)
            edges["cons_sync_period"] += _nearest(period, periods, lambda s: not self._hangs(preload, slots, s, 1))
            edges["cons_sync_period"] += _nearest(period, periods, lambda s: not self._hangs(preload, slots, s), 12)
        return edges

    def _plausible(self, qk_preload: int, cv_fifo_size: int, cons_sync_period: int, fifo_mode: int) -> bool:
        tiles, whole_tiles = self._config.most_tiles, self._config.sub_tiles == 1
        return (
            cv_fifo_size <= self._most_slots.get(fifo_mode, 0)
            and (qk_preload < cv_fifo_size or tiles <= cv_fifo_size + 1)
            and (whole_tiles or (qk_preload > 1 and fifo_mode == 0))
            and (fifo_mode != 1 or qk_preload <= 2)
            and (fifo_mode != 2 or not self._hangs(qk_preload, cv_fifo_size, cons_sync_period))
        )

    def _hangs(self, preload: int, slots: int, period: int, long_row: int = _LONG_ROW) -> bool:
        """In FIFO_MODE 2. It only spares running the flags: they still judge whatever it lets through."""
        credited = -(-slots // period) * period
        return preload > credited - period + _DIRECT_SLACK and self._config.most_tiles >= credited + long_row


def problem_values(config: Attention) -> Values:
    def around(value: int, *granules: int) -> list[int]:
        return [(value // granule + up) * granule for granule in granules for up in (0, 1)]

    m, n, t = config.cube_s0, config.cube_s1, config.tile_s1
    s0, s1 = around(config.s0, 16, m), [*around(config.s1, 16, t), 32, 2 * t]
    if config.causal_mask:
        s0 += [config.s1 // n * n // m * m, config.s1 // 16 * 16]
        s1 += around(config.s0 - 1, 16, n)
    head = [*around(config.head_size, 16), *(size for size in (32, 64, 128, 256) if size < config.head_size)]
    return _others(config, {"s0": s0, "s1": s1, "head_size": head})


def _most_slots(config: Attention, chip: Chip) -> int:
    """That leave the buffers after the exp_max ring inside UB."""
    layout = Layout(config, chip)
    spare = min(layout.ub_limit - layout.checked_ub_bytes, *(top - layout.used_ub_bytes for top in layout.ub_ceilings))
    return config.cv_fifo_size + spare // layout.rescale.slot_bytes


def _nearest(value: int, among: range, suits: Callable[[int], bool], count: int = 2) -> list[int]:
    """The nearest suitable values on each side."""
    sides = range(min(value - 1, among.stop - 1), among.start - 1, -1), range(value + 1, among.stop)
    return [found for side in sides for found in itertools.islice(filter(suits, side), count)]


def _others(config: Attention, values: Mapping[str, Iterable[int]]) -> Values:
    """Those values that are allowed and differ from the present ones."""
    specs = config.constants()
    return {
        name: sorted({v for v in tried if specs[name].minimum <= v <= specs[name].maximum} - {getattr(config, name)})
        for name, tried in values.items()
    }
