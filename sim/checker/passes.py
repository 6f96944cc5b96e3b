"""The checker's inner loops. They fill arrays that their callers make."""

from typing import Any

from sim.engine.jit import compiled, helper
from sim.program.steps import AWAIT, FOLLOW, PASS, SEND, SIGNAL

NONE, NEVER = -1, -2  # a step's source: it waits for nothing, or for a token that no step gives
FIRST_SCALAR_LANE, ALL_LANES = 10, 13
_PUT_OFF = 1 << 60


@compiled
def link(
    lane: Any, core: Any, kind: Any, slot: Any, given: Any, taken: Any, givers: Any,
    source: Any, gate: Any, following: Any, heads: Any,
) -> None:  # fmt: skip
    """Pair each wait with the step that gives its token, and each step with its neighbours on its core.

    `given` comes in as zeros and has a spare last place. It goes out as where each slot's steps end in `givers`.
    """
    for step in range(len(lane)):
        if kind[step] == SIGNAL or kind[step] == SEND:
            given[slot[step] + 1] += 1
    for each in range(1, len(given)):
        given[each] += given[each - 1]
    for step in range(len(lane)):
        if kind[step] == SIGNAL or kind[step] == SEND:
            givers[given[slot[step]]] = step
            given[slot[step]] += 1
    scalar_step = NONE
    for step in range(len(lane)):
        if scalar_step >= 0 and core[scalar_step] != core[step]:
            scalar_step = NONE
        gate[step], source[step] = scalar_step, NONE
        if lane[step] >= FIRST_SCALAR_LANE:
            scalar_step = step
        if kind[step] == AWAIT or kind[step] == PASS:
            taken[core[step], slot[step]] += 1
        if (kind[step] == AWAIT or kind[step] == FOLLOW) and taken[core[step], slot[step]]:
            place = (given[slot[step] - 1] if slot[step] else 0) + taken[core[step], slot[step]] - 1
            source[step] = givers[place] if place < given[slot[step]] else NEVER
    for step in range(len(lane) - 1, -1, -1):
        following[step], heads[lane[step]] = heads[lane[step]], step


@compiled
def walk(source: Any, gate: Any, following: Any, rank: Any, assumed: Any, heads: Any, done: Any, order: Any) -> int:
    """Run the ready step of the lowest rank until none is ready, and return how many ran.

    With no ranks, each lane runs as far as it can. A step is put off while one that it is `assumed` to follow
    is not done. `done` has two spare places, for NEVER and NONE.
    """
    count = 0
    done[NONE] = True
    while True:
        best, lowest, before = NONE, 2 * _PUT_OFF, count
        for lane in range(ALL_LANES):
            step = heads[lane]
            while step >= 0 and done[source[step]] and done[gate[step]]:
                early = len(assumed) > 0 and not (done[assumed[step, 0]] and done[assumed[step, 1]])
                if len(rank) or early:
                    place = (rank[step] if len(rank) else 0) + (_PUT_OFF if early else 0)
                    if place < lowest:
                        best, lowest = lane, place
                    break
                done[step], order[count] = True, step
                count += 1
                step = heads[lane] = following[step]
        if count > before:
            continue
        if best == NONE:
            return count
        step = heads[best]
        done[step], order[count], heads[best] = True, step, following[step]
        count += 1


@compiled
def clock(order: Any, lane: Any, source: Any, gate: Any, latest: Any, clocks: Any) -> None:
    """`clocks[step, lane]` is the last step of that lane that precedes or is the step. The last row is NONE's."""
    for step in order:
        before, token, issued = latest[lane[step]], source[step], gate[step]
        for other in range(ALL_LANES):
            clocks[step, other] = max(clocks[before, other], clocks[token, other], clocks[issued, other])
        clocks[step, lane[step]] = latest[lane[step]] = step


@compiled
def partition(runs: Any, low: Any, high: Any, cell: Any, seen: Any, renamed: Any, firsts: Any, cells: Any) -> int:
    """Group stretches of bytes into cells that every footprint covers wholly or not at all, and list each one's cells.

    Footprint f has the runs from `runs[f]` to `runs[f + 1]`, and run r the stretches from `low[r]` to `high[r]`.
    """
    names, footprints = 1, len(runs) - 1
    for footprint in range(footprints):
        for run in range(runs[footprint], runs[footprint + 1]):
            for stretch in range(low[run], high[run]):
                old = cell[stretch]
                if seen[old] != footprint:
                    seen[old], renamed[old] = footprint, names
                    names += 1
                cell[stretch] = renamed[old]
    count = listed = 0
    for footprint in range(footprints):
        firsts[footprint] = listed
        for run in range(runs[footprint], runs[footprint + 1]):
            for stretch in range(low[run], high[run]):
                old = cell[stretch]
                if seen[old] < footprints:
                    renamed[old] = count
                    count += 1
                if seen[old] != footprints + footprint:
                    seen[old], cells[listed] = footprints + footprint, renamed[old]
                    listed += 1
    firsts[footprints] = listed
    return count


@helper
def _precedes(earlier: int, later: int, lane: Any, clocks: Any) -> Any:
    return clocks[later, lane[earlier]] >= earlier


@helper
def _note(counts: Any, pairs: Any, space: int, excuse: int, one: int, other: int) -> None:
    count = counts[space, excuse]
    if count < pairs.shape[2] and (count == 0 or pairs[space, excuse, count - 1, 1] != other):
        pairs[space, excuse, count, 0], pairs[space, excuse, count, 1] = one, other
        counts[space, excuse] += 1


@compiled
def find_races(
    order: Any, lane: Any, clocks: Any, first: Any, access: Any, firsts: Any, cells: Any,
    written: Any, readers: Any, read: Any, unwritten: Any, counts: Any, pairs: Any,
) -> None:  # fmt: skip
    """Hold each access against its cells' last write, and a write against each lane's last read of them.

    `pairs` keeps the first few races under their space and the assumption that excuses them, or 0.
    `unwritten` gets each cell's first read that no write precedes or races with.
    """
    for step in order:
        for mine in range(first[step], first[step + 1]):
            own = access[mine]
            for place in range(firsts[own.footprint], firsts[own.footprint + 1]):
                cell = cells[place]
                if written[cell] >= 0 and not _precedes(access[written[cell]].step, step, lane, clocks):
                    _note(counts, pairs, own.space, 0, written[cell], mine)
                if not own.writes:
                    read[cell, lane[step]] = mine
                    readers[cell] |= 1 << lane[step]
                    if written[cell] == NONE and unwritten[cell] == NONE:
                        unwritten[cell] = mine
                    continue
                for each in range(ALL_LANES if readers[cell] else 0):
                    if readers[cell] >> each & 1 and not _precedes(access[read[cell, each]].step, step, lane, clocks):
                        other = access[read[cell, each]]
                        excused = other.excuse == own.excuse and other.tile < own.tile
                        _note(counts, pairs, own.space, own.excuse if excused else 0, read[cell, each], mine)
                        if written[cell] == NONE:
                            unwritten[cell] = NONE
                written[cell], readers[cell] = mine, 0
