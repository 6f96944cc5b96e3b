"""Faulty kernels that release d032bfc called `ok`."""

import json
import subprocess
from pathlib import Path

import pytest

from sim import check, load_kernel, record
from tests.attention.shapes import rules

EXP = "        c.exp(self.tiles[slot], self.tiles[slot])"
ONE_ROW = {"s0": 1, "s1": 4096, "ragged": True, "causal_mask": True, "mask_align": "bottom-right", "dtype": "bf16"}
EDITS = {
    "blocks left out": (
        "attention",
        {"s0": 4096, "s1": 4096, "causal_mask": True},
        ("range(cfg.blocks)", "[b for pair in zip(range(16), range(16, 0, -1)) for b in pair]"),
        {"output-incomplete", "race-between-blocks"},
    ),
    "no first state": ("attention", {"s0": 4096}, ("first_tile=t == 0", "first_tile=False"), {"replay-failed"}),
    "wrong key head": (
        "layer",
        {"heads": 32, "kv_heads": 8, "s0": 512, "s1": 1024},
        ("head * cfg.kv_heads // cfg.stacks", "head % cfg.kv_heads"),
        {"replay-failed"},
    ),
    "newest key hidden": (
        "layer",
        ONE_ROW | {"heads": 32, "kv_heads": 8, "pack_heads": True},
        ("row + cfg.diagonal - start", "row + cfg.diagonal - 1 - start"),
        {"replay-failed"},
    ),
    "one idle block": ("minimal", {"rows": 16384}, (EXP, f"        if c.block != 20:\n    {EXP}"), {"replay-failed"}),
    "counter in a list": (
        "minimal",
        {"rows": 16384, "block_rows": 8192},
        (
            "self.search_space =",
            "self.n = [0]; self.search_space =",
            'c.sync("V", "MTE3")',
            'self.n[0] += 1\n        if self.n[0] % 100:\n            c.sync("V", "MTE3")',
        ),
        {"race"},
    ),
}


@pytest.mark.parametrize("kind", EDITS)
def test_a_slip_in_a_starting_point(edited, kind):
    start, constants, edit, expected = EDITS[kind]
    assert check(edited(start)(**constants)).verdict == "ok"
    assert rules(check(edited(start, *edit)(**constants))) == expected


@pytest.mark.parametrize(
    ("name", "verdict", "rule"),
    [
        ("shared_workspace", "wrong", "race-between-blocks"),
        ("vector_barrier", "wrong", "pipe-hazard"),
        ("small_mmads", "wrong", "pipe-hazard"),
        ("narrow_rows", "rejected", "row-step"),
    ],
)
def test_a_faulty_kernel_and_its_mended_twin(shared, name, verdict, rule):
    kind = load_kernel(shared / "cases" / f"{name}.py")
    assert (check(kind()).verdict, rules(check(kind())), check(kind(mended=True)).verdict) == (verdict, {rule}, "ok")


def released(start):
    command = ["git", "show", f"d032bfc:sim/kernels/{start}/{start}.py"]
    if (done := subprocess.run(command, capture_output=True, encoding="utf-8", cwd=Path(__file__).parent)).returncode:
        pytest.skip("this checkout has no history")
    return done.stdout


@pytest.mark.parametrize("start", ["minimal", "attention", "layer", "lite"])
def test_a_released_starting_point_is_ok_and_quick(tmp_path, start):
    (tmp_path / "mine.py").write_text(released(start), encoding="utf-8")
    config = load_kernel(tmp_path / "mine.py")()
    assert (check(config).verdict, record(config).notes) == ("ok", ())


@pytest.mark.thorough
@pytest.mark.parametrize("number", range(len(EDITS)))
def test_a_slip_in_a_released_starting_point(shared, command, monkeypatch, number):
    monkeypatch.setattr("sim.answers.results.best_fix", lambda *_: None)  # a search of seconds, which finds nothing
    case = json.loads((shared / "cases" / "edits.jsonl").read_text(encoding="utf-8").splitlines()[number])

    def errors(text):
        Path("mine.py").write_text(text, encoding="utf-8")
        (result,) = command(f"check --json --kernel mine.py {case['flags']}").records
        return {finding["rule"] for finding in result["findings"] if finding["severity"] == "error"}

    before = errors(text := released(case["from"]))
    assert before == ({"pipe-hazard"} if "--s0 1 " in case["flags"] else set())  # it has no barrier for so few rows
    for old, new in case["edits"]:
        text = text.replace(old, new)
    assert errors(text) - before == list(EDITS.values())[number][-1]
