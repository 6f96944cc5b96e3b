"""What the cross-core flags allow: deadlocks, and counters that overflow."""

import bisect
import functools
from collections.abc import Iterator

from sim.chips import Chip
from sim.kernels.attention import handover as flag
from sim.kernels.attention.config import Attention
from sim.kernels.attention.handover import HandOver
from sim.kernels.attention.program import build
from sim.kernels.findings import OK, Finding, deadlock_finding
from sim.program.instructions import FLAG_LIMIT
from sim.program.program import Program
from sim.program.scheduler import Walk, can_finish


def hangs(config: Attention, chip: Chip) -> bool:
    return _block_hangs(config, chip, _longest_block(config))


def deadlock(config: Attention, chip: Chip) -> Finding | None:
    """In the first block that hangs. A longer block starts as a shorter one does, so all later ones hang too."""
    if not hangs(config, chip):
        return None
    first = bisect.bisect(range(_longest_block(config)), False, key=functools.partial(_block_hangs, config, chip))
    return deadlock_finding(Walk(_shortened(config, chip, first), first).finish(), _cause(config, chip))


def _horizon(config: Attention) -> int:
    """Tiles after which the flags only repeat themselves, so that a longer row shows nothing new."""
    return config.credited_tiles + 2 * config.cons_sync_period + config.qk_preload + 12


def _longest_block(config: Attention) -> int:
    within_horizon = _horizon(config) * config.tile_s1 // config.cube_s0
    return min(config.blocks - 1, within_horizon) if config.causal_mask else 0


def _shortened(config: Attention, chip: Chip, block: int) -> Program:
    return build(config.replace({"s1": min(config.s1, _horizon(config) * config.tile_s1)}), chip, only=[block])


def _block_hangs(config: Attention, chip: Chip, block: int) -> bool:
    return not can_finish(_shortened(config, chip, block), block)


def _cause(config: Attention, chip: Chip) -> str:
    if chip.direct_paths and config.shares_accumulator:
        return (
            f"CUBE_S1 ≠ HEAD_SIZE and QK_PRELOAD × sub-tiles = {config.qk_preload} × {config.sub_tiles} is odd, so "
            "compute_qk and compute_pv draw the same accumulator, and QK waits for an event that PV holds."
        )
    return (
        f"QK_PRELOAD = {config.qk_preload} runs compute_qk and compute_p further ahead of compute_pv than the credits "
        f"allow: a ring has CV_FIFO_SIZE = {config.cv_fifo_size} slots, and they are freed only "
        f"CV_FIFO_CONS_SYNC_PERIOD = {config.cons_sync_period} at a time."
    )


def highest_count(config: Attention, chip: Chip) -> tuple[int, int]:
    """The highest count that any flag can reach in a run that finishes, and such a flag."""
    handover, tiles, period = HandOver.of(config, chip), config.most_tiles, config.cons_sync_period
    # On A5 the credit for P does not wait for its own tile's last sub-tile. With only one, it is a tile early.
    early = handover.a5 and not handover.direct_p and config.sub_tiles == 1
    ready = min(tiles, config.credited_tiles + early, config.qk_preload + 1)
    credits = min(tiles, config.credited_tiles + early) // period
    return max((ready, flag.P_READY if early else flag.PV_READY), (credits, flag.P_CREDIT))


def counter_overflow(config: Attention, chip: Chip) -> Iterator[Finding]:
    count, number = highest_count(config, chip)
    if count > FLAG_LIMIT:
        names = ("cv_fifo_size", "cons_sync_period") if number == flag.P_CREDIT else ("qk_preload",)
        message = (
            f"With {config.spell({name: getattr(config, name) for name in names})}, flag {number} "
            f"({HandOver.of(config, chip).flags[number].meaning}, compute_pv) can count up to {count}, but a flag's "
            f"counter has 4 bits: {FLAG_LIMIT} at most."
        )
        yield Finding("flag-counter", OK, message)
