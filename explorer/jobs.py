"""Long work, kept off the event loop so that the page and other browser tabs stay alive."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import param
from panel.io.state import set_curdoc

from explorer.updates import served_document, updating
from sim.errors import InputError
from sim.progress import Progress

T = TypeVar("T")
_REPORT_EVERY = 0.25  # seconds


class _Superseded(Exception):
    pass


class Jobs(param.Parameterized):
    """Each job has a label, and a newer job with that label replaces it.

    With no event loop, as in a script, a job runs at once.
    """

    running: Any = param.Dict(default={}, doc="The share that each running job has done, or None.")

    def __init__(self, report_error: Callable[[str], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._report_error = report_error
        self._latest: dict[str, object] = {}
        self.document = served_document()
        self.displayed = False  # in a notebook; until then, a cell that asks for a result gets it at once

    def start(self, label: str, work: Callable[[Progress], T], done: Callable[[T], object]) -> None:
        """`work` gets a progress function, which ends it once it is cancelled or replaced."""
        ticket = self._latest[label] = object()
        post = self._poster()
        next_report = time.monotonic() + _REPORT_EVERY

        def when_current(action: Callable[[], None]) -> None:
            (post or _at_once)(lambda: action() if self._latest.get(label) is ticket else None)

        def progress(count: int, total: int) -> None:
            nonlocal next_report
            if self._latest.get(label) is not ticket:
                raise _Superseded
            if time.monotonic() > next_report:
                next_report = time.monotonic() + _REPORT_EVERY
                when_current(lambda: self._show(label, count / max(total, 1)))

        def end(finish: Callable[[Any], object], outcome: object) -> None:
            def action() -> None:
                self.cancel(label)
                finish(outcome)

            when_current(action)

        def run() -> None:
            try:
                outcome = work(progress)
            except _Superseded:
                return
            except InputError as error:
                end(self._report_error, str(error))
            except Exception as error:
                logging.getLogger(__name__).exception("%s failed", label)
                end(self._report_error, f"{label} failed: {error!r}. This is a fault in fa-explorer.")
            else:
                end(done, outcome)

        self._show(label, None)
        if post:
            threading.Thread(target=run, name=label, daemon=True).start()
        else:
            run()

    def cancel(self, *labels: str) -> None:
        for label in labels:
            self._latest.pop(label, None)
        self.running = {label: share for label, share in self.running.items() if label not in labels}

    def abandon_all(self) -> None:
        self._latest.clear()

    def _show(self, label: str, share: float | None) -> None:
        self.running = self.running | {label: share}

    def _poster(self) -> Callable[[Callable[[], None]], object] | None:
        """How another thread gets an action run where it may change the page."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self._deliver if self.document else None
        if not (self.document or self.displayed):
            return None
        # By way of the loop: a callback that is added while the document is held can get lost.
        return lambda action: loop.call_soon_threadsafe(self._deliver, action)

    def _deliver(self, action: Callable[[], None]) -> None:
        def update() -> None:
            with set_curdoc(self.document) if self.document else contextlib.nullcontext(), updating():
                action()

        if self.document is None:
            update()
        elif self._latest:  # else nothing waits, and the browser tab may be closed
            self.document.add_next_tick_callback(update)


def _at_once(action: Callable[[], None]) -> None:
    action()
