"""The arrays in which the event loop keeps its state and leaves its results. Times are in cycles."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.tables import Tables
from sim.program.instructions import CORES, LANES
from sim.program.program import Program, Stream
from sim.program.steps import SEND


def _record(floats: str = "", counts: str = "", links: str = "") -> np.dtype[np.void]:
    """A link is an index or -1."""
    kinds = ((floats, np.float64), (counts, np.uint32), (links, np.int32))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


MACHINE = _record(
    "service delivery dispatch pool"  # the chip's figures
    " now virtual demand slowdown next_dispatch saturated pooled"
    " miss_virtual miss_demand miss_slowdown excess",  # of the transfers that wait for HBM
    "moving missing runnable next_block finished second_phase recorded one_server token_mask halted lanes"
    " first_meeting",
    "first_item end_item",  # the rows of items between which steps are recorded, if not throughout the block
)
# `call_issued` is when the scalar unit issued the present call's first instruction, put off by any hold since.
LANE = _record(
    "clock call_issued call_issue_time busy slowed",
    "group core pipe group_channels own_channels call call_end step step_end item item_end",
    "row next_waiter item_call first_row",
)
GROUP = _record("free_at server_free_at served", "block active")
BLOCK = _record("start end", links="group")
CHANNEL = _record(counts="given", links="waiter")  # the waiting lanes form a list through `next_waiter`
TOKEN = _record("arrival sent lead", links="row")
ROUND = _record("arrival sent", "missing")  # of a meeting: the latest signal, and the cores that have yet to send
# `mark` is when an awaited token was sent, or the pool's total when a transfer ended. `source` made the token.
ROW = _record("begin end mark", links="source")


_MOST_DETAILED = 40_000  # instructions of a persistent block


class Watched(NamedTuple):
    """What to record step by step: a block, or what lies between two rows of its items."""

    block: int
    rows: tuple[int, int] | None = None

    @classmethod
    def of(cls, program: Program, block: int, item: int | None = None) -> "Watched":
        """One item, or else the whole block, or its last item if the block is long."""
        rows = program.items.rows(block)[:-1] if program.items else ()
        if not (program.items and rows):
            return cls(block)
        if item is None:
            calls = (program.stream(block, core).calls["template"] for core in range(len(CORES)))
            is_short = sum(program.lengths[each].sum() for each in calls) <= _MOST_DETAILED
            return cls(block) if is_short else cls(block, (rows[-1], rows[-1] + 1))
        row = rows[program.items.number[rows].tolist().index(item)]
        return cls(block, (row, row + 1))


class State(NamedTuple):
    machine: NDArray[Any]  # one MACHINE
    lanes: NDArray[Any]
    groups: NDArray[Any]
    blocks: NDArray[Any]
    channels: NDArray[Any]  # for each group, owning core and channel; then for each meeting
    rounds: NDArray[Any]  # [meeting, time that it is held]
    tokens: NDArray[Any]  # the latest few of each channel
    taken: NDArray[Any]  # [lane, owner and channel]
    idle: NDArray[Any]  # [lane, cause]
    timed: NDArray[Any]  # the agenda of the lanes that wait for the chip's clock to reach theirs
    moving: NDArray[Any]  # the agenda, in virtual time, of the lanes with a transfer under way
    missing: NDArray[Any]  # the same for transfers that wait for HBM, in a virtual time of their own
    runnable: NDArray[Any]
    free: NDArray[Any]  # a ring of the groups, in the order in which they became free
    rows: NDArray[Any]  # the recorded block's steps, lane after lane
    first_rows: NDArray[Any]
    item_times: NDArray[Any]  # for each row of items, when the last lane had finished all before it


def initial_state(program: Program, chip: Chip, tables: Tables, watched: Watched | None, token_room: int) -> State:
    groups = min(program.groups, program.blocks)
    lanes, channels = groups * len(tables.lanes), tables.channels
    slots, silent = groups * channels + len(tables.quorums), len(tables.lanes) - len(LANES)
    agenda_size = 2 << (lanes - 1).bit_length()
    streams = [watched and program.stream(watched.block, core, watched.rows) for core, _ in LANES]
    sizes = [int(step_counts(stream, tables, lane).sum()) if stream else 0 for lane, stream in enumerate(streams)]
    return State(
        machine=_machine(program, chip, tables, watched, token_room),
        lanes=_lanes(groups, tables),
        groups=np.zeros(groups, GROUP),
        blocks=np.array([(np.nan, np.nan, -1)], BLOCK).repeat(program.blocks),
        channels=np.array([(0, -1)], CHANNEL).repeat(slots),
        rounds=_rounds(program, tables),
        tokens=np.empty((slots, token_room), TOKEN),
        taken=np.zeros((lanes, channels), np.uint32),
        idle=np.zeros((lanes, len(tables.causes))),
        timed=np.full(agenda_size, np.inf),
        moving=np.full(agenda_size, np.inf),
        missing=np.full(agenda_size, np.inf),
        runnable=np.zeros(lanes, np.uint32),
        free=np.arange(groups, dtype=np.int64),
        rows=np.array([(np.nan, np.nan, np.nan, -1)], ROW).repeat(sum(sizes)),
        first_rows=np.array([*np.cumsum([0, *sizes[:-1]]), *[-1] * silent], np.int64),
        item_times=np.zeros(len(tables.code.item_calls)),
    )


def _rounds(program: Program, tables: Tables) -> NDArray[np.void]:
    most = 0
    if tables.quorums:
        steps, ranges = tables.code.steps, tables.code.ranges
        sends = np.append(0, ((steps["meeting"] > 0) & (steps["kind"] == SEND)).cumsum())
        before = np.append(0, (sends[ranges[:, -1, 1]] - sends[ranges[:, 0, 0]])[program.calls["template"]].cumsum())
        most = int(np.diff(before[program.spans]).max())
    rounds = np.zeros((len(tables.quorums), most), ROUND)
    rounds["missing"] = np.array(tables.quorums)[:, None]
    return rounds


def _machine(program: Program, chip: Chip, tables: Tables, watched: Watched | None, token_room: int) -> NDArray[Any]:
    machine = np.zeros(1, MACHINE)
    machine["lanes"], machine["first_meeting"] = (
        len(tables.lanes),
        min(program.groups, program.blocks) * tables.channels,
    )
    machine["service"], machine["delivery"] = chip.flag_service_cycles, chip.flag_delivery_cycles
    machine["dispatch"], machine["pool"] = chip.dispatch_cycles, chip.pool_rate
    machine["one_server"], machine["second_phase"] = chip.shared_flag_service, program.second_phase or 0
    machine["recorded"], machine["token_mask"] = watched.block if watched else program.blocks, token_room - 1
    machine["slowdown"] = machine["miss_slowdown"] = 1
    machine["first_item"], machine["end_item"] = (watched and watched.rows) or (-1, -1)
    return machine


def _lanes(groups: int, tables: Tables) -> NDArray[np.void]:
    lanes, channels = np.zeros((groups, len(tables.lanes)), LANE), tables.channels
    lanes["group"] = np.arange(groups)[:, None]
    lanes["core"], lanes["pipe"] = np.transpose(tables.lanes)
    lanes["group_channels"], lanes["own_channels"] = lanes["group"] * channels, lanes["core"] * (channels // len(CORES))
    return lanes.ravel()


def step_counts(stream: Stream, tables: Tables, lane: int) -> NDArray[np.int64]:
    """How many steps each call has on one lane."""
    ranges = tables.code.ranges[:, tables.lanes[lane][1]]
    counts: NDArray[np.int64] = (ranges[:, 1] - ranges[:, 0])[stream.calls["template"]]
    return counts
