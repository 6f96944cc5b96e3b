"""Finds the FIFOs of a recorded kernel, and what its cross-core flags mean."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sim.frontends.cpp.lines import Entry
from sim.program.instructions import EVERY, PAIR, SECOND_VECTOR, Instruction
from sim.program.memory_map import Region
from sim.program.program import Fifo, FlagLabel, Template

_CREDIT = "FIFO credit"
_LIBRARY_LABELS = {
    "TSYNC_CVID": FlagLabel("group ready", "dispatch"),
    "SYNCALL": FlagLabel("all cores meet", "the other cores"),
}
_MODE_LABELS = {
    EVERY: FlagLabel("all cores of a kind meet", "the other cores"),
    PAIR: FlagLabel("the two vector cores meet", "the other vector core"),
}


class _Party(NamedTuple):
    stage: str
    on_cube: bool


class _Link(NamedTuple):
    """A buffer that a stage fills for a stage on the other kind of core."""

    producer: _Party
    consumer: _Party


def fifos(templates: Sequence[Template], regions: Sequence[Region], declared: Sequence[Entry]) -> dict[str, Fifo]:
    """The library's pipes, and any other buffer that passes between a cube and its vector cores."""
    links, flags = _links(templates), _Flags(templates)
    linked = [region for region in regions if region.name in links]
    linked.sort(key=lambda each: flags.first_from(links[each.name].producer))
    with_slots = {links[region.name] for region in linked if region.slots > 1}
    return {
        region.name: Fifo(region, link.producer.stage, link.consumer.stage, _credit(region, link, declared, flags))
        for region in linked
        if (link := links[region.name]) not in with_slots or region.slots > 1  # not where only a first tile lands
    }


def flag_labels(templates: Sequence[Template], declared: Sequence[Entry]) -> dict[int, FlagLabel]:
    """For each flag that the kernel uses: by the library's word for it, or else by the data that it goes with."""
    flags, labels = _Flags(templates), dict[int, FlagLabel]()
    for entry in declared:
        if producer := next(iter(flags.setters[entry.flag]), None):
            labels.setdefault(entry.flag, _ready(producer.stage))
            labels.setdefault(entry.credit_flag, _freed(producer.stage))
    for link in _links(templates).values():
        if (ready := flags.only_one(link.producer, link.consumer)) is not None:
            labels.setdefault(ready, _ready(link.producer.stage))
        if (credit := flags.only_one(link.consumer, link.producer)) is not None:
            labels.setdefault(credit, _freed(link.producer.stage))
    return {
        number: _library_label(example) or labels.get(number) or _plain(number, flags.setters[number])
        for number, example in sorted(flags.examples.items())
    }


class _Flags:
    """Who sets each flag and who waits for it."""

    def __init__(self, templates: Sequence[Template]) -> None:
        self.setters, self.waiters = defaultdict[int, list[_Party]](list), defaultdict[int, list[_Party]](list)
        self.examples: dict[int, Instruction] = {}
        for template in templates:
            party = _Party(template.stage, template.on_cube)
            for each in template.instructions:
                if each.op in ("xset", "xwait"):
                    number = each.flag % SECOND_VECTOR
                    self.examples.setdefault(number, each)
                    if party not in (parties := (self.setters if each.op == "xset" else self.waiters)[number]):
                        parties.append(party)

    def first_from(self, setter: _Party) -> int:
        """Kernels number their flags along the flow of data."""
        return min((n for n in self.examples if setter in self.setters[n]), default=0)

    def only_one(self, setter: _Party, waiter: _Party) -> int | None:
        """The flag from one to the other, unless there are several."""
        found = [n for n in self.examples if setter in self.setters[n] and waiter in self.waiters[n]]
        return found[0] if len(found) == 1 else None


def _links(templates: Sequence[Template]) -> dict[str, _Link]:
    """By buffer. Where several stages use one, those with the most lines on it stand for the rest."""
    writers, readers = defaultdict[str, Counter[_Party]](Counter), defaultdict[str, Counter[_Party]](Counter)
    for template in templates:
        party = _Party(template.stage, template.on_cube)
        for each in template.instructions:
            for operand in each.writes:
                if operand.is_global or (operand.space == "UB") == party.on_cube:  # out of its own core
                    writers[operand.buffer][party] += 1
            for operand in each.sources:
                readers[operand.buffer][party] += 1
    links: dict[str, _Link] = {}
    for name, producers in writers.items():
        for producer, _ in producers.most_common():
            for consumer, _ in readers[name].most_common():
                if consumer.on_cube != producer.on_cube:
                    links.setdefault(name, _Link(producer, consumer))
    return links


def _credit(region: Region, link: _Link, declared: Sequence[Entry], flags: _Flags) -> int | None:
    same_way = [entry for entry in declared if entry.from_cube == link.producer.on_cube]
    placed = (e for e in same_way if e.space == region.space and region.address <= e.address < region.end)
    only_signals = (e for e in same_way if not e.space and link.producer in flags.setters[e.flag])
    if entry := next(placed, None) or next(only_signals, None):
        return entry.credit_flag if entry.credit_flag in flags.examples else None
    return flags.only_one(link.consumer, link.producer)


def _library_label(flag: Instruction) -> FlagLabel | None:
    return _LIBRARY_LABELS.get(flag.library) or next((_MODE_LABELS[mode] for mode in flag.modes), None)


def _ready(producer: str) -> FlagLabel:
    return FlagLabel(f"data of {producer} ready", f"data from {producer}")


def _freed(producer: str) -> FlagLabel:
    return FlagLabel(f"slot of {producer} freed", _CREDIT)


def _plain(number: int, setters: Iterable[_Party]) -> FlagLabel:
    stages = " and ".join(dict.fromkeys(party.stage for party in setters))
    return FlagLabel(f"set by {stages}" if stages else "never set", f"flag {number}")
