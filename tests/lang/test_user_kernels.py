"""What comes from a kernel's file alone."""

import ast
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import sim.lang
from explorer.cli import main
from sim import Attention, InputError, check, load_kernel, simulate, verify
from sim.kernels.joining import joined
from sim.kernels.loading import starting_text
from sim.kernels.registry import CONFIGS, STARTING_POINTS
from sim.lang import guard
from tests.attention.shapes import A5, rules, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

LOAD, EXP = "c.load(self.tiles[slot], self.x[top : top + cfg.tile_rows])", "c.exp(self.tiles[slot], self.tiles[slot])"


def line_of(start, text):
    return 1 + STARTING_POINTS[start].read_text(encoding="utf-8").partition(text)[0].count("\n")


@pytest.mark.parametrize("start", STARTING_POINTS)
def test_a_starting_point_is_short_ok_and_imports_only_public_names(start, edited):
    text, path = starting_text(start).decode(), STARTING_POINTS[start]
    for part in joined(CONFIGS[start]).shifts if start in CONFIGS else [path]:
        assert Path(part).read_text(encoding="utf-8").count("\n") <= (60 if start == "minimal" else 600)
    ours = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom) and "sim" in node.module]
    assert [node.module for node in ours] == ["sim.lang"]
    assert {alias.name for alias in ours[0].names} <= set(sim.lang.__all__)
    result = verify(edited(start)())
    assert (result.verdict, result.passed, result.to_dict()["kernel"]) == ("ok", True, "mine.py")


@pytest.mark.parametrize("order", [1, -1])
def test_a_variant_runs_on_its_chips_wherever_it_stands_in_the_file(tmp_path, order):
    kernel = "class {0}(Kernel[Mine]):\n  def declare(self): self.require(False, '{0}')\n"
    kernels = (
        kernel.format("Plain"),
        kernel.format("OnA5") + "  is_for = staticmethod(lambda chip: chip.direct_paths)\n",
    )
    head = "from sim.lang import Constants, Kernel\nclass Mine(Constants):\n  rows: int = 1\n"
    (tmp_path / "mine.py").write_text(head + "".join(kernels[::order]))
    config = load_kernel(tmp_path / "mine.py")()
    assert [check(config, chip).findings[0].message for chip in ("910B2", "A5")] == ["Plain", "OnA5"]


@pytest.mark.parametrize(
    ("config", "chip"),
    [(Attention(s0=3328), "910B2"), (Attention(s0=1024, causal_mask=True), "910B2"), (small(5, fifo_mode=2), A5)],
)
def test_a_copy_of_attention_is_our_kernel(edited, config, chip):
    ours, copy = simulate(config, chip), simulate(edited("attention")(**config.as_dict()), chip)
    assert (copy.verdict, copy.time_us, copy.instructions, copy.tflops) == (
        "ok",
        ours.time_us,
        ours.instructions,
        ours.tflops,
    )
    assert copy.evidence == "unvalidated"
    assert "limits" in copy.to_dict()["not_checked"][0]


@pytest.mark.parametrize("constants", [{"s1": 6144, "qk_preload": 8}, {"s1": 1152}, {"s1": 256}])
def test_a_replay_finds_what_ordering_cannot(edited, constants):
    result = check(edited("attention")(**constants))
    assert rules(result) == {"replay-failed"}
    assert check(result.config.replace(result.fix)).verdict == "ok"


def test_a_race_gives_the_lines_that_issued_it(edited):
    (race,) = check(edited("minimal", 'c.sync("MTE2", "V")', "pass")()).findings
    sites = [f"mine.py:{line_of('minimal', text)}" for text in (LOAD, EXP)]
    assert [line.site for line in race.instructions] == sites
    assert all(site in race.message for site in sites)


@pytest.mark.parametrize(
    ("edit", "constants", "expected"),
    [
        ((), {"cols": 2048}, {"ub-overrun"}),
        ((), {"block_rows": 100}, {"assertion"}),
        (("range(cfg.rows // cfg.block_rows)", "range(cfg.rows // cfg.block_rows - 1)"), {}, {"output-incomplete"}),
        (
            ("range(cfg.rows // cfg.block_rows)", "range(1, cfg.rows // cfg.block_rows + 1)"),
            {},
            {"overrun", "output-incomplete"},
        ),
        (("c.set(*self.free)", "pass"), {}, {"deadlock"}),
        ((EXP, "c.muls(self.tiles[slot], self.tiles[slot], 2)"), {}, {"replay-failed"}),
        (("c.block * cfg", "c.block // 2 * 2 * cfg"), {}, {"output-incomplete", "race-between-blocks"}),
    ],
)
def test_faults(edited, edit, constants, expected):
    assert rules(check(edited("minimal", *edit)(**constants))) == expected


