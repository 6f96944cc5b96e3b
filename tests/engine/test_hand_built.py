"""Programs of a few instructions, on a chip whose microsecond is one cycle."""

import numpy as np
import pytest

from benchmarks.simpy_replay import replay_us
from sim import load_chip
from sim.analysis.stalls import frozen_waits, pipe_times
from sim.engine.hbm import Miss
from sim.engine.run import run_program
from sim.program.instructions import (
    LANE_NAMES,
    Instruction,
    Operand,
    barrier,
    set_event,
    set_flag,
    wait_event,
    wait_flag,
)
from tests.checker.programs import program_of as program
from tests.instructions import hand_on, load, mmad, store, vector

FREE = ("issue", "transfer", "vector", "mmad", "dispatch", "flag_service", "flag_delivery")
CHIP = load_chip("910B2").edited(
    {"mhz": 1, "pool_rate": 1e6, "l1_load_rate": 256, "ub_load_rate": 256, "l0c_store_rate": 512, "mmad_rate": 512}
    | {f"{name}_cycles": 0 for name in FREE}
)


def matrix(space, rows, cols=64):
    return Operand(space, 0, rows, cols, "float32", cols)


def fetch(cycles, space="UB"):
    """A load of 256 bytes a cycle."""
    return load(matrix(space, cycles), matrix("x", cycles))


def compute(cycles):
    return vector("muls", matrix("UB", cycles), matrix("UB", cycles), scalar=2)


LEFT, RIGHT = (each._replace(dtype="float16") for each in (matrix("L0A", 16, 16), matrix("L0B", 16, 128)))
MULTIPLY = mmad(matrix("L0C", 16, 128), LEFT, RIGHT, True, True)  # 64 cycles
DRAIN = store(matrix("y", 16, 128), matrix("L0C", 16, 128))  # 16 cycles


def run(program, **figures):
    """The trace of block 0, once SimPy has agreed with it."""
    chip = CHIP.edited(figures)
    trace = run_program(program, chip, 0)
    assert replay_us(program, chip) == (pytest.approx(trace.launch.duration) if trace.launch.finished else None)
    return trace


def work(trace):
    rows = trace.work
    return [(LANE_NAMES[lane], *times) for lane, *times in zip(rows.lane, rows.begin, rows.end, strict=True)]


def test_a_pipe_works_in_order_and_pipes_work_side_by_side():
    trace = run(program(vec0=[fetch(10), fetch(20), compute(5)]))
    assert work(trace) == [("vec0.MTE2", 0, 10), ("vec0.MTE2", 10, 30), ("vec0.V", 0, 5)]
    assert pipe_times(trace.launch)["vec0.V"] == (5, {"block end": 25})


def test_an_event_holds_one_pipe_and_names_the_cause():
    trace = run(program(vec0=[fetch(10), *hand_on("MTE2", "V"), compute(5), *hand_on("V", "MTE2"), fetch(1)]))
    assert work(trace) == [("vec0.MTE2", 0, 10), ("vec0.MTE2", 15, 16), ("vec0.V", 10, 15)]
    assert pipe_times(trace.launch)["vec0.V"] == (5, {"operands": 10, "block end": 1})
    assert pipe_times(trace.launch)["vec0.MTE2"] == (11, {"buffer": 5})


@pytest.mark.parametrize(
    ("between", "start"), [([barrier("ALL")], 10), (hand_on("MTE2", "S"), 10), (hand_on("V", "S"), 3)]
)
def test_a_barrier_or_a_scalar_wait_holds_every_pipe(between, start):
    trace = run(program(vec0=[fetch(10), compute(3), *between, store(matrix("y", 1), matrix("UB", 1))]))
    assert work(trace)[-1][:2] == ("vec0.MTE3", start)


