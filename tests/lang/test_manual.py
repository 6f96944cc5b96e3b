"""The manual names all of the language, and the tutorial's steps give what it shows."""

import re
import shlex
from pathlib import Path

import pytest

import sim.lang
from explorer.cli import main
from sim import load_kernel, verify
from sim.lang import Core, Kernel

DOCS = Path(__file__).parents[2] / "docs"
MANUAL, TUTORIAL = ((DOCS / name).read_text(encoding="utf-8") for name in ("language.md", "tutorial.md"))
TIME = re.compile(r"time +([\d.]+) µs")


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page, re.M | re.S)


def test_the_manual_has_every_public_name():
    in_code = set(
        re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL) + re.findall(r"^    .*", MANUAL, re.M)))
    )
    in_code |= set(re.findall(r"`(\w+)", (DOCS / "operations.md").read_text(encoding="utf-8")))  # its other page
    public = {name for name in [*vars(Core), *vars(Kernel), *Kernel.__annotations__] if not name.startswith("_")}
    assert {*sim.lang.__all__, *public} - in_code == set()


def test_the_manuals_kernel_is_right(tmp_path):
    (tmp_path / "mine.py").write_text(blocks_of(MANUAL)[0][1], encoding="utf-8")
    result = verify(load_kernel(tmp_path / "mine.py")())
    assert (list(result.findings), result.passed) == ([], True)


def edit(diff, path):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] in (sign, " ")) for sign in "-+")
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1, f"the tutorial edits this line: {old}"
    path.write_text(text.replace(old, new), encoding="utf-8")


def run(command, shown, capsys):
    """A time may have drifted a little from the page's."""
    status = main(shlex.split(command)[1:])
    out, err = capsys.readouterr()
    assert status == int("wrong" in shown), err
    for line in shown.splitlines():
        if time := TIME.search(line):
            assert float(TIME.search(out)[1]) == pytest.approx(float(time[1]), rel=0.03)
        else:
            assert re.search(".*".join(map(re.escape, line.split("…"))), out), out
    return out


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    outputs = []
    for kind, text in blocks_of(TUTORIAL):
        if kind == "diff":
            edit(text, Path("mine.py"))
        elif kind == "python":
            exec(text, {})
        else:
            outputs += [run(*each.split("\n", 1), capsys) for each in text.split("$ ")[1:]]
    before, after = (float(time) for time in TIME.findall("".join(outputs))[:2])
    assert after <= 0.8 * before
    race = next(line for line in "".join(outputs).splitlines() if "A race" in line)
    lines = Path("mine.py").read_text(encoding="utf-8").splitlines()
    writer, reader = (lines[int(number) - 1] for number in re.findall(r"mine\.py:(\d+)", race))
    assert "c.store(self.p_ring" in writer
    assert "c.load(p, self.p_ring" in reader
