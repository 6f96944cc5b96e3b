"""Searches the layer's constants for each prefill row of the operators' timings. Follow it with `make docs`."""

import csv

from sim import InputError
from sim.board.operators import TIMINGS, OperatorRow, operator_rows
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


if __name__ == "__main__":
    retune()
