"""Every tab of every kernel, in both themes, on a small screen."""

from itertools import cycle
from pathlib import Path

import pytest
from playwright.sync_api import expect

from explorer.dashboard import TABS
from sim.kernels.registry import CONFIGS

pytestmark = pytest.mark.browser

AUDIT = (Path(__file__).parent / "audit.js").read_text(encoding="utf-8")


@pytest.mark.parametrize(("kernel", "opening_theme"), list(zip(CONFIGS, cycle(["light", "dark"]))))
def test_controls_take_a_click_text_can_be_read_and_no_chart_is_empty(tab, app, kernel, opening_theme):
    tab.open(f"{app}?kernel={kernel}&theme={opening_theme}")
    tab.click("Pin as baseline")
    theme, faults, seen = opening_theme, [], {"texts": 0, "controls": 0, "charts": 0}
    for title in TABS:
        tab.show(title)
        expect(tab.page.locator(".fa-tab[aria-selected=true]")).to_have_text(title)
        if title == "Search":
            tab.click("Map")
            tab.until("map", "model.get_length() > 0")
        for _ in range(2):
            tab.click("Dark" if theme == "light" else "Light")
            theme = "dark" if theme == "light" else "light"
            expect(tab.page.locator(".fa-dark")).to_have_count(int(theme == "dark"))
            tab.settle()
            found = tab.page.evaluate(AUDIT)
            faults += [f"{title}, {theme}: {fault}" for fault in found["faults"]]
            seen = {name: count + found[name] for name, count in seen.items()}
    assert not faults, "\n".join(faults)
    assert min(seen.values()) >= 20


def test_the_audit_finds_each_kind_of_fault(tab, app):
    tab.open(app)
    tab.settle()
    tab.page.locator(".fa-time").evaluate("(time) => time.style.color = '#ccc'")
    tab.page.evaluate("""document.body.insertAdjacentHTML("beforeend",
        '<div style="position: fixed; top: 0; right: 0; width: 90px; height: 40px; z-index: 9"></div>')""")
    tab.model("traffic", "model.clear()")
    faults = "\n".join(tab.page.evaluate(AUDIT)["faults"])
    for fault in ("contrast", "'Dark' is covered", "TrafficTrack is empty"):
        assert fault in faults
