"""The arrays in which the event loop keeps its state and leaves its results. Times are in cycles."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.engine.tables import Tables
from sim.program.instructions import CORES, LANES, PIPES_OF_CORE
from sim.program.program import Program


def _record(floats: str, ints: str = "") -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in floats.split()] + [(name, np.int64) for name in ints.split()])


MACHINE = _record(
    "issue service delivery dispatch pool"  # the chip's figures
    " now virtual demand slowdown last_dispatch saturated pooled",
    "timed moving runnable next_block finished first_free free second_phase recorded one_server overflowed",
)
# `base` is when the scalar unit would have issued the block's first instruction, had it never been held.
LANE = _record("clock base busy slowed", "group core pipe call call_end step step_end issued length row")
GROUP = _record("free_at server_free_at served", "block active")
BLOCK = _record("start end", "group")
CHANNEL = _record("", "given waiters")
TOKEN = _record("arrival sent lead", "row")
ENTRY = _record("key", "item")
# `mark` is when an awaited token was sent, or the pool's total when a transfer ended. `source` made the token.
ROW = _record("begin end mark", "source")


class State(NamedTuple):
    machine: NDArray[Any]  # one MACHINE
    lanes: NDArray[Any]
    groups: NDArray[Any]
    blocks: NDArray[Any]
    channels: NDArray[Any]  # for each group, owning core and channel
    tokens: NDArray[Any]  # the latest few of each channel
    taken: NDArray[Any]  # [lane, owner and channel]
    idle: NDArray[Any]  # [lane, cause]
    timed: NDArray[Any]  # a heap by time, of lanes and, after them, groups
    moving: NDArray[Any]  # a heap by virtual time, of the lanes with a transfer under way
    runnable: NDArray[Any]
    free: NDArray[Any]  # a queue of groups without a block
    rows: NDArray[Any]  # the recorded block's steps, lane after lane
    first_rows: NDArray[Any]


def initial_state(program: Program, chip: Chip, tables: Tables, recorded: int, token_room: int) -> State:
    groups = min(program.groups, program.blocks)
    lanes, channels = groups * len(LANES), len(CORES) * len(tables.code.initial_tokens)
    machine = np.zeros(1, MACHINE)
    machine["issue"], machine["dispatch"], machine["pool"] = (
        chip.issue_cycles,
        chip.dispatch_cycles,
        chip.pool_rate,
    )
    machine["service"], machine["delivery"] = chip.flag_service_cycles, chip.flag_delivery_cycles
    machine["one_server"], machine["recorded"] = chip.shared_flag_service, recorded
    machine["second_phase"] = program.second_phase or 0
    machine["slowdown"], machine["free"], machine["last_dispatch"] = 1, groups, -chip.dispatch_cycles
    lane_table = np.zeros(lanes, LANE)
    lane_table["group"] = np.arange(lanes) // len(LANES)
    lane_table["core"] = [core for core, _ in LANES] * groups
    lane_table["pipe"] = [PIPES_OF_CORE[core].index(pipe) for core, pipe in LANES] * groups
    sizes = [int(step_counts(program, tables, recorded, lane).sum()) for lane in range(len(LANES))]
    return State(
        machine,
        lane_table,
        np.zeros(groups, GROUP),
        np.full(program.blocks, np.array((np.nan, np.nan, -1), BLOCK)),
        np.zeros(groups * channels, CHANNEL),
        np.zeros((groups * channels, token_room), TOKEN),
        np.zeros((lanes, channels), np.int32),
        np.zeros((lanes, len(tables.causes))),
        np.zeros(lanes + groups, ENTRY),
        np.zeros(lanes, ENTRY),
        np.zeros(lanes, np.int64),
        np.arange(groups, dtype=np.int64),
        np.full(sum(sizes), np.array((np.nan, np.nan, np.nan, -1), ROW)),
        np.cumsum([0, *sizes], dtype=np.int64),
    )


def step_counts(program: Program, tables: Tables, block: int, lane: int) -> NDArray[np.int64]:
    """How many steps each call of a block has on one lane."""
    core, pipe = LANES[lane]
    ranges = tables.code.ranges[:, PIPES_OF_CORE[core].index(pipe)]
    counts: NDArray[np.int64] = (ranges[:, 1] - ranges[:, 0])[program.stream(block, core).calls["template"]]
    return counts
