"""Joins what the checker proves, what a kernel's rules add and, where rules are lacking, what a replay shows."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.checker.findings import OK, WRONG, Finding, verdict_of
from sim.checker.schedules import CUBE_AHEAD
from sim.chips import Chip
from sim.errors import PastLimit
from sim.kernels.experiment import Sampling
from sim.kernels.placement import rings_past_l2
from sim.kernels.registry import kernel_of
from sim.lang.config import Config
from sim.program.program import Program
from sim.progress import Progress, unreported
from sim.steady.plan import Plan, plan
from sim.trial import failure, trial

_MOST_NAMED = 12  # blocks in a sentence
_MOST_REPLAYED = 150_000  # instructions; the interpreter takes a few seconds for as many


class Proof(NamedTuple):
    """What a verdict rests on."""

    blocks: Sequence[int] = ()  # that the checker proved
    of: int = 0
    not_checked: Sequence[str] = ()
    items: int = 0  # if only so many of those blocks' items were run
    by_size: bool = False  # the others were never listed

    is_too_large: bool = False  # for some part of the check

    def __str__(self) -> str:
        if self.items:
            groups = f"groups {', '.join(map(str, self.blocks))} of {self.of}"
            return (
                f"{self.items} items of {groups}, under every schedule: the first, last, longest and shortest of each"
            )
        if len(self.blocks) == self.of:
            return f"{f'all {self.of} blocks' if self.of > 1 else 'the only block'}, under every schedule"
        named = ", ".join(map(str, self.blocks)) if len(self.blocks) <= _MOST_NAMED else f"{len(self.blocks)}"
        which = f"blocks {named}" if len(self.blocks) <= _MOST_NAMED else f"{named} blocks"
        why = (
            "among them the first, last, longest and shortest"
            if self.by_size
            else "the others only repeat their stages"
        )
        return f"{which} of {self.of}, under every schedule; {why}"


def checked(
    config: Config, chip: Chip, all_blocks: bool = False, progress: Progress = unreported
) -> tuple[list[Finding], Proof | None]:
    if rejections := kernel_of(config).rejections(config, chip):
        return rejections, None
    return judge(config, chip, None if all_blocks else plan(config, chip), all_blocks, progress=progress)


def judge(
    config: Config, chip: Chip, known: Program | Plan | None, all_blocks: bool, also: Sequence[int] = (),
    progress: Progress = unreported,
) -> tuple[list[Finding], Proof]:  # fmt: skip
    """For a configuration that compiles, with its program or the plan to sample it. Errors come first."""
    from sim.checker.proof import distinct_blocks, prove  # loads numba, which `--help` must not wait for

    kernel, whole = kernel_of(config), known if isinstance(known, Program) else None
    sampled = known if isinstance(known, Plan) and not (all_blocks or also) else None
    if excerpt := None if all_blocks or also else kernel.excerpt(config, chip):
        program = sampled.record(excerpt) if sampled else kernel.build(config, chip, excerpt)
        blocks = sorted(excerpt)
    elif sampled:
        program = sampled.record(sampled.blocks_to_prove())
        blocks = distinct_blocks(program, sampled.blocks_to_prove())
    else:
        program = whole = whole or kernel.build(config, chip)
        blocks = sorted({*(range(program.blocks) if all_blocks else distinct_blocks(program)), *also})
    rules, found = kernel.hazards(config, chip), []
    for proved in prove(program, blocks, progress):
        if rule := next((r for r in rules if (r.explains, r.space) == (proved.rule, proved.space)), None):
            rules.remove(rule)
            found.append(_explained(proved, rule))
        else:
            aside = "Its lines and tiles are those of a run of only some items." * bool(excerpt)
            message = " ".join(filter(None, [proved.message, kernel.cause(proved, config, chip), aside]))
            found.append(dataclasses.replace(proved, message=message))
    not_checked = list(kernel.not_checked(config))
    at_any_size = len(not_checked)
    if sampled and not kernel.has_rules():
        not_checked.append("that the blocks together store all of the output: the launch is too long to list")
    elif not kernel.has_rules():
        rules += kernel.gaps(config, chip, (whole or kernel.build(config, chip)).totals)
    rules += rings_past_l2(program, chip)
    found = sorted([*rules, *found], key=lambda f: (f.severity, f.verdict == WRONG))
    if kernel.replays_to_check(config) and verdict_of(found) == OK:
        try:
            found[:0] = _replay_findings(config, chip, program)
        except PastLimit as reason:
            not_checked.append(f"the numbers: {reason}")
    items = int((program.items.number >= 0).sum()) if excerpt and program.items else 0
    by_size = bool(sampled and np.ptp(sampled.size))
    return found, Proof(blocks, program.blocks, not_checked, items, by_size, len(not_checked) > at_any_size)


def _explained(proved: Finding, rule: Finding) -> Finding:
    message = f"{rule.message} {proved.message}" if proved.verdict != OK or proved.overwrite else rule.message
    return dataclasses.replace(
        proved, rule=rule.rule, explains=proved.rule, message=message, overwrite=rule.overwrite or proved.overwrite
    )


def _replay_findings(config: Config, chip: Chip, program: Program) -> list[Finding]:
    """Ordering cannot see a fault of meaning, such as a dropped tail. With no race, one schedule stands for all."""
    if program.block_lengths.max() > _MOST_REPLAYED:
        raise PastLimit(f"a block has more than {_MOST_REPLAYED:,} instructions, so only verify replays it")
    kernel = kernel_of(config)
    experiment = kernel.experiment(config, chip, Sampling(kernel.input_patterns[0], quick=True))
    replay = trial(experiment, CUBE_AHEAD, chip.arch)
    return [] if replay.passes(experiment) else [failure(experiment, replay)]


def unproved_time_us(config: Config, chip: Chip, exact: bool = False) -> float | None:
    """For searches, which check only what they return. The configuration must compile. None if it hangs."""
    from sim.timing import Timing

    trace = Timing(config, chip, exact).trace(0)
    return trace.duration + chip.launch_us if trace.finished else None
