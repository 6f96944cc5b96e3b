"""Holds what `tune` finds against simulating every legal candidate, on drawn shapes: `python -m benchmarks.tune`."""

import argparse
import random
import sys
from collections.abc import Iterator

from sim import Attention, Layer, Matmul
from sim.lang.config import Config
from sim.search.tune import tune

CHIPS = ("910B2", "910B4", "3510")


def drawn(draw: random.Random) -> Iterator[tuple[Config, str]]:
    """One for each kernel whose grid is pruned. Small, as attention has thousands of legal candidates."""
    rows, is_causal = 128 * draw.choice((3, 5, 7)), draw.random() < 0.5
    yield Attention(s0=rows, s1=rows if is_causal else 512 * draw.randint(1, 2), causal_mask=is_causal), CHIPS[0]
    for chip in (draw.choice(CHIPS[:-1]), CHIPS[-1]):
        length, kv_heads = draw.randint(300, 3000), draw.choice((1, 2, 4))
        yield Layer(heads=4 * kv_heads, kv_heads=kv_heads, s0=length, s1=length, causal_mask=not is_causal), chip
    m, n, k = (draw.randint(200, 4000) for _ in range(3))
    yield Matmul(m=m, n=n, k=k, epilogue=draw.choice(("none", "add", "gelu"))), draw.choice(CHIPS)


def finds_the_best(config: Config, chip: str) -> bool:
    pruned, exhaustive = (tune(config, chip, exhaustive=flag) for flag in (False, True))
    found, best = pruned.best[0].time_us, exhaustive.best[0].time_us
    print(f"{config.kernel} on {chip}: {config.describe()}")
    print(f"  {found:,.2f} µs in {pruned.runs} simulations, and {best:,.2f} µs in all {exhaustive.runs:,}", flush=True)
    return found <= best * (1 + 1e-9)  # runs that share a simulation may differ by rounding


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=1, help="of each kind")
    args = parser.parse_args()
    draw = random.Random(args.seed)
    missed = sum(not finds_the_best(*each) for _ in range(args.shapes) for each in drawn(draw))
    print(f"tune missed the best time of {missed} shapes (target: none)")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
