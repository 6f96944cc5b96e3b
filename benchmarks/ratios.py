"""Holds whole commands to their targets, as ratios in one run, and to their memory. Exits 1 on a miss.

A time is the CPU time of a command and all that it starts. The two sides take turns, and the best of each counts.
"""

import argparse
import dataclasses
import functools
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.problems import KERNELS, Problem, drawn
from benchmarks.targets import Target, report
from benchmarks.usage import FA_EXPLORER, Failed, Usage, best_of, usage_of
from benchmarks.ways.cli import timed, warm_up

ROUNDS, WRONG, BAD_INPUT = 3, 1, 2
# Slips in a copy of the layer: a text, and what replaces its first use.
SLIPS = {
    "a race in one core": ('c.sync("MTE2", "V")', "pass"),
    "a race between cores": ("c.wait(self.qk_ring.ready)", "c.barrier()"),
    "a deadlock": ("c.set(self.p_ring.ready)", "pass"),
    "wrong numbers": ("c.add(output, output, product)", "c.add(output, product, product)"),
}
_SMALL_TILES = "--s0 65520 --s1 65520 --cube-s0 16 --cube-s1 16 --tile-s1 16 --head-size 16 --causal-mask"
_MEGABYTES = {
    "16384²": ("--s0 16384 --s1 16384", 500),
    "causal 16384²": ("--s0 16384 --s1 16384 --causal-mask", 500),
    "131072²": ("--s0 131072 --s1 131072", 1000),
    "causal 131072²": ("--s0 131072 --s1 131072 --causal-mask", 1000),
    "32 heads of causal 32768²": ("--kernel layer --heads 32 --kv-heads 8 --s0 32768 --s1 32768 --causal-mask", 1000),
    "causal 65520² in small tiles": (_SMALL_TILES, 1000),
    "the same with --exact": (f"{_SMALL_TILES} --exact", 1000),
    "a matmul of 22000³": ("--kernel matmul --m 22000 --n 22000 --k 22000", 1000),
}
_TOO_LARGE = {
    "524288²": "--s0 524288 --s1 524288",
    "262144² in small tiles": "--s0 262144 --s1 262144 --cube-s0 16 --cube-s1 16 --tile-s1 16",
}

Task = Callable[[], Usage]


def _task(problem: Problem, command: str) -> Task:
    return functools.partial(timed, problem, command)


def _command(*words: str, status: int = 0, env: Mapping[str, str] | None = None) -> Task:
    return functools.partial(usage_of, [*FA_EXPLORER, *words], status, env)


def _over(base: Task, others: Mapping[str, Task], at_most: float) -> Iterator[Target]:
    unit, *usages = best_of(ROUNDS, [base, *others.values()])
    for what, usage in zip(others, usages, strict=True):
        times = f"{usage.seconds:.1f} s over {unit.seconds:.1f}, {usage.megabytes:.0f} MB"
        yield Target(f"{what} ({times})", usage.seconds / unit.seconds, at_most=at_most)


def _square(kernel: str, side: int, folder: Path, causal: bool = False) -> Problem:
    return Problem(KERNELS[kernel], {"s0": side, "s1": side, "causal_mask": causal}, folder)


def tuning(seed: int, folder: Path) -> Iterator[Target]:
    layer = drawn("layer", "large", seed, folder)
    problems = {
        f"{layer.constants['heads']} heads of causal {layer.constants['s0']}²": layer,
        "a matmul of 8832³": Problem(KERNELS["matmul"], dict.fromkeys("mnk", 8832), folder),
        "attention at 13312²": _square("attention", 13312, folder),
    }
    for name, problem in problems.items():
        for run, tune in (("run", "tune"), ("run --json", "tune --json")):
            yield from _over(_task(problem, run), {f"{tune} over {run}, {name}": _task(problem, tune)}, 6)


