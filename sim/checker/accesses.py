"""The bytes that each instruction of a block reads and writes."""

import copy
import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.checker import passes
from sim.checker.footprints import SPACE_BITS
from sim.checker.graph import Graph, Small
from sim.checker.passes import ATOMIC, EXPOSED, NONE, SCRATCH
from sim.program.formulas import Terms
from sim.program.instructions import CORES, TABLES, Instruction, Operand
from sim.program.operations import OPERATIONS, footprint, inner_barrier
from sim.program.program import Ints, Program
from sim.program.scratch import scratch_of
from sim.program.steps import WORK, spread, steps_of
from sim.support.errors import InputError

ACCESS = np.dtype(
    [(name, np.int32) for name in ("step", "footprint", "space", "writes", "excuse", "tile", "site", "role")]
)
Cells = tuple[NDArray[np.void], Small, Small, int]
_MAX_RUNS, MAX_COVER = 2**23, 2**25
_CUBE_SPACES = ("L1", "L0A", "L0B", "L0C", *TABLES)


class _Operands:
    """Every distinct instruction's operands, as columns, in the order in which it uses them."""

    def __init__(self, program: Program) -> None:
        private = {region.space: region.end for region in program.private_regions}
        # A space's number is its place here. UB stands twice: each vector core has its own.
        self.spaces = ["UB", "UB", *_CUBE_SPACES, *private, *program.tensors]
        sizes = {**TABLES, **program.capacities, **private, **{name: t.nbytes for name, t in program.tensors.items()}}
        self.sizes = np.array([sizes[space] for space in self.spaces])
        self.block_strides = np.array([private.get(space, 0) for space in self.spaces])
        numbers = {space: number for number, space in reversed(list(enumerate(self.spaces)))}
        excuses = {assumption.buffer: number for number, assumption in enumerate(program.assumptions, 1)}
        shifts, shapes = dict[Terms, int]({(): 0}), dict[tuple[int, int, int], int]()
        forms: dict[Any, int] = {}  # many operands have one size, type, pitch and layout
        self.operands: list[Operand] = []
        rows: list[tuple[int, ...]] = []
        counts = []
        steps = steps_of(program)
        for instruction, on_cube in zip(steps.instructions, steps.on_cube, strict=True):
            before = len(rows)
            for operand, writes, vector, role in _uses(instruction, program) if instruction.dst else ():
                own_ub = operand.space == "UB" and instruction.pipe != "FIX"
                if own_ub and on_cube:
                    continue  # scalar code that is meant for the vector cores: the cube has no UB
                self.operands.append(operand)
                shift = shifts.setdefault(operand.shift, len(shifts))
                if (shape := forms.get(form := (*operand[2:7], operand.strip))) is None:
                    shape = forms[form] = shapes.setdefault(operand.runs, len(shapes))
                space, excuse = numbers[operand.space] + vector, excuses.get(operand.buffer, 0)
                rows.append((space, own_ub, operand.address, shift, shape, writes, excuse, role))
            counts.append(len(rows) - before)
        self.counts = np.array(counts, np.int64)
        self.first, self.shifts = self.counts.cumsum() - self.counts, list(shifts)
        columns = np.array(rows, np.int64).reshape(-1, 8).T.copy()
        self.space, self.own_ub, self.address, self.shift, self.shape, self.writes, self.excuse, self.role = columns
        self.run_bytes, self.run_count, self.run_stride = np.array(list(shapes), np.int64).reshape(-1, 3).T
        self.extent = (self.run_count - 1) * self.run_stride + self.run_bytes


