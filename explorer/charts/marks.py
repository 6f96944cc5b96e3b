"""What the Gantt chart points out: the waits of a deadlock, and the two sides of a race or an overwrite."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from explorer.markup.inspector import awaited
from sim import Result
from sim.analysis.accesses import accesses
from sim.analysis.stalls import frozen_waits
from sim.checker.findings import Finding, Overwrite
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LANES

Mark = dict[str, Any]


def marks(result: Result, length: float) -> list[Mark]:
    """Times count from the block's start; `length` is the chart's."""
    trace = result.trace
    if trace is None:
        return []
    if waits := list(_waits(trace, length)):
        return waits
    found: list[Mark] = []
    for finding in (finding for finding in result.findings if finding.overwrite or finding.rule == "overrun"):
        own = list(_clash(trace, finding, length))
        # Labels would cover each other, so only the first finding has them.
        found += [mark | {"text": ""} for mark in own] if found else own
    return found


def _clash(trace: Trace, finding: Finding, length: float) -> Iterator[Mark]:
    spans = trace.program.spans
    if finding.instructions and not trace.program.items and (spans[finding.block or 0] == spans[trace.block]).all():
        yield from _instructions(trace, finding, length)
    elif finding.overwrite:
        yield from _overwrite(trace, finding.overwrite, length)


def _mark(lane: int, begin: float, end: float, text: str, x: float, align: str, fill: float = 0) -> Mark:
    offset = 6 if align == "left" else -6
    return {"y": lane, "begin": begin, "end": end, "x": x, "text": text, "align": align, "offset": offset, "fill": fill}


def _waits(trace: Trace, length: float) -> Iterator[Mark]:
    steps = trace.steps
    for row in frozen_waits(trace).tolist():
        place = f"{trace.program.stages[steps.stage[row]]} {steps.tile[row]}" if steps.stage[row] >= 0 else "exit"
        text = f"{place}: {awaited(trace, row)}"
        yield _mark(int(steps.lane[row]), steps.begin[row] - trace.window[0], length, text, length, "right", 0.15)


def _instructions(trace: Trace, finding: Finding, length: float) -> Iterator[Mark]:
    work, place = trace.work, finding.overwrite.buffer if finding.overwrite else finding.space
    for line in finding.instructions:
        core = CORES.index(line.core)
        call, position = trace.streams[core].locate(line.line)
        on_core = np.array([each == core for each, _ in LANES])[work.lane]
        for row in np.flatnonzero(on_core & (work.call == call) & (work.position == position))[:1]:
            verb = "races on" if finding.overwrite else "overruns"
            text = f"{line.stage} {line.tile}: {line.text.split()[0]} {verb} {place}"
            yield _beside(
                int(work.lane[row]), work.begin[row] - trace.window[0], work.end[row] - trace.window[0], text, length
            )


def _beside(lane: int, begin: float, end: float, text: str, length: float) -> Mark:
    return _mark(lane, begin, end, text, *((end, "left") if end < 0.6 * length else (begin, "right")))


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
