"""Which share of a program's global loads and stores goes to HBM, from its accesses and L2's capacity.

A few bytes of each tensor and ring are followed through the blocks that run side by side. Between two touches of one,
the chip touches so many other bytes: if they fit in L2 it stays, and else it stays with the chance of the share that
fits. A load of a byte that has left comes from HBM, and a written byte that leaves is written back. The shares hold for
the whole run: when a miss happens is not modelled.
"""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sim.chips import Chip
from sim.engine.hbm import Misses, priced
from sim.program.formulas import Terms
from sim.program.instructions import CORES
from sim.program.program import Floats, Ints, Program, Totals
from sim.program.sampling import two_waves
from sim.program.steps import spread

_FOLLOWED_BYTES = 512  # of each buffer
_MOST_CALLS = 60_000  # that are looked at; past that, only the start of each block
_READER_LAG = 1.5  # tiles by which a ring's consumer trails its place in the loop


class _Touches(NamedTuple):
    """Of the followed bytes of one buffer, each byte's in order of time."""

    weight: float  # the bytes that each stands for
    writes: Ints
    is_first: Ints
    gap: Floats  # since the byte's last touch. For its first, the rest of the run


def footprints(program: Program, totals: Totals) -> dict[str, int]:
    """At most, the distinct bytes of each global buffer that the launch touches."""
    copies = min(program.groups, program.blocks)
    sizes = {name: tensor.nbytes for name, tensor in program.tensors.items()}
    sizes |= {r.space: (copies if r.of_group else program.blocks) * r.end for r in program.private_regions}
    return {
        name: min(size, max(totals.traffic.get((name, each), 0) for each in (False, True)))
        for name, size in sizes.items()
    }


def caches(program: Program, chip: Chip) -> dict[str, float]:
    """The share of each input that comes from HBM because its kernel says so."""
    return {name: each.from_hbm for name, each in program.tensors.items() if each.from_hbm and not chip.starts_warm}


def all_hit(program: Program, totals: Totals, chip: Chip) -> bool:
    is_warm = not (chip.starts_cold or caches(program, chip))
    return is_warm and sum(footprints(program, totals).values()) <= chip.l2_bytes


def misses(program: Program, chip: Chip, totals: Totals | None = None) -> Misses:
    """`program` may hold only some neighbouring blocks of a launch with these totals."""
    whole, totals = totals is None, totals or program.totals
    if all_hit(program, totals, chip):
        return {}
    sizes, given = footprints(program, totals), [name for name, tensor in program.tensors.items() if tensor.given]
    # From one launch to the next, the chip touches the whole footprint.
    evicted = float(_gone(np.array(sum(sizes.values())), chip))
    absent = 1.0 if chip.starts_cold or sum(sizes[name] for name in given) > chip.l2_bytes else evicted
    blocks = two_waves(program)
    calls = int(np.diff(program.spans[blocks]).sum())
    touches, duration = _touches(program, blocks, min(1.0, _MOST_CALLS / max(calls, 1)))
    whole &= calls <= _MOST_CALLS and len(blocks) == program.blocks
    lost, found = _losses(touches, duration, chip), {}
    for (name, is_store), nbytes in totals.traffic.items():
        first, again = sizes[name] / nbytes, 0.0
        if name in touches and (own := touches[name].writes == is_store).any():
            is_first = touches[name].is_first > 0
            first = float(is_first[own].mean()) if whole else first * (is_store or name in given)
            # Every byte that leaves after it was written is written back, whichever touch comes next.
            again = float(lost[name][~is_first & (own | is_store)].sum() / max((own & ~is_first).sum(), 1))
        at_first = evicted if is_store else absent + (1 - absent) * caches(program, chip).get(name, 0)
        found[name, is_store] = min(first, 1) * at_first + max(1 - first, 0) * min(again, 1)
    return priced(found, program, totals, chip)


def _gone(between: Floats, chip: Chip) -> Floats:
    """The chance that a byte has left L2 once so many others have been touched."""
    return np.maximum(1 - chip.l2_bytes / np.maximum(between, 1), 0)


