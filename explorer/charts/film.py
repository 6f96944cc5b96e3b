"""What moves in the chip diagram, as plain data for assets/chip.js. Times count from the block's start."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.charts.detail import Window
from explorer.markup.diagram import drawn_buffers, path_key
from explorer.palette import stage_colour
from sim.analysis.accesses import stays
from sim.analysis.fifos import credits, slot_of
from sim.analysis.lives import lives
from sim.analysis.paths import legs
from sim.engine.trace import Trace
from sim.program.instructions import LANES
from sim.program.program import SETUP, Floats, Ints

EVERY_INSTRUCTION = 3000  # a stretch with more has stills only
_STILLS = 200
_DECIMALS = 6
_NEVER = 1e12  # µs; JSON has no infinity

Table = dict[str, list[Any]]


class Film:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._start, program = trace, trace.window[0], trace.program
        self._stays = {ring: stays(trace, ring) for ring in program.rings.values()}
        self._credits = {ring: found for ring in program.rings.values() if (found := credits(trace, ring))}
        every, drawn = lives(trace), [program.regions.index(region) for region in drawn_buffers(program)]
        self._lives = every.where(np.isin(every.region, drawn))

    def cut(self, window: Window, also: Sequence[float] = (), most: int = EVERY_INSTRUCTION) -> dict[str, Any]:
        """All that happens in a stretch of time. If that is too much, all that is under way at some moments of it.

        The player then stops only at those `stills`, which include `also`, so whatever it shows is exact.
        """
        work, stages = self._trace.work, (*self._trace.program.stages, SETUP)
        stills = None
        if len(self._seen(work.begin, work.end, window, None)) > most:
            stills = np.union1d(np.linspace(*window, _STILLS + 1), also).round(_DECIMALS)
        return {
            "stills": None if stills is None else stills.tolist(),
            "stages": stages,
            "colours": [stage_colour(stage, stages) for stage in stages],
            **self._work(window, stills),
            "slots": self._fifo_slots(window, stills) | self._buffer_slots(window, stills),
            "credits": self._credit_steps(window, stills),
        }

    def _times(self, times: Floats) -> Floats:
        return np.minimum(times - self._start, _NEVER).round(_DECIMALS)

    def _seen(self, begin: Floats, end: Floats, window: Window, stills: Floats | None) -> Ints:
        begin, end = self._times(begin), self._times(end)
        if stills is None:
            return np.flatnonzero((begin <= window[1]) & (end > window[0]))
        return np.flatnonzero(np.searchsorted(stills, begin) < np.searchsorted(stills, end))

    def _table(self, begin: Floats, end: Floats, **others: Any) -> Table:
        columns = {"begin": self._times(begin), "end": self._times(end)} | others
        return {name: np.asarray(column).tolist() for name, column in columns.items()}

    def _work(self, window: Window, stills: Floats | None) -> dict[str, Any]:
        """`lines` has what a row's instruction is called, and the paths that it takes."""
        work, program = self._trace.work, self._trace.program
        work = work.where(self._seen(work.begin, work.end, window, stills))
        width, lines = int(program.lengths.max()), []
        distinct, line = np.unique(work.template * width + work.position, return_inverse=True)
        for number in distinct.tolist():
            template = program.templates[number // width]
            each = template.instructions[number % width]
            paths = list(map(path_key, legs(each, template.on_cube)))
            lines.append(
                {"op": each.op, "into": each.dst.buffer if each.dst else "", "pipe": each.pipe, "paths": paths}
            )
        core, stage = np.array([core for core, _ in LANES])[work.lane], work.stage % (len(program.stages) + 1)
        return {
            "lines": lines,
            "work": self._table(work.begin, work.end, core=core, stage=stage, tile=work.tile, line=line),
        }

    def _fifo_slots(self, window: Window, stills: Floats | None) -> dict[str, Table]:
        program, tables = self._trace.program, {}
        for ring, held in self._stays.items():
            held = held.where(self._seen(held.begin, held.end, window, stills))
            tables[str(program.regions.index(ring.region))] = self._table(
                held.begin,
                held.end,
                written=self._times(held.written),
                slot=[slot_of(self._trace, ring, row) for row in held.row.tolist()],
                stage=[program.stages.index(ring.producer)] * len(held),
                tile=held.tile,
            )
        return tables

    def _buffer_slots(self, window: Window, stills: Floats | None) -> dict[str, Table]:
        seen = self._lives.where(self._seen(self._lives.begin, self._lives.end, window, stills))
        stages, tables = len(self._trace.program.stages) + 1, {}
        for region in np.unique(seen.region).tolist():
            held = seen.where(seen.region == region)
            tables[str(region)] = self._table(
                held.begin, held.end, slot=held.slot, stage=held.stage % stages, tile=held.tile
            )
        return tables

    def _credit_steps(self, window: Window, stills: Floats | None) -> dict[str, Table]:
        tables = {}
        for ring, (begin, count) in self._credits.items():
            end = np.append(begin[1:], np.inf)
            seen = self._seen(begin, end, window, stills)
            region = self._trace.program.regions.index(ring.region)
            tables[str(region)] = self._table(begin[seen], end[seen], count=count[seen])
        return tables
