"""The Source view in a browser: served, and in a report."""

import re

import pytest
from playwright.sync_api import expect

from explorer.report import report_html
from sim import Attention, simulate

pytestmark = pytest.mark.browser


def click_both_ways(tab, result):
    frame = result.trace.to_frame()
    chosen, bar = tab.page.locator(".fa-chosen"), frame[frame.op == "mmad"].iloc[0]
    x = (bar.begin + bar.end) / 2 - result.trace.window[0]
    tab.page.mouse.click(*tab.point("Lines" if tab.page.url.startswith("file") else "Gantt", x, 2))
    expect(chosen).to_have_attribute("data-line", bar.site)
    expect(chosen).to_be_in_viewport()
    expect(chosen).to_contain_text("c.mmad(")
    tab.until("lit", "model.get_length() > 0 && [...model.data.lane].every((lane) => lane == 2)")
    tab.page.get_by_role("button", name="softmax.py").click()
    site = frame[frame.op == "exp"].site.iloc[0]
    tab.page.locator(f'[data-line="{site}"]').click()
    tab.until("lit", f"model.get_length() == {(frame.site == site).sum()} && model.data.lane[0] == 5")
    return bar.site, site


def test_clicks_go_both_ways_and_back_and_a_link_return_to_the_line(tab, app):
    tab.open(f"{app}?s1=512&tab=source")
    expect(tab.page.locator(".fa-floor").first).to_be_visible()
    first, second = click_both_ways(tab, simulate(Attention(s1=512)))
    expect(tab.page).to_have_url(re.compile(second.replace(":", "%3A")))
    tab.page.go_back()
    expect(tab.page.locator(".fa-chosen")).to_have_attribute("data-line", first)
    tab.open(tab.page.url)
    expect(tab.page.locator(f'.fa-chosen[data-line="{first}"]')).to_be_in_viewport()
    tab.until("lit", "model.get_length() > 0")


def test_a_report_answers_both_clicks_with_no_server(tab, tmp_path):
    result = simulate(Attention(s1=512))
    (path := tmp_path / "report.html").write_text(report_html(result), encoding="utf-8")
    tab.open(path.as_uri())
    tab.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
    click_both_ways(tab, result)
