"""Check and simulate a configuration of any kernel."""

import math

from sim.chips import Chip, load_chip
from sim.errors import InputError
from sim.files import PathLike
from sim.kernels.config import Config
from sim.kernels.findings import Finding
from sim.kernels.registry import kernel_of
from sim.results import DEFAULT_CHIP, Check, Result

ChipLike = Chip | PathLike


def check(config: Config, chip: ChipLike = DEFAULT_CHIP) -> Check:
    """The verdict, its reasons and the fix. `chip` is a preset's name, a chip file or a Chip."""
    kernel, chip = kernel_of(config), load_chip(chip)
    if rejections := kernel.rejections(config, chip):
        return Check(config, chip, rejections)
    return Check(config, chip, _in_order(kernel.deadlock(config, chip), kernel.hazards(config, chip)))


def simulate(config: Config, chip: ChipLike = DEFAULT_CHIP, *, block: int | None = None) -> Result:
    """The check and the timing.

    The trace details `block`: by default one that shows an error, else the last. If a deadlock keeps `block` from
    starting, it details the first block that hangs.
    """
    from sim.engine.replay import replay  # loads numba, which `check` must not wait for

    kernel, chip = kernel_of(config), load_chip(chip)
    if rejections := kernel.rejections(config, chip):
        return Result(config, chip, rejections, None)
    program, hazards = kernel.build(config, chip), kernel.hazards(config, chip)
    if block is not None:
        check_block(block, program.blocks)
    last = (program.second_phase or program.blocks) - 1
    telling = next((finding.block for finding in hazards if finding.block is not None), last)
    trace = replay(program, chip, telling if block is None else block)
    # The engine has just run the flags, so the scheduler is needed only to explain a freeze.
    deadlock = None if trace.finished else kernel.deadlock(config, chip)
    if deadlock and deadlock.block is not None and (block is None or math.isnan(trace.blocks.start[block])):
        trace = replay(program, chip, deadlock.block)
    return Result(config, chip, _in_order(deadlock, hazards), trace)


class NoSuchBlock(InputError):
    pass


def check_block(block: int, blocks: int) -> None:
    if not 0 <= block < blocks:
        raise NoSuchBlock(f"block must be between 0 and {blocks - 1}, not {block}")


def _in_order(deadlock: Finding | None, hazards: list[Finding]) -> list[Finding]:
    return sorted([deadlock, *hazards] if deadlock else hazards, key=lambda finding: finding.severity)
