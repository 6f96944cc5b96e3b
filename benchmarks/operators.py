"""Prints the tables of docs/accuracy.md. With --retune, first searches the layer's constants for each prefill row."""

import csv
import sys
from collections.abc import Iterable, Sequence

from sim import InputError
from sim.board.operators import (
    AGREEMENT_TITLES,
    ROW_TITLES,
    TIMINGS,
    OperatorRow,
    Predicted,
    agreements,
    operator_rows,
    predictions,
)
from sim.lang.config import spell_value
from sim.search.tune import tune


def tuned(row: OperatorRow) -> str:
    if row.is_decoding or row.config is None:
        return ""
    specs = row.config.constants()
    plain = row.config.replace({name: spec.default for name, spec in specs.items() if spec.group != "Problem"})
    try:
        best = tune(plain, row.chip, top=1).best
    except InputError:
        return ""
    return (
        " ".join(f"{name}={spell_value(value)}" for name, value in best[0].config.changes_from(plain).items())
        if best
        else ""
    )


def retune() -> None:
    with TIMINGS.open(encoding="utf-8", newline="") as file:
        titles, *lines = csv.reader(file)
    lines = [[*line[:-1], tuned(row)] for line, row in zip(lines, operator_rows(), strict=True)]
    with TIMINGS.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([titles, *lines])
    operator_rows.cache_clear()


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join('–' if cell is None else str(cell) for cell in cells)} |")
    print()


def main() -> None:
    if "--retune" in sys.argv:
        retune()
    found = predictions()
    print_table(AGREEMENT_TITLES, (each.cells() for each in agreements(found)))
    by_case: dict[str, list[Predicted]] = {}
    for each in sorted(found, key=lambda each: each.row.board):
        by_case.setdefault(each.row.title, []).append(each)
    pairs = [rows for rows in by_case.values() if rows[1:]]
    chips = [each.row.board for each in pairs[0]]
    print_table(
        ("case", "shape", *(title for chip in chips for title in (f"{chip} µs", "ours", "ratio"))),
        ((rows[0].row.title, rows[0].row.shape, *(c for each in rows for c in each.cells()[3:])) for rows in pairs),
    )
    print_table(ROW_TITLES, (rows[0].cells() for rows in by_case.values() if not rows[1:]))


if __name__ == "__main__":
    main()
