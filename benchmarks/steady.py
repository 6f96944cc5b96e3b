"""Holds the steady state's shortcut within 1% of --exact, on launches drawn from a seed."""

import argparse
import random
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from benchmarks.targets import Target, report
from sim import Attention, Chip, InputError, Layer, load_chip
from sim.answers.results import unproved_time_us
from sim.lang.config import Config
from sim.offers.search import Search
from sim.steady.plan import plan

_CHIPS = ("910B2", "910B4", "950")


def attention(draw: random.Random) -> Config:
    s0, causal = 1024 * draw.randint(10, 120), draw.random() < 0.7
    return Attention(
        s0=s0, s1=s0 if causal else 1024 * draw.randint(4, 100), causal_mask=causal, cube_s0=draw.choice([32, 64, 128]),
        tile_s1=draw.choice([128, 256, 512, 1024]), qk_preload=draw.randint(2, 4), cv_fifo_size=draw.choice([8, 12]),
        cons_sync_period=draw.choice([1, 2, 4]), revision=draw.choice(["2026-03", "2026-08"]),
    )  # fmt: skip


def layer(draw: random.Random) -> Config:
    heads, s0 = draw.choice([6, 12, 24, 32, 40, 64]), draw.randint(1500, 20000)
    if draw.random() < 0.25:
        shape = {"lengths": tuple(draw.randint(200, 12000) for _ in range(draw.randint(2, 9)))}
        config = Layer().replace(shape)
    else:
        cached, window = draw.choice([0, 0, draw.randint(1, 30000)]), draw.choice([0, 0, 0, 4096])
        config = Layer(batch=draw.choice([1, 1, 2, 5]), s0=s0, s1=s0 + cached, window=window, mask_align="bottom-right")
    return config.replace({
        "heads": heads, "kv_heads": heads // draw.choice([1, 2, heads]), "causal_mask": draw.random() < 0.7,
        "ragged": True, "head_size": draw.choice([64, 128, 128]), "tile_s1": draw.choice([256, 512]),
        "qk_preload": draw.choice([2, 4]), "groups": draw.choice([0, 20]),
    })  # fmt: skip


def drawn(kind: Callable[[random.Random], Config], seed: int, most_instructions: float) -> tuple[Config, Chip]:
    """A launch that has a shortcut."""
    draw, chip = random.Random(seed), load_chip(_CHIPS[seed % len(_CHIPS)])
    while True:
        with suppress(InputError):
            found = Search.of(config := kind(draw), chip).may_be_ok() and plan(config, chip)
            if found and found.instructions * len(found.units) < most_instructions:
                return config, chip


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steady", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="of the first. Default: a new one.")
    parser.add_argument("--trials", type=int, default=48, help="Default: 48.")
    args, status = parser.parse_args(argv), 0
    for seed in range(args.seed, args.seed + args.trials):
        config, chip = drawn(layer if seed % 2 else attention, seed, 50e6)
        carried, exact = (unproved_time_us(config, chip, each) for each in (False, True))
        if not (carried and exact):
            raise SystemExit(f"seed {seed} hangs: {config.describe()}")
        what = f"% from --exact, seed {seed}: {config.kernel} on {chip.name}{', run in full' * (carried == exact)}"
        status |= report([Target(f"{what:64}", 100 * abs(carried / exact - 1), at_most=1)])
    return status


if __name__ == "__main__":
    sys.exit(main())
