"""Drives the page in Chromium, for the benchmarks and the browser tests."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, Playwright, Route
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from benchmarks.usage import ROOT, Failed

PATIENCE_MS = 60_000  # the first run compiles the engine
_HOVERS = 12
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
_MODEL = "[...Bokeh.documents.at(-1).all_models].find((model) => model.name === name)"
# A busy server is silent too, so the quiet counts only if it answers a request in the middle of it.
_SETTLE = """async (patience) => {
    const doc = Bokeh.documents.at(-1), deadline = Date.now() + patience;
    const pause = (ms) => new Promise((done) => setTimeout(() => requestAnimationFrame(done), ms));
    const script = document.querySelector("script[src*=bokeh]").src;
    let changed;
    const note = () => changed = true;
    doc.on_change(note);
    do {
        if (Date.now() > deadline) throw new Error("the page keeps changing");
        changed = false;
        await pause(100);
        if (changed) continue;
        await pause(150);
        await fetch(script, {method: "HEAD", cache: "no-store"});
        await pause(80);
    } while (changed || [...doc.all_models].some((model) => model.text?.includes?.("&lt;progress")));
    doc.remove_on_change(note);
}"""


def find_chromium(playwright: Playwright) -> str | None:
    """$CHROMIUM, one on the PATH, or Playwright's own."""
    candidates = [os.environ.get("CHROMIUM"), *map(shutil.which, _NAMES), playwright.chromium.executable_path]
    return next((path for path in candidates if path and Path(path).is_file()), None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(command: Sequence[str], port: int, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Run a server until the block ends, and yield its URL. A traceback in its log is a failure."""
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd=cwd, env={**os.environ, **(env or {})}, stdout=log, stderr=log)
        deadline, listening = time.monotonic() + PATIENCE_MS / 1000, False
        try:
            while not listening and server.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    listening = True
                time.sleep(0.1)
            if listening:
                yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
            server.wait()
        log.seek(0)
        if "Traceback" in (text := log.read()) or not listening:
            raise Failed(f"the server failed:\n{text}")


def panel_serve(script: str = "app.py", env: Mapping[str, str] | None = None) -> contextlib.AbstractContextManager[str]:
    port = free_port()
    flags = ["--address", "127.0.0.1", "--port", str(port), "--allow-websocket-origin", f"127.0.0.1:{port}"]
    return serving([sys.executable, "-m", "panel", "serve", script, *flags], port, env=env)


class Tab:
    """A browser tab that can reach nothing but loopback, and notes what goes wrong in it."""

    def __init__(self, browser: Browser) -> None:
        self.page: Page = browser.new_page(viewport={"width": 1280, "height": 720})
        self.page.set_default_timeout(PATIENCE_MS)
        self.problems: list[str] = []
        self.page.on("console", lambda line: self.problems.append(line.text) if line.type == "error" else None)
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.route(_OUTSIDE, self._refuse)

    def _refuse(self, route: Route) -> None:
        self.problems.append(f"requested {route.request.url}")
        route.abort()

    def open(self, url: str) -> None:
        self.page.goto(url)
        self.page.locator(".fa-verdict").wait_for()

    def enter(self, label: str, value: object) -> None:
        field = self.page.get_by_label(label, exact=True)
        field.fill(str(value))
        field.press("Enter")

    def click(self, button: str) -> None:
        self.page.get_by_role("button", name=button, exact=True).click()

    def show(self, tab: str) -> None:
        """Open a view by its title, through its question's menu unless that question is open."""
        entry = f'[role][data-key="{tab}"]'
        opener = self.page.locator(f".fa-group:has({entry}), .fa-tabs {entry}")
        item = self.page.locator(entry)
        for _ in range(_HOVERS):  # a scroll, or a result that arrives, can take the menu from under the pointer
            opener.hover()
            item.evaluate("(item) => item.scrollIntoView({block: 'nearest', behavior: 'instant'})")
            opener.hover()
            with contextlib.suppress(PlaywrightTimeout):
                return item.click(timeout=PATIENCE_MS / _HOVERS)
        raise Failed(f"the menu's entry {tab!r} takes no click")

    def settle(self, patience_ms: int = PATIENCE_MS) -> None:
        """Wait until no job is announced and the page has stopped changing."""
        self.page.evaluate(_SETTLE, patience_ms)

    def text(self, selector: str) -> str:
        return self.page.locator(selector).first.inner_text()

    def model(self, name: str, expression: str) -> Any:
        """Evaluate an expression on `model`, the Bokeh model with this name."""
        return self.page.evaluate(f"(name) => {{ const model = {_MODEL}; return {expression} }}", name)

    def until(self, name: str, condition: str) -> None:
        self.page.wait_for_function(f"(name) => {{ const model = {_MODEL}; return model && ({condition}) }}", arg=name)

    def point(self, chart: str, x: float, y: float) -> tuple[float, float]:
        """Where on the screen a chart draws a data point, after scrolling it into view."""
        left, top = self.model(
            chart,
            f"""((view) => {{
                view.el.scrollIntoView({{block: "nearest"}});
                const box = view.el.getBoundingClientRect();
                return [box.left + view.frame.x_scale.compute({x}), box.top + view.frame.y_scale.compute({y})];
            }})(Bokeh.index.find_one(model))""",
        )
        return left, top
