"""How fast the checker is, its preparation included. Exits 1 if a target is missed."""

import dataclasses
import functools
import sys
from collections.abc import Callable

from benchmarks.speed import bare_heap, best_seconds
from benchmarks.targets import Target, report
from sim import Attention, Matmul, check, load_chip, simulate
from sim.checker.proof import prove
from sim.frontends import record
from sim.program.program import Program

CASES = {
    "attention, one block of 16384 keys": Attention(s1=16384),
    "attention, causal 4096², every block": Attention(s0=4096, s1=4096, causal_mask=True),
    "attention, one block of 131072 keys": Attention(s1=131072),
    "matmul with GELU, 4096³, every block": Matmul(m=4096, n=4096, k=4096, epilogue="gelu"),
}
LARGE = Attention(s0=16384, s1=16384)


def prove_afresh(program: Program) -> None:
    """On a copy, so that nothing prepared for an earlier round is used again."""
    prove(dataclasses.replace(program), range(program.blocks))


def main() -> int:
    chip = load_chip("910B2")
    programs = {name: record(config, chip) for name, config in CASES.items()}
    simulate(LARGE)  # compiles or loads the checker and the engine
    tasks: dict[str, Callable[[], object]] = {name: functools.partial(prove_afresh, p) for name, p in programs.items()}
    tasks |= {"check": lambda: check(LARGE), "simulate": lambda: simulate(LARGE), "heapq": lambda: bare_heap(10**5)}
    seconds, targets = best_seconds(tasks), []
    for name, program in programs.items():
        count = program.instruction_count
        heap = seconds[name] / count / (seconds["heapq"] / 10**5)
        print(f"{name:40}{count:10,} instructions{1000 * seconds[name]:8.1f} ms, {heap:.2f} of heapq's time")
        targets.append(Target(f"million instructions a second: {name}", count / seconds[name] / 1e6, at_least=1))
    print()
    return report(
        [*targets, Target("check over simulate, at 16384²", seconds["check"] / seconds["simulate"], at_most=1)]
    )


if __name__ == "__main__":
    sys.exit(main())
