"""The checker's inner loops. They fill arrays that their callers make."""

from typing import Any

from sim.program.overlaps import HIDDEN
from sim.program.steps import AWAIT, FOLLOW, PASS, SEND, SIGNAL, WORK
from sim.support.jit import compiled, helper

NONE, NEVER = -1, -2  # a step's source: it waits for nothing, or for a token that no step gives
FIRST_SCALAR_LANE, RELAY_LANE, ALL_LANES = 10, 13, 14
# An access's role: it must not overlap an earlier write on its pipe; it is an atomic add; it leaves only scratch.
EXPOSED, ATOMIC, SCRATCH = 1, 2, 3
HAZARD, SPOILT = -1, -2  # in place of an excuse: an overlap on one pipe; a read of data that scratch has replaced
_PUT_OFF = 1 << 60
READS, WRITES, ADDS = range(3)  # how an access uses its bytes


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
        if FIRST_SCALAR_LANE <= lane[step] < RELAY_LANE:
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


@compiled
def settle(
    instruction: Any, lane: Any, kind: Any, source: Any, gate: Any, clocks: Any, distinct: Any, barred: Any,
    traits: Any, ended: Any, latest: Any, work_before: Any, settled: Any,
) -> None:  # fmt: skip
    """`settled[step]` is the last step of its lane that it cannot overlap. `barred` is the lane that a line drains."""
    line = 0
    for step in range(len(lane)):
        while line < instruction[step]:
            if barred[line] >= 0:
                ended[barred[line]] = step - 1
            line += 1
        own = lane[step]
        ended[own] = max(ended[own], clocks[source[step], own], clocks[gate[step], own])
        if kind[step] != WORK:
            continue
        earlier, hiding = latest[own], 0
        while earlier > ended[own] and hiding + traits[distinct[instruction[earlier]]].own < HIDDEN:
            hiding += traits[distinct[instruction[earlier]]].between
            earlier = work_before[earlier] if hiding or traits[distinct[instruction[step]]].between else NONE
        settled[step], work_before[step], latest[own] = max(earlier, ended[own]), latest[own], step
        if traits[distinct[instruction[step]]].ends_parted:
            ended[own] = step
        elif traits[distinct[instruction[step]]].parts_midway:
            ended[own] = step - 1


@helper
def _note(access: Any, keys: Any, counts: Any, pairs: Any, excuse: int, one: int, other: int) -> None:
    """Under its space, its excuse and, unless that is an assumption, its two sites. A full table drops new keys."""
    low, high = min(access[one].site, access[other].site), max(access[one].site, access[other].site)
    key = ((access[other].space << 8) + excuse - SPOILT << 44) + (0 if excuse > 0 else (low << 22) + high) + 1
    for probe in range(64):
        slot = (key % 1021 + probe) % len(keys)
        if keys[slot] == 0 or keys[slot] == key:
            keys[slot], count = key, counts[slot]
            if count < pairs.shape[1] and (count == 0 or pairs[slot, count - 1, 1] != other):
                pairs[slot, count, 0], pairs[slot, count, 1], pairs[slot, count, 2] = one, other, excuse
                counts[slot] += 1
            return


