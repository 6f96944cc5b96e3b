"""Prints measured figures beside their targets."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Target(NamedTuple):
    what: str
    value: float
    at_least: float = 0
    at_most: float = math.inf

    @property
    def met(self) -> bool:
        return self.at_least <= self.value <= self.at_most


def report(targets: Sequence[Target]) -> int:
    """Returns the exit status: 1 if any target is missed."""
    width = max(len(target.what) for target in targets)
    for target in targets:
        bound = f"at least {target.at_least:g}" if target.at_least else f"at most {target.at_most:g}"
        print(f"{target.what:{width}}  {target.value:8.2f}  {bound:14}  {'ok' if target.met else 'MISSED'}")
    return int(not all(target.met for target in targets))
