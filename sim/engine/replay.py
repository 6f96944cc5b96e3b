"""Runs a program on a chip."""

from sim.chips import Chip
from sim.engine import loop
from sim.engine.state import initial_state
from sim.engine.tables import tabulate
from sim.engine.trace import Trace
from sim.program.program import Program


def replay(program: Program, chip: Chip, block: int) -> Trace:
    """Time every block, and keep the detail of one. A deadlock ends the run where it freezes."""
    tables = tabulate(program, chip)
    token_room = 8  # a power of two; small rings stay in the cache, and few programs need more
    while True:
        state = initial_state(program, chip, tables, block, token_room)
        loop.run(tables.code, state)
        if not state.machine["overflowed"][0]:
            return Trace(program, chip, block, tables, state)
        token_room *= 8