def test_without_a_reference_the_result_says_what_was_not_checked(edited):
    config = edited("minimal", "def reference", "def unused", "self.search_space", "self.unused_space")()
    assert any("no reference" in line for line in check(config).to_dict()["not_checked"])
    assert (
        dict(check(config.replace({"block_rows": 100})).summary())["fix"]
        == "none, since the kernel has no search space"
    )
    with pytest.raises(InputError, match="reference"):
        verify(config)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (EXP, "c.exp(self.tiles[slot], self.tilse[slot])", "AttributeError.*tilse"),
        (EXP, "c.exp(self.tiles[slot] self.x)", "invalid syntax"),
        (EXP, "c.exp(self.tiles[slot], self.x[0:16])", "exp reads from UB, not x"),
        (EXP, "c.exp(self.tiles, self.tiles)", "pick a slot"),
        (EXP, "c.exp(self.tiles[slot], self.tiles[slot][0:8])", "cannot make 16 × 256 from 8 × 256"),
        (EXP, "c.sync('MTE1', 'V')", "no MTE1"),
        (EXP, "c.wait(3)", "events and flags"),
        (EXP, "raise SystemExit(1)", "SystemExit"),
        (EXP, "top // (t - t)", "ZeroDivisionError"),
        ('"UB", "tile"', '"LB", "tile"', "one of L1"),
        ("import numpy as np", "import nunpy as np", "No module named 'nunpy'"),
        ('np.exp(inputs["x"][rows])', 'np.exp(inputs["y"][rows])', "KeyError"),
    ],
)
def test_a_slip_gets_its_line_and_its_cause(edited, old, new, cause):
    with pytest.raises(InputError, match=rf"mine\.py, line {line_of('minimal', old)}: .*{cause}"):
        check(edited("minimal", old, new)())


@pytest.mark.parametrize("body", ["pass", "self.exp(c, 0)", "c.barrier()"])
def test_a_loop_that_never_ends_meets_a_limit(edited, monkeypatch, body):
    kind = edited("minimal", "c.wait(*self.free)", f"while True: {body}")
    monkeypatch.setattr(guard, "MAX_SECONDS", 0.3)
    with pytest.raises(InputError, match=rf"line {line_of('minimal', 'c.wait(*self.free)')}: .*limit"):
        check(kind())


def test_a_configuration_takes_its_kernel_to_a_worker(edited, tmp_path):
    config = edited("minimal")(rows=512)
    sent = pickle.dumps(config)
    (tmp_path / "mine.py").unlink()
    code = "import pickle, sys, sim; print(sim.simulate(pickle.load(sys.stdin.buffer)).time_us)"
    done = subprocess.run(
        [sys.executable, "-c", code], input=sent, capture_output=True, check=True, cwd=Path(__file__).parents[2]
    )
    assert float(done.stdout) == simulate(config).time_us


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "mine.py", "--from", "attention"]) == 0
    assert Path("mine.py").read_bytes() == Path(sys.modules[Attention.__module__].__file__).read_bytes()
    capsys.readouterr()
    assert main(["run", "--kernel", "mine.py", "--set", "S1=2048", "qk-preload=2", "--s0", "256", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["time_us"] == simulate(Attention(s0=256, s1=2048, qk_preload=2)).time_us
    for words, cause in [
        ("new mine.py", "exists"),
        ("check --kernel mine.py --set s2=1", "no constant 's2'"),
        ("check --kernel mine.py --set s1", "NAME=VALUE"),
        ("check --kernel mine.py --tile-m 64", "no constant 'tile_m'"),
        ("check --kernel gone.py", "cannot read gone.py"),
        ("check --kernel atention", "Did you mean attention"),
        ("check --s1 512 --set s1=1024", "twice"),
    ]:
        assert main(words.split()) == 2
        assert cause in capsys.readouterr().err


def test_a_failed_replay_is_the_verdict_and_names_its_place(edited):
    slip = f"if c.block != 20:\n            {EXP}"
    result = verify(edited("minimal", EXP, slip)(rows=8192), all_blocks=True)
    worst = result.to_dict()["worst"]
    assert (result.verdict, result.passed, worst["block"], worst["row"] // 256) == ("wrong", False, 20, 20)
    stores = next(
        n for n, line in enumerate(STARTING_POINTS["minimal"].read_text().splitlines(), 2) if "c.store" in line
    )
    assert worst["site"] == f"mine.py:{stores}"
    assert f"row {worst['row']}, column {worst['column']}" in result.findings[0].message


def test_a_fix_does_not_grow_the_problem_until_its_numbers_go_unchecked(edited):
    space = '{"block_rows": (32, 64, 128, 256), "tile_rows": (8, 16, 32), "slots": (1, 2, 3)}'
    result = check(edited("minimal", EXP, "pass", space, '{"rows": (2**20,)}')())
    assert (result.verdict, result.fix) == ("wrong", None)


def test_a_users_kernel_can_offer_rules(edited):
    rules = """
from sim.offers.rules import Finding, Rules


class Few(Rules):
    def hazards(self):
        if self.cfg.slots > 2:
            yield Finding("many-slots", "wrong", "Too many.")


class Exponential(Kernel[Exp]):
    offers = (Few,)
"""
    result = check(edited("minimal", "class Exponential(Kernel[Exp]):", rules)(slots=3))
    assert (result.verdict, [f.rule for f in result.findings], result.fix) == ("wrong", ["many-slots"], {"slots": 2})
