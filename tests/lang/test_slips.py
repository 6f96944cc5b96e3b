"""A new user's slips. Each gets one line with the file, the line and the cause."""

import json
import sys
from pathlib import Path
from types import ModuleType

import pytest

from explorer.cli import main
from sim import InputError, check, load_kernel
from sim.kernels.registry import STARTING_POINTS
from tests.attention.shapes import rules

TEXT = STARTING_POINTS["minimal"].read_text(encoding="utf-8")
EXP, BLOCKS = "c.exp(self.tiles[slot], self.tiles[slot])", "range(cfg.rows // cfg.block_rows)"
RETURN, KERNEL, SPACE = 'return np.exp(inputs["x"][rows])', "class Exponential", "self.search_space ="


def line_of(text):
    return 1 + TEXT[: TEXT.index(text)].count("\n")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(content):
        Path("mine.py").write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["run", "--kernel", "mine.py", "--json"]), *capsys.readouterr()

    return run


# The text to replace, its replacement, the cause, and the line to blame if that is another.
SLIPS = [
    ('@stage("Exp")', "@stage", "needs its name", None),
    ('@stage("Exp")', '@stage("Exp"', "never closed", None),
    ("self.exp(c, t)", "self.exp(t)", "takes the core first", None),
    ("exp(self, c: Core, t", "exp(self, t", "takes the core first", "self.exp(c, t)"),
    ("vector(self, c: Core)", "vector(self)", "def vector(self, c)", None),
    ("rows: slice, inputs", "inputs", "def reference(self, rows, inputs)", None),
    ("def vector", "def vectors", "needs the methods", KERNEL),
    ("def declare", "def declared", "needs the methods", KERNEL),
    ("c.wait(*self.free)", "yield", "no yield", "def vector"),
    ("c.wait(*self.free)", "c.wait(self.free)", "pick one", None),
    (EXP, "c.insert(self.tiles[0], self.tiles[0])", "insert writes to L1, not UB", None),
    ("Kernel[Exp]", "Kernel", "must name constants", None),
    ("constant(1024,", "constant(1024.0,", "not 1024.0", None),
    ("maximum=8", "maximum=1", "past the limit of 1", None),
    ("maximum=8", "max=8", "minimum and maximum", None),
    ('constant(2, "SLOTS"', "constant(2, 3", "a label", None),
    ("cfg.slots,", "cfg.slot,", "no attribute 'slot'", None),
    ("    slots:", "    default_chip = 'A7'; slots:", "no chip 'A7'", "class Exp("),
    ('"x", cfg.rows', '"x", cfg.rows / 1', "Divide with //", None),
    ('"tile", cfg.tile_rows', '"tile", cfg.tile_rows / 1', "Divide with //", None),
    ('"o", cfg.rows', '"o", 0', "at least 1", None),
    ('"x", cfg.rows', '"x", 10**30', "past the limit", None),
    ("cfg.cols, fp32)", "cfg.cols, fp32, deviation='a')", "deviation must be a number", None),
    ("range(cfg.slots)", "2", "an id for each slot", None),
    ("self.tiles =", "self.exp =", "is a stage", None),
    ("self.output(", "self.workspace(", "no output", "def reference"),
    (BLOCKS, "4", "as range(4) does", None),
    (BLOCKS, "[]", "empty", None),
    (BLOCKS, "[0.0]", "whole number", None),
    (BLOCKS, "range(10**12)", "past the limit", None),
    (BLOCKS, "iter(int, 1)", "past the limit", None),
    (SPACE, "self.groups = 2.0; _ =", "groups must be a whole number", None),
    (SPACE, "self.groups = 99; _ =", "between 1 and 24", None),
    (SPACE, "self.second_phase = 9; _ =", "between 1 and 4", None),
    (SPACE, "self.tolerance = 'a'; _ =", "tolerance must be a number", None),
    (SPACE, "self.flops = 'a'; _ =", "flops must be a number", None),
    ('"slots": (1, 2, 3)', '"slot": (1, 2)', "Did you mean slots", None),
    ('"slots": (1, 2, 3)', '"slots": 2', "lists the values", None),
    (RETURN, "pass", "256 × 256 reals, not None", "def reference"),
    (RETURN, 'return inputs["x"]', "not 1024 × 256", "def reference"),
    (TEXT, "", "defines no kernel", None),
]


