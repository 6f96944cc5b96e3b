"""Runs a user's code so that a slip is one line with its place, and a loop that never ends meets a limit."""

import contextlib
import ctypes
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any

from sim.support.errors import InputError, PastLimit

MAX_SECONDS = 10  # for one core's loops in one block, for `declare`, or for the file itself
_PATIENCE = 3

Where = tuple[str, int]  # a file and a line


class KernelError(InputError):
    """A slip in a kernel's file. The message has its line."""


class _OutOfTime(BaseException):
    """Not an Exception, so that the user's own handlers let it pass."""


class Watch:
    """Interrupts the thread that made it, unless `restart` is called often enough."""

    def __init__(self, is_on: bool) -> None:
        self.is_on, self._thread, self._lock, self._over = (
            is_on,
            threading.get_ident(),
            threading.Lock(),
            threading.Event(),
        )
        self.restart()
        if is_on:
            threading.Thread(target=self._wait, daemon=True).start()

    def restart(self) -> None:
        self._started = time.monotonic(), time.process_time()

    def _seconds_left(self) -> float:
        """A busy machine's time is not the kernel's fault, but a loop that sleeps must end too."""
        waited, worked = time.monotonic() - self._started[0], time.process_time() - self._started[1]
        return MAX_SECONDS - min(waited, max(worked, waited / _PATIENCE))

    def stop(self) -> None:
        with self._lock:
            self._over.set()

    def _wait(self) -> None:
        while not self._over.wait(max(self._seconds_left(), 0.05)):
            with self._lock:
                if self._seconds_left() < 0 and not self._over.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(self._thread), ctypes.py_object(_OutOfTime)
                    )
                    return


def guarded(config: Any, timed: bool = True) -> contextlib.AbstractContextManager[Watch]:
    """For the code of a configuration's kernel."""
    if type(config).__module__.startswith("sim."):
        return contextlib.nullcontext(_UNWATCHED)
    return guarding(path_of(config), timed)


def path_of(config: Any) -> str | None:
    return getattr(sys.modules.get(type(config).__module__), "__file__", None)


def place_of(error: BaseException, config: Any) -> str:
    """With the colon that a cause follows."""
    return _place(error, path_of(config))


@contextlib.contextmanager
def guarding(path: str | None, timed: bool = True) -> Iterator[Watch]:
    watch = Watch(timed)
    try:
        try:
            yield watch
        finally:
            watch.stop()
    except KernelError:
        raise
    except _OutOfTime as error:
        raise KernelError(
            f"{_place(error, path)}still running after the limit of {MAX_SECONDS} s. Does this loop end?"
        ) from None
    except SyntaxError as error:
        raise KernelError(f"{error.filename or path}, line {error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}".removesuffix(": ")
        raise (_PastLimit if isinstance(error, PastLimit) else KernelError)(_place(error, path) + cause) from None


@contextlib.contextmanager
def at(site: Where) -> Iterator[None]:
    """For a slip that shows only after its line has run."""
    try:
        yield
    except KernelError:
        raise
    except InputError as error:
        kind = _PastLimit if isinstance(error, PastLimit) else KernelError
        raise kind(f"{site[0]}, line {site[1]}: {error}") from None


def site_of(function: Any) -> Where:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("the kernel", 1)


def caller() -> Where:
    """Of the function that asks."""
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


def definer() -> Where:
    """Of the class whose `__init_subclass__` asks."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    frame = next(frame for frame in frames if frame.f_code.co_name != "__init_subclass__")
    return frame.f_code.co_filename, frame.f_lineno


class _PastLimit(KernelError, PastLimit):
    pass


def _place(error: BaseException, path: str | None) -> str:
    """The innermost line of the kernel's file, or of a notebook's cells."""
    own = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (frame.f_code.co_filename == path if path else frame.f_globals.get("__name__") == "__main__")
    ]
    return "{}, line {}: ".format(*own[-1]) if own else f"{path}: " * bool(path)


_UNWATCHED = Watch(False)
