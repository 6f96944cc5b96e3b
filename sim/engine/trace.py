"""What a run leaves: totals for every core group, and every step of one block. Times are in µs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.costs import miss_weight
from sim.engine.l2 import Misses
from sim.engine.state import State, step_counts
from sim.engine.tables import Tables
from sim.program.instructions import CORES, LANE_NAMES, LANES, PIPES_OF_CORE, Instruction
from sim.program.program import Floats, Ints, Program, Stream, Totals
from sim.program.steps import WORK

if TYPE_CHECKING:
    import pandas as pd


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


@dataclass(frozen=True, eq=False)
class ItemTimes(Columns):
    """An item is counted from the end of the one before it, though their instructions overlap."""

    block: Ints
    number: Ints  # in the block's list, `program.items.of_block(block)`
    start: Floats
    end: Floats


@dataclass(frozen=True, eq=False)
class Rows(Columns):
    """Steps, lane after lane. A step begins once it is issued and its pipe is free; NaN if it never did."""

    row: Ints  # its index in `Trace.steps`
    lane: Ints  # into LANE_NAMES
    kind: Ints  # as in sim.program.steps
    call: Ints
    template: Ints
    position: Ints
    stage: Ints  # into `program.stages`; -1 for a block's opening and closing
    tile: Ints
    begin: Floats
    end: Floats
    alone: Floats  # work: its time with the bandwidth to itself
    cause: Ints  # waits: into `Trace.causes`
    mark: Floats  # waits: when the token was sent. Transfers: bytes that the pool had served at its end
    source: Ints  # waits: the row that made the token, or -1


@dataclass(frozen=True, eq=False)
class Trace:
    program: Program = field(repr=False)
    chip: Chip = field(repr=False)
    block: int  # the one that `steps` and `work` describe
    _tables: Tables = field(repr=False)
    _state: State = field(repr=False)
    item_rows: tuple[int, int] | None = None  # if they describe only what lies between these rows of `program.items`

    @property
    def item(self) -> int | None:
        """The place in its block's list of the one item that is described, if it is not the whole block."""
        return int(self.program.items.number[self.item_rows[0]]) if self.item_rows and self.program.items else None

    @cached_property
    def items(self) -> ItemTimes | None:
        """Of a persistent kernel."""
        if (items := self.program.items) is None:
            return None
        block = np.repeat(np.arange(self.program.blocks), np.diff(items.first_rows))
        rows, times = np.flatnonzero(items.number >= 0), self._state.item_times / self.chip.mhz
        ends = np.where(np.isnan(self.blocks.end[block[rows]]), np.nan, times[rows + 1])
        return ItemTimes(block[rows], items.number[rows], np.maximum(times[rows], self.blocks.start[block[rows]]), ends)

    @property
    def shortcut(self) -> str | None:
        """What was carried forward and not simulated, if anything."""
        return None

    @property
    def totals(self) -> Totals:
        return self.program.totals

    @property
    def misses(self) -> Misses:
        return self._tables.misses

    @property
    def hbm_share(self) -> float:
        """The part of what transfers asked of the shared bandwidth that is due to bytes that miss L2."""
        traffic = self.totals.traffic
        missed = sum(share * traffic.get(key, 0) for key, share in self.misses.items())
        return miss_weight(self.chip) * missed / max(sum(traffic.values()) + (miss_weight(self.chip) - 1) * missed, 1)

    @property
    def causes(self) -> tuple[str, ...]:
        return self._tables.causes

    @property
    def finished(self) -> bool:
        return bool(self._state.machine["finished"][0] == self.program.blocks)

    @cached_property
    def duration(self) -> float:
        """From the first core's start to the last core's end, or to the freeze."""
        return float(self._state.lanes["clock"].max() / self.chip.mhz)

    @cached_property
    def blocks(self) -> Blocks:
        table, mhz = self._state.blocks, self.chip.mhz
        return Blocks(table["group"].astype(np.int64), table["start"] / mhz, table["end"] / mhz)

    @property
    def last_group(self) -> int:
        return int(self._state.groups["free_at"].argmax())

    def _by_group(self, cycles: Floats) -> Floats:
        return cycles.reshape(-1, len(LANES), *cycles.shape[1:]) / self.chip.mhz

    @property
    def busy(self) -> Floats:
        """[group, lane]"""
        return self._by_group(self._state.lanes["busy"])

    @property
    def slowed(self) -> Floats:
        """[group, lane]: the part of `busy` that transfers lost to shared bandwidth."""
        return np.maximum(self._by_group(self._state.lanes["slowed"]), 0)

    @property
    def idle(self) -> Floats:
        """[group, lane, cause], up to the end of the group's last block."""
        return self._by_group(self._state.idle)

    @property
    def saturated(self) -> float:
        """How long transfers asked for more than the shared bandwidth."""
        return float(self._state.machine["saturated"][0] / self.chip.mhz)

    @property
    def flag_service(self) -> float:
        """How long the busiest flag server worked."""
        return float(self._state.groups["served"].max() / self.chip.mhz)

    @cached_property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(self.program.stream(self.block, core, self.item_rows) for core in range(len(CORES)))

    @cached_property
    def steps(self) -> Rows:
        lane, call, template, tile, step = np.concatenate([self._expand(n) for n in range(len(LANES))], axis=1)
        code, times, mhz = self._tables.code.steps[step], self._state.rows, self.chip.mhz
        stages = self.program.stages
        stage = np.array([stages.index(t.stage) if t.stage in stages else -1 for t in self.program.templates])
        return Rows(
            row=np.arange(len(lane)),
            lane=lane,
            kind=code["kind"].astype(np.int64),
            call=call,
            template=template,
            position=code["position"].astype(np.int64),
            stage=stage[template],
            tile=tile,
            begin=times["begin"] / mhz,
            end=times["end"] / mhz,
            alone=code["cycles"] / mhz,
            cause=code["cause"].astype(np.int64),
            mark=times["mark"] / np.where(code["kind"] == WORK, 1, mhz),
            source=times["source"].astype(np.int64),
        )

    def _expand(self, lane: int) -> Ints:
        core, pipe = LANES[lane]
        calls, counts = self.streams[core].calls, step_counts(self.streams[core], self._tables, lane)
        call = np.repeat(np.arange(len(calls)), counts)
        template = calls["template"][call]
        within = np.arange(len(call)) - (counts.cumsum() - counts)[call]
        step = self._tables.code.ranges[template, PIPES_OF_CORE[core].index(pipe), 0] + within
        return np.stack([np.full(len(call), lane), call, template, calls["tile"][call], step])

    @cached_property
    def work(self) -> Rows:
        """The instructions that took time."""
        return self.steps.where((self.steps.kind == WORK) & np.isfinite(self.steps.end))

    @property
    def window(self) -> tuple[float, float]:
        """When the detailed block started, and when it ended or froze."""
        start = float(self.blocks.start[self.block])
        if self.item_rows and np.isfinite(self.steps.begin).any():
            start = float(np.nanmin(self.steps.begin))
        return start, float(np.nanmax(self.steps.begin, initial=np.nanmax(self.steps.end, initial=start)))

    def to_frame(self) -> "pd.DataFrame":
        """`work`, with names as text. `alone` is an instruction's time with the bandwidth to itself."""
        import pandas as pd

        work, program = self.work, self.program
        ops = np.array([each.op for template in program.templates for each in template.instructions], str)
        names = {
            "lane": np.array(LANE_NAMES)[work.lane],
            "stage": np.array([template.stage for template in program.templates])[work.template],
            "op": ops[(program.lengths.cumsum() - program.lengths)[work.template] + work.position],
        }
        return pd.DataFrame(names | {name: getattr(work, name) for name in ("tile", "begin", "end", "alone")})

    def instruction(self, row: int) -> Instruction:
        """The instruction behind a row of `steps`, with its real addresses."""
        steps = self.steps
        return self.streams[LANES[steps.lane[row]][0]].instruction(int(steps.call[row]), int(steps.position[row]))
