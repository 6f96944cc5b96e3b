"""What holds between blocks, and what a finding says: its lines, its margin and its remedy."""

import dataclasses
import re

import numpy as np
import pytest

from sim import check, record, simulate, verify
from sim.answers.replay import replay
from sim.checker.proof import prove_block
from sim.checker.schedules import late
from sim.checker.survey import survey
from sim.lang import Event, Flag, fp32
from sim.program.builder import Builder, Flat, Issued
from sim.program.instructions import EVENT_IDS, FLAG_IDS, Instruction, Operand, set_flag, wait_flag
from sim.program.program import FlagLabel
from sim.support.errors import InputError
from tests.attention.shapes import A2, A5, rules
from tests.checker.programs import built, kernel_of, program_of
from tests.instructions import hand_on, load, store, vector


def launch(stores, loads=lambda k, block: None, blocks=4, phase=None, **output):
    """In each block, the first vector core loads one matrix and stores to another. The output o is 16 × 64."""

    def declare(self):
        self.blocks, self.second_phase = range(blocks), phase
        self.o, self.w = self.output("o", 16, 64, fp32, **output), self.workspace("w", 16, 64, fp32)

    def vector(self, c):
        if c.half == 0:
            c.load(self.tile, self.x)
            c.barrier()
            if source := loads(self, c.block):
                c.load(self.tile.part(source.rows, source.cols), source)
                c.barrier()
            if target := stores(self, c.block):
                c.store(target, self.tile.part(target.rows, target.cols))

    return kernel_of(declare, vector=vector)


def own_rows(k, block):
    return k.o.part(4, 64, 4 * block)


@pytest.mark.parametrize(
    ("config", "blocks"),
    [
        (launch(own_rows), None),
        (launch(lambda k, b: k.o.part(16, 16, 0, 16 * b)), None),  # they interleave
        (launch(lambda k, b: k.o.part(16, 16 + (b == 2), 0, 16 * b)), (2, 3)),
        (launch(lambda k, b: k.o.part(4 + (b == 1), 64, 4 * b)), (1, 2)),
        (launch(own_rows, own_rows), None),  # each reads its own
        (launch(own_rows, lambda k, b: k.o[:1] if b == 3 else None), (0, 3)),
        (launch(own_rows, lambda k, b: k.w), None),  # all only read
        (launch(lambda k, b: own_rows(k, b) if b < 4 else k.o[:1] if b == 777 else None, blocks=1000), (0, 777)),
    ],
)
def test_blocks_race_where_they_share_a_byte_that_one_writes(config, blocks):
    found = [(f.rule, f.space, (f.block, f.other_block)) for f in check(config).findings if f.severity == "error"]
    assert found == [("race-between-blocks", "o", blocks)] * bool(blocks)


@pytest.mark.parametrize(("phase", "races"), [(4, False), (None, True), (3, True), (5, True)])
def test_a_second_phase_follows_all_of_the_first(phase, races):
    config = launch(
        lambda k, b: k.w.part(4, 64, 4 * b) if b < 4 else own_rows(k, b - 4), lambda k, b: b >= 4 and k.w, 8, phase
    )
    assert rules(check(config)) == ({"race-between-blocks"} if races else set())


def test_atomic_adds_race_only_with_other_accesses():
    def adding(config):
        program = record(config)
        templates = [
            each._replace(instructions=tuple(line._replace(adds=line.op == "store") for line in each.instructions))
            for each in program.templates
        ]
        return rules(check(dataclasses.replace(program, templates=templates)))

    assert adding(launch(lambda k, b: k.o)) == set()
    assert adding(launch(lambda k, b: k.o, lambda k, b: k.o[:1])) == {"race-between-blocks"}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (
            launch(own_rows, blocks=3),
            "256 of the 1,024 elements of o. The first such stretch runs from row 12, column 0",
        ),
        (launch(lambda k, b: None if b == 1 else own_rows(k, b)), "from row 4, column 0, into row 7"),
        (launch(lambda k, b: own_rows(k, b)[:, :63]), "16 of the 1,024 elements"),
        (launch(lambda k, b: None), "1,024 of the 1,024"),
        (launch(own_rows, pitch=100, offset=7), None),  # what lies between its rows is no part of it
        (launch(own_rows, blocks=3, padding=[range(12, 16)]), None),
        (launch(own_rows, padding=[range(12, 16)]), None),  # padding may be written
        (launch(own_rows, blocks=3, padding=[range(13, 16)]), "64 of the"),
        (launch(lambda k, b: None if b == 1 else own_rows(k, b), padding=[range(4, 6), range(6, 8)]), None),
    ],
)
def test_output_that_no_block_writes(config, words):
    found = check(config).findings
    assert [(f.rule, f.verdict) for f in found] == [("output-incomplete", "wrong")] * bool(words)
    assert not words or words in found[0].message


