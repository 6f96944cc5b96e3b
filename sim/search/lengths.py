"""A layer at several lengths: the best constants for each, beside what public kernels take for the same work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.analysis.roofline import roofline
from sim.answers.run import ChipLike, record
from sim.chips import Chip, load_chip
from sim.kernels.registry import CONFIGS, forms_of
from sim.lang.config import Config
from sim.lang.declaring import declaration
from sim.offers.forms import Rival
from sim.search.ranking import Candidate, Tuning
from sim.search.tune import tune
from sim.support.errors import InputError
from sim.support.progress import Progress, counted, unreported

__all__ = ["Length", "tune_length", "tune_lengths"]

_STEPS = 100  # of progress, for each length


class Beside(NamedTuple):
    """The same work on a public kernel, at its fastest."""

    rival: Rival
    found: Candidate | None
    note: str  # what differs; or why it cannot do the work

    @property
    def time_us(self) -> float | None:
        return self.rival.launches * self.found.time_us if self.found else None

    @property
    def remark(self) -> str:
        """What a table's cell leaves unsaid."""
        if self.found is None:
            return f"Not with {self.rival.title}: {self.note}."
        how = ["one launch for each head, back to back"] * (self.rival.launches > 1)
        how += [self.note, self.found.config.spell(self.found.config.sources())]
        return f"The time with {self.rival.title}: {'; '.join(filter(None, how))}." * any(how)

    def __str__(self) -> str:
        title, launches = self.rival.title, self.rival.launches
        if self.found is None:
            return self.remark
        config = self.found.config
        count = f", in {launches:,} launches back to back" * (launches > 1)
        constants = config.spell(self.found.constants | config.sources())
        return f"With {title}{self.note and f' ({self.note})'}: {self.time_us:,.2f} µs{count}, at {constants}."


@dataclass(frozen=True, eq=False)
class Length:
    """One row of the table."""

    tuning: Tuning
    beside: Mapping[str, Beside]

    @property
    def best(self) -> Candidate | None:
        return self.tuning.best[0] if self.tuning.best else None

    def peak_share(self, candidate: Candidate) -> float:
        """Of the cubes' peak, over the whole time. Only the scores that the mask leaves count as work."""
        config, chip = candidate.config, self.tuning.chip
        flops: float = declaration(config, chip).flops or record(config, chip).totals.flops
        return flops / candidate.time_us / 1e6 / roofline(chip).peak_tflops

    def remarks(self) -> list[str]:
        """What the figures do not show."""
        if self.best is None:
            lines = self.tuning.summary()[:1]
        else:
            lines = ["The best is a what-if: no public source builds it."] * self.best.needs_edit
            lines += [w.message for w in self.best.warnings if not (w.explains or w.rule.startswith("what-if"))]
        return [*lines, *(each.remark for each in self.beside.values() if each.remark)]

    def to_dict(self, candidate: Candidate) -> dict[str, Any]:
        """What a line of `tune --json` gains, for a layer."""
        keys: dict[str, Any] = {"peak_share": self.peak_share(candidate)} if self.beside else {}
        for key, each in self.beside.items():
            config = each.found and each.found.config.as_dict()
            keys |= {f"{key}_us": each.time_us, f"{key}_config": config, f"{key}_note": str(each)}
        return keys


def varied_constants(configs: Sequence[Config]) -> list[str]:
    """Those of the problem that tell a table's rows apart."""
    problem = (name for name, spec in configs[0].constants().items() if spec.group == "Problem")
    return [name for name in problem if name in ("s0", "s1") or len({getattr(each, name) for each in configs}) > 1]


def shared_remarks(rows: Sequence[Length]) -> list[str]:
    """Each once, after the numbers of its rows."""
    numbers: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        for remark in row.remarks():
            numbers.setdefault(remark, []).append(str(number))
    return [f"Row{'s' * (len(each) > 1)} {', '.join(each)}. {remark}" for remark, each in numbers.items()]


def tune_lengths(configs: Sequence[Config], chip: ChipLike, progress: Progress | None = None) -> list[Length]:
    chip, report, rows = load_chip(chip), progress or unreported, list[Length]()

    def within(done: int, total: int) -> None:
        report(len(rows) * _STEPS + _STEPS * done // total, len(configs) * _STEPS)

    for config in configs:
        rows.append(tune_length(config, chip, progress=within))
    return rows


def tune_length(
    config: Config, chip: ChipLike, *, top: int = 1, progress: Progress | None = None, exact: bool = False
) -> Length:
    chip, report, reached = load_chip(chip), progress or unreported, 0
    rivals = list(forms_of(config).rivals(config, chip))

    def of_search(number: int) -> Progress:
        def within(done: int, total: int) -> None:
            nonlocal reached  # a search counts each of its phases from 0
            reached = max(reached, number * _STEPS + _STEPS * done // max(total, 1))
            report(reached, (1 + len(rivals)) * _STEPS)

        return within

    tuning = tune(config, chip, top=top, progress=of_search(0), exact=exact)
    beside = {rival.key: _beside(rival, tuning, chip, of_search(at), exact) for at, rival in enumerate(rivals, 1)}
    report(1, 1)
    return Length(tuning, beside)


def _beside(rival: Rival, ours: Tuning, chip: Chip, progress: Progress, exact: bool) -> Beside:
    if rival.constants is None:
        return Beside(rival, None, rival.note)
    if rival.kernel == ours.config.kernel and not rival.edits and ours.unedited:
        return Beside(rival, ours.unedited, rival.note)
    try:
        config = CONFIGS[rival.kernel]().replace(rival.constants)
        tuning = tune(config, chip, top=1, progress=progress, edits=rival.edits, exact=exact)
    except InputError as error:
        return Beside(rival, None, str(error))
    if tuning.best:
        return Beside(rival, tuning.best[0], rival.note)
    return Beside(rival, None, f"none of {counted(sum(tuning.dropped.values()), 'candidate')} is ok for this shape")
