"""Check and simulate a configuration of any kernel. What loads numba is imported late."""

import importlib
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from sim import frontends
from sim.answers.margins import with_margins
from sim.answers.results import Check, Result
from sim.answers.verdict import Proof, checked, judge
from sim.checker.findings import DEADLOCK, OK, WRONG, Finding, verdict_of
from sim.chips import Chip, load_chip
from sim.frontends.recorded import Recorded
from sim.lang.config import Config
from sim.lang.declaring import body_of, declaration
from sim.offers.rules import Rules
from sim.program.program import Program
from sim.support.errors import InputError
from sim.support.files import PathLike
from sim.support.progress import Progress, unreported

if TYPE_CHECKING:
    from sim.answers.timing import Timing

ChipLike = Chip | PathLike
Subject = Config | Program


def setup_of(subject: Subject, chip: ChipLike | None) -> tuple[Config, Chip]:
    """With the chip that was given, or else the program's or the kernel's own."""
    config = Recorded(program=subject) if isinstance(subject, Program) else subject
    body_of(config)  # refuses what is no configuration
    own = config.program.chip if isinstance(config, Recorded) else config.default_chip
    return config, load_chip(own if chip is None else chip)


def started(subject: Subject, chip: ChipLike | None) -> tuple[Config, Chip]:
    """`setup_of`, for one that is about to be judged. Compilers work while numba loads."""
    config, chip = setup_of(subject, chip)
    if config.is_compiled:
        declaration(config, chip)._begin_build()
        importlib.import_module("sim.checker.proof")
    return config, chip


def record(config: Config, chip: ChipLike | None = None) -> Program:
    """Every block's instructions, also where one breaks a limit. Raises InputError if the kernel's rules reject it."""
    config, chip = setup_of(config, chip)
    for rejection in Rules.of(config, chip).rejections():
        raise InputError(f"it does not compile, so it has no program. {rejection.message}")
    return frontends.record(config, chip)


def check(
    config: Subject, chip: ChipLike | None = None, *, all_blocks: bool = False, progress: Progress | None = None
) -> Check:
    """The verdict, its reasons and the fix. `chip` is a preset's name, a chip file or a Chip; by default the kernel's.

    The checker proves each distinct kind of block, or with `all_blocks` every block.
    """
    config, chip = started(config, chip)
    findings, proof = checked(config, chip, all_blocks, progress or unreported)
    return Check(config, chip, timed(findings, proof, chip), proof=proof)


def simulate(
    config: Subject,
    chip: ChipLike | None = None,
    *,
    progress: Progress | None = None,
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
    config, chip = started(config, chip)
    from sim.answers.timing import Timing

    if rejections := Rules.of(config, chip).rejections():
        return Result(config, chip, rejections, None)
    return result_of(config, chip, Timing(config, chip, exact), progress, block, item, all_blocks)


def result_of(
    config: Config, chip: Chip, timing: "Timing", progress: Progress | None = None, block: int | None = None,
    item: int | None = None, all_blocks: bool = False,
) -> Result:  # fmt: skip
    """`simulate`, with what the timing has recorded and run already."""
    block, last = (block or 0) if item is not None else block, timing.last_block
    timing.check_place(last if block is None else block, item)
    with timing.started(last if block is None else block, item) as finish:
        findings, proof = judge(config, chip, timing.listed or timing.plan, all_blocks, (), progress or unreported)
        if proof is None:
            return Result(config, chip, findings, None)
        faulty = next((f.block for f in findings if f.verdict != OK and f.block is not None), last)
        trace = finish() if block is not None or faulty == last else None
    trace = trace or timing.trace(faulty)
    if trace.launch.shortcut and verdict_of(findings) == DEADLOCK:  # in a block that the sample lacks
        return simulate(config, chip, block=block, item=item, all_blocks=all_blocks, exact=True)
    if not trace.launch.finished:
        hanging = np.flatnonzero(np.isfinite(trace.launch.blocks.start) & np.isnan(trace.launch.blocks.end)).tolist()
        frozen = faulty if faulty in hanging and verdict_of(findings) == DEADLOCK else hanging[0]
        if frozen not in proof.blocks and verdict_of(findings) != DEADLOCK:
            findings, proof = judge(config, chip, timing.listed or timing.plan, all_blocks, [frozen])
        if verdict_of(findings) != DEADLOCK:
            findings.insert(0, Finding("deadlock", DEADLOCK, f"Block {frozen} never finishes.", frozen))
        if trace.block != frozen and (block is None or math.isnan(trace.launch.blocks.start[block])):
            trace = timing.trace(frozen)
    return Result(config, chip, timed(findings, proof, chip), trace, proof=proof, timing=timing)


def timed(findings: list[Finding], proof: Proof | None, chip: Chip) -> list[Finding]:
    if proof and verdict_of(findings) == WRONG:
        return with_margins(findings, proof.program, chip, proof.excerpt is None)
    return findings


def check_sizes(points: Iterable[tuple[Config, Chip]]) -> None:
    """Refuse a point that is too large to simulate before any work is done."""
    for config, chip in points:
        try:
            Rules.of(config, chip).check_size()
        except InputError as error:
            raise InputError(f"{config.describe()}: {error}") from None
