"""Looks over every block of a launch, without expanding any: which are alike, and which reach out of bounds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim.checker.footprints import calls_to, footprints
from sim.program.formulas import BLOCK, POSITION, Terms, mentions
from sim.program.instructions import CORES, Instruction
from sim.program.program import Ints, Program
from sim.support.progress import stop_if_asked


class Survey(NamedTuple):
    kind: Ints  # of each block. Alike blocks make the same calls on the same addresses, but for those of tensors
    straying: list[int]  # for each formula that leads out of a tensor, a block in which it does


class _Use(NamedTuple):
    """Of one formula: the offsets between which each template stays within the tensors."""

    lowest: Ints
    highest: Ints
    is_local: Any  # for each template: whether it moves an operand on the chip, or in the block's own memory


def survey(program: Program) -> Survey:
    spans, cores = program.spans.reshape(-1, 2), np.arange(program.blocks * len(CORES)) % len(CORES)
    distinct, same_as = program.distinct_streams
    template = program.calls["template"]
    shared = np.array([hash(template[first:end].tobytes()) for first, end in spans[distinct].tolist()], np.int64)
    own, straying = np.zeros(len(spans), np.int64), []
    for number, ((shift, copy_bytes), use) in enumerate(_uses(program).items()):
        stop_if_asked()
        is_own = copy_bytes or mentions(shift, BLOCK) or mentions(shift, POSITION)
        is_bounded = use.lowest > np.iinfo(np.int64).min
        stream, call = calls_to(program, use.is_local | is_bounded, None if is_own else distinct)
        block, core = np.divmod(stream, len(CORES))
        offset, of = np.broadcast_to(program.offsets(shift, call, block, core), len(call)), template[call]
        straying += block[(offset < use.lowest[of]) | (offset > use.highest[of])][:1].tolist()
        marks = mixed(offset - block * copy_bytes, call - spans[stream, 0], number) * use.is_local[of]
        np.add.at(own if is_own else shared, stream if is_own else same_as[stream], marks)
    kinds = mixed(own + shared[same_as], cores).reshape(-1, len(CORES)).sum(axis=1) + _of_footprints(program)
    return Survey(np.unique(kinds, return_inverse=True)[1], straying)


def _uses(program: Program) -> dict[tuple[Terms, int], _Use]:
    """By formula, and by the size of a block's own memory where the numbers, not the formula, lead to its copy."""
    private, seen = {region.space: region.end for region in program.private_regions}, dict[int, Any]()
    count, whole = len(program.templates), np.iinfo(np.int64)
    uses = defaultdict[tuple[Terms, int], _Use](
        lambda: _Use(np.full(count, whole.min), np.full(count, whole.max), np.zeros(count, bool))
    )

    def needs(instruction: Instruction) -> Iterator[tuple[_Use, tuple[int, int] | None]]:
        for operand in instruction.named:
            if tensor := program.tensors.get(operand.space):
                yield uses[operand.shift, 0], (-operand.address, tensor.nbytes - operand.address - operand.extent)
                continue
            shift = tuple(term for term in operand.shift if term[0].name != POSITION)
            copy_bytes = private.get(operand.space, 0) * (shift == operand.shift)
            if shift or copy_bytes:
                yield uses[shift, copy_bytes], None

    for number, template in enumerate(program.templates):
        for instruction in template.instructions:
            if id(instruction) not in seen:
                seen[id(instruction)] = list(needs(instruction))
            for use, bounds in seen[id(instruction)]:
                if bounds:
                    use.lowest[number] = max(use.lowest[number], bounds[0])
                    use.highest[number] = min(use.highest[number], bounds[1])
                else:
                    use.is_local[number] = True
    return uses


def _of_footprints(program: Program) -> Ints:
    """How each block's accesses to a written tensor lie to one another."""
    rows, marks = footprints(program), np.zeros(program.blocks, np.int64)
    _, first, group = np.unique(rows.block * len(program.tensors) + rows.tensor, return_index=True, return_inverse=True)
    np.add.at(marks, rows.block, mixed(rows.start - rows.start[first][group], np.arange(len(group)) - first[group]))
    return marks


def mixed(*values: Any) -> Ints:
    """A hash for each place in these arrays."""
    total = np.zeros(len(values[0]), np.uint64)
    for each in values:
        total = (total ^ np.asarray(each).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        total ^= total >> np.uint64(29)
    return total.view(np.int64)
