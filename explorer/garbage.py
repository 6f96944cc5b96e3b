"""Tunes the garbage collector, for a process that runs nothing but fa-explorer."""

import atexit
import functools
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@functools.cache
def collect_rarely() -> None:
    """A full collection walks all of numba's and Bokeh's objects, for 0.1 s or more, so what is loaded is spared."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.freeze()
    atexit.register(gc.freeze)
