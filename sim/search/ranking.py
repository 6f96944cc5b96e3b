"""What `tune` found, and which of it to list and to recommend."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sim.answers.run import check, simulate
from sim.checker.findings import Finding
from sim.chips import Chip, preset
from sim.lang.config import Config, Value
from sim.offers.facts import EVIDENCE_NOTES
from sim.offers.grid import Grid
from sim.offers.search import Search
from sim.support.progress import counted

if TYPE_CHECKING:
    import pandas as pd

from sim.answers.fixing import TIE

TOO_SLOW = "too slow by a lower bound"
FAR = "next to none of the fastest, and so not timed"
UNLISTED = "no faster than those listed, and so not checked"
_HARMLESS = "unwritten-read"  # asks only for a cleared workspace, as some of upstream's own defaults do


@dataclass(frozen=True)
class Candidate:
    """A configuration that is `ok`, with its predicted time."""

    config: Config
    time_us: float
    workspace_bytes: int
    evidence: str
    warnings: tuple[Finding, ...] = ()
    gain: float | None = None  # the share of the defaults' time that it saves; None if those are not ok
    tied: bool = False  # within TIE of the fastest
    grid: Grid | None = field(default=None, compare=False, repr=False)  # in which it was found
    needs_edit: bool = False  # the kernel's public source and scripts cannot build it as they are

    @property
    def risky(self) -> bool:
        return any(w.explains != _HARMLESS != w.rule and not w.unavoidable for w in self.warnings)

    @property
    def constants(self) -> dict[str, Value]:
        """Those that were searched."""
        return self._grid.constants(self.config)

    @cached_property
    def distance(self) -> tuple[int, float]:
        """From measured ground, or else from the defaults."""
        return self._grid.distance(self.config)

    @cached_property
    def family(self) -> Hashable:
        return self._grid.family(self.config)

    @cached_property
    def _grid(self) -> Grid:
        return self.grid or Search.of(self.config, preset(self.config.default_chip)).grid()


def fastest_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda c: (c.time_us, c.risky, c.needs_edit, c.distance, c.workspace_bytes))


def one_of_each_family(ranked: Iterable[Candidate]) -> list[Candidate]:
    first: dict[Hashable, Candidate] = {}
    for candidate in ranked:
        first.setdefault(candidate.family, candidate)
    return list(first.values())


def safest(ranked: Sequence[Candidate]) -> Sequence[Candidate]:
    """Those without a risk, unless all have one."""
    return [candidate for candidate in ranked if not candidate.risky] or ranked


def nearest_tied(ranked: Sequence[Candidate]) -> Candidate | None:
    """Of those tied with the fastest, the nearest to known ground. A risky one only if all are."""
    safe = safest(ranked)
    tied = [candidate for candidate in safe if candidate.time_us <= ranked[0].time_us * (1 + TIE)] or safe[:1]
    return min(tied, key=lambda candidate: (candidate.distance, candidate.needs_edit), default=None)


@dataclass(frozen=True, eq=False)
class Tuning:
    config: Config  # as it was given
    chip: Chip
    top: int
    simulated: Sequence[Candidate]  # fastest first. Those with the same streams shared one run
    dropped: dict[str, int]  # the rest of the grid, by reason
    default: Candidate | None
    runs: int
    not_checked: Sequence[str] = ()  # of some that are listed
    exact: bool = False
    records: Mapping[Config, dict[str, Any]] = field(default_factory=dict, repr=False)  # those that the search kept

    def record_of(self, candidate: Candidate) -> dict[str, Any]:
        """The JSON of its `run`."""
        return self.records.get(candidate.config) or simulate(candidate.config, self.chip, exact=self.exact).to_dict()

    @cached_property
    def grid(self) -> Grid:
        return Search.of(self.config, self.chip).grid()

    @cached_property
    def recommended(self) -> Candidate | None:
        return nearest_tied(self.simulated)

    @cached_property
    def unedited(self) -> Candidate | None:
        """The fastest that needs no edit of the source. A risky one only if all those are."""
        return next(iter(safest([candidate for candidate in self.simulated if not candidate.needs_edit])), None)

    @cached_property
    def best(self) -> list[Candidate]:
        """The fastest, the recommended and the unedited, then others no slower than the defaults: `top` at most."""
        if self.recommended is None:
            return []
        fastest, *others = one_of_each_family(self.simulated)
        named = {c.config: c for c in (self.recommended, self._wanted_unedited) if c and c is not fastest}
        families = {candidate.family for candidate in named.values()}
        others = [c for c in others if (c.gain or 0) >= 0 and c.family not in families]
        return [fastest, *fastest_first([*named.values(), *others][: self.top - 1])]

    @cached_property
    def listed(self) -> list[Candidate]:
        """`best`, with the unedited one even if `top` leaves it no place."""
        wanted = self._wanted_unedited
        return fastest_first([*self.best, wanted]) if wanted and wanted not in self.best else self.best

    @property
    def _wanted_unedited(self) -> Candidate | None:
        return self.unedited if any(candidate.needs_edit for candidate in self.simulated) else None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of `simulated`, fastest first, with every constant."""
        import pandas as pd

        figures = ("time_us", "gain", "tied", "risky", "needs_edit", "evidence", "workspace_bytes")
        rows = [
            each.config.as_dict()
            | {"chip": self.chip.name, "recommended": each is self.recommended}
            | {name: getattr(each, name) for name in figures}
            for each in self.simulated
        ]
        columns = dict.fromkeys([*self.config.constants(), "chip", *figures, "recommended"])
        return pd.DataFrame(rows, columns=list(columns))

    def summary(self, launches: int = 1) -> list[str]:
        """Sentences. `launches` is a layer's batch size times its heads."""
        if self.recommended is None:
            return [self._nothing_legal(), self._counts()]
        fastest, chosen = self.best[0], self.recommended
        lines = [f"Fastest{', and recommended' * (chosen is fastest)}: {self._describe(fastest)}"]
        if (tied := sum(candidate.tied for candidate in self.simulated)) > 1:
            which = f"of those that were {'timed' if self.grid.rules_suffice else 'checked'}"
            lines.append(f"{tied:,} {which} are tied: they are within {TIE:.0%}, about the model's error.")
        if chosen is not fastest:
            why = f"the tied one nearest to {self.grid.ground}" if chosen.tied else "the fastest without a risk"
            lines.append(f"Recommended, as {why}: {self._describe(chosen)}")
        lines += [f"The recommended one has a warning. {warning.message}" for warning in chosen.warnings]
        if fastest.needs_edit or chosen.needs_edit:
            found = self._describe(self.unedited) if self.unedited else "there is none for this problem."
            lines.append(f"{self.grid.unedited_title}: {found}")
        lines += [f"Not checked: {what}." for what in self.not_checked]
        if self.default is None:
            lines.append("The default constants are not ok for this shape, so no gain is given.")
        if launches > 1:
            lines.append(
                f"A launch is taken as one head, and a layer as {launches:,} launches back to back, which overlap "
                f"nothing: {launches * chosen.time_us:,.1f} µs with the recommended constants."
            )
            lines += filter(None, [self.grid.many_heads])
        return [*lines, self._counts()]

    def _describe(self, candidate: Candidate) -> str:
        gain = ""
        if self.default and candidate.gain:
            change = f"{abs(candidate.gain):.1%} {'less' if candidate.gain > 0 else 'more'}"
            gain = f", {change} than the defaults' {self.default.time_us:,.2f}"
        elif self.default:
            gain = ", the defaults' time"
        return (
            f"{self.config.spell(candidate.constants)}. {candidate.time_us:,.2f} µs{gain} "
            f"({candidate.evidence}: {EVIDENCE_NOTES[candidate.evidence]})."
        )

    def _nothing_legal(self) -> str:
        fix = check(self.config, self.chip).fix_in_words
        remedy = fix and f" Fix: {fix}."
        return f"No {self.grid.point} is ok for {self.config.describe()} on {self.chip.name}.{remedy}"

    def _counts(self) -> str:
        total = len(self.simulated) + sum(self.dropped.values())
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        kept = f"{len(self.simulated):,} were timed{'' if self.grid.rules_suffice else ' and found ok'}"
        timed = f"Of {total:,} candidates, {kept}, in {counted(self.runs, 'simulation')}."
        return f"{timed} The others fell out: {reasons}." if reasons else timed
