"""Recognising repeated calls must never change what a kernel issues."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import Attention, check, load_chip, simulate, verify
from sim.frontends import record
from sim.frontends.python.recorder import Recorder
from sim.lang import Constants, Event, Kernel, fp32, stage, vector_function
from sim.lang.declaring import declared
from sim.lang.signals import Ring
from sim.lang.symbols import Symbol
from sim.program.formulas import evaluate
from sim.program.spelling import listing
from tests.attention.test_properties import cases
from tests.checker.programs import Editor

CHIP = load_chip("910B2")


def streams(program):
    return [list(listing(program, block)) for block in range(program.blocks)]


def plainly(config, chip=CHIP):
    return Recorder(declared(config, chip), repeats=False).run(None, lambda: None)


@settings(max_examples=25)
@given(cases())
def test_repeats_give_the_instructions_of_a_plain_run(case):
    config, chip = case[0], load_chip(case[1])
    assert streams(record(config, chip)) == streams(plainly(config, chip))


def test_a_long_kernel_needs_few_templates_and_alike_blocks_share_their_calls():
    program = record(Attention(s0=16384, s1=16384), CHIP)
    assert len(program.templates) < 50
    assert len(program.calls) < 500


STEPS = [
    "x + 3",
    "5 - x",
    "x * -2",
    "x * y",
    "x // 3",
    "x % 4",
    "x & 3",
    "min(x, y)",
    "abs(x)",
    "x + (y > 2)",
    "-x - y",
]


@given(st.lists(st.sampled_from(STEPS), max_size=5), *[st.integers(-9, 9)] * 4)
def test_where_its_guards_hold_a_symbol_computes_what_a_number_would(steps, a, b, other_a, other_b):
    def compute(x, y):
        for step in steps:
            x = eval(step, {"x": x, "y": y})
        return x

    guards, others = {}, {"a": other_a, "b": other_b}
    traced = compute(Symbol.named("a", a, guards), Symbol.named("b", b, guards))

    def formula(values):
        return evaluate(traced.terms, values.get) + traced.constant if isinstance(traced, Symbol) else traced

    assert formula({"a": a, "b": b}) == compute(a, b)
    if all(eval(guard, dict(others)) == answer for guard, answer in guards.items()):
        assert formula(others) == compute(other_a, other_b)


@pytest.mark.parametrize(
    "replacements",
    [
        (
            "c.set(*self.free)",
            "c.set(*self.free); self.n = 0",
            "cfg, slot = self.cfg, c.turn(self.tiles)",
            "cfg, slot = self.cfg, self.n % 2; self.n += 1",
        ),
        (
            "c.set(*self.free)",
            "c.set(*self.free); SEEN.clear()",
            "class Exp(",
            "SEEN = []\nclass Exp(",
            "c.turn(self.tiles)",
            "len(SEEN) % 2; SEEN.append(1)",
        ),
        ("c.turn(self.tiles)", "t & 1"),
        ("c.turn(self.tiles)", "t ^ 2 * (t >> 1)"),
        ("c.turn(self.tiles)", "{0: 0, 1: 1}[t % 2]"),
        ("c.turn(self.tiles)", "int(np.int64(t) % 2)"),
        ("self.exp(c, t)", "self.exp(c, t=np.int64(t))"),
        ('@stage("Exp")', ""),
    ],
)
def test_any_python_in_a_stage_means_what_it_says(edited, replacements):
    assert streams(record(edited("minimal", *replacements)(), CHIP)) == streams(record(edited("minimal")(), CHIP))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 40))
def test_a_ring_knows_the_credits_that_are_left(depth, period, tiles):
    ring = Ring(None, None, None, depth, period)
    sent, taken = (sum(map(due, range(tiles))) for due in (ring.gives_credit, ring.needs_credit))
    assert ring.credits_left(tiles) == sent - taken


@vector_function(cycles=500)
def squares_and_sums(x):
    return x * x, x.sum(axis=1, keepdims=True)


class Few(Constants):
    rows: int = 8


class Fused(Kernel[Few]):
    def declare(self):
        self.x, self.o = self.input("x", self.cfg.rows, 16, fp32), self.output("o", self.cfg.rows, 16, fp32)
        self.tile, self.sums = self.buffer("UB", "tile", 4, 16), self.buffer("UB", "sums", 4, 1)

    def vector(self, c):
        self.work(c)

    @stage("Work")
    def work(self, c):
        c.load(self.tile, self.x[4 * c.half : 4 * c.half + 4])
        c.set(Event("MTE2", "S"))
        c.wait(Event("MTE2", "S"))
        c.apply(squares_and_sums, [self.tile, self.sums], [self.tile])
        c.settle(self.sums)
        c.rowsub(self.tile, self.tile, self.sums)
        c.barrier()
        c.store(self.o[4 * c.half : 4 * c.half + 4], self.tile)

    def reference(self, rows, inputs):
        return inputs["x"][rows] ** 2 - inputs["x"][rows].sum(axis=1, keepdims=True)


def test_a_fused_function_has_its_meaning_and_its_cost_and_survives_a_listing():

    assert verify(Few()).passed
    result, listed = simulate(Few()), Editor(Few()).listing
    assert result.trace.work.alone.max() == pytest.approx(500 / CHIP.mhz)
    assert (check(listed).verdict, simulate(listed).time_us) == ("ok", pytest.approx(result.time_us))
