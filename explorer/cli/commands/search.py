"""tune."""

import argparse
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from explorer.cli.commands.lengths import print_lengths
from explorer.cli.options import (
    Commands,
    Job,
    add_cases,
    add_command,
    add_constants,
    flagged_config,
    given_constants,
    jobs,
)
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
from sim import Check, InputError
from sim.formats.models import Model, parse_decoder
from sim.kernels.registry import forms_of, taker_of
from sim.offers.search import Search

if TYPE_CHECKING:
    from sim.search.lengths import Length
    from sim.search.ranking import Candidate, Tuning


def register(commands: Commands) -> None:
    tuning = add_command(commands, "tune", _tune, "find the best constants for a shape")
    add_constants(tuning)
    add_cases(tuning)
    tuning.add_argument(
        "--top", type=_count, metavar="N", help="how many to list. Default: 10, or 1 in a table of lengths."
    )


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to 999999999, not {text[:40]!r}")
    return int(text)


def _launches(args: argparse.Namespace) -> int:
    """For a kernel of one head, --batch and --heads count launches that follow each other."""
    counts = {name: getattr(args, name) for name in ("batch", "heads")}
    others = argparse.Namespace(**vars(args) | dict.fromkeys(counts))
    if args.model or counts.keys() <= flagged_config(others).constants().keys():
        return 1
    vars(args).update(dict.fromkeys(counts))
    try:
        return math.prod(_count(count) for count in counts.values() if count is not None)
    except argparse.ArgumentTypeError as error:
        raise InputError(f"--batch and --heads {error}") from None


def _tune(args: argparse.Namespace) -> int:
    from sim.search.lengths import tune_length

    launches = _launches(args)
    asked = jobs(args)
    for job in asked:
        Search.of(job.config, job.chip).grid().check()
    kinds = {type(job.config) for job in asked}
    is_table = bool(args.cases or args.case[1:]) and len(kinds) == 1 and forms_of(asked[0].config).is_of_layers
    model = _model(args, asked) if is_table else None
    top, rows = args.top or (1 if is_table else 10), []
    try:
        for number, job in enumerate(asked, 1):
            with progress_bar(f"tuning {number} of {len(asked)}" if asked[1:] else "tuning") as progress:
                row = tune_length(
                    job.config, job.chip, top=top, progress=progress, exact=args.exact, model=model, records=args.json
                )
            rows.append(row)
            if args.json:
                _print_tuning_json(job, row, launches)
            elif top > 1 or not is_table:
                _print_tuning(job, row, launches)
    finally:  # an interrupt, or a later row's failure, must not cost the finished rows
        if rows and is_table and not args.json:
            print_lengths(asked, rows)
    return int(not all(row.best for row in rows))


def _model(args: argparse.Namespace, asked: Sequence[Job]) -> Model | None:
    """If a model's table has decoding rows, and the user has not chosen the kernel for them."""
    if args.kernel or not args.model or not any(taker_of(job.config.as_dict()) for job in asked):
        return None
    path, read = args.model
    return Model(flagged_config(args), parse_decoder(read(), path, given_constants(args)).config)


def _print_tuning_json(job: Job, row: "Length", launches: int) -> None:
    tuning = row.tuning
    for rank, candidate in enumerate(tuning.listed, 1):
        record = tuning.record_of(candidate) | {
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
        print_json(named(job, record | row.to_dict(candidate)))
    for sentence in tuning.summary(launches):
        print_note(sentence)


def _print_tuning(job: Job, row: "Length", launches: int) -> None:
    tuning = row.tuning

    def columns(candidate: "Candidate") -> dict[str, object]:
        remarks = ["recommended"] * (candidate is tuning.recommended) + ["tied"] * candidate.tied
        remarks += [tuning.grid.edit_mark] * candidate.needs_edit
        return {
            "time µs": f"{candidate.time_us:,.2f}",
            **({"layer µs": f"{launches * candidate.time_us:,.1f}"} if launches > 1 else {}),
            **({"of peak": f"{row.peak_share(candidate):.1%}"} if row.beside else {}),
            "gain": None if candidate.gain is None else f"{candidate.gain:+.1%}",
            "workspace bytes": f"{candidate.workspace_bytes:,}",
            "evidence": candidate.evidence,
            "": ", ".join([*remarks, *(f"warning: {warning.rule}" for warning in candidate.warnings)]),
        }

    print_heading(job._replace(config=tuning.config))
    if tuning.best:
        titles = tuning.grid.titles
        rows = ([*(tuning.grid.cell(c.config, name) for name in titles), *columns(c).values()] for c in tuning.listed)
        print_table([*titles.values(), *columns(tuning.best[0])], rows)
    for sentence in (*tuning.summary(launches), *map(str, row.beside.values())):
        print(printable(sentence))
    _print_builds(tuning)
    print(flush=True)


def _print_builds(tuning: "Tuning") -> None:
    chosen = tuning.recommended
    fallback = tuning.unedited if chosen and chosen.needs_edit else None
    for title, candidate in (("the recommended one", chosen), ("the best that needs no edit", fallback)):
        if candidate and (lines := Check(candidate.config, tuning.chip, candidate.warnings).upstream_summary()):
            print(f"To build {title}:")
            print_lines(lines)
