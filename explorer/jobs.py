"""Long work, kept off the event loop so that the page and other browser tabs stay alive."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import param
from panel.io.state import set_curdoc

from explorer.updates import served_document, updating
from explorer.wording import for_the_page
from sim.support.errors import InputError
from sim.support.progress import Progress, stoppable

T = TypeVar("T")
Action = Callable[[], object]
AFTER_THE_PAINT = 0.05  # seconds in which the browser has the Gantt chart to itself
_REPORT_EVERY = 0.25


class Superseded(BaseException):
    """Not an Exception, so that it is not taken for a slip in a kernel's file."""


def cause_of(error: Exception, work: object) -> str:
    """For the page. Only a fault of ours leaves a traceback in the log."""
    if isinstance(error, InputError):
        return for_the_page(str(error))
    logging.getLogger(__name__).error("%s failed", work, exc_info=error)
    return f"{work} failed: {error!r}. This is a fault in fa-explorer."


def now_and_then(report: Callable[[float], object]) -> Progress:
    """Passes on the share that is done, a few times a second at most."""
    due = time.monotonic() + _REPORT_EVERY

    def progress(count: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _REPORT_EVERY
            report(count / max(total, 1))

    return progress


class Jobs(param.Parameterized):
    """Each job has a key, whose text is its label. A newer job with that key replaces it.

    With no event loop, as in a script, a job runs at once.
    """

    running: Any = param.Dict(default={}, doc="The share that each running job has done, or None.")

    def __init__(self, report_error: Callable[[str], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._report_error = report_error
        self._latest: dict[Hashable, object] = {}
        self.document = served_document()
        self.displayed = False  # in a notebook; until then, a cell that asks for a result gets it at once
        self._last_loop: asyncio.AbstractEventLoop | None = None  # for other threads, which cannot ask for it

    def start(
        self,
        key: Hashable,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """`work` gets a progress function, which ends it once it is cancelled or replaced."""
        ticket = self._latest[key] = object()
        loop, report = self._loop(), failed or self._report_error
        show = now_and_then(lambda share: when_current(lambda: self.announce(key, share)))

        def when_current(action: Action) -> None:
            if loop is None:
                action()
            elif not loop.is_closed():
                # By way of the loop: a callback that is added while the document is held can get lost.
                loop.call_soon_threadsafe(self._deliver, key, ticket, action)

        def is_ending() -> bool:
            """The server has stopped, and Python refuses new threads on its way out."""
            return loop is not None and not loop.is_running()

        def stop_if_replaced() -> None:
            if self._latest.get(key) is not ticket or is_ending():
                raise Superseded

        def progress(count: int, total: int) -> None:
            stop_if_replaced()
            show(count, total)

        def end(finish: Callable[[Any], object], outcome: object) -> None:
            def action() -> None:
                self.cancel(key)
                finish(outcome)

            when_current(action)

        def run() -> None:
            try:
                with stoppable(stop_if_replaced):
                    outcome = work(progress)
            except Superseded:
                return
            except Exception as error:
                if not is_ending():
                    end(report, cause_of(error, key))
            else:
                end(done, outcome)

        self.announce(key)
        if loop:
            threading.Thread(target=run, name=str(key), daemon=True).start()
        else:
            run()

    def later(self, action: Action, seconds: float = AFTER_THE_PAINT) -> None:
        """Put off a change to the page. Asking again puts it off further, and `cancel(action)` drops it."""
        if loop := self._loop():
            ticket = self._latest[action] = object()
            loop.call_later(seconds, self._deliver, action, ticket, action)
        else:
            action()

    def for_threads(self, action: Action) -> Callable[[], None]:
        """`action`, made safe to call from any thread."""
        ticket = self._latest[action] = object()
        self._loop()

        def call() -> None:
            if (loop := self._last_loop) is None:
                action()
            elif not loop.is_closed():
                loop.call_soon_threadsafe(self._deliver, action, ticket, action)

        return call

    def cancel(self, *keys: Hashable) -> None:
        for key in keys:
            self._latest.pop(key, None)
        self.running = {key: share for key, share in self.running.items() if key not in keys}

    def abandon_all(self) -> None:
        self._latest.clear()

    def announce(self, key: Hashable, share: float | None = None) -> None:
        """Show work as under way, until it is cancelled."""
        self.running = self.running | {key: share}

    def _loop(self) -> asyncio.AbstractEventLoop | None:
        if self.document or self.displayed:
            with contextlib.suppress(RuntimeError):
                self._last_loop = asyncio.get_running_loop()
                return self._last_loop
        return None

    def _deliver(self, key: Hashable, ticket: object, action: Action) -> None:
        """Run an action where it may change the page, unless it has been replaced or the browser tab is gone."""

        def update() -> None:
            if self._latest.get(key) is ticket:
                with set_curdoc(self.document) if self.document else contextlib.nullcontext(), updating():
                    action()

        if self.document is None:
            update()
        elif self._latest.get(key) is ticket:
            self.document.add_next_tick_callback(update)
