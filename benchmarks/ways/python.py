"""Python: loading the kernel and one call, in a process that has imported everything and run only a tiny problem."""

import contextlib
import functools
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.problems import MEASURED, Problem
from benchmarks.usage import Failed, Usage, watching_memory

COMMANDS = (
    *("run", "check", "verify", "explain", "sync", "sync --patch", "program", "report"),
    *("tune", "sweep", "compare", "fit"),
)
# By name, so that this process stays small: the system counts its memory into the peak of every command that it starts.
_CALLS = "benchmarks.ways.calls"


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usages)


def _warmed_up() -> int:
    from benchmarks.ways.calls import warm_up

    warm_up()
    return os.getpid()


def _call(problem: Problem, command: str, source: str, measurements: Path | None) -> tuple[float, float]:
    from benchmarks.ways.calls import call

    cpu, wall = _cpu_seconds(), time.perf_counter()
    call(problem, command, source, measurements)
    return _cpu_seconds() - cpu, time.perf_counter() - wall


def _timed(problem: Problem, command: str) -> Usage:
    measurements = problem.measurements() if command in MEASURED else None
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([_CALLS])
    with ProcessPoolExecutor(1, context) as worker, watching_memory(worker.submit(_warmed_up).result()) as peak:
        answer = worker.submit(_call, problem, command, problem.source(), measurements)
        if error := answer.exception():
            raise Failed(repr(error))
        return Usage(*answer.result(), peak())


@contextlib.contextmanager
def timing(problem: Problem) -> Iterator[Callable[[str], Usage]]:
    yield functools.partial(_timed, problem)
