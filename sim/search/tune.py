"""The best constants for a shape: simulate in order of a lower bound, until the bound rules out the rest."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

from sim.checker.findings import DEADLOCK, OK, Finding
from sim.chips import Chip, load_chip
from sim.errors import InputError
from sim.kernels.attention.attention import Attention
from sim.kernels.model import Changes
from sim.kernels.registry import kernel_of
from sim.progress import Progress, local_cores, unreported
from sim.run import ChipLike, check, unproved_time_us
from sim.search.bounds import TilingBound
from sim.search.space import (
    PERIODS,
    PIPELINE,
    PIPELINES,
    TILING,
    gentlest,
    stream_key,
    tilings,
    values_of,
    with_defaults,
)
from sim.search.tuning import TIE, TOO_SLOW, Candidate, Tuning, fastest_first, one_of_each_family

__all__ = ["Candidate", "Tuning", "tune"]


def tune(
    config: Attention, chip: ChipLike, *, top: int = 10, progress: Progress | None = None, exhaustive: bool = False
) -> Tuning:
    """`config` gives the problem. `exhaustive` simulates every legal candidate, to check the pruning against."""
    if not isinstance(config, Attention):
        raise InputError(f"tune searches the constants of attention, not of {config.kernel}: use sweep")
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    report = progress or unreported
    with ThreadPoolExecutor(local_cores()) as threads:  # the engine releases the GIL
        search = _Search(config, load_chip(chip), top, exhaustive, threads)
        queue = search.bounded_batches(report)
        search.time(search.pinned)
        for done, (bound, tiling, period) in enumerate(queue):
            cutoff = search.cutoff()
            pipelines = [pipeline for pipeline in PIPELINES if pipeline["cons_sync_period"] == period]
            if bound > cutoff:
                search.drop(TOO_SLOW, tiling, pipelines)
                continue
            report(done, sum(later <= cutoff for later, _, _ in queue))
            search.time([c for pipeline in pipelines if (c := tiling.replace(pipeline)) not in search.pinned])
    report(1, 1)
    return search.outcome()


class _Search:
    def __init__(self, config: Attention, chip: Chip, top: int, exhaustive: bool, threads: Executor) -> None:
        self._config, self._chip, self._top, self._exhaustive, self._threads = config, chip, top, exhaustive, threads
        self._kernel, self._default = kernel_of(config), with_defaults(config)
        self.pinned = list(dict.fromkeys([self._default, config]))  # timed whatever their bound
        self._timed: dict[Attention, Candidate] = {}
        self._times: dict[object, float | None] = {}  # by run; None for a deadlock
        self._dropped: Counter[str] = Counter()

    def bounded_batches(self, report: Progress) -> list[tuple[float, Attention, int]]:
        """A bound, a tiling and a period for each batch of candidates, lowest bound first."""
        batches = []
        every = list(tilings(self._config, self._chip))
        for tiling in every:
            report(0, len(every))
            if isinstance(reason := self._judge(gentlest(tiling)), str):
                self.drop(reason, tiling, PIPELINES)
                continue
            bound = None if self._exhaustive else TilingBound(gentlest(tiling), self._chip)
            batches += [(bound.time_us(period) if bound else 0.0, tiling, period) for period in PERIODS]
        return sorted(batches, key=lambda batch: batch[0])

    def drop(self, reason: str, tiling: Attention, pipelines: Sequence[Changes]) -> None:
        """The pinned configurations are left out, as they are counted on their own."""
        pinned = [config for config in self.pinned if values_of(config, TILING) == values_of(tiling, TILING)]
        self._dropped[reason] += len(pipelines) - sum(values_of(config, PIPELINE) in pipelines for config in pinned)

    def time(self, configs: Sequence[Attention]) -> None:
        legal = {}
        for config in configs:
            if isinstance(judged := self._judge(config), str):
                self._dropped[judged] += 1
            else:
                legal[config] = judged
        runs = {run: config for config in legal if (run := self._run_of(config)) not in self._times}
        times = self._threads.map(lambda config: unproved_time_us(config, self._chip), runs.values())
        self._times.update(zip(runs, times, strict=True))
        for config, warnings in legal.items():
            if (time := self._times[self._run_of(config)]) is None:
                self._dropped[DEADLOCK] += 1
                continue
            workspace = self._kernel.workspace_bytes(config, self._chip)
            evidence = self._kernel.evidence(config, self._chip)
            self._timed[config] = Candidate(config, time, workspace, evidence, warnings)

    def cutoff(self) -> float:
        """A slower candidate could not be listed, tied or recommended."""
        ranked = fastest_first(self._timed.values())
        safe = next((candidate.time_us for candidate in ranked if not candidate.risky), math.inf)
        if safe == math.inf:
            return math.inf
        last_places = [*one_of_each_family(ranked)[self._top - 1 : self._top], self._timed.get(self._default)]
        listed = min((candidate.time_us for candidate in last_places if candidate), default=math.inf)
        return max(listed, safe, ranked[0].time_us * (1 + TIE))

    def outcome(self) -> Tuning:
        """Whatever it lists has passed the checker, which has the last word on the warnings too."""
        proved: set[Attention] = set()
        while True:
            tuning = self._ranking()
            listed = {candidate.config for candidate in (*tuning.best, tuning.recommended, tuning.default) if candidate}
            if listed <= proved:
                return tuning
            for config in listed - proved:
                findings = check(config, self._chip).findings
                if ruling := next((finding for finding in findings if finding.rules_out), None):
                    self._dropped[_reason(ruling)] += 1
                    del self._timed[config]
                else:
                    self._timed[config] = dataclasses.replace(self._timed[config], warnings=tuple(findings))
            proved |= listed

    def _ranking(self) -> Tuning:
        ranked, default = fastest_first(self._timed.values()), self._timed.get(self._default)
        rated = {
            c.config: dataclasses.replace(
                c,
                gain=1 - c.time_us / default.time_us if default else None,
                tied=c.time_us <= ranked[0].time_us * (1 + TIE),
            )
            for c in ranked
        }
        dropped = dict((+self._dropped).most_common())
        simulated, runs = list(rated.values()), len(self._times)
        return Tuning(self._config, self._chip, self._top, simulated, dropped, rated.get(self._default), runs)

    def _run_of(self, config: Attention) -> object:
        return config if self._exhaustive else stream_key(config)

    def _judge(self, config: Attention) -> str | tuple[Finding, ...]:
        """Why the rules keep it from being proposed, or else its warnings."""
        try:
            findings = self._kernel.rejections(config, self._chip) or self._kernel.hazards(config, self._chip)
        except InputError:
            return "past the size limit"
        if ruling := next((finding for finding in findings if finding.rules_out), None):
            return _reason(ruling)
        return tuple(findings)


def _reason(ruling: Finding) -> str:
    return f"{'race' if ruling.verdict == OK else ruling.verdict} ({ruling.rule})"
