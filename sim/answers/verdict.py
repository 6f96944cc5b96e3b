"""Joins what the checker proves, what a kernel's rules add and, where they do not cover the numbers, a replay."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.answers.experiment import beyond_a_replay
from sim.answers.replay import checking_replays, failure
from sim.answers.sampling import Sampling
from sim.checker.findings import DEADLOCK, HAZARD_RULE, OK, WRONG, Finding, verdict_of
from sim.checker.refusals import refusals
from sim.chips import Chip
from sim.frontends import recorder_for
from sim.lang.config import Config
from sim.lang.declaring import units_of
from sim.offers.numerics import Numerics
from sim.offers.patterns import NORMAL
from sim.offers.rules import Rules, rings_past_l2
from sim.program.program import Program
from sim.program.sampling import Excerpt, of_every_kind, telling_blocks
from sim.steady.plan import Plan, plan
from sim.support.errors import PastLimit
from sim.support.progress import Progress, counted, unreported

_MOST_NAMED = 12  # blocks in a sentence
_SMALLEST_BLOCKS, _MOST_ITEMS = 40, 8  # sizes that are proved
_LONGEST_PROVED = 1_500_000  # instructions of a persistent block that is proved whole


class Proof(NamedTuple):
    """What a verdict rests on."""

    program: Program
    excerpt: Excerpt | None  # what it holds, if not all
    blocks: Sequence[int]  # that the checker proved
    others: str = ""  # why those stand for the rest
    not_checked: Sequence[str] = ()
    replayed: str = ""  # what a replay covered, if the check needed one
    failed_on: str = ""  # the pattern of inputs, if a replay failed
    is_ordering_only: bool = False
    is_too_large: bool = False  # for some part of the check
    odd_items: Collection[tuple[int, int]] = ()  # of an excerpt, for the replay

    @property
    def recorded(self) -> list[int] | None:
        return list(self.excerpt) if self.excerpt else None

    @property
    def lacks_a_phase(self) -> bool:
        """Whether its second phase may read what items that were left out write."""
        return bool(self.excerpt and self.program.items and self.program.second_phase)

    def sampling(self, findings: Sequence[Finding], all_blocks: bool) -> Sampling:
        doubtful = {finding.block for finding in findings if finding.block is not None}
        return Sampling(NORMAL, 0, all_blocks, self.recorded, doubtful=doubtful, odd_items=self.odd_items)

    def __str__(self) -> str:
        count = self.program.blocks
        named = ", ".join(map(str, self.blocks)) if len(self.blocks) <= _MOST_NAMED else ""
        if self.excerpt and self.program.items:
            items = int((self.program.items.number >= 0).sum())
            which = f"{items} items of {f'groups {named}' if named else f'{len(self.blocks)} groups'} of {count}"
        elif len(self.blocks) < count:
            kind = "blocks" if len(self.blocks) > 1 else "block"
            which = f"{f'{kind} {named}' if named else f'{len(self.blocks)} blocks'} of {count}"
        else:
            which = f"all {count} blocks" if count > 1 else "the only block"
        is_all = len(self.blocks) == count and not self.excerpt
        parts = [
            f"{which}, under every schedule",
            self.others * (not is_all),
            self.replayed and f"replayed {self.replayed}",
        ]
        return "; ".join(filter(None, parts))


def checked(
    config: Config, chip: Chip, all_blocks: bool = False, progress: Progress = unreported, replays: bool = True
) -> tuple[list[Finding], Proof | None]:
    if rejections := Rules.of(config, chip).rejections():
        return rejections, None
    return judge(config, chip, None if all_blocks else plan(config, chip), all_blocks, (), progress, replays)


def judge(
    config: Config, chip: Chip, known: Program | Plan | None, all_blocks: bool, also: Sequence[int] = (),
    progress: Progress = unreported, replays: bool = True,
) -> tuple[list[Finding], Proof | None]:  # fmt: skip
    """For a configuration that its rules accept, with its program or the plan to sample it. Errors come first.

    There is no proof if the chip refuses an instruction.
    """
    from sim.checker.between import between_blocks  # loads numba, which `--help` must not wait for
    from sim.checker.proof import prove

    rules, numerics = Rules.of(config, chip), Numerics.of(config, chip)
    whole, proof = _scope(rules, known, all_blocks, also)
    if refused := refusals(whole or proof.program):
        return refused, None
    hazards, found, used = rules.findings(), [], set()
    for proved in prove(proof.program, proof.blocks, progress):
        if rule := next((r for r in hazards if (r.explains, r.space) == (proved.rule, proved.space)), None):
            found.append(
                dataclasses.replace(proved, rule=rule.rule, explains=proved.rule)
                if rule in used
                else _explained(proved, rule)
            )
            used.add(rule)
        else:
            aside = "Its lines and tiles are those of a run of only some items." * bool(
                proof.excerpt and proof.program.items
            )
            message = " ".join(filter(None, [proved.message, rules.cause(proved), aside]))
            found.append(dataclasses.replace(proved, message=message))
    found = [*(rule for rule in hazards if rule not in used), *rings_past_l2(proof.program, chip), *found]
    found += _idle_assumptions(proof.program)
    hangs_a_meeting = verdict_of(found) == DEADLOCK and proof.program.has_meetings
    is_settled = hangs_a_meeting or (rules.cover_the_numbers and verdict_of(found) != OK)
    if whole and whole.cut_at is None and not is_settled:
        found += between_blocks(whole)
    elif proof.is_too_large and not (proof.program.items or is_settled):
        spans = proof.program.spans * np.isin(np.arange(proof.program.blocks), proof.recorded or ())[:, None, None]
        found += between_blocks(dataclasses.replace(proof.program, spans=spans), is_whole=False)
    found.sort(key=lambda f: (f.severity, f.verdict == WRONG))
    left_out = [*proof.not_checked, *rules.not_checked()]
    proof = proof._replace(not_checked=left_out, is_ordering_only=not numerics.has_reference)
    if not replays or rules.cover_the_numbers or not numerics.has_reference or any(map(spoils_a_replay, found)):
        return found, proof
    if why := "both phases are too long to list" if proof.lacks_a_phase else beyond_a_replay(proof.program):
        left_out.append(f"the numbers: {why}")
        return found, proof._replace(is_ordering_only=True)
    try:
        for trial, ran in checking_replays(numerics, proof.program, proof.sampling(found, all_blocks), progress):
            proof = proof._replace(replayed=proof.replayed or trial.coverage)
            if not ran.passes:
                return [failure(trial, ran), *found], proof._replace(failed_on=trial.pattern)
            del trial  # with its inputs, before the next are made
    except PastLimit as reason:
        left_out.append(f"the numbers: {reason}")
        return found, proof._replace(is_too_large=True, is_ordering_only=True)
    return found, proof


def _idle_assumptions(program: Program) -> Iterator[Finding]:
    """A launch file names a C++ kernel's buffers as text."""
    names = [region.name for region in program.regions]
    for name, buffer, *_ in program.assumptions:
        if buffer not in names:
            known = ", ".join(names) or "none"
            message = f"The assumption {name} excuses nothing: no buffer is named {buffer}. There are {known}."
            yield Finding("unknown-buffer", OK, message)


