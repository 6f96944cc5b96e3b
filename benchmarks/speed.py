"""How fast `simulate` is, against SimPy, a bare heap and --exact. Exits 1 if a target is missed."""

import functools
import heapq
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from benchmarks.simpy_replay import replay_us
from benchmarks.targets import Target, report
from sim import Attention, Layer, Result, load_chip, simulate
from sim.frontends import record
from sim.kernels.layer import heads
from sim.lang import declaring
from sim.lang.config import Config

LARGE = Attention(s0=16384, s1=16384)
CASES = {
    "default case": Attention(),
    "16384²": LARGE,
    "16384², causal": Attention(s0=16384, s1=16384, causal_mask=True),
    "16384 × 163840": Attention(s0=16384, s1=163840),
}
LONG = {
    "131072²": Attention(s0=131072, s1=131072),
    "131072², causal": Attention(s0=131072, s1=131072, causal_mask=True),
    "32 heads of causal 32768²": Layer(heads=32, kv_heads=8, s0=32768, s1=32768, causal_mask=True),
}
HEAP_ENTRIES, ROUNDS = 32, 7


def bare_heap(instructions: int) -> None:
    """The least that an event loop in Python could do. The entries are plain floats, the cheapest to compare."""
    heap, pop, push = [float(entry) for entry in range(HEAP_ENTRIES)], heapq.heappop, heapq.heappush
    for _ in range(instructions):
        push(heap, pop(heap) + HEAP_ENTRIES)


def best_seconds(tasks: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Process time. The tasks take turns, so that a busy spell of the machine hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(ROUNDS):
        for name, task in tasks.items():
            times[name].append(_seconds(task))
    return {name: min(seconds) for name, seconds in times.items()}


def anew(config: Config, exact: bool = False) -> Result:
    """Nothing that an earlier round worked out is kept."""
    for cache in (declaring.units_of, declaring._declaration, heads.work_lists, heads.blocks_of):
        cache.cache_clear()
    return simulate(config, exact=exact)


def shortcut_targets() -> Iterator[Target]:
    for name, config in LONG.items():
        start, carried, middle = time.perf_counter(), anew(config).time_us or 0, time.perf_counter()
        exact, end = anew(config, exact=True).time_us or 1, time.perf_counter()
        label = f"{name}: % from --exact, which takes {(end - middle) / (middle - start):.0f} times as long"
        yield Target(label, 100 * abs(carried / exact - 1), at_most=1)


def _seconds(task: Callable[[], object]) -> float:
    start = time.process_time()
    task()
    return time.process_time() - start


def main() -> int:
    results = {name: simulate(config) for name, config in CASES.items()}  # also compiles or loads the engine
    counts = {name: result.instructions or 0 for name, result in results.items()}
    tasks: dict[str, Callable[[], object]] = {name: functools.partial(anew, c, True) for name, c in CASES.items()}
    seconds = best_seconds(tasks | {"heapq": functools.partial(bare_heap, counts["16384²"])})
    chip, start = load_chip("910B2"), time.process_time()
    simpy_us = replay_us(record(LARGE, chip), chip) or 0
    seconds["SimPy"] = time.process_time() - start
    for name, spent in seconds.items():
        print(f"{name:16}{counts.get(name, counts['16384²']):12,} instructions{1000 * spent:10,.1f} ms")
    print()
    ours, growth = seconds["16384²"], counts["16384 × 163840"] / counts["16384²"]
    return report(
        [
            Target("times as fast as SimPy", seconds["SimPy"] / ours, at_least=30),
            Target("times as fast as heapq", seconds["heapq"] / ours, at_least=4),
            Target("time for 10 times the instructions", seconds["16384 × 163840"] / ours * 10 / growth, at_most=12),
            Target(
                "% from SimPy's prediction", 100 * abs(simpy_us / (results["16384²"].kernel_us or 1) - 1), at_most=0.5
            ),
            *shortcut_targets(),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
