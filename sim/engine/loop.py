"""The event loop. It knows pipes, tokens, shared resources and time, and no kernel.

A lane (one pipe of one core) runs ahead on its own clock until it lacks a token or reaches something
that the chip shares: the bandwidth pool or the flag server. Only those meet in the agendas. Transfers
share the pool through a virtual clock, which slows by the factor by which demand exceeds the pool.
Those that wait for HBM have a second one: they hold up no hit, and share what the hits leave.

An agenda is a binary tree in an array. Each lane has a leaf with its time, infinite if it has none, and
each node holds the earlier of its children. Unlike a heap, it needs no branch that depends on a time.
"""

from typing import Any

import numpy as np

from sim.engine.state import State
from sim.engine.tables import BLOCK_END, DISPATCH, FLAG_SERVICE, ISSUE, Code
from sim.program.steps import FOLLOW, HOLD, PASS, SEND, WORK
from sim.support.jit import compiled, helper

UNIT_FLAG_OVERLAP = 7 / 8  # of the shorter of an mmad and the store next to it
ROOT = 1
unsigned: Any = np.uint32  # an index of this type needs no check for counting from the end


@helper
def _enter(agenda: Any, lane: int, time: float) -> None:
    node = unsigned(len(agenda) // 2 + lane)
    while node:
        agenda[node] = time
        time = min(time, agenda[node ^ 1])
        node = unsigned(node >> 1)


@helper
def _remove_first(agenda: Any) -> int:
    node, time = unsigned(ROOT), agenda[ROOT]
    while node < len(agenda) // 4:  # two levels at once, whose loads need not wait for each other
        is_right = agenda[2 * node] > time
        past_first, past_third = agenda[4 * node] > time, agenda[4 * node + 2] > time
        node = unsigned(4 * node + 2 * is_right + (past_first & (past_third >= is_right)))
    if node < len(agenda) // 2:
        node = unsigned(2 * node + (agenda[2 * node] > time))
    lane = int(unsigned(node - len(agenda) // 2))
    _enter(agenda, lane, np.inf)
    return lane


@helper
def _wake(state: State, lane: int) -> None:
    state.runnable[state.machine[0].runnable] = lane
    state.machine[0].runnable += 1


@helper
def _change_demand(machine: Any, step: Any, transfers: int) -> None:
    """One more transfer is under way, or one fewer."""
    if step.excess:
        machine.missing += transfers
        machine.miss_demand = machine.miss_demand + transfers * step.demand if machine.missing else 0.0
        machine.excess = machine.excess + transfers * step.excess if machine.missing else 0.0
    else:
        machine.moving += transfers
        machine.demand = machine.demand + transfers * step.demand if machine.moving else 0.0
    machine.slowdown = max(1.0, (machine.demand + machine.miss_demand - machine.excess) / machine.pool)
    machine.miss_slowdown = 1.0
    if machine.missing:
        left = machine.pool - machine.demand / machine.slowdown
        machine.miss_slowdown = max(1.0, machine.miss_demand / left)


@helper
def _slot_of_meeting(machine: Any, step: Any) -> Any:
    return unsigned(machine.first_meeting + step.meeting - 1)


@helper
def _give(state: State, lane: Any, step: Any, slot: int, sent: float) -> None:
    """Add a token to a channel, through the flag server if it goes to another core."""
    machine, channel = state.machine[0], state.channels[slot]
    token = state.tokens[slot, channel.given & machine.token_mask]
    token.arrival, token.sent, token.lead, token.row = sent, sent, step.cycles, lane.row
    if step.kind == SEND:
        server = state.groups[0 if machine.one_server else lane.group]
        server.server_free_at = max(server.server_free_at, sent) + machine.service
        server.served += machine.service
        token.arrival = server.server_free_at + machine.delivery
    if step.meeting:
        held = state.rounds[step.meeting - 1, channel.given]
        held.arrival, held.sent = max(held.arrival, token.arrival), max(held.sent, sent)
        held.missing -= 1
        channel.given += 1
        if held.missing:
            return
        slot = _slot_of_meeting(machine, step)  # the last core to come gives the token that all wait for
        channel = state.channels[slot]
        token = state.tokens[slot, channel.given & machine.token_mask]
        token.arrival, token.sent, token.lead, token.row = held.arrival, held.sent, 0.0, lane.row
    channel.given += 1
    while channel.waiter >= 0:
        _wake(state, channel.waiter)
        channel.waiter = state.lanes[unsigned(channel.waiter)].next_waiter


@helper
def _take(state: State, index: int, step: Any, slot: int, taken: int, clock: float) -> float:
    """Take a channel's next token, charge the wait to its cause, and return the time when it ends."""
    machine, lane = state.machine[0], state.lanes[index]
    if state.channels[slot].given > taken + machine.token_mask + 1:
        machine.halted = True  # a token has been overwritten, so the run must start again with more room
    token = state.tokens[slot, taken & machine.token_mask]
    end: float = max(clock, token.arrival - UNIT_FLAG_OVERLAP * min(token.lead, step.cycles))
    sent = min(max(token.sent, clock), end)
    state.idle[index, step.cause] += sent - clock
    state.idle[index, FLAG_SERVICE] += end - sent
    if step.kind == HOLD:
        lane.call_issued = max(lane.call_issued, token.arrival - step.issued)
    if lane.row >= 0:
        state.rows[lane.row].mark, state.rows[lane.row].source = sent, token.row
    return end


@helper
def _complete(state: State, lane: Any, end: float) -> None:
    if lane.row >= 0:
        state.rows[lane.row].end = end
        lane.row += 1
    lane.clock = end
    lane.step += 1


@helper
def _pass_item(code: Code, state: State, lane: Any) -> None:
    state.item_times[lane.item] = max(state.item_times[lane.item], lane.clock)
    if lane.item == state.machine[0].first_item:
        lane.row = lane.first_row
    elif lane.item == state.machine[0].end_item:
        lane.row = -1
    lane.item += 1
    lane.item_call = code.item_calls[lane.item, lane.core] if lane.item < lane.item_end else -1


@helper
def _has_step(code: Code, state: State, lane: Any) -> bool:
    """Move on to the next call with a step for this lane, if the present one has none left."""
    while lane.step == lane.step_end:
        while lane.call == lane.item_call:
            _pass_item(code, state, lane)
        if lane.call == lane.call_end:
            return False
        template = unsigned(code.calls[lane.call])
        lane.step, lane.step_end = code.ranges[template, lane.pipe, 0], code.ranges[template, lane.pipe, 1]
        lane.call_issued += lane.call_issue_time
        lane.call_issue_time = code.issue_times[template]
        lane.call += 1
    return True


@helper
def _run_lane(code: Code, state: State, index: int) -> None:
    machine, lane = state.machine[0], state.lanes[index]
    while _has_step(code, state, lane):
        step = code.steps[lane.step]
        clock = lane.clock if step.kind == PASS else max(lane.clock, lane.call_issued + step.issued)
        state.idle[index, ISSUE] += clock - lane.clock
        lane.clock = clock
        if lane.row >= 0:
            state.rows[lane.row].begin = state.rows[lane.row].mark = clock
        if step.shared and clock > machine.now:
            _enter(state.timed, index, clock)
            return
        local = unsigned(step.channel + step.own * lane.own_channels)
        slot = unsigned(lane.group_channels + local)
        if step.kind == WORK and step.shared:
            if step.excess:
                _enter(state.missing, index, machine.miss_virtual + step.cycles)
            else:
                _enter(state.moving, index, machine.virtual + step.cycles)
            _change_demand(machine, step, 1)
            return
        if step.kind == WORK:
            lane.busy += step.cycles
            clock += step.cycles
        elif step.kind < PASS:
            _give(state, lane, step, slot, clock + step.latency)
        else:
            slot = _slot_of_meeting(machine, step) if step.meeting else slot
            taken = state.taken[index, local] + (step.kind != FOLLOW)
            if step.kind != PASS and taken:
                if taken > state.channels[slot].given:
                    lane.next_waiter, state.channels[slot].waiter = state.channels[slot].waiter, index
                    return
                clock = _take(state, index, step, slot, taken - 1, clock)
            state.taken[index, local] = taken
        _complete(state, lane, clock)
    group = state.groups[lane.group]
    group.free_at = max(group.free_at, lane.clock)
    group.active -= 1
    if group.active == 0:  # the last lane to finish reports the block's end
        _enter(state.timed, index, max(group.free_at, machine.now))


@helper
def _end_transfer(code: Code, state: State, index: int) -> None:
    machine, lane = state.machine[0], state.lanes[index]
    step = code.steps[lane.step]
    _change_demand(machine, step, -1)
    lane.busy += machine.now - lane.clock
    lane.slowed += machine.now - lane.clock - step.cycles
    if lane.row >= 0:
        state.rows[lane.row].mark = machine.pooled
    _complete(state, lane, machine.now)


@helper
def _start_block(code: Code, state: State, number: int) -> None:
    machine, group = state.machine[0], state.groups[number]
    block, start = machine.next_block, machine.next_dispatch
    if machine.finished:
        start = max(start, machine.now + machine.dispatch)
    machine.next_block, machine.next_dispatch = block + 1, start + machine.dispatch
    state.blocks[block].start, state.blocks[block].group = start, number
    channels = state.taken.shape[1]
    for slot in range(number * channels, (number + 1) * channels):
        state.channels[slot].given, state.channels[slot].waiter = 0, -1
    for offset in range(machine.lanes):
        index = number * machine.lanes + offset
        lane = state.lanes[index]
        for local in range(channels):
            state.taken[index, local] = 0
        state.idle[index, DISPATCH] += start - group.free_at
        lane.clock, lane.call_issued, lane.call_issue_time = start, start, 0.0
        lane.call, lane.call_end = code.spans[block, lane.core, 0], code.spans[block, lane.core, 1]
        lane.item, lane.item_end, lane.first_row = (
            code.item_rows[block],
            code.item_rows[block + 1],
            state.first_rows[offset],
        )
        lane.item_call = code.item_calls[lane.item, lane.core] if lane.item < lane.item_end else -1
        lane.row = lane.first_row if block == machine.recorded and machine.first_item < 0 else -1
        _wake(state, index)
    group.block, group.active, group.free_at = block, machine.lanes, start


@helper
def _end_block(state: State, number: int) -> None:
    machine, group = state.machine[0], state.groups[number]
    state.blocks[group.block].end = group.free_at
    for index in range(number * machine.lanes, (number + 1) * machine.lanes):
        state.idle[index, BLOCK_END] += group.free_at - state.lanes[index].clock
    state.free[machine.finished % len(state.free)] = number
    machine.finished += 1


@helper
def _can_dispatch(state: State) -> bool:
    machine = state.machine[0]
    running = machine.next_block - machine.finished
    room = 1 if machine.next_block == machine.second_phase else len(state.groups)
    return bool(machine.next_block < len(state.blocks) and running < room)


@helper
def _advance(code: Code, state: State) -> bool:
    """Move time on to the next event, if there is one, and handle it."""
    machine, due = state.machine[0], state.timed[ROOT]
    hit = machine.now + max(state.moving[ROOT] - machine.virtual, 0.0) * machine.slowdown
    miss = machine.now + max(state.missing[ROOT] - machine.miss_virtual, 0.0) * machine.miss_slowdown
    arrives = min(hit, miss)
    now = min(due, arrives)
    if now == np.inf:
        return False
    virtual = (now - machine.now) / machine.slowdown
    machine.virtual += virtual
    machine.pooled += virtual * machine.demand
    if machine.missing:
        virtual = (now - machine.now) / machine.miss_slowdown
        machine.miss_virtual += virtual
        machine.pooled += virtual * machine.miss_demand
    machine.saturated += (now - machine.now) * (max(machine.slowdown, machine.miss_slowdown) > 1)
    machine.now = now
    index = unsigned(_remove_first(state.timed if due < arrives else state.moving if hit <= miss else state.missing))
    if arrives <= due:
        _end_transfer(code, state, index)
    if state.groups[state.lanes[index].group].active:
        _wake(state, index)
    else:
        _end_block(state, state.lanes[index].group)
    return True


@compiled
def run(code: Code, state: State) -> None:
    """Run until nothing can move: every block has ended, or the rest wait for tokens that never come."""
    machine = state.machine[0]
    while not machine.halted:
        while _can_dispatch(state):
            _start_block(code, state, state.free[machine.next_block % len(state.free)])
        while machine.runnable:
            machine.runnable -= 1
            _run_lane(code, state, state.runnable[machine.runnable])
        if not _advance(code, state):
            return