def test_each_pair_of_lines_gets_one_finding():
    def vector(self, c):
        for row in range(0, 32, 8):
            c.load(self.tile[row : row + 8], self.x[:8])
            c.exp(self.tile[row : row + 8], self.tile[row : row + 8])
        c.barrier()
        c.load(self.tile[32:], self.x[:32])
        c.muls(self.tile[32:], self.tile[32:], 2)

    found = check(kernel_of(lambda self: vars(self).update(blocks=range(3)), vector=vector)).findings
    assert [[line.text.split()[0] for line in f.instructions] for f in found] == [["load", "exp"], ["load", "muls"]]
    assert len({line.site for f in found for line in f.instructions}) == 4


def racing(delay):
    """A load, and an exp of it that nothing holds back but so many rows of earlier work."""

    def vector(self, c):
        c.load(self.tile[:16], self.x[:16])
        for _ in range(delay):
            c.fill(self.tile[32:], 0)
        c.exp(self.tile[:16], self.tile[:16])

    return kernel_of(vector=vector)


@pytest.mark.parametrize(("delay", "words"), [(0, "too early"), (200, "may pass by timing")])
def test_a_races_margin_is_that_of_the_predicted_run(delay, words):
    result = simulate(racing(delay))
    work, (race,) = result.trace.work, result.findings
    ops = [result.trace.instruction(row).op for row in work.row]
    loaded, begun = work.end[ops.index("load")], work.begin[ops.index("exp")]
    assert race.margin_us == pytest.approx(begun - loaded)
    assert (race.margin_us > 0, words in race.message) == (delay > 0, True)
    assert check(racing(delay)).to_dict()["findings"][0]["margin_us"] == race.margin_us


@pytest.mark.parametrize("other", [1, 199])
def test_between_blocks_the_margin_is_from_the_end_of_one_to_the_start_of_the_other(other):
    def vector(self, c):
        for _ in range(50):
            c.fill(self.tile, 0)
        c.sync("V", "MTE3")
        if c.half == 0 and c.block in (0, other):
            c.store(self.x, self.tile)

    result = simulate(kernel_of(lambda self: vars(self).update(blocks=range(200)), vector=vector))
    blocks, (race,) = result.trace.launch.blocks, result.findings
    assert race.margin_us == pytest.approx(blocks.start[other] - blocks.end[0])
    assert (race.margin_us > 0) == (other == 199)


def at(space):
    return Operand(space, 0, 4, 16, "float32", 16)


FETCH, EXP = load(at("UB"), at("x")), vector("exp", at("UB"), at("UB"))
PUT, TAKE = store(at("ring"), at("UB")), load(at("L1"), at("ring"))


def remedy(*streams, **fields):
    """What it puts in backquotes."""
    race = prove_block(program_of(*streams, **fields), 0)[0]
    return re.findall("`(.*?)`", race.message.partition("orders them.")[2])


@pytest.mark.parametrize("used", [0, 3, 7])
def test_a_remedy_names_the_first_free_event(used):
    others = [step for number in range(used) for step in hand_on("MTE2", "V", number)]
    assert remedy([], [*others, FETCH, EXP], language="listing") == [f"set MTE2 V {used}", f"wait MTE2 V {used}"]


def test_a_remedy_names_no_event_or_flag_that_does_not_exist():
    others = [step for number in EVENT_IDS for step in hand_on("MTE2", "V", number)]
    assert remedy([], [*others, FETCH, EXP]) == ['c.barrier("ALL")']
    assert remedy([], [FETCH, Instruction("ramp", "", at("UB"))])[0] == 'c.set(Event("MTE2", "S", 0))'
    sets, waits = [set_flag("FIX", n) for n in FLAG_IDS], [wait_flag("", n) for n in FLAG_IDS]
    flags = dict.fromkeys(FLAG_IDS, FlagLabel("", ""))
    assert remedy([*sets, TAKE], [*waits, PUT], waits, flags=flags) == []
    assert remedy([*sets[1:], TAKE], [*waits[1:], PUT], waits[1:], flags=flags, language="listing")[1] == "xwait 0"


def test_a_remedy_is_in_the_kernels_language():
    assert remedy([], [FETCH, EXP], language="c++")[0] == "set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0)"


def handing_over(chip, between):
    """The cube loads what the vector cores store. `between` has the code before its load, and after their store."""

    def declare(self):
        self.point_to_point = chip == A5
        self.slot, self.l1 = self.buffer("global", "slot", 32, 64), self.buffer("L1", "in", 32, 64, fp32, "NZ")

    def run(c, code):
        exec(code, {"c": c, "Event": Event, "Flag": Flag})

    def vector(self, c):
        c.load(self.tile, self.x)
        run(c, between[2])
        c.store(self.slot.part(16, 64, 16 * c.half), self.tile[:16])
        run(c, between[1])

    def cube(self, c):
        run(c, between[0])
        c.load(self.l1, self.slot)

    return kernel_of(declare, cube, vector, chip=chip)


