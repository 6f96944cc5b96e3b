"""The core knows nothing of the page, and quick commands load nothing slow."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SLOW = {"numba", "panel", "bokeh", "scipy", "ml_dtypes", "dask", "distributed"}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def test_sim_never_imports_the_page():
    imported = {package for path in (ROOT / "sim").rglob("*.py") for package in imported_packages(path)}
    assert "numpy" in imported
    assert not imported & {"explorer", "panel", "panel_material_ui", "bokeh", "param"}


@pytest.mark.parametrize(
    ("arguments", "needed"), [("check --s1 6144 --qk-preload 13", {"numba", "scipy"}), ("--help", set())]
)
def test_quick_commands_load_nothing_slow(arguments, needed):
    command = [sys.executable, "-X", "importtime", "-m", "explorer", *arguments.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "deadlock" in done.stdout or "usage:" in done.stdout
    assert "sim" in loaded
    assert loaded & SLOW <= needed  # numba loads the top of scipy
