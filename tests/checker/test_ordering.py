"""Each rule of ordering, and each finding, on programs of a few instructions."""

import pytest

from sim.checker.orders import order_of
from sim.checker.proof import prove_block
from sim.checker.schedules import CUBE_AHEAD, VECTORS_AHEAD, at_random, holding
from sim.program.instructions import (
    Instruction,
    Operand,
    barrier,
    set_event,
    set_flag,
    wait_event,
    wait_flag,
)
from tests.checker.programs import program_of
from tests.instructions import hand_on, load, mmad, store, vector


def at(space, address=0, rows=4, cols=16, pitch=16, layout="ND"):
    return Operand(space, address, rows, cols, "float32", pitch, layout)


UB, X, RING, ACC = at("UB"), at("x"), at("ring"), at("L0C", layout="NZ")
FETCH, EXP, PUT = load(UB, X), vector("exp", UB, UB), store(RING, UB)
TAKE, DRAIN = load(at("L1"), RING), store(at("y"), ACC)
PRODUCE = [FETCH, *hand_on("MTE2", "MTE3"), PUT]


def multiply(init=True, final=True):
    return mmad(ACC, at("L0A"), at("L0B"), init, final)


def found(*streams, **fields):
    return prove_block(program_of(*streams, **fields), 0)


def errors(*streams, **fields):
    return [(f.rule, f.space) for f in found(*streams, **fields) if f.severity == "error"]


def warnings(*streams, **fields):
    return [f.rule for f in found(*streams, **fields) if f.severity == "warning"]


@pytest.mark.parametrize(
    ("between", "is_ordered"),
    [
        ([], False),
        (hand_on("MTE2", "V"), True),
        (hand_on("V", "MTE2"), False),
        (hand_on("MTE2", "MTE3") + hand_on("MTE3", "V"), True),
        (hand_on("MTE3", "V") + hand_on("MTE2", "MTE3"), False),
        ([barrier("V")], False),
        ([barrier("ALL")], True),
        (hand_on("MTE2", "S"), True),
        (hand_on("MTE3", "S"), False),
    ],
)
def test_what_orders_two_pipes(between, is_ordered):
    assert errors([], [FETCH, *between, EXP]) == [("race", "UB")] * (not is_ordered)


def test_the_kth_set_meets_the_kth_wait():
    sets, wait = set_event("MTE2", "V"), wait_event("MTE2", "V")
    assert errors([], [sets, FETCH, sets, wait, EXP, wait]) == [("race", "UB")]
    assert errors([], [sets, FETCH, sets, wait, wait, EXP]) == []


def test_the_scalar_units_work_precedes_what_it_issues_later_but_follows_no_pipe():
    ramp = Instruction("ramp", "", UB)
    assert found([], [ramp, EXP]) == []
    assert errors([], [FETCH, ramp]) == [("race", "UB")]


def test_the_cube_needs_a_flag_from_each_vector():
    cube, sent = [wait_flag("", 1), TAKE], set_flag("MTE3", 1)
    assert found(cube, [*PRODUCE, sent], [sent]) == []
    assert errors(cube, [*PRODUCE, sent, sent]) == [("deadlock", None)]
    assert errors(cube, [*PRODUCE, set_flag("MTE2", 1)], [sent]) == [("race", "ring")]


def test_a_point_to_point_wait_holds_one_pipe_for_one_vector():
    vec1 = [*PRODUCE, set_flag("MTE3", 1)]
    assert errors([wait_flag("MTE2", 17), TAKE], [], vec1, point_to_point=True) == []
    assert errors([wait_flag("FIX", 17), TAKE], [], vec1, point_to_point=True) == [("race", "ring")]
    assert errors([wait_flag("MTE2", 1), TAKE], [], vec1, point_to_point=True) == [("deadlock", None)]


def test_two_pipes_that_wait_for_one_flag_take_a_token_each():
    cube, sent = [wait_flag("FIX", 1), wait_flag("MTE2", 1), TAKE], set_flag("MTE3", 1)
    assert errors(cube, [sent, *PRODUCE, sent], point_to_point=True) == []
    assert errors(cube, [*PRODUCE, sent], point_to_point=True) == [("deadlock", None)]


def test_a_barrier_holds_its_own_core_only():
    assert errors([barrier("ALL"), TAKE], [*PRODUCE, barrier("ALL")]) == [("race", "ring")]


def test_each_vector_core_has_its_own_ub_and_a_split_move_writes_both():
    assert errors([], [FETCH], [FETCH]) == []
    assert errors([Instruction("move_split", "FIX", UB, (at("L0C", rows=8),))], [], [EXP]) == [("race", "UB")]


def test_the_unit_flag_orders_final_mmads_and_stores():
    more = [barrier("M"), multiply(init=False), DRAIN]
    cube = [multiply(final=False), *more, multiply(), *more]
    assert errors(cube, unit_flag=True) == []
    assert errors(cube) == errors([multiply(final=False), DRAIN], unit_flag=True) == [("race", "L0C")]
    assert "tokens-left" in warnings([multiply()], unit_flag=True)


