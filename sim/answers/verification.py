"""Executes a configuration's instructions on real numbers and compares the result with fp64."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.answers.experiment import Experiment, experiment
from sim.answers.given_outputs import GivenOutput, given_outputs
from sim.answers.replay import FAILED, Replay, Worst, checking_replays, element_errors, failure, replay, worst_of
from sim.answers.results import Check
from sim.answers.run import ChipLike, Subject, started, timed
from sim.answers.sampling import Part
from sim.answers.verdict import Proof, checked, spoils_a_replay
from sim.checker.findings import DEADLOCK, OK, REJECTED, verdict_of
from sim.checker.schedules import CUBE_AHEAD, VECTORS_AHEAD, Schedule
from sim.chips import Chip
from sim.frontends import record
from sim.interpreter.interpreter import interpret
from sim.interpreter.memory import Memory
from sim.interpreter.tensors import Tensors
from sim.lang.config import Config
from sim.offers.numerics import Numerics, StageValues
from sim.offers.patterns import NORMAL
from sim.offers.rules import Rules
from sim.program.program import Floats, Program, check_block, check_item
from sim.program.sampling import Excerpt
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

_DEPARTURE = 1e-2  # of a tile's largest value; rounding stays ten times below it


@dataclass(frozen=True, eq=False)
class Verification(Check):
    """A check and a numerical replay. There is no replay for `rejected` and `deadlock`."""

    experiment: Experiment | None = field(default=None, repr=False)
    replay: Replay | None = field(default=None, repr=False)  # the worst of the schedules tried
    given: Mapping[str, GivenOutput] = field(default_factory=dict, repr=False)
    varies: bool = False  # two legal orders gave different output
    if_broken: Mapping[str, Replay] = field(default_factory=dict, repr=False)  # by assumption: an order that breaks it
    beside: Mapping[str, Replay] = field(
        default_factory=dict, repr=False
    )  # by its changes: a variant on the same inputs

    @property
    def max_abs_error(self) -> float | None:
        return self.replay.error if self.replay and math.isfinite(self.replay.error) else None

    @property
    def passed(self) -> bool:
        """The replay does, and so does every output that the user gave."""
        return self._replay_passed and not any(given.past_tolerance for given in self.given.values())

    @property
    def _replay_passed(self) -> bool:
        return bool(self.replay and self.replay.passes and not self._other_failure)

    @property
    def _other_failure(self) -> str:
        """Why numbers within the tolerance are no pass."""
        if any(finding.rule == "flag-overflow" for finding in self.findings):
            return "a board would lose count of a flag, which the replay never does"
        if self.replay and self.replay.passes and not self.varies and any(f.rule == FAILED for f in self.findings):
            return "it fails on the inputs that a check makes"
        return "the output depends on the schedule" * self.varies

    @property
    def output(self) -> Floats | None:
        return self.replay.output if self.replay else None

    @property
    def upstream_passes(self) -> bool:
        """Upstream's test: at most 0.1% of the elements are off by 1e-3 both absolutely and relatively."""
        if not (self.experiment and self.replay):
            return False
        reference = self.experiment.reference
        good = np.abs(self.replay.output - reference) <= 1e-3 * np.maximum(1, np.abs(reference))
        return bool(np.mean(~good) <= 1e-3)

    @property
    def differences(self) -> dict[str, float | None]:
        """The largest difference between the replay and that part of each output that the user gave."""
        if not self.replay:
            return {}
        parts = ((name, given.replayed_part) for name, given in self.given.items())
        return {name: _if_finite(float(element_errors(self.replay.output, part).max())) for name, part in parts}

    @property
    def given_errors(self) -> dict[str, float | None]:
        """The largest error against fp64 in all of each output that the user gave."""
        return {name: _if_finite(given.error) for name, given in self.given.items()}

    @cached_property
    def worst(self) -> Worst | None:
        """Where a replay fails."""
        return (
            worst_of(self.experiment, self.replay)
            if self.experiment and self.replay and not self._replay_passed
            else None
        )

    @cached_property
    def worst_block(self) -> int:
        if self.worst and self.worst.block is not None:
            return self.worst.block
        return self.experiment.blocks[-1] if self.experiment else 0

    @cached_property
    def stages(self) -> dict[str, StageValues]:
        """Every stage's values tile by tile, in the block with the largest error; the last, if all pass."""
        from sim.checker.orders import order_of  # loads numba

        if not (self.experiment and self.replay) or self.experiment.numerics.cfg is not self.config:
            return {}
        program, block, tensors = self.experiment.program, self.worst_block, self.experiment.new_tensors()
        schedule = self.replay.schedule
        return self.experiment.numerics.stages(
            self.experiment.inputs,
            block,
            lambda observe: interpret(Memory(program, block, tensors), order_of(program, block, schedule), observe),
        )

    @cached_property
    def departure(self) -> tuple[int, str] | None:
        """The first tile, and the first quantity in it, that is off by more than rounding."""
        found = []
        for order, (name, values) in enumerate(self.stages.items()):
            scale = np.abs(np.where(np.isfinite(values.reference), values.reference, 0)).max(axis=(1, 2))
            off = tile_errors(values) > _DEPARTURE * np.maximum(scale, 1e-3)
            found += [(int(tile), order, name) for tile in np.flatnonzero(off)[:1]]
        return min(found)[::2] if found else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "max_abs_error": self.max_abs_error,
            "passed": self.passed,
            "worst": self.worst and self.worst.to_dict(),
            "tolerance": self.replay and self.replay.tolerance,
            "blocks": self.experiment and self.experiment.blocks,
            "replayed_share": self.experiment and self.experiment.share,
            "out_of_bounds": list(dict.fromkeys(self.replay.faults))[:10] if self.replay else [],
            "schedule": self.replay and self.replay.schedule.name,
            "assumptions": [
                {"name": name, "max_abs_error": replay.error if math.isfinite(replay.error) else None}
                for name, replay in self.if_broken.items()
            ],
            "beside": {name: r.error if math.isfinite(r.error) else None for name, r in self.beside.items()},
            "differences": self.differences,
            "given_errors": self.given_errors,
            "given_worst": {name: given.to_dict() for name, given in self.given.items()},
        }

    def summary(self) -> list[tuple[str, str]]:
        return [*super().summary(), *self.numerical_summary()]

    def numerical_summary(self) -> list[tuple[str, str]]:
        if not (self.experiment and self.replay):
            failure = "does not compile" if self.verdict == REJECTED else "hangs"
            return [("replay", f"none: a kernel that {failure} has no output")]
        outcome = "passed" if self._replay_passed else f"failed under the schedule '{self.replay.schedule.name}'"
        upstream = f"its own tolerance would {'pass' if self.upstream_passes else 'fail'} this output"
        lines = [
            ("replay", f"{outcome}: {self.replay}"),
            *[("worst", str(self.worst))] * bool(self.worst),
            *[("because", self._other_failure)] * bool(self._other_failure),
            *(("assumes", f"{name}; where it breaks, {r}") for name, r in self.if_broken.items()),
            *(("beside", f"with {name}, the largest error is {each.error:.3g}") for name, each in self.beside.items()),
            ("covers", f"{self.experiment.coverage}, on {self.experiment.inputs_in_words}"),
            *[("upstream", upstream)] * self.experiment.numerics.has_upstream_test,
            *(("bounds", fault) for fault in self.replay.faults[:1]),
        ]
        if not self._replay_passed and self.departure:
            lines.append(("departs", "block {}, first at tile {}, in {}".format(self.worst_block, *self.departure)))
        for name, difference in self.differences.items():
            replayed = "" if difference is None else f". The replayed part differs from the replay by {difference:.3g}"
            lines.append((name, self.given[name].describe() + replayed))
        return lines


