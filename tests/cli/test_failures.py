"""Whatever goes wrong is one line and status 2, and what is merely unusual works."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from explorer.cli.commands import new
from sim import load_chip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, and any bytes in a file's name")

WRITERS = ["run --trace", "sweep --vary s0=128 -o", "matmul --write-tiling", "new"]
GBK_NAME = os.fsdecode("基线".encode("gbk"))


@pytest.fixture
def shell(tmp_path, pytestconfig):
    """Runs a command line in a process of its own."""

    def run(line, before="", **variables):
        environment = {**os.environ, "PYTHONPATH": str(pytestconfig.rootpath), **variables}
        words = ["sh", "-c", f'exec {before} "$0" -m explorer {line}', sys.executable]
        return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("check >/dev/full", "fa-explorer: cannot write the output: No space left on device\n"),
        ("--help >/dev/full", "fa-explorer: cannot write the output: No space left on device\n"),
        ("chips >&-", "fa-explorer: standard output is closed\n"),
        ("check --s0 x 2>/dev/full", ""),
    ],
)
def test_an_output_stream_that_cannot_be_written(shell, line, said):
    ended = shell(line, PYTHONUNBUFFERED="")
    assert (ended.returncode, ended.stderr) == (2, said)


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_that_cannot_be_written(refusal, writer):
    Path("loop").symlink_to("loop")
    assert "File name too long" in refusal(writer, "x" * 297 + ".py")
    assert "Too many levels of symbolic links" in refusal(writer, "loop/f.py")
    assert "No such file" in refusal(writer, "absent/f.py")
    assert [path.name for path in Path().iterdir()] == ["loop"]


@pytest.mark.parametrize("writer", WRITERS)
def test_the_longest_name_is_written(command, writer):
    name = "x" * 252 + ".py"
    assert command(writer, name).status == 0
    assert [path.name for path in Path().iterdir()] == [name]


def test_a_folder_that_cannot_be_entered(shell, tmp_path):
    (tmp_path / "shut").mkdir(mode=0)
    as_a_user = "setpriv --bounding-set=-dac_override,-dac_read_search" * (os.geteuid() == 0)
    if subprocess.run(f"{as_a_user} true", shell=True, capture_output=True).returncode:
        pytest.skip("root enters any folder, and cannot give that up here")
    ended = shell("sweep --vary s0=128 -o shut/rows.csv", as_a_user)
    (tmp_path / "shut").rmdir()
    assert (ended.returncode, ended.stderr) == (2, "fa-explorer: cannot write shut/rows.csv: Permission denied\n")


def test_a_chip_file_named_in_gbk(command):
    Path(f"{GBK_NAME}.toml").write_text('base = "910B2"\nmhz = 1500\n')
    sweep = f"sweep --vary s0=128 --chip {GBK_NAME}.toml -o rows.csv"
    assert command(sweep).status == 0
    assert "\ufffd," in Path("rows.csv").read_text(encoding="utf-8")
    assert "has 1 of 1 row" in command(sweep).err
    assert load_chip(f"{GBK_NAME}.toml").sources["mhz"] == "given in " + "\ufffd" * 4 + ".toml"


def test_a_kernel_named_in_gbk(command):
    command(f"new {GBK_NAME}.py")
    assert command(f"sweep --kernel {GBK_NAME}.py --vary slots=2 -o rows.csv").status == 0
    assert "\ufffd.py," in Path("rows.csv").read_text(encoding="utf-8")


def test_a_title_that_the_locale_cannot_spell(shell, tmp_path):
    title = os.fsdecode("Größe".encode())
    ended = shell(f"report --title {title} -o r.html", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "<title>Größe" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (OverflowError("too\nlarge"), "unexpected OverflowError: too large (FA_EXPLORER_TRACEBACK=1 shows where)"),
        (PermissionError(13, "Permission denied", "there"), "cannot use there: Permission denied"),
        (MemoryError(), "out of memory"),
    ],
)
def test_an_unforeseen_error_is_no_verdict(command, monkeypatch, error, said):
    def fail(*_):
        raise error

    monkeypatch.setattr(new, "write_atomically", fail)
    with pytest.raises(type(error)):
        command("new mine.py")
    monkeypatch.delenv("FA_EXPLORER_TRACEBACK")
    assert command("new mine.py") == (2, "", f"fa-explorer: {said}\n")
