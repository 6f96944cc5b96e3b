"""Runs a program on a chip."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from sim.chips import Chip
from sim.engine import l2, loop
from sim.engine.hbm import Misses
from sim.engine.launch import launch_of
from sim.engine.state import Watched, initial_state
from sim.engine.tables import Tables, tabulate
from sim.engine.trace import Trace, detail_of
from sim.program.program import Program
from sim.support.progress import stop_if_asked

_BETWEEN_STOPS = 0.05  # seconds
_TOKEN_ROOM = 8  # a power of two; small rings stay in the cache, and few programs need more


def run_program(
    program: Program, chip: Chip, block: int | None, item: int | None = None, *, misses: Misses | None = None,
    whole: bool = False, rows: tuple[int, int] | None = None, tables: Tables | None = None,
) -> Trace:  # fmt: skip
    """Time every block, and keep the detail of one, or of none. A deadlock ends the run where it freezes.

    Of a long persistent block it keeps one item, unless `whole`, or what lies between two `rows` of its items.
    `tables` stand in for the program's own.
    """
    with running_program(program, chip, block, item, misses=misses, whole=whole, rows=rows, tables=tables) as finish:
        return finish()


@contextlib.contextmanager
def running_program(
    program: Program, chip: Chip, block: int | None, item: int | None = None, *, misses: Misses | None = None,
    whole: bool = False, rows: tuple[int, int] | None = None, tables: Tables | None = None,
    token_room: int = _TOKEN_ROOM,
) -> Iterator[Callable[[], Trace]]:  # fmt: skip
    """As `run_program`, on a thread that needs no interpreter. Yields a function that waits for the trace.

    Leaving early, as on Ctrl-C, stops the run.
    """
    tables = tables or tabulate(program, chip, l2.misses(program, chip) if misses is None else misses)
    watched = None if block is None else Watched(block, rows) if whole or rows else Watched.of(program, block, item)
    state = initial_state(program, chip, tables, watched, token_room)

    def finish() -> Trace:
        while not wait([running], _BETWEEN_STOPS).done:
            stop_if_asked()
        running.result()
        if not state.machine["halted"][0]:
            kept, launch = watched and watched.rows, launch_of(program, chip, tables, state)
            shown = int(program.items.number[kept[0]]) if kept and program.items else None
            return Trace(launch, block or 0, shown, lambda: detail_of(program, chip, block or 0, kept, tables, state))
        with running_program(
            program, chip, block, item, whole=whole, rows=rows, tables=tables, token_room=8 * token_room
        ) as with_room:
            return with_room()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(loop.run, tables.code, state)
        try:
            yield finish
        finally:
            state.machine["halted"] = True