def verify(
    config: Subject,
    chip: ChipLike | None = None,
    *,
    seed: int = 0,
    inputs: str | Tensors = NORMAL,
    all_blocks: bool = False,
    block: int | None = None,
    item: int | None = None,
    progress: Progress | None = None,
) -> Verification:
    """`inputs` names a pattern or holds the user's tensors. `progress` gets the runs done and their total.

    With `block`, or an `item` of it, only what that stores is replayed and judged.
    """
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    report = progress or unreported
    config, chip = started(config, chip)
    numerics = Numerics.of(config, chip)
    findings, proof = checked(config, chip, all_blocks, report, replays=False)
    findings, verdict = timed(findings, proof, chip), verdict_of(findings)
    if isinstance(inputs, str) and inputs not in numerics.patterns():
        raise InputError(f"inputs must be one of {', '.join(numerics.patterns())}, not {inputs!r}")
    if proof is None or verdict in (REJECTED, DEADLOCK):
        return Verification(config, chip, findings, proof=proof)
    races = [finding for finding in findings if finding.exposed_by]
    faulty = {f.block for f in findings if f.block is not None and (spoils_a_replay(f) or f.exposed_by)}
    sampling = proof.sampling(findings, all_blocks)._replace(
        inputs=inputs, seed=seed, also=faulty.intersection(proof.recorded or faulty)
    )
    program, excerpt = proof.program, proof.excerpt
    if proof.lacks_a_phase:
        program, excerpt, sampling = record(config, chip), None, sampling._replace(among=None)
    if (block, item) != (None, None) and program.cut_at is None:
        program, excerpt = _holding(part := Part(block or 0, item), proof, config, chip)
        sampling = sampling._replace(part=part, among=list(excerpt) if excerpt else None)
    trial = experiment(numerics, program, sampling)
    exposing = [schedule for race in races if race.verdict != OK for schedule in race.exposed_by]
    worst, varies = _worst(trial, [CUBE_AHEAD, VECTORS_AHEAD, *exposing], report)
    given = {} if isinstance(inputs, str) else given_outputs(inputs, trial, worst.slack, report)
    if_broken = {race.rule: _worst(trial, race.exposed_by, report)[0] for race in races if race.verdict == OK}
    beside = {}
    if numerics.cfg is config and (changes := numerics.yardstick()):
        variant = config.replace(changes)
        other = experiment(Numerics.of(variant, chip), record(variant, chip, excerpt), sampling)
        beside[config.spell(changes)] = replay(other, CUBE_AHEAD)
    is_orderly = not any(map(spoils_a_replay, findings))
    if is_orderly and worst.passes and not (varies or sampling.part or Rules.of(config, chip).cover_the_numbers):
        others = checking_replays(numerics, proof.program, sampling, report, inputs if isinstance(inputs, str) else "")
        if failed := next((each for each in others if not each[1].passes), None):
            findings.insert(0, failure(*failed))
            trial, worst = (trial, worst) if given else failed
    elif is_orderly and (varies or not worst.passes):
        findings.insert(0, failure(trial, worst, "it depends on the schedule" * varies))
    return Verification(config, chip, findings, trial, worst, given, varies, if_broken, beside, proof=proof)


