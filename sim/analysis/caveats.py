"""Where no source gives the cost of something that a program does."""

from collections.abc import Iterator

from sim.analysis.bottleneck import listed
from sim.chips import Chip
from sim.program.operations import is_estimated
from sim.program.program import Program
from sim.program.steps import steps_of


def caveats(program: Program, chip: Chip) -> Iterator[str]:
    if ops := sorted({each.op for each in steps_of(program).instructions if is_estimated(each, chip)}):
        yield (
            f"No source gives the cost of {', '.join(ops)} on {chip.name}, so this time includes our estimate, "
            "made from similar instructions."
        )
    if program.has_meetings:
        yield "No source gives the cost of an all-core barrier. Each core's signal is timed as any cross-core flag."
    if program.cores == "vector" and program.blocks > 1:
        yield "No board timing supports a vector-only launch. Its blocks are started at the rate of a mixed launch's."


def l2_at_launch(caches: list[str], chip: Chip) -> Iterator[str]:
    """What the time assumes, unless it is just that the inputs are in L2 if they fit."""
    if chip.starts_cold:
        yield "L2 starts empty, so the first load of each input comes from HBM."
    elif caches and chip.starts_warm:
        yield (
            f"The cache ({listed(caches)}) starts in L2 if it fits, as when a benchmark repeats a launch. "
            "A served model reads it from HBM."
        )
    elif caches:
        yield f"The cache ({listed(caches)}) comes from HBM, as in a served model. --warm starts with it in L2."
