"""The `fa-explorer` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

# Before NumPy loads. Tiles are small, and on a busy machine BLAS's spinning threads slow a replay several times over.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from explorer.bundle import version
from explorer.cli.commands import board, calibrate, chips, explain, listing, matmul, new, page, search, sweeps, verdicts
from sim.errors import InputError

__all__ = ["main"]

BAD_INPUT, INTERRUPTED, READER_LEFT = 2, 130, 141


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
    for family in (page, verdicts, explain, listing, new, search, sweeps, board, chips, matmul, calibrate):
        family.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        args = _parser().parse_args(argv)
        status: int = args.handler(args)
        sys.stdout.flush()
    except InputError as error:
        print(f"fa-explorer: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("fa-explorer: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return READER_LEFT
    return status
