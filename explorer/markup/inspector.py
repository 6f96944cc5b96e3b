"""What one instruction did, and all that a pipe waited for in a gap."""

from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from explorer.markup.elements import join, key_button, note, table, tag
from sim.analysis.stalls import Stalls, frozen_waits, gap_before, is_endless
from sim.checker.findings import OK, Finding, Line
from sim.engine.tables import BLOCK_END, ISSUE
from sim.engine.trace import Trace
from sim.program.instructions import LANE_NAMES, SECOND_VECTOR, Operand
from sim.program.sites import Site
from sim.program.spelling import spell_instruction, spell_operand

_MOST_WAITS = 3  # named for one cause


def awaited(trace: Trace, row: int) -> str:
    """What the wait at a row is for."""
    instruction = trace.instruction(row)
    if instruction.op == "xwait":
        flag = instruction.flag % SECOND_VECTOR
        return f"flag {flag} ({trace.program.flags[flag].meaning})"
    if instruction.op == "wait":
        return "event {}→{} {}".format(*instruction.event, instruction.flag)
    if instruction.op == "barrier":
        return "barrier ALL (the core's other pipes)"
    return "the accumulator's unit flag"


def inspection(trace: Trace, row: int, findings: Sequence[Finding] = ()) -> Markup:
    steps, instruction = trace.steps, trace.instruction(row)
    took, alone = steps.end[row] - steps.begin[row], steps.alone[row]
    lost = f", {took - alone:.3f} of them lost to shared bandwidth" if took - alone > 5e-4 else ""
    gap, site = gap_before(trace, row), _site(trace, row)
    rows = [
        ("where", _where(trace, row)),
        *(_quotes(trace, row) if trace.program.language == "c++" else [("line", site)] * bool(site)),
        *_faults(findings, site, instruction.op),
        ("time", f"{took:.3f} µs from {steps.begin[row] - trace.window[0]:.3f}{lost}"),
        ("writes", _operand(instruction.operands[0])),
        *(("reads", _operand(source)) for source in instruction.sources),
        ("waited for", _causes(trace, gap) if len(gap) else "nothing but its turn on the pipe"),
    ]
    to_source = key_button(str(row), "Show in Source") if site else ""
    return _box(tag("code", "", spell_instruction(instruction)), rows, to_source)


def _faults(findings: Sequence[Finding], site: str, op: str) -> Iterator[tuple[str, str]]:
    """The findings that name this source line, each with its other side."""
    for finding in findings:
        sides = [(line.text.split()[0], _site_of(line)) for line in finding.instructions]
        if site and (op, site) in sides:
            sides.remove((op, site))
            blocks = "" if finding.other_block is None else " in another block"
            others = "".join(f", with the {other} at {where}{blocks}" for other, where in sides)
            rule = tag("b", f"fa-{finding.verdict}" * (finding.verdict != OK), finding.rule)
            yield f"line's {finding.severity}", rule + others


def _site_of(line: Line) -> str:
    return " from ".join([line.site, *line.callers])


def gap_inspection(trace: Trace, gap: Stalls) -> Markup:
    lane, begin, end = int(gap.lane[0]), gap.begin[0], gap.end[-1]
    following = trace.work.row[(trace.work.lane == lane) & (trace.work.begin >= end)][:1].tolist()
    frozen = [row for row in frozen_waits(trace).tolist() if trace.steps.lane[row] == lane and not following]
    endless, since = is_endless(trace, gap), begin - trace.window[0]
    if frozen or endless.any():
        ended = gap.where(~endless)
        said = [
            ("time", f"from {since:.3f} µs, and it never ends"),
            *(("stuck at", _wait(trace, row)) for row in frozen),
            *([("before that", _causes(trace, ended))] if len(ended) else []),
        ]
        return _box(tag("b", "", f"{LANE_NAMES[lane]} waits for ever"), said)
    rows: list[tuple[str, str]] = [
        ("time", f"{end - begin:.3f} µs from {since:.3f}"),
        *(("before", f"{trace.instruction(row).op}, {_where(trace, row)}") for row in following),
        ("waited for", _causes(trace, gap)),
    ]
    return _box(tag("b", "", f"{LANE_NAMES[lane]} is idle"), rows)


def _box(title: Markup, rows: list[tuple[str, str]], last: str = "") -> Markup:
    return tag("div", "fa-inspector", key_button("close", "Close", "fa-close"), title, table((), rows), last)


def _where(trace: Trace, row: int) -> str:
    steps = trace.steps
    place = f"{trace.program.stages[steps.stage[row]]} of tile {steps.tile[row]}" if steps.stage[row] >= 0 else "set-up"
    return f"{place} on {LANE_NAMES[steps.lane[row]]}"


def frames_of(trace: Trace, row: int) -> Site:
    return trace.program.templates[int(trace.steps.template[row])].sites[int(trace.steps.position[row])]


def _site(trace: Trace, row: int) -> str:
    return " from ".join(map(str, frames_of(trace, row)))


def _quotes(trace: Trace, row: int) -> Iterator[tuple[str, Markup]]:
    """The text of the line and of its callers, as it was when the program was made."""
    for number, frame in enumerate(frames_of(trace, row)):
        text = "".join(trace.program.sources.get(frame.path, "").split("\n")[frame.line - 1 : frame.line])
        where = f"{frame} in {frame.function}" if frame.function else str(frame)
        yield "from" if number else "line", tag("div", "", where) + tag("code", "", text.strip())


def _operand(operand: Operand) -> str:
    shape = f"{operand.rows} × {operand.cols} {operand.dtype}"
    return f"{operand.buffer} ({spell_operand(operand).partition(':')[0]}): {shape}, {operand.nbytes:,} bytes"


def _causes(trace: Trace, gap: Stalls) -> Markup:
    """Longest first, each with the waits that make it up."""
    totals, parts = np.bincount(gap.cause, gap.end - gap.begin), []
    for cause in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist():
        own = gap.where(gap.cause == cause)
        own = own.where(np.argsort(own.begin - own.end))
        rows = [] if cause in (ISSUE, BLOCK_END) else own.row.tolist()
        waits = list(dict.fromkeys(_wait(trace, row) for row in rows))
        more = [f"and {len(waits) - _MOST_WAITS} more"] * (len(waits) > _MOST_WAITS)
        title = tag("div", "fa-cause", tag("b", "", trace.launch.causes[cause]), f", {totals[cause]:.3f} µs")
        parts += [title, *map(note, waits[:_MOST_WAITS] + more)]
    return join(parts)


def _wait(trace: Trace, row: int) -> str:
    source = int(trace.steps.source[row])
    site = f" at {site}" if (site := _site(trace, row)) else ""
    return awaited(trace, row) + site + (f", from {_where(trace, source)}" if source >= 0 else "")
