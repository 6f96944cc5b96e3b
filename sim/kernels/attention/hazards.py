"""Why a configuration that compiles would compute wrongly, and what to warn of."""

import dataclasses
from collections.abc import Iterator

from sim.checker.findings import OK, WRONG, Finding, Overwrite
from sim.kernels.attention.layout import L0C_HALF, UB_LIMIT_A2, UB_TOP, Layout
from sim.kernels.placement import overflows
from sim.program.memory_map import placed_bytes


def hazards(layout: Layout) -> Iterator[Finding]:
    for rules in (_coverage, _matmuls, _rings, _direct_paths, _capacity):
        yield from rules(layout)


def _coverage(layout: Layout) -> Iterator[Finding]:
    """Does every row meet exactly its keys?"""
    config = layout.config
    m, n, t, s1 = config.cube_s0, config.cube_s1, config.tile_s1, config.s1
    if not config.causal_mask:
        if config.most_tiles < 2:
            effect = (
                "compute_gu divides by the row sum only from the second tile on" if s1 >= t else "O is never written"
            )
            message = f"S1 = {s1} makes fewer than two tiles of TILE_S1 = {t}, and {effect}."
            yield Finding("never-normalised", WRONG, message)
        if s1 % t:
            message = f"TILE_S1 = {t} does not divide S1 = {s1}, so compute_qk drops the last {s1 % t} of the keys."
            yield Finding("tail-dropped", WRONG, message)
        return
    if (keys := config.most_sub_tiles * n) > s1:
        message = (
            f"With the mask, compute_qk and compute_pv of the last block read keys up to row {keys} "
            f"(whole sub-tiles of CUBE_S1 = {n}), but K and V end at S1 = {s1}."
        )
        yield Finding("keys-out-of-bounds", WRONG, message, config.blocks - 1, space="k", explains="overrun")
    if n % m and config.s0 > n and not s1 == n == t:
        block = n // m
        message = (
            f"CUBE_S0 = {m} does not divide CUBE_S1 = {n}, so block {block} (rows {block * m} to "
            f"{block * m + m - 1}) crosses key {n}. compute_qk and compute_pv skip the sub-tiles that start past a "
            "block's first row, though its later rows need them."
        )
        yield Finding("diagonal-skipped", WRONG, message, block)
    if config.sub_tiles > 1:
        message = (
            "With the mask and TILE_S1 > CUBE_S1, compute_p reads panels of qk_ring that compute_qk skipped. "
            "That is harmless unless they hold NaN or infinity, so clear the workspace first."
        )
        yield Finding("stale-panels", OK, message, space="qk_ring", explains="unwritten-read")


def _matmuls(layout: Layout) -> Iterator[Finding]:
    config = layout.config
    m, n, h, f = config.cube_s0, config.cube_s1, config.head_size, config.sub_tiles
    if layout.qk_depth < h:
        message = (
            f"HEAD_SIZE = {h} does not fit half of L0 with CUBE_S0 = {m} and CUBE_S1 = {n}, so compute_qk multiplies "
            f"in segments of {layout.qk_depth}. It moves its L1 addresses on for each and never back, and drops a "
            "remainder."
        )
        if config.most_sub_tiles == 1 and h == 2 * layout.qk_depth:
            excuse = "That is harmless here only because no block has more than one QK, of two segments."
            yield Finding("split-matmul", OK, f"{message} {excuse}")
        else:
            yield Finding("split-matmul", WRONG, message)
    if layout.pv_depth < n:
        message = (
            f"CUBE_S1 = {n} does not fit half of L0 with CUBE_S0 = {m} and HEAD_SIZE = {h}, so compute_pv multiplies "
            f"in segments of {layout.pv_depth}, and uses the first one every time."
        )
        yield Finding("split-matmul", WRONG, message)
    if (size := layout.accumulator.slot_bytes) > L0C_HALF:
        message = (
            f"The accumulator of {'compute_qk' if n >= h else 'compute_pv'} is {m} × {max(n, h)} fp32 = {size:,} "
            f"bytes, and half of L0C is {L0C_HALF:,}."
        )
        yield Finding("accumulator-too-large", WRONG, message)
    preload = config.qk_preload
    if config.shares_accumulator and not layout.handover.a5:  # A5 guards each half with an event, and hangs
        clash = Overwrite(layout.accumulator.name, 0, "QK", preload, "PV", 0)
        message = (
            f"CUBE_S1 ≠ HEAD_SIZE and QK_PRELOAD × sub-tiles = {preload} × {f} is odd, so compute_qk and compute_pv "
            f"draw the same half of L0C, and PV loses its partial sum: {clash}."
        )
        yield Finding("accumulator-overwritten", WRONG, message, overwrite=clash)


