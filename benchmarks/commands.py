"""Times every command on every kernel, through the command line, Python and the page.

Each is printed as a multiple of the CPU time of that problem's `run` by the same way, with its peak memory. The worst
gaps come last. Exits 1 if a command fails. All of it takes most of an hour, so the flags narrow it.
"""

import argparse
import itertools
import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.problems import KERNELS, SIZES, Problem, drawn
from benchmarks.usage import Failed, Usage
from benchmarks.ways import cli, page, python

WAYS = {"cli": cli, "python": python, "page": page}
COMMANDS = tuple(dict.fromkeys(command for way in WAYS.values() for command in way.COMMANDS))
_WORST = 10


class Row(NamedTuple):
    where: str  # the way, the kernel and the size
    command: str
    usage: Usage
    runs: float

    def __str__(self) -> str:
        seconds, wall_seconds, megabytes = self.usage
        return f"{self.command:13}{self.runs:8.1f} runs{seconds:9.3f} s{wall_seconds:8.2f} s wall{megabytes:7.0f} MB"


def applies(command: str, way: str, kernel: str, size: str) -> bool:
    """What takes no problem is timed once, beside the first."""
    if command not in WAYS[way].COMMANDS:
        return False
    if command in ("calibrate", "accuracy") or (command, way) == ("chips", "cli"):
        return (kernel, size) == (next(iter(KERNELS)), next(iter(SIZES)))
    if command == "new":
        return bool(KERNELS[kernel].suffix) and size == next(iter(SIZES))
    return command != "matmul" or kernel == "matmul"


def _rows(way: str, problem: Problem, where: str, commands: Sequence[str]) -> Iterator[Row | Failed]:
    try:
        with WAYS[way].timing(problem) as timed:
            run = timed("run")
            yield Row(where, "run", run, 1)
            for command in commands:
                try:
                    usage = timed(command)
                except Failed as failure:
                    yield Failed(f"{command:13}FAILED: {failure}")
                else:
                    yield Row(where, command, usage, usage.seconds / run.seconds)
    except Failed as failure:
        yield Failed(f"{'run':13}FAILED: {failure}")


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    flags = {"--way": [*WAYS], "--kernel": [*KERNELS], "--size": [*SIZES], "--command": [*COMMANDS]}
    for flag, choices in flags.items():
        text = f"Default: all of {', '.join(map(repr, choices))}."
        parser.add_argument(flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=text)
    parser.add_argument("--seed", type=int, default=random.randrange(1000), help="of the shapes. Default: a new one.")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    args, found = _arguments(argv), list[Row | Failed]()
    print(f"Seed {args.seed}. Times are CPU times, but for the wall clock's.")
    with tempfile.TemporaryDirectory() as folder:
        cli.warm_up(Path(folder), any(KERNELS[kernel].suffix == ".cpp" for kernel in args.kernel))
        for way, kernel, size in itertools.product(args.way, args.kernel, args.size):
            problem, where = drawn(kernel, size, args.seed, Path(folder)), f"{way}, {kernel}, {size}"
            commands = [each for each in args.command if each != "run" and applies(each, way, kernel, size)]
            if not commands and "run" not in args.command:
                continue
            print(f"\n{where}: {problem}", flush=True)
            for row in _rows(way, problem, where, commands):
                print(f"  {row}", flush=True)
                found.append(row)
    rows = [row for row in found if isinstance(row, Row)]
    print("\nThe worst gaps")
    for way in args.way:
        gaps = (row for row in rows if row.where.startswith(way) and row.command != "run")
        for row in sorted(gaps, key=lambda row: -row.runs)[:_WORST]:
            print(f"  {row}  {row.where}")
    print(f"\n{len(found) - len(rows)} of {len(found)} failed.")
    return int(len(rows) < len(found))


if __name__ == "__main__":
    sys.exit(main())
