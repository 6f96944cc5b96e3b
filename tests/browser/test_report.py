import pytest
from playwright.sync_api import expect

from explorer.cli import main
from sim import Attention, simulate
from sim.kernels.registry import CPP_EXAMPLE

pytestmark = pytest.mark.browser
TITLE = "</script><b>bold & {{ 1 + 1 }}"


def open_report(tab, path, *flags):
    assert main(["report", "-o", str(path), *flags]) == 0
    requests = []
    tab.page.on("request", lambda request: requests.append(request.url))
    tab.page.context.set_offline(True)
    tab.open(path.as_uri())
    tab.page.wait_for_function("Bokeh.documents.length && Bokeh.documents[0].is_idle")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_a_report_zooms_and_hovers_offline_and_keeps_its_title_as_text(tab, tmp_path):
    open_report(tab, tmp_path / "report.html", "--title", TITLE, "--baseline", "tile_s1=128")
    assert tab.page.title() == tab.text("h1") == TITLE
    assert tab.text(".fa-verdict") == "ok"
    assert "TILE_S1" in tab.text(".fa-columns")
    length = tab.model("Gantt", "model.x_range.end")
    tab.page.mouse.move(*tab.point("Gantt", length / 2, 5))
    expect(tab.page.locator(".bk-tooltip-content:visible").first).to_contain_text("µs")
    tab.page.mouse.wheel(0, -400)
    tab.until("Gantt", f"model.x_range.end < {length}")


def test_the_strips_line_up_with_the_gantt_chart_under_long_names_of_fifos(tab, tmp_path, compiler):
    open_report(tab, tmp_path / "report.html", "--kernel", str(CPP_EXAMPLE))
    assert len({round(tab.point(chart, 1, 0)[0]) for chart in ("Gantt", "FifoTrack", "TrafficTrack")}) == 1


def test_a_deadlock_gets_its_report(tab, tmp_path):
    open_report(tab, tmp_path / "hang.html", "--s1", "6144", "--qk-preload", "13", "--dark")
    assert tab.text(".fa-verdict") == "deadlock"
    assert tab.model("marks", "model.get_length()") == 10


@pytest.mark.thorough
def test_every_chart_of_a_report_zooms_and_the_baseline_has_single_instructions(tab, tmp_path):
    open_report(tab, tmp_path / "report.html", "--s1", "8192", "--baseline", "tile_s1=128", "--seed", "3")
    expect(tab.page.locator(".fa-table", has_text="inputs")).to_contain_text("pattern normal, seed 3")
    bars = tab.page.evaluate(
        "[...Bokeh.documents[0].all_models].filter((m) => m.name == 'work').map((m) => m.get_length())"
    )
    now, before = (len(simulate(Attention(s1=8192, tile_s1=tile)).trace.work) for tile in (256, 128))
    assert sorted(bars) == sorted([now, now, before])

    charts = tab.page.evaluate("Bokeh.documents[0].roots().length")
    assert charts == tab.page.locator(".bk-Figure").count() > 15
    tab.page.keyboard.down("Control")
    for number in range(charts):
        chart = f"Bokeh.documents[0].roots()[{number}]"
        x, y, span = tab.page.evaluate(f"""() => {{
            const view = Bokeh.index.find_one({chart}), frame = view.frame.bbox;
            view.el.scrollIntoView({{block: "center"}});
            const box = view.el.getBoundingClientRect();
            return [box.left + frame.hcenter, box.top + frame.vcenter, {chart}.x_range.span];
        }}""")
        tab.page.mouse.move(x, y)
        tab.page.mouse.wheel(0, -200)
        tab.page.wait_for_function(f"{chart}.x_range.span < {span}")