def _uses(instruction: Instruction, program: Program) -> list[tuple[Operand, bool, int, int]]:
    """Its footprint and its scratch, each with its role.

    A transfer's writes must not overlap an earlier write on their pipe, and nor must the reads of any other.
    """
    operation, is_transfer = OPERATIONS[instruction.op], instruction.pipe in ("MTE2", "MTE3")
    roles = (0 if is_transfer else EXPOSED, ATOMIC if instruction.adds else EXPOSED * is_transfer)
    uses = [(operand, writes, vector, roles[writes]) for operand, writes, vector in footprint(instruction)]
    for at in range(operation.sheltered and inner_barrier(instruction)[1]):
        uses[at] = (*uses[at][:3], 0)  # it is read after the library's barrier
    if operation.scratch:
        before, after = ([(tile, True, 0, SCRATCH) for tile in tiles] for tiles in scratch_of(instruction, program))
        uses = [*before, *uses, *after]
    return uses


_known: weakref.WeakKeyDictionary[Program, _Operands] = weakref.WeakKeyDictionary()


class Accesses:
    """A row for each operand of each step that works, in the order of the steps."""

    def __init__(self, graph: Graph) -> None:
        if graph.program not in _known:
            _known[graph.program] = _Operands(graph.program)
        self.graph, self._table = graph, _known[graph.program]
        table, distinct = self._table, graph.distinct[graph.instruction]
        counts = table.counts[distinct] * (graph.kind == WORK)
        self.first = np.append(0, counts.cumsum())
        self.step, self._operand = spread(table.first[distinct], counts)
        self._call, core = graph.call[graph.instruction[self.step]], graph.core[self.step]
        self.space = table.space[self._operand] + table.own_ub[self._operand] * (core - 1)
        self.spaces, self.sizes = table.spaces, table.sizes
        self.writes = table.writes[self._operand].astype(bool)
        shift = table.shift[self._operand]
        self._shifts_used = np.flatnonzero(np.bincount(shift * len(CORES) + core)).tolist()
        self._shift_places = shift * len(graph.calls) + self._call
        self._unshifted, self._extent = table.address[self._operand], table.extent[table.shape][self._operand]
        self._place()

    def _place(self) -> None:
        graph, names = self.graph, self._table.shifts
        shifts = np.zeros((len(names), len(graph.calls)), np.int64)
        for number, owner in (divmod(used, len(CORES)) for used in self._shifts_used):
            if number:
                calls = slice(graph.first_calls[owner], graph.first_calls[owner + 1])
                shifts[number, calls] = graph.streams[owner].offset(names[number])
        origins = self._table.block_strides * (graph.program.first_block + graph.block)
        self.start = self._unshifted + shifts.take(self._shift_places) - origins[self.space]
        self.end = self.start + self._extent

    def of_twin(self, block: int) -> "Accesses":
        """For a block with the same calls."""
        twin = copy.copy(self)
        vars(twin).pop("assumed", None)
        twin.graph = self.graph.of_twin(block)
        twin._place()
        return twin

    def overlap_as(self, twin: "Accesses") -> bool:
        """Whether the two share bytes alike, since in each space one lies at a fixed distance from the other."""
        distance, of_space = (self.start - twin.start) * self._watched, np.zeros(len(self.spaces), np.int64)
        of_space[self.space] = distance
        return bool(
            (distance == of_space[self.space]).all() and (self.counts_as_written == twin.counts_as_written).all()
        )

    @property
    def _watched(self) -> NDArray[np.bool_]:
        """The accesses that can race or find nothing written."""
        is_written = np.bincount(self.space[self.writes], minlength=len(self.spaces)) > 0
        watched: NDArray[np.bool_] = (is_written | ~self.counts_as_written)[self.space]
        return watched

    def operand(self, access: Any) -> Operand:
        """With its address counted from the start of the block's own copy."""
        return self._table.operands[int(self._operand[access])]._replace(address=int(self.start[access]), shift=())

    def is_scratch(self, access: Any) -> bool:
        return bool(self._table.role[self._operand[access]] == SCRATCH)

    @property
    def overruns(self) -> Ints:
        return np.flatnonzero((self.start < 0) | (self.end > self.sizes[self.space]))

    @property
    def counts_as_written(self) -> NDArray[np.bool_]:
        """For each space."""
        program = self.graph.program
        later = program.has_meetings or (program.second_phase is not None and self.graph.block >= program.second_phase)
        return np.array([name in program.tensors and (later or program.tensors[name].given) for name in self.spaces])

    @cached_property
    def assumed(self) -> Small | None:
        """[step] -> the reads that the program's assumptions put before it: one for each vector core's UB at most."""
        excuse, tile = self._table.excuse[self._operand], self.graph.calls["tile"][self._call]
        if not excuse.any():
            return None
        before = np.full((len(self.graph.lane), 2), NONE, np.int32)
        for number, assumption in enumerate(self.graph.program.assumptions, 1):
            if not len(own := np.flatnonzero(excuse == number)):
                continue
            region = self.graph.program.region(assumption.buffer)
            place = self.space[own] * region.slots + region.slot_at(self.start[own])
            keys, is_write = (place << 32) + tile[own], self.writes[own]
            reads = np.flatnonzero(~is_write)[np.argsort(keys[~is_write], kind="stable")]
            found = np.searchsorted(keys[reads], keys[is_write]) - 1
            writes, reads = np.flatnonzero(is_write)[found >= 0], reads[found[found >= 0]]
            same = place[writes] == place[reads]
            writes, reads = own[writes[same]], own[reads[same]]
            before[self.step[writes], (self.space[writes] == 1).astype(int)] = self.step[reads]
        return before

    def in_cells(self) -> Cells:
        """The accesses as ACCESS, where each footprint's cells start in a list, that list, and the count of cells."""
        table, shapes = self._table, len(self._table.extent)
        watched = self._watched
        place = (self.space << SPACE_BITS) + np.clip(self.start, 0, 1 << (SPACE_BITS - 1))
        # Most accesses repeat an operand at one address, so only the first of each such needs sorting.
        steady = (table.shift[self._operand] == 0) | ~watched
        alike = np.where(steady, 2 * self._operand + (self.space == 1), 2 * len(table.shift) + np.arange(len(place)))
        chosen = np.full(2 * len(table.shift) + len(place), NONE)
        chosen[alike] = np.arange(len(place))
        samples = chosen[chosen >= 0]
        starts, start = np.unique(np.where(watched, place, -1)[samples], return_inverse=True)
        keys, footprint = np.unique(start * shapes + table.shape[self._operand[samples]], return_inverse=True)
        chosen[chosen >= 0] = footprint
        rows = np.empty(len(place), ACCESS)
        rows["step"], rows["footprint"], rows["space"], rows["writes"] = (
            self.step,
            chosen[alike],
            self.space,
            self.writes,
        )
        rows["excuse"], rows["tile"] = table.excuse[self._operand], self.graph.calls["tile"][self._call]
        rows["site"], rows["role"] = self.graph.sites[self.graph.instruction[self.step]], table.role[self._operand]
        return rows, *self._partition(starts[keys // max(shapes, 1)], keys % max(shapes, 1))

    def _partition(self, starts: Ints, shape: Ints) -> tuple[Small, Small, int]:
        table = self._table
        counts = table.run_count[shape] * (starts >= 0)
        refuse_past(int(counts.sum()), _MAX_RUNS)
        footprint, run = spread(np.zeros_like(counts), counts)
        begins = starts[footprint] + run * table.run_stride[shape[footprint]]
        edges, places = np.unique(np.append(begins, begins + table.run_bytes[shape[footprint]]), return_inverse=True)
        low, high = places.reshape(2, -1)
        refuse_past(cover := int((high - low).sum()), MAX_COVER)
        seen, (renamed, cells) = np.full(cover + 1, NONE, np.int32), np.empty((2, cover + 1), np.int32)
        runs, firsts = np.append(0, counts.cumsum()), np.empty(len(counts) + 1, np.int32)
        return (
            firsts,
            cells,
            passes.partition(runs, low, high, np.zeros(len(edges), np.int32), seen, renamed, firsts, cells),
        )


def refuse_past(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"the accesses fall into {count:,} separate runs of bytes, past the limit of {limit:,}")
