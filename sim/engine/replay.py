"""Runs a program on a chip."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from sim.chips import Chip
from sim.engine import l2, loop
from sim.engine.state import Detail, initial_state
from sim.engine.tables import tabulate
from sim.engine.trace import Trace
from sim.program.program import Program
from sim.progress import stop_if_asked

_BETWEEN_STOPS = 0.05  # seconds
_TOKEN_ROOM = 8  # a power of two; small rings stay in the cache, and few programs need more


def replay(
    program: Program, chip: Chip, block: int | None, item: int | None = None, *, misses: l2.Misses | None = None
) -> Trace:
    """Time every block, and keep the detail of one, or of none. A deadlock ends the run where it freezes."""
    with replaying(program, chip, block, item, misses=misses) as finish:
        return finish()


@contextlib.contextmanager
def replaying(
    program: Program, chip: Chip, block: int | None, item: int | None = None, *, misses: l2.Misses | None = None,
    token_room: int = _TOKEN_ROOM,
) -> Iterator[Callable[[], Trace]]:  # fmt: skip
    """As `replay`, on a thread that needs no interpreter. Yields a function that waits for the trace.

    Leaving early, as on Ctrl-C, stops the run.
    """
    tables = tabulate(program, chip, l2.misses(program, chip) if misses is None else misses)
    detail = None if block is None else Detail.of(program, block, item)
    state = initial_state(program, chip, tables, detail, token_room)

    def finish() -> Trace:
        while not wait([running], _BETWEEN_STOPS).done:
            stop_if_asked()
        running.result()
        if not state.machine["halted"][0]:
            return Trace(program, chip, block or 0, tables, state, detail and detail.rows)
        with replaying(program, chip, block, item, misses=tables.misses, token_room=8 * token_room) as with_room:
            return with_room()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(loop.run, tables.code, state)
        try:
            yield finish
        finally:
            state.machine["halted"] = True
