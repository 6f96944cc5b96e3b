"""The best constants for a shape: time what may be the fastest, and check what is listed."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from sim.answers.fixing import TIE
from sim.answers.run import ChipLike, check, result_of
from sim.checker.findings import DEADLOCK, OK, Finding
from sim.chips import Chip, load_chip
from sim.lang.config import Config
from sim.offers.facts import Facts
from sim.offers.grid import Variation
from sim.offers.numerics import Numerics
from sim.offers.rules import Rules
from sim.offers.search import Search
from sim.search.frontier import Frontier
from sim.search.ranking import UNLISTED, Candidate, Tuning, fastest_first
from sim.support.errors import InputError, PastLimit
from sim.support.progress import Progress, local_cores, unreported

if TYPE_CHECKING:
    from sim.answers.timing import Timing

__all__ = ["Candidate", "Tuning", "tune"]

_MOST_KEPT_BYTES = 2**25  # of a program that waits to be listed


def tune(
    config: Config, chip: ChipLike, *, top: int = 10, progress: Progress | None = None, exhaustive: bool = False,
    edits: bool = True, exact: bool = False, records: bool = False,
) -> Tuning:  # fmt: skip
    """`config` gives the problem. `exhaustive` simulates every legal candidate, to check the pruning against.

    Without `edits`, it tries only what the kernel's public source builds as it is. With `records`, the runs of the
    fastest are kept, so that `Tuning.record_of` need not repeat them.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    report = progress or unreported
    with ThreadPoolExecutor(local_cores()) as threads:  # the engine releases the GIL
        search = _Search(config, load_chip(chip), top, exhaustive, edits, exact, records, threads)
        search.start(report)
        search.explore(report)
        while not search.prove_listed(report):  # what fell out may have hidden others
            search.explore(report)
    tuning = search.outcome()
    report(1, 1)
    return tuning


