"""What the Gantt chart points out: the waits of a deadlock, and the instructions that a finding names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from explorer.faults import BETWEEN_BLOCKS, kind_of, marked, ops_of, slot_of
from explorer.markup.inspector import awaited
from sim import Result
from sim.analysis.accesses import accesses
from sim.analysis.stalls import frozen_waits
from sim.checker.findings import HAZARD_RULE, OK, Finding, Line, Overwrite
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LANES
from sim.program.program import SETUP

Mark = dict[str, Any]


def marks(result: Result, length: float) -> list[Mark]:
    """Times count from the block's start; `length` is the chart's."""
    trace = result.trace
    if trace is None:
        return []
    if waits := list(_waits(trace, length)):
        return waits
    found: list[Mark] = []
    for finding in marked(result):
        own = list(_instructions(result, trace, finding, length))
        own = own or (list(_overwrite(trace, finding.overwrite, length)) if finding.overwrite else [])
        # Labels would cover each other, so a lane has one, and a warning has none beside another finding.
        labelled = {mark["y"] for mark in found if mark["text"]}
        is_quiet = bool(found) and finding.verdict == OK
        found += [mark | {"text": ""} if is_quiet or mark["y"] in labelled else mark for mark in own]
    return found


def _mark(lane: int, begin: float, end: float, text: str, x: float, align: str, fill: float = 0) -> Mark:
    offset = 6 if align == "left" else -6
    return {"y": lane, "begin": begin, "end": end, "x": x, "text": text, "align": align, "offset": offset, "fill": fill}


def _waits(trace: Trace, length: float) -> Iterator[Mark]:
    steps = trace.steps
    for row in frozen_waits(trace).tolist():
        place = f"{trace.program.stages[steps.stage[row]]} {steps.tile[row]}" if steps.stage[row] >= 0 else "exit"
        text = f"{place}: {awaited(trace, row)}"
        yield _mark(int(steps.lane[row]), steps.begin[row] - trace.window[0], length, text, length, "right", 0.15)


def _instructions(result: Result, trace: Trace, finding: Finding, length: float) -> Iterator[Mark]:
    work, slot = trace.work, slot_of(result, finding)
    place = slot.buffer if slot else finding.space
    sides = [(row, line) for line in _on_show(result, trace, finding) for row in _rows(trace, line)]
    for lane in dict.fromkeys(int(work.lane[row]) for row, _ in sides):
        rows, lines = zip(*sorted(side for side in sides if work.lane[side[0]] == lane), strict=True)
        stage = f"{lines[0].stage} {lines[0].tile}: " * (lines[0].stage != SETUP)
        text = stage + _what(finding, ops_of(lines), place or "")
        begin, end = work.begin[list(rows)] - trace.window[0], work.end[list(rows)] - trace.window[0]
        # One label, clear of all of them.
        label = _beside(lane, begin[0], end[-1], text, length)
        for number in range(len(rows)):
            yield label | {"begin": begin[number], "end": end[number], "text": text * (number == 0)}


def _on_show(result: Result, trace: Trace, finding: Finding) -> list[Line]:
    """Those of its instructions that the trace holds, under the same numbers."""
    program, kind = trace.program, kind_of(finding)
    if program.items and (trace.item_rows or not result.proof or result.proof.excerpt):
        return []
    if kind == BETWEEN_BLOCKS:
        blocks = finding.block, finding.other_block
        return [line for line, block in zip(finding.instructions, blocks, strict=False) if block == trace.block]
    block = finding.block or 0
    is_alike = (finding.overwrite or kind == HAZARD_RULE) and (program.spans[block] == program.spans[trace.block]).all()
    return list(finding.instructions) if block == trace.block or is_alike else []


def _rows(trace: Trace, line: Line) -> list[int]:
    """Of `trace.work`: one, or none if the instruction took no time."""
    work, core = trace.work, CORES.index(line.core)
    call, position = trace.streams[core].locate(line.line)
    on_core = np.array([each == core for each, _ in LANES])[work.lane]
    return [int(row) for row in np.flatnonzero(on_core & (work.call == call) & (work.position == position))[:1]]


def _what(finding: Finding, ops: str, place: str) -> str:
    if finding.overwrite:
        return f"{ops} races on {place}"
    return {
        HAZARD_RULE: f"{ops} may overlap on {place}",
        BETWEEN_BLOCKS: f"{ops} races with another block on {place}",
        "overrun": f"{ops} overruns {place}",
        "replay-failed": f"{ops} writes the worst error",
    }.get(kind_of(finding), f"{ops}: {finding.rule}")


def _beside(lane: int, begin: float, end: float, text: str, length: float) -> Mark:
    return _mark(lane, begin, end, text, *((end, "left") if begin < length - end else (begin, "right")))


def _overwrite(trace: Trace, clash: Overwrite, length: float) -> Iterator[Mark]:
    sides = (
        (clash.writer, clash.written_tile, True, f"writes slot {clash.slot} of {clash.buffer}"),
        (clash.reader, clash.read_tile, False, "reads that slot"),
    )
    last_lane = -1
    for stage, tile, writes, text in sides:
        rows = accesses(trace, clash.buffer, stage if stage in trace.program.stages else None, writes_only=writes)
        rows = rows.where(rows.tile == tile)
        if not len(rows):
            continue
        # Where both vector cores do the same, the write goes on one and the read on the other: two labels fit.
        lane = last_lane = int(rows.lane[-1] if rows.lane[0] == last_lane else rows.lane[0])
        rows = rows.where(rows.lane == lane)
        begin, end = rows.begin[0] - trace.window[0], rows.end[-1] - trace.window[0]
        yield _beside(lane, begin, end, f"{stage} {tile} {text}", length)
