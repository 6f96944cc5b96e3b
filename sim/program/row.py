"""What the table of operations says of each."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sim.chips import Chip
from sim.program import costs, meanings, signatures
from sim.program.instructions import Instruction
from sim.program.limits import Limit

GLOBAL = "global"
SPREADS, WORKS = "spreads", "works"
Estimated = Callable[[Instruction, Chip], bool]


def never(*_: object) -> bool:
    return False


def always(*_: object) -> bool:
    return True


class Route(NamedTuple):
    pipe: str  # empty for the scalar unit
    spaces: tuple[str, ...]  # of the destination, then of each source. `A|B` is either


@dataclass(frozen=True)
class Operation:
    parameters: str  # the destination, then the sources, as the language names them
    meaning: meanings.Meaning
    cost: costs.Cost
    limits: tuple[Limit, ...]  # besides `limits.of_operand`
    checks: tuple[signatures.Check, ...] = (signatures.ALIKE,)  # what fails one is a slip
    on_cube: str | None = None  # the pipe, then the spaces
    on_vector: str | None = "V"  # UB, where no space is named
    optional: str = ""  # the space of one more source, which it may lack
    number: str = ""  # the last parameter "may" or "must" be a number, or one may follow it "also"
    options: tuple[str, ...] = ()  # fields of an instruction
    modes: tuple[str, ...] = ()  # the words that an instruction may have
    accumulates: Callable[[Instruction], bool] = never  # it reads its destination too
    writes_both_halves: bool = False
    any_address: bool = False  # its operand need not be aligned
    barrier: str = ""  # the library has one on V: "after" it, or "midway"
    sheltered: int = 0  # how many of its first sources it reads only after a barrier midway
    scratch: str = ""  # what the library does in a scratch tile: it SPREADS the column there, or WORKS there
    estimated: Estimated = never  # no source gives its cost

    @functools.cached_property
    def routes(self) -> Mapping[bool, Route]:
        """By whether the cube runs it."""
        words = {kind: text.split() for kind, text in ((True, self.on_cube), (False, self.on_vector)) if text}
        in_ub = ["UB"] * len(self.parameters.split())
        return {kind: Route(pipe.strip("S"), tuple(spaces or in_ub)) for kind, (pipe, *spaces) in words.items()}
