"""new: a kernel's file to edit."""

import argparse
import dataclasses
import os
import shlex
from pathlib import Path

from explorer.cli.options import Commands, add_command, add_cpp_flags
from explorer.cli.output import printable
from sim import InputError
from sim.formats.launch_files import launch_file
from sim.frontends.cpp.kernels import checked_call, checked_definition
from sim.frontends.cpp.snapshot import Snapshot
from sim.frontends.cpp.source import Source
from sim.kernels.loading import is_cpp_file, starting_text
from sim.kernels.registry import CPP_EXAMPLE, STARTING_POINTS
from sim.support.errors import suggestion
from sim.support.files import write_atomically

_FIRST = next(iter(STARTING_POINTS))


def register(commands: Commands) -> None:
    parser = add_command(commands, "new", _new, "write a kernel's file to edit, or a launch file for your C++")
    parser.add_argument("file", metavar="FILE.cpp|FILE.py", help="FILE.cpp is our flash attention in C++")
    text = f"for FILE.py: a kernel to copy, or the C++ to launch. Default: {_FIRST}."
    parser.add_argument("--from", dest="start", metavar=f"{'|'.join(STARTING_POINTS)}|KERNEL.cpp", help=text)
    add_cpp_flags(parser, "to put in a launch file")


def _new(args: argparse.Namespace) -> int:
    if not args.file.endswith((".py", ".cpp")):
        raise InputError(f"a kernel's file ends in .py or .cpp, and {args.file} does not")
    if os.path.lexists(args.file):
        raise InputError(f"{args.file} exists. Delete it, or name another file")
    launches = args.file.endswith(".py") and is_cpp_file(args.start or "")
    if not launches and (args.call or args.blocks or args.launch or args.defines or args.include_dirs):
        raise InputError("--call, --blocks, --launch, -D and -I go with new FILE.py --from KERNEL.cpp")
    text = _launch_file(args) if launches else _starting_point(args.file, args.start)
    write_atomically(args.file, text)
    then = "Fill it in, and try" if launches else "Try"
    print(printable(f"Wrote {args.file}. {then}: fa-explorer run --kernel {shlex.quote(args.file)}"))
    return 0


def _starting_point(file: str, start: str | None) -> bytes:
    if file.endswith(".cpp"):
        if start not in (None, CPP_EXAMPLE.parent.name):
            raise InputError(f"our only kernel in C++ is {CPP_EXAMPLE.parent.name}: --from {start[:60]} is for FILE.py")
        return CPP_EXAMPLE.read_bytes()
    if (start := start or _FIRST) not in STARTING_POINTS:
        known, near = ", ".join(STARTING_POINTS), suggestion(start[:40], STARTING_POINTS)
        raise InputError(f"--from: invalid choice {start[:40]!r} (choose from {known}, or a C++ file).{near}")
    return starting_text(start)


def _launch_file(args: argparse.Namespace) -> str:
    source = Source(args.start, tuple(map(checked_definition, args.defines)), tuple(args.include_dirs))
    call = checked_call("f()" if args.call is None else args.call, args.blocks, args.launch)
    here = Path(args.file).parent.resolve()
    path, *folders = (
        os.path.relpath(Path(each).resolve(), here) for each in (Path(args.start).parent, *args.include_dirs)
    )
    name = str(Path(path) / Path(args.start).name)
    return launch_file(
        Snapshot.of(source, {}), name, folders, call if args.call else dataclasses.replace(call, text="")
    )
