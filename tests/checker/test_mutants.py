"""Edits of a correct block's synchronisation."""

import json
import random

import numpy as np
import pytest

from sim import Attention, Matmul, check, simulate, verify
from sim.answers.replay import replay
from sim.checker.schedules import at_random
from tests.attention.shapes import A2, A5, ordering_verdict, pipeline, small
from tests.checker.programs import Editor

SYNCHRONISATION = ("set", "wait", "xset", "xwait", "barrier")


def edited(mutant):
    words = mutant["flags"].replace("--causal-mask", "--causal-mask 1").split()
    config = Attention().replace(
        {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    )
    editor = Editor(config, block=mutant["block"])
    for core, lines in editor.cores.items():
        becomes = [[line] for line in lines] + [[]]
        edits = [edit for edit in mutant["edits"] if edit["core"] == core]
        for edit in sorted(edits, key=lambda edit: "now" not in edit):
            if "now" in edit:
                assert lines[edit["line"]] == edit["was"]
            becomes[edit["line"]] = edit["now"] if "now" in edit else edit["insert_before"] + becomes[edit["line"]]
        lines[:] = [line for each in becomes for line in each]
    return editor.listing


@pytest.mark.thorough
def test_every_recorded_mutant_gets_its_verdict_and_space(shared):
    mutants = [json.loads(line) for line in (shared / "data/mutants.jsonl").read_text().splitlines()]
    assert mutants
    for mutant in mutants:
        result = verify(edited(mutant))
        assert (ordering_verdict(result), result.passed) == (mutant["verdict"], mutant["verdict"] == "ok"), mutant
        assert mutant["space"] in ({f.space for f in result.findings if f.rule == "race"} or {None}), mutant


def test_without_qks_event_the_multiply_races_with_its_operands():
    editor = Editor(Attention())
    editor.cores["cube"] = [line for line in editor.cores["cube"] if line.split()[1:3] != ["MTE1", "M"]]
    result = verify(editor.listing)
    assert {(f.rule, f.space) for f in result.findings} == {("race", "L0A"), ("race", "L0B")}
    assert [(line.text.split()[0], line.stage, line.tile) for line in result.findings[0].instructions] == [
        ("extract", "QK", 0),
        ("mmad", "QK", 0),
    ]
    assert not result.passed


def test_a_barrier_serves_for_an_event_and_costs_time(without_pipe_hazards):
    editor = Editor(small(4))
    before = simulate(editor.listing).time_us
    kept = (line for line in editor.cores["vec0"] if line != "set MTE2 V 0")
    editor.cores["vec0"] = ["barrier ALL" if line == "wait MTE2 V 0" else line for line in kept]
    result = simulate(editor.listing)
    assert (result.verdict, result.findings) == ("ok", [])
    assert result.time_us > before
    assert result.pipes["vec0.V"].idle_us["barrier"] > 0


def test_a_matmul_that_freezes_is_a_deadlock():
    listing = Editor(Matmul(m=32, n=32, k=32)).without("cube", "set MTE2 MTE1 0").listing
    assert (check(listing).verdict, simulate(listing).verdict, simulate(listing).time_us) == (
        "deadlock",
        "deadlock",
        None,
    )


def test_an_assumption_excuses_only_its_own_race():
    editor = Editor(small(cube_s0=32, fifo_mode=1, qk_preload=2), A5)
    assert {f.rule for f in check(editor.listing, A5).findings} == {"l1-race", "staging-race"}
    lines = editor.cores["vec0"]
    insert = next(number for number, line in enumerate(lines) if line.startswith("insert"))
    del lines[insert - 2 : insert]  # the event from the copy to its own insert
    assert ("race", "UB") in [(f.rule, f.space) for f in check(editor.listing, A5).findings]
    editor = Editor(small(cube_s0=32, fifo_mode=1, qk_preload=2), A5)
    editor.cores["vec1"] = [line.replace("xset MTE3 2", "xset MTE2 2") for line in editor.cores["vec1"]]
    assert ("race", "L1") in [(f.rule, f.space) for f in check(editor.listing, A5).findings]


def mutate(editor, random):
    """Delete a pair or a line, move a line, or turn a pair into a barrier."""
    lines = editor.cores[random.choice([core for core, lines in editor.cores.items() if lines])]
    number = random.choice([n for n, line in enumerate(lines) if line.startswith(SYNCHRONISATION)])
    line, how = lines.pop(number), random.choice(["pair", "pair", "barrier", "move", "move", "line"])
    partner = "wait" + line.removeprefix("set")
    if how == "move":
        lines.insert(max(number + random.randint(-8, 8), 0), line)
    elif how != "line" and partner in lines[number:]:
        at = lines.index(partner, number)
        lines[at : at + 1] = ["barrier ALL"] * (how == "barrier")


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize(
    ("config", "chip"),
    [
        (small(4, 2, **pipeline(2, 3, 1)), A2),
        (small(4, fifo_mode=2, **pipeline(2, 3, 1)), A5),
        (Matmul(m=96, n=32, k=64, tile_m=32, tile_n=32, tile_k=32, cores=1, epilogue="add"), A2),
        (Matmul(m=64, n=32, k=64, tile_m=32, tile_n=32, tile_k=16, cores=1, mode="norm", depth_a1=3), A2),
    ],
)
def test_what_is_ok_is_bit_identical_under_random_orders(without_pipe_hazards, config, chip):
    generator, verdicts, sound = random.Random(0), [], verify(Editor(config, chip).listing, chip)
    for case in range(30):
        editor = Editor(config, chip)
        for _ in range(generator.randint(1, 2)):
            mutate(editor, generator)
        result = verify(editor.listing, chip)
        verdicts.append(result.verdict)
        assert "replay-failed" not in [finding.rule for finding in result.findings]
        assert simulate(editor.listing, chip).trace.launch.finished == (result.verdict != "deadlock")
        for seed in range(3 * case, 3 * case + 3) if result.verdict == "ok" else ():
            assert np.array_equal(replay(result.experiment, at_random(seed)).output, sound.output)
    assert set(verdicts) == {"ok", "wrong", "deadlock"}
