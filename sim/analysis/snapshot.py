"""The state of a core group at one moment of the detailed block."""

from typing import NamedTuple

import numpy as np

from sim.analysis.accesses import accesses, per_row, stays
from sim.engine.trace import Rows, Trace
from sim.program.instructions import LANES, ON_CHIP
from sim.program.memory_map import Region
from sim.program.program import Floats

_CORE_OF_LANE = np.array([core for core, _ in LANES])
_WRITES_A_SLOT = 48  # how far back to look for each slot's last write


class Held(NamedTuple):
    """What a slot holds."""

    stage: str
    tile: int
    filling: bool


class Snapshots:
    def __init__(self, trace: Trace) -> None:
        self._trace, program = trace, trace.program
        self._stays = {name: stays(trace, ring) for name, ring in program.rings.items()}
        self._credits = {
            name: (self._flag_times("xset", ring.credit_flag), self._flag_times("xwait", ring.credit_flag))
            for name, ring in program.rings.items()
            if ring.credit_flag is not None
        }
        writes = {r: accesses(trace, r.name, writes_only=True) for r in program.regions if r.space in ON_CHIP}
        self._writes = {region: rows.where(np.argsort(rows.begin)) for region, rows in writes.items() if len(rows)}

    def _flag_times(self, op: str, flag: int) -> Floats:
        """When each such instruction ended, on the first pipe that has it."""
        steps = self._trace.steps
        rows = steps.where(per_row(self._trace, steps, lambda i: i.op == op and i.flag == flag) > 0)
        rows = rows.where(rows.lane == rows.lane.min(initial=len(LANES)))
        is_last_step = (np.diff(rows.call, append=-1) != 0) | (np.diff(rows.position, append=-1) != 0)
        return rows.where(is_last_step).end

    def under_way(self, time: float) -> Rows:
        work = self._trace.work
        return work.where((work.begin <= time) & (time < work.end))

    def fifo(self, name: str, time: float) -> dict[int, Held]:
        """By slot, the tiles that are not yet fully read."""
        ring, held = self._trace.program.rings[name], self._stays[name]
        held = held.where((held.begin <= time) & (time < held.end))
        return {
            self._slot(ring.region, row): Held(ring.producer, tile, time < written)
            for tile, row, written in zip(held.tile.tolist(), held.row.tolist(), held.written.tolist(), strict=True)
        }

    def _slot(self, region: Region, row: int) -> int:
        """By the address, since a persistent kernel's tiles may count on where its slots start again."""
        operands = self._trace.instruction(row).operands
        return int(region.slot_at(next(each.address for each in operands if each.buffer == region.name)))

    def credits(self, name: str, time: float) -> int | None:
        """Those that the consumer has sent and the producer has not yet taken. One item's steps do not tell."""
        if name not in self._credits or self._trace.item_rows:
            return None
        sent, taken = self._credits[name]
        return int((sent <= time).sum() - (taken <= time).sum())

    def buffers(self, core: int, time: float) -> dict[Region, dict[int, Held]]:
        """For each buffer of a core, by slot, the tile that was written there last."""
        regions = (region for region in self._writes if (region.space == "UB") == (core > 0))
        return {region: self._last_writes(region, core, time) for region in regions}

    def _last_writes(self, region: Region, core: int, time: float) -> dict[int, Held]:
        writes, held = self._writes[region], dict[int, Held]()
        writer = _CORE_OF_LANE[writes.lane]
        reaches = (writer == core) | (writer == 0) | (core == 0)  # the direct paths cross between cores
        earlier = np.flatnonzero(reaches & (writes.begin <= time))
        for index in earlier[::-1][: _WRITES_A_SLOT * min(region.slots, 8)]:
            slot = region.slot_at(self._trace.instruction(int(writes.row[index])).operands[0].address)
            stage = self._trace.program.stages[writes.stage[index]]
            held.setdefault(slot, Held(stage, int(writes.tile[index]), bool(time < writes.end[index])))
            if len(held) == region.slots:
                break
        return held
