"""The `fa-explorer` command."""

import argparse
import atexit
import contextlib
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

# Before NumPy loads. Tiles are small, and on a busy machine BLAS's spinning threads slow a replay several times over.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from explorer.bundle import version
from explorer.cli.commands import (
    board,
    calibrate,
    chips,
    explain,
    listing,
    matmul,
    new,
    page,
    search,
    sweeps,
    sync,
    verdicts,
)
from explorer.cli.options import Output
from explorer.cli.output import printable
from sim.support.errors import InputError
from sim.support.files import planned_outputs

__all__ = ["main"]

BAD_INPUT, INTERRUPTED, READER_LEFT = 2, 130, 141
SHOW_TRACEBACK = "FA_EXPLORER_TRACEBACK"
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser() -> _Parser:
    parser = _Parser(
        prog="fa-explorer",
        description="Will the Ascend flash-attention kernel compile, hang or compute wrongly; how fast is it; and why?",
    )
    parser.add_argument("--version", action="version", version=f"fa-explorer {version()}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for family in (page, verdicts, explain, sync, listing, new, search, sweeps, board, chips, matmul, calibrate):
        family.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # A full collection walks all of numba's objects, for 0.1 s: make it rare, and spare those on the way out.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return READER_LEFT
    except Exception as error:  # Python's own status would be 1, which reads as a verdict
        if os.environ.get(SHOW_TRACEBACK) and not isinstance(error, InputError):
            raise
        return _fail(_cause(error), BAD_INPUT)
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            _drop_what_cannot_be_written(stream)


def _run(argv: Sequence[str] | None) -> int:
    if sys.stdout is None:
        raise InputError("standard output is closed")
    try:
        args = _parser().parse_args(argv)
        with planned_outputs(value for value in vars(args).values() if isinstance(value, Output)):
            status: int = args.handler(args)
    finally:
        sys.stdout.flush()  # also after --help
    return status


def _cause(error: Exception) -> str:
    match error:
        case InputError():
            return str(error)
        case OSError(filename=str() as path):
            return f"cannot use {path}: {error.strerror}"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return f"cannot write the output: {error.strerror}"
        case MemoryError():
            return "out of memory"
    return f"unexpected {type(error).__name__}: {str(error)[:300]} ({SHOW_TRACEBACK}=1 shows where)"


def _fail(message: str, status: int) -> int:
    with contextlib.suppress(OSError):
        print(f"fa-explorer: {printable(message)}", file=sys.stderr)
    return status


def _drop_what_cannot_be_written(stream: TextIO) -> None:
    """Or Python complains again at exit, with a status of its own."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
