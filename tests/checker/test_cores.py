"""Launches of one kind of core, the scalar unit, atomic adds, and pipes that a core lacks."""

import dataclasses
import itertools
import random
import re

import numpy as np
import pytest

from sim import check, load_chip, simulate
from sim.analysis.flow import hand_overs
from sim.checker.proof import prove_block
from sim.program.instructions import PAIR, Instruction, Operand, barrier, set_event, set_flag, wait_event, wait_flag
from sim.program.operations import footprint
from sim.program.program import CALL, SETUP, Assumption, Template
from sim.program.sites import Frame
from tests.checker.programs import program_of
from tests.instructions import hand_on, load, store, vector


def at(space, address=0, rows=4, cols=16):
    return Operand(space, address, rows, cols, "float32", cols)


UB, X, RING = at("UB"), at("x"), at("ring")
FETCH, PUT, TAKE = load(UB, X), store(RING, UB), load(at("L1"), RING)
READY, ADD = [FETCH, *hand_on("MTE2", "MTE3")], store(RING, UB)._replace(adds=True)
DRAIN = store(RING, Operand("L0C", 0, 4, 16, "float32", 16, "NZ"))
MEET = [set_flag("MTE3", 0, modes=(PAIR,)), wait_flag("", 0, modes=(PAIR,))]


def peek(operand):
    return Instruction("scalar_read", "", operand._replace(rows=1, cols=1))


def poke(operand):
    return Instruction("scalar_write", "", operand._replace(rows=1, cols=1), scalar=1.0)


def errors(*streams, **fields):
    return [(f.rule, f.space) for f in prove_block(program_of(*streams, **fields), 0) if f.severity == "error"]


def duration(*streams, **fields):
    return simulate(program_of(*streams, **fields)).trace.launch.duration


@pytest.mark.parametrize(
    ("lines", "racing"),
    [
        ([FETCH, peek(UB)], "UB"),
        ([FETCH, *hand_on("MTE2", "V"), peek(UB)], "UB"),
        ([FETCH, *hand_on("MTE2", "S"), peek(UB)], None),
        ([FETCH, barrier("ALL"), peek(UB)], None),
        ([FETCH, peek(at("UB", 256))], None),
        ([poke(UB), PUT], None),
        ([poke(UB), *hand_on("S", "MTE3"), PUT], None),
        ([*READY, PUT, poke(UB), barrier("ALL")], "UB"),
        ([*READY, PUT, peek(RING)], "ring"),
        ([*READY, PUT, *hand_on("MTE3", "S"), peek(RING), poke(UB)], None),
        ([peek(UB), FETCH], None),
    ],
)
def test_the_scalar_unit_precedes_what_it_issues_and_follows_only_what_it_waits_for(lines, racing):
    assert set(errors((), lines)) == ({("race", racing)} if racing else set())


def test_a_race_with_the_scalar_unit_names_the_event_that_mends_it():
    (race,) = prove_block(program_of((), [FETCH, peek(UB)], language="c++"), 0)
    assert "wait_flag(PIPE_MTE2, PIPE_S, EVENT_ID0)" in race.message


def test_the_cube_has_no_ub_to_race_on():
    assert errors([poke(UB)], READY) == []


def test_a_flag_from_the_scalar_unit_follows_no_pipe_and_waits_for_none():
    taking = [wait_flag("", 0), TAKE]
    assert errors(taking, [poke(RING), set_flag("S", 0)], [set_flag("S", 0)]) == []
    assert errors(taking, [*READY, PUT, set_flag("S", 0)], [set_flag("S", 0)]) == [("race", "ring")]
    long = [load(at("UB", 0, 32, 32), at("x", 0, 32, 32))] * 8
    early, late = ([*long, set_flag(pipe, 0)] for pipe in ("S", "MTE2"))
    assert duration(taking, early, early) < duration(taking, late, late)


def test_a_block_lasts_until_its_scalar_work_is_done():
    assert duration((), [poke(RING)] * 200) > 1.9 * duration((), [poke(RING)] * 100) > 0


