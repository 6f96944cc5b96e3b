"""Finds the buffers on the chip by the addresses that tiles are bound to."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.lines import BIND, Entry, Line
from sim.frontends.cpp.names import Names
from sim.program.instructions import ON_CHIP, Operand
from sim.program.memory_map import Region
from sim.program.sites import Site

_Place = tuple[str, int]  # a space and an address


def on_chip(build: Build, lines: Sequence[Line], entries: Sequence[Entry]) -> list[Region]:
    """A tile that is only used within another is a view of that. Equal tiles of one name at equal steps are slots."""
    names, (bound, bindings) = Names(build.lines), _largest_tiles(lines)
    writers, reach = defaultdict[_Place, list[Site]](list), defaultdict[str, dict[int, int]](dict)
    for line in (line for line in lines if line.works):
        writers[line.operands[0][:2]].append(line.site)
        for each in (each for each in (*line.operands, line.scratch) if each and each.dtype):
            reach[each.space][each.address] = max(reach[each.space].get(each.address, 0), each.address + each.extent)

    def name_at(place: _Place) -> str:
        found = build.call.names.get(place) or names.best(bindings[place]) or names.best(writers[place])
        return found or "{}_{:#x}".format(*place)

    rings = []
    for space, address, slot_bytes, slots in sorted(_rings(entries)):
        like = bound.get((space, address)) or Operand(space, address, 0, 0, "uint8", 0)
        rings.append(Region(space, name_at((space, address)), address, slot_bytes, slots, like.dtype, like.layout))
    singles, end = [], dict.fromkeys(ON_CHIP, -(2**31))
    for (space, address), tile in sorted(bound.items()):
        if any(ring.space == space and ring.address <= address < ring.end for ring in rings):
            continue
        # A view may overhang its parent, so what counts is how far the accesses go that start in both.
        stop = min(address + tile.extent, end[space]) if address < end[space] else address + tile.extent
        if any(address <= start < stop and last > end[space] for start, last in reach[space].items()):
            singles.append(Region(space, name_at((space, address)), address, tile.extent, 1, tile.dtype, tile.layout))
            end[space] = max(end[space], address + tile.extent)
    regions = sorted([*rings, *_with_slots(singles)], key=lambda each: (ON_CHIP.index(each.space), each.address))
    return [replace(each, name=build.call.names.get((each.space, each.address), each.name)) for each in regions]


def _largest_tiles(lines: Sequence[Line]) -> tuple[dict[_Place, Operand], dict[_Place, list[Site]]]:
    """At each address, and the sites that bind one so large there."""
    bound, sites = dict[_Place, Operand](), defaultdict[_Place, list[Site]](list)
    for line in lines:
        if line.op == BIND and (tile := line.operands[0]).space in ON_CHIP and tile.dtype and tile.nbytes > 0:
            if tile.extent > bound.setdefault(tile[:2], tile).extent:
                bound[tile[:2]], sites[tile[:2]] = tile, []
            sites[tile[:2]] += [line.site] * (tile.extent == bound[tile[:2]].extent)
    return bound, sites


def _rings(entries: Sequence[Entry]) -> set[tuple[str, int, int, int]]:
    return {
        (each.space, each.address, each.slot_bytes, each.slots)
        for each in entries
        if each.space in ON_CHIP and each.slots > 0 and each.slot_bytes > 0
    }


def _with_slots(singles: Sequence[Region]) -> Iterator[Region]:
    alike = defaultdict[Region, list[int]](list)
    for region in singles:
        alike[replace(region, address=0)].append(region.address)
    for region, addresses in alike.items():
        steps = {later - earlier for earlier, later in itertools.pairwise(addresses)}
        between = (r for r in singles if r.space == region.space and addresses[0] <= r.address <= addresses[-1])
        if len(steps) == 1 and (step := steps.pop()) >= region.slot_bytes and len(list(between)) == len(addresses):
            yield replace(region, address=addresses[0], slots=len(addresses), stride=step * (step > region.slot_bytes))
        else:
            yield from (replace(region, address=address) for address in addresses)


def with_unique_names(regions: Sequence[Region], taken: set[str]) -> list[Region]:
    named = []
    for region in regions:
        names = itertools.chain([region.name], (f"{region.name}_{number}" for number in itertools.count(2)))
        named.append(replace(region, name=next(name for name in names if name not in taken)))
        taken.add(named[-1].name)
    return named