def spoils_a_replay(finding: Finding) -> bool:
    """The interpreter runs a pipe's instructions one by one."""
    return finding.verdict != OK and finding.rule != HAZARD_RULE


def _scope(
    rules: Rules[Any], known: Program | Plan | None, all_blocks: bool, also: Sequence[int]
) -> tuple[Program | None, Proof]:
    """The whole launch, unless the rules vouch for it and it is dear to record; and what to prove."""
    from sim.answers.excerpts import standing_for
    from sim.answers.oddities import odd_items
    from sim.checker.survey import survey

    config, chip, whole = rules.cfg, rules.chip, known if isinstance(known, Program) else None
    record = known.record if isinstance(known, Plan) else recorder_for(config, chip)

    def by_size() -> Proof | None:
        units = known.units if isinstance(known, Plan) else units_of(config, chip)
        if units.are_items and np.diff(units.firsts).max() <= _MOST_ITEMS:
            return None
        neighbours = range(0 if units.are_items or rules.cover_the_numbers else min(units.blocks, 2))  # to show a race
        program = record(excerpt := units.telling(_MOST_ITEMS if units.are_items else _SMALLEST_BLOCKS, neighbours))
        blocks = list(excerpt) if units.are_items else telling_blocks(program, list(excerpt))
        return Proof(program, excerpt, blocks, "among them the first, last, longest and shortest")

    is_long = not (all_blocks or also) and (isinstance(known, Plan) or rules.kernel.is_persistent)
    if is_long and rules.cover_the_numbers and (proof := by_size()):
        return whole, proof
    try:
        whole = whole or record(None)
    except PastLimit:
        if not (is_long and (proof := by_size())):
            raise
        left_out = (
            "most races between blocks, gaps in the output, and the other blocks' limits: the launch is too long to "
            "list"
        )
        return None, proof._replace(not_checked=[left_out], is_too_large=True)
    if all_blocks or (whole.blocks == 1 and not whole.items) or (whole.has_meetings and whole.blocks <= whole.groups):
        return whole, Proof(whole, None, list(range(whole.blocks)))
    if rules.cover_the_numbers:
        return whole, Proof(whole, None, sorted({*telling_blocks(whole), *also}), "the others only repeat their stages")
    kinds, straying = survey(whole)
    by_successions = "they have every variant of every stage, and every succession of two"
    if whole.items and whole.block_lengths.max() > _LONGEST_PROVED and not (also or straying or whole.second_phase):
        excerpt, program = standing_for(whole, record, odd := odd_items(whole))
        proof = Proof(program, excerpt, list(excerpt), by_successions, odd_items=odd)
        return whole, proof._replace(not_checked=["the order within the other items, which --all-blocks proves"])
    blocks, left = of_every_kind(whole, kinds)
    proof = Proof(whole, None, sorted({*blocks, *straying, *also}), by_successions if left else "the others are alike")
    left_out = f"the order within {counted(left, 'further kind')} of block, which --all-blocks proves"
    return whole, proof._replace(not_checked=[left_out] * bool(left))


def _explained(proved: Finding, rule: Finding) -> Finding:
    message = f"{rule.message} {proved.message}" if proved.verdict != OK or proved.overwrite else rule.message
    return dataclasses.replace(
        proved, rule=rule.rule, explains=proved.rule, message=message, overwrite=rule.overwrite or proved.overwrite
    )
