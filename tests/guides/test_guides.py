"""Every command, edit and program in the READMEs and the guides is run, in order, and prints what is shown."""

import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from benchmarks.browser import free_port, serving
from explorer.cli import main
from tests.guides.pages import FENCED, GUIDES, READMES, ROOT, blocks_of, commands_of, edit, misquoted

PAGES = [*READMES, *sorted(GUIDES.glob("*.md"))]
BIN = Path(sys.executable).parent
SET_UP = ["make serve", "make test", "pip install ."]
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="there is no make")


def assert_serves(command):
    port = free_port()
    with serving([*command, "--no-browser", f"--port={port}"], port, Path.cwd()) as url:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert "<title>fa-explorer</title>" in direct.open(f"{url}/app").read().decode()


def assert_names_its_lines(race):
    writer, reader = re.findall(r"`(\w+) [^`]*` in [^(]*\([^)]*?(\w+\.\w+):(\d+)", race)
    for operation, file, number in (writer, reader):
        assert operation in Path(file).read_text(encoding="utf-8").splitlines()[int(number) - 1].lower()


def run(words, shown, capfd):
    *command, arrow, target = words if ">" in words else [*words, None, None]
    capfd.readouterr()
    status = main(command[1:]) if command[0] == "fa-explorer" else subprocess.call(command)
    out, err = capfd.readouterr()
    if arrow:
        Path(target).write_text(out, encoding="utf-8")
        out = ""
    failing = re.search("verdict +(wrong|deadlock|rejected)", shown)
    assert status == bool(failing), f"{shlex.join(words)}\n{out}{err}"
    assert misquoted(shown, err + out) is None, f"{shlex.join(words)}\n{out}{err}"
    if "A race" in shown:
        assert_names_its_lines(next(line for line in out.splitlines() if "A race" in line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_shows(page, tmp_path, monkeypatch, capfd, request):
    blocks = blocks_of(page)
    if any(".cpp" in text for _, text in blocks):
        request.getfixturevalue("compiler")
    shutil.copytree(GUIDES / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    written = None
    for kind, text in blocks:
        if kind == "diff":
            edit(text, written)
        elif kind == "python":
            exec(text, {})
        elif kind == "sh":  # run from a checkout, by the tests below
            assert {shlex.join(shlex.split(line, comments=True)) for line in text.splitlines()} <= set(SET_UP)
        else:
            assert kind == "console"
            for words, shown in commands_of(text):
                if words[1] == "serve":
                    assert_serves([BIN / words[0], *words[1:]])
                else:
                    run(words, shown, capfd)
                written = Path(words[2]) if words[1] == "new" else written


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_command_stands_where_it_is_not_run(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    assert re.findall(r"^    .*|`fa-explorer .*?`|```", prose, re.M) == []


def last_step_of(target, folder):
    """Of what make would do in a fresh checkout, once it is seen to set that up. Installing needs a network."""
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    for name in ("sim", "explorer"):
        (folder / name).symlink_to(ROOT / name)
    dry_run = [shutil.which("make"), "--dry-run", target, f"PYTHON={sys.executable}"]
    *before, last = subprocess.check_output(dry_run, cwd=folder, env={}, text=True).splitlines()
    assert re.search(r"-m venv \.venv\n.*pip install .*--editable", "\n".join(before), re.S)
    return ["env", *(word.replace(".venv/bin", str(BIN)) for word in shlex.split(last))]


@needs_make
def test_make_serve_sets_up_and_serves(tmp_path):
    assert_serves(last_step_of("serve", tmp_path))


@needs_make
def test_make_test_sets_up_and_tests(tmp_path):
    one_test = [f"{__file__}::test_a_misquotation_is_found", "--numprocesses=0", "-p", "no:cacheprovider"]
    assert " passed" in subprocess.check_output([*last_step_of("test", tmp_path), *one_test], cwd=ROOT, text=True)


def test_pip_installs_the_command(tmp_path):
    pytest.importorskip("pip")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", f"--target={tmp_path}"]
    subprocess.run([sys.executable, "-m", "pip", "install", ".", *offline], cwd=ROOT, check=True)
    command = [tmp_path / "bin" / "fa-explorer", "chips"]
    assert "910B2" in subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}, text=True)


@pytest.mark.parametrize(
    ("shown", "wrong"),
    [
        ("verdict ok\ntime … µs,\n70.0 TFLOPS", None),
        ("time 61.3 …", "time 61.3 …"),
        ("1.35 µs,", "1.35 µs,"),
        ("verdict … TFLOPS", "verdict … TFLOPS"),
        ("time 61.35 …\nverdict ok", "verdict ok"),
    ],
)
def test_a_misquotation_is_found(shown, wrong):
    assert misquoted(shown, "  verdict   ok\n  time      61.35 µs, 70.0 TFLOPS\n") == wrong