class _Search:
    def __init__(
        self, config: Config, chip: Chip, top: int, exhaustive: bool, edits: bool, exact: bool, records: bool,
        threads: Executor,
    ) -> None:  # fmt: skip
        self._config, self._chip, self._top, self._exhaustive, self._threads = config, chip, top, exhaustive, threads
        self._edits, self._exact, self._wants_records = edits, exact, records
        self._timings: dict[Config, Timing] = {}
        self._records: dict[Config, dict[str, Any]] = {}
        self._grid = Search.of(config, chip).grid()
        self._grid.check()
        self._default = self._grid.default
        self._pinned = list(dict.fromkeys([self._default, config]))
        self._frontier = Frontier(self._grid, top, self._pinned, exhaustive)
        self._timed: dict[Config, Candidate] = {}
        self._times: dict[Hashable, float | str] = {}  # by run; or why it has none
        self._dropped: Counter[str] = Counter()
        self._not_checked: dict[Config, Sequence[str]] = {}  # of those that passed the full check
        self._first_error = ""
        self._workspace = functools.cache(lambda each: Facts.of(each, chip).workspace_bytes())
        self._tensor_bytes = sum(tensor.nbytes for tensor in Numerics.of(config, chip).tensors().values())

    def start(self, report: Progress) -> None:
        every = self._grid.parts()
        for part in every:
            report(0, len(every))
            if (gentlest := self._grid.gentlest(part)) and (reason := self._objection(gentlest)):
                self._dropped[reason] += len(self._frontier.unpinned(part))
            else:
                self._frontier.add(part)
        self._time(self._pinned)

    def explore(self, report: Progress) -> None:
        for done in itertools.count():
            ranked = fastest_first(self._timed.values())
            if (taken := self._frontier.take(ranked)) is None:
                return
            report(done, done + 1 + self._frontier.parts_left(ranked))
            part, variations = taken
            self._time(configs := self._varied(part.base, variations))
            self._frontier.place(configs, part)

    def _varied(self, base: Config, variations: Sequence[Variation]) -> list[Config]:
        configs = []
        for variation in variations:
            try:
                configs.append(base.replace(variation))
            except InputError as error:
                self._dropped[self._excuse(error)] += 1
        return configs

    def _time(self, configs: Sequence[Config]) -> None:
        legal = {}
        spread = self._threads.map if self._config.is_compiled else map
        for config, judged in zip(configs, spread(self._judge, configs), strict=True):
            if isinstance(judged, str):
                self._dropped[judged] += 1
            else:
                legal[config] = judged
        runs = {run: config for config in legal if (run := self._run_of(config)) not in self._times}
        self._times.update(zip(runs, self._threads.map(self._time_of, runs.values()), strict=True))
        for config, warnings in legal.items():
            if isinstance(time := self._times[self._run_of(config)], str):
                self._dropped[time] += 1
                continue
            workspace, evidence = self._workspace(config), Facts.of(config, self._chip).evidence()
            self._timed[config] = Candidate(
                config, time, workspace, evidence, warnings, grid=self._grid, needs_edit=self._grid.needs_edit(config)
            )
        if self._timings:
            self._timings = {each: self._timings[each] for each in self._listed() if each in self._timings}

    def prove_listed(self, report: Progress) -> bool:
        """Whether it had all passed the full check already. That has the last word on the warnings too."""
        unproved = [config for config in self._listed() if config not in self._not_checked]
        for done, config in enumerate(unproved):
            report(done, len(unproved))
            try:
                reason = self._prove(config)
            except InputError as error:
                reason = self._excuse(error, config)
            if reason:
                self._dropped[reason] += 1
                del self._timed[config]
        return not unproved

    def outcome(self) -> Tuning:
        self._dropped += self._frontier.left_out(fastest_first(self._timed.values()))
        if not self._grid.rules_suffice:
            proved = {config: found for config, found in self._timed.items() if config in self._not_checked}
            self._dropped[UNLISTED], self._timed = len(self._timed) - len(proved), proved
        gaps = dict.fromkeys(gap for config in self._listed() for gap in self._not_checked[config])
        return dataclasses.replace(self._ranking(), not_checked=tuple(gaps), exact=self._exact, records=self._records)

    def _listed(self) -> list[Config]:
        tuning = self._ranking()
        named = (*tuning.best, tuning.recommended, tuning.unedited, tuning.default)
        return list(dict.fromkeys(each.config for each in named if each))

    def _prove(self, config: Config) -> str | None:
        """Why it cannot be listed, if so."""
        timing = self._timings.pop(config, None)
        checked = result_of(config, self._chip, timing) if timing else check(config, self._chip)
        if ruling := next((finding for finding in checked.findings if finding.rules_out), None):
            return _reason(ruling)
        if timing:
            self._records[config] = checked.to_dict()
        self._timed[config] = dataclasses.replace(self._timed[config], warnings=tuple(checked.findings))
        self._not_checked[config] = checked.proof.not_checked if checked.proof else ()
        return None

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

    def _run_of(self, config: Config) -> Hashable:
        if self._exhaustive:
            return config
        # Past L2, the size of the rings counts even where the instructions are alike.
        workspace = self._workspace(config)
        return self._grid.run_key(config), workspace * (workspace + self._tensor_bytes > self._chip.l2_bytes)

    def _time_of(self, config: Config) -> float | str:
        from sim.answers.timing import Timing  # loads numba

        try:
            time = (timing := Timing(config, self._chip, self._exact)).time_us()
        except InputError as error:
            return self._excuse(error, config)
        if self._wants_records and timing.program.calls.nbytes <= _MOST_KEPT_BYTES:
            self._timings[config] = timing
        return DEADLOCK if time is None else time

    def _excuse(self, error: InputError, config: Config | None = None) -> str:
        """A point that the kernel's file cannot run falls out, unless it is the one that the user gave."""
        if isinstance(error, PastLimit):
            return "past the size limit"
        if config == self._config:
            raise error
        self._first_error = self._first_error or str(error)
        return f"with an error (the first: {self._first_error})"

    def _judge(self, config: Config) -> str | tuple[Finding, ...]:
        """Why it cannot be proposed, or else its warnings."""
        if reason := self._objection(config):
            return reason
        if not self._edits and self._grid.needs_edit(config):
            return "in need of a source edit"
        return tuple(Rules.of(config, self._chip).findings())

    def _objection(self, config: Config) -> str | None:
        """Short of the full check."""
        try:
            ruling = Search.of(config, self._chip).objection()
        except InputError as error:
            return self._excuse(error, config)
        return _reason(ruling) if ruling else None


def _reason(ruling: Finding) -> str:
    return f"{'race' if ruling.verdict == OK else ruling.verdict} ({ruling.rule})"