def _losses(touches: Mapping[str, _Touches], duration: float, chip: Chip) -> dict[str, Floats]:
    """In any stretch of time, each touch counts as a distinct byte for as long as its gap, or the stretch, lasts."""
    if not touches:
        return {}
    gaps = np.concatenate([each.gap for each in touches.values()])
    weights = np.concatenate([np.full(len(each.gap), each.weight) for each in touches.values()])[
        order := gaps.argsort()
    ]
    gaps = gaps[order]
    between = ((weights * gaps).cumsum() + gaps * (weights.sum() - weights.cumsum())) / duration
    return {name: _gone(np.interp(each.gap, gaps, between), chip) for name, each in touches.items()}


def _touches(program: Program, blocks: list[int], share: float) -> tuple[dict[str, _Touches], float]:
    """Of this share of each block's calls. Time is counted in calls."""
    names = [*program.tensors, *(region.space for region in program.private_regions)]
    table, times = (
        np.concatenate(each, axis=-1) for each in zip(*_accesses(program, names, blocks, share), strict=True)
    )
    duration, found = float(times.max(initial=0)) + 1, {}
    for number in np.flatnonzero(np.bincount(table[0])).tolist():
        own = np.flatnonzero(table[0] == number)
        (writes, start, run, count, stride), when = table[1:].take(own, axis=1), times[own]
        end = start + (count - 1) * stride + run
        spacing, places = (end.max() - start.min()) / _FOLLOWED_BYTES, np.arange(_FOLLOWED_BYTES)
        followed = start.min() + ((places + places * 0.618034 % 1) * spacing).astype(
            np.int64
        )  # out of step with any tile
        low, high = np.searchsorted(followed, np.stack([start, end]))
        access, byte = spread(low, high - low)
        inside = (followed[byte] - start[access]) % np.maximum(stride, run)[access] < run[access]
        access, byte = access[inside], byte[inside]
        if len(order := np.lexsort((when[access], byte))):
            access, is_first = access[order], np.diff(byte[order], prepend=-1) != 0
            gap = np.diff(when[access], prepend=0)
            gap[is_first] = duration - (when[access][np.roll(is_first, -1)] - when[access][is_first])
            found[names[number]] = _Touches(spacing, writes[access], is_first.astype(np.int64), gap)
    return found, duration


def _accesses(program: Program, names: list[str], blocks: list[int], share: float) -> Iterator[tuple[Ints, Floats]]:
    """For each stream: the buffer, whether it writes, the start and the runs of each global access, and its time."""
    rows, counts, shifts = list[tuple[int, ...]](), list[int](), dict[Terms, int]({(): 0})
    for template in program.templates:
        before = len(rows)
        for operand, stores in filter(None, (each.transfer for each in template.instructions)):
            shift = shifts.setdefault(operand.shift, len(shifts))
            rows.append((names.index(operand.space), stores, operand.address, *operand.runs, shift))
        counts.append(len(rows) - before)
    table, sizes = np.array(rows, np.int64).reshape(-1, 7).T, np.array(counts)
    firsts, expressions = sizes.cumsum() - sizes, list(shifts)
    copy_bytes = np.array([0] * len(program.tensors) + [region.end for region in program.private_regions], np.int64)
    of_group = np.array([False] * len(program.tensors) + [region.of_group for region in program.private_regions])
    free = [(0.0, group) for group in range(program.groups)]
    for block in blocks:
        start, group = max(free) if block == program.second_phase else free[0]
        free = [(start, each) for _, each in free] if block == program.second_phase else free
        length = share * float(np.diff(program.spans[block]).max())
        heapq.heapreplace(free, (start + length, group := free[0][1]))
        for stream in (program.stream(block, core) for core in range(len(CORES))):
            calls = stream.calls[: int(np.ceil(share * len(stream.calls)))]
            call, row = spread(firsts[calls["template"]], sizes[calls["template"]])
            found, offsets = table.take(row, axis=1), np.zeros((len(expressions), len(calls)), np.int64)
            for shift in np.flatnonzero(np.bincount(found[-1])[1:]).tolist():
                offsets[shift + 1] = stream.offset(expressions[shift + 1])[: len(calls)]
            found[2] += offsets[found[-1], call]
            found[2] += (copy_bytes * of_group)[found[0]] * (group - program.first_block - block)
            lag = _READER_LAG / (calls["tile"].max(initial=0) + 1) * (copy_bytes[found[0]] > 0) * (1 - found[1])
            yield found[:-1], start + length * (call / max(len(calls), 1) + lag)
