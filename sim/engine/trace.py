"""What a run leaves: the launch's totals, and every step of one block. Times are in µs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sim.chips import Chip
from sim.engine.launch import Columns, ItemTimes, Launch
from sim.engine.state import State, step_counts
from sim.engine.tables import Tables
from sim.program.instructions import CORES, LANE_NAMES, LANES, PIPES_OF_CORE, Instruction
from sim.program.program import Floats, Ints, Program, Stream
from sim.program.sites import Site, spell_site
from sim.program.steps import WORK, steps_of

if TYPE_CHECKING:
    import pandas as pd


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
    cause: Ints  # waits: into `Launch.causes`
    mark: Floats  # waits: when the token was sent. Transfers: bytes that the pool had served at its end
    source: Ints  # waits: the row that made the token, or -1


class Detail(NamedTuple):
    program: Program  # which holds the block, and perhaps no other
    item_rows: tuple[int, int] | None  # if the steps are only those between these rows of `program.items`
    steps: Rows


def detail_of(
    program: Program, chip: Chip, block: int, item_rows: tuple[int, int] | None, tables: Tables, state: State
) -> Detail:
    def expanded(lane: int) -> Ints:
        core, pipe = LANES[lane]
        stream = program.stream(block, core, item_rows)
        counts = step_counts(stream, tables, lane)
        call = np.repeat(np.arange(len(counts)), counts)
        template, within = stream.calls["template"][call], np.arange(len(call)) - (counts.cumsum() - counts)[call]
        step = tables.code.ranges[template, PIPES_OF_CORE[core].index(pipe), 0] + within
        return np.stack([np.full(len(call), lane), call, template, stream.calls["tile"][call], step])

    lane, call, template, tile, step = np.concatenate([expanded(n) for n in range(len(LANES))], axis=1)
    code, times, mhz, stages = tables.code.steps[step], state.rows, chip.mhz, program.stages
    stage = np.array([stages.index(t.stage) if t.stage in stages else -1 for t in program.templates])
    steps = Rows(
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
    return Detail(program, item_rows, steps)


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    launch: Launch
    block: int  # the one that `steps` and `work` describe
    item: int | None  # the place in its block's list of the one item that they describe, if not the whole block
    _find_detail: Callable[[], Detail]

    @cached_property
    def _detail(self) -> Detail:
        return self._find_detail()

    @property
    def program(self) -> Program:
        return self._detail.program

    @property
    def item_rows(self) -> tuple[int, int] | None:
        return self._detail.item_rows

    @property
    def steps(self) -> Rows:
        return self._detail.steps

    @property
    def items(self) -> ItemTimes | None:
        return self.launch.items

    @cached_property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(self.program.stream(self.block, core, self.item_rows) for core in range(len(CORES)))

    @cached_property
    def work(self) -> Rows:
        """The instructions that took time."""
        return self.steps.where((self.steps.kind == WORK) & np.isfinite(self.steps.end))

    @property
    def window(self) -> tuple[float, float]:
        """When the detailed block started, and when it ended or froze."""
        start = float(self.launch.blocks.start[self.block])
        if self.item_rows and np.isfinite(self.steps.begin).any():
            start = float(np.nanmin(self.steps.begin))
        return start, float(np.nanmax(self.steps.begin, initial=np.nanmax(self.steps.end, initial=start)))

    @property
    def sites(self) -> list[Site]:
        """The distinct places in the source that the program's instructions come from."""
        return steps_of(self.program).distinct_sites

    def site_of(self, rows: Rows) -> Ints:
        """For some of `steps`, their places in `sites`."""
        lowered = steps_of(self.program)
        return lowered.sites.take(lowered.starts[rows.template] + rows.position)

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
        numbers = {name: getattr(work, name) for name in ("tile", "begin", "end", "alone")}
        sites = np.array([spell_site(site) for site in self.sites], str)[self.site_of(work)]
        return pd.DataFrame(names | numbers | {"site": sites})

    def instruction(self, row: int) -> Instruction:
        """The instruction behind a row of `steps`, with its real addresses."""
        steps = self.steps
        return self.streams[LANES[steps.lane[row]][0]].instruction(int(steps.call[row]), int(steps.position[row]))
