"""What one instruction did, and what it waited for."""

from markupsafe import Markup

from explorer.markup.elements import table, tag
from sim.analysis.flow import releaser
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES, SECOND_VECTOR, Operand
from sim.program.listing import spell_instruction, spell_operand


def awaited(trace: Trace, row: int) -> str:
    """What the wait at a row is for."""
    instruction = trace.instruction(row)
    if instruction.op == "xwait":
        flag = instruction.flag % SECOND_VECTOR
        return f"flag {flag} ({trace.program.flags[flag].meaning})"
    if instruction.op == "wait":
        return "event {}→{} {}".format(*instruction.event, instruction.flag)
    return "the accumulator's unit flag"


def inspection(trace: Trace, row: int) -> Markup:
    steps, instruction = trace.steps, trace.instruction(row)
    took, alone = steps.end[row] - steps.begin[row], steps.alone[row]
    lost = f", {took - alone:.3f} of them lost to shared bandwidth" if took - alone > 5e-4 else ""
    rows = [
        ("instruction", tag("code", "", spell_instruction(instruction))),
        ("where", _where(trace, row)),
        ("time", f"{took:.3f} µs from {steps.begin[row] - trace.window[0]:.3f}{lost}"),
        ("writes", _operand(instruction.operands[0])),
        *(("reads", _operand(source)) for source in instruction.sources),
        ("waited for", _wait(trace, row)),
    ]
    return tag("div", "fa-inspector", table((), rows))


def _where(trace: Trace, row: int) -> str:
    steps = trace.steps
    place = f"{trace.program.stages[steps.stage[row]]} of tile {steps.tile[row]}" if steps.stage[row] >= 0 else "set-up"
    return f"{place} on {LANE_NAMES[steps.lane[row]]}"


def _operand(operand: Operand) -> str:
    shape = f"{operand.rows} × {operand.cols} {operand.dtype}"
    return f"{operand.buffer} ({spell_operand(operand).partition(':')[0]}): {shape}, {operand.nbytes:,} bytes"


def _wait(trace: Trace, row: int) -> str:
    steps, wait = trace.steps, releaser(trace, row)
    if wait is None:
        return "nothing but its turn on the pipe"
    source = f", from {_where(trace, int(steps.source[wait]))}" if steps.source[wait] >= 0 else ""
    cause = trace.causes[steps.cause[wait]]
    return f"{cause}, {steps.end[wait] - steps.begin[wait]:.3f} µs: {awaited(trace, wait)}{source}"
