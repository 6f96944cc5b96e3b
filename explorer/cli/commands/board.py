"""compare and fit: the user's own measurements."""

import argparse
import dataclasses
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from explorer.cli.options import (
    Commands,
    Job,
    Output,
    add_command,
    add_constants,
    flagged_case,
    flagged_chip,
    given_constants,
    read_text,
)
from explorer.cli.output import print_heading, print_json, print_lines, print_note, printable, progress_bar
from sim import Chip, InputError
from sim.board.compare import Comparison, each_comparison
from sim.chips import dump_chip
from sim.formats.measurements import Measurements, parse_measurements
from sim.formats.subjects import KERNEL
from sim.offers.facts import EVIDENCE_NOTES
from sim.support.files import write_atomically
from sim.support.progress import counted

_FILES = "report.csv, a CSV with time_us, or the profiler's op_summary, kernel_details, OpBasicInfo or PipeUtilization"


def register(commands: Commands) -> None:
    comparing = add_command(commands, "compare", _compare, "put your measurements beside the predictions")
    fitting = add_command(commands, "fit", _fit, "write a chip file fitted to your measurements")
    for parser in (comparing, fitting):
        parser.add_argument("file", metavar="FILE", help=f"{_FILES}. Flags supply the constants that it lacks.")
        parser.add_argument("--op", default="", metavar="NAME", help="a profile's rows of this type or name")
        add_constants(parser)
    fitting.add_argument("-o", "--output", type=Output, required=True, metavar="CHIP.toml", help="the file for --chip")


def _chip_and_measurements(args: argparse.Namespace) -> tuple[Chip, Measurements]:
    flagged = flagged_case(args)
    base = flagged.config
    chip, named = flagged_chip(args, base), [*given_constants(args), *[KERNEL] * bool(args.kernel)]
    named += ["head_size"] * bool(args.model)  # it holds on every device, among which the heads may be divided
    measurements = parse_measurements(read_text(args.file), base, args.file, op=args.op, flagged=named)
    measurements = dataclasses.replace(measurements, notes=(*flagged.notes, *measurements.notes))
    for note in measurements.notes:
        if args.json:
            print_note(note)
        else:
            print(f"note: {printable(note)}")
    return chip, measurements


def _compare(args: argparse.Namespace) -> int:
    chip, measurements = _chip_and_measurements(args)
    errors = []
    with progress_bar("simulating") as progress:
        # On a terminal the rows themselves show the progress, and a bar would break into them.
        shown = None if sys.stdout.isatty() else progress
        for comparison in each_comparison(measurements, chip, progress=shown, exact=args.exact):
            if args.json:
                print_json(comparison.to_dict() | {"notes": [*measurements.notes, *comparison.notes]})
            else:
                _print_comparison(comparison)
            if comparison.error is not None and not comparison.measurement.failed:
                errors.append(abs(comparison.error))
    if not args.json:
        print(_overall(errors, len(measurements.rows)))
        if others := ", ".join(dict.fromkeys(row.other_kernel for row in measurements.rows if row.other_kernel)):
            print(printable(f"{others} is another kernel, so that is a difference between kernels as well."))
    return 0


def _print_comparison(comparison: Comparison) -> None:
    result, measurement = comparison.result, comparison.measurement
    print_heading(Job(result.config, result.chip, measurement.name, comparison.notes))
    span = "" if measurement.includes_launch else ", without the launch"
    span += f"; measured on another kernel, {measurement.other_kernel}" * bool(measurement.other_kernel)
    print_lines(
        [
            ("verdict", result.verdict),
            *((finding.severity, finding.message) for finding in result.findings),
            ("time", _beside(comparison.measured_us, comparison.predicted_us) + span),
            *((pipe, _beside(*times)) for pipe, times in comparison.pipes.items()),
            ("evidence", f"{result.evidence}: {EVIDENCE_NOTES[result.evidence]}"),
        ]
    )


def _beside(measured: float | None, predicted: float | None) -> str:
    left, right = ("none" if time is None else f"{time:,.2f} µs" for time in (measured, predicted))
    error = f" ({predicted / measured - 1:+.1%})" if measured and predicted else ""
    return f"measured {left}, predicted {right}{error}"


def _overall(errors: Sequence[float], total: int) -> str:
    if not errors:
        return "No run that passed has both a measured and a predicted time."
    rows = f"{len(errors):,} of {counted(total, 'row')}"
    return f"Over {rows}, the mean error is {statistics.fmean(errors):.1%} and the largest {max(errors):.1%}."


def _fit(args: argparse.Namespace) -> int:
    from sim.board.fit import fit

    if Path(args.output).suffix.lower() == ".ini":
        raise InputError(
            f"cannot write {args.output}: a chip file is TOML, and --chip would read an .ini as the vendor's"
        )
    chip, measurements = _chip_and_measurements(args)
    with progress_bar("fitting") as progress:
        fitted = fit(measurements, chip, progress, exact=args.exact)
    write_atomically(args.output, dump_chip(fitted.chip))
    if args.json:
        print_json(fitted.to_dict() | {"output": args.output})
        return 0
    for sentence in fitted.summary():
        print(printable(sentence))
    path = args.output if set(args.output) & set("./\\") else f"./{args.output}"  # a bare word names a preset
    print(printable(f"Wrote {fitted.chip.name}. Use it with --chip {path}"))
    return 0
