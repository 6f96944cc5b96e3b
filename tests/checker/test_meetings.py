"""All-core barriers: what they order between blocks, when they hang, and what they cost."""

import itertools
import random

import numpy as np
import pytest

from sim import check, simulate
from sim.checker.between import between_blocks
from sim.checker.orders import turns_of
from sim.checker.schedules import CUBE_AHEAD, VECTORS_AHEAD
from sim.program.builder import Builder
from sim.program.instructions import EVERY, Operand, barrier, set_flag, wait_flag
from sim.program.program import FlagLabel
from tests.checker.programs import built
from tests.instructions import hand_on, load, store, vector


def at(space, slot=0):
    return Operand(space, 64 * slot, 1, 16, "float32", 16)


UB = at("UB")
READY = [load(UB, at("x")), *hand_on("MTE2", "MTE3")]


def meet(flag=0, pipe="MTE3", quorum=None):
    return [set_flag(pipe, flag, modes=(EVERY,))._replace(scalar=quorum), wait_flag("", flag, modes=(EVERY,))]


def put(slot):
    return store(at("y", slot), UB)


def get(slot):
    return load(at("UB", 1), at("y", slot))


def launch(lines_of, blocks=4, cores="vector", **fields):
    """`lines_of` gives a block's lines: those of each core, in a mixed launch."""
    builder, spans = Builder(), []
    for block in range(blocks):
        lines = lines_of(block)
        for core, own in enumerate({"mixed": lines, "vector": ((), lines, ()), "cube": (lines, (), ())}[cores]):
            first = len(builder)
            if own:
                builder.call(builder.template("work", core == 0, own, [()] * len(own)), (0, 0))
            spans.append((first, len(builder)))
    flags = dict.fromkeys(range(4), FlagLabel("all have come", "meeting"))
    return built(builder, np.reshape(spans, (blocks, 3, 2)), cores=cores, flags=flags, **fields)


def rules(program):
    return sorted({finding.rule for finding in check(program).findings})


def test_what_follows_a_barrier_follows_all_before_it():
    assert rules(launch(lambda b: [*READY, put(b), *meet(), get((b + 1) % 4)])) == []


@pytest.mark.parametrize(
    "lines",
    [
        lambda b: [*READY, *meet(), put(b), barrier("ALL"), get((b + 1) % 4)],
        lambda b: [*READY, put(b), *meet(pipe="V"), get((b + 1) % 4)],
        lambda b: [*READY, put(b), meet()[0], get((b + 1) % 4), meet()[1]],
        lambda b: [*READY, put(b), *meet(), get((b + 1) % 4), barrier("ALL"), put(b)],
        lambda b: [*READY, put(b), *meet(), get((b + 1) % 4), *meet(), put(b)],
        lambda b: [*READY, put(0), *meet()],
    ],
    ids=["too early", "wrong pipe", "before the wait", "no second barrier", "the load may be under way", "one side"],
)
def test_what_a_barrier_does_not_part_races(lines):
    assert "race-between-blocks" in rules(launch(lines))


def test_a_loop_needs_a_barrier_each_way():
    def lines(b):
        return [*READY, *[put(b), *meet(), get((b + 1) % 4), *meet(1, "MTE2")] * 40]

    assert rules(launch(lines)) == []


def test_bytes_that_no_block_wrote_are_still_noticed():
    assert rules(launch(lambda b: [*READY, put(b), *meet(), get(b + 1)])) == ["unwritten-read"]


def test_adds_lie_between_the_clearing_and_the_reading():
    def lines(first, second):
        return lambda b: [*READY, *[put(0)] * (b == 2), *first, put(0)._replace(adds=True), *second, get(0)]

    assert rules(launch(lines(meet(), meet()))) == []
    assert rules(launch(lines([barrier("ALL")], meet()))) == ["race-between-blocks"]
    assert rules(launch(lines(meet(), [barrier("ALL")]))) == ["race-between-blocks"]


def test_a_barrier_joins_only_cores_of_one_kind_until_flags_pass_it_on():
    def lines(cube, passing):
        return lambda b: (
            [*cube, load(at("L1"), at("y", (2 * b + 3) % 8))],
            *([*READY, put(2 * b + half), *passing] for half in (0, 1)),
        )

    tell, hear = set_flag("MTE3", 1), wait_flag("", 1)
    assert rules(launch(lines([], meet()), cores="mixed")) == ["race-between-blocks"]
    assert rules(launch(lines([hear], [tell, *meet()]), cores="mixed")) == ["race-between-blocks"]
    assert rules(launch(lines([hear], [*meet(), tell]), cores="mixed")) == []
    assert rules(launch(lines([hear, *meet(pipe="FIX")], [tell]), cores="mixed")) == []


