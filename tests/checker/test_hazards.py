"""Instructions that overlap on their own pipe, and the pieces of the language that part them."""

import numpy as np
import pytest

from sim import check, load_chip, record, verify
from sim.checker.proof import prove_block
from sim.lang import Softmax, fp16, online_softmax
from sim.program.instructions import ON_CHIP, Instruction, Operand, barrier, set_event, wait_event
from sim.program.program import GlobalTensor
from tests.attention.shapes import A2, A5
from tests.checker.programs import kernel_of, program_of
from tests.instructions import hand_on, load, mmad, store, vector


def at(space, slot=0, rows=1, cols=64, dtype="float32", layout="ND"):
    """By default a row is one repeat."""
    return Operand(space, 8192 * slot, rows, cols, dtype, cols if layout == "ND" else rows, layout)


def hazards(cube=(), vec=(), chip=A2):
    """The operations of each pair."""
    tensors = {name: GlobalTensor.of_bytes(2**16, name == "x") for name in "xy"}
    fields = {"capacities": dict.fromkeys(ON_CHIP, 2**16), "tensors": tensors, "chip": load_chip(chip)}
    found = [f for f in prove_block(program_of(cube, vec, **fields), 0) if f.severity == "error"]
    assert {f.rule for f in found} <= {"pipe-hazard"}
    return [tuple(line.text.split()[0] for line in f.instructions) for f in found]


def exp(repeats, slot=0, source=None):
    return vector("exp", at("UB", slot, repeats), at("UB", slot if source is None else source, repeats))


DOUBLE, COLUMN = vector("muls", at("UB", 5), at("UB"), scalar=2), at("UB", 1, 8, 1)
TALL = at("UB", 0, 8)


@pytest.mark.parametrize(
    ("before", "overlaps"),
    [
        ([exp(15)], True),
        ([exp(16)], False),
        ([vector("exp", *[at("UB", cols=15 * 64 + 1)] * 2)], False),  # rounded up
        ([exp(1), exp(14, 1)], True),
        ([exp(1), exp(15, 1)], False),
        ([exp(5), exp(5, 1), exp(5, 2)], True),
        ([exp(5), exp(5, 1), exp(6, 2)], False),
        ([exp(16, 1), exp(1)], True),  # work before it hides nothing
        ([exp(1), load(at("UB", 2, 32), at("x", 0, 32))], True),  # nor does another pipe's
        ([vector("cvt", at("UB", 0, 16, dtype="float16"), at("UB", 1, 16))], False),  # its largest operand counts
        ([exp(1, 1, source=0)], False),  # both only read
        ([exp(1, 5, source=1)], False),  # both write
        ([exp(1), barrier("V")], False),
        ([exp(1), barrier("ALL")], False),
        ([exp(1), barrier("MTE2")], True),
        ([barrier("V"), exp(1)], True),
        ([exp(1), *hand_on("V", "MTE3"), *hand_on("MTE3", "V")], False),
        ([exp(1), *hand_on("V", "S")], False),
        ([exp(1), *hand_on("V", "MTE3")], True),  # the chain does not come back
        ([exp(1), *hand_on("MTE3", "V")], True),
        ([set_event("V", "MTE3"), exp(1), wait_event("V", "MTE3"), *hand_on("MTE3", "V")], True),  # it leaves too early
        ([vector("tri", at("UB"), scalar=1)], False),
        ([exp(1), vector("rowmax", COLUMN, at("UB", 2, 8, 8))], False),
        ([exp(1), vector("rowsum", COLUMN, at("UB", 2, 8, 8))], False),
        *(([exp(1), vector(op, *[at("UB", 2, 8, 8)] * 2, COLUMN)], False) for op in ("rowsub", "rowmul", "rowdiv")),
    ],
)
def test_a_vector_instruction_that_reads_a_recent_result(before, overlaps):
    assert hazards(vec=[*before, DOUBLE]) == [("exp", "muls")] * overlaps
    assert hazards(vec=[each for each in [*before, DOUBLE] if each != barrier("V")], chip=A5) == []


@pytest.mark.parametrize("op", ["rowsub", "rowmul", "rowdiv"])
def test_the_librarys_barrier_comes_after_the_column_and_before_the_rest(op):
    by_row = vector(op, TALL, TALL, COLUMN)
    assert hazards(vec=[exp(8), by_row]) == []
    assert hazards(vec=[vector("exp", COLUMN, COLUMN), by_row]) == [("exp", op)]
    assert hazards(vec=[by_row, DOUBLE]) == [(op, "muls")]


def test_a_reduction_has_no_barrier_before_it():
    assert hazards(vec=[exp(8), vector("rowmax", COLUMN, TALL)]) == [("exp", "rowmax")]


