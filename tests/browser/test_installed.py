"""The package as users get it: a wheel, installed in an environment from which the checkout cannot be imported."""

import json
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from playwright.sync_api import expect
from uv import find_uv_bin

from benchmarks.browser import free_port, serving
from benchmarks.usage import ROOT

pytestmark = pytest.mark.browser

ALONE = {"PYTHONPATH": ""}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    install = [find_uv_bin(), "pip", "install", "--quiet", "--offline", "--no-cache", "--no-deps"]
    subprocess.run([*install, "--python", folder, wheel], check=True)
    # Our dependencies, as a plain folder: the .pth file in it, which names the checkout, is then not read.
    (site_of(folder) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def site_of(environment):
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


@pytest.fixture
def output(environment, tmp_path):
    def run(program, *words):
        command = [environment / "bin" / program, *words]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | ALONE, text=True)

    return run


@pytest.fixture
def expect_the_page_to_agree(tab, environment, output, tmp_path):
    def serve(*flags, line_of_source=""):
        result, port = json.loads(output("fa-explorer", "run", "--json", *flags)), free_port()
        assert result["verdict"] == "ok"
        command = [str(environment / "bin/fa-explorer"), "serve", "--no-browser", "--port", str(port), *flags]
        with serving(command, port, tmp_path, ALONE) as url:
            tab.open(url)
            expect(tab.page.locator(".fa-time")).to_have_text(f"{result['time_us']:.2f} µs")
            expect(tab.page.locator(".fa-brand svg")).to_be_visible()
            if line_of_source:
                tab.show("Source")
                expect(tab.page.get_by_role("link", name=line_of_source).first).to_be_visible()
            tab.page.goto("about:blank")

    return serve


def test_the_wheel_has_every_file_and_is_all_that_is_imported(environment, output):
    site = site_of(environment)
    paths = output(
        "python", "-c", "import sys, sim, explorer; print(sim.__file__, explorer.__file__, *sys.path, sep='\\n')"
    )
    sim, explorer, *searched = map(Path, paths.splitlines())
    assert (sim.parents[1], explorer.parents[1]) == (site, site)
    assert ROOT not in searched

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    assert files(site / "sim") == files(ROOT / "sim") != set()
    assert files(site / "explorer/_bundled/assets") == files(ROOT / "assets") != set()


@pytest.mark.thorough
def test_the_wheel_serves_the_page(expect_the_page_to_agree):
    expect_the_page_to_agree()


def test_the_wheel_writes_reads_and_serves_a_cpp_kernel(compiler, output, expect_the_page_to_agree):
    output("fa-explorer", "new", "mine.cpp")
    expect_the_page_to_agree("--kernel", "mine.cpp", line_of_source="mine.cpp:")
