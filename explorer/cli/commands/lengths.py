"""The table that `tune` prints for a layer at several lengths."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from explorer.cli.options import Job
from explorer.cli.output import print_lines, print_table, printable
from sim.lang.config import brief_value
from sim.offers.facts import EVIDENCE_NOTES

if TYPE_CHECKING:
    from sim.search.lengths import Length


def print_lengths(asked: Sequence[Job], rows: Sequence["Length"]) -> None:
    """What all rows share is said once. `rows` may be those of the first jobs only."""
    from sim.search.lengths import shared_remarks, tuned_cells, varied_constants

    first = asked[0].config
    specs, shapes = first.constants(), [job.config.as_dict() for job in asked]
    problem = [name for name, spec in specs.items() if spec.group == "Problem"]
    varied = varied_constants([job.config for job in asked])
    hidden = {*varied, *first.replaced()}
    shared = {name: shapes[0][name] for name in problem if name not in hidden and shapes[0][name] not in (0, ())}
    chips = list(dict.fromkeys(job.chip.name for job in asked))
    print(printable(f"{first.spell(shared)} on {', '.join(chips)}"))
    print_lines(("note", note) for note in dict.fromkeys(note for job in asked for note in job.notes))

    table = []
    for job, shape, row, tuned in zip(asked, shapes, rows, tuned_cells(rows), strict=False):
        cells: dict[str, object] = {"name": job.name} if any(each.name for each in asked) else {}
        cells |= {"chip": job.chip.name} if len(chips) > 1 else {}
        table.append(cells | {specs[name].label: brief_value(shape[name]) for name in varied} | tuned | _outcome(row))
    print_table(["row", *table[0]], ([number, *cells.values()] for number, cells in enumerate(table, 1)))

    for remark in shared_remarks(rows):
        print(printable(remark))
    for evidence in dict.fromkeys(row.best.evidence for row in rows if row.best):
        print(f"{evidence}: {EVIDENCE_NOTES[evidence]}")
    if len(rows) < len(asked):
        print(f"Only {len(rows):,} of {len(asked):,} rows were finished.")


def _outcome(row: "Length") -> dict[str, object]:
    best = row.best
    return {
        "time µs": best and f"{best.time_us:,.1f}",
        "of peak": best and f"{row.peak_share(best):.1%}",
        **{f"{key} µs": each.time_us and f"{each.time_us:,.1f}" for key, each in row.beside.items()},
    }
