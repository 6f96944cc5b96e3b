"""What ordering cannot know of LaunchTFA, and better words for some of what it can."""

import dataclasses
from collections.abc import Iterator

from sim.checker.findings import HAZARD_RULE, OK, REJECTED, SCRATCH_RULE, WRONG, Finding, Overwrite
from sim.kernels.attention.attention import KIB, L0C_HALF, Attention, LaunchTFA, segment_depth
from sim.offers.rules import overflows
from sim.program.memory_map import itemise, placed_bytes
from sim.program.overlaps import pipe_to_drain
from sim.program.scratch import spread_bytes
from sim.support.errors import PastLimit

MAX_SUB_TILES, MAX_SUB_TILES_A_ROW = 2**24, 2**14
_L1_LIMIT = 512 * KIB


def check_size(config: Attention) -> None:
    row = config.most_tiles * max(config.sub_tiles, 1)
    total = config.blocks * row // (2 if config.causal_mask else 1)
    for count, limit, where in ((row, MAX_SUB_TILES_A_ROW, "a block"), (total, MAX_SUB_TILES, "all")):
        if count > limit:
            raise PastLimit(f"{count:,} sub-tiles in {where} are past the limit of {limit:,}; use larger tiles")


def most_sub_tiles(config: Attention) -> int:
    """Those that the longest block computes: with the mask, up to the one that holds its first row."""
    if config.causal_mask:
        return (config.s0 - config.cube_s0) // config.cube_s1 + 1
    return config.most_tiles * config.sub_tiles


def shares_accumulator(config: Attention) -> bool:
    """Whether QK draws the half of L0C in which PV is still summing a tile's sub-tiles."""
    preloaded = config.qk_preload * config.sub_tiles
    out_of_step = config.cube_s1 != config.head_size and config.sub_tiles > 1 and preloaded % 2 == 1
    return out_of_step and most_sub_tiles(config) > preloaded + 1


def multiplies_whole(kernel: LaunchTFA, m: int, n: int) -> bool:
    """Whether both matmuls would be right with this CUBE_S0 and CUBE_S1."""
    h = kernel.cfg.head_size
    depths = segment_depth(m, h, n), segment_depth(m, n, h)
    return h % depths[0] == n % depths[1] == 0 if kernel.new_a5 else depths == (h, n)


def has_short_work(kernel: LaunchTFA) -> bool:
    """Whether some result is so small that a pipe hazard is possible. The source has no barrier for those."""
    config, accumulator = kernel.cfg, kernel.accumulators[0]
    results = [kernel.running_output, kernel.mask]  # as large as GU's operands, and as P's
    results += [accumulator.reshape(config.cube_s0, config.cube_s1)] * (kernel.qk_depth < config.head_size)
    results += [accumulator.reshape(config.cube_s0, config.head_size)] * (kernel.pv_depth < config.tile_s1)
    return any(pipe_to_drain(result.operand, kernel.chip) for result in results)


def period_matters(kernel: LaunchTFA) -> bool:
    return not (kernel.new_a2 or (kernel.new_a5 and kernel.direct_p))


