"""What the C++ compiler refuses."""

from collections.abc import Iterator

from sim.checker.findings import REJECTED, Finding
from sim.kernels.attention.layout import L1_LIMIT, Layout
from sim.kernels.placement import unsplit_chip
from sim.program.memory_map import itemise


def rejections(layout: Layout) -> Iterator[Finding]:
    yield from unsplit_chip(layout.chip)
    for rules in (_variant, _tiling, _memory):
        yield from (Finding(rule, REJECTED, message) for rule, message in rules(layout))


def _variant(layout: Layout) -> Iterator[tuple[str, str]]:
    config, chip = layout.config, layout.chip
    if config.fifo_mode > 2:
        yield "fifo-mode", f"FIFO_MODE must be 0, 1 or 2, not {config.fifo_mode}."
    elif config.fifo_mode and not chip.direct_paths:
        yield (
            "fifo-mode",
            f"FIFO_MODE {config.fifo_mode} needs arch 3510's direct paths; {chip.name} has none.",
        )
    if layout.handover.direct_p and config.qk_preload > 2:
        yield (
            "preload-past-l1",
            f"FIFO_MODE 1 has two P buffers in L1, so QK_PRELOAD must be 1 or 2, not {config.qk_preload}.",
        )
    if config.fused_update and not chip.has_fma:
        yield "no-fma", f"{chip.name} (arch {chip.arch}) has no Fma for compute_gu to use."


def _tiling(layout: Layout) -> Iterator[tuple[str, str]]:
    config = layout.config
    m, n, t, f = config.cube_s0, config.cube_s1, config.tile_s1, config.sub_tiles
    if config.s0 % m:
        yield "whole-blocks", f"CUBE_S0 = {m} must divide S0 = {config.s0}: LaunchTFA has no partial block."
    for label, size in (("CUBE_S0", m), ("CUBE_S1", n), ("HEAD_SIZE", config.head_size)):
        if size % 16:
            yield (
                "fractal",
                f"{label} = {size} must be a multiple of 16, the cube's fractal (compute_qk, compute_pv).",
            )
    if t % n:
        yield (
            "whole-sub-tiles",
            f"CUBE_S1 = {n} must divide TILE_S1 = {t}: compute_qk fills a tile in whole sub-tiles.",
        )
        return
    if m % (16 * f):
        yield (
            "slice-rows",
            f"compute_p takes slices of CUBE_S0 / (2 × TILE_S1 / CUBE_S1) = {m} / {2 * f} = {m / (2 * f):.4g} rows, "
            "which must be a whole multiple of 8.",
        )
    if config.qk_preload == 1 and f > 1:
        yield (
            "preload-too-small",
            f"QK_PRELOAD must be at least 2 when a tile has several sub-tiles (TILE_S1 / CUBE_S1 = {f}).",
        )


def _memory(layout: Layout) -> Iterator[tuple[str, str]]:
    if (needed := layout.v_tile.end) > L1_LIMIT:
        yield (
            "l1-overflow",
            f"With {_sizes(layout)}, L1 needs {needed:,} bytes and has {L1_LIMIT:,}: {itemise(layout.regions, 'L1')}.",
        )
    if (needed := layout.checked_ub_bytes) > layout.ub_limit:
        counted = (region for region in layout.regions if region is not layout.staging)
        yield (
            "ub-overflow",
            f"With {_sizes(layout, 'cv_fifo_size')}, UB needs {needed:,} bytes by the kernel's check and has "
            f"{layout.ub_limit:,}: {itemise(counted, 'UB')}, less {layout.ub_bytes - needed:,} that the check leaves "
            "out.",
        )


def _sizes(layout: Layout, *more: str) -> str:
    return layout.config.spell(
        {name: getattr(layout.config, name) for name in ("cube_s0", "cube_s1", "head_size", *more)}
    )
