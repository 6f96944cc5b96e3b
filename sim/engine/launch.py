"""A launch's totals, for every core group. Times are in µs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.hbm import Misses
from sim.engine.state import State
from sim.engine.tables import Tables
from sim.program.instructions import LANES
from sim.program.program import Floats, Ints, Program, Totals


@dataclass(frozen=True, eq=False)
class Columns:
    """Read-only arrays of one length."""

    def __post_init__(self) -> None:
        for column in fields(self):
            getattr(self, column.name).flags.writeable = False

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Row by row, which is how pandas takes it."""
        names = [column.name for column in fields(self)]
        rows = zip(*(getattr(self, name).tolist() for name in names), strict=True)
        return (dict(zip(names, row, strict=True)) for row in rows)

    def where(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))


@dataclass(frozen=True, eq=False)
class Blocks(Columns):
    """NaN where a deadlock kept a block from starting or ending."""

    group: Ints
    start: Floats
    end: Floats

    def group_ends(self, before: int | None = None) -> Floats:
        """When each group's last block ended, of all or of the first so many."""
        ends = np.zeros(self.group.max() + 1)
        np.maximum.at(ends, self.group[:before], self.end[:before])
        return ends


@dataclass(frozen=True, eq=False)
class ItemTimes(Columns):
    """An item is counted from the end of the one before it, though their instructions overlap."""

    block: Ints
    number: Ints  # in the block's list, `program.items.lists[block]`
    start: Floats
    end: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    chip: Chip
    finished: bool
    duration: float  # from the first core's start to the last core's end, or to the freeze
    blocks: Blocks
    items: ItemTimes | None  # of a persistent kernel
    second_phase: int | None
    groups: int  # that could hold a block. The others do not count as idle
    lanes: tuple[int, ...]  # that take part. Nor do the others count
    last_group: int
    causes: tuple[str, ...]
    busy: Floats  # [group, lane]
    slowed: Floats  # the part of `busy` that transfers lost to shared bandwidth
    idle: Floats  # [group, lane, cause], up to the end of the group's last block
    saturated: float  # how long transfers asked for more than the shared bandwidth
    flag_service: float  # how long the busiest flag server worked
    misses: Misses
    count: Callable[[], Totals]  # which a search need not wait for
    shortcut: str | None = None  # what was carried forward and not simulated, if anything

    @property
    def totals(self) -> Totals:
        return self.count()

    @property
    def hbm_bytes(self) -> float:
        return sum(miss.share * self.totals.traffic.get(key, 0) for key, miss in self.misses.items())

    @property
    def hbm_us(self) -> float:
        """How long HBM works."""
        tolls = sum(miss.toll * self.totals.traffic.get(key, 0) for key, miss in self.misses.items())
        return tolls / (1000 * self.chip.delivered_gb_s)

    @property
    def pool_bytes(self) -> tuple[float, float]:
        """What transfers asked of the shared bandwidth, in bytes from L2: for their hits, and for their misses."""
        traffic, missed = self.totals.traffic, self.hbm_bytes
        excess = sum(miss.excess * traffic.get(key, 0) for key, miss in self.misses.items())
        return sum(traffic.values()) - missed, missed + excess

    @property
    def hbm_share(self) -> float:
        """The part of that which is due to misses."""
        hits, misses = self.pool_bytes
        return misses / max(hits + misses, 1)


def launch_of(program: Program, chip: Chip, tables: Tables, state: State) -> Launch:
    """Once the event loop has ended."""
    mhz, machine, items = chip.mhz, state.machine[0], None
    blocks = Blocks(state.blocks["group"].astype(np.int64), state.blocks["start"] / mhz, state.blocks["end"] / mhz)
    if program.items:
        rows, times = np.flatnonzero(program.items.number >= 0), state.item_times / mhz
        block = np.repeat(np.arange(program.blocks), np.diff(program.items.first_rows))[rows]
        ends = np.where(np.isnan(blocks.end[block]), np.nan, times[rows + 1])
        items = ItemTimes(block, program.items.number[rows], np.maximum(times[rows], blocks.start[block]), ends)

    def by_group(cycles: Floats) -> Floats:
        return cycles.reshape(-1, len(tables.lanes), *cycles.shape[1:])[:, : len(LANES)] / mhz

    return Launch(
        chip=chip,
        finished=bool(machine["finished"] == program.blocks),
        duration=float(state.lanes["clock"].max() / mhz),
        blocks=blocks,
        items=items,
        second_phase=program.second_phase,
        groups=program.most_groups(chip) if program.cut_at is None else 1,
        lanes=program.lanes,
        last_group=int(state.groups["free_at"].argmax()),
        causes=tables.causes,
        busy=by_group(state.lanes["busy"]),
        slowed=np.maximum(by_group(state.lanes["slowed"]), 0),
        idle=by_group(state.idle),
        saturated=float(machine["saturated"] / mhz),
        flag_service=float(state.groups["served"].max() / mhz),
        misses=tables.misses,
        count=lambda: program.totals,
    )
