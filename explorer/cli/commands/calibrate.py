"""calibrate: reproduce the fit of the presets' timing constants."""

import argparse
import statistics
from collections.abc import Mapping, Sequence

from explorer.cli.options import Commands, add_command, add_json
from explorer.cli.output import print_json, print_table, progress_bar
from sim.accuracy.published import CALIBRATE, LOOSE, PublishedRow, published_rows
from sim.chips import Chip
from sim.files import write_atomically

Compared = Sequence[tuple[PublishedRow, float]]


def register(commands: Commands) -> None:
    parser = add_command(commands, "calibrate", _calibrate, "fit the timing constants to the published timings again")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the constants as TOML")
    add_json(parser)


def _calibrate(args: argparse.Namespace) -> int:
    from sim.accuracy.calibration import calibrate, dump_constants, predictor  # loads scipy and numba

    rows = published_rows()
    with progress_bar("fitting") as progress:
        constants = calibrate(rows, progress)
    compared = list(zip(rows, predictor(rows)(constants).tolist(), strict=True))
    (_print_as_json if args.json else _print_for_people)(constants, compared)
    if args.output is not None:
        write_atomically(args.output, dump_constants(constants))
    return 0


def _print_as_json(constants: Mapping[str, float], compared: Compared) -> None:
    rows = [row._asdict() | {"config": row.config.as_dict(), "predicted_us": time} for row, time in compared]
    print_json({"constants": constants, "rows": rows})


def _print_for_people(constants: Mapping[str, float], compared: Compared) -> None:
    units = {name: figure.unit for name, figure in Chip.figures().items()}
    print_table(["constant", "value", "unit"], ([name, f"{value:g}", units[name]] for name, value in constants.items()))
    print()
    titles = ["series", "use", "S0", "S1", "period", "measured µs", "predicted µs", "error"]
    print_table(titles, (_cells(row, time) for row, time in compared))
    print()
    for use in (CALIBRATE, LOOSE):
        errors = [abs(row.error(time)) for row, time in compared if row.use == use]
        print(f"{len(errors)} {use} rows: mean error {statistics.fmean(errors):.1%}, worst {max(errors):.1%}")


def _cells(row: PublishedRow, time: float) -> list[object]:
    shape = row.config.s0, row.config.s1, row.config.cons_sync_period
    return [row.series, row.use, *shape, f"{row.measured_us:.1f}", f"{time:.1f}", f"{row.error(time):+.1%}"]
