"""Imports point down, general code names no kernel, and quick commands load nothing slow."""

import ast
import functools
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

from sim.kernels.registry import CONFIGS

ROOT = Path(__file__).parents[1]
SLOW = {"numba", "panel", "bokeh", "scipy", "ml_dtypes", "dask", "distributed", "pandas"}

# From the top.
LAYERS = [
    "explorer",
    "sim",
    "sim.search",
    "sim.board",
    "sim.formats",
    "sim.answers",
    "sim.patching",
    "sim.steady",
    "sim.analysis",
    "sim.kernels",
    "sim.frontends",
    "sim.offers",
    "sim.lang",
    "sim.waits",
    "sim.checker",
    "sim.interpreter",
    "sim.engine",
    "sim.program",
    "sim.numerics",
    "sim.chips",
    "sim.support",
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
KERNEL_FOLDERS = {path.parent.name for path in (ROOT / "sim" / "kernels").glob("*/__init__.py")}
# The names under which `sim` itself offers a kernel.
KERNEL_CLASSES = {f"sim.{kind.__name__}": kind.__module__.split(".")[2] for kind in CONFIGS.values()}
MAY_NAME = {
    "sim": KERNEL_FOLDERS,
    "sim.kernels.registry": KERNEL_FOLDERS,
    "explorer.cli.commands.matmul": {"matmul"},
    "explorer.examples": KERNEL_FOLDERS,
}


@functools.cache
def imports():
    """Each of our modules with each full name that it imports, be it inside a function."""
    found = set()
    for path in (path for package in ("sim", "explorer") for path in (ROOT / package).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {(module, alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                found |= {(module, f"{source}.{alias.name}") for alias in node.names}
    return sorted(found)


def depth_of(name):
    """None outside the project."""
    parts = name.split(".")
    return DEPTHS.get(".".join(parts[:2]), DEPTHS.get(parts[0]))


def kernel_in(name):
    parts = name.split(".")
    return parts[2] if parts[:2] == ["sim", "kernels"] and KERNEL_FOLDERS & {*parts[2:3]} else KERNEL_CLASSES.get(name)


def test_every_part_of_sim_has_a_layer():
    parts = {f"sim.{path.stem}" for path in (ROOT / "sim").iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}
    assert parts - {"sim.__init__"} == DEPTHS.keys() - {"sim", "explorer"}


def test_imports_point_down():
    ours = [(module, name) for module, name in imports() if depth_of(name) is not None]
    assert ("sim.answers.run", "sim.answers.timing.Timing") in ours  # which stands inside a function
    assert [(module, name) for module, name in ours if depth_of(name) < depth_of(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    modules, needs = {module for module, _ in imports()}, {}
    for module, name in imports():
        if (source := name if name in modules else name.rpartition(".")[0]) in modules - {module}:
            needs.setdefault(module, set()).add(source)
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 100


def test_only_its_own_folder_and_the_registry_import_a_kernel():
    named = [(module, name, kernel) for module, name in imports() if (kernel := kernel_in(name))]
    assert {kernel for module, _, kernel in named if module == "sim.kernels.registry"} >= set(KERNEL_CLASSES.values())
    assert [
        (module, name)
        for module, name, kernel in named
        if kernel != kernel_in(module) and kernel not in MAY_NAME.get(module, ())
    ] == []


def test_sim_never_imports_the_page():
    imported = {name.partition(".")[0] for module, name in imports() if module.partition(".")[0] == "sim"}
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


def test_the_first_page_does_not_wait_for_the_fitting_libraries():
    code = "import sys, explorer.dashboard; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "explorer.views.board" in loaded
    assert not {"scipy.optimize", "scipy.interpolate"} & set(loaded)
