"""Runs a program on a chip."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from sim.chips import Chip
from sim.engine import loop
from sim.engine.state import Detail, initial_state
from sim.engine.tables import tabulate
from sim.engine.trace import Trace
from sim.program.program import Program

_TOKEN_ROOM = 8  # a power of two; small rings stay in the cache, and few programs need more


def replay(program: Program, chip: Chip, block: int, item: int | None = None) -> Trace:
    """Time every block, and keep the detail of one. A deadlock ends the run where it freezes."""
    with replaying(program, chip, block, item) as finish:
        return finish()


@contextlib.contextmanager
def replaying(
    program: Program, chip: Chip, block: int, item: int | None = None, token_room: int = _TOKEN_ROOM
) -> Iterator[Callable[[], Trace]]:
    """As `replay`, on a thread that needs no interpreter. Yields a function that waits for the trace.

    Leaving early, as on Ctrl-C, stops the run.
    """
    tables, detail = tabulate(program, chip), Detail.of(program, block, item)
    state = initial_state(program, chip, tables, detail, token_room)

    def finish() -> Trace:
        running.result()
        if not state.machine["halted"][0]:
            return Trace(program, chip, block, tables, state, detail.rows)
        with replaying(program, chip, block, item, 8 * token_room) as finish_with_room:
            return finish_with_room()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(loop.run, tables.code, state)
        try:
            yield finish
        finally:
            state.machine["halted"] = True
