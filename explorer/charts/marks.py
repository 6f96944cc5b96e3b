"""What the Gantt chart points out: the waits of a deadlock, and an overwrite with the read that it spoils."""

from collections.abc import Iterator
from typing import Any

from explorer.markup.inspector import awaited
from sim import Result
from sim.analysis.accesses import accesses
from sim.analysis.stalls import frozen_waits
from sim.engine.trace import Trace
from sim.kernels.findings import Overwrite

Mark = dict[str, Any]


def marks(result: Result, length: float) -> list[Mark]:
    """Times count from the block's start; `length` is the chart's."""
    trace = result.trace
    if trace is None:
        return []
    overwrite = next((finding.overwrite for finding in result.findings if finding.overwrite), None)
    return list(_waits(trace, length)) or list(_overwrite(trace, overwrite, length) if overwrite else ())


def _mark(lane: int, begin: float, end: float, text: str, x: float, align: str, fill: float = 0) -> Mark:
    offset = 6 if align == "left" else -6
    return {"y": lane, "begin": begin, "end": end, "x": x, "text": text, "align": align, "offset": offset, "fill": fill}


def _waits(trace: Trace, length: float) -> Iterator[Mark]:
    steps = trace.steps
    for row in frozen_waits(trace).tolist():
        place = f"{trace.program.stages[steps.stage[row]]} {steps.tile[row]}" if steps.stage[row] >= 0 else "exit"
        text = f"{place}: {awaited(trace, row)}"
        yield _mark(int(steps.lane[row]), steps.begin[row] - trace.window[0], length, text, length, "right", 0.15)


def _overwrite(trace: Trace, clash: Overwrite, length: float) -> Iterator[Mark]:
    sides = (
        (clash.writer, clash.written_tile, True, f"writes slot {clash.slot} of {clash.buffer}"),
        (clash.reader, clash.read_tile, False, "reads that slot"),
    )
    last_lane = -1
    for stage, tile, writes, text in sides:
        rows = accesses(trace, clash.buffer, stage, writes_only=writes)
        rows = rows.where(rows.tile == tile)
        if not len(rows):
            continue
        # Where both vector cores do the same, the write goes on one and the read on the other: two labels fit.
        lane = last_lane = int(rows.lane[-1] if rows.lane[0] == last_lane else rows.lane[0])
        rows = rows.where(rows.lane == lane)
        begin, end = rows.begin[0] - trace.window[0], rows.end[-1] - trace.window[0]
        x, align = (end, "left") if end < 0.6 * length else (begin, "right")
        yield _mark(lane, begin, end, f"{stage} {tile} {text}", x, align)
