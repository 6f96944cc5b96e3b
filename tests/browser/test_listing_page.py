"""A listing on the page: by upload, and from the command line."""

import re
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.browser import free_port, serving
from sim import Attention
from tests.browser.test_tools import saved
from tests.checker.programs import Editor

pytestmark = pytest.mark.browser


def test_a_saved_listing_is_edited_and_its_race_is_marked(tab, app):
    tab.open(f"{app}?tab=files")
    text = saved(tab, "Save full listing").replace("set MTE1 M 0\nwait MTE1 M 0\n", "", 1)
    picker, verdict = tab.page.get_by_label("Load a full listing"), tab.page.locator(".fa-verdict")
    picker.set_input_files({"name": "bad.txt", "mimeType": "", "buffer": f"{text}wiat V MTE3 0".encode()})
    expect(tab.page.get_by_text(re.compile(r"bad.txt, line \d+: .*Did you mean wait"))).to_be_visible()
    picker.set_input_files({"name": "<i>mine.txt", "mimeType": "", "buffer": text.encode()})
    expect(verdict).to_have_text("wrong")
    expect(tab.page.locator(".fa-finding").first).to_contain_text("<i>mine.txt:")
    expect(tab.page).to_have_url(f"{app}?listing=upload&tab=files")
    tab.show("Timeline")
    tab.until("marks", "model.data.text.some((text) => text.includes('mmad races'))")
    tab.show("Buffers")
    tab.until("clashes", "model.data.row.length == 2")
    tab.show("Search")
    expect(tab.page.get_by_text("does not apply, since this program has no constants")).to_be_visible()
    tab.page.get_by_label("Kernel").select_option(index=0)
    expect(verdict).to_have_text("ok")
    expect(tab.page.get_by_text("Tune this shape")).to_be_visible()
    expect(tab.page).to_have_url(f"{app}?tab=search")


def test_back_and_forward_return_to_each_upload_and_a_large_one_loads(tab, app):
    tab.open(f"{app}?tab=files")
    picker, verdict = tab.page.get_by_label("Load a full listing"), tab.page.locator(".fa-verdict")
    hangs = Editor(Attention()).without("cube", "set MTE1 M 0").text + f"# {'past the socket’s limit ' * 400_000}\n"
    races = Editor(Attention()).without("cube", "set MTE1 M 0", "wait MTE1 M 0").text
    for text, word in ((hangs, "deadlock"), (races, "wrong")):
        entries = tab.page.evaluate("history.length")
        picker.set_input_files({"name": "mine.txt", "mimeType": "", "buffer": text.encode()})
        expect(verdict).to_have_text(word)
        tab.page.wait_for_function(f"history.length > {entries}")
    for step, word in (("back", "deadlock"), ("back", "ok"), ("forward", "deadlock"), ("forward", "wrong")):
        tab.page.evaluate(f"history.{step}()")
        expect(verdict).to_have_text(word)
    tab.page.reload()
    expect(tab.page.get_by_text("A link cannot hold a listing")).to_be_visible()


def test_serve_opens_on_its_listing(tab, tmp_path):
    (path := tmp_path / "hangs.txt").write_text(Editor(Attention()).without("cube", "set MTE1 M 0").text)
    port = free_port()
    command = [sys.executable, "-m", "explorer", "serve", "--no-browser", f"--port={port}", f"--listing={path}"]
    with serving(command, port) as url:
        tab.open(f"{url}/app")
        expect(tab.page.locator(".fa-verdict")).to_have_text("deadlock")
        expect(tab.page.locator(".fa-proof")).to_contain_text("under every schedule")
        tab.settle()
        assert tab.page.url == f"{url}/app"
        tab.page.goto("about:blank")