def multiply(rows=16, cols=144, init=False, slot=0):
    return mmad(at("L0C", slot, rows, cols, layout="NZ"), at("L0A", 0, rows, 16), at("L0B", 0, 16, cols), init, False)


@pytest.mark.parametrize("chip", [A2, A5])
@pytest.mark.parametrize(
    ("cube", "overlaps"),
    [
        ([multiply(init=True), multiply()], True),
        ([multiply(cols=160)] * 2, False),
        ([multiply(cols=145)] * 2, False),  # a part of a fractal counts as one
        ([multiply(48, 48)] * 2, True),
        ([multiply(32, 80)] * 2, False),
        ([multiply(), multiply(init=True)], False),
        ([multiply(), multiply(slot=2), multiply()], False),
        ([multiply(), barrier("M"), multiply()], False),
        ([multiply(), barrier("MTE1"), multiply()], True),
        ([multiply(), *hand_on("M", "MTE1"), *hand_on("MTE1", "M"), multiply()], False),
        ([multiply(), *hand_on("MTE1", "M"), multiply()], True),
    ],
)
def test_mmads_into_one_accumulator(cube, overlaps, chip):
    assert hazards(cube, chip=chip) == [("mmad", "mmad")] * overlaps


@pytest.mark.parametrize("chip", [A2, A5])
@pytest.mark.parametrize(
    ("pipe", "other", "move"),
    [
        ("MTE2", "V", lambda slot, rows=32: load(at("UB", slot, rows), at("x", 0, rows))),
        ("MTE3", "V", lambda slot, rows=32: store(at("y", slot, rows), at("UB", 0, rows))),
        ("MTE2", "MTE1", lambda slot, rows=32: load(at("L1", slot, rows), at("x", 0, rows))),
    ],
)
def test_transfers_whose_destinations_overlap(pipe, other, move, chip):
    def count(*stream):
        return len(hazards(**{"cube" if other == "MTE1" else "vec": stream}, chip=chip))

    assert count(move(0), move(1)) == 0
    assert count(move(0, 33), move(1)) == 1
    assert count(move(0), *map(move, range(1, 6)), move(0)) == 1  # no length of work between them helps
    assert count(move(0), barrier(pipe), move(0)) == 0
    assert count(move(0), barrier(other), move(0)) == 1
    assert count(move(0), *hand_on(pipe, other), *hand_on(other, pipe), move(0)) == 0


def test_other_pipes_have_none():
    again = [Instruction("extract", "MTE1", at("L0A"), (at("L1"),)), store(at("y"), at("L0C"))] * 2
    assert hazards(again) == []


def softmax_of(rows, keys, chip, **options):
    """Two tiles of so many keys, in the corner of wider buffers. The output is the second's weights over the sum."""

    def declare(self):
        self.o, self.p = self.output("o", rows, keys, "float32"), self.buffer("UB", "p", 32, 128, fp16)
        self.state = Softmax(*(self.buffer("UB", f"column {n}", rows, 1) for n in range(5)), 0.5)

    def vector(self, c):
        x, p = self.tile[:rows, :keys], self.p[:rows, :keys]
        for t in range(0 if c.half else 2):
            c.load(x, self.x.part(rows, keys, 32 * t))
            c.sync("MTE2", "V")
            online_softmax(c, p, x, self.state, t == 0, **options)
            c.barrier()
        if not c.half:
            c.cvt(x, p)
            c.rowdiv(x, x, self.state.running_sum)
            c.sync("V", "MTE3")
            c.store(self.o, x)

    def reference(self, wanted, inputs):
        first, second = (np.exp(0.5 * inputs["x"][top : top + rows, :keys]) for top in (0, 32))
        return (second / (first + second).sum(axis=1, keepdims=True))[wanted]

    return kernel_of(declare, None, vector, reference, chip)


@pytest.mark.parametrize("chip", [A2, A5])
@pytest.mark.parametrize(("rows", "keys"), [(32, 64), (32, 41), (5, 3), (1, 17)])
def test_the_softmax_follows_its_operands_pitch_and_has_the_barriers_that_it_needs(rows, keys, chip):
    result = verify(softmax_of(rows, keys, chip))
    assert (result.findings, result.passed) == ([], True)


def test_the_softmax_adds_barriers_only_to_short_work():
    def barriers(*sizes, **options):
        return sum(each == barrier("V") for each in record(softmax_of(*sizes, A2, **options)).stream(0, 1))

    assert barriers(16, 64) == barriers(16, 64, settles=False) < barriers(15, 64)
    assert {f.rule for f in check(softmax_of(15, 64, A2, settles=False)).findings} == {"pipe-hazard"}
