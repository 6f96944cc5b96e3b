"""How soon a long simulation stops, on Ctrl-C and when the page replaces it. Exits 1 on a miss. Needs POSIX."""

import os
import signal
import sys
import threading
import time

from benchmarks.targets import Target, report
from sim import Attention, Layer, Matmul, simulate
from sim.lang.config import Config
from sim.support.progress import stoppable

CASES = {
    "262144²": Attention(s0=262144, s1=262144),
    "causal 131072²": Attention(s0=131072, s1=131072, causal_mask=True),
    "32 heads of causal 32768²": Layer(heads=32, kv_heads=8, s0=32768, s1=32768, causal_mask=True),
    "a matmul of 22000³": Matmul(m=22000, n=22000, k=22000),
}
MOMENTS = (0.1, 0.4, 1.0, 1.5, 2.0, 3.0)  # seconds into a run with --exact


def delay(config: Config, moment: float, by_signal: bool) -> float:
    """From the request to the end of `simulate`. It is negative if the run ended first."""
    asked_at = time.perf_counter() + moment
    timer = threading.Timer(moment, os.kill, (os.getpid(), signal.SIGINT))

    def stop() -> None:
        if not by_signal and time.perf_counter() > asked_at:
            raise KeyboardInterrupt

    try:
        if by_signal:
            timer.start()
        with stoppable(stop):
            simulate(config, exact=True)
        timer.cancel()
    except KeyboardInterrupt:
        pass
    return time.perf_counter() - asked_at


def main() -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    simulate(Attention())  # compiles or loads the engine
    return report(
        [
            Target(
                f"seconds to stop {name} {how}", max(delay(config, each, by_signal) for each in MOMENTS), at_most=0.5
            )
            for name, config in CASES.items()
            for how, by_signal in (("on Ctrl-C", True), ("from the page", False))
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
