"""Hand-written programs of a few instructions."""

import numpy as np
import pytest

from sim.program.deadlock import wait_cycle
from sim.program.instructions import load, mmad, set_event, set_flag, store, vector, wait_event, wait_flag
from sim.program.listing import listing
from sim.program.memory_map import Allocator, Region, global_buffer, itemise, placed_bytes
from sim.program.program import CALL, Flag, Program, Template
from sim.program.scheduler import CUBE_AHEAD, VECTORS_AHEAD, Schedule, Walk, can_finish
from sim.program.steps import WORK

UB, L1, L0C = (Region(space, space, 0, 1024).matrix(16, 16) for space in ("UB", "L1", "L0C"))
RING = global_buffer("ring", 1024).matrix(16, 16, shift="slot")
EXP, FETCH = vector("exp", UB, UB), load(L1, RING)


def program_of(cube=(), vec0=(), vec1=(), point_to_point=False):
    """Core c runs its instructions as tile c of its own stage."""
    streams = zip("ABC", (cube, vec0, vec1), strict=True)
    return Program(
        stages=tuple("ABC"),
        templates=[Template(stage, stage == "A", tuple(instructions)) for stage, instructions in streams],
        calls=np.array([(core, core, 0) for core in range(3)], CALL),
        spans=np.array([[[0, 1], [1, 2], [2, 3]]]),
        offsets=lambda block, core, tiles, subs: {"slot": 1024 * tiles},
        flags={0: Flag("ready", "data"), 1: Flag("freed", "credit")},
        rings={},
        regions=[],
        capacities={},
        groups=1,
        unit_flag=not point_to_point,
        point_to_point=point_to_point,
    )


def work(program, schedule=CUBE_AHEAD):
    """The work that gets done, in order."""
    walk = Walk(program, 0, schedule)
    places = [place for place in walk if place.step.kind == WORK]
    assert can_finish(program, 0) == (not walk.stuck)
    return [f"{'ABC'[p.core]} {program.stream(0, p.core).instruction(p.call, p.step.position).op}" for p in places]


def test_the_schedule_orders_what_no_flag_does():
    program = program_of([FETCH], [EXP])
    assert work(program, CUBE_AHEAD) == ["A load", "B exp"]
    assert work(program, VECTORS_AHEAD) == ["B exp", "A load"]


def test_a_cubes_flag_reaches_both_vectors():
    waiting = [wait_flag("", 0), EXP]
    assert work(program_of([FETCH, set_flag("MTE2", 0)], waiting, waiting), VECTORS_AHEAD) == [
        "A load",
        "B exp",
        "C exp",
    ]


def test_the_cube_needs_a_flag_from_each_vector():
    cube, sending = [wait_flag("", 1), FETCH], [set_flag("V", 1)]
    assert work(program_of(cube, sending, sending)) == ["A load"]
    assert work(program_of(cube, sending * 2)) == []


def test_point_to_point_flags_reach_one_vector():
    waiting = [wait_flag("V", 0), EXP]
    assert work(program_of([set_flag("FIX", 16)], waiting, waiting, point_to_point=True)) == ["C exp"]


@pytest.mark.parametrize(
    ("wait", "done"),
    [
        (wait_flag("", 0), ["B exp"]),
        (wait_flag("V", 0), ["B exp", "B load"]),
        (wait_event("MTE3", "V"), ["B exp", "B load"]),
    ],
)
def test_a_scalar_wait_holds_every_pipe_and_others_hold_one(wait, done):
    assert work(program_of(vec0=[EXP, wait, EXP, load(UB, RING)])) == done


def test_an_event_is_taken_once():
    waiting = [wait_event("MTE2", "V"), EXP]
    assert work(program_of(vec0=[set_event("MTE2", "V"), *waiting * 2])) == ["B exp"]


@pytest.mark.parametrize("ranks", [(0, 0, 0, 1), (0, 0, 1, 0)])
def test_the_unit_flag_alternates_mmad_and_store(ranks):
    cube = [mmad(L0C, L1, L1, True, False), mmad(L0C, L1, L1, False, True), store(RING, L0C)] * 2
    assert work(program_of(cube), Schedule("any", ranks + (0,) * 6)) == ["A mmad", "A mmad", "A store"] * 2


def test_flag_peaks_count_what_is_set_and_not_yet_taken():
    program = program_of([set_flag("FIX", 0)] * 3, [wait_flag("", 0)] * 3, [wait_flag("", 0)] * 3)
    assert [Walk(program, 0, order).finish().flag_peaks[0] for order in (CUBE_AHEAD, VECTORS_AHEAD)] == [3, 1]


def test_a_deadlock_is_explained_by_its_cycle():
    vec = [wait_flag("", 0), set_flag("V", 1)]
    walk = Walk(program_of([wait_flag("", 1), set_flag("FIX", 0)], vec, vec), 0).finish()
    assert [str(wait) for wait in wait_cycle(walk)] == [
        "cube waits in A of tile 0 for flag 1 (freed), which only B of tile 1 sets",
        "vec0 waits in B of tile 1 for flag 0 (ready), which only A of tile 0 sets",
    ]


def test_the_listing_adds_each_calls_offsets():
    program = program_of([FETCH], vec1=[load(UB, RING), vector("muls", UB, UB, scalar=1 / 3), wait_flag("", 1)])
    assert list(listing(program, 0)) == [
        *("[cube]", "load L1@0:16x16 ring@0", "[vec0]", "[vec1]"),
        *("load UB@0:16x16 ring@2048", "muls UB@0:16x16 UB@0:16x16 0.3333", "xwait 1"),
    ]
    assert (program.instruction_count, program.global_bytes) == (4, (2048, 0))


def test_regions_follow_each_other():
    ub = Allocator("UB")
    ub.place("output", 1000)
    ring = ub.place("ring", 256, 4)
    assert (ring.slot_address(3), ring.slot_at(1300), placed_bytes(ub.regions, "UB")) == (1768, 1, 2024)
    assert itemise(ub.regions, "UB") == "output 1,000 + ring 4 × 256"
