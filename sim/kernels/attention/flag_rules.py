"""What only running the flags can tell: deadlocks, and counters that overflow."""

import bisect
from collections.abc import Iterator

from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.kernels.attention.program import build
from sim.kernels.findings import OK, Finding, deadlock_finding
from sim.program.scheduler import CUBE_AHEAD, VECTORS_AHEAD, Schedule, Walk

FLAG_LIMIT = 15


def _horizon(config: Attention) -> int:
    """Tiles after which the flags only repeat themselves, so that a longer row shows nothing new."""
    return 2 * config.cv_fifo_size + 4 * config.cons_sync_period + config.qk_preload + 8


def _longest_block(config: Attention) -> int:
    within_horizon = _horizon(config) * config.tile_s1 // config.cube_s0
    return min(config.blocks - 1, within_horizon) if config.causal_mask else 0


def _walk(config: Attention, chip: Chip, block: int, schedule: Schedule = CUBE_AHEAD) -> Walk:
    short = config.replace({"s1": min(config.s1, _horizon(config) * config.tile_s1)})
    return Walk(build(short, chip, only=[block]), block, schedule).finish()


def hangs(config: Attention, chip: Chip) -> bool:
    return bool(_walk(config, chip, _longest_block(config)).stuck)


def deadlock(config: Attention, chip: Chip) -> Finding | None:
    if not hangs(config, chip):
        return None
    first = bisect.bisect(range(_longest_block(config)), False, key=lambda b: bool(_walk(config, chip, b).stuck))
    walk = _walk(config, chip, first)
    preload, f = config.qk_preload, config.sub_tiles
    if chip.direct_paths and config.cube_s1 != config.head_size and f > 1 and preload * f % 2:
        cause = (
            f"CUBE_S1 ≠ HEAD_SIZE and QK_PRELOAD × sub-tiles = {preload} × {f} is odd, so compute_qk and "
            "compute_pv draw the same accumulator, and QK waits for an event that PV holds."
        )
    else:
        cause = (
            f"QK_PRELOAD = {preload} runs compute_qk and compute_p further ahead of compute_pv than "
            f"CV_FIFO_SIZE = {config.cv_fifo_size} slots, freed {config.cons_sync_period} at a time "
            "(CV_FIFO_CONS_SYNC_PERIOD), can hold."
        )
    return deadlock_finding(walk, cause)


def counter_overflow(config: Attention, chip: Chip) -> Iterator[Finding]:
    furthest_ahead = max(config.qk_preload + 2, config.cv_fifo_size + config.cons_sync_period)
    if min(config.most_tiles, furthest_ahead) <= FLAG_LIMIT:
        return
    walks = [_walk(config, chip, _longest_block(config), schedule) for schedule in (CUBE_AHEAD, VECTORS_AHEAD)]
    flag, peak = (walks[0].flag_peaks | walks[1].flag_peaks).most_common(1)[0]
    if peak > FLAG_LIMIT:
        message = (
            f"Flag {flag} ({walks[0].program.flags[flag].meaning}) can count up to {peak} with "
            f"{config.spell({n: getattr(config, n) for n in ('qk_preload', 'cv_fifo_size', 'cons_sync_period')})}, "
            f"but its counter has 4 bits: {FLAG_LIMIT} at most."
        )
        yield Finding("flag-counter", OK, message)
