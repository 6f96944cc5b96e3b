"""All that is known about a run's lines. It grows step by step, the quick answers first."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from explorer.sources import Sources
from sim import InputError, Result
from sim.analysis.lines import LineCost
from sim.answers.floor import Floor, floor_of
from sim.answers.line_costs import LineCosts, line_costs
from sim.answers.patches import Patch
from sim.answers.synchronisation import Sync, SyncLine, sync_of
from sim.answers.waste import Waste, waste_of
from sim.program.sites import Frame
from sim.support.progress import Progress, unreported


@dataclass(frozen=True, eq=False)
class Study:
    result: Result
    sources: Sources
    costs: LineCosts | None = None
    floor: Floor | None = None
    waste: list[Waste] = dataclasses.field(default_factory=list)
    sync: Sync | None = None
    patch: Patch | None = None
    refusals: tuple[str, ...] = ()
    steps_taken: int = 0

    def key(self, line: LineCost | SyncLine) -> str:
        return self.sources.key(Frame(line.path, line.line))

    @cached_property
    def margin(self) -> dict[str, LineCost]:
        """A line that both issues and calls shows the calls, which hold the most."""
        return {self.key(cost): cost for cost in (*self.costs.lines, *self.costs.calls)} if self.costs else {}

    @cached_property
    def waits(self) -> dict[str, SyncLine]:
        return {self.key(line): line for line in self.sync.sync} if self.sync else {}

    @property
    def next_step(self) -> "Step | None":
        return STEPS[self.steps_taken] if self.result.time_us and self.steps_taken < len(STEPS) else None

    def advanced(self, progress: Progress = unreported) -> "Study":
        """A step that is refused leaves its reason, and the others go on."""
        step = STEPS[self.steps_taken]
        try:
            found = {step.field: step.work(self, progress)}
        except InputError as error:
            found = {"refusals": (*self.refusals, f"{step.label}: {error}")}
        return dataclasses.replace(self, **found, steps_taken=self.steps_taken + 1)


class Step(NamedTuple):
    label: str
    field: str
    work: Callable[[Study, Progress], Any]


STEPS = (
    Step("Timing each line", "costs", lambda study, progress: line_costs(study.result, progress, simulated=False)),
    Step("Freeing the dearest lines", "costs", lambda study, progress: line_costs(study.result, progress)),
    Step("Finding the floor", "floor", lambda study, _: floor_of(study.result)),
    Step("Looking for waste", "waste", lambda study, progress: waste_of(study.result, progress)),
    Step("Judging each wait", "sync", lambda study, progress: sync_of(study.result, progress=progress)),
    Step("Proving the patch", "patch", lambda study, _: study.sync and study.sync.patch),
)


def begun(result: Result, before: Study | None = None) -> Study:
    """Another block of the same launch keeps what is known, since the figures are the whole launch's."""
    if before and _launch_of(before.result) == _launch_of(result):
        return dataclasses.replace(before, result=result, sources=Sources(result))
    return Study(result, Sources(result))


def studied(result: Result) -> Study:
    """Up to the waits, which take several runs to judge."""
    study = begun(result)
    while (step := study.next_step) and step.field != "sync":
        study = study.advanced()
    return study


def _launch_of(result: Result) -> tuple[object, ...]:
    return result.config, result.chip, result.verdict
