"""Buffers whose writer waits for a free slot, and that have room for one more."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim.analysis.bottleneck import listed
from sim.analysis.waste.rewriting import Suspect, Variants, chief_frames, streams, with_instructions
from sim.engine.launch import Launch
from sim.program.instructions import LOCAL_SPACES, SECOND_VECTOR, Instruction
from sim.program.memory_map import Region
from sim.program.operations import reads
from sim.program.program import Program, Stream
from sim.program.sites import Site

_MOST_CALLS = 200  # of a stream, that are read for what its events guard
_OFTEN = 0.5  # of the writes to the buffer that an event guards most often
_FELT = 0.01  # of the time


class _Guard(NamedTuple):
    """Events between two pipes, each of which says that a slot of these buffers is free."""

    pipes: tuple[str, str]
    ids: frozenset[int]
    regions: frozenset[Region]
    idle_slots: bool = False  # the events keep fewer slots in use than the buffers have


def short_buffers(program: Program, launch: Launch) -> Iterator[Suspect]:
    """One more slot is one more token that says "free" as a block opens."""
    block = int(program.block_lengths.argmax())
    for core in program.core_numbers[:2]:
        for guard in _guards(program.stream(block, core)):
            regions = sorted(guard.regions, key=lambda region: region.name)
            if guard.idle_slots or _fit(program, regions):
                yield _of_guard(program, guard, regions, on_cube=core == 0)
    for ring in program.rings.values():
        if ring.credit_flag is not None and ring.credit_flag in program.flags and _fit(program, [ring.region]):
            cause = program.flags[ring.credit_flag].cause
            if launch.idle[..., launch.causes.index(cause)].max() > _FELT * launch.duration:
                yield from _of_ring(program, ring.region, ring.credit_flag)


def _guards(stream: Stream) -> list[_Guard]:
    """An event frees what its waiting pipe writes next, if the pipe that set it reads that."""
    program = stream.program
    lines = [each for call in range(min(len(stream.calls), _MOST_CALLS)) for each in stream.template(call).instructions]
    region_at = functools.cache(program.region_at)
    read, filled = defaultdict[str, set[Region | None]](set), defaultdict[str, set[str]](set)
    for each in {id(each): each for each in lines if each.dst}.values():
        read[each.pipe].update(map(region_at, reads(each)))
        filled[each.pipe].update(operand.space for operand in each.writes if operand.is_global)
    pending, guarded = defaultdict[str, set[Instruction]](set), defaultdict[Instruction, Counter[Region]](Counter)
    carry_data, writes = set[Instruction](), Counter[Region | None]()
    for each in lines:
        if each.op == "wait" and each.pipe:
            pending[each.pipe].add(each)
        elif each.op == "set":
            pending[each.pipe].clear()
        writes.update(map(region_at, each.writes))
        for wait in pending[each.pipe] if each.dst and not each.dst.is_global else ():
            if any(source.space in filled[wait.event[0]] for source in each.sources):
                carry_data.add(wait)
            elif (region := region_at(each.operands[0])) and region in read[wait.event[0]]:
                guarded[wait][region] += 1
    guards: list[_Guard] = []
    for wait, seen in guarded.items():
        # The event of one slot comes before its share of a buffer's writes. A rarer one guards something else.
        counts = {region: count for region, count in seen.items() if count * (region.slots + 1) >= writes[region]}
        if counts and wait not in carry_data:
            regions = frozenset(region for region, count in counts.items() if count > _OFTEN * max(counts.values()))
            joined = [each for each in guards if each.pipes == wait.event and each.regions & regions]
            ids = frozenset([wait.flag]).union(*(each.ids for each in joined))
            guards = [each for each in guards if each not in joined]
            guards.append(_Guard(wait.event, ids, regions.union(*(each.regions for each in joined))))
    return [each._replace(idle_slots=_depth(lines, each) < min(r.slots for r in each.regions)) for each in guards]


def _depth(lines: list[Instruction], guard: _Guard) -> int:
    """The most slots that are said to be free at once."""
    own = (each for each in lines if each.event == guard.pipes and each.flag in guard.ids)
    return max(itertools.accumulate(1 if each.op == "set" else -1 for each in own))


def _fit(program: Program, regions: list[Region]) -> bool:
    def is_room_in(space: str) -> bool:
        used = np.zeros(program.capacities.get(space, 0), bool)
        for region in program.regions:
            used[region.address : region.end] |= region.space == space
        return sum(region.slot_bytes for region in regions if region.space == space) <= int((~used).sum())

    return all(map(is_room_in, {region.space for region in regions} & LOCAL_SPACES))


def _of_guard(program: Program, guard: _Guard, regions: list[Region], on_cube: bool) -> Suspect:
    def is_guard(each: Instruction, in_cube: bool) -> bool:
        return in_cube == on_cube and each.event == guard.pipes and each.flag in guard.ids

    def rewrite(given: Program) -> Program:
        # The slots take turns, so their events may as well be one counter.
        counted = with_instructions(
            given, lambda each, in_cube: each._replace(flag=min(guard.ids)) if is_guard(each, in_cube) else each
        )
        token = Instruction("set", guard.pipes[0], event=guard.pipes, flag=min(guard.ids))
        return _opened_with(counted, (token,), on_cube)

    waits = [
        (site, count)
        for template, count in zip(program.templates, program.template_uses.tolist(), strict=True)
        for each, site in zip(template.instructions, template.sites, strict=True)
        if each.op == "wait" and is_guard(each, template.on_cube)
    ]
    names, spaces = [region.name for region in regions], listed(sorted({region.space for region in regions}))
    remedy = f"Add one more slot, for {sum(region.slot_bytes for region in regions):,} bytes of {spaces}"
    if guard.idle_slots:
        remedy = "Another is free by then: give each slot an event of its own, so that one more is in use"
    message = f"{guard.pipes[1]} waits for {guard.pipes[0]} to free a slot of {listed(names)}. {remedy}"
    return Suspect("slot", message, chief_frames(waits)[:1], rewrite, tuple(names))


def _of_ring(program: Program, region: Region, flag: int) -> Iterator[Suspect]:
    own = [line for line in _lines(program) if line[0].op in ("xset", "xwait") and line[0].flag == flag]
    if givers := [(each, on_cube) for each, _, on_cube in own if each.op == "xset"]:
        on_cube = givers[0][1]
        # Where flags pair the cube with one vector core, it gives a credit to each.
        credits = {
            each.flag: each
            for each, _, in_cube in _lines(program)
            if each.op == "xset" and in_cube == on_cube and each.flag % SECOND_VECTOR == flag
        }
        message = (
            f"The producer waits for a free slot of {region.name}, which has {region.slots}. "
            "Add one more slot, or as many as one credit frees"
        )
        frames = chief_frames((site, each.op == "xwait") for each, site, _ in own)
        rewrite = functools.partial(_opened_with, tokens=tuple(credits.values()), on_cube=on_cube)
        yield Suspect("slot", message, frames, rewrite, (region.name,))


def _lines(program: Program) -> Iterator[tuple[Instruction, Site, bool]]:
    for template in program.templates:
        for each, site in zip(template.instructions, template.sites, strict=True):
            yield each, site, template.on_cube


def _opened_with(program: Program, tokens: tuple[Instruction, ...], on_cube: bool) -> Program:
    variants = Variants(program)

    @functools.cache
    def opening(number: int) -> int:
        own = program.templates[number]
        return variants.add(own._replace(instructions=tokens + own.instructions, sites=((),) * len(tokens) + own.sites))

    for stream in streams(program):
        if (stream.core == 0) == on_cube:
            templates = stream.calls["template"].astype(np.int64)
            templates[0] = opening(int(templates[0]))
            variants.assign(stream, templates)
    return variants.program()