@pytest.mark.parametrize(
    ("other", "shares_a_byte"),
    [
        (at("UB", 64, pitch=32), False),
        (at("UB", 60, pitch=32), True),
        (at("UB", 68, pitch=32), True),
        (at("UB", 448), False),
        (at("UB", 444, rows=1, cols=1, pitch=1), True),
        (at("UB", 64, rows=1, cols=32, pitch=2, layout="NZ"), False),
        (at("UB", 64, rows=1, cols=32, pitch=3, layout="NZ"), True),
        (at("UB", 64, rows=16, cols=3, pitch=32, layout="DN"), False),
    ],
)
def test_an_access_covers_its_rows_and_not_the_gaps(other, shares_a_byte):
    stream = [load(at("UB", pitch=32), X), vector("exp", other, other)]
    assert errors([], stream) == [("race", "UB")] * shares_a_byte


def test_a_race_names_both_lines_and_a_remedy_that_works():
    (race,) = found([], [FETCH, *hand_on("MTE2", "V"), EXP, FETCH], language="listing")
    assert [line[:4] for line in race.instructions] == [("vec0", 3, "B", 1), ("vec0", 4, "B", 1)]
    assert "`set V MTE2 0` after the first and `wait V MTE2 0` before the second" in race.message
    assert found([], [FETCH, *hand_on("MTE2", "V"), EXP, *hand_on("V", "MTE2"), FETCH]) == []


@pytest.mark.parametrize(("address", "expected"), [(3840, []), (3844, [("overrun", "x")]), (-4, [("overrun", "x")])])
def test_an_overrun(address, expected):
    assert errors([], [load(UB, at("x", address))]) == expected


def test_only_inputs_count_as_written():
    assert warnings([], [FETCH]) == []
    assert warnings([], [load(UB, RING)]) == warnings([], [load(UB, at("y"))]) == ["unwritten-read"]
    assert warnings([], [EXP, FETCH]) == warnings([], [FETCH, EXP]) == []  # these race instead
    assert warnings([], [EXP, *hand_on("V", "MTE2"), FETCH]) == ["unwritten-read"]
    assert prove_block(program_of([], [load(UB, at("y"))], blocks=2, second_phase=1), 1) == []


@pytest.mark.parametrize(
    ("count", "drained", "rules"), [(15, False, []), (16, False, ["flag-counter"]), (16, True, ["flag-overflow"])]
)
def test_a_flags_counter(count, drained, rules):
    """With `drained`, the vectors take the first flag only after the last is sent."""
    cube = [set_flag("FIX", 0)] * count + [set_flag("FIX", 1)] * drained
    vec = [wait_flag("", 1)] * drained + [wait_flag("", 0)] * count
    assert [finding.rule for finding in found(cube, vec, vec)] == rules * 2


def test_tokens_left_set_twice_and_two_senders():
    sets, wait = set_event("MTE2", "V"), wait_event("MTE2", "V")
    assert warnings([], [sets]) == ["tokens-left"]
    assert warnings([], [sets, sets, wait, wait]) == ["set-twice"]
    assert warnings([], [sets, wait, sets, wait]) == []
    waits = [wait_flag("", 0)] * 2
    assert warnings([set_flag("FIX", 0), set_flag("M", 0)], waits, waits) == ["two-senders"]


def test_a_deadlock_is_explained_by_its_cycle_or_by_the_missing_set():
    vec = [wait_flag("", 0), set_flag("V", 1)]
    (cycle,) = found([wait_flag("", 1), set_flag("FIX", 0)], vec, vec)
    assert [str(wait) for wait in cycle.waits] == [
        "cube waits in A of tile 0 for flag 1 (freed), which only B of tile 1 sets",
        "vec0 waits in B of tile 1 for flag 0 (ready), which only A of tile 0 sets",
    ]
    (missing,) = found([], [EXP, wait_event("MTE2", "V")])
    assert "vec0.V waits in B of tile 1 for event MTE2→V 0, which nothing sets" in missing.message


def test_a_schedule_chooses_among_the_legal_orders_only():
    def order(program, schedule):
        return [(core, position) for core, _, position in order_of(program, 0, schedule).tolist()]

    free = program_of([TAKE], [FETCH, EXP])
    assert order(free, CUBE_AHEAD) == [(0, 0), (1, 0), (1, 1)]
    assert order(free, VECTORS_AHEAD) == [(1, 1), (1, 0), (0, 0)]
    assert order(free, holding("vec0", 0))[-1] == (1, 0)
    assert len({tuple(order(free, at_random(seed))) for seed in range(40)}) == 6
    chained = program_of([], [FETCH, *hand_on("MTE2", "V"), EXP])
    assert {tuple(order(chained, at_random(seed))) for seed in range(10)} == {((1, 0), (1, 1), (1, 2), (1, 3))}
