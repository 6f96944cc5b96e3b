"""From Enter to the Gantt chart's paint, against a bare Panel page in the same run. Exits 1 on a miss."""

import itertools
import statistics
import sys
import time
from collections.abc import Sequence

from playwright.sync_api import Browser, sync_playwright

from benchmarks.browser import Tab, find_chromium, panel_serve
from benchmarks.targets import Target, report
from sim import Attention, simulate

_PRELOADS = (3, 4) * 10
# Stamps the Enter key, and the first frame that the Gantt chart paints after its bars have changed.
_STOPWATCH = """(() => {
    const work = [...Bokeh.documents.at(-1).all_models].find((each) => each.name === "work");
    let changed = false;
    const start = () => { window.asked = performance.now(); window.painted = null; changed = false };
    addEventListener("keydown", start, true);
    work.properties.data.change.connect(() => { changed = true });
    Bokeh.index.find_one(model).repainted.connect(() => { if (changed) window.painted ??= performance.now() });
})()"""


def repaint_seconds(browser: Browser, urls: Sequence[str]) -> list[float]:
    """For each page, the median. They take turns at every change, so that a busy machine slows all alike."""
    times = {Tab(browser): list[float]() for _ in urls}
    for tab, url in zip(times, urls, strict=True):
        tab.open(url)
        tab.until("work", "model.get_length() > 0")
        tab.model("Gantt", _STOPWATCH)
        tab.settle()
    for preload, tab in itertools.product(_PRELOADS, times):
        tab.enter("QK_PRELOAD", preload)
        tab.page.wait_for_function("window.painted")
        times[tab].append(tab.page.evaluate("(window.painted - window.asked) / 1000"))
        tab.settle()
    return [statistics.median(each) for each in times.values()]


def simulation_seconds(config: Attention) -> float:
    times = []
    for preload in _PRELOADS:
        start = time.perf_counter()
        simulate(config.replace({"qk_preload": preload}))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    simulation = simulation_seconds(Attention(s0=16384, s1=16384))
    with (
        sync_playwright() as playwright,
        panel_serve() as url,
        panel_serve("benchmarks/bare_page.py") as bare_url,
    ):
        if (chromium := find_chromium(playwright)) is None:
            print("This benchmark needs Chromium on the PATH, or in $CHROMIUM.", file=sys.stderr)
            return 2
        pages = [f"{bare_url}/bare_page", *(f"{url}/app{query}" for query in ("?tab=source", "", "?s0=16384&s1=16384"))]
        seconds = repaint_seconds(playwright.chromium.launch(executable_path=chromium), pages)
    bare, source, small, large = seconds
    print(f"bare page {bare * 1e3:.0f} ms; defaults {small * 1e3:.0f} ms; in Source {source * 1e3:.0f} ms; ", end="")
    print(f"16384² {large * 1e3:.0f} ms, of which simulation {simulation * 1e3:.0f} ms\n")
    return report(
        [
            Target("repaint at the defaults, over the bare page's", small / bare, at_most=1.5),
            Target("the same in Source", source / bare, at_most=1.5),
            Target("the same at 16384², less its simulation", (large - simulation) / bare, at_most=1.5),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
