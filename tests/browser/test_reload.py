"""`serve --kernel mine.py`, while the file is edited."""

import sys
import time
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from benchmarks.browser import free_port, serving
from sim import load_kernel, simulate
from sim.kernels.registry import STARTING_POINTS
from tests.explorer.test_verdicts import CLIPPING

pytestmark = pytest.mark.browser

IN_ORDER = "self.blocks = range(cfg.blocks)"
LONGEST_FIRST = "self.blocks = range(cfg.blocks)[::-1]"


@pytest.mark.thorough
def test_a_save_shows_the_new_time_beside_the_old(new_tab, tmp_path):
    path, text = tmp_path / "mine.py", STARTING_POINTS["attention"].read_text()
    line = text[: text.index(IN_ORDER)].count("\n") + 1

    def save(statement):
        """By rename, as many editors do."""
        (draft := tmp_path / "draft").write_text(text.replace(IN_ORDER, statement))
        draft.replace(path)

    def time_now():
        return f"{simulate(load_kernel(path)(s0=1024, s1=1024, cube_s0=32, causal_mask=True)).time_us:.2f} µs"

    save(IN_ORDER)
    port, old, first, second = free_port(), time_now(), new_tab(), new_tab()
    command = [sys.executable, "-m", "explorer", "serve", "--no-browser", f"--port={port}", f"--kernel={path}"]
    with serving([*command, "--causal-mask", "--set", "S0=1024"], port) as url:
        first.open(f"{url}/app?cube_s0=32&tab=compare")
        expect(first.page.locator(".fa-time")).to_have_text(old)
        expect(first.page.get_by_label("Kernel")).to_have_value("mine.py")

        save(LONGEST_FIRST)
        new = time_now()
        assert new != old
        expect(first.page.locator(".fa-time")).to_have_text(new)
        expect(first.page.locator(".fa-before")).to_contain_text(f"version 1: {old}")
        expect(first.page.locator(".fa-table", has_text="mine.py, version 1")).to_contain_text("mine.py, version 2")

        path.write_text(text.replace(IN_ORDER, "import time; time.sleep(3); self.blocks = rnage(8)"))
        expect(first.page.get_by_text("Reloading mine.py")).to_be_visible()
        began = time.monotonic()
        urlopen(f"{url}/static/js/bokeh.min.js").close()
        assert time.monotonic() - began < 2  # the slow `declare` holds up nothing else
        second.open(f"{url}/app?cube_s0=32&kernel=other.py")
        expect(second.page.get_by_text("'other.py' is not served")).to_be_visible()
        for tab in (first, second):
            expect(tab.page.locator(".fa-broken")).to_contain_text(f"mine.py, line {line}: NameError")
            expect(tab.page.locator(".fa-time")).to_have_text(new)

        save(IN_ORDER)
        for tab in (first, second):
            expect(tab.page.locator(".fa-before")).to_contain_text(f"version 2: {new}")
            expect(tab.page.locator(".fa-time")).to_have_text(old)
            expect(tab.page.locator(".fa-broken")).to_have_count(0)
        assert first.page.url == f"{url}/app?cube_s0=32&tab=compare"
        for tab in (first, second):
            tab.page.goto("about:blank")


def test_ok_waits_for_the_replay_of_a_save_and_yields_to_one_that_fails(tab, tmp_path):
    path, hold, port = tmp_path / "clip.py", tmp_path / "hold", free_port()
    waiting = f"while __import__('os').path.exists({str(hold)!r}): __import__('time').sleep(0.02)\n        return"
    path.write_text(CLIPPING)
    command = [sys.executable, "-m", "explorer", "serve", "--no-browser", f"--port={port}", f"--kernel={path}"]
    with serving(command, port) as url:
        verdict = tab.page.locator(".fa-verdict")
        tab.open(f"{url}/app")
        expect(verdict).to_have_text("ok")
        tab.settle()

        hold.touch()
        path.write_text(CLIPPING.replace("return", waiting))
        expect(tab.page.locator(".fa-outdated")).to_contain_text("previous version")
        expect(tab.page.locator(".fa-activity progress")).to_be_visible()
        expect(verdict).to_have_count(0)
        hold.unlink()
        expect(verdict).to_have_text("ok")

        tab.show("Numerics")
        tab.page.get_by_label("Inputs", exact=True).select_option("large-logits")
        expect(verdict).to_have_text("wrong")
        expect(tab.page.locator(".fa-finding").first).to_contain_text("pattern large-logits")
        expect(tab.page.get_by_text("There is no fix")).to_be_in_viewport()
        tab.page.goto("about:blank")
