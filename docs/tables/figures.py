"""The manual's tables of accuracy: boards' timings beside what is predicted today."""

import functools
import statistics
from collections.abc import Callable, Iterable, Sequence

from docs.tables.markdown import table
from sim import Chip
from sim.board import a5, hbm, operators, published
from sim.board.calibration import PRIORS
from sim.board.gemm import gemm_rows
from sim.board.published import CALIBRATE, PublishedRow, predicted_us
from sim.chips import preset
from sim.lang.config import spell_value

Compared = Sequence[tuple[PublishedRow, float]]

_TIMES = ("measured µs", "predicted µs", "error")


@functools.cache
def _a5() -> Compared:
    rows = a5.a5_rows()
    return list(zip(rows, a5.predict(rows).tolist(), strict=True))


@functools.cache
def _matmul() -> list[tuple[str, float, float]]:
    return [(row.label, row.measured_us, predicted_us(row.config, row.chip)) for row in gemm_rows()]


def _beside(measured: float, predicted: float) -> tuple[str, str, str]:
    places = 1 if measured < 1000 else 0
    return f"{measured:,.{places}f}", f"{predicted:,.{places}f}", f"{predicted / measured - 1:+.1%}"


def _fitted(use: str) -> str:
    return "yes" if use == CALIBRATE else "no"


def _spread(errors: Sequence[float]) -> tuple[int, str, str]:
    return len(errors), f"{statistics.fmean(map(abs, errors)):.1%}", f"{max(errors, key=abs):+.1%}"


def _dashed(cells: Iterable[object]) -> list[object]:
    return ["–" if cell is None else cell for cell in cells]


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def errors() -> str:
    groups: dict[tuple[str, str], list[float]] = {}
    for name, compared in ("attention, 910B2", published.predictions()), ("`lite`, 950PR", _a5()):
        for row, time in sorted(compared, key=lambda pair: pair[0].use != CALIBRATE):
            groups.setdefault((name, _fitted(row.use)), []).append(row.error(time))
    groups["matmul, 910B1", "yes"] = [predicted / measured - 1 for _, measured, predicted in _matmul()]
    lines = ((*key, *_spread(found)) for key, found in groups.items())
    return table(("Kernel", "Fitted", "Rows", "Mean error", "Worst"), lines)


def fitted_figures() -> str:
    on_a2, on_a5, figures = preset("910B2"), preset("950PR_9589"), Chip.figures()
    fitted = [(on_a2, (*PRIORS, *hbm.FIGURES)), (on_a5, (*a5.FIGURES, *hbm.FIGURES))]
    lines = (
        (f"`{name}`", figures[name].unit, *(f"{getattr(chip, name):g}" if name in own else "" for chip, own in fitted))
        for name in dict.fromkeys(name for _, own in fitted for name in own)
    )
    return table(("Fitted figure", "Unit", "A2/A3", "A5"), lines)


def never_measured() -> str:
    return f"Of attention:\n\n{_bullets(published.NEVER_MEASURED)}\n\nOf `lite` on A5:\n\n{_bullets(a5.NEVER_MEASURED)}"


def _published(compared: Compared) -> str:
    """A column for each constant in which the rows differ."""
    configs = [row.config for row, _ in compared]
    varied = [name for name in configs[0].constants() if len({getattr(config, name) for config in configs}) > 1]
    lines = []
    for row, time in compared:
        constants = (spell_value(getattr(row.config, name)) for name in varied)
        lines.append((row.series, _fitted(row.use), *constants, *_beside(row.measured_us, time)))
    return table(("series", "fitted", *varied, *_TIMES), lines)


def attention_timings() -> str:
    compared = published.predictions()
    sources = {row.series: row.source for row, _ in compared}
    methods = (f"`{series}`: {published.method_of(series)} Source: `{source}`." for series, source in sources.items())
    return f"{_bullets(methods)}\n\n{_published(compared)}"


def a5_timings() -> str:
    return _published(_a5())


def matmul_timings() -> str:
    return table(("run", *_TIMES), ((label, *_beside(*times)) for label, *times in _matmul()))


def operator_agreement() -> str:
    lines = (_dashed(each.cells()) for each in operators.agreements(operators.predictions()))
    return table(operators.AGREEMENT_TITLES, lines)


def operator_timings() -> str:
    """A case that two chips have timed is one line."""
    by_case: dict[str, list[operators.Predicted]] = {}
    for each in sorted(operators.predictions(), key=lambda each: each.row.board):
        by_case.setdefault(each.row.title, []).append(each)
    pairs = [rows for rows in by_case.values() if rows[1:]]
    titles = ("case", "shape", *(title for each in pairs[0] for title in (f"{each.row.board} µs", "ours", "ratio")))
    paired = (
        _dashed([rows[0].row.title, rows[0].row.shape, *(cell for each in rows for cell in each.cells()[3:])])
        for rows in pairs
    )
    single = (_dashed(rows[0].cells()) for rows in by_case.values() if not rows[1:])
    return "\n\n".join([operators.HOW_TO_READ, table(titles, paired), table(operators.ROW_TITLES, single)])


TABLES: dict[str, Callable[[], str]] = {
    "fitted-figures": fitted_figures,
    "never-measured": never_measured,
    "attention-timings": attention_timings,
    "errors": errors,
    "a5-timings": a5_timings,
    "matmul-timings": matmul_timings,
}
SLOW_TABLES: dict[str, Callable[[], str]] = {
    "operator-agreement": operator_agreement,
    "operator-timings": operator_timings,
}
