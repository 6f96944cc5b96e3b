"""What a block's events and flags do wrong, though it finishes."""

from collections.abc import Iterator

import numpy as np

from sim.checker.findings import OK, WRONG, Finding
from sim.checker.graph import Graph, Small
from sim.program.instructions import CORES, FLAG_LIMIT
from sim.program.steps import AWAIT, FLAG_KINDS, SEND, Channel


def token_findings(graph: Graph, clocks: Small) -> Iterator[Finding]:
    channels, given, taken = graph.steps.channels, graph.given.tolist(), graph.taken.tolist()
    lanes, slots = graph.lane[graph.all_givers], graph.slot[graph.all_givers]
    has_two_senders = set(slots[1:][(slots[1:] == slots[:-1]) & (lanes[1:] != lanes[:-1])].tolist())
    for slot in np.flatnonzero(graph.given).tolist():
        channel, owner = channels[slot % len(channels)], slot // len(channels)
        if channel.kind == "complete":
            yield from _not_stored(graph, slot)
        elif channel.kind in ("event", *FLAG_KINDS):
            is_flag = channel.kind != "event"
            if slot in has_two_senders:
                yield _two_senders(graph, slot)
            for core in _takers(graph, channel, owner):
                if given[slot] > taken[core][slot]:
                    yield _left_over(graph, slot, core)
                if is_flag and given[slot] > FLAG_LIMIT:
                    yield from _counter(graph, clocks, slot, core)
    yield from _set_twice(graph)


def _takers(graph: Graph, channel: Channel, owner: int) -> tuple[int, ...]:
    if channel.kind == "event":
        return (owner,)
    if channel.kind != "flag":
        return graph.steps.meeting_cores(channel) if not channel.quorum else (owner,)
    return (0,) if channel.to_cube else (owner,) if owner else (1, 2)


def _finding(graph: Graph, rule: str, verdict: str, message: str, *steps: int) -> Finding:
    lines = tuple(map(graph.line, steps))
    return Finding(rule, verdict, message.replace("{}", str(lines[0]), 1), graph.block, instructions=lines)


def _left_over(graph: Graph, slot: int, core: int) -> Finding:
    message = (
        f"After {{}}, {graph.token_name(slot)} still stands at {graph.given[slot] - graph.taken[core, slot]} when "
        f"{CORES[core]} exits: the next block would inherit it."
    )
    return _finding(graph, "tokens-left", OK, message, graph.givers(slot)[-1])


def _not_stored(graph: Graph, slot: int) -> Iterator[Finding]:
    stores = graph.givers(graph.steps.channels.index(graph.channel(slot)._replace(kind="stored")))
    if (last := graph.givers(slot)[-1]) > stores.max(initial=-1):
        yield _finding(graph, "tokens-left", OK, "The result of {} is never stored.", last)


def _two_senders(graph: Graph, slot: int) -> Finding:
    sends = graph.givers(slot)
    message = (
        f"{{}} sets {graph.token_name(slot)}, and so does {graph.lane_name(sends[0])}. The two pipes may overtake "
        "each other, and the proof pairs sets with waits in the order of the listing."
    )
    return _finding(graph, "two-senders", OK, message, sends[graph.lane[sends] != graph.lane[sends[0]]][0], sends[0])


def _counter(graph: Graph, clocks: Small, slot: int, core: int) -> Iterator[Finding]:
    sends = graph.givers(slot)
    waits = np.flatnonzero(graph.slot == slot)
    waits = waits[(graph.kind[waits] != SEND) & (graph.core[waits] == core)]
    counts = np.arange(1, len(sends) + 1)
    for lane in set(graph.lane[waits].tolist()):
        counts -= np.searchsorted(waits[graph.lane[waits] == lane], clocks[sends, lane], side="right")
    if counts.max() <= FLAG_LIMIT:
        return
    excess = sends[FLAG_LIMIT:]
    relief, certain = waits[: len(excess)], np.ones(len(excess), bool)
    certain[: len(relief)] = clocks[relief, graph.lane[excess[: len(relief)]]] >= excess[: len(relief)]
    limit = f"a flag's counter has 4 bits: {FLAG_LIMIT} at most"
    if certain.any():
        message = f"Under every schedule, {{}} takes {graph.token_name(slot)} to {FLAG_LIMIT + 1}, and {limit}."
        yield _finding(graph, "flag-overflow", WRONG, message, excess[certain.argmax()])
    else:
        message = f"At {{}}, {graph.token_name(slot)} can count up to {counts.max()}, but {limit}."
        yield _finding(graph, "flag-counter", OK, message, sends[counts.argmax()])


def _set_twice(graph: Graph) -> Iterator[Finding]:
    """An event is set again before the wait that its last set was for."""
    is_event = np.tile([channel.kind == "event" for channel in graph.steps.channels] or [False], len(CORES))
    waits, taker = np.flatnonzero(graph.kind == AWAIT), np.full(len(graph.kind), len(graph.kind))
    waits = waits[graph.source[waits] >= 0]
    taker[graph.source[waits]] = waits
    sets = graph.all_givers[is_event[graph.slot[graph.all_givers]]]
    early = (graph.slot[sets[1:]] == graph.slot[sets[:-1]]) & (sets[1:] < taker[sets[:-1]])
    for step in np.sort(sets[1:][early])[:1].tolist():
        message = (
            f"{{}} sets {graph.token_name(graph.slot[step])} again before its wait. "
            "A board hangs there if a set waits for a raised event."
        )
        yield _finding(graph, "set-twice", OK, message, step)