@pytest.mark.parametrize("chip", [A2, A5])
def test_the_remedies_for_python_can_be_pasted_in(chip):
    found = check(handing_over(chip, ["", "", ""])).findings
    code = {f.space: re.findall("`(.*?)`", f.message.partition("orders them.")[2]) for f in found}
    sets, flag, waits = code["slot"]
    assert check(handing_over(chip, [f"{flag}; {waits}", f"{flag}; {sets}", "; ".join(code["UB"])])).findings == []


def summing(blocks=40, atomic=True, repeats=1, scalar=lambda k, c: None):
    """Each vector core adds its two rows of the input to one of two halves of the output."""

    def declare(self):
        self.blocks, self.rows = range(blocks), self.input("rows", 4 * blocks, 64, fp32)
        self.o = self.output("o", 4, 64, fp32)

    def vector(self, c):
        for _ in range(repeats):
            c.load(self.tile[:2], self.rows.part(2, 64, 4 * c.block + 2 * c.half))
            c.barrier()
            scalar(self, c)
            c.store(self.o.part(2, 64, 2 * c.half), self.tile[:2], atomic=atomic)
            c.barrier()

    def reference(self, rows, inputs):
        return repeats * inputs["rows"].reshape(blocks, 4, 64).sum(axis=0)[rows]

    return kernel_of(declare, vector=vector, reference=reference)


@pytest.mark.parametrize("repeats", [1, 110], ids=["whole", "past the budget"])
def test_a_replay_runs_every_block_that_adds_to_what_it_judges(repeats):
    result = verify(summing(repeats=repeats))
    assert (result.verdict, result.passed, len(result.experiment.blocks)) == ("ok", True, 40)


def test_atomic_adds_may_round_otherwise_in_another_order():
    def declare(self):
        self.o = self.output("o", 1, 64, fp32)

    def vector(self, c):
        c.load(self.tile, self.x)
        c.barrier()
        for row in range(c.half, 64, 2):
            if c.half:
                c.add(self.tile[row : row + 1], self.tile[row : row + 1], 0)
                c.barrier()
            c.store(self.o, self.tile[row : row + 1], atomic=True)

    config = kernel_of(declare, vector=vector, reference=lambda self, rows, inputs: inputs["x"].sum(0, keepdims=True))
    result = verify(config)
    assert (result.verdict, result.passed) == ("ok", True)
    one, other = (replay(result.experiment, late(f"vec{half}.MTE3")).output for half in (0, 1))
    assert (one != other).any()


def test_the_same_stores_race_if_they_are_not_atomic():
    assert [finding.rule for finding in check(summing(atomic=False)).findings] == ["race-between-blocks"]


def test_a_number_that_the_scalar_unit_writes_is_replayed():
    result = check(summing(2, scalar=lambda k, c: c.scalar_write(k.tile.part(1, 1), 1000)))
    assert [finding.rule for finding in result.findings] == ["replay-failed"]


def test_what_the_scalar_unit_computes_is_left_out_and_said_so():
    config = summing(2, scalar=lambda k, c: c.scalar_read(k.tile.part(1, 1)))
    answer = check(config).to_dict()
    assert answer["verdict"] == "ok"
    assert "the scalar unit reads computed values from tile (test_launch.py:" in answer["not_checked"][-1]
    with pytest.raises(InputError, match="cannot be verified: the scalar unit"):
        verify(config)
    assert verify(summing(2, scalar=lambda k, c: c.scalar_read(k.rows.part(1, 1)))).passed


def test_blocks_are_alike_if_their_numbers_lead_each_to_its_own_copy():
    tile, copy = Operand("UB", 0, 1, 16, "float32", 16), Operand("ring", 0, 1, 16, "float32", 16)

    def kinds(offsets):
        builder, count = Builder("q"), len(offsets)
        line, starts = Issued(store(copy, tile), (), False), np.arange(count)
        builder.flat(Flat([line], 0 * starts, np.array(offsets), starts, ["work"] * count, np.zeros((count, 2), int)))
        spans = np.array([[(0, 0), (block, block + 1), (0, 0)] for block in range(count)])
        made = built(builder, spans)
        return len(set(survey(made).kind.tolist()))

    assert kinds([0, 4096, 8192, 12288]) == 1
    assert kinds([0, 4096, 8192 + 64, 12288]) == 2
    assert kinds([0, 0, 0, 0]) == 4
