"""A program: a few templates, and for each block and core a table of calls to them."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.program.formulas import BLOCK, HALF, POSITION, Terms, evaluate
from sim.program.instructions import CORES, ELEMENT_BYTES, EVERY, LANES, LOCAL_SPACES, Instruction, Operand
from sim.program.memory_map import Region
from sim.program.sites import Site
from sim.support.errors import InputError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

SETUP = "setup"  # the stage of the calls that open and close a block
CORES_OF_LAUNCH = {"mixed": (0, 1, 2), "cube": (0,), "vector": (1,)}  # those that run a block
_CALLS_AT_ONCE = 2**20  # bounds the scratch memory of counting them
CALL = np.dtype([("template", np.int32), ("tile", np.int32), ("sub", np.int32)])


class Template(NamedTuple):
    stage: str
    on_cube: bool
    instructions: tuple[Instruction, ...]
    sites: tuple[Site, ...]  # one for each


class FlagLabel(NamedTuple):
    """What a cross-core flag means, and what a pipe that waits for it is said to wait for."""

    meaning: str
    cause: str


class Fifo(NamedTuple):
    """A region that one stage fills tile by tile and another drains."""

    region: Region
    producer: str
    consumer: str
    credit_flag: int | None


class GlobalTensor(NamedTuple):
    """A row-major matrix that all blocks share."""

    role: str  # "input", "output" or "workspace"
    rows: int
    cols: int
    dtype: str
    pitch: int
    offset: int = 0  # elements before the first
    deviation: float = 0
    padding: tuple[tuple[int, int], ...] = ()  # stretches of an output's rows that need not be written
    from_hbm: float = 0  # of an input: the share of what a launch reads of it that has left L2 since the last launch

    @classmethod
    def of_bytes(cls, nbytes: int, given: bool, from_hbm: float = 0) -> "GlobalTensor":
        return cls("input" if given else "workspace", 1, nbytes, "uint8", nbytes, from_hbm=from_hbm)

    @property
    def given(self) -> bool:
        """Whether it is written before the launch."""
        return self.role == "input"

    def is_real(self, rows: Ints) -> NDArray[np.bool_]:
        """Which of these rows are no padding."""
        real = np.ones(len(rows), bool)
        for top, end in self.padding:
            real &= (rows < top) | (rows >= end)
        return real

    @property
    def elements(self) -> int:
        return self.offset + self.rows * self.pitch

    @property
    def nbytes(self) -> int:
        return self.elements * ELEMENT_BYTES[self.dtype]


class Assumption(NamedTuple):
    """Excuses one kind of race: a tile's reads of a buffer are taken to end before a later tile writes there."""

    name: str
    buffer: str
    claim: str  # completes "The kernel assumes that"
    unavoidable: bool = False  # no choice of constants does without it


class Totals(NamedTuple):
    """Over all blocks."""

    instructions: int
    flops: float  # of the mmads
    traffic: Mapping[tuple[str, bool], int]  # bytes, by global buffer and by whether they are stored

    @property
    def global_bytes(self) -> tuple[int, int]:
        """Read from and written to global memory."""
        read, written = (sum(n for (_, stores), n in self.traffic.items() if stores == each) for each in (False, True))
        return read, written


