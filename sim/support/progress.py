"""What long work shares: how it reports progress, and how many cores it may use."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Progress = Callable[[int, int], None]  # takes the work done and its total; may raise to cancel


def unreported(done: int, total: int) -> None:
    """A Progress that shows nothing."""


_stops: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("stops", default=())


class _Abandoned(BaseException):
    pass


@contextlib.contextmanager
def stoppable(stop: Callable[[], object]) -> Iterator[None]:
    """Long work inside calls `stop` several times a second, which may raise to end it."""
    token = _stops.set((*_stops.get(), stop))
    try:
        yield
    finally:
        _stops.reset(token)


@contextlib.contextmanager
def abandonable() -> Iterator[None]:
    """Work that goes to another thread with this context ends once the block is left."""
    is_over = False

    def stop() -> None:
        if is_over:
            raise _Abandoned

    with stoppable(stop):
        try:
            yield
        finally:
            is_over = True


def stop_if_asked() -> None:
    for stop in _stops.get():
        stop()


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
