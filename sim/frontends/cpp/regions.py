"""Finds the buffers on the chip by the addresses that tiles are bound to, and gives them the source's best names."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sim.frontends.cpp.compiling import Build
from sim.frontends.cpp.lines import BIND, Entry, Line
from sim.program.instructions import ON_CHIP, Operand
from sim.program.memory_map import Region
from sim.program.sites import Site

_FIRST_ARGUMENT = re.compile(
    r"(\w+)\s*(?:<[^()]*>)?\s*\(\s*[*&]?(?:\w+(?:\.|->))*([A-Za-z_]\w*)\s*(?:\[[^,]*\])?\s*[,)]"
)
_SAYS_NOTHING = re.compile(r"(?i)(tiles?|dst|src|buf(fer)?s?|data|tmp|te?mp_?tile|(dst|src)_?tile|v|t|ub|l1)_?\d*")


def on_chip(build: Build, lines: Sequence[Line], entries: Sequence[Entry]) -> list[Region]:
    """A tile within a larger one is a view of that. Equal tiles of one name at equal steps are a buffer's slots."""
    written, touched = defaultdict[tuple[str, int], list[Site]](list), set[tuple[str, int]]()
    for line in (line for line in lines if line.works):
        written[line.operands[0][:2]].append(line.site)
        touched |= {each[:2] for each in (*line.operands, line.scratch) if each}
    bound, sites = dict[tuple[str, int], Operand](), defaultdict[tuple[str, int], list[Site]](list)
    for line in lines:
        if line.op == BIND and (tile := line.operands[0]).space in ON_CHIP and tile.dtype and tile.nbytes > 0:
            if tile.extent > bound.setdefault(tile[:2], tile).extent:
                bound[tile[:2]], sites[tile[:2]] = tile, []
            sites[tile[:2]] += [line.site] * (tile.extent == bound[tile[:2]].extent)

    regions, rings = (
        list[Region](),
        {e[4:8] for e in entries if e.space in ON_CHIP and e.slots > 0 and e.slot_bytes > 0},
    )
    for space, address, slot_bytes, slots in sorted(rings):
        like = bound.get((space, address)) or Operand(space, address, 0, 0, "uint8", 0)
        name = _name(build, like, sites[space, address], written[space, address])
        regions.append(Region(space, name, address, slot_bytes, slots, like.dtype, like.layout))
    singles, end = list[Region](), dict.fromkeys(ON_CHIP, -(2**31))
    for (space, address), tile in sorted(bound.items()):
        stop = address + tile.extent
        is_used = (space, address) in touched or any(s == space and address <= at < stop for s, at in touched)
        if (
            is_used
            and stop > end[space]
            and not any(r.space == space and r.address <= address < r.end for r in regions)
        ):
            name, end[space] = _name(build, tile, sites[space, address], written[space, address]), stop
            singles.append(Region(space, name, address, tile.extent, 1, tile.dtype, tile.layout))
    regions += _with_slots(singles)
    regions.sort(key=lambda region: (ON_CHIP.index(region.space), region.address))
    return [
        replace(region, name=build.call.names.get((region.space, region.address), region.name)) for region in regions
    ]


def _name(build: Build, tile: Operand, bindings: Sequence[Site], writers: Sequence[Site]) -> str:
    """A helper's parameter says little, so the search goes on to what its callers pass."""
    if given := build.call.names.get((tile.space, tile.address)):
        return given
    for sites, level in itertools.product((bindings, writers), range(3)):
        names = Counter(name for site in sites if len(site) > level for name in _named(build, site, level))
        if best := next((name for name, _ in names.most_common() if not _SAYS_NOTHING.fullmatch(name)), None):
            return best
    return f"{tile.space}_{tile.address:#x}"


def _named(build: Build, site: Site, level: int) -> Iterator[str]:
    for function, name in _FIRST_ARGUMENT.findall(build.text_at(site[level]).split("//")[0]):
        if function == site[level - 1].function if level else re.fullmatch("T[A-Z_]+", function):
            yield name
            return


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
