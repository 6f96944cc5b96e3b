"""Each verdict is held against the checker's own, on the program that the change makes."""

import dataclasses
import re

import pytest

import sim
from sim.answers import shapes
from sim.answers.shapes import Problem
from sim.answers.sync_study import study_of
from sim.kernels.minimal.minimal import Exp
from sim.program.instructions import barrier
from sim.program.sites import Frame
from sim.waits.changes import REMOVE, Edit, edited, edits_of
from tests.checker.programs import Editor, kernel_of
from tests.checker.test_meetings import READY, get, launch, meet, put


def studied(config, **options):
    return study_of(sim.simulate(config), **options)


def statuses(config, **options):
    return [line.status for line in studied(config, **options).lines]


def errors(program):
    return [finding.rule for finding in sim.check(program).findings if finding.rule != "output-incomplete"]


def with_other_tile(self):
    self.other = self.buffer("UB", "other", 64, 64)


def test_a_barrier_between_two_pipes_becomes_their_event_on_a_free_id():
    def vector(self, c):
        c.sync("MTE2", "V")
        c.load(self.tile, self.x)
        c.barrier()
        c.exp(self.tile, self.tile)

    idle, full = studied(kernel_of(vector=vector)).lines
    assert (idle.status, full.status) == ("removable", "replaceable")
    assert "a race on tile in UB between load on vec0.MTE2" in full.reason
    made = [(each.op, *each.event, each.flag) for each in full.change.edits[0].instructions]
    assert made == [("set", "MTE2", "V", 1), ("wait", "MTE2", "V", 1)]


@pytest.mark.parametrize(("pipe", "kept"), [("V", "needed"), ("ALL", "replaceable")])
@pytest.mark.parametrize("use", ["reads its result", "overwrites its source", "none"])
def test_dependent_vector_instructions_stay_parted_however_long(pipe, kept, use):
    def vector(self, c):
        c.load(self.tile, self.x)
        c.sync("MTE2", "V")
        c.exp(self.other[:32], self.tile[:32])
        c.barrier(pipe)
        c.exp(
            self.tile[:32] if use == "overwrites its source" else self.other[32:],
            self.other[:32] if use == "reads its result" else self.tile[32:],
        )

    assert statuses(kernel_of(with_other_tile, vector=vector)) == ["needed", "removable" if use == "none" else kept]


def test_of_two_lines_that_stand_in_for_each_other_one_stays():
    def vector(self, c):
        c.load(self.tile, self.x)
        c.sync("MTE2", "V")
        c.barrier()
        c.exp(self.tile, self.tile)

    config = kernel_of(vector=vector)
    found = studied(config)
    assert [line.status for line in found.lines] == ["removable", "removable"]
    assert errors(edited(sim.record(config), edits_of(found.changes))) == []
    assert errors(edited(sim.record(config), [Edit(REMOVE, line.line) for line in found.lines])) == ["race"]


def test_a_wait_that_only_a_longer_problem_needs_is_kept():
    short = Exp(rows=64, block_rows=64)
    assert statuses(short).count("removable") == 4
    lines = studied(short, others=[Problem("more rows", Exp(), sim.load_chip("910B2"))]).lines
    assert {line.status for line in lines} == {"needed"}
    assert sum("for more rows" in line.reason for line in lines) == 4


@pytest.mark.parametrize(
    "config", [sim.Attention(s0=128, s1=1024), sim.Layer(), sim.Matmul()], ids=lambda config: config.kernel
)
def test_the_checker_agrees_on_our_kernels(config):
    program, found = sim.record(config), studied(config)
    before, changes = errors(program), {line.change: line for line in found.lines if line.change}
    assert changes
    for change, line in changes.items():
        after = sim.simulate(edited(program, change.edits))
        assert [finding.rule for finding in after.findings] == before
        assert after.time_us == pytest.approx(line.time_us)
    assert errors(edited(program, edits_of(found.changes))) == before
    alone = [line for line in found.lines if re.fullmatch(r"It guards against a race .*\)\.", line.reason)]
    assert alone
    assert all("race" in errors(edited(program, [Edit(REMOVE, line.line)])) for line in alone)


def test_missing_events_are_added_and_cost_no_more_than_those_that_were_lost():
    whole = sim.record(Exp())
    racy = edited(whole, [Edit(REMOVE, line.line) for line in studied(Exp()).lines])
    found = studied(racy)
    assert "race" in errors(racy)
    assert {each.op for edit in edits_of(found.changes) for each in edit.instructions} == {"set", "wait"}
    assert errors(edited(racy, edits_of(found.changes))) == found.unrepaired == []
    assert found.time_after_us <= 1.01 * sim.simulate(whole).time_us
    refused = studied(racy, can_edit=lambda edit: False)
    assert (refused.changes, len(refused.by_hand)) == ([], len(found.changes))


def test_lines_that_go_together_each_name_their_own_race():
    config = sim.Attention(s0=128, s1=1024)
    shared = [line.reason for line in studied(config).lines if "only together with" in line.reason]
    for buffer in ("K in L1", "V in L1", "input in UB", "fp16 P in UB"):
        assert any(f"a race on {buffer} " in reason for reason in shared)


@pytest.mark.parametrize(("shift", "status"), [(1, "needed"), (4, "removable")])
def test_a_meeting_is_needed_only_if_blocks_share_bytes(shift, status):
    program = launch(lambda b: [*READY, put(b), barrier("ALL"), *meet(), get((b + shift) % 4)])
    templates = [
        each._replace(sites=tuple((Frame("k.cpp", line),) for line in range(len(each.instructions))))
        for each in program.templates
    ]
    lines = studied(dataclasses.replace(program, templates=templates)).lines
    assert [line.status for line in lines[-2:]] == [status] * 2


def test_nothing_is_removable_in_a_kernel_that_hangs():
    editor = Editor(Exp())
    assert set(statuses(editor.without("vec0", "set MTE2 V 0").listing)) == {"needed"}


def test_a_long_listing_is_refused():
    with pytest.raises(sim.InputError, match="list a shorter problem"):
        studied(Editor(sim.Attention(s1=16384)).listing)


def test_the_sizes_of_a_large_problem_are_varied_from_a_short_one(monkeypatch):
    monkeypatch.setattr(shapes, "_LARGE", 20_000)
    monkeypatch.setattr(shapes, "_MOST_INSTRUCTIONS", 8_000)
    result = sim.simulate(sim.Attention(s0=256, s1=32768))
    others = [each.config for each in shapes.other_shapes(result)]
    assert {each.s0 for each in others} > {128, 256}
    assert max(each.s1 for each in others if each.s0 != 256) <= 8192
    assert result.config.replace({"causal_mask": True}) in others