def most_slots(kernel: LaunchTFA) -> int:
    """That a ring can count, and that leave the buffers after the exp_max ring in the free part of UB."""
    ceilings = [kernel.capacities["UB"], *([kernel.staging.region.address] if kernel.direct_p else [])]
    ceilings += kernel.library_scratch[:1]
    spare = min(kernel.ub_limit - _checked_ub_bytes(kernel), min(ceilings) - _used_ub_bytes(kernel))
    return min(kernel.cfg.cv_fifo_size + spare // kernel.factors.region.slot_bytes, 2**16 if kernel.a5 else 255)


def _checked_ub_bytes(kernel: LaunchTFA) -> int:
    """The source's sum leaves one vector out."""
    return kernel.halves.region.end - kernel.factors.region.slot_bytes


def _used_ub_bytes(kernel: LaunchTFA) -> int:
    """As placed, less the second fp16 buffer if the longest row is one slice and so never reaches it."""
    one_slice = kernel.cfg.most_tiles * kernel.cfg.sub_tiles == 1
    return kernel.halves.region.end - kernel.halves.region.slot_bytes * one_slice


def memory_limits(kernel: LaunchTFA) -> Iterator[Finding]:
    """The source's own sums, which the compiler holds against its own figures."""
    config, regions = kernel.cfg, kernel.declared.regions.values()

    def sizes(*more: str) -> str:
        return config.spell({name: getattr(config, name) for name in ("cube_s0", "cube_s1", "head_size", *more)})

    if (needed := kernel.v_tiles.region.end) > _L1_LIMIT:
        message = f"With {sizes()}, L1 needs {needed:,} bytes and has {_L1_LIMIT:,}: {itemise(regions, 'L1')}."
        yield Finding("l1-overflow", REJECTED, message)
    if (needed := _checked_ub_bytes(kernel)) > kernel.ub_limit:
        counted = (region for region in regions if region.layout != "NZ")  # all but the staging buffer
        message = (
            f"With {sizes('cv_fifo_size')}, UB needs {needed:,} bytes by the kernel's check and has "
            f"{kernel.ub_limit:,}: {itemise(counted, 'UB')}, less {kernel.halves.region.end - needed:,} that the "
            "check leaves out."
        )
        yield Finding("ub-overflow", REJECTED, message)


def cause(finding: Finding, kernel: LaunchTFA) -> str:
    config, ring = kernel.cfg, kernel.p_ring
    if finding.rule in ("flag-counter", "flag-overflow"):
        return (
            f"With QK_PRELOAD = {config.qk_preload}, {config.qk_preload + 1} tiles can be ready; with CV_FIFO_SIZE = "
            f"{ring.depth} and a period of {ring.period}, a ring has {-(-ring.depth // ring.period)} credits."
        )
    if finding.rule == HAZARD_RULE:
        return "The source has no barrier here, and relies on tiles so large that the overlap cannot happen."
    if finding.rule != "deadlock":
        return ""
    if kernel.a5 and shares_accumulator(config):
        return (
            f"CUBE_S1 ≠ HEAD_SIZE and QK_PRELOAD × sub-tiles = {config.qk_preload} × {config.sub_tiles} is odd, so "
            "compute_qk and compute_pv draw the same accumulator, and QK waits for an event that PV holds."
        )
    return (
        f"QK_PRELOAD = {config.qk_preload} runs compute_qk and compute_p further ahead of compute_pv than the credits "
        f"allow: a ring has CV_FIFO_SIZE = {config.cv_fifo_size} slots, freed only {ring.period} at a time."
    )


def hazards(kernel: LaunchTFA) -> Iterator[Finding]:
    for rules in (_coverage, _matmuls, _rings, _direct_paths, _capacity):
        yield from rules(kernel)


def _coverage(kernel: LaunchTFA) -> Iterator[Finding]:
    """Does every row meet exactly its keys?"""
    config = kernel.cfg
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
    if (keys := most_sub_tiles(config) * n) > s1:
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
    if s1 > max(keys, config.s0):
        message = (
            f"The mask is aligned top-left, so keys {keys} to {s1 - 1} are never read, and the time is that of "
            f"S1 = {keys}. Chunked prefill needs a mask aligned bottom-right, as the layer kernel's mask_align gives."
        )
        yield Finding("keys-never-read", OK, message, unavoidable=True)
    if config.sub_tiles > 1:
        message = (
            "With the mask and TILE_S1 > CUBE_S1, compute_p reads panels of qk_ring that compute_qk skipped. "
            "That is harmless unless they hold NaN or infinity, so clear the workspace first."
        )
        yield Finding("stale-panels", OK, message, space="qk_ring", explains="unwritten-read")


def _matmuls(kernel: LaunchTFA) -> Iterator[Finding]:
    config = kernel.cfg
    m, n, h, f = config.cube_s0, config.cube_s1, config.head_size, config.sub_tiles
    if kernel.new_a5:
        for name, size, depth in (("compute_qk", h, kernel.qk_depth), ("compute_pv", n, kernel.pv_depth)):
            if size % depth:
                message = f"{name} multiplies in segments of {depth}, and drops the last {size % depth} of {size}."
                yield Finding("split-matmul", WRONG, message)
    elif kernel.qk_depth < h:
        message = (
            f"HEAD_SIZE = {h} does not fit half of L0 with CUBE_S0 = {m} and CUBE_S1 = {n}, so compute_qk multiplies "
            f"in segments of {kernel.qk_depth}. It moves its L1 addresses on for each and never back, and drops a "
            "remainder."
        )
        if most_sub_tiles(config) == 1 and h == 2 * kernel.qk_depth:
            excuse = "That is harmless here only because no block has more than one QK, of two segments."
            yield Finding("split-matmul", OK, f"{message} {excuse}")
        else:
            yield Finding("split-matmul", WRONG, message)
    if kernel.pv_depth < n and not kernel.new_a5:
        message = (
            f"CUBE_S1 = {n} does not fit half of L0 with CUBE_S0 = {m} and HEAD_SIZE = {h}, so compute_pv multiplies "
            f"in segments of {kernel.pv_depth}, and uses the first one every time."
        )
        yield Finding("split-matmul", WRONG, message)
    if (size := kernel.accumulators.region.slot_bytes) > L0C_HALF:
        message = (
            f"The accumulator of {'compute_qk' if n >= h else 'compute_pv'} is {m} × {max(n, h)} fp32 = {size:,} "
            f"bytes, and half of L0C is {L0C_HALF:,}."
        )
        yield Finding("accumulator-too-large", WRONG, message)
    preload = config.qk_preload
    if shares_accumulator(config) and not kernel.a5:  # A5 guards each half with an event, and hangs
        clash = Overwrite(kernel.accumulators.region.name, 0, "QK", preload, "PV", 0)
        message = (
            f"CUBE_S1 ≠ HEAD_SIZE and QK_PRELOAD × sub-tiles = {preload} × {f} is odd, so compute_qk and compute_pv "
            f"draw the same half of L0C, and PV loses its partial sum: {clash}."
        )
        yield Finding("accumulator-overwritten", WRONG, message, overwrite=clash)


def _rings(kernel: LaunchTFA) -> Iterator[Finding]:
    config = kernel.cfg
    slots, period, tiles = config.cv_fifo_size, kernel.p_ring.period, config.most_tiles
    if slots > 256 and not kernel.a5:
        message = (
            f"A ring keeps CV_FIFO_SIZE in 8 bits, so {slots} wraps to {slots % 256}, and what follows is unknown."
        )
        yield Finding("fifo-size", WRONG, message)
    if kernel.new_a5 and not kernel.direct_p and config.cons_sync_period % 256 == 0:
        message = (
            f"A ring keeps CV_FIFO_CONS_SYNC_PERIOD in 8 bits, so {config.cons_sync_period} wraps to 0, and its "
            "flags stay raised for the next block."
        )
        yield Finding("period-size", WRONG, message)
    if config.qk_preload < slots:
        return
    cause = f"QK_PRELOAD = {config.qk_preload} is not below CV_FIFO_SIZE = {slots}"
    found = []
    if tiles > slots + 1:
        clash = Overwrite(kernel.factors.region.name, 1 % slots, "P", slots + 1, "GU", 1)
        message = f"{cause}, and no flag protects the rescale factors in UB (compute_p, compute_gu): {clash}."
        found.append(Finding("exp-max-overwritten", WRONG, message, overwrite=clash))
    if tiles > slots and not kernel.direct_p:
        if kernel.new_a5:
            ring, why = ("p_ring", "P", "PV"), "every ring starts with a credit too many"
        elif slots % period:
            ring = ("p_ring", "P", "PV") if kernel.direct else ("qk_ring", "QK", "P")
            named = "the period in force," if kernel.new_a2 else "CV_FIFO_CONS_SYNC_PERIOD ="
            why = f"{named} {period} does not divide it, so tile {slots} waits for no credit"
        else:
            ring, why = ("p_ring", "P", "PV"), "on A5 the credit for P leaves before P is loaded"
        if kernel.new_a5 or slots % period or (kernel.a5 and period == 1):
            clash = Overwrite(ring[0], 0, ring[1], slots, ring[2], 0)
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


def _direct_paths(kernel: LaunchTFA) -> Iterator[Finding]:
    config = kernel.cfg
    m, n = config.cube_s0, config.cube_s1
    if kernel.direct and config.sub_tiles > 1:
        message = (
            f"FIFO_MODE {config.fifo_mode} needs TILE_S1 = CUBE_S1, not {config.tile_s1} and {n}: compute_qk moves "
            f"{config.vector_rows} rows into a score buffer of {config.slice_rows}, and every slice of compute_p "
            "reads the same rows."
        )
        yield Finding("direct-path-sub-tiles", WRONG, message)
    if kernel.new_a5 and kernel.direct and config.qk_preload > 1 and config.most_tiles > 3:
        clash = Overwrite(kernel.products.region.name, 1, "PV", 3, "GU", 1)
        message = (
            f"At this revision no flag guards PV's two buffers in UB, so with QK_PRELOAD = {config.qk_preload}, if the "
            f"vector unit lags, {clash}. That is unconfirmed on a board. QK_PRELOAD = 1 is safe."
        )
        yield Finding("pv-race", OK, message, overwrite=clash, space="UB", explains="pv-race")
    if not kernel.direct_p:
        return
    if config.slice_rows % 16 and n > 16 if kernel.new_a5 else config.slice_rows % 16 or (n > 128 and n % 128):
        message = (
            f"In FIFO_MODE 1, compute_p copies {config.slice_rows} × {n} of P to the top of UB (CUBE_S0 = {m}). "
            "The copy rounds up to 16 rows and, in revision 2026-03 and past 128, to 128 columns, so it overruns."
        )
        yield Finding("staging-overrun", WRONG, message, space="UB", explains="overrun")
    if (used := _used_ub_bytes(kernel)) > kernel.staging.region.address:
        message = (
            f"In FIFO_MODE 1, compute_p stages P from byte {kernel.staging.region.address:,} of UB, which overlaps "
            f"the fp16 P buffer that it copies from (up to {used:,}). The compile-time check misses that."
        )
        yield Finding("staging-overlap", WRONG, message)
    if config.qk_preload == 2 and config.most_tiles > 2:
        clash = Overwrite(kernel.p_tiles.region.name, 0, "P", 2, "PV", 0)
        message = (
            "FIFO_MODE 1 with QK_PRELOAD = 2 has a race on P in L1: no flag orders compute_p's insert after "
            f"compute_pv's extract, so if V loads late, {clash}. It is upstream's own default and unconfirmed on a "
            "board. QK_PRELOAD = 1 is safe."
        )
        yield Finding("l1-race", OK, message, overwrite=clash, space="L1", explains="l1-race")


def _capacity(kernel: LaunchTFA) -> Iterator[Finding]:
    capacities, chip, regions = dict(kernel.capacities), kernel.chip, list(kernel.declared.regions.values())
    if kernel.accumulators.region.slot_bytes > L0C_HALF:
        del capacities["L0C"]  # said already
    highest = placed_bytes(regions, "UB")
    if _used_ub_bytes(kernel) <= capacities["UB"] and not kernel.direct_p:
        del capacities["UB"]
    overruns = list(overflows(regions, capacities, WRONG))
    yield from (
        dataclasses.replace(f, message=f"{f.message} The compile-time check misses it, so it builds.") for f in overruns
    )
    if any(finding.rule == "ub-overrun" for finding in overruns):
        return
    if kernel.a5 and highest > chip.ub_bytes:
        what = "FIFO_MODE 1's staging buffer for P ends" if kernel.direct_p else "The buffers end"
        message = (
            f"{what} at byte {highest:,} of UB. The kernel takes UB to have {kernel.ub_limit:,} bytes, "
            f"but {chip.name} offers {chip.ub_bytes:,}."
        )
        yield Finding("ub-past-chip", OK, message)
    elif (scratch := kernel.library_scratch) and highest > scratch.start:
        message = (
            f"The buffers in UB end at byte {highest:,}, past {scratch.start:,}, where the instruction "
            "library keeps its scratch for rowsub, rowmul and rowdiv (compute_p, compute_gu)."
        )
        # From three slices on, each buffer of P is still being stored while the library writes there. Short of that,
        # it stays a warning unless the checker finds data in the way.
        halves, end = kernel.halves.region, scratch.start + spread_bytes(kernel.cfg.slice_rows)
        is_hit = scratch.start < halves.end and halves.address < end
        verdict = WRONG if is_hit and kernel.cfg.most_tiles * kernel.cfg.sub_tiles > 2 else OK
        yield Finding("ub-library-scratch", verdict, message, space="UB", explains=SCRATCH_RULE)
