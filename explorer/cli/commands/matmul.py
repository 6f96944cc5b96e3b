"""matmul: the second kernel."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from explorer.cli.commands.verdicts import add_replay_flags, add_trace_flags, report_each, simulate_and_trace
from explorer.cli.options import (
    Commands,
    Job,
    Output,
    add_command,
    add_constants,
    flag_of,
    flagged_chip,
    given_constants,
)
from explorer.cli.output import print_note, progress_bar
from sim import Matmul, Result, Verification, verify
from sim.formats.tiling import notes_on_loading, notes_on_saving, parse_tiling, tiling_json, tiling_struct
from sim.lang.config import spell_value
from sim.offers.facts import Facts
from sim.support.files import read_bytes, write_atomically

_MAX_TILING_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class _Outcome(Result):
    """A timed run, with the derived predicates and perhaps a replay."""

    verification: Verification | None

    @property
    def _facts(self) -> dict[str, Any]:
        return self.facts.derived()

    @property
    def _tiles(self) -> str | None:
        if not (experiment := self.verification and self.verification.experiment):
            return None
        rows, cols = experiment.judged.nonzero()
        config: Any = self.config
        count = len(np.unique(experiment.rows[rows] // config.tile_m * config.n + cols // config.tile_n))
        total = -(-config.m // config.tile_m) * -(-config.n // config.tile_n)
        return f"all {total:,}" if count >= total else f"{count:,} of {total:,}"

    def to_dict(self) -> dict[str, Any]:
        replay = self.verification.to_dict() | {"tiles": self._tiles} if self.verification else {}
        return super().to_dict() | replay | {"facts": self._facts}

    def summary(self) -> list[tuple[str, str]]:
        lines = super().summary()
        if self.verification:
            lines += self.verification.numerical_summary()
        derived = ", ".join(f"{label} = {spell_value(value)}" for label, value in self._facts.items())
        return [*lines, ("derived", derived), ("caveat", Facts.kind_for(self.config).caveat)]


def register(commands: Commands) -> None:
    parser = add_command(commands, "matmul", _matmul, "check and time the fused matmul, a reconstruction")
    add_constants(parser, Matmul)
    parser.add_argument("--tiling", metavar="FILE", help="FusionTilingData: the 120-byte struct, or JSON")
    text = "write it: JSON if FILE ends in .json, else the struct"
    parser.add_argument("--write-tiling", type=Output, metavar="FILE", help=text)
    parser.add_argument("--verify", action="store_true", help="also replay the numbers against fp64")
    add_replay_flags(parser)
    add_trace_flags(parser)


def _matmul(args: argparse.Namespace) -> int:
    config, notes = _config(args)
    job = Job(config, flagged_chip(args, config), notes=tuple(notes))
    verification = None
    if args.verify:
        with progress_bar("replaying blocks") as progress:
            verification = verify(config, job.chip, seed=args.seed, all_blocks=args.all_blocks, progress=progress)
    result = simulate_and_trace(job, args)
    if args.write_tiling is not None:
        as_json = Path(args.write_tiling).suffix.lower() == ".json"
        write_atomically(args.write_tiling, tiling_json(config) if as_json else tiling_struct(config))
        for note in notes_on_saving(config):
            print_note(f"{args.write_tiling}: {note}")
    outcome = _Outcome(
        config, job.chip, (verification or result).findings, result.trace, verification, proof=result.proof
    )
    return report_each([job], args.json, lambda _: outcome) | bool(verification and not verification.passed)


def _config(args: argparse.Namespace) -> tuple[Matmul, list[str]]:
    given = given_constants(args)
    flagged = Matmul().replace(given)
    if args.tiling is None:
        return flagged, []
    config = parse_tiling(read_bytes(args.tiling, _MAX_TILING_BYTES), flagged, args.tiling)
    for name, value in config.changes_from(flagged).items():
        if name in given:
            print_note(f"{flag_of(name)} is ignored: {args.tiling} has {config.spell({name: value})}")
    return config, notes_on_loading(flagged, config, args.tiling)
