"""The page in Chromium: the server's work from a user's action until the page is idle, follow-up jobs included.

The wall time has the quiet by which idleness is known, a third of a second or more.
"""

import contextlib
import time
from collections.abc import Callable, Iterator

import psutil
from playwright.sync_api import Error, sync_playwright

from benchmarks.browser import Tab, find_chromium, free_port, serving
from benchmarks.problems import MEASURED, Problem
from benchmarks.usage import FA_EXPLORER, Failed, Usage, watching_memory

# The view that answers each command, and the button that it takes. Every view that works anything out is here.
_VIEWS = {
    "verify": ("Numerics", None),
    "explain": ("Stalls", None),
    "sync": ("Source", None),
    "program": ("Files", "Save full listing"),
    "report": ("Files", "Save report"),
    "tune": ("Search", "Tune this shape"),
    "sweep": ("Search", "Map"),
    "compare": ("Your board", None),
    "fit": ("Your board", "Fit the chip to them"),
    "chips": ("Chips", None),
    "blocks": ("Blocks", None),
    "buffers": ("Buffers", None),
    "accuracy": ("Model accuracy", None),
}
COMMANDS = ("run", "serve", *_VIEWS)
_PATIENCE_MS = 600_000  # a slow view is to be timed, not given up on


def _cpu_seconds(server: psutil.Process) -> float:
    return float(sum(server.cpu_times()[:4]))  # its own and its finished children's


def _settled(tab: Tab) -> None:
    tab.settle(_PATIENCE_MS)
    if errors := tab.page.locator(".fa-error").all_inner_texts():
        raise Failed(errors[0])


def _act(tab: Tab, problem: Problem, command: str) -> None:
    view, button = _VIEWS[command]
    tab.show(view)
    if command in MEASURED:
        tab.page.get_by_label("Measurements").set_input_files(problem.measurements())
    if button and button.startswith("Save"):
        with tab.page.expect_download():
            tab.click(button)
    elif button:
        _settled(tab)
        tab.click(button)


class _Server:
    """Serves the problem's neighbour, so that `run` is the change to a shape that it has not seen."""

    def __init__(self, problem: Problem, tab: Tab, stack: contextlib.ExitStack) -> None:
        self._problem, self._tab = problem, tab
        port, start = free_port(), time.perf_counter()
        flags = [*problem.flags(varied=True), "--set", f"{problem.axis}={problem.neighbours[1]}"]
        command = [*FA_EXPLORER, "serve", "--no-browser", "--port", str(port), *flags]
        url = stack.enter_context(serving(command, port))
        stack.callback(tab.page.goto, "about:blank")
        (self._process,) = (each for each in psutil.Process().children() if each.cmdline()[1:] == command[1:])
        opening = self._usage(lambda: tab.open(f"{url}/app"))
        self._start = Usage(_cpu_seconds(self._process), time.perf_counter() - start, opening.megabytes)

    def timed(self, command: str) -> Usage:
        tab, problem = self._tab, self._problem
        if command == "serve":
            return self._start
        if command == "run":
            return self._usage(lambda: tab.enter(problem.axis.upper(), problem.neighbours[0]))
        if command in MEASURED:
            problem.measurements()
        return self._usage(lambda: _act(tab, problem, command))

    def _usage(self, action: Callable[[], object]) -> Usage:
        cpu, wall = _cpu_seconds(self._process), time.perf_counter()
        with watching_memory(self._process.pid) as peak:
            try:
                action()
                _settled(self._tab)
            except Error as error:
                raise Failed(error.message.splitlines()[0]) from None
            return Usage(_cpu_seconds(self._process) - cpu, time.perf_counter() - wall, peak())


@contextlib.contextmanager
def timing(problem: Problem) -> Iterator[Callable[[str], Usage]]:
    """The commands share one server, as a user's do, and `run` must come first."""
    with sync_playwright() as playwright, contextlib.ExitStack() as stack:
        if (chromium := find_chromium(playwright)) is None:
            raise Failed("there is no Chromium on the PATH, or in $CHROMIUM")
        tab = Tab(playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]))
        yield _Server(problem, tab, stack).timed
