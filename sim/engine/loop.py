"""The event loop. It knows pipes, tokens, shared resources and time, and no kernel.

A lane (one pipe of one core) runs ahead on its own clock until it lacks a token or reaches something
that the chip shares: the bandwidth pool or the flag server. Only those meet in the heaps. Transfers
share the pool through a virtual clock, which slows by the factor by which demand exceeds the pool.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from sim.engine.state import State
from sim.engine.tables import BLOCK_END, DISPATCH, FLAG_SERVICE, ISSUE, Code
from sim.program.instructions import CORES, LANES
from sim.program.steps import AWAIT, HOLD, OWN, SEND, WORK

LANES_A_GROUP, CORES_A_GROUP = len(LANES), len(CORES)
UNIT_FLAG_OVERLAP = 7 / 8  # of the shorter of an mmad and the store next to it

Function = TypeVar("Function", bound=Callable[..., Any])
# Nothing here allocates, and counting references to the arrays (the NRT) would cost more than the work.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def _compiled(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def _inlined(function: Function) -> Function:
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


@_inlined
def _push(heap: Any, size: int, key: float, item: int) -> None:
    while size > 0 and heap[(size - 1) >> 1].key > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size].key, heap[size].item = key, item


@_inlined
def _pop(heap: Any, size: int) -> int:
    """`size` is the heap's new size. The hole sinks to a leaf first, which needs no unpredictable branch."""
    top: int = heap[0].item
    hole, child = 0, 1
    while child < size:
        child += heap[child + 1].key < heap[child].key
        if child == size:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    _push(heap, hole, heap[size].key, heap[size].item)
    return top


@_inlined
def _schedule(state: State, time: float, item: int) -> None:
    _push(state.timed, state.machine[0].timed, time, item)
    state.machine[0].timed += 1


@_inlined
def _wake(state: State, lane: int) -> None:
    state.runnable[state.machine[0].runnable] = lane
    state.machine[0].runnable += 1


@_inlined
def _change_demand(machine: Any, change: float) -> None:
    machine.demand = machine.demand + change if machine.moving else 0.0
    machine.slowdown = max(1.0, machine.demand / machine.pool)


@_inlined
def _give(state: State, lane: Any, step: Any, slot: int, sent: float) -> None:
    """Add a token to a channel, through the flag server if it goes to another core."""
    machine, channel = state.machine[0], state.channels[slot]
    token = state.tokens[slot, channel.given & (state.tokens.shape[1] - 1)]
    token.arrival, token.sent, token.lead, token.row = sent, sent, step.cycles, lane.row
    if step.kind == SEND:
        server = state.groups[0 if machine.one_server else lane.group]
        server.server_free_at = max(server.server_free_at, sent) + machine.service
        server.served += machine.service
        token.arrival = server.server_free_at + machine.delivery
    channel.given += 1
    waiter = lane.group * LANES_A_GROUP
    while channel.waiters:
        if channel.waiters & 1:
            _wake(state, waiter)
        channel.waiters >>= 1
        waiter += 1


@_inlined
def _take(state: State, index: int, step: Any, slot: int, local: int, clock: float) -> float:
    """Take a channel's next token, charge the wait to its cause, and return the time when it ends."""
    machine, lane, taken = state.machine[0], state.lanes[index], state.taken[index, local]
    machine.overflowed |= state.channels[slot].given - taken > state.tokens.shape[1]
    token = state.tokens[slot, taken & (state.tokens.shape[1] - 1)]
    state.taken[index, local] = taken + 1
    end: float = max(clock, token.arrival - UNIT_FLAG_OVERLAP * min(token.lead, step.cycles))
    sent = min(max(token.sent, clock), end)
    state.idle[index, step.cause] += sent - clock
    state.idle[index, FLAG_SERVICE] += end - sent
    if step.kind == HOLD:
        lane.base = max(lane.base, token.arrival - (lane.issued + step.position) * machine.issue)
    if lane.row >= 0:
        state.rows[lane.row].mark, state.rows[lane.row].source = sent, token.row
    return end


@_inlined
def _complete(state: State, lane: Any, end: float) -> None:
    if lane.row >= 0:
        state.rows[lane.row].end = end
        lane.row += 1
    lane.clock = end
    lane.step += 1


@_inlined
def _next_call(code: Code, lane: Any) -> bool:
    while lane.step == lane.step_end:
        if lane.call == lane.call_end:
            return False
        template = code.calls[lane.call]
        lane.step, lane.step_end = code.ranges[template, lane.pipe, 0], code.ranges[template, lane.pipe, 1]
        lane.issued += lane.length
        lane.length = code.lengths[template]
        lane.call += 1
    return True


