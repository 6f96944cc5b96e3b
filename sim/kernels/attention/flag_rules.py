"""Better words for what the checker finds in LaunchTFA's flags, and a quick way to ask it."""

from sim.checker.findings import Finding
from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.kernels.attention.program import build


def is_ordered(config: Attention, chip: Chip) -> bool:
    """Whether the checker passes the longest block, cut off where its flags begin to repeat themselves."""
    from sim.checker.proof import prove_block

    horizon = config.credited_tiles + 2 * config.cons_sync_period + config.qk_preload + 12
    block = min(config.blocks - 1, horizon * config.tile_s1 // config.cube_s0) if config.causal_mask else 0
    short = config if config.causal_mask else config.replace({"s1": min(config.s1, horizon * config.tile_s1)})
    return not any(finding.rules_out for finding in prove_block(build(short, chip, only=[block]), block))


def cause(finding: Finding, config: Attention, chip: Chip) -> str:
    if finding.rule in ("flag-counter", "flag-overflow"):
        names = ("qk_preload", "cv_fifo_size", "cons_sync_period")
        return (
            f"With {config.spell({name: getattr(config, name) for name in names})}, a ring has "
            f"{config.credited_tiles // config.cons_sync_period} credits, and {config.qk_preload + 1} tiles ready."
        )
    if finding.rule != "deadlock":
        return ""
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
