"""program: a block's instructions."""

import argparse
import shlex
import sys
from collections.abc import Iterator

from explorer.cli.options import Commands, Job, add_cases, add_command, add_constants, flag_of, jobs
from explorer.cli.output import named, print_heading, print_json, print_note, print_summary, printable
from sim import check
from sim.checker.findings import OK, REJECTED
from sim.frontends import record
from sim.frontends.listing.writer import full_listing
from sim.kernels.loading import flags_of
from sim.lang.config import SOURCE, Config, spell_value
from sim.offers.forms import Forms
from sim.program.program import check_block
from sim.program.spelling import listing


def register(commands: Commands) -> None:
    parser = add_command(commands, "program", _program, "list the instructions of one block")
    add_constants(parser)
    add_cases(parser)
    parser.add_argument("--block", "--group", type=int, default=0, metavar="B", help="Default: 0.")
    parser.add_argument("--full", action="store_true", help="lose nothing, so that --listing can read it back")


def _program(args: argparse.Namespace) -> int:
    status = 0
    for job in jobs(args):
        checked, lines = check(job.config, job.chip), None
        status |= checked.verdict != OK
        if checked.verdict != REJECTED:
            check_block(args.block, checked.proof.program.blocks if checked.proof else 0)
            program = record(job.config, job.chip, {args.block: None})
            body = full_listing(program, args.block) if args.full else listing(program, args.block)
            lines = [_flags_line(job, args.block, args.kernel), *body]
        if args.json:
            print_json(named(job, checked.to_dict() | {"listing": lines}))
        elif lines is None:
            print_heading(job)
            print_summary(checked)
        else:
            sys.stdout.writelines(f"{line}\n" for line in lines)
            for note in job.notes:
                print_note(note)
            if checked.verdict != OK:
                print_note(f"{checked.verdict}: {checked.findings[0].message}")
    return status


def _flags_line(job: Job, block: int, kernel: str | None) -> str:
    """The flags that give this listing."""
    forms = Forms.kind_for(job.config)
    kernel = kernel or (job.config.kernel if forms.listed_constants else None)
    words = [] if kernel is None else ["--kernel", kernel, *flags_of(job.config)]
    if job.config.is_builtin:
        words += _constant_flags(job.config, sources=False)
    elif values := job.config.as_dict():
        words += ["--set", *(f"{name}={spell_value(value)}" for name, value in values.items())]
    if job.chip.name != job.config.default_chip:
        words += ["--chip", job.chip.name]
    words += [
        f"--{forms.block_word}",
        str(block),
        *(_constant_flags(job.config, sources=True) if job.config.is_builtin else ()),
    ]
    return printable(f"# {shlex.join(words)}")


def _constant_flags(config: Config, sources: bool) -> Iterator[str]:
    always = Forms.kind_for(config)().listed_constants
    for name, spec in config.constants().items():
        value = getattr(config, name)
        if sources or spec.group == SOURCE:
            yield from (flag_of(name), str(value)) * (sources and spec.group == SOURCE and value != spec.default)
        elif value is True:
            yield flag_of(name)
        elif value is False:
            yield from [flag_of(f"no_{name}")] if spec.default else []
        elif value != spec.default or (name in always if always else spec.group != "Variant"):
            yield from (flag_of(name), spell_value(value))
