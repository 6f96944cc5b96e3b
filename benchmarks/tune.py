"""Holds `tune` at 4096² against simulating every legal candidate. Run as `python -m benchmarks.tune`."""

import sys
import time

from sim import Attention, simulate
from sim.search.tune import Tuning, tune

SHAPE, CHIP = Attention(s0=4096, s1=4096), "910B2"
LEAST_SPEED_UP, MOST_LOSS = 5, 0.01


def _timed(label: str, exhaustive: bool) -> tuple[Tuning, float]:
    start = time.process_time()
    tuning = tune(SHAPE, CHIP, exhaustive=exhaustive)
    seconds = time.process_time() - start
    print(f"{label}: {tuning.runs:,} simulations in {seconds:.1f} s of CPU time, best {tuning.best[0].time_us:.2f} µs")
    return tuning, seconds


def main() -> int:
    simulate(SHAPE, CHIP)  # loads the engine, which neither side should pay for
    pruned, pruned_seconds = _timed("pruned", exhaustive=False)
    exhaustive, exhaustive_seconds = _timed("exhaustive", exhaustive=True)
    speed_up = exhaustive_seconds / pruned_seconds
    loss = pruned.best[0].time_us / exhaustive.best[0].time_us - 1
    print(f"pruning is {speed_up:.1f} times faster (target: at least {LEAST_SPEED_UP})")
    print(f"its best time is {loss:.2%} above the exhaustive one (target: at most {MOST_LOSS:.0%})")
    return int(speed_up < LEAST_SPEED_UP or loss > MOST_LOSS)


if __name__ == "__main__":
    sys.exit(main())
