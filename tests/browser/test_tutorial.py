"""The guides' edits of a served file, and a kernel that `--call` launches."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.browser import free_port, serving
from explorer.cli import main
from explorer.dashboard import TABS
from tests.browser.test_walk import AUDIT
from tests.explorer.test_cpp_kernel import SCALE, SOURCES
from tests.guides.pages import GUIDES, blocks_of, commands_of, edit

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("compiler")]

CHECKING, SPEEDING = GUIDES / "check-my-cpp.md", GUIDES / "why-it-is-slow.md"


def served(folder, *words):
    port = free_port()
    return serving([sys.executable, "-m", "explorer", *words, "--no-browser", f"--port={port}"], port, folder)


def test_the_tutorial_shows_a_gain_and_then_a_race(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new, serve = (words[1:] for words, _ in commands_of(blocks_of(CHECKING)[0][1]))
    gain, race = (text for page in (SPEEDING, CHECKING) for kind, text in blocks_of(page) if kind == "diff")
    promised = [float(time) for time in re.findall(r"^  time +([\d.]+) µs", SPEEDING.read_text("utf-8"), re.M)]
    path, verdict = Path(new[-1]), tab.page.locator(".fa-verdict")
    assert main(new) == 0
    with served(tmp_path, *serve) as url:
        tab.open(f"{url}/app")
        expect(verdict).to_have_text("ok")
        before = tab.text(".fa-time")

        edit(gain, path)
        expect(tab.page.locator(".fa-before")).to_contain_text(f"against version 1: {before}")
        expect(verdict).to_have_text("ok")
        times = [float(text.split()[0]) for text in (before, tab.text(".fa-time"))]
        assert times == promised
        assert times[1] < 0.85 * times[0]

        edit(race, path)
        expect(verdict).to_have_text("wrong")
        lines = path.read_text(encoding="utf-8").splitlines()
        named = [lines[int(number) - 1] for number in re.findall(r"mine\.cpp:(\d+)", tab.text(".fa-finding"))]
        for statement in ("TCVT(weight, x,", "TSTORE(to, weight)"):
            assert any(statement in line for line in named)
        tab.page.goto("about:blank")


@pytest.mark.thorough
def test_every_view_takes_a_vector_only_call_and_a_save_of_its_header(tab, tmp_path):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    with served(tmp_path, "serve", "--kernel=scale.cpp", f"--call={SCALE}", "--blocks=48") as url:
        tab.open(f"{url}/app")
        before = tab.text(".fa-time")
        (tmp_path / "settings.h").write_text("constexpr int WIDTH = 512;")
        expect(tab.page.locator(".fa-before")).to_contain_text(f"against version 1: {before}")
        tab.settle()
        first = tab.model("work", "[(model.data.begin[0] + model.data.end[0]) / 2, model.data.lane[0]]")
        tab.page.mouse.click(*tab.point("Gantt", *first))
        expect(tab.page.locator(".fa-inspector")).to_contain_text("TLOAD(row, piece);")
        for title in (title for title in TABS if title != "Model accuracy"):  # which no kernel changes
            tab.show(title)
            tab.settle()
            assert (title, tab.page.evaluate(AUDIT)["faults"]) == (title, [])
        tab.page.goto("about:blank")
