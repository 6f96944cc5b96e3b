"""What long work shares: how it reports progress, and how many cores it may use."""

import os
from collections.abc import Callable

Progress = Callable[[int, int], None]  # takes the work done and its total; may raise to cancel


def unreported(done: int, total: int) -> None:
    """A Progress that shows nothing."""


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