def test_a_late_event_keeps_neither_pipe_busy():
    trace = run(program(vec0=[fetch(10), *hand_on("MTE2", "V"), fetch(1), compute(5)]), event_cycles=7)
    assert work(trace) == [("vec0.MTE2", 0, 10), ("vec0.MTE2", 10, 11), ("vec0.V", 17, 22)]
    assert pipe_times(trace.launch)["vec0.V"] == (5, {"operands": 17})


def test_an_event_that_has_had_time_to_arrive_costs_nothing():
    trace = run(program(vec0=[fetch(10), compute(20), *hand_on("MTE2", "V"), compute(5)]), event_cycles=7)
    assert work(trace)[-1] == ("vec0.V", 20, 25)


@pytest.mark.parametrize("between", [[barrier("ALL")], hand_on("MTE2", "S")])
def test_the_scalar_unit_hears_of_an_event_as_late(between):
    assert work(run(program(vec0=[fetch(10), *between, compute(1)]), event_cycles=7))[-1] == ("vec0.V", 17, 18)


def test_a_cross_core_flag_is_no_event():
    cube, waiting = [fetch(10, "L1"), set_flag("MTE2", 0)], [wait_flag("V", 0), compute(1)]
    assert work(run(program(cube, waiting, waiting), event_cycles=7))[-1] == ("vec1.V", 10, 11)


def test_the_scalar_units_own_work_puts_off_what_follows():
    trace = run(program(vec0=[Instruction("ramp", "", matrix("UB", 1)), compute(1)]), issue_cycles=2)
    assert work(trace) == [("vec0.V", 130, 131)]


def test_two_pipes_that_wait_for_one_flag_take_a_token_each():
    cube = [set_flag("MTE2", 0), fetch(10, "L1"), set_flag("MTE2", 0)]
    trace = run(program(cube, [wait_flag("V", 0), compute(1), wait_flag("MTE2", 0), fetch(1)], point_to_point=True))
    assert work(trace)[1:] == [("vec0.MTE2", 10, 11), ("vec0.V", 0, 1)]


def test_the_scalar_unit_takes_time_to_issue():
    trace = run(program(vec0=[compute(1), compute(1), compute(9), compute(1)]), issue_cycles=4)
    assert trace.work.begin.tolist() == [0, 4, 8, 17]
    assert pipe_times(trace.launch)["vec0.V"] == (12, {"issue": 6})


def test_transfers_share_the_pool_in_proportion():
    trace = run(program(vec0=[fetch(10)], vec1=[fetch(30)]), pool_rate=256)
    assert work(trace) == [("vec0.MTE2", 0, 20), ("vec1.MTE2", 0, 40)]
    assert (trace.launch.saturated, trace.launch.slowed.sum()) == (20, 20)


def test_a_load_that_waits_for_hbm_takes_what_a_hit_leaves():
    """Alone, the miss would take 20 cycles, and the hit 10."""
    both = program(vec0=[fetch(10)], vec1=[store(matrix("y", 10), matrix("UB", 10))])
    chip, misses = CHIP.edited({"pool_rate": 512, "ub_store_rate": 256}), {("x", False): Miss(1, 1, excess=3)}
    trace = run_program(both, chip, 0, misses=misses)
    assert (work(trace), trace.launch.saturated) == ([("vec0.MTE2", 0, 25), ("vec1.MTE3", 0, 10)], 25)


def test_a_late_transfer_slows_one_under_way():
    trace = run(program(vec0=[fetch(30)], vec1=[compute(10), *hand_on("V", "MTE2"), fetch(5)]), pool_rate=256)
    assert work(trace) == [("vec0.MTE2", 0, 35), ("vec1.MTE2", 10, 20), ("vec1.V", 0, 10)]


