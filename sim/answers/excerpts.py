"""Some items of a long persistent launch, to stand for all of them."""

from collections.abc import Iterable

import numpy as np

from sim.answers.oddities import unit_of
from sim.checker.footprints import calls_to
from sim.frontends import Recorder
from sim.program.instructions import CORES
from sim.program.program import Program
from sim.program.sampling import Excerpt, of_every_succession


def standing_for(whole: Program, record: Recorder, also: Iterable[tuple[int, int]]) -> tuple[Excerpt, Program]:
    """An item may do otherwise without those before it. Where that loses a variant, they are taken too."""
    chosen = {block: set(numbers or ()) for block, numbers in of_every_succession(whole).items()}
    for block, number in also:
        chosen.setdefault(block, {0}).add(number)
    while True:
        program = record(excerpt := {block: sorted(chosen[block]) for block in sorted(chosen)})
        for block, count in _first_to_call(whole, set(program.templates)):
            chosen.setdefault(block, set()).update(range(count))
        if sum(map(len, chosen.values())) == sum(map(len, excerpt.values())):
            return excerpt, program


def _first_to_call(whole: Program, had: set[object]) -> list[tuple[int, int]]:
    """For each other template: the block that comes to it soonest, and how many of its items that takes."""
    assert whole.items
    stream, call = calls_to(whole, np.array([template not in had for template in whole.templates]))
    block, core = np.divmod(stream, len(CORES))
    counts = unit_of(whole, block, core, call) - whole.items.first_rows[block] + 1
    counts = np.minimum(counts, np.diff(whole.items.first_rows)[block] - 1)  # after its last item, it takes them all
    order = counts.argsort(kind="stable")
    firsts = order[np.unique(whole.calls["template"][call[order]], return_index=True)[1]]
    return list(zip(block[firsts].tolist(), counts[firsts].tolist(), strict=True))
