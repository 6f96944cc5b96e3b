"""explain: run, and why."""

import argparse
import functools
from collections.abc import Sequence

from explorer.cli.line_tables import print_line_tables
from explorer.cli.options import (
    Commands,
    add_cases,
    add_command,
    add_constants,
    add_listings,
    as_started,
    assignments,
    jobs,
)
from explorer.cli.output import named, print_heading, print_json, print_summary, print_table, progress_bar
from sim import Explanation, InputError, simulate
from sim.analysis.breakdown import level_of
from sim.answers.explanation import baseline_of, explain
from sim.answers.run import check_sizes
from sim.checker.findings import OK


def register(commands: Commands) -> None:
    parser = add_command(commands, "explain", _explain, "run, then split the time by cause and simulate what-ifs")
    add_constants(parser)
    add_cases(parser)
    add_listings(parser)
    text = "compare with the configuration that differs in these: constants, chip=CHIP or kernel=NAME|FILE.py"
    parser.add_argument("--baseline", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help=text)


def _explain(args: argparse.Namespace) -> int:
    asked, changes, status = jobs(args), _changes(args.baseline), 0
    try:
        baselines = [baseline_of(job.config, job.chip, changes) for job in asked] if changes else []
        baselines = [(config, as_started(args, chip)) for config, chip in baselines]
        check_sizes(baselines)
    except InputError as error:
        raise InputError(f"--baseline: {error}") from None
    simulated = functools.lru_cache(1)(simulate)
    for number, job in enumerate(asked):
        baseline = simulated(*baselines[number], exact=args.exact) if baselines else None
        with progress_bar("simulating what-ifs") as progress:
            found = explain(job.config, job.chip, baseline=baseline, progress=progress, exact=args.exact)
        if args.json:
            print_json(named(job, found.to_dict()))
        else:
            print_heading(job)
            print_summary(found)
            _print_tables(found)
            print_line_tables(found)
        status |= any(each.verdict != OK for each in (found, baseline) if each)
    return status


def _changes(words: Sequence[str]) -> dict[str, str]:
    changes: dict[str, str] = {}
    for name, value in assignments(words, (), "--baseline"):
        if changes.setdefault(name, value) != value:
            raise InputError(f"--baseline sets {name} twice, to {changes[name][:40]} and to {value[:40]}")
    return changes


def _print_tables(found: Explanation) -> None:
    if not (found.breakdown and found.time_us):
        return
    ours, change = found.breakdown, found.change
    rows = []
    for cause in change or ours:
        time = ours.get(cause, 0)
        compared = [f"{time - change[cause]:z,.2f}", f"{change[cause]:+z,.2f}"] if change else []
        rows.append([level_of(cause), cause, f"{time:,.2f}", f"{time / found.time_us:.1%}", *compared])
    print(f"\nWhere the time goes, as a mean over the groups, which hold a block for {found.occupancy:.1%} of the run.")
    print_table(["level", "cause", "µs", "share", *["baseline", "change"] * bool(change)], rows)
    print()
    rows = [[each.resource, f"{each.time_us:,.2f}", f"{each.gain:z.1%}"] for each in found.doublings]
    print_table(["twice as fast", "µs", "gain"], rows)