def test_events_of_the_other_kind_of_core_do_nothing():
    foreign = [wait_event("M", "MTE1"), barrier("M"), wait_event("FIX", "MTE2"), set_event("MTE2", "MTE1")]
    result = simulate(program_of([wait_event("V", "MTE2"), barrier("V")], [*foreign, *READY, PUT]))
    assert (result.verdict, result.findings, result.trace.launch.finished) == ("ok", [], True)
    assert errors((), [FETCH, *hand_on("MTE2", "M"), *hand_on("M", "MTE3"), PUT]) == [("race", "UB")]


def test_a_wait_on_a_pipe_that_the_core_lacks_takes_its_flag_and_holds_nothing():
    sender = [*READY, PUT, set_flag("MTE3", 0)]
    findings = prove_block(program_of([wait_flag("V", 0), TAKE], sender, point_to_point=True), 0)
    assert [finding.rule for finding in findings] == ["race"]
    assert simulate(program_of([wait_flag("V", 0), TAKE], sender, point_to_point=True)).trace.launch.finished


def test_the_cubes_mte3_passes_order_on():
    taking, flag = [wait_flag("", 0), load(UB, RING)], set_flag("MTE3", 0)
    assert errors([DRAIN, *hand_on("FIX", "MTE3"), flag], taking, taking) == []
    assert errors([DRAIN, flag], taking, taking) == [("race", "ring")]
    assert duration([DRAIN, *hand_on("FIX", "MTE3"), flag], taking, taking) > duration([DRAIN, flag], taking, taking)


def test_mode_1_joins_the_two_vector_cores():
    writer, reader = [*READY, PUT, *MEET], [*MEET, load(UB, RING)]
    assert prove_block(program_of((), writer, reader), 0) == []
    assert errors((), [*READY, *MEET, PUT], reader) == [("race", "ring")]
    assert errors((), writer, reader[1:]) == [("deadlock", None)]
    assert not simulate(program_of((), writer, reader[1:])).trace.launch.finished
    work = simulate(program_of((), writer, reader)).trace.work
    assert work.begin[-1] > work.end[:-1].max()


def test_adds_need_no_order_among_themselves():
    assert errors((), [*READY, ADD], [*READY, ADD]) == []


@pytest.mark.parametrize("first", [0, 1])
def test_each_add_must_follow_the_store_and_precede_the_read(first):
    def verdict(one, other):
        return set(errors((), *[one, other][:: 1 - 2 * first]))

    clears, reads = [*READY, PUT, barrier("MTE3")], [barrier("ALL"), load(UB, RING)]
    assert verdict([*clears, ADD], [*READY, ADD]) == {("race", "ring")}
    assert verdict([*clears, *MEET, ADD], [*READY, *MEET, ADD]) == set()
    assert verdict([*READY, ADD, *reads], [*READY, ADD]) == {("race", "ring")}
    assert verdict([*READY, ADD, *MEET, *reads], [*READY, ADD, *MEET]) == set()
    assert verdict([*READY, ADD, PUT], READY) == verdict([*READY, PUT, ADD], READY) == {("pipe-hazard", "ring")}


def test_a_vector_only_launch_runs_a_block_on_each_vector_core():
    chip, lines = load_chip("910B2"), [FETCH, *hand_on("MTE2", "V"), *[vector("exp", at("UB", 256), UB)] * 4000]
    alone = program_of((), lines, blocks=48, cores="vector", groups=48)
    result, mixed = simulate(alone), simulate(program_of((), lines, blocks=48))
    assert result.trace.launch.groups == 2 * chip.cube_cores
    assert len(np.unique(result.trace.launch.blocks.group)) == 48
    assert list(result.to_dict()["pipes"]) == ["vec0.MTE2", "vec0.V", "vec0.MTE3"]
    assert result.trace.launch.duration < 0.7 * mixed.trace.launch.duration
    assert simulate(alone, chip.edited({"cube_cores": 4})).trace.launch.blocks.group.max() == 7


def test_a_cube_only_launch_has_no_vector_core_to_answer():
    assert list(simulate(program_of([load(at("L1"), X)], cores="cube")).to_dict()["pipes"])[-1] == "cube.FIX"
    assert check(program_of([wait_flag("", 0)], cores="cube")).verdict == "deadlock"


def of_one_function(lines, **fields):
    sites = tuple((Frame("/some/k.cpp", 10 + number, "k"),) for number in range(len(lines)))
    program = program_of((), lines, **fields)
    templates = [program.templates[0], Template(SETUP, False, tuple(lines), sites), program.templates[2]]
    return dataclasses.replace(program, templates=templates, stages=(SETUP,))