@pytest.mark.parametrize(("old", "new", "cause", "blamed"), SLIPS, ids=[slip[1] for slip in SLIPS])
def test_a_slip(run, old, new, cause, blamed):
    status, out, err = run(TEXT.replace(old, new, 1))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith(f"fa-explorer: mine.py, line {line_of(blamed or old)}: ")
    assert cause in err


@pytest.mark.parametrize(
    ("function", "arguments", "cause", "blamed"),
    [
        ("f = vector_function(lambda x: x)", "[x], [x]", "needs its cost", "class Exp("),
        ("f = vector_function(9)(lambda x: x[0])", "[x], [x]", "returns the shapes", "class Exp("),
        ("f = vector_function(9)(lambda x, y: x)", "[x], [x]", "cannot take these 1 arguments", EXP),
        ("f = vector_function(9)(lambda x: x)", "x, x", "a list of results", EXP),
    ],
)
def test_a_slip_in_a_vector_function(run, function, arguments, cause, blamed):
    text = TEXT.replace(EXP, f"x = self.tiles[slot]; c.apply(f, {arguments})").replace(
        "fp32, stage", "fp32, stage, vector_function"
    )
    status, _, err = run(text.replace("\nclass Exp(", f"{function}\nclass Exp("))
    assert status == 2
    assert err.startswith(f"fa-explorer: mine.py, line {line_of(blamed) - (blamed != EXP)}: ")
    assert cause in err


def test_two_kernels_are_refused_but_a_subclass_takes_over(run):
    status, _, err = run(f"{TEXT}class Two(Kernel[Exp]): pass\n")
    assert status == 2
    assert f"line {len(TEXT.splitlines()) + 1}: a file holds one kernel, and this has Exponential and Two" in err
    run(f"{TEXT}class Two(Exponential):\n    def reference(self, rows, inputs): return inputs['x'][rows]\n")
    assert rules(check(load_kernel("mine.py")())) == {"replay-failed"}


def test_a_new_default_needs_its_type(run):
    assert "repeat its type" in run(f"{TEXT}class Large(Exp):\n    rows = 4096\n")[2]


def test_a_print_leaves_the_json_whole(run):
    status, out, err = run(TEXT.replace(EXP, f"{EXP}; print('tile', t)") + "print('loaded')\n")
    assert (status, json.loads(out)["verdict"]) == (0, "ok")
    assert err.startswith("loaded\ntile 0\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(run, encoding):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    assert run(saved(TEXT))[0] == 0
    assert f"line {line_of(EXP)}: " in run(saved(TEXT.replace(EXP, "c.epx()")))[2]


def test_blocks_may_be_a_generator(run):
    assert run(TEXT.replace(BLOCKS, f"(block for block in {BLOCKS})"))[0] == 0


def test_a_notebooks_cell_can_be_edited_and_run_again(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))

    def cell(text):
        exec(compile(text, "<cell>", "exec"), vars(notebook))
        return check(notebook.Exp())

    body = TEXT[TEXT.index(KERNEL) :]
    assert [cell(TEXT).verdict, cell(TEXT).verdict] == ["ok", "ok"]
    assert cell(body.replace("cfg.block_rows == 0", "cfg.block_rows == 1")).verdict == "rejected"
    assert cell(body).verdict == "ok"
    with pytest.raises(InputError, match=rf"^<cell>, line {line_of(RETURN)}: ValueError"):
        cell(TEXT.replace(RETURN, "return np.stack([])"))
