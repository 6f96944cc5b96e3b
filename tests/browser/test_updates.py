"""No update is lost, and the page says so when it cannot follow."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.browser import panel_serve
from sim import Attention, simulate

pytestmark = pytest.mark.browser

# Keeps back the three frames of `document_ready`, so that the server takes the page to be still loading.
WITHHOLD_READY = """
    const send = WebSocket.prototype.send;
    let frames = [], withheld = [];
    WebSocket.prototype.send = function (frame) {
        window.socket = this;
        frames.push(frame);
        if (frames.length < 3) return;
        if (String(frames[2]).includes("document_ready")) withheld = frames;
        else for (const each of frames) send.call(this, each);
        frames = [];
    };
    window.is_withheld = () => withheld.length > 0;
    window.release = () => withheld.forEach((each) => send.call(window.socket, each));
"""
# The dashboard, with simulations that last for as long as a file called "hold" lies beside it, on any machine.
HELD_APP = """
import time
from pathlib import Path

from explorer import Explorer, state
from sim import simulate

def held(*setup, **options):
    while Path(__file__).with_name("hold").exists():
        time.sleep(0.02)
    return simulate(*setup, **options)

state.simulate = held
Explorer().servable()
"""
STAGE_COLOURS = """[...model.data.stage].map((stage) => Bokeh.documents[0].get_model_by_name("Gantt").renderers
    .find((each) => each.data_source === model).glyph.fill_color.transform.palette[Math.floor(stage)])"""


def test_a_result_that_arrives_while_the_page_loads_is_drawn_in_colour(tab, app):
    tab.page.add_init_script(WITHHOLD_READY)
    tab.open(f"{app}?cube_s0=48")  # rejected, so the charts start with neither bars nor colours
    tab.page.wait_for_function("is_withheld()")
    tab.enter("CUBE_S0", 64)
    expect(tab.page.locator(".fa-time")).to_have_text(f"{simulate(Attention(cube_s0=64)).time_us:.2f} µs")
    tab.page.evaluate("release()")
    tab.until("work", f"model.get_length() > 100 && new Set({STAGE_COLOURS}).size === 4")
    tab.until("fifo", "model.get_length() > 0")
    tab.until("time", "model.end === model.reset_end && model.end > 1")


def test_a_slow_run_marks_the_old_figures_and_dims_the_tabs_until_a_newer_change_replaces_it(tab, tmp_path):
    (tmp_path / "app.py").write_text(HELD_APP)
    with panel_serve(str(tmp_path / "app.py")) as url:
        tab.open(f"{url}/app?s0=256&tab=compare")
        tabs = tab.page.locator(".fa-stage")
        (tmp_path / "hold").touch()
        tab.enter("S1", 4096)
        expect(tab.page.locator(".fa-outdated")).to_contain_text("previous configuration")
        expect(tab.page.locator(".fa-verdict")).to_have_count(0)
        expect(tabs).to_have_css("opacity", "0.45")
        tab.enter("S0", 512)
        expect(tab.page).to_have_url(re.compile("s0=512"))
        (tmp_path / "hold").unlink()
        expect(tab.page.locator(".fa-time")).to_have_text(f"{simulate(Attention(s0=512, s1=4096)).time_us:.2f} µs")
        expect(tab.page.locator(".fa-outdated, .fa-stale")).to_have_count(0)
        expect(tabs).to_have_css("opacity", "1")
        tab.page.close()


@pytest.mark.thorough
def test_closed_tabs_leave_no_traceback_and_a_lost_server_is_announced(new_tab):
    with panel_serve() as url:  # which fails on a traceback in the log
        for delay_ms in (5, 40, 90):
            leaving = new_tab()
            leaving.open(f"{url}/app?s1=16384")
            leaving.enter("QK_PRELOAD", 3)
            leaving.page.wait_for_timeout(delay_ms)
            leaving.page.close()
        tab = new_tab()
        tab.open(f"{url}/app")
        tab.settle()
        expect(tab.page.locator(".fa-lost")).to_be_hidden()
    expect(tab.page.locator(".fa-lost p")).to_be_visible()
    assert tab.page.get_by_label("S1", exact=True).evaluate("(input) => (input.focus(), !input.matches(':focus'))")
    tab.problems[:] = [each for each in tab.problems if not re.search("websocket|connection", each, re.IGNORECASE)]


def test_back_and_forward_restore_the_constants_the_tab_and_the_block(tab, app):
    page = tab.page
    tab.open(f"{app}?S0=512&qk-preload=2&colour=red")
    expect(page.locator(".fa-message")).to_contain_text("'colour' is unknown")
    expect(page).to_have_url(f"{app}?s0=512&qk_preload=2")
    tab.enter("Block (0–3)", 1)
    expect(page).to_have_url(f"{app}?s0=512&qk_preload=2&block=1")
    tab.enter("S1", 2048)
    expect(page).to_have_url(f"{app}?s0=512&s1=2048&qk_preload=2&block=1")
    tab.show("Buffers")
    expect(page).to_have_url(re.compile("tab=buffers"))

    page.go_back()
    expect(page.locator(".fa-tab[aria-selected=true]")).to_have_text("Timeline")
    expect(page.get_by_label("Block (0–3)")).to_have_value("1")
    page.go_back()
    expect(page.get_by_label("S1", exact=True)).to_have_value("1024")
    expect(page.locator(".fa-time")).to_have_text(f"{simulate(Attention(s0=512, qk_preload=2)).time_us:.2f} µs")
    page.go_back()
    expect(page.get_by_label("Block (0–3)")).to_have_value("3")
    page.go_forward()
    expect(page.get_by_label("Block (0–3)")).to_have_value("1")
    page.go_forward()
    expect(page.get_by_label("S1", exact=True)).to_have_value("2048")
