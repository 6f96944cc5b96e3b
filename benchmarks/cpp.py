"""From a changed C++ file to its answer, against `run` on the built-in kernel. Exits 1 if a target is missed.

The two take turns, and the best of each counts. `python -m benchmarks.cpp FILE.cpp [FLAG ...]` times a copy of another
file that defines `LaunchTFA`, in place of the example. Needs Linux or macOS.
"""

import contextlib
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.targets import Target, report

EXAMPLE = Path(__file__).parents[1] / "sim/kernels/attention/example.cpp"
SHAPES = {"the defaults": "", "16384²": "--s0 16384 --s1 16384", "causal 16384²": "--s0 16384 --s1 16384 --causal-mask"}
LARGER = {"131072²": "--s0 131072 --s1 131072", "causal 131072²": "--s0 131072 --s1 131072 --causal-mask"}
ROUNDS, RATIO, MEGABYTES = 5, 2.5, 1000
_RUN = [sys.executable, "-m", "explorer", "run"]


class Seconds(NamedTuple):
    wall: float
    cpu: float  # of the compilers too


def timed(flags: list[str]) -> Seconds:
    def now() -> Seconds:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Seconds(time.perf_counter(), usage.ru_utime + usage.ru_stime)

    start = now()
    subprocess.run([*_RUN, *flags], stdout=subprocess.DEVNULL, check=True)
    return Seconds(*(after - before for before, after in zip(start, now(), strict=True)))


def peak_megabytes(flags: list[str]) -> float:
    """Of the command and all that it starts, together. Pages that they share count for each."""
    peak = 0
    with subprocess.Popen([*_RUN, *flags], stdout=subprocess.DEVNULL) as command:
        parent = psutil.Process(command.pid)
        while command.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]))
            time.sleep(0.01)
    if command.returncode:
        sys.exit(f"fa-explorer run {' '.join(flags)} exited with {command.returncode}")
    return peak / 1e6


def main(source: Path, own_flags: list[str]) -> int:
    targets = []
    with tempfile.TemporaryDirectory() as folder:

        def changed(shape: str) -> list[str]:
            """The change is to code, so that no cache can see through it."""
            copy = Path(folder) / source.name
            copy.write_bytes(source.read_bytes() + f"\nint edit_{uuid.uuid4().hex};\n".encode())
            return ["--kernel", str(copy), "-I", str(source.parent), *own_flags, *shape.split()]

        timed(changed(""))  # compiles the engine and the recording's runtime, if nothing has yet
        for label, shape in SHAPES.items():
            rounds = [(timed(shape.split()), timed(changed(shape))) for _ in range(ROUNDS)]
            for clock in Seconds._fields:
                built_in, cpp = (min(getattr(each, clock) for each in side) for side in zip(*rounds, strict=True))
                what = f"{clock} time at {label}: {cpp:.2f} s over {built_in:.2f}"
                targets.append(Target(what, cpp / built_in, at_most=RATIO))
        for label, shape in (SHAPES | LARGER).items():
            targets.append(Target(f"MB at {label}", peak_megabytes(changed(shape)), at_most=MEGABYTES))
    return report(targets)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else EXAMPLE, sys.argv[2:]))
