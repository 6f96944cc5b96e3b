"""The package as users get it: from a wheel, and away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder
from playwright.sync_api import expect

from benchmarks.browser import ROOT, free_port, serving

pytestmark = pytest.mark.browser


COMMAND = [sys.executable, "-m", "explorer"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder)
    return folder


@pytest.fixture
def output(site, tmp_path):
    env = os.environ | {"PYTHONPATH": str(site)}
    return lambda *words: subprocess.check_output(words, cwd=tmp_path, env=env, text=True)


def test_the_wheel_has_the_example_and_all_that_builds_it(compiler, site, output):
    output(*COMMAND, "new", "mine.cpp")
    assert json.loads(output(*COMMAND, "run", "--kernel", "mine.cpp", "--json"))["verdict"] == "ok"
    headers = "sim/frontends/cpp/include"
    ours, shipped = ({path.relative_to(root) for path in (root / headers).rglob("*.*")} for root in (ROOT, site))
    assert shipped == ours != set()


def test_the_wheel_runs_and_serves_with_its_assets(tab, site, output, tmp_path):
    assert str(site) in output(sys.executable, "-c", "from explorer.bundle import APP; print(APP)")
    time_us = json.loads(output(*COMMAND, "run", "--json"))["time_us"]
    port, env = free_port(), {"PYTHONPATH": str(site)}
    with serving([*COMMAND, "serve", "--no-browser", "--port", str(port)], port, tmp_path, env) as url:
        tab.open(url)
        expect(tab.page.locator(".fa-time")).to_have_text(f"{time_us:.2f} µs")
        expect(tab.page.locator(".fa-brand svg")).to_be_visible()
        tab.page.goto("about:blank")