def test_a_flag_reaches_both_vectors_and_holds_their_scalar_units():
    waiting = [compute(3), wait_flag("", 0), fetch(1)]
    hand_over = program([fetch(10, "L1"), set_flag("MTE2", 0)], waiting, waiting)
    trace = run(hand_over, flag_service_cycles=4, flag_delivery_cycles=100)
    assert work(trace)[1:] == [("vec0.MTE2", 114, 115), ("vec0.V", 0, 3), ("vec1.MTE2", 114, 115), ("vec1.V", 0, 3)]
    assert pipe_times(trace.launch)["vec0.MTE2"] == (1, {"flag service": 104, "data": 10})


def test_the_cube_needs_a_flag_from_each_vector():
    done = set_flag("V", 0)
    trace = run(program([wait_flag("", 0), fetch(1, "L1")], [compute(5), done], [compute(50), done]))
    assert work(trace)[0] == ("cube.MTE2", 50, 51)


def test_a_point_to_point_flag_holds_one_pipe_of_one_core():
    cube = [fetch(10, "L1"), set_flag("MTE2", 16)]
    trace = run(program(cube, [compute(1)], [wait_flag("V", 0), compute(1), fetch(2)], point_to_point=True))
    assert work(trace)[1:] == [("vec0.V", 0, 1), ("vec1.MTE2", 0, 2), ("vec1.V", 10, 11)]


@pytest.mark.parametrize(("shared", "ends"), [(True, [7, 14, 21]), (False, [7, 7, 7])])
def test_one_flag_server_takes_the_groups_in_turn(shared, ends):
    hand_over = program([set_flag("FIX", 0)], [wait_flag("", 0)], blocks=3)
    trace = run(hand_over, flag_service_cycles=7, shared_flag_service=shared)
    assert sorted(trace.launch.blocks.end) == ends
    assert trace.launch.flag_service == ends[-1]


def test_the_unit_flag_lets_an_mmad_and_its_neighbouring_store_overlap():
    trace = run(program([MULTIPLY, DRAIN, MULTIPLY, DRAIN], unit_flag=True))
    assert work(trace) == [("cube.M", 0, 64), ("cube.M", 64, 128), ("cube.FIX", 50, 66), ("cube.FIX", 114, 130)]


def test_an_mmad_trails_a_slow_store():
    trace = run(program([MULTIPLY, DRAIN, MULTIPLY], unit_flag=True), l0c_store_rate=32)
    assert work(trace) == [("cube.M", 0, 64), ("cube.M", 208, 272), ("cube.FIX", 8, 264)]


def test_blocks_start_in_order_on_the_first_free_group():
    blocks = run(program(vec0=[compute(10)], blocks=4, groups=2), dispatch_cycles=3).launch.blocks
    assert blocks.start.tolist() == [0, 3, 13, 16]
    assert blocks.group.tolist() == [0, 1, 0, 1]


def test_the_second_phase_waits_for_every_earlier_block():
    blocks = run(program(vec0=[compute(10)], blocks=4, second_phase=2), dispatch_cycles=3).launch.blocks
    assert blocks.start.tolist() == [0, 3, 16, 19]


def test_no_token_is_lost_when_many_wait_in_a_channel():
    sets, waits = [fetch(10), set_event("MTE2", "V")] * 100, [wait_event("MTE2", "V")] * 100
    trace = run(program(vec0=[*sets, *hand_on("MTE2", "V", 1), *waits]))
    assert trace.steps.mark[-100:].tolist() == [1000] * 100
    assert trace.steps.end[trace.steps.source[-100:]].tolist() == list(range(10, 1001, 10))


def test_a_deadlock_freezes_at_the_wait():
    trace = run(program(vec0=[compute(5), wait_event("MTE2", "V"), compute(5)], blocks=2, groups=1))
    assert (trace.launch.finished, trace.launch.duration) == (False, 5)
    assert [trace.instruction(row).op for row in frozen_waits(trace)] == ["wait"]
    assert np.isnan(trace.launch.blocks.start[1])


def test_an_empty_program_takes_no_time():
    trace = run(program())
    assert (trace.launch.finished, trace.launch.duration, len(trace.work)) == (True, 0, 0)
