"""Every view of every kernel, by its link, in both themes, on a small screen."""

from itertools import cycle
from pathlib import Path

import pytest
from playwright.sync_api import expect

from explorer.dashboard import TITLES
from sim.kernels.registry import CONFIGS

pytestmark = pytest.mark.browser

AUDIT = (Path(__file__).parent / "audit.js").read_text(encoding="utf-8")
RELEASED_VIEWS = {
    *("timeline", "stalls", "blocks", "buffers", "numerics", "compare", "search", "chips", "board", "accuracy", "files")
}
IN_TURN = list(zip(CONFIGS, cycle(["light", "dark"])))
THE_OTHER_THEME = [pytest.param(*each, marks=pytest.mark.thorough) for each in zip(CONFIGS, cycle(["dark", "light"]))]


@pytest.mark.parametrize(("kernel", "theme"), IN_TURN + THE_OTHER_THEME)
def test_a_link_opens_each_view_which_fits_the_window_takes_clicks_and_can_be_read(tab, app, views_of, kernel, theme):
    assert TITLES.keys() >= RELEASED_VIEWS
    faults, seen = [], {"texts": 0, "controls": 0, "charts": 0}
    for view, title in views_of(kernel).items():
        baseline = f"&baseline.kernel={kernel}" * (view in ("timeline", "compare"))
        tab.open(f"{app}?kernel={kernel}{baseline}&theme={theme}&tab={view}")
        expect(tab.page.locator(".fa-tab[aria-selected=true]")).to_have_text(title)
        if title == "Search":
            tab.click("Map")
            tab.until("map", "model.get_length() > 0")
        expect(tab.page.locator(".fa-dark")).to_have_count(int(theme == "dark"))
        tab.settle()
        found = tab.page.evaluate(AUDIT)
        faults += [f"{title}: {fault}" for fault in found["faults"]]
        seen = {name: count + found[name] for name, count in seen.items()}
    assert not faults, "\n".join(faults)
    assert min(seen.values()) >= 10


def test_the_audit_finds_each_kind_of_fault(tab, app):
    tab.open(app)
    tab.settle()
    tab.page.locator(".fa-time").evaluate("(time) => time.style.color = '#ccc'")
    tab.page.evaluate("""document.body.insertAdjacentHTML("beforeend",
        '<div style="position: fixed; top: 0; right: 0; width: 90px; height: 40px; z-index: 9"></div>')""")
    tab.page.locator(".fa-stage > div").first.evaluate(
        "(view) => view.style.cssText = 'width: 3000px; max-width: none'"
    )
    tab.model("traffic", "model.clear()")
    faults = "\n".join(tab.page.evaluate(AUDIT)["faults"])
    for fault in ("contrast", "'Dark' is covered", "TrafficTrack is empty", "too wide"):
        assert fault in faults
