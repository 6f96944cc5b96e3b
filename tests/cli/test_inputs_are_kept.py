"""No output replaces an input of the same command."""

import json
from pathlib import Path

import numpy as np
import pytest

from explorer.cli import _parser
from explorer.cli.options import Output
from sim import InputError, load_chip
from sim.board.published import DATA
from sim.chips import dump_chip
from sim.support.files import planned_outputs, protect_input, read_bytes

_CONFIGURED = {
    "--kernel mine.py": "mine.py",
    "--cases cases.csv": "cases.csv",
    "--model config.json": "config.json",
    "--chip chip.toml": "chip.toml",
    "--cases chips.csv": "chip.toml",
}
CLASHES = [
    *(
        (f"{name} {flags} {output}", file)
        for name, output in (("run", "--trace"), ("report", "-o"), ("sweep", "-o"))
        for flags, file in _CONFIGURED.items()
    ),
    ("run --listing listing.txt --trace", "listing.txt"),
    ("report --listing listing.txt -o", "listing.txt"),
    ("report --inputs tensors -o", "tensors/v.npy"),
    ("report --baseline kernel=mine.py -o", "mine.py"),
    ("report --baseline chip=chip.toml -o", "chip.toml"),
    ("sweep --vary chip=910B2,chip.toml -o", "chip.toml"),
    ("matmul --tiling tiling.json --write-tiling", "tiling.json"),
    ("matmul --tiling tiling.json --trace", "tiling.json"),
    ("matmul --chip chip.toml --write-tiling", "chip.toml"),
    ("fit times.csv -o", "times.csv"),
    ("fit times.csv --chip chip.toml -o", "chip.toml"),
    ("fit times.csv --kernel mine.py -o", "mine.py"),
    ("fit times.csv --model config.json -o", "config.json"),
]


@pytest.fixture
def inputs(command, pytestconfig):
    released = pytestconfig.rootpath / "tests/formats/released"
    command("new mine.py")
    model = {"model_type": "llama", "num_attention_heads": 2, "hidden_size": 256, "is_causal": True}
    for name, text in {
        "cases.csv": "s0\n128\n",
        "chips.csv": "s0,chip\n128,chip.toml\n",
        "times.csv": "s0,time_us\n128,20\n",
        "config.json": json.dumps(model),
        "chip.toml": dump_chip(load_chip("910B2")),
        "listing.txt": (released / "listing-1.txt").read_text(),
        "tiling.json": (released / "tiling-1.json").read_text(),
    }.items():
        Path(name).write_text(text)
    Path("tensors").mkdir()
    for name, rows in (("q", 128), ("k", 1024), ("v", 1024)):
        np.save(f"tensors/{name}.npy", np.zeros((rows, 128), np.float16))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize(("line", "file"), CLASHES)
def test_every_output_is_refused_for_every_input_before_the_work(refusal, monkeypatch, line, file):
    monkeypatch.setattr("sim.answers.timing.Timing", None)
    before = contents()
    assert f"cannot write {file}: it is an input of this command" in refusal(line, file)
    assert contents() == before


@pytest.mark.parametrize("output", ["./cases.csv", "sub/../cases.csv", "absent/../cases.csv", "soft", "hard", "{}"])
def test_an_input_is_known_under_any_path(refusal, output):
    (cases := Path("cases.csv")).write_text("s0\n128\n")
    Path("sub").mkdir()
    Path("soft").symlink_to(cases)
    Path("hard").hardlink_to(cases)
    output = output.format(cases.resolve())
    assert f"cannot write {output}: it is cases.csv, an input" in refusal("run --cases cases.csv --trace", output)
    assert "it is soft, an input" in refusal("run --cases soft --trace cases.csv")


def test_a_sweep_resumes_its_file_unless_that_holds_its_cases(command, refusal):
    command("sweep --vary s0=128 -o rows.csv")
    assert "resuming rows.csv" in command("sweep --vary s0=128,256 -o rows.csv").err
    assert "an input" in refusal("sweep --cases rows.csv -o rows.csv")


def test_a_file_that_is_no_input_is_replaced(command):
    Path("trace.json").write_text("old")
    assert command("run --trace trace.json").status == 0
    assert "traceEvents" in Path("trace.json").read_text()


def test_two_outputs_cannot_be_one_file(refusal):
    assert "they are one file" in refusal("matmul --trace out.json --write-tiling ./out.json")


def test_calibrate_keeps_the_published_timings(refusal, monkeypatch):
    monkeypatch.setattr("explorer.cli.commands.calibrate.published_rows", None)  # a slip here must not write
    assert "an input" in refusal("calibrate -o", DATA / "series_timings.csv")


def test_one_call_protects_a_file_that_something_else_reads(tmp_path):
    (header := tmp_path / "tiles.h").write_text("// tiles")
    with planned_outputs([header]), pytest.raises(InputError, match="an input"):
        protect_input(header)
    assert read_bytes(header) == b"// tiles"


def test_every_flag_that_writes_is_an_output():
    commands = _parser()._subparsers._group_actions[0].choices.values()
    flags = [action for parser in commands for action in parser._actions]
    writing = [flag for flag in flags if flag.dest == "output" or (flag.help or "").startswith("write")]
    assert {flag.type for flag in writing} == {Output}
