"""The benchmarks time what they claim to. No time is held to a target here."""

import argparse
import math
import sys

import pytest

from benchmarks import commands, ratios
from benchmarks.problems import KERNELS, MEASURED, SIZES, Problem, drawn
from benchmarks.usage import Failed, Usage, best_of, usage_of
from benchmarks.ways import calls, cli, python
from explorer.cli import _parser, main
from sim import check, load_kernel
from sim.kernels.registry import CONFIGS, STARTING_POINTS, config_class


def test_every_command_and_kernel_is_timed():
    (subcommands,) = (each for each in _parser()._actions if isinstance(each, argparse._SubParsersAction))
    assert set(subcommands.choices) - set(commands.COMMANDS) == set()
    timed = {(kernel.start, kernel.suffix) for kernel in KERNELS.values()}
    assert timed >= {(name, "") for name in CONFIGS} | {(name, ".py") for name in STARTING_POINTS}
    assert ".cpp" in {suffix for _, suffix in timed}


@pytest.mark.parametrize("kernel", KERNELS)
def test_shapes_follow_the_seed_and_the_large_one_has_ten_times_the_work(kernel, tmp_path):
    shapes = [[drawn(kernel, size, seed, tmp_path).constants for size in SIZES] for seed in range(20)]
    assert shapes[3][0] == drawn(kernel, "usual", 3, tmp_path).constants
    assert len({str(large) for _, large in shapes}) > 4
    for usual, large in shapes:
        assert 7 < math.prod(filter(None, large.values())) / math.prod(filter(None, usual.values())) < 14


@pytest.mark.parametrize("kernel", [name for name, each in KERNELS.items() if not each.suffix])
def test_a_drawn_problem_and_its_neighbours_are_ok(kernel, tmp_path):
    for seed in range(3):
        problem = drawn(kernel, "usual", seed, tmp_path)
        config = config_class(problem.source())().replace(problem.constants)
        for value in problem.neighbours[:2]:
            assert check(config.replace({problem.axis: value}), problem.kernel.chip).verdict == "ok"


@pytest.mark.parametrize("slip", ratios.SLIPS)
def test_each_slip_makes_the_layer_wrong(slip, tmp_path):
    main(["new", str(tmp_path / "layer.py"), "--from", "layer"])
    flags = ratios.with_slip(Problem(KERNELS["layer.py"], {}, tmp_path), slip)
    assert check(load_kernel(flags[1])(s0=128, s1=8192)).verdict != "ok"


def test_usage_counts_the_time_and_memory_of_children():
    child = "import time; data = b'x' * 150_000_000\nwhile time.process_time() < 0.3: pass"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    usage = usage_of([sys.executable, "-c", parent])
    assert usage.seconds >= 0.3
    assert usage.megabytes > 150


def test_a_command_that_fails_has_no_time():
    with pytest.raises(Failed, match="exited with 1, not 0: why"):
        usage_of([sys.executable, "-c", "raise SystemExit('why')"])


def test_the_best_of_rounds_is_the_least_time_and_the_most_memory():
    usages = iter([Usage(3, 1, 10), Usage(9, 9, 9), Usage(2, 4, 5), Usage(8, 8, 8)])
    assert best_of(2, [usages.__next__] * 2) == [Usage(2, 1, 10), Usage(8, 8, 9)]


@pytest.mark.parametrize(("seconds", "status"), [(5.9, 0), (6.1, 1)])
def test_a_missed_ratio_fails_the_run(seconds, status, monkeypatch, capsys):
    monkeypatch.setattr(ratios, "warm_up", lambda *_, **__: None)
    monkeypatch.setattr(ratios, "timed", lambda _, command: Usage(2 * (seconds if "tune" in command else 1), 1, 1))
    assert ratios.main(["--only", "tune"]) == status
    assert capsys.readouterr().out.count("MISSED") == 6 * status


@pytest.mark.thorough
def test_every_command_line_and_call_is_one_that_works(tmp_path):
    problem = Problem(KERNELS["minimal.py"], {"rows": 256}, tmp_path)
    for command in set(cli.COMMANDS) - {"calibrate"}:
        asked = Problem(KERNELS["matmul"], {"m": 256}, tmp_path) if command == "matmul" else problem
        assert main(cli.words(asked, command)) == 0, command
    for command in python.COMMANDS:
        calls.call(problem, command, problem.source(), problem.measurements() if command in MEASURED else None)


def test_the_survey_prints_multiples_of_run_and_keeps_a_failure(monkeypatch, capsys):
    def timed(_, command):
        if command == "sync":
            raise Failed("why")
        return Usage({"run": 2, "check": 1, "tune": 9}[command], 1, 100)

    monkeypatch.setattr(cli, "timed", timed)
    assert commands.main(["--way", "cli", "--kernel", "layer", "--command", "check", "sync", "tune"]) == 1
    rows, gaps = capsys.readouterr().out.split("The worst gaps\n")
    assert rows.count("FAILED: why") == len(SIZES)
    assert gaps.split()[:3] == ["tune", "4.5", "runs"]
