"""The CPU time and peak memory of a process, with all that it starts. Needs Linux or macOS."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
FA_EXPLORER = (sys.executable, "-m", "explorer")
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_SAMPLE_EVERY = 0.04  # seconds


class Usage(NamedTuple):
    seconds: float  # of CPU time
    wall_seconds: float
    megabytes: float


class Failed(Exception):
    """What was timed did not give its answer, so its time says nothing."""


@contextlib.contextmanager
def watching_memory(pid: int) -> Iterator[Callable[[], float]]:
    """Yields a function that gives the peak so far, in MB. Pages that processes share count for each."""
    parent, done, samples = psutil.Process(pid), threading.Event(), [0]

    def sample() -> float:
        with contextlib.suppress(psutil.NoSuchProcess):
            samples.append(sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]))
        return max(samples) / 1e6

    def watch() -> None:
        while not done.wait(_SAMPLE_EVERY):
            sample()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sample
    finally:
        done.set()
        watcher.join()


def usage_of(command: Sequence[str], status: int = 0, env: Mapping[str, str] | None = None) -> Usage:
    """From start to exit. Raises Failed on another exit status."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=ROOT, env={**os.environ, **(env or {})}, stdout=log, stderr=log) as child,
        watching_memory(child.pid) as peak,
    ):
        _, ending, used = os.wait4(child.pid, 0)
        wall_seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ending)
        if child.returncode != status:
            log.seek(0)
            raise Failed(f"{' '.join(command[1:])} exited with {child.returncode}, not {status}: {log.read(400)}")
        # Samples can miss a short peak, which the system knows, though only for each process alone.
        return Usage(used.ru_utime + used.ru_stime, wall_seconds, max(peak(), used.ru_maxrss * _RSS_UNIT / 1e6))


def best_of(rounds: int, tasks: Sequence[Callable[[], Usage]]) -> list[Usage]:
    """Each task's least times and its peak. They take turns, so that a busy spell of the machine hits all alike."""
    return [
        Usage(min(seconds), min(wall_seconds), max(megabytes))
        for usages in zip(*([task() for task in tasks] for _ in range(rounds)), strict=True)
        for seconds, wall_seconds, megabytes in [zip(*usages, strict=True)]
    ]
