"""The command line: a whole process, from start to exit."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.problems import KERNELS, Problem
from benchmarks.usage import FA_EXPLORER, Usage, usage_of


def _output(problem: Problem, suffix: str) -> str:
    return str(problem.folder / f"{uuid.uuid4().hex}{suffix}")


def _measured(problem: Problem) -> list[str]:
    return [str(problem.measurements()), *problem.flags(varied=True)]


_ARGUMENTS: dict[str, Callable[[Problem], list[str]]] = {
    **dict.fromkeys(("run", "check", "verify", "explain", "sync"), Problem.flags),
    "sync --patch": Problem.flags,
    "program": Problem.flags,
    "report": lambda problem: ["-o", _output(problem, ".html"), *problem.flags()],
    "tune": Problem.flags,
    "sweep": Problem.sweep_flags,
    "compare": _measured,
    "fit": lambda problem: ["-o", _output(problem, ".toml"), *_measured(problem)],
    "matmul": lambda problem: problem.flags()[2:],
    "new": lambda problem: [_output(problem, problem.kernel.suffix), "--from", problem.kernel.start],
    "chips": lambda _: [],
    "calibrate": lambda _: [],
}
COMMANDS = tuple(_ARGUMENTS)


def words(problem: Problem, command: str) -> list[str]:
    return [*command.split(), *_ARGUMENTS[command.removesuffix(" --json")](problem)]


def timed(problem: Problem, command: str) -> Usage:
    return usage_of([*FA_EXPLORER, *words(problem, command)])


@contextlib.contextmanager
def timing(problem: Problem) -> Iterator[Callable[[str], Usage]]:
    yield functools.partial(timed, problem)


def warm_up(folder: Path, with_cpp: bool) -> None:
    """Compiles the engine, and the runtime that records C++, if nothing has yet."""
    timed(Problem(KERNELS["attention.cpp" if with_cpp else "attention"], {}, folder), "run")
