"""Our kernels beside the published timings of other people's."""

from collections.abc import Sequence

from markupsafe import Markup

from explorer.markup.elements import heading, join, note, notes, table, tag
from sim.board.operators import (
    AGREEMENT_TITLES,
    GROUPS,
    HOW_TO_READ,
    OTHERS_KERNELS,
    ROW_TITLES,
    Predicted,
    about,
    agreements,
    operator_rows,
)

_TITLE = "Decoding and whole layers, beside other people's kernels"


def overview(predictions: Sequence[Predicted]) -> Markup:
    rows = table(AGREEMENT_TITLES, (each.cells() for each in agreements(predictions)))
    return heading(_TITLE) + note(OTHERS_KERNELS) + (rows or note(f"Predicting {len(operator_rows())} rows…"))


def every_row(predictions: Sequence[Predicted]) -> Markup:
    parts = [heading("Each row of other people's kernels"), note(HOW_TO_READ)]
    for group in GROUPS:
        rows = table(ROW_TITLES, (each.cells() for each in predictions if each.row.group == group))
        parts += [tag("p", "", tag("b", "", group)), rows]
    return join([*parts, notes(map(about, dict.fromkeys(row.series for row in operator_rows())))])