@_inlined
def _run_lane(code: Code, state: State, index: int) -> None:
    machine, lane, channels = state.machine[0], state.lanes[index], len(code.initial_tokens)
    while _next_call(code, lane):
        step = code.steps[lane.step]
        clock = max(lane.clock, lane.base + (lane.issued + step.position) * machine.issue)
        state.idle[index, ISSUE] += clock - lane.clock
        lane.clock = clock
        if lane.row >= 0:
            state.rows[lane.row].begin = clock
        if clock > machine.now and (step.demand > 0 or step.kind == SEND):
            _schedule(state, clock, index)
            return
        local = (lane.core if step.owner == OWN else step.owner) * channels + step.channel
        slot = lane.group * CORES_A_GROUP * channels + local
        if step.demand > 0:
            _push(state.moving, machine.moving, machine.virtual + step.cycles, index)
            machine.moving += 1
            _change_demand(machine, step.demand)
            return
        if step.kind == WORK:
            lane.busy += step.cycles
            clock += step.cycles
        elif step.kind < AWAIT:
            _give(state, lane, step, slot, clock)
        elif state.taken[index, local] < state.channels[slot].given:
            clock = _take(state, index, step, slot, local, clock)
        else:
            state.channels[slot].waiters |= 1 << (index - lane.group * LANES_A_GROUP)
            return
        _complete(state, lane, clock)
    group = state.groups[lane.group]
    group.free_at = max(group.free_at, lane.clock)
    group.active -= 1
    if group.active == 0:
        _schedule(state, max(group.free_at, machine.now), len(state.lanes) + lane.group)


@_inlined
def _end_transfer(code: Code, state: State, index: int) -> None:
    machine, lane = state.machine[0], state.lanes[index]
    step = code.steps[lane.step]
    _change_demand(machine, -step.demand)
    lane.busy += machine.now - lane.clock
    lane.slowed += machine.now - lane.clock - step.cycles
    if lane.row >= 0:
        state.rows[lane.row].mark = machine.pooled
    _complete(state, lane, machine.now)


@_compiled
def _start_block(code: Code, state: State, number: int) -> None:
    machine, group = state.machine[0], state.groups[number]
    block = machine.next_block
    start = max(machine.now if machine.finished else -np.inf, machine.last_dispatch) + machine.dispatch
    machine.last_dispatch, machine.next_block = start, block + 1
    state.blocks[block].start, state.blocks[block].group = start, number
    channels = state.taken.shape[1]
    for local in range(channels):
        slot = number * channels + local
        state.channels[slot].given = code.initial_tokens[local % len(code.initial_tokens)]
        token = state.tokens[slot, 0]
        token.arrival, token.sent, token.lead, token.row = start, start, 0.0, -1
    for offset in range(LANES_A_GROUP):
        index = number * LANES_A_GROUP + offset
        lane = state.lanes[index]
        for local in range(channels):
            state.taken[index, local] = 0
        state.idle[index, DISPATCH] += start - group.free_at
        lane.clock, lane.base, lane.issued, lane.length = start, start, 0, 0
        lane.call, lane.call_end = code.spans[block, lane.core, 0], code.spans[block, lane.core, 1]
        lane.row = state.first_rows[offset] if block == machine.recorded else -1
        _wake(state, index)
    group.block, group.active, group.free_at = block, LANES_A_GROUP, start


@_compiled
def _end_block(state: State, number: int) -> None:
    machine, group = state.machine[0], state.groups[number]
    state.blocks[group.block].end = group.free_at
    for index in range(number * LANES_A_GROUP, (number + 1) * LANES_A_GROUP):
        state.idle[index, BLOCK_END] += group.free_at - state.lanes[index].clock
    state.free[(machine.first_free + machine.free) % len(state.free)] = number
    machine.free += 1
    machine.finished += 1


@_compiled
def _dispatch(code: Code, state: State) -> None:
    machine = state.machine[0]
    while machine.free and machine.next_block < len(state.blocks):
        if machine.next_block == machine.second_phase and machine.finished < machine.second_phase:
            return
        _start_block(code, state, state.free[machine.first_free % len(state.free)])
        machine.first_free += 1
        machine.free -= 1


@_compiled
def run(code: Code, state: State) -> None:
    """Run until nothing can move: every block has ended, or the rest wait for tokens that never come."""
    machine = state.machine[0]
    _dispatch(code, state)
    while not machine.overflowed:
        while machine.runnable:
            machine.runnable -= 1
            _run_lane(code, state, state.runnable[machine.runnable])
        if machine.timed + machine.moving == 0:
            return
        due = state.timed[0].key if machine.timed else np.inf
        left = max(state.moving[0].key - machine.virtual, 0.0) if machine.moving else np.inf
        arrives = machine.now + left * machine.slowdown
        elapsed = min(due, arrives) - machine.now
        virtual = elapsed / machine.slowdown
        machine.virtual += virtual
        machine.pooled += virtual * machine.demand
        machine.saturated += elapsed * (machine.slowdown > 1)
        machine.now = min(due, arrives)
        if arrives <= due:
            machine.moving -= 1
            index = _pop(state.moving, machine.moving)
            _end_transfer(code, state, index)
        else:
            machine.timed -= 1
            index = _pop(state.timed, machine.timed)
        if index < len(state.lanes):
            _wake(state, index)
        else:
            _end_block(state, index - len(state.lanes))
            _dispatch(code, state)
