"""A layer at several lengths: the best constants for each, beside what public kernels take for the same work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.analysis.roofline import roofline
from sim.answers.run import ChipLike, record
from sim.chips import Chip, load_chip
from sim.formats.models import Model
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
    asked: Config  # the layer, also where another kernel serves it

    @property
    def is_decoded(self) -> bool:
        return self.tuning.config.kernel != self.asked.kernel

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
        if self.is_decoded:
            config = self.tuning.config
            problem = (name for name, spec in config.constants().items() if spec.group == "Problem")
            own = {n: value for n in problem if (value := getattr(config, n)) and value != getattr(self.asked, n, None)}
            return [f"A decoding step, so it runs on {config.kernel}, with {config.spell(own)}.", *lines]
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
    shown = {"s0", "s1"} - {name for each in configs for name in each.replaced()}
    return [name for name in problem if name in shown or len({getattr(each, name) for each in configs}) > 1]


def tuned_cells(rows: Sequence[Length]) -> list[dict[str, str | None]]:
    """The best constants of each row, by their columns' titles. A kernel leaves another's columns empty."""
    titles = {name: title for row in rows for name, title in row.tuning.grid.titles.items()}
    cells: list[dict[str, str | None]] = []
    for row in rows:
        best, own = row.best, row.tuning.grid.titles
        kernel = {"kernel": row.tuning.config.kernel} if any(each.is_decoded for each in rows) else {}
        found = {titles[name]: row.tuning.grid.cell(best.config, name) for name in own} if best else {}
        cells.append({**kernel, **dict.fromkeys(titles.values()), **found})
    return cells


def shared_remarks(rows: Sequence[Length]) -> list[str]:
    """Each once, after the numbers of its rows."""
    numbers: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        for remark in row.remarks():
            numbers.setdefault(remark, []).append(str(number))
    return [f"Row{'s' * (len(each) > 1)} {', '.join(each)}. {remark}" for remark, each in numbers.items()]


def tune_lengths(
    configs: Sequence[Config], chip: ChipLike, progress: Progress | None = None, model: Model | None = None
) -> list[Length]:
    """With a model, its decoding rows go to its decoder."""
    chip, report, rows = load_chip(chip), progress or unreported, list[Length]()

    def within(done: int, total: int) -> None:
        report(len(rows) * _STEPS + _STEPS * done // total, len(configs) * _STEPS)

    for config in configs:
        rows.append(tune_length(config, chip, progress=within, model=model))
    return rows


def tune_length(
    config: Config,
    chip: ChipLike,
    *,
    top: int = 1,
    progress: Progress | None = None,
    exact: bool = False,
    model: Model | None = None,
    records: bool = False,
) -> Length:
    chip, report, reached = load_chip(chip), progress or unreported, 0
    rivals = list(forms_of(config).rivals(config, chip))

    def of_search(number: int) -> Progress:
        def within(done: int, total: int) -> None:
            nonlocal reached  # a search counts each of its phases from 0
            reached = max(reached, number * _STEPS + _STEPS * done // max(total, 1))
            report(reached, (1 + len(rivals)) * _STEPS)

        return within

    served = model.serving(config) if model else config
    tuning = tune(served, chip, top=top, progress=of_search(0), exact=exact, records=records)
    beside = {rival.key: _beside(rival, tuning, chip, of_search(at), exact) for at, rival in enumerate(rivals, 1)}
    report(1, 1)
    return Length(tuning, beside, config)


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
