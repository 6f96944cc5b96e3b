"""tune."""

import argparse
import math
import re
from typing import TYPE_CHECKING

from explorer.cli.options import Commands, Job, add_cases, add_command, add_constants, flagged_config, jobs
from explorer.cli.output import (
    named,
    print_heading,
    print_json,
    print_lines,
    print_note,
    print_table,
    printable,
    progress_bar,
)
from sim import Check, InputError, simulate
from sim.kernels.registry import kernel_of
from sim.lang.config import spell_value

if TYPE_CHECKING:
    from sim.search.ranking import Candidate, Tuning


def register(commands: Commands) -> None:
    tuning = add_command(commands, "tune", _tune, "find the best constants for a shape")
    add_constants(tuning)
    add_cases(tuning)
    tuning.add_argument("--top", type=_count, default=10, metavar="N", help="how many to list. Default: 10.")


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to 999999999, not {text[:40]!r}")
    return int(text)


def _launches(args: argparse.Namespace) -> int:
    """For a kernel of one head, --batch and --heads count launches that follow each other."""
    counts = {name: getattr(args, name) for name in ("batch", "heads")}
    others = argparse.Namespace(**vars(args) | dict.fromkeys(counts))
    if counts.keys() <= flagged_config(others).constants().keys():
        return 1
    vars(args).update(dict.fromkeys(counts))
    try:
        return math.prod(_count(count) for count in counts.values() if count is not None)
    except argparse.ArgumentTypeError as error:
        raise InputError(f"--batch and --heads {error}") from None


def _tune(args: argparse.Namespace) -> int:
    from sim.search.tune import tune

    launches = _launches(args)
    asked = jobs(args)
    for job in asked:
        kernel_of(job.config).grid(job.config, job.chip).check()
    status = 0
    for job in asked:
        with progress_bar("tuning") as progress:
            tuning = tune(job.config, job.chip, top=args.top, progress=progress)
        (_print_tuning_json if args.json else _print_tuning)(job, tuning, launches)
        status |= not tuning.best
    return status


def _print_tuning_json(job: Job, tuning: "Tuning", launches: int) -> None:
    for rank, candidate in enumerate(tuning.listed, 1):
        record = simulate(candidate.config, job.chip).to_dict() | {
            "rank": rank,
            "gain": candidate.gain,
            "tied": candidate.tied,
            "recommended": candidate is tuning.recommended,
            "needs_edit": candidate.needs_edit,
            "best_without_edit": candidate is tuning.unedited,
            "launches": launches,
            "layer_us": launches * candidate.time_us,
            "dropped": tuning.dropped,
        }
        print_json(named(job, record))
    for sentence in tuning.summary(launches):
        print_note(sentence)


def _print_tuning(job: Job, tuning: "Tuning", launches: int) -> None:
    def columns(candidate: "Candidate") -> dict[str, object]:
        remarks = ["recommended"] * (candidate is tuning.recommended) + ["tied"] * candidate.tied
        remarks += [tuning.grid.edit_mark] * candidate.needs_edit
        return {
            "time µs": f"{candidate.time_us:,.2f}",
            **({"layer µs": f"{launches * candidate.time_us:,.1f}"} if launches > 1 else {}),
            "gain": None if candidate.gain is None else f"{candidate.gain:+.1%}",
            "workspace bytes": f"{candidate.workspace_bytes:,}",
            "evidence": candidate.evidence,
            "": ", ".join([*remarks, *(f"warning: {warning.rule}" for warning in candidate.warnings)]),
        }

    print_heading(job)
    if tuning.best:
        titles = tuning.grid.titles
        rows = (
            [*(spell_value(getattr(c.config, name)) for name in titles), *columns(c).values()] for c in tuning.listed
        )
        print_table([*titles.values(), *columns(tuning.best[0])], rows)
    for sentence in tuning.summary(launches):
        print(printable(sentence))
    _print_builds(tuning)
    print()


def _print_builds(tuning: "Tuning") -> None:
    chosen = tuning.recommended
    fallback = tuning.unedited if chosen and chosen.needs_edit else None
    for title, candidate in (("the recommended one", chosen), ("the best that needs no edit", fallback)):
        if candidate and (lines := Check(candidate.config, tuning.chip, candidate.warnings).upstream_summary()):
            print(f"To build {title}:")
            print_lines(lines)
