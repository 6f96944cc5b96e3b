"""Judges each line of a kernel that synchronises, on its own problem and on others, and times what could change."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.answers.results import Result
from sim.answers.shapes import Problem
from sim.answers.timing import Timing
from sim.answers.verdict import Proof
from sim.checker.findings import DEADLOCK, HAZARD_RULE, OK, SCRATCH_RULE, Finding, verdict_of
from sim.checker.proof import prove
from sim.checker.survey import survey
from sim.chips import Chip
from sim.engine.tables import tabulate
from sim.program.sampling import of_every_kind
from sim.program.sites import Frame
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported
from sim.waits.changes import NEEDED, REMOVABLE, REPLACEABLE, Change, Judged, edited, edits_of, lines_of
from sim.waits.groups import Group, groups_of
from sim.waits.needs import Order
from sim.waits.repairs import Repairs
from sim.waits.sparing import Editable, Timer, judged, quickest, unjudged
from sim.waits.trials import Edits, Subject, Trials

_OF_ORDER = ("race", HAZARD_RULE, SCRATCH_RULE)
_MOST_TRIED = 4_000_000  # a program's distinct instructions, times the groups of lines to try on them
_BEST_FIRST = (REMOVABLE, REPLACEABLE, NEEDED)


@dataclass(frozen=True)
class Study:
    lines: list[Judged] = field(default_factory=list)  # in the order of the source
    changes: list[Change] = field(default_factory=list)  # repairs, then the quickest set that is safe together
    by_hand: list[Change] = field(default_factory=list)  # repairs and gains that the text cannot take
    time_us: float | None = None
    time_after_us: float | None = None  # with `changes`
    unrepaired: list[Finding] = field(default_factory=list)  # errors that no event ends
    proved_for: list[str] = field(default_factory=list)  # among the others


def study_of(
    result: Result, others: Sequence[Problem] = (), can_edit: Editable = lambda edit: True,
    progress: Progress = unreported,
) -> Study:  # fmt: skip
    """A line can go only if it can on all `others` too. Those that are rejected or hang are left out."""
    errors = [finding for finding in result.findings if finding.verdict != OK]
    if not (result.proof and result.timing):
        return Study(unrepaired=errors)
    subjects = [_subject(result.proof)]
    if result.time_us is None or result.verdict == DEADLOCK:
        return Study(_unjudged(subjects, "the kernel hangs"), unrepaired=errors)
    _refuse_if_long(subjects[0])
    for other in others:
        findings, proof = other.checked
        if proof and verdict_of(findings) != DEADLOCK and not _hangs(subject := _subject(proof, other.words)):
            subjects.append(subject)
    if _hangs(subjects[0]):
        return Study(_unjudged(subjects[:1], "a block hangs"), unrepaired=errors)
    time, repairs = _timer(result.timing, result.chip, result.time_us), list[Change]()
    if any(map(_is_of_order, errors)):
        repairs = Repairs(subjects, time, can_edit).after()
        errors = [each for each in errors if not _is_of_order(each)] + _races(subjects[0], edits_of(repairs))
    made, by_hand = _split(repairs, can_edit)
    proved_for = [subject.name for subject in subjects[1:]]
    if why := _why_unjudged(subjects[0], errors):
        return Study(_unjudged(subjects, why), made, by_hand, result.time_us, time(edits_of(made)), errors, proved_for)

    trials = [Trials(subjects), *[Trials(subjects, edits_of(repairs))] * bool(repairs)]
    groups, verdicts = groups_of(subjects), dict[Group, list[Judged]]()
    for done, group in enumerate(groups):
        progress(done, len(groups) + 1)
        verdicts[group] = list(judged(group, trials, time))
    spare = sorted((g for g in groups if verdicts[g][0].change), key=lambda group: verdicts[group][0].time_us or 0)
    if not by_hand:  # else the patched kernel would still race, and no proof of it could hold
        made += quickest(spare, trials[-1], lambda edits: time(trials[-1].base + edits), can_edit)
    for change in _split([each for group in spare if (each := verdicts[group][0].change)], can_edit)[1]:
        edits = edits_of(made) + change.edits
        if time(edits) < time(edits_of(made)) and not trials[-1].fault(_sparing(made) + change.edits):
            by_hand.append(change)
    lines = _of_own_lines(subjects[0], [line for each in verdicts.values() for line in each])
    return Study(lines, made, by_hand, result.time_us, time(edits_of(made)), errors, proved_for)


def _subject(proof: Proof, name: str = "") -> Subject:
    """A kernel's rules vouch for its blocks only as they are written, so every kind of block is taken."""
    program = proof.program
    if proof.excerpt or program.has_meetings:
        return Subject(program, proof.blocks, name)
    kind = survey(program).kind
    blocks = np.union1d(proof.blocks, of_every_kind(program, kind)[0]).astype(np.int64)
    return Subject(program, blocks[np.unique(kind[blocks], return_index=True)[1]].tolist(), name)


def _refuse_if_long(subject: Subject) -> None:
    """In a listing no line runs twice, so the work grows with the square of its length."""
    groups, length = len(groups_of([subject])), int(subject.program.lengths.sum())
    if groups * length > _MOST_TRIED and subject.program.language == "listing":
        raise InputError(
            f"sync would try {groups:,} changes on {length:,} lines, and their product is past the limit of "
            f"{_MOST_TRIED:,}: list a shorter problem, or give the kernel's source"
        )


def _timer(timing: Timing, chip: Chip, time_us: float) -> Timer:
    @functools.cache
    def time(edits: Edits) -> float:
        if not edits:
            return time_us
        found = timing.time_with(lambda program, tables: tabulate(edited(program, edits), chip, tables.misses))
        return math.inf if found is None else found

    return time


def _is_of_order(finding: Finding) -> bool:
    return finding.verdict != OK and (finding.explains or finding.rule) in _OF_ORDER


def _hangs(subject: Subject) -> bool:
    return any(Order(subject.program, block).hangs for block in subject.blocks)


def _races(subject: Subject, edits: Edits) -> list[Finding]:
    return list(filter(_is_of_order, prove(edited(subject.program, edits), subject.blocks)))


def _why_unjudged(subject: Subject, errors: Sequence[Finding]) -> str:
    if any(map(_is_of_order, errors)):
        return "the kernel has a race that no event ends"
    if subject.program.has_meetings and subject.program.cut_at is not None:
        return "the block meets others that are not known"
    return ""


def _split(changes: Sequence[Change], can_edit: Editable) -> tuple[list[Change], list[Change]]:
    editable = [change for change in changes if all(map(can_edit, change.edits))]
    return editable, [change for change in changes if change not in editable]


def _sparing(changes: Sequence[Change]) -> Edits:
    return edits_of([change for change in changes if not change.repairs])


def _unjudged(subjects: Sequence[Subject], why: str) -> list[Judged]:
    return _of_own_lines(subjects[0], [line for group in groups_of(subjects) for line in unjudged(group, why)])


def _of_own_lines(subject: Subject, lines: Sequence[Judged]) -> list[Judged]:
    """One verdict for each line that this problem runs. A line can be in a helper's group and in one of its calls."""
    own = {line for instruction, site in subject.program.lines() if not instruction.dst for line in lines_of(site)}
    best: dict[Frame, Judged] = {}
    for line in sorted(lines, key=lambda each: _BEST_FIRST.index(each.status)):
        best.setdefault(line.line, line)
    return [best[line] for line in sorted(best.keys() & own)]
