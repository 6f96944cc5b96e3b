"""Which lines can go or become events, each alone, and the quickest set of such changes that is safe together."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from sim.program.instructions import SCALAR_UNIT, Instruction, barrier, pipes_of
from sim.program.sites import Frame
from sim.waits.changes import NEEDED, REMOVABLE, REMOVE, REPLACE, REPLACEABLE, Change, Edit, Judged, edits_of
from sim.waits.groups import Group
from sim.waits.trials import Edits, Fault, Trials, free_event

Timer = Callable[[Edits], float]
Editable = Callable[[Edit], bool]

_MOST_NAMED = 4  # lines in a sentence


def judged(group: Group, trials: Sequence[Trials], time: Timer) -> Iterator[Judged]:
    """Each of its lines. A change must be safe in all `trials`."""

    def fault(edits: Edits) -> Fault | None:
        return next(filter(None, (each.fault(edits) for each in trials)), None)

    if not group.is_proved:
        yield from unjudged(group, "it runs where no proof reaches")
        return
    against = fault(_removal(group))
    change = _change(group, trials[-1], (), fault)
    time_us = time(change.edits) if change else None
    if change and against and time(change.edits) >= time(()) and _count_events(change) > 1:
        change = time_us = None  # several events that gain nothing are no better than the barrier
    for line in group.lines:
        others = _named([each for each in group.lines if each != line])
        if not change:
            assert against
            reason = f"It guards against {against.at(line if others else None)}."
            yield Judged(line, NEEDED, reason + f" It could go only together with {others}." * bool(others))
        elif against:
            yield Judged(line, REPLACEABLE, change.reason, time_us, change)
        else:
            reason = f"It can go together with {others}: nothing relies on them." if others else change.reason
            yield Judged(line, REMOVABLE, reason, time_us, change)


def unjudged(group: Group, why: str) -> Iterator[Judged]:
    return (Judged(line, NEEDED, f"Kept without proof, since {why}.") for line in group.lines)


def _named(lines: Sequence[Frame]) -> str:
    more = len(lines) - _MOST_NAMED
    return ", ".join(map(str, lines[:_MOST_NAMED])) + f" and {more} more" * (more > 0)


def _count_events(change: Change) -> int:
    return sum(each.op == "set" for edit in change.edits for each in edit.instructions)


def _removal(group: Group) -> Edits:
    return tuple(Edit(REMOVE, line) for line in group.lines)


def _change(group: Group, trials: Trials, made: Edits, fault: Callable[[Edits], Fault | None]) -> Change | None:
    """What can become of it, after the edits that are `made`."""
    if not (against := fault(made + _removal(group))):
        return Change(_removal(group), "No access relies on it alone for its order.")
    if not group.is_full_barrier or len(group.lines) > 1:
        return None

    def between(source: str, target: str) -> tuple[Instruction, ...]:
        if source != target:
            return free_event(trials.subjects, trials.base + made, source, target)
        return (barrier(source),) * (source != "V" or not trials.subjects[0].program.chip.register_vectors)

    def replacement(pairs: Sequence[tuple[str, str]]) -> Edits:
        return (Edit(REPLACE, group.lines[0], tuple(each for pair in pairs for each in between(*pair))),)

    own = pipes_of(next(iter(group.issued))[1])
    # The dearest come first, and are the first to be spared: holding the scalar unit, then going against the flow.
    every = [*itertools.product(own, [SCALAR_UNIT]), *itertools.product(reversed(own), own)]
    pairs: list[tuple[str, str]] = []
    left: Fault | None = against
    while left:
        if pairs == every:
            return None
        wider = [pair for pair in every if pair in pairs or pair in left.pipes]
        pairs = every if wider == pairs else wider
        left = fault(made + replacement(pairs))
    for pair in list(pairs):
        if not fault(made + replacement(fewer := [each for each in pairs if each != pair])):
            pairs = fewer
    words = " and ".join(f"a barrier on {a}" if a == b else f"an event from {a} to {b}" for a, b in pairs)
    return Change(replacement(pairs), f"It guards against {against.at()}. For that, {words} would do.")


def quickest(groups: Sequence[Group], trials: Trials, time: Timer, can_edit: Editable) -> list[Change]:
    """Of groups that can each be changed alone, those with the greatest gain first.

    Two lines may each make the other needless, and then only the first can go. So barriers on all pipes, which make
    much else needless, go before the rest. Where that choice had to be made, the opposite order is tried too.
    """

    def in_turn(turns: Sequence[Group]) -> list[Change]:
        made: list[Change] = []
        for group in sorted(turns, key=lambda group: not group.is_full_barrier):
            change = _change(group, trials, edits_of(made), trials.fault)
            if change and all(map(can_edit, change.edits)):
                made.append(change)
        return made

    plans = [in_turn(groups)]
    if any(change != _change(group, trials, (), trials.fault) for group, change in _barriers(groups, plans[0])):
        plans.append(in_turn(groups[::-1]))
    return min((_gainful(plan, trials, time) for plan in plans), key=lambda plan: time(edits_of(plan)))


def _barriers(groups: Sequence[Group], plan: Sequence[Change]) -> Iterator[tuple[Group, Change | None]]:
    made = {change.edits[0].line: change for change in plan}
    return ((group, made.get(group.lines[0])) for group in groups if group.is_full_barrier)


def _gainful(plan: list[Change], trials: Trials, time: Timer) -> list[Change]:
    """Without the changes that gain nothing."""
    for change in plan[::-1]:
        fewer = [each for each in plan if each is not change]
        if time(edits_of(fewer)) <= time(edits_of(plan)) and not trials.fault(edits_of(fewer)):
            plan = fewer
    return plan if time(edits_of(plan)) < time(()) else []