def with_slip(problem: Problem, slip: str) -> list[str]:
    """The flags for a wrong copy of the problem's file."""
    flags, (right, wrong) = problem.flags(), SLIPS[slip]
    copy = Path(flags[flags.index("--kernel") + 1])
    copy.write_text(copy.read_text().replace(right, wrong, 1))
    return flags


def wrong_copies(seed: int, folder: Path) -> Iterator[Target]:
    problem = drawn("layer.py", "large", seed, folder)
    wrong = {
        f"check on a copy of layer with {slip}, over a right one": _command(
            "check", *with_slip(problem, slip), status=WRONG
        )
        for slip in SLIPS
    }
    yield from _over(_task(problem, "check"), wrong, 1.5)


def first_run(_: int, folder: Path) -> Iterator[Target]:
    def after_an_install() -> Usage:
        """By the Makefile's own recipe, less the download, with nothing compiled before it."""
        env = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
        usage_of(["make", "--what-if=pyproject.toml", ".venv/runtime", "INSTALL=true"], env=env)
        return _command("run", env=env)()

    yield from _over(_command("run"), {"the first run after make's install, over a later one": after_an_install}, 1.5)


def synchronisation(_: int, folder: Path) -> Iterator[Target]:
    problem = _square("attention", 4096, folder)
    commands = {f"{each} over run, attention at 4096²": _task(problem, each) for each in ("sync", "sync --patch")}
    yield from _over(_task(problem, "run"), commands, 5)


def cpp(_: int, folder: Path) -> Iterator[Target]:
    defaults = Problem(KERNELS["attention.cpp"], {}, folder)
    shapes = {"the defaults": defaults, "16384²": _square("attention.cpp", 16384, folder)}
    shapes["causal 16384²"] = _square("attention.cpp", 16384, folder, causal=True)
    for name, problem in shapes.items():
        built_in = dataclasses.replace(problem, kernel=KERNELS["attention"])
        changed = {f"run on changed C++ over the built-in, {name}": _task(problem, "run")}
        yield from _over(_task(built_in, "run"), changed, 2.5)
    for causal in (False, True):
        usage = timed(_square("attention.cpp", 131072, folder, causal), "run")
        yield Target(f"MB for C++ at {'causal ' * causal}131072²", usage.megabytes, at_most=1000)


def memory(*_: object) -> Iterator[Target]:
    for name, (flags, limit) in _MEGABYTES.items():
        # Such small tiles have pipe hazards, and are timed all the same.
        usage = _command("run", "--json", *flags.split(), status=WRONG * (_SMALL_TILES in flags))()
        yield Target(f"MB for {name} ({usage.seconds:.1f} s)", usage.megabytes, at_most=limit)


def refusals(*_: object) -> Iterator[Target]:
    refused = {
        f"refusing {name}, over run at the defaults": _command("run", *flags.split(), status=BAD_INPUT)
        for name, flags in _TOO_LARGE.items()
    }
    yield from _over(_command("run"), refused, 1)


GROUPS: dict[str, Callable[[int, Path], Iterator[Target]]] = {
    "tune": tuning,
    "wrong-copy": wrong_copies,
    "first-run": first_run,
    "sync": synchronisation,
    "cpp": cpp,
    "memory": memory,
    "refusal": refusals,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ratios", description=__doc__)
    text = f"Default: all of {', '.join(GROUPS)}."
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), metavar="GROUP", help=text)
    parser.add_argument("--seed", type=int, default=random.randrange(1000), help="of the shapes. Default: a new one.")
    args, status = parser.parse_args(argv), 0
    print(f"Seed {args.seed}.")
    with tempfile.TemporaryDirectory() as folder:
        warm_up(Path(folder), with_cpp="cpp" in args.only)
        for group in args.only:
            print(f"\n{group}", flush=True)
            try:
                status |= report(list(GROUPS[group](args.seed, Path(folder))))
            except Failed as failure:
                status = 1
                print(f"FAILED: {failure}")
    return status


if __name__ == "__main__":
    sys.exit(main())
