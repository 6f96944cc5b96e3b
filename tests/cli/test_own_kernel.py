"""Every command that takes constants, on a user's file."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from sim import Attention, load_chip, load_kernel, simulate
from sim.formats.saved import dump_config
from sim.search import workers

MINIMAL, COPY = "--kernel Mine.py", "--kernel ours.py"


@pytest.fixture(autouse=True)
def files(command):
    command("new Mine.py")
    command("new ours.py --from attention")


def edit(old, new):
    text = Path("Mine.py").read_text(encoding="utf-8")
    assert old in text
    Path("Mine.py").write_text(text.replace(old, new), encoding="utf-8")


def configs(outcome, *names):
    assert outcome.status == 0, outcome.err
    return [(record["kernel"], *(record["config"][name] for name in names)) for record in outcome.records]


@pytest.mark.parametrize("kernel", [f"{MINIMAL} --set rows=512", f"{COPY} --s1 512"])
def test_a_listing_starts_with_the_flags_that_give_it(command, kernel):
    listing = command(f"program {kernel} --full").out
    assert command("program --full", *shlex.split(listing.splitlines()[0][1:])).out == listing
    Path("block.txt").write_text(listing, encoding="utf-8")
    assert "no reference" in command("verify --listing block.txt").err
    assert command("verify --listing block.txt --json", *kernel.split()[:2]).records[0]["passed"]


def test_a_copy_takes_upstreams_cases(command, refusal):
    Path("cases.h").write_text("LaunchTFA<256, 64, 512, 64>(…);", encoding="utf-8")
    checked = command(f"check {COPY} --case 128,128,512,128 --cases cases.h --json")
    assert configs(checked, "s0", "head_size") == [("ours.py", 128, 128), ("ours.py", 256, 64)]
    assert "not for Mine.py" in refusal(f"check {MINIMAL} --case 128,128,512,128")


def test_saved_constants_are_read_back_but_never_run_a_file(command, refusal):
    Path("saved.json").write_text(dump_config(load_kernel("Mine.py")(rows=512), load_chip("910B4")))
    command(f"sweep {MINIMAL} --set rows=512 --chip 910B4 -o swept.csv")
    Path("renamed.py").write_bytes(Path("Mine.py").read_bytes())
    for file in ("saved.json", "swept.csv"):
        for name in ("Mine.py", "renamed.py"):
            checked = command(f"check --kernel {name} --cases {file} --json")
            assert configs(checked, "rows", "chip") == [(name, 512, "910B4")]
        assert "of Mine.py, and its constants are given to renamed.py" in checked.records[0]["notes"][0]
    edit("import numpy", "open('ran', 'w').close()\nimport numpy")
    for line in (
        "check --cases saved.json",
        "check --cases swept.csv",
        "compare swept.csv",
        f"check {COPY} --cases saved.json",
    ):
        assert "runs only if --kernel names it" in refusal(line)
    assert not Path("ran").exists()


def test_a_copy_takes_the_saved_constants_of_its_original(command):
    Path("saved.json").write_text(dump_config(Attention(s1=512), load_chip("910B2")))
    assert configs(command(f"check {COPY} --cases saved.json --json"), "s1") == [("ours.py", 512)]
    assert configs(command(f"check {MINIMAL} --cases saved.json --json"), "s1") == [("attention", 512)]


def test_a_sweep_resumes_only_with_the_same_version_of_the_file(command, refusal):
    line = f"sweep {MINIMAL} --set rows=256 -o rows.csv --vary"
    command(line, "slots=1")
    assert "has 1 of 2 rows" in command(line, "slots=1,2").err
    rows = Path("rows.csv").read_bytes()
    edit('c.sync("V", "MTE3")', "pass")
    assert "line 2 was made with another version of Mine.py" in refusal(line, "slots=1,2")
    assert Path("rows.csv").read_bytes() == rows


def test_local_processes_give_the_rows_of_a_plain_run(command, monkeypatch):
    line = f"sweep {MINIMAL} --set rows=256 --json --vary slots=1,2"
    plain = command(line).records
    monkeypatch.setattr(workers, "_THREADS_UP_TO", 0)
    monkeypatch.setattr(workers, "local_cores", lambda: 2)
    assert command(line).records == plain != []


def test_tensor_files_follow_the_declared_names_and_types(command, refusal):
    edit('self.output("o"', 'self.output("Y"')
    line = f"verify {MINIMAL} --set rows=256 cols=16 --inputs . --json"
    assert "no x.bin or x.npy" in refusal(line)
    x = np.random.default_rng(0).standard_normal((256, 16), np.float32)
    x.tofile("x.bin")
    np.save("Y.npy", np.exp(x))
    (np.exp(x) + 0.5).tofile("y_out.bin")
    (record,) = command(line).records
    assert (record["verdict"], record["passed"]) == ("ok", False)
    assert record["given_errors"] == pytest.approx({"Y": 0, "Y_out": 0.5}, abs=1e-4)


def test_compare_and_fit(command):
    kind, slow = load_kernel("Mine.py"), load_chip("910B2").edited({"launch_us": 9})
    times = {rows: simulate(kind(rows=rows, cols=16), slow).time_us for rows in (256, 512)}
    Path("times.csv").write_text("ROWS,time_us\n" + "".join(f"{rows},{time}\n" for rows, time in times.items()))
    assert command(f"fit {MINIMAL} times.csv -o board.toml --set cols=16").status == 0
    compared = command(f"compare {MINIMAL} times.csv --chip board.toml --json --set cols=16")
    assert configs(compared, "rows") == [("Mine.py", 256), ("Mine.py", 512)]
    assert all(abs(record["error"]) < 0.02 for record in compared.records)


def test_compare_takes_the_kernels_own_chip(command):
    edit("class Exp(Constants):", 'class Exp(Constants):\n    default_chip = "910B4"')
    Path("times.csv").write_text("rows,time_us\n256,9\n")
    assert configs(command(f"compare {MINIMAL} times.csv --json"), "chip") == [("Mine.py", "910B4")]


def test_a_report_with_a_baseline_named_by_its_label(command, refusal):
    line = f"report {COPY} --s1 512 -o report.html --baseline"
    assert command(line, "CV_FIFO_CONS_SYNC_PERIOD=1").status == 0
    baseline = simulate(Attention(s1=512, cons_sync_period=1))
    assert f"{baseline.time_us:.2f}" in Path("report.html").read_text(encoding="utf-8")
    assert "--baseline takes NAME=VALUE" in refusal(line, "s1")
