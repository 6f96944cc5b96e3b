"""From a change to the repaint, at the defaults and at 16384²: `python -m benchmarks.repaint`."""

import statistics
import sys
import time

from playwright.sync_api import sync_playwright

from benchmarks.browser import Tab, find_chromium, panel_serve
from sim import Attention, simulate

_PRELOADS = (3, 4) * 5
# Stamps the Enter key, and the first frame that the Gantt chart paints after its bars have changed.
_STOPWATCH = """(() => {
    const work = [...Bokeh.documents.at(-1).all_models].find((each) => each.name === "work");
    let changed = false;
    const start = () => { window.asked = performance.now(); window.painted = null; changed = false };
    addEventListener("keydown", start, true);
    work.properties.data.change.connect(() => { changed = true });
    Bokeh.index.find_one(model).repainted.connect(() => { if (changed) window.painted ??= performance.now() });
})()"""


def repaint_seconds(tab: Tab, url: str) -> float:
    tab.open(url)
    tab.until("work", "model.get_length() > 0")
    tab.model("Gantt", _STOPWATCH)
    times = []
    for preload in _PRELOADS:
        tab.page.wait_for_timeout(300)
        tab.page.locator(".fa-activity progress").wait_for(state="detached")
        tab.enter("QK_PRELOAD", preload)
        tab.page.wait_for_function("window.painted")
        times.append(tab.page.evaluate("(window.painted - window.asked) / 1000"))
    return float(statistics.median(times))


def simulation_seconds(config: Attention) -> float:
    times = []
    for preload in _PRELOADS:
        start = time.perf_counter()
        simulate(config.replace({"qk_preload": preload}))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    simulation = simulation_seconds(Attention(s0=16384, s1=16384))
    with sync_playwright() as playwright, panel_serve() as url:
        if (chromium := find_chromium(playwright)) is None:
            print("This benchmark needs Chromium on the PATH, or in $CHROMIUM.", file=sys.stderr)
            return 2
        tab = Tab(playwright.chromium.launch(executable_path=chromium))
        small, large = (repaint_seconds(tab, f"{url}/app?{query}") for query in ("", "s0=16384&s1=16384"))
    ratio = (large - simulation) / small
    print(f"defaults {small * 1e3:.0f} ms; 16384² {large * 1e3:.0f} ms, of which simulation {simulation * 1e3:.0f} ms")
    print(f"repaint at 16384², less its simulation, against the defaults: {ratio:.2f}× (target: at most 2)")
    return int(ratio > 2)


if __name__ == "__main__":
    sys.exit(main())
