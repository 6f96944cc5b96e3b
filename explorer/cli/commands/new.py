"""new: a kernel's file to edit."""

import argparse
import os
import shlex

from explorer.cli.options import Commands, add_command
from explorer.cli.output import printable
from sim import InputError
from sim.kernels.registry import STARTING_POINTS
from sim.support.files import write_atomically


def register(commands: Commands) -> None:
    parser = add_command(commands, "new", _new, "write a kernel's file to edit")
    parser.add_argument("file", metavar="FILE.py")
    first = next(iter(STARTING_POINTS))
    parser.add_argument("--from", dest="start", choices=STARTING_POINTS, default=first, help=f"Default: {first}.")


def _new(args: argparse.Namespace) -> int:
    if not args.file.endswith(".py"):
        raise InputError(f"a kernel's file ends in .py, and {args.file} does not")
    if os.path.lexists(args.file):
        raise InputError(f"{args.file} exists. Delete it, or name another file")
    write_atomically(args.file, STARTING_POINTS[args.start].read_bytes())
    print(printable(f"Wrote {args.file}. Try: fa-explorer run --kernel {shlex.quote(args.file)}"))
    return 0