@compiled
def find_races(
    order: Any, lane: Any, clocks: Any, settled: Any, first: Any, access: Any, firsts: Any, cells: Any,
    written: Any, has_data: Any, readers: Any, read: Any, unwritten: Any, keys: Any, counts: Any, pairs: Any,
) -> None:  # fmt: skip
    """Hold each access against its cells' last write, and against each lane's last read of them and add to them since.

    Only two reads, or two adds, need no order. `read` has a column for each lane's read, and then for its add.
    `pairs` keeps the first races under each key, with the assumption that excuses them, 0, HAZARD or SPOILT.
    `unwritten` gets each cell's first read that no write precedes or races with.
    """
    for step in order:
        for mine in range(first[step], first[step + 1]):
            own = access[mine]
            for place in range(firsts[own.footprint], firsts[own.footprint + 1]):
                cell = cells[place]
                if written[cell] >= 0:
                    writer = access[written[cell]].step
                    if not _precedes(writer, step, lane, clocks):
                        _note(access, keys, counts, pairs, 0, written[cell], mine)
                    elif access[written[cell]].role == SCRATCH:
                        if has_data[cell] and not own.writes:
                            _note(access, keys, counts, pairs, SPOILT, written[cell], mine)
                    elif 0 < own.role < SCRATCH and lane[writer] == lane[step] and settled[step] < writer < step:
                        _note(access, keys, counts, pairs, HAZARD, written[cell], mine)
                for each in range(ALL_LANES if readers[cell] >> ALL_LANES and own.role != ATOMIC else 0):
                    if readers[cell] >> ALL_LANES + each & 1:
                        add = read[cell, ALL_LANES + each]
                        if not _precedes(access[add].step, step, lane, clocks):
                            _note(access, keys, counts, pairs, 0, add, mine)
                        elif own.writes and own.role and each == lane[step] and settled[step] < access[add].step:
                            _note(access, keys, counts, pairs, HAZARD, add, mine)
                if not own.writes:
                    read[cell, lane[step]] = mine
                    readers[cell] |= 1 << lane[step]
                    if not has_data[cell] and unwritten[cell] == NONE:
                        unwritten[cell] = mine
                    continue
                for each in range(ALL_LANES if readers[cell] else 0):
                    if readers[cell] >> each & 1 and not _precedes(access[read[cell, each]].step, step, lane, clocks):
                        other = access[read[cell, each]]
                        excused = other.excuse == own.excuse and other.tile < own.tile
                        _note(access, keys, counts, pairs, own.excuse if excused else 0, read[cell, each], mine)
                        if not has_data[cell]:
                            unwritten[cell] = NONE
                if own.role == ATOMIC:
                    read[cell, ALL_LANES + lane[step]] = mine
                    readers[cell] |= 1 << ALL_LANES + lane[step]
                else:
                    written[cell], readers[cell] = mine, 0
                has_data[cell] |= own.role != SCRATCH


@compiled
def find_racing_lines(
    chosen: Any, lane: Any, clocks: Any, access: Any, line: Any, firsts: Any, cells: Any,
    heads: Any, nodes: Any, racing: Any,
) -> None:  # fmt: skip
    """Mark every pair of source lines that race, for `chosen` accesses in a legal order.

    Each cell has a list, through `nodes`, of its last access by each line, lane and use.
    """
    count = 0
    for mine in chosen:
        own = access[mine]
        use = own.writes + (own.role == ATOMIC)
        for place in range(firsts[own.footprint], firsts[own.footprint + 1]):
            node, is_listed = heads[cells[place]], False
            while node != NONE:
                theirs = nodes[node, 0]
                other = access[theirs]
                is_alike = use == other.writes + (other.role == ATOMIC)
                if (use == WRITES or not is_alike) and not _precedes(other.step, own.step, lane, clocks):
                    racing[line[theirs], line[mine]] = True
                if is_alike and line[theirs] == line[mine] and lane[other.step] == lane[own.step]:
                    nodes[node, 0], is_listed = mine, True
                node = nodes[node, 1]
            if not is_listed:
                nodes[count, 0], nodes[count, 1], heads[cells[place]] = mine, heads[cells[place]], count
                count += 1


@compiled
def trace_back(
    order: Any, instruction: Any, first: Any, access: Any, firsts: Any, cells: Any, wanted: Any, label: Any
) -> None:
    """Pass each instruction's label on to those that last wrote what it reads. `wanted` is each cell's."""
    for at in range(len(order) - 1, -1, -1):
        step = order[at]
        line = instruction[step]
        for mine in range(first[step + 1] - 1, first[step] - 1, -1):  # its results come after its sources
            own = access[mine]
            for place in range(firsts[own.footprint], firsts[own.footprint + 1]):
                if own.writes:
                    label[line] = wanted[cells[place]] if label[line] == NONE else label[line]
                    if own.role != ATOMIC:
                        wanted[cells[place]] = NONE
                elif label[line] != NONE:
                    wanted[cells[place]] = label[line]