class Items(NamedTuple):
    """The pieces of work of a persistent kernel: for each block, a row for each of its items and one for their end."""

    first_rows: Ints  # of each block, and one past the last
    number: Ints  # in its block's list; -1 for an end
    calls: Ints  # [row, core]: the first
    lists: Sequence[Sequence[Any]]  # the kernel's own for each block, also where only some of it was recorded

    def rows(self, block: int) -> range:
        return range(self.first_rows[block], self.first_rows[block + 1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """What every core runs. Blocks that run the same calls share them."""

    stages: tuple[str, ...]
    templates: Sequence[Template] = dataclasses.field(repr=False)
    calls: NDArray[np.void]  # of CALL
    spans: Ints  # [block, core] -> first call, end of calls
    arguments: NDArray[Any]  # [call, argument], which the operands' shifts are formulas of
    chip: Chip  # that it was made for
    flags: Mapping[int, FlagLabel]
    rings: Mapping[str, Fifo]
    regions: Sequence[Region]  # those in global memory are private: block b has the b-th copy
    tensors: Mapping[str, GlobalTensor]
    capacities: Mapping[str, int]  # bytes that can be addressed in each on-chip space
    groups: int  # core groups that the launch may use
    unit_flag: bool
    cores: str = "mixed"  # a key of CORES_OF_LAUNCH. In a vector-only launch, each vector core is a group
    point_to_point: bool = False  # flags pair the cube with one vector core
    second_phase: int | None = None  # the first block that starts only when all before it have ended
    assumptions: Sequence[Assumption] = ()
    cut_at: int | None = None  # if it is one block of a larger launch: that block's place
    labels: Ints | None = None  # the kernel's own number for each block
    items: Items | None = None
    origin: Any = None  # the configuration that it was made from, which has the reference; or why there is none
    language: str = "python"  # of its source
    file: str = ""  # that it was read from
    file_bytes: bytes = dataclasses.field(default=b"", repr=False)  # with the mark and encoding that a patch must keep
    notes: Sequence[str] = ()  # for the user, on how it was made
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)  # the text of its files, by path

    @property
    def first_block(self) -> int:
        return self.cut_at or 0

    @property
    def core_numbers(self) -> tuple[int, ...]:
        """The cores that run a block."""
        return CORES_OF_LAUNCH[self.cores]

    @property
    def lanes(self) -> tuple[int, ...]:
        """Their pipes, by place in LANES."""
        return tuple(lane for lane, (core, _) in enumerate(LANES) if core in self.core_numbers)

    def most_groups(self, chip: Chip) -> int:
        """The blocks that a chip can run at once."""
        return chip.cube_cores * (2 if self.cores == "vector" else 1)

    @cached_property
    def has_meetings(self) -> bool:
        """Whether its blocks wait for one another, at all-core barriers."""
        return any(EVERY in each.modes for template in self.templates for each in template.instructions)

    @cached_property
    def has_atomic_adds(self) -> bool:
        return any(each.adds for template in self.templates for each in template.instructions)

    @property
    def private_regions(self) -> list[Region]:
        return [region for region in self.regions if region.space not in LOCAL_SPACES]

    @property
    def flag_causes(self) -> list[str]:
        return [flag.cause for flag in self.flags.values()]

    def region(self, name: str) -> Region:
        return next(region for region in self.regions if region.name == name)

    def region_at(self, operand: Operand) -> Region | None:
        """The buffer that an operand names, or else the one that it starts in."""
        there = [region for region in self.regions if region.space == operand.space]
        around = (region for region in there if region.address <= operand.address < region.end)
        return next((region for region in there if region.name == operand.buffer), next(around, None))

    @property
    def blocks(self) -> int:
        return len(self.spans)

    def stream(self, block: int, core: int, rows: tuple[int, int] | None = None) -> "Stream":
        """Whole, or between two rows of `items`."""
        first, end = self.spans[block, core] if rows is None or not self.items else self.items.calls[rows, core]
        return Stream(self, block, core, self.calls[first:end], int(first))

    def offsets(self, shift: Terms, calls: Any, block: Any, core: Any) -> Any:
        """For some calls, by index or slice. `block` and `core` are numbers, or arrays with one for each call."""

        def value_of(name: str) -> Any:
            if name == BLOCK:
                return block if self.labels is None else self.labels[block]
            if name in (HALF, POSITION):
                return block if name == POSITION else core // 2
            return self.arguments[calls, int(name.removeprefix("_a"))].astype(np.int64)

        return evaluate(shift, value_of)

    def lines(self) -> Iterator[tuple[Instruction, Site]]:
        """Those of every template."""
        for template in self.templates:
            yield from zip(template.instructions, template.sites, strict=True)

    @cached_property
    def lengths(self) -> Ints:
        return np.array([len(template.instructions) for template in self.templates], np.int64)

    @cached_property
    def template_uses(self) -> Ints:
        """How often each template runs, over all blocks and cores."""
        first, end = self.spans.reshape(-1, 2).T
        edges, place = np.unique(np.concatenate([first, end]), return_inverse=True)
        sharing = (np.bincount(place[: len(first)], minlength=len(edges)) - np.bincount(place[len(first) :])).cumsum()
        changes, uses = np.flatnonzero(np.diff(sharing, prepend=-1)), np.zeros(len(self.templates), np.int64)
        for streams, (start, stop) in zip(
            sharing[changes].tolist(), itertools.pairwise(edges[changes].tolist()), strict=False
        ):
            for chunk in range(start, stop if streams else 0, _CALLS_AT_ONCE):
                uses += streams * np.bincount(
                    self.calls["template"][chunk : min(chunk + _CALLS_AT_ONCE, stop)], minlength=len(uses)
                )
        return uses

    @cached_property
    def distinct_streams(self) -> tuple[Ints, Ints]:
        """The first of those that are one core's and share their calls, and for each stream its place among them.

        Block b has the streams from 3b on.
        """
        spans = self.spans.reshape(-1, 2)
        keys = np.column_stack([spans, np.arange(len(spans)) % len(CORES)])
        return np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]

    @cached_property
    def block_lengths(self) -> Ints:
        """Instructions in each block."""
        before = np.append(0, self.lengths.astype(np.int32)[self.calls["template"]].cumsum(dtype=np.int64))
        lengths: Ints = np.diff(before[self.spans]).sum(axis=(1, 2))
        return lengths

    @property
    def instruction_count(self) -> int:
        return int(self.template_uses @ self.lengths)

    @cached_property
    def totals(self) -> Totals:
        return self.totals_of(self.template_uses)

    def totals_of(self, uses: NDArray[Any]) -> Totals:
        """If each template ran so often."""
        traffic, flops = defaultdict[tuple[str, bool], float](float), 0.0
        for template, count in zip(self.templates, uses.tolist(), strict=True):
            for each in template.instructions if count else ():
                if each.dst is None or each.pipe == "V":
                    continue
                if transfer := each.transfer:
                    traffic[transfer[0].space, transfer[1]] += count * transfer[0].nbytes
                elif each.pipe == "M":
                    flops += 2.0 * count * each.sources[0].rows * each.sources[0].cols * each.sources[1].cols
        return Totals(round(float(uses @ self.lengths)), flops, {key: round(n) for key, n in traffic.items() if n >= 1})

    def rearranged(self, order: Sequence[int], groups: int) -> "Program":
        """Another launch of these blocks, only to time: they may repeat, and take the addresses of their new places."""
        items, order = self.items, list(order)
        if items:
            counts = np.diff(items.first_rows)[order]
            rows = np.concatenate([np.array(items.rows(block), np.int64) for block in order])
            items = Items(
                np.append(0, counts.cumsum()), items.number[rows], items.calls[rows], [items.lists[b] for b in order]
            )
        return dataclasses.replace(self, spans=self.spans[order], groups=groups, items=items, labels=None)