def test_order_passes_through_a_third_block():
    (set_0, wait_0), (set_1, wait_1) = meet(0), meet(1)
    blocks = [[*READY, set_1, put(0), set_0], [set_0, wait_0, set_1], [set_0, set_1, wait_1, get(0)]]
    assert "race-between-blocks" not in rules(launch(blocks.__getitem__, 3))
    blocks[1] = [set_0, set_1, wait_0]
    assert "race-between-blocks" in rules(launch(blocks.__getitem__, 3))


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (launch(lambda b: [*READY, *meet() * (b != 2)]), "vec0 of block 2 ends without coming"),
        (launch(lambda b: meet() * (2 + (b == 1))), "round 3"),
        (launch(lambda b: meet(), 25), "25 blocks, and only 24 run at once"),
        (launch(lambda b: [*meet(b % 2), *meet(1 - b % 2)]), "only after a barrier that is never passed"),
        (launch(lambda b: meet(quorum=5)), "waits for 5 cores"),
        (launch(lambda b: ((), meet(), ()), cores="mixed"), "nothing sets"),
    ],
)
def test_a_barrier_that_some_core_never_reaches_hangs_in_proof_and_in_time(program, why):
    result = simulate(program)
    assert (result.verdict, result.trace.launch.finished) == ("deadlock", False)
    assert why in result.findings[0].message


def test_a_barrier_may_be_for_the_first_cores_only():
    def core(number, reaching):
        return [*READY, put(number), *meet(quorum=3), get((number + 1) % reaching)] if number < 3 else [*READY, put(3)]

    def program(reaching):
        return launch(lambda b: ((), core(2 * b, reaching), core(2 * b + 1, reaching)), 2, "mixed")

    assert (rules(program(3)), rules(program(4))) == ([], ["race"])
    assert simulate(program(3)).trace.launch.finished


@pytest.mark.parametrize("slow", [0, 3])
def test_every_block_waits_for_the_slowest(slow):
    long = [*hand_on("MTE2", "V"), *[vector("exp", at("UB", 2), UB)] * 500]
    result = simulate(launch(lambda b: [*READY, *[*long * (b == slow), *meet(pipe="V")] * 20, put(b)]), block=1)
    blocks, busy = result.trace.launch.blocks, result.trace.launch.busy.max()
    assert blocks.end.min() > busy
    assert np.ptp(blocks.end) < 0.01 * busy
    assert next(iter(result.to_dict()["pipes"]["vec0.MTE3"]["idle_us"])) == "meeting"


@pytest.mark.parametrize("schedule", [CUBE_AHEAD, VECTORS_AHEAD])
def test_a_replay_takes_the_blocks_in_turns(schedule):
    program = launch(lambda b: [*READY, *[put(b), *meet(), get((b + 1) % 4), *meet(1, "MTE2")] * 3])
    lines = [program.stream(b, c).instruction(*at) for b, order in turns_of(program, schedule) for c, *at in order]
    shared = [line.op for line in lines if any(operand.space == "y" for operand in line.operands)]
    assert shared == (["store"] * 4 + ["load"] * 4) * 3
    assert len(lines) == program.instruction_count


@pytest.mark.parametrize("seed", range(40))
def test_races_between_blocks_agree_with_a_search_of_the_whole_order(seed):
    rng, blocks = random.Random(seed), []
    for _ in range(3):
        lines = []
        for _ in range(4):
            accesses = [put(slot := rng.randrange(2)), put(slot)._replace(adds=True), get(slot), get(slot)]
            setting, waiting = meet(pipe=rng.choice(["MTE2", "MTE3", "S"]))
            some = rng.sample(accesses, rng.random() < 0.5)
            parts = [barrier("ALL")] * (rng.random() < 0.85)
            lines += [setting, *some, waiting] if rng.random() < 0.15 else [*some, *parts, setting, waiting]
        blocks.append(lines)
    nodes = [(block, place, line) for block, lines in enumerate(blocks) for place, line in enumerate(lines)]

    def links(one, other):
        if one[0] == other[0] and one[1] < other[1]:
            holds = one[2].op in ("xwait", "barrier") or not one[2].pipe
            return holds or other[2].op == "barrier" or one[2].pipe == other[2].pipe
        rounds = [[line.op for line in blocks[b][:place]].count(own.op) for b, place, own in (one, other)]
        return (one[2].op, other[2].op) == ("xset", "xwait") and rounds[0] == rounds[1]

    def conflict(one, other):
        places = {(line.dst if line.op == "store" else line.sources[0]).address for line in (one, other)}
        return len(places) == 1 and ((one.op, one.adds) != (other.op, other.adds) or one == put(min(places) // 64))

    order = np.array([[links(one, other) for other in nodes] for one in nodes])
    for middle in range(len(nodes)):
        order |= order[:, [middle]] & order[middle]
    races = any(
        one[0] != other[0]
        and one[2].dst
        and other[2].dst
        and conflict(one[2], other[2])
        and not order[[a, b], [b, a]].any()
        for (a, one), (b, other) in itertools.combinations(enumerate(nodes), 2)
    )
    assert any(f.rule == "race-between-blocks" for f in between_blocks(launch(blocks.__getitem__, 3))) == bool(races)
