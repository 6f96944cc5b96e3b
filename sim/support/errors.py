"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line that names the cause."""


class PastLimit(InputError):
    """The input is sound, but larger than a stated limit."""


@contextmanager
def at_line(origin: str, line: int) -> Iterator[None]:
    """Say where an InputError arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}, line {line}: {error}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for a near miss, else nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
