"""check, run, verify, program and chips, as a script would call them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from explorer.cli import main
from sim import Attention
from tests.attention.shapes import attention, generate

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

SMALL = "--s0 16 --cube-s0 16 --head-size 16 --cube-s1 16 --tile-s1 16 --s1 160"
FLAGS = {"ok": "", "rejected": "--s0 24", "deadlock": "--cv-fifo-size 2 --cons-sync-period 2", "wrong": "--s1 16"}
CHECK_KEYS = {"config", "verdict", "findings", "fix", "l1_bytes", "ub_bytes"}
ADDED_KEYS = {
    "check": set(),
    "run": {"time_us", "kernel_us", "tflops", "instructions", "gm_bytes", "pipes", "rings", "bottleneck", "evidence"},
    "verify": {"max_abs_error", "passed"},
    "program": {"listing"},
}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its status, output and error output."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def records(output):
    return [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]


@pytest.mark.parametrize("verdict", FLAGS)
@pytest.mark.parametrize("command", ADDED_KEYS)
def test_status_and_json_keys(run, command, verdict):
    status, output, _ = run(f"{command} {SMALL} {FLAGS[verdict]} --json")
    (record,) = records(output)
    assert (status, record["verdict"]) == (int(verdict != "ok"), verdict)
    assert record.keys() >= CHECK_KEYS | ADDED_KEYS[command]
    assert (record["fix"] is None) == (verdict == "ok")
    assert all(
        finding.keys() - {"space", "instructions"} == {"rule", "severity", "message"} for finding in record["findings"]
    )
    for key in record.keys() & {"time_us", "kernel_us", "max_abs_error"}:
        assert (record[key] is None) == (verdict in ("rejected", "deadlock"))


@pytest.mark.parametrize("verdict", FLAGS)
@pytest.mark.parametrize("command", ["check", "run", "verify"])
def test_people_get_the_verdict_first(run, command, verdict):
    status, output, _ = run(f"{command} {SMALL} {FLAGS[verdict]}")
    assert status == (verdict != "ok")
    assert output.splitlines()[1].split() == ["verdict", verdict]
    assert ("\n  fix " in output) == (verdict != "ok")


def test_shapes_of_runs_records(run):
    (record,) = records(run("run --json")[1])
    assert record["config"].items() >= {"s0": 128, "causal_mask": False, "chip": "910B2"}.items()
    assert record["gm_bytes"].keys() == {"read", "written"}
    assert {name: list(ring) for name, ring in record["rings"].items()} == {
        "qk": ["peak"],
        "p": ["peak"],
        "pv": ["peak"],
    }
    pipe = record["pipes"]["vec1.MTE3"]
    assert pipe["busy_us"] + sum(pipe["idle_us"].values()) == pytest.approx(record["kernel_us"])


def test_cases_keep_their_order_and_flags_supply_the_rest(run):
    Path("cases.csv").write_text("s1,qk_preload,comment\n6144,13,x\n1024,4,y\n")
    status, output, _ = run("check --case 64,256,2048,64,512 --cases cases.csv --head-size 32 --json")
    seen = [(r["config"]["head_size"], r["config"]["s1"], r["verdict"]) for r in records(output)]
    assert (status, seen) == (1, [(64, 2048, "ok"), (32, 6144, "deadlock"), (32, 1024, "ok")])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "COMMAND"),
        ("check --s0 0", "s0 must be at least 1"),
        ("check --s1 -256", "s1 must be at least 1"),
        ("run --tile-s1 wide", "'wide'"),
        ("check --qk-preload 2.5", "whole number"),
        ("check --preload 2", "--preload"),
        ("check --chip 910B9", "Did you mean"),
        ("check --case 128,128", "128,128"),
        ("check --cases absent.csv", "absent.csv"),
        ("check --case 128,128,1024,128 --case 128,1048576,1048576,128", "limit"),
        ("run --block 1", "between 0 and 0"),
        ("run --trace absent/trace.json", "cannot write"),
        ("run --trace t.json --case 128,128,1024,128 --case 128,128,2048,128", "one configuration"),
        ("program --block -1", "between 0 and 0"),
        ("verify --seed -1", "seed"),
        ("verify --inputs absent", "absent"),
        ("verify --inputs .", "q.bin"),
        ("chips --chip absent.toml", "absent.toml"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, line, words):
    status, output, error = run(line)
    assert (status, output, len(error.splitlines())) == (2, "", 1)
    assert words in error


def test_trace_replaces_the_file_and_leaves_nothing_else(run):
    Path("trace.json").write_text("old")
    assert run(f"run {SMALL} --s0 48 --block 1 --trace trace.json --json")[0] == 0
    assert json.loads(Path("trace.json").read_text())["otherData"]["block"] == 1
    assert list(Path().iterdir()) == [Path("trace.json")]


def test_a_failed_write_keeps_the_old_trace(run, monkeypatch):
    def fill_the_disk(draft, _):
        draft.write_bytes(draft.read_bytes()[:9])
        raise OSError(28, "No space left on device")

    Path("trace.json").write_text("old")
    monkeypatch.setattr(Path, "replace", fill_the_disk)
    status, _, error = run(f"run {SMALL} --trace trace.json")
    assert (status, error) == (2, "fa-explorer: cannot write trace.json: No space left on device\n")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_rejected_configuration_writes_no_trace_and_says_so(run):
    status, _, error = run("run --qk-preload 1 --trace trace.json")
    assert (status, list(Path().iterdir())) == (1, [])
    assert "trace.json is not written" in error


def test_verify_takes_the_users_tensors_and_compares_the_boards_output(run):
    config = Attention(s0=16, cube_s0=16, head_size=16, s1=160)
    inputs = generate(config.replace({"cube_s1": 16, "tile_s1": 16}), "normal", 5)
    for name, file in (("q", "q.bin"), ("k", "kt.bin"), ("v", "v.bin")):
        inputs[name].tofile(file)
    (attention(config, inputs, 0) + 0.25).astype(np.float32).tofile("o_out.bin")
    (own,), (seeded,) = (records(run(f"verify {SMALL} {flags} --json")[1]) for flags in ("--inputs .", "--seed 5"))
    assert own["max_abs_error"] == seeded["max_abs_error"]
    assert own["given_errors"] == {"o_out": pytest.approx(0.25, abs=1e-6)}
    status, out, _ = run(f"verify {SMALL} --inputs .")
    assert (status, own["passed"]) == (1, False)
    assert "differs from fp64 by 0.25" in out


def test_a_listings_first_line_gives_the_same_listing(run):
    first = run(f"program {SMALL} --s0 32 --chip 3510 --fifo-mode 2 --causal-mask --fused-update --block 1")
    assert "rowfma" in first[1]
    assert run(f"program {first[1].splitlines()[0].removeprefix('#')}") == first


def test_program_prints_the_findings_of_a_rejected_configuration(run):
    status, output, _ = run("program --qk-preload 1")
    assert status == 1
    assert "QK_PRELOAD must be at least 2" in output
    assert "[cube]" not in output


def test_chips_lists_every_arch(run):
    status, output, _ = run("chips --json")
    chips = {chip["name"]: chip for chip in records(output)}
    assert status == 0
    assert {chip["arch"] for chip in chips.values()} == {1001, 2002, 2201, 3002, 3003, 3102, 3113, 3510, 5102}
    sizes = {"l1_bytes": 524288, "l0a_bytes": 65536, "l0b_bytes": 65536, "l0c_bytes": 131072, "ub_bytes": 196608}
    assert chips["910B2"].items() >= (sizes | {"cube_cores": 24, "mhz": 1800}).items()
    assert [line.split()[0] for line in run("chips")[1].splitlines()[1:]] == list(chips)


def test_one_chip_shows_its_figures_with_their_sources(run):
    rows = {line.split()[0]: line.split()[1:] for line in run("chips --chip ascend910b3")[1].splitlines()}
    assert rows["910B3"] == ["value", "unit", "source"]
    assert rows["mhz"][1] == "MHz"
    assert len(rows["mhz"]) > 2
