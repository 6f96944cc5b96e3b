"""Where board timings show the model to be wrong about something that a program does, or no source gives a cost."""

from collections.abc import Iterator

from sim.chips import Chip
from sim.chips.catalog import known_errors
from sim.program.operations import is_estimated
from sim.program.program import Program
from sim.program.steps import steps_of


def caveats(program: Program, chip: Chip) -> Iterator[str]:
    if (error := known_errors(chip.arch).get("l0c_through_global")) and (names := _from_l0c_to_ub(program)):
        yield f"This time is probably too short: data goes from L0C through global memory ({names}) to UB. {error}"
    if ops := sorted({each.op for each in steps_of(program).instructions if is_estimated(each, chip)}):
        yield (
            f"No source gives the cost of {', '.join(ops)} on {chip.name}, so this time includes our estimate, "
            "made from similar instructions."
        )
    if program.has_meetings:
        yield "No source gives the cost of an all-core barrier. Each core's signal is timed as any cross-core flag."
    if program.cores == "vector" and program.blocks > 1:
        yield "No board timing supports a vector-only launch. Its blocks are started at the rate of a mixed launch's."


def _from_l0c_to_ub(program: Program) -> str:
    """The global buffers that are stored from L0C and loaded into UB."""
    routes = {
        (instruction.sources[0].space, instruction.operands[0].space)
        for template in program.templates
        for instruction in template.instructions
        if instruction.transfer
    }
    return ", ".join(sorted(target for source, target in routes if source == "L0C" and (target, "UB") in routes))
