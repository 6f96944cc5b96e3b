"""Holds `simulate` and the `check` command against the last release. Exits 1 if a target is missed.

The release comes from the history of this checkout, and the two take turns.
"""

import contextlib
import io
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.targets import Target, report

RELEASE, HERE = "d032bfc", Path(__file__).parents[1]
CASES = [
    "Attention()",
    "Attention(s0=4096, s1=4096, causal_mask=True)",
    "Attention(s0=16384, s1=16384)",
    "Attention(s0=16384, s1=16384, causal_mask=True)",
    "Attention(s0=131072, s1=131072, causal_mask=True)",
    "Layer()",
    "Layer(heads=32, kv_heads=8, s0=4096, s1=4096, causal_mask=True)",
    "Layer(heads=32, kv_heads=8, s0=32768, s1=32768, causal_mask=True)",
    "Matmul()",
    "Matmul(m=4096, n=4096, k=4096, epilogue='gelu')",
    "Matmul(m=512, n=512, k=16384, split_k=4)",
]
LAYER = "--heads 32 --kv-heads 8 --s0 4096 --s1 4096 --causal-mask"
ROUNDS, COMMAND_ROUNDS = 21, 5
_WORKER = """
import functools, gc, inspect, sys, time, sim
sim.simulate(sim.Attention())
caches = [each for each in gc.get_objects() if type(each) is type(functools.cache(len))]
caches = [each for each in caches if each.__module__.startswith("sim.")]
by_configuration = [each for each in caches if {"config", "cfg"} & inspect.signature(each).parameters.keys()]
for line in sys.stdin:
    for cache in by_configuration:
        cache.cache_clear()
    config, start = eval(line, vars(sim)), time.perf_counter()
    sim.simulate(config)
    print(time.perf_counter() - start, flush=True)
"""


@contextlib.contextmanager
def simulating(tree: Path) -> Iterator[Callable[[str], float]]:
    """Yields a function from a case to its seconds, by the wall clock: the checker runs beside the engine."""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", _WORKER], cwd=tree, stdin=pipe, stdout=pipe, text=True) as worker:

        def seconds(case: str) -> float:
            assert worker.stdin
            assert worker.stdout
            print(case, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        yield seconds


def checking(tree: Path) -> float:
    """The seconds that the command takes for a copy of that tree's layer."""
    with tempfile.TemporaryDirectory() as folder:
        command, copy = [sys.executable, "-m", "explorer"], str(Path(folder) / "mine.py")
        subprocess.check_output([*command, "new", copy, "--from", "layer"], cwd=tree)
        start = time.perf_counter()
        subprocess.check_output([*command, "check", "--kernel", copy, *LAYER.split()], cwd=tree)
        return time.perf_counter() - start


def target(what: str, rounds: Sequence[Sequence[float]], at_most: float) -> Target:
    theirs, ours = map(min, zip(*rounds, strict=True))
    return Target(f"{what}: {1000 * ours:,.1f} ms over {1000 * theirs:,.1f}", ours / theirs, at_most=at_most)


@contextlib.contextmanager
def unpacked_release() -> Iterator[Path]:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def main() -> int:
    with unpacked_release() as release:
        with simulating(release) as theirs, simulating(HERE) as ours:
            targets = [target(case, [(theirs(case), ours(case)) for _ in range(ROUNDS)], 1.25) for case in CASES]
        commands = [(checking(release), checking(HERE)) for _ in range(COMMAND_ROUNDS)]
    return report([*targets, target("check on a copy of layer", commands, 2)])


if __name__ == "__main__":
    sys.exit(main())
