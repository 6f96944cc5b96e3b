"""check, run and verify."""

import argparse
from collections.abc import Callable, Iterable

from explorer.cli.options import (
    Commands,
    Job,
    Output,
    add_cases,
    add_command,
    add_constants,
    add_listings,
    jobs,
    only_job,
)
from explorer.cli.output import named, print_heading, print_json, print_lines, print_note, print_summary, progress_bar
from sim import Check, Result, Verification, check, simulate, verify
from sim.analysis.place import place_of
from sim.answers.advice import quick_advice
from sim.checker.findings import OK
from sim.formats.chrome_trace import chrome_trace
from sim.formats.tensors import read_tensor_folder
from sim.offers.patterns import PATTERNS
from sim.support.files import write_atomically


def register(commands: Commands) -> None:
    checking = add_command(commands, "check", _check, "say whether it compiles, hangs or computes wrongly")
    running = add_command(commands, "run", _run, "check, then predict the time and say why")
    verifying = add_command(commands, "verify", _verify, "check, then replay the numbers against fp64")
    for parser in (checking, running, verifying):
        add_constants(parser)
        add_cases(parser)
        add_listings(parser)
    for parser in (checking, running):
        parser.add_argument("--all-blocks", action="store_true", help="prove every block of a large problem")
    add_trace_flags(running)
    add_replay_flags(verifying)
    add_input_flags(verifying)


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--pattern", choices=PATTERNS, default=PATTERNS[0], help="the generated inputs")
    text = "a folder with NAME.npy or NAME.bin for each of the kernel's inputs"
    source.add_argument("--inputs", metavar="DIR", help=text)


def add_trace_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trace", type=Output, metavar="FILE", help="write one block's timeline as a Chrome trace")
    add_place_flags(parser, "trace")


def add_place_flags(parser: argparse.ArgumentParser, shown_in: str) -> None:
    text = f"the block in the {shown_in}. Default: one that shows an error, else the last; with --item, block 0."
    parser.add_argument("--block", "--group", type=int, metavar="B", help=text)
    text = "only this item of a layer's block. Default: all of them, or of a large launch the last."
    parser.add_argument("--item", type=int, metavar="N", help=text)


def add_replay_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the generated inputs")
    parser.add_argument("--all-blocks", action="store_true", help="prove and replay every block of a large problem")


def report_each(asked: Iterable[Job], as_json: bool, examine: Callable[[Job], Check]) -> int:
    """Print each job's outcome, and return the exit status."""
    status = 0
    for job in asked:
        outcome = examine(job)
        if as_json:
            print_json(named(job, outcome.to_dict()))
        else:
            print_heading(job)
            print_summary(outcome)
            print_lines(outcome.upstream_summary() if type(outcome) is Check else [])
            print_advice(outcome)
        status |= outcome.verdict != OK or (isinstance(outcome, Verification) and not outcome.passed)
    return status


def print_advice(outcome: Check) -> None:
    if isinstance(outcome, Result) and (sentence := quick_advice(outcome)):
        print_lines([("try" if outcome.config.constants() else "edits", sentence)])


def simulate_place(job: Job, args: argparse.Namespace) -> Result:
    """With the timeline that --block and --item choose."""
    place = {"block": args.block, "item": args.item}
    with progress_bar("checking", in_steps=True) as progress:
        result = simulate(
            job.config, job.chip, progress=progress, all_blocks=args.all_blocks, exact=args.exact, **place
        )
    if result.trace and args.block not in (None, result.trace.block):
        print_note(f"block {args.block} never starts, so the timeline is that of block {result.trace.block}")
    return result


def simulate_and_trace(job: Job, args: argparse.Namespace) -> Result:
    result = simulate_place(job, args)
    if args.trace is not None and result.trace is None:
        print_note(f"{args.trace} is not written: a rejected configuration has no timeline")
    elif args.trace is not None:
        write_atomically(args.trace, chrome_trace(result))
        if result.trace and result.trace.items:
            print_note(f"{args.trace} holds {place_of(result.trace)}. Choose another with --block and --item")
    return result


def _check(args: argparse.Namespace) -> int:
    def examine(job: Job) -> Check:
        with progress_bar("checking", in_steps=True) as progress:
            return check(job.config, job.chip, all_blocks=args.all_blocks, progress=progress)

    return report_each(jobs(args), args.json, examine)


def _run(args: argparse.Namespace) -> int:
    asked = jobs(args) if args.trace is None else [only_job(args, "--trace")]
    return report_each(asked, args.json, lambda job: simulate_and_trace(job, args))


def _verify(args: argparse.Namespace) -> int:
    def examine(job: Job) -> Verification:
        inputs = args.pattern if args.inputs is None else read_tensor_folder(args.inputs, job.config, job.chip)
        with progress_bar("verifying", in_steps=True) as progress:
            return verify(
                job.config,
                job.chip,
                seed=args.seed,
                inputs=inputs,
                all_blocks=args.all_blocks,
                progress=progress,
            )

    return report_each(jobs(args), args.json, examine)
