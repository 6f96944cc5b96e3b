"""Peak memory of `fa-explorer run --json`, and how soon it refuses too large a problem. Exits 1 on a miss.

Needs Linux or macOS.
"""

import os
import subprocess
import sys
from typing import NamedTuple

from benchmarks.targets import Target, report

MEGABYTES_BY_SIDE = {16384: 500, 131072: 1000}
_SMALL_TILES = "--s0 65520 --s1 65520 --cube-s0 16 --cube-s1 16 --tile-s1 16 --head-size 16 --causal-mask"
WITHIN_A_GIGABYTE = {
    "32 heads of causal 32768²": "--kernel layer --heads 32 --kv-heads 8 --s0 32768 --s1 32768 --causal-mask",
    "causal 65520² in small tiles": _SMALL_TILES,
    "the same with --exact": f"{_SMALL_TILES} --exact",
    "a matmul of 22000³": "--kernel matmul --m 22000 --n 22000 --k 22000",
}
TOO_LARGE = {
    "524288²": "--s0 524288 --s1 524288",
    "262144² in small tiles": "--s0 262144 --s1 262144 --cube-s0 16 --cube-s1 16 --tile-s1 16",
}
WRONG, BAD_INPUT, ROUNDS = 1, 2, 5
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    megabytes: float
    seconds: float  # of CPU time, start-up included


def run(flags: str, expected_status: int = 0) -> Usage:
    command = [sys.executable, "-m", "explorer", "run", "--json", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != expected_status:
        sys.exit(f"fa-explorer run {flags} exited with {code}, not {expected_status}")
    return Usage(usage.ru_maxrss * _RSS_UNIT / 1e6, usage.ru_utime + usage.ru_stime)


def main() -> int:
    run("")  # compiles the engine if nothing has yet
    targets = []
    for side, limit in MEGABYTES_BY_SIDE.items():
        for label, flag in (("", ""), (", causal", "--causal-mask")):
            usage = run(f"--s0 {side} --s1 {side} {flag}")
            targets.append(Target(f"MB at {side}²{label} ({usage.seconds:.1f} s)", usage.megabytes, at_most=limit))
    for label, flags in WITHIN_A_GIGABYTE.items():
        usage = run(flags, WRONG * (_SMALL_TILES in flags))  # such tiles have pipe hazards, and are timed all the same
        targets.append(Target(f"MB for {label} ({usage.seconds:.1f} s)", usage.megabytes, at_most=1000))
    for label, flags in TOO_LARGE.items():
        seconds = min(run(flags, BAD_INPUT).seconds for _ in range(ROUNDS))
        targets.append(Target(f"seconds to refuse {label}", seconds, at_most=1))
    return report(targets)


if __name__ == "__main__":
    sys.exit(main())
