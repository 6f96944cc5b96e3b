"""How the event loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
# The loop allocates nothing, and counting references to its arrays (the NRT) would cost more than the work.
# It never compares a NaN, and saying so makes `min` and `max` one machine instruction.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "fastmath": {"nnan", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder for a cache can be written, so every process compiles
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """For compiled callers only. Leaving out the entry from Python saves time to compile it."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))
