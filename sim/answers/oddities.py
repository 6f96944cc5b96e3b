"""Finds the calls that step out of line, such as one item that reads other keys than its neighbours do.

The loops may compute any address, and that makes no new variant of a stage. So a replay takes these calls besides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.checker.footprints import calls_to, footprints
from sim.program.formulas import BLOCK, Terms, mentions
from sim.program.instructions import CORES
from sim.program.program import Ints, Program

_MOST_OF_A_SERIES, _MOST, _SELDOM = 3, 16, 8
_CALLS_AT_ONCE = 2**20
Odd = tuple[int, tuple[int, int, int]]  # how often the like occurs; a block, a core and a call
Series = dict[int, tuple[Terms, int]]  # for each template that has a part in it: a formula, and what is added to that


def odd_calls(program: Program) -> Ints:
    """Rows of a block, a core and a call: those that store the output's two ends, and then the rarest first."""
    outputs = [number for number, tensor in enumerate(program.tensors.values()) if tensor.role == "output"]
    stores = (rows := footprints(program)).where(np.isin(rows.tensor, outputs) & (rows.writes > 0))
    if not len(stores.start):
        return np.zeros((0, 3), np.int64)
    place = np.full(len(program.items.number) if program.items else program.blocks, np.iinfo(np.int64).max)
    np.minimum.at(place, unit_of(program, stores.block, stores.core, stores.call), stores.start)
    found = [each for series in _series(program) for each in _odd_in(program, series, place)]
    found += _in_odd_succession(program)
    found.sort(key=lambda each: each[0])
    ends = np.transpose(stores[:3])[[stores.start.argmin(), stores.start.argmax()]]
    return np.array([*ends, *dict.fromkeys(call for _, call in found)][:_MOST], np.int64)


def odd_items(program: Program) -> set[tuple[int, int]]:
    """Of a persistent kernel: each one's block, and its place in that block's list."""
    assert program.items
    block, core, call = odd_calls(program).T
    numbers = program.items.number[unit_of(program, block, core, call)]
    return {each for each in zip(block.tolist(), numbers.tolist(), strict=True) if each[1] >= 0}


def unit_of(program: Program, block: Ints, core: Ints, call: Ints) -> Ints:
    """The row of its item, or else its block."""
    if not program.items:
        return block
    rows = np.zeros_like(block)
    for number, firsts in enumerate(program.items.calls.T):
        rows[core == number] = np.searchsorted(firsts, call[core == number], "right") - 1
    return np.clip(rows, program.items.first_rows[block], program.items.first_rows[block + 1] - 1)


def _in_odd_succession(program: Program) -> Iterator[Odd]:
    """Calls that seldom follow the one that they do."""
    template, spans = program.calls["template"], program.spans.reshape(-1, 2)
    counts, places, follows = Counter[int](), dict[int, int](), np.ones(len(template) + 1, bool)
    follows[spans] = follows[0] = follows[-1] = False
    for first in range(0, len(template), _CALLS_AT_ONCE):
        calls = first + np.flatnonzero(follows[first : first + _CALLS_AT_ONCE])
        pairs = template[calls - 1].astype(np.int64) * len(program.templates) + template[calls]
        pairs, at, count = np.unique(pairs, return_index=True, return_counts=True)
        counts.update(dict(zip(pairs.tolist(), count.tolist(), strict=True)))
        places.update(zip(pairs.tolist(), calls[at].tolist(), strict=True))
    for pair, times in counts.most_common()[: -_MOST_OF_A_SERIES - 1 : -1]:
        streams = np.flatnonzero((spans[:, 0] <= places[pair]) & (places[pair] < spans[:, 1]))
        if 0 < times * len(streams) < _SELDOM:
            yield times * len(streams), (*divmod(int(streams[0]), len(CORES)), places[pair])


def _series(program: Program) -> Iterator[Series]:
    """Each tensor's reads, the numbers that vary, and the places on the chip that depend on the block."""
    first, last = defaultdict[Any, Series](dict), defaultdict[Any, Series](dict)
    for number, template in enumerate(program.templates):
        for line in (line for line in template.instructions if line.dst):
            parts: list[Any] = [(o.space, o.shift, o.address) for o in line.sources if o.space in program.tensors]
            parts += [(o.shift, o.shift, 0) for o in line.operands if not o.is_global and mentions(o.shift, BLOCK)]
            parts += [(line.op, line.shift, int(line.scalar or 0))] * bool(line.shift)
            for key, shift, start in parts:
                first[key].setdefault(number, (shift, start))
                last[key][number] = shift, start
    yield from first.values()
    yield from (series for key, series in last.items() if series != first[key])


def _odd_in(program: Program, series: Series, place: Ints) -> Iterator[Odd]:
    shifts = list(dict.fromkeys(shift for shift, _ in series.values()))
    formula, starts = np.full(len(program.templates), -1), np.zeros(len(program.templates), np.int64)
    formula[list(series)], starts[list(series)] = np.transpose([(shifts.index(s), at) for s, at in series.values()])
    is_own = any(mentions(shift, BLOCK) for shift in shifts)
    stream, call = calls_to(program, formula >= 0, None if is_own else np.sort(program.distinct_streams[0]))
    (block, core), template = np.divmod(stream, len(CORES)), program.calls["template"][call]
    value, formula = starts[template], formula[template]
    for number, shift in enumerate(shifts):
        own = formula == number
        value[own] += program.offsets(shift, call[own], block[own], core[own])

    unit = unit_of(program, block, core, call)
    opens = (np.diff(unit, prepend=-1) != 0) | (np.diff(stream, prepend=-1) != 0)
    within = np.flatnonzero(~opens)
    steps = [(count, within[at]) for count, at in _rarest(value[within] - value[within - 1])[:-1]][:_MOST_OF_A_SERIES]
    firsts = np.flatnonzero(opens)
    lengths, order = np.diff(firsts, append=len(unit)), place[unit[firsts]].argsort(kind="stable")
    for number in range(len(CORES)):  # from unit to unit, in the output's order: where each starts, and how far it goes
        own = order[core[firsts[order]] == number]
        for values in (value[firsts[own]], lengths[own]):
            steps += [(count, firsts[own[at]]) for count, at in _ends_of_runs(values)]
    return ((count, (int(block[at]), int(core[at]), int(call[at]))) for count, at in steps)


def _ends_of_runs(values: Ints) -> Iterator[tuple[int, int]]:
    """Of equal steps: the last value of the rarest runs, by their step and length, and the value after it."""
    if len(ends := np.flatnonzero(np.diff(steps := np.diff(values)))) > 0:
        ends = np.append(ends, len(steps) - 1)
        for count, run in _rarest(np.column_stack([steps[ends], np.diff(ends, prepend=-1)]))[:_MOST_OF_A_SERIES]:
            yield from ((count, min(ends[run] + further, len(steps))) for further in (1, 2))


def _rarest(values: Ints) -> list[tuple[int, int]]:
    """For the rarest of the distinct values or rows, and then one more: its count and its last place."""
    _, places, counts = np.unique(values[::-1], True, False, True, axis=0 if values.ndim > 1 else None)
    order = counts.argsort(kind="stable")[: _MOST_OF_A_SERIES + 1]
    return list(zip(counts[order].tolist(), (len(values) - 1 - places[order]).tolist(), strict=True))
