"""The chip diagram in a browser: served, and in a report."""

import pytest
from playwright.sync_api import expect

from explorer.report import report_html
from sim import Attention, simulate

pytestmark = pytest.mark.browser

CURSOR = "model.center.find((each) => each.type == 'Span' && each.level == 'overlay').location"
CLIPPED = """(boxes) => boxes
    .filter((box) => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1)
    .map((box) => box.dataset.place)"""


def clock(tab):
    return float(tab.text(".fa-controls output").split()[0])


def click_step_and_play(tab, result):
    frame, cube = result.trace.to_frame(), tab.page.locator('[data-place="cube"]')
    frame[["begin", "end"]] -= result.trace.window[0]
    bar = frame[frame.op == "mmad"].iloc[0]
    tab.page.mouse.click(*tab.point("Gantt", bar.begin + (bar.end - bar.begin) / 4, 2))
    expect(cube).to_contain_text("0QK: mmad")
    expect(tab.page.locator('[data-on="L0 to cube"] text')).to_have_text("0")
    before = tab.model("Gantt", CURSOR)
    tab.click("Step")
    assert tab.model("Gantt", CURSOR) == pytest.approx(frame.begin[frame.begin > before].min(), abs=1e-4)

    before = clock(tab)
    tab.click("Play")
    expect(tab.page.locator(".fa-fifo .fa-held").first).to_be_visible()
    tab.until("Gantt", f"{CURSOR} > {before + 0.3}")
    expect(tab.page.locator(".fa-diagram")).to_be_in_viewport(ratio=0.99)
    top = tab.model("Gantt", "Bokeh.index.find_one(model).el.getBoundingClientRect().top")
    assert 40 <= top < tab.page.locator(".fa-controls").bounding_box()["y"]
    tab.click("Pause")
    assert tab.model("Gantt", CURSOR) == pytest.approx(clock(tab), abs=1e-3)


def test_the_diagram_plays_beside_the_gantt_chart_and_follows_a_change(tab, app):
    tab.open(f"{app}?s1=512")
    expect(tab.page.locator(".fa-diagram")).to_be_visible()
    assert tab.page.locator(".fa-place").evaluate_all(CLIPPED) == []
    click_step_and_play(tab, simulate(Attention(s1=512)))
    tab.click("Play")
    tab.enter("S1", 1024)
    expect(tab.page.locator('[data-path="global memory to L1"]')).to_contain_text("800 KiB")
    expect(tab.page.locator('[data-place="vector"] .fa-binding')).to_be_visible()
    expect(tab.page.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_a_long_run_plays_exact_stills_and_a_hang_opens_at_its_freeze(tab, app):
    tab.open(f"{app}?s1=32768")
    expect(tab.page.locator(".fa-diagram")).to_be_visible()
    before = clock(tab)
    tab.click("Step")
    assert clock(tab) - before > 0.5
    tab.page.mouse.click(*tab.point("Gantt", 100, 5))
    tab.until("Gantt", f"Math.abs({CURSOR} - 100) < 0.5")
    tab.click("Deadlock")
    expect(tab.page.locator(".fa-player")).to_contain_text("up to the hang")
    expect(tab.page.locator(".fa-fifo").first.locator(".fa-held")).to_have_text([str(tile) for tile in range(9, 16)])


def test_a_wide_window_has_the_timeline_the_source_and_the_chip_together(tab, app):
    tab.page.set_viewport_size({"width": 1920, "height": 1080})
    tab.open(f"{app}?tab=source&chip=950DT_9571&fifo_mode=1&cube_s0=64&tile_s1=128&qk_preload=1")
    for part in (".bk-Figure", ".fa-code", ".fa-diagram"):
        expect(tab.page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert tab.page.locator(".fa-place").evaluate_all(CLIPPED) == []


def test_a_report_plays_with_no_server(tab, tmp_path):
    result = simulate(Attention(s1=512))
    (path := tmp_path / "report.html").write_text(report_html(result), encoding="utf-8")
    tab.open(path.as_uri())
    tab.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
    click_step_and_play(tab, result)