class NoSuchBlock(InputError):
    pass


def check_block(block: int, blocks: int) -> None:
    if not 0 <= block < blocks:
        raise NoSuchBlock(f"block must be between 0 and {blocks - 1}, not {block}")


def check_item(item: int, program: Program, block: int) -> None:
    if not program.items:
        raise NoSuchBlock("this kernel has no items")
    if not 0 <= item < (count := len(program.items.lists[block])):
        raise NoSuchBlock(f"block {block} has the items 0 to {count - 1}, and no item {item}")


@dataclass(frozen=True, eq=False)
class Stream:
    """One core's instructions in one block, expanded only as they are read."""

    program: Program
    block: int
    core: int
    calls: NDArray[np.void]
    first_call: int  # in the program's table

    _offsets: dict[Terms, Ints] = dataclasses.field(default_factory=dict)

    def offset(self, shift: Terms) -> Ints:
        """In each call."""
        if (known := self._offsets.get(shift)) is None:
            calls = slice(self.first_call, self.first_call + len(self.calls))
            found = self.program.offsets(shift, calls, self.block, self.core)
            known = self._offsets[shift] = found if isinstance(found, np.ndarray) else np.full(len(self.calls), found)
        return known

    def template(self, call: int) -> Template:
        return self.program.templates[int(self.calls["template"][call])]

    def tile(self, call: int) -> int:
        return int(self.calls["tile"][call])

    def sub(self, call: int) -> int:
        return int(self.calls["sub"][call])

    def locate(self, line: int) -> tuple[int, int]:
        """The call that holds a line of the listing, and the line's position in it."""
        lengths = self.program.lengths[self.calls["template"]]
        call = int(np.searchsorted(lengths.cumsum(), line, side="right"))
        return call, line - int(lengths[:call].sum())

    def instruction(self, call: int, position: int) -> Instruction:
        """A template's instruction with this call's offsets added."""
        instruction = self.template(call).instructions[position]
        if instruction.dst is None:
            return instruction
        scalar = instruction.scalar
        if instruction.shift and scalar is not None:
            scalar += int(self.offset(instruction.shift)[call])
        sources = tuple(self.shifted(source, call) for source in instruction.sources)
        dst, *results = (self.shifted(result, call) for result in (instruction.dst, *instruction.results))
        scratch = instruction.scratch and self.shifted(instruction.scratch, call)
        return instruction._replace(dst=dst, sources=sources, scalar=scalar, results=tuple(results), scratch=scratch)

    def shifted(self, operand: Operand, call: int) -> Operand:
        if not operand.shift:
            return operand
        return operand._replace(address=operand.address + int(self.offset(operand.shift)[call]), shift=())

    def __iter__(self) -> Iterator[Instruction]:
        for call in range(len(self.calls)):
            for position in range(len(self.template(call).instructions)):
                yield self.instruction(call, position)