def _rings(layout: Layout) -> Iterator[Finding]:
    config, handover = layout.config, layout.handover
    slots, period, tiles = config.cv_fifo_size, config.cons_sync_period, config.most_tiles
    if config.qk_preload < slots:
        return
    cause = f"QK_PRELOAD = {config.qk_preload} is not below CV_FIFO_SIZE = {slots}"
    found = []
    if tiles > slots + 1:
        clash = Overwrite(layout.rescale.name, 1 % slots, "P", slots + 1, "GU", 1)
        message = f"{cause}, and no flag protects the rescale factors in UB (compute_p, compute_gu): {clash}."
        found.append(Finding("exp-max-overwritten", WRONG, message, overwrite=clash))
    if tiles > slots and not handover.direct_p:
        if slots % period:
            ring = (layout.p_ring, "P", "PV") if handover.direct_results else (layout.qk_ring, "QK", "P")
            why = f"CV_FIFO_CONS_SYNC_PERIOD = {period} does not divide it, so tile {slots} waits for no credit"
        else:
            ring, why = (layout.p_ring, "P", "PV"), "on A5 the credit for P leaves before P is loaded"
        if slots % period or (handover.a5 and period == 1):
            clash = Overwrite(ring[0].name, 0, ring[1], slots, ring[2], 0)
            functions = f"compute_{clash.writer.lower()}, compute_{clash.reader.lower()}"
            message = f"{cause}, and {why} ({functions}). In a race that the flags allow, {clash}."
            found.append(
                Finding("ring-slot-overwritten", WRONG, message, overwrite=clash, space=clash.buffer, explains="race")
            )
    message = (
        f"{cause}. These rows are too short to show it, but from {slots + 2} tiles on compute_p "
        "overwrites rescale factors that compute_gu still needs."
    )
    yield from found or [Finding("preload-past-fifo", OK, message)]


def _direct_paths(layout: Layout) -> Iterator[Finding]:
    config = layout.config
    m, n = config.cube_s0, config.cube_s1
    if layout.handover.direct_results and config.sub_tiles > 1:
        message = (
            f"FIFO_MODE {config.fifo_mode} needs TILE_S1 = CUBE_S1, not {config.tile_s1} and {n}: compute_qk moves "
            f"{config.vector_rows} rows into a score buffer of {config.slice_rows}, and every slice of compute_p "
            "reads the same rows."
        )
        yield Finding("direct-path-sub-tiles", WRONG, message)
    if not layout.handover.direct_p:
        return
    if config.slice_rows % 16 or (n > 128 and n % 128):
        message = (
            f"In FIFO_MODE 1, compute_p copies {config.slice_rows} × {n} of P to the top of UB (CUBE_S0 = {m}). "
            "The copy rounds up to 16 rows and, past 128, to 128 columns, so it runs off the end."
        )
        yield Finding("staging-overrun", WRONG, message, space="UB", explains="overrun")
    if (used := layout.used_ub_bytes) > layout.staging.address:
        message = (
            f"In FIFO_MODE 1, compute_p stages P from byte {layout.staging.address:,} of UB, which overlaps the fp16 "
            f"P buffer that it copies from (up to {used:,}). The compile-time check does not count the staging."
        )
        yield Finding("staging-overlap", WRONG, message)
    if config.qk_preload == 2 and config.most_tiles > 2:
        clash = Overwrite(layout.p_tile.name, 0, "P", 2, "PV", 0)
        message = (
            "FIFO_MODE 1 with QK_PRELOAD = 2 has a race on P in L1: no flag orders compute_p's insert after "
            f"compute_pv's extract, so if V loads late, {clash}. It is upstream's own default and unconfirmed on a "
            "board. QK_PRELOAD = 1 is safe."
        )
        yield Finding("l1-race", OK, message, overwrite=clash, space="L1", explains="l1-race")


def _capacity(layout: Layout) -> Iterator[Finding]:
    capacities, chip = layout.capacities, layout.chip
    if layout.accumulator.slot_bytes > L0C_HALF:
        del capacities["L0C"]  # said already
    highest = placed_bytes(layout.regions, "UB")
    if layout.used_ub_bytes <= capacities["UB"] and not layout.handover.direct_p:
        del capacities["UB"]
    overruns = list(overflows(layout.regions, capacities, WRONG))
    yield from (
        dataclasses.replace(f, message=f"{f.message} The compile-time check misses it, so it builds.") for f in overruns
    )
    if any(finding.rule == "ub-overrun" for finding in overruns):
        return
    if layout.handover.a5 and highest > chip.ub_bytes:
        what = "FIFO_MODE 1's staging buffer for P ends" if layout.handover.direct_p else "The buffers end"
        message = (
            f"{what} at byte {highest:,} of UB. The kernel takes UB to have {layout.ub_limit:,} bytes, "
            f"but {chip.name} offers {chip.ub_bytes:,}."
        )
        yield Finding("ub-past-chip", OK, message)
    elif not layout.handover.a5 and highest > UB_LIMIT_A2 - UB_TOP:
        message = (
            f"The buffers in UB end at byte {highest:,}, past {UB_LIMIT_A2 - UB_TOP:,}, where the instruction "
            "library keeps its scratch for rowsub, rowmul and rowdiv (compute_p, compute_gu)."
        )
        yield Finding("ub-library-scratch", OK, message)
