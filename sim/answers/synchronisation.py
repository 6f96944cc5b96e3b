"""`sync`: which of a kernel's waits are needed, and the patch that drops the others and adds those that it lacks."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sim.answers.patches import Patch, Patcher, files_to_patch
from sim.answers.results import Result
from sim.answers.run import ChipLike, Subject, simulate
from sim.answers.shapes import Problem, other_shapes
from sim.chips import load_chip
from sim.lang.config import Config
from sim.patching.callers import Callers
from sim.support.errors import InputError
from sim.support.progress import Progress, counted, unreported
from sim.waits.changes import NEEDED, REMOVABLE, REMOVE, REPLACEABLE, Edit, edits_of

Case = Config | tuple[Config, ChipLike]


class SyncLine(NamedTuple):
    site: str
    status: str
    reason: str
    time_us: float | None  # after its change alone
    path: str
    line: int

    def to_dict(self) -> dict[str, Any]:
        return {"site": self.site, "status": self.status, "reason": self.reason, "time_us": self.time_us}


@dataclass(frozen=True, eq=False, kw_only=True)
class Sync(Result):
    """A run, and each line that synchronises, in the order of the source."""

    sync: Sequence[SyncLine] = ()
    judged_for: Sequence[str] = ()  # the other problems
    make_patch: Callable[[], Patch] = field(default=Patch, repr=False)

    @cached_property
    def patch(self) -> Patch:
        """It is recorded and proved afresh, when it is first asked for."""
        return self.make_patch()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"sync": [line.to_dict() for line in self.sync]}

    def summary(self) -> list[tuple[str, str]]:
        statuses = [line.status for line in self.sync]
        counts = ", ".join(f"{statuses.count(each)} {each}" for each in (NEEDED, REMOVABLE, REPLACEABLE))
        lines = [("sync", f"{counted(len(statuses), 'line')}: {counts}")]
        lines += [("also for", "; ".join(self.judged_for))] * bool(self.judged_for)
        return super().summary() + lines * bool(statuses)


def sync(
    config: Subject, chip: ChipLike | None = None, *, cases: Iterable[Case] = (), progress: Progress | None = None,
    exact: bool = False,
) -> Sync:  # fmt: skip
    """A change must also hold on `cases`, which are of the same kernel, and on shorter and longer problems."""
    return sync_of(simulate(config, chip, progress=progress, exact=exact), cases=cases, progress=progress)


def sync_of(result: Result, *, cases: Iterable[Case] = (), progress: Progress | None = None) -> Sync:
    from sim.answers.sync_study import study_of  # loads numba

    problems = [*(_problem(result, case) for case in cases), *(other_shapes(result) if result.time_us else ())]
    distinct = {(each.config, each.chip): each for each in problems}
    others = [each for key, each in distinct.items() if key != (result.config, result.chip)]
    files = files_to_patch(result.config, result.proof.program.language if result.proof else "python")
    callers = Callers(files, {site for _, site in result.proof.program.lines()} if result.proof else ())
    found = study_of(result, others, callers.can_edit, progress or unreported)

    def make_patch() -> Patch:
        patch = Patcher(result, others, files).patch(
            list(map(callers.placed, found.changes)), found.by_hand, found.unrepaired
        )
        named = {edit.line for edit in edits_of([*found.changes, *found.by_hand])}
        idle = [
            f"{each.line} is {each.status} by itself, and would gain nothing more. "
            f"It is not in the patch, since {files.obstacle(edit)}."
            for each in found.lines
            if each.change and each.line not in named and not callers.can_edit(edit := Edit(REMOVE, each.line))
        ]
        return dataclasses.replace(patch, by_hand=[*patch.by_hand, *idle])

    run = {each.name: getattr(result, each.name) for each in dataclasses.fields(Result)}
    lines = [SyncLine(str(at), status, reason, time, at.path, at.line) for at, status, reason, time, _ in found.lines]
    return Sync(**run, sync=lines, judged_for=found.proved_for, make_patch=make_patch)


def _problem(result: Result, case: Case) -> Problem:
    config, chip = (case[0], load_chip(case[1])) if isinstance(case, tuple) else (case, result.chip)
    if type(config) is not type(result.config) or not config.constants():
        raise InputError(f"each of the cases must be a configuration of {result.config.kernel}")
    return Problem.beside(result, config, chip)
