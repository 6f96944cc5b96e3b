"""Check and simulate a configuration of any kernel. What loads numba is imported late."""

import math
from collections.abc import Iterable

import numpy as np

from sim.checker.findings import DEADLOCK, OK, Finding, verdict_of
from sim.chips import Chip, load_chip
from sim.errors import InputError
from sim.files import PathLike
from sim.kernels.registry import kernel_of
from sim.lang.config import Config
from sim.progress import Progress, unreported
from sim.results import Check, Result
from sim.verdict import checked, judge

ChipLike = Chip | PathLike


def chip_for(config: Config, chip: ChipLike | None) -> Chip:
    """The chip that was given, or else the kernel's own."""
    kernel_of(config)  # refuses what is no configuration
    return load_chip(config.default_chip if chip is None else chip)


def check(
    config: Config, chip: ChipLike | None = None, *, all_blocks: bool = False, progress: Progress | None = None
) -> Check:
    """The verdict, its reasons and the fix. `chip` is a preset's name, a chip file or a Chip; by default the kernel's.

    The checker proves each distinct kind of block, or with `all_blocks` every block.
    """
    chip = chip_for(config, chip)
    findings, proof = checked(config, chip, all_blocks, progress or unreported)
    return Check(config, chip, findings, proof=proof)


def simulate(
    config: Config,
    chip: ChipLike | None = None,
    *,
    block: int | None = None,
    item: int | None = None,
    all_blocks: bool = False,
    exact: bool = False,
) -> Result:
    """The check and the timing.

    The trace details `block`: by default one that shows an error, else the last. If a deadlock keeps `block` from
    starting, it details a block that hangs. Of a persistent kernel's block, `item` picks one item.

    A large launch is timed from a sample of its steady state, unless `exact`.
    """
    from sim.timing import Timing

    kernel, chip = kernel_of(config), chip_for(config, chip)
    if rejections := kernel.rejections(config, chip):
        return Result(config, chip, rejections, None)
    timing = Timing(config, chip, exact)
    block, last = (block or 0) if item is not None else block, timing.last_block
    timing.check_place(last if block is None else block, item)
    with timing.started(last if block is None else block, item) as finish:
        findings, proof = judge(config, chip, timing.plan or timing.program, all_blocks)
        faulty = next((f.block for f in findings if f.verdict != OK and f.block is not None), last)
        trace = finish() if block is not None or faulty == last else None
    trace = trace or timing.trace(faulty)
    if trace.shortcut and verdict_of(findings) == DEADLOCK:  # in a block that the sample lacks
        return simulate(config, chip, block=block, item=item, all_blocks=all_blocks, exact=True)
    if not trace.finished:
        hanging = np.flatnonzero(np.isfinite(trace.blocks.start) & np.isnan(trace.blocks.end)).tolist()
        frozen = faulty if faulty in hanging and verdict_of(findings) == DEADLOCK else hanging[0]
        if frozen not in proof.blocks and verdict_of(findings) != DEADLOCK:
            findings, proof = judge(config, chip, trace.program, all_blocks, [frozen])
        if verdict_of(findings) != DEADLOCK:
            findings.insert(0, Finding("deadlock", DEADLOCK, f"Block {frozen} never finishes.", frozen))
        if trace.block != frozen and (block is None or math.isnan(trace.blocks.start[block])):
            trace = timing.trace(frozen)
    return Result(config, chip, findings, trace, proof=proof, exact=exact)


def check_sizes(points: Iterable[tuple[Config, Chip]]) -> None:
    """Refuse a point that is too large to simulate before any work is done."""
    for config, chip in points:
        try:
            kernel_of(config).rejections(config, chip)
        except InputError as error:
            raise InputError(f"{config.describe()}: {error}") from None