def _holding(part: Part, proof: Proof, config: Config, chip: Chip) -> tuple[Program, Excerpt | None]:
    """A program with all that the part depends on, and what of the launch that is. An item comes after another."""
    program = proof.program
    check_block(part.block, program.blocks)
    if part.item is not None:
        check_item(part.item, program, part.block)
    if proof.excerpt is None:
        return program, None
    is_joint = program.second_phase or program.has_meetings or program.has_atomic_adds
    items = None if part.item is None else range(max(part.item - 1, 0), part.item + 1)
    excerpt = None if is_joint else {part.block: items}
    return record(config, chip, excerpt), excerpt


def _worst(trial: Experiment, schedules: Iterable[Schedule], progress: Progress) -> tuple[Replay, bool]:
    """The first that fails, or else the one with the largest error; and whether those that pass differ."""
    todo, passed = list(dict.fromkeys(schedules)), list[Replay]()

    def within(done: int, total: int) -> None:
        progress(len(passed) * total + done, len(todo) * total)

    for schedule in todo:
        if not (ran := replay(trial, schedule, within)).passes:
            return ran, False
        passed.append(ran)
    progress(1, 1)
    varies = any(not np.array_equal(each.output, ran.output) for each in passed)
    # Atomic adds may come in any order, and each order rounds in its own way.
    return max(passed, key=lambda each: each.error), varies and not trial.program.has_atomic_adds


def tile_errors(values: StageValues) -> NDArray[np.float32]:
    """The largest error of each tile."""
    largest: NDArray[np.float32] = element_errors(values.computed, values.reference).max(axis=(1, 2))
    return largest


def _if_finite(error: float) -> float | None:
    return error if math.isfinite(error) else None
