"""sync: which waits are needed, and the patch."""

import argparse
import contextlib
import sys
from collections import defaultdict
from collections.abc import Sequence

from explorer.cli.options import Commands, Job, add_cases, add_command, add_constants, add_listings, jobs
from explorer.cli.output import named, print_heading, print_json, print_lines, print_summary, print_table, progress_bar
from sim import Sync, check, sync
from sim.checker.findings import OK


def register(commands: Commands) -> None:
    parser = add_command(commands, "sync", _sync, "run, then say which waits are needed and which can go")
    add_constants(parser)
    add_cases(parser)
    add_listings(parser)
    text = "print a diff that drops needless waits and adds missing events, proved on every case. It edits no file"
    parser.add_argument("--patch", action="store_true", help=text)


def _sync(args: argparse.Namespace) -> int:
    if args.patch:
        kernels = defaultdict[object, list[Job]](list)
        for job in jobs(args):
            kernels[job.name if args.listing else type(job.config)].append(job)
        return max(_print_patch(each, args) for each in kernels.values())
    status = 0
    for job in jobs(args):
        found = _studied(job, (), args)
        if args.json:
            print_json(named(job, found.to_dict()))
        else:
            print_heading(job)
            print_summary(found)
            _print_table(found)
        status |= found.verdict != OK
    return status


def _studied(job: Job, others: Sequence[Job], args: argparse.Namespace) -> Sync:
    cases = [(each.config, each.chip) for each in others if each is not job and not args.listing]
    with progress_bar("proving", in_steps=True) as progress:
        return sync(job.config, job.chip, cases=cases, progress=progress, exact=args.exact)


def _print_table(found: Sync) -> None:
    if found.sync:
        print()
        rows = [[line.site, line.status, line.time_us and f"{line.time_us:,.2f}", line.reason] for line in found.sync]
        print_table(["line", "status", "µs after", "reason"], rows)


def _print_patch(cases: Sequence[Job], args: argparse.Namespace) -> int:
    """One for all the cases of a kernel. It is timed on the first that races, or else on the first that is ok."""
    checks = [check(each.config, each.chip) for each in cases] if cases[1:] else []
    verdicts = [each.verdict for each in checks]
    racing = [any(found.rule == "race" and found.verdict != OK for found in each.findings) for each in checks]
    job = cases[racing.index(True) if any(racing) else verdicts.index(OK) if OK in verdicts else 0]
    found = _studied(job, cases, args)
    if args.json:
        print_json(named(job, found.to_dict() | {"patch": found.patch.to_dict()}))
    else:
        sys.stdout.buffer.write(found.patch.data)
        sys.stdout.flush()
        with contextlib.redirect_stdout(sys.stderr):
            print_heading(job)
            print_lines([("verdict", found.verdict), *found.patch.summary()])
    return int({found.verdict, *verdicts} != {OK})