def test_every_pair_of_lines_that_race_is_named():
    readers = [vector("exp", at("UB", 256 * number), UB) for number in (1, 2, 3)]
    lines = [FETCH, *hand_on("MTE2", "V"), readers[0], *hand_on("V", "MTE2"), *readers[1:], readers[0], FETCH]
    (race,) = prove_block(of_one_function(lines, language="c++"), 0)
    assert [line.site for line in race.instructions] == ["k.cpp:18", "k.cpp:19"]
    assert race.message.endswith("These lines race in UB too: k.cpp:16 with k.cpp:19; k.cpp:17 with k.cpp:19.")


@pytest.mark.parametrize(
    "lines", [[FETCH, PUT], [wait_event("V", "MTE2"), *hand_on("MTE2", "V"), set_event("V", "MTE2")]]
)
def test_a_kernel_without_stages_is_not_said_to_be_in_its_opening(lines):
    (finding,) = prove_block(of_one_function(lines), 0)
    assert "k.cpp:10" in finding.message
    assert not any(word in f"{finding.message} {finding.overwrite}" for word in ("opening", "stage", "tile"))


@pytest.mark.parametrize("seed", range(30))
def test_the_lines_that_race_are_those_of_a_search_of_the_whole_order(seed):
    rng, lines = random.Random(seed), []
    for _ in range(14):
        tile, slot = at("UB", 256 * rng.randrange(2)), at("ring", 256 * rng.randrange(2))
        work = [load(tile, slot), store(slot, tile), store(slot, tile)._replace(adds=True), vector("exp", tile, tile)]
        lines.append(rng.choice([*work, peek(tile), poke(tile), peek(slot)]))
        for _ in range(rng.randrange(5)):
            lines += hand_on(*rng.sample(["MTE2", "V", "MTE3", "S"], 2))
    order = np.zeros((len(lines),) * 2, bool)
    for (a, one), (b, other) in itertools.combinations(enumerate(lines), 2):
        order[a, b] = one.pipe in ("", other.pipe) or (one.op == "set" and b == a + 1)
    for middle in range(len(lines)):
        order |= order[:, [middle]] & order[middle]

    def uses(line):
        return [(operand[:2], writes + (writes and line.adds)) for operand, writes, _ in footprint(line)]

    expected = {
        (10 + a, 10 + b)
        for (a, one), (b, other) in itertools.combinations([each for each in enumerate(lines) if each[1].dst], 2)
        for (here, how), (there, too) in itertools.product(uses(one), uses(other))
        if here == there and (how != too or how == 1) and not order[a, b]
    }
    named = set()
    for race in (each for each in prove_block(of_one_function(lines, language="c++"), 0) if each.rule == "race"):
        parts = [" ".join(line.site for line in race.instructions), *race.message.partition(" too: ")[2].split(";")]
        for numbers in (list(map(int, re.findall(r"k\.cpp:(\d+)", part))) for part in parts):
            named |= {(numbers[0], other) for other in numbers[1:]}
    assert named == expected
    assert simulate(of_one_function(lines)).trace.launch.finished


def test_an_assumption_about_a_missing_buffer_excuses_nothing_and_says_so():
    slot = RING._replace(buffer="ring")
    assumed = [Assumption("kept", "ring", "it is so."), Assumption("quick", "rnig", "it is so.")]
    findings = check(program_of((), [FETCH, store(slot, UB)], assumptions=assumed)).findings
    assert [finding.rule for finding in findings] == ["race", "unknown-buffer"]
    assert "no buffer is named rnig. There are ring." in findings[1].message


def test_a_stage_that_only_sets_up_is_not_on_a_tiles_way():
    cube, update = [*[load(at("L1"), X), barrier("MTE2")] * 9, set_flag("MTE2", 0)], [wait_flag("", 0), FETCH]
    program = program_of(cube, [FETCH], update)
    program = dataclasses.replace(program, calls=np.array([(core, 0, 0) for core in range(3)], CALL))
    givers, takers = hand_overs(simulate(program).trace)
    assert (givers.stage.tolist(), takers.stage.tolist()) == ([0], [2])
