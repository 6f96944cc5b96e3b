"""calibrate: reproduce the fit of the presets' timing constants."""

import argparse
import statistics
from collections.abc import Mapping, Sequence

from explorer.cli.options import Commands, add_command, add_json
from explorer.cli.output import print_json, print_table, progress_bar
from sim.board.published import CALIBRATE, LOOSE, PublishedRow, published_rows
from sim.chips import Chip
from sim.files import write_atomically

Compared = Sequence[tuple[PublishedRow, float]]


def register(commands: Commands) -> None:
    parser = add_command(commands, "calibrate", _calibrate, "fit the timing constants to the published timings again")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the constants as TOML")
    add_json(parser)


def _calibrate(args: argparse.Namespace) -> int:
    from sim.board.calibration import calibrate, dump_constants, predictor  # loads scipy and numba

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
    specs = compared[0][0].config.constants()
    varied = [name for name in specs if len({getattr(row.config, name) for row, _ in compared}) > 1]
    titles = ["series", "use", *(specs[name].label for name in varied), "measured µs", "predicted µs", "error"]
    print_table(titles, (_cells(row, time, varied) for row, time in compared))
    print()
    for use in (CALIBRATE, LOOSE):
        errors = [abs(row.error(time)) for row, time in compared if row.use == use]
        print(f"{len(errors)} {use} rows: mean error {statistics.fmean(errors):.1%}, worst {max(errors):.1%}")


def _cells(row: PublishedRow, time: float, varied: Sequence[str]) -> list[object]:
    shape = (getattr(row.config, name) for name in varied)
    return [row.series, row.use, *shape, f"{row.measured_us:.1f}", f"{time:.1f}", f"{row.error(time):+.1%}"]