@compiled
def find_sharing(order: Any, start: Any, end: Any, block: Any, how: Any, furthest: Any, partner: Any) -> None:
    """For runs of bytes in order of their start: an earlier one of another block that it conflicts with.

    `furthest` keeps, for reads, writes and atomic adds, the two runs of different blocks that reach furthest.
    """
    for run in order:
        for kind in range(3):
            other = furthest[kind, 0]
            if other != NONE and block[other] == block[run]:
                other = furthest[kind, 1]
            if other != NONE and end[other] > start[run] and (kind != how[run] or kind == WRITES):
                partner[run] = other
        first, second = furthest[how[run], 0], furthest[how[run], 1]
        if first == NONE or end[run] > end[first]:
            furthest[how[run], 0] = run
            if first != NONE and block[first] != block[run]:
                furthest[how[run], 1] = first
        elif block[first] != block[run] and (second == NONE or end[run] > end[second]):
            furthest[how[run], 1] = run


@compiled
def find_unordered(
    low: Any, high: Any, row: Any, block: Any, how: Any, after: Any, before: Any,
    groups: Any, nodes: Any, has_data: Any, partner: Any, unwritten: Any,
) -> None:  # fmt: skip
    """As `find_sharing`, where blocks meet. Runs of bytes come in a legal order, and cover the cells `low` to `high`.

    A cell's accesses fall into groups: one write, or reads, or adds. Each must follow all of the group before its own.
    `groups` has the latest two of each cell, as lists through `nodes`.
    """
    count = 0
    for run in range(len(row)):
        mine = row[run]
        for cell in range(low[run], high[run]):
            latest = groups[cell, 0]
            if latest == NONE or how[mine] == WRITES or how[mine] != how[row[nodes[latest, 0]]]:
                groups[cell, 0], groups[cell, 1] = NONE, latest
            node = groups[cell, 1]
            while node != NONE:
                other = row[nodes[node, 0]]
                is_ordered = block[other] == block[mine]
                for flag in range(after.shape[1]):
                    is_ordered |= before[other, flag] <= after[mine, flag]
                if not is_ordered:
                    partner[run] = nodes[node, 0]
                node = nodes[node, 1]
            nodes[count, 0], nodes[count, 1], groups[cell, 0] = run, groups[cell, 0], count
            count += 1
            has_data[cell] |= how[mine] != READS
            unwritten[run] |= not has_data[cell]


@helper
def _raise_to(table: Any, step: int, column: int, earlier: int) -> None:
    table[step, column] = max(table[step, column], earlier)


@compiled
def find_needs(
    order: Any, lane: Any, parted: Any, first: Any, access: Any, firsts: Any, cells: Any,
    written: Any, read: Any, needs: Any,
) -> None:  # fmt: skip
    """`needs[step, lane]` is the last access of that lane which `find_races` would hold against the step.

    For its own lane that is a possible hazard. A last column has the last one of its own lane, up to `parted[step]`,
    that it depends on in any way.
    """
    for step in order:
        for mine in range(first[step], first[step + 1]):
            own = access[mine]
            for place in range(firsts[own.footprint], firsts[own.footprint + 1]):
                cell = cells[place]
                # The last write; the lanes' adds, unless this is one; and their reads, unless this is one.
                for each in range(-1, 2 * ALL_LANES if own.role != ATOMIC else ALL_LANES):
                    other = written[cell] if each < 0 else read[cell, each]
                    if other < 0 or access[other].step == step or (0 <= each < ALL_LANES and not own.writes):
                        continue
                    if lane[access[other].step] != lane[step]:
                        _raise_to(needs, step, lane[access[other].step], other)
                        continue
                    if access[other].step <= parted[step]:
                        _raise_to(needs, step, ALL_LANES, other)
                    is_exposed = 0 < own.role < SCRATCH and (each < 0 or (each >= ALL_LANES and own.writes))
                    if is_exposed and access[other].role != SCRATCH:
                        _raise_to(needs, step, lane[step], other)
                if not own.writes:
                    read[cell, lane[step]] = mine
                elif own.role == ATOMIC:
                    read[cell, ALL_LANES + lane[step]] = mine
                else:
                    written[cell] = mine
                    for each in range(2 * ALL_LANES):
                        read[cell, each] = NONE
