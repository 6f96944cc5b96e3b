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


def test_the_wheel_runs_and_serves_with_its_assets(tab, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    env, command = {"PYTHONPATH": str(tmp_path / "site")}, [sys.executable, "-m", "explorer"]

    def output(*words):
        return subprocess.run(
            words, cwd=tmp_path, env=os.environ | env, capture_output=True, check=True
        ).stdout.decode()

    assert str(tmp_path / "site") in output(sys.executable, "-c", "from explorer.bundle import APP; print(APP)")
    time_us = json.loads(output(*command, "run", "--json"))["time_us"]
    port = free_port()
    with serving([*command, "serve", "--no-browser", "--port", str(port)], port, tmp_path, env) as url:
        tab.open(url)
        expect(tab.page.locator(".fa-time")).to_have_text(f"{time_us:.2f} µs")
        expect(tab.page.locator(".fa-brand svg")).to_be_visible()
        tab.page.goto("about:blank")
