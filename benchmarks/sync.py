"""The `sync` command against `run`, from start to exit. They take turns, and the best of each counts."""

import subprocess
import sys
import time

from benchmarks.targets import Target, report

SHAPE, ROUNDS, RATIO = "--s0 4096 --s1 4096", 3, 5
COMMANDS = ("run", "sync", "sync --patch")


def seconds_of(command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "explorer", *f"{command} {SHAPE}".split()], capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> int:
    rounds = [list(map(seconds_of, COMMANDS)) for _ in range(ROUNDS)]
    best = dict(zip(COMMANDS, map(min, zip(*rounds, strict=True)), strict=True))
    for command, seconds in best.items():
        print(f"{command:14}{seconds:6.2f} s")
    return report(
        [Target(f"{each} over run, at 4096²", best[each] / best["run"], at_most=RATIO) for each in COMMANDS[1:]]
    )


if __name__ == "__main__":
    sys.exit(main())
