"""One block's timeline as Chrome trace JSON, for Perfetto and MindStudio Insight."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.analysis.accesses import occupancy
from sim.analysis.flow import hand_overs
from sim.analysis.stalls import frozen_waits
from sim.answers.results import Result
from sim.engine.trace import Rows, Trace
from sim.program.instructions import CORES, LANES
from sim.program.program import Floats, Ints
from sim.program.sites import spell_site
from sim.program.spelling import spell_instruction
from sim.support.errors import InputError

Event = dict[str, Any]
_FIFO_PROCESS = len(CORES) + 1


def chrome_trace(result: Result) -> str:
    trace = result.trace
    if trace is None:
        raise InputError("a rejected configuration has no timeline")
    about = {
        key: value for key, value in result.to_dict().items() if key in ("config", "verdict", "evidence", "time_us")
    }
    events = [*_names(), *_slices(trace), *_freezes(trace), *_counters(trace), *_flows(trace)]
    # Insight looks for profilingType before the file's first bracket.
    document = {"profilingType": "op", "displayTimeUnit": "ns", "traceEvents": events}
    return json.dumps(
        document | {"otherData": about | {"block": trace.block, "item": trace.item}}, separators=(",", ":")
    )


def _nanoseconds(us: Floats) -> Ints:
    return np.rint(us * 1000).astype(np.int64)


def _track(lane: int) -> Event:
    return {"pid": LANES[lane][0] + 1, "tid": int(lane) + 1}


def _slice(name: str, category: str, lane: int, begin: int, end: int, args: Event) -> Event:
    """Both ends are whole nanoseconds, and a reader that adds them up never gets past `end`."""
    start, duration = begin / 1000, (end - begin) / 1000
    if start + duration > end / 1000:
        duration -= 1e-9 * max(1, end / 1e9)
    return {
        "ph": "X",
        "name": name,
        "cat": category,
        **_track(lane),
        "ts": start,
        "dur": duration,
        "args": args,
    }


def _names() -> Iterator[Event]:
    for number, name in enumerate([*CORES, "FIFOs"], start=1):
        yield {"ph": "M", "name": "process_name", "pid": number, "tid": 0, "args": {"name": name}}
    for lane, (_, pipe) in enumerate(LANES):
        yield {"ph": "M", "name": "thread_name", **_track(lane), "args": {"name": pipe}}


def _slices(trace: Trace) -> Iterator[Event]:
    work, sites = trace.work, [spell_site(site) for site in trace.sites]
    columns = work.row, work.lane, work.stage, work.tile, _nanoseconds(work.begin), _nanoseconds(work.end)
    for row, lane, stage, tile, begin, end, site in np.transpose([*columns, trace.site_of(work)]).tolist():
        instruction, name = trace.instruction(row), trace.program.stages[stage]
        args = {"tile": tile, "instruction": spell_instruction(instruction), "site": sites[site]}
        yield _slice(f"{name} {instruction.op}", name, lane, begin, end, args)


def _freezes(trace: Trace) -> Iterator[Event]:
    waits = trace.steps.where(frozen_waits(trace))
    end = round(1050 * trace.window[1])  # a little past the freeze, so that the last wait shows too
    columns = waits.row, waits.lane, waits.tile, _nanoseconds(waits.begin), trace.site_of(waits)
    for row, lane, tile, begin, site in np.transpose(columns).tolist():
        yield _slice(
            f"deadlock: {spell_instruction(trace.instruction(row))}",
            "deadlock",
            lane,
            begin,
            end,
            {"tile": tile, "site": spell_site(trace.sites[site])},
        )


def _counters(trace: Trace) -> Iterator[Event]:
    for name, ring in trace.program.rings.items():
        times, slots = occupancy(trace, ring)
        for time, count in zip(_nanoseconds(times).tolist(), slots.tolist(), strict=True):
            yield {
                "ph": "C",
                "name": f"{name} FIFO",
                "pid": _FIFO_PROCESS,
                "ts": time / 1000,
                "args": {"slots": count},
            }


def _flows(trace: Trace) -> Iterator[Event]:
    def middles(rows: Rows) -> list[float]:
        return list(map(float, (_nanoseconds(rows.begin) + _nanoseconds(rows.end)) / 2000))

    givers, takers = hand_overs(trace)
    for number, (start, finish) in enumerate(zip(middles(givers), middles(takers), strict=True)):
        if start < finish:  # a racing read can come first, and viewers drop arrows that point back
            shared = {"name": f"tile {givers.tile[number]}", "cat": "tile", "id": number + 1}
            yield {"ph": "s", **shared, **_track(givers.lane[number]), "ts": start}
            # Insight's operator mode drops an end, "f". Both viewers draw an arrow to a step.
            yield {"ph": "t", **shared, **_track(takers.lane[number]), "ts": finish}
