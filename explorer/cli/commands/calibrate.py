"""calibrate: reproduce the fit of the presets' timing constants."""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from explorer.cli.options import Commands, Output, add_command, add_json
from explorer.cli.output import print_json, print_table, progress_bar
from sim.board import a5
from sim.board.published import CALIBRATE, DATA, LOOSE, PublishedRow, published_rows
from sim.chips import Chip, preset
from sim.lang.config import spell_value
from sim.support.files import protect_input, write_atomically


class _Fit(NamedTuple):
    constants: Mapping[str, float]
    compared: Sequence[tuple[PublishedRow, float]]

    @property
    def arch(self) -> str:
        return str(preset(self.compared[0][0].chip).arch)

    def to_dict(self) -> dict[str, Any]:
        rows = [row._asdict() | {"config": row.config.as_dict(), "predicted_us": time} for row, time in self.compared]
        return {"constants": self.constants, "rows": rows}


def register(commands: Commands) -> None:
    parser = add_command(commands, "calibrate", _calibrate, "fit the timing constants to the published timings again")
    parser.add_argument("-o", "--output", type=Output, metavar="FILE", help="write the constants as TOML")
    add_json(parser)


def _calibrate(args: argparse.Namespace) -> int:
    from sim.board import hbm
    from sim.board.calibration import calibrate, dump_constants, predictor  # loads scipy and numba

    for timings in DATA.iterdir():
        protect_input(str(timings))
    with progress_bar("fitting A2/A3") as progress:
        constants = calibrate(rows := published_rows(), progress)
        on_a2 = _Fit(constants, list(zip(rows, predictor(rows)(constants).tolist(), strict=True)))
    with progress_bar("fitting A5") as progress:
        constants = a5.calibrate(rows := a5.a5_rows(), progress)
        on_a5 = _Fit(constants, list(zip(rows, a5.predict(rows, constants).tolist(), strict=True)))
    of_hbm = hbm.calibrate(rates := hbm.rates())
    reads = [rate._asdict() | {"predicted_gb_s": rate.predicted_gb_s(of_hbm[preset(rate.chip).arch])} for rate in rates]
    if args.json:
        print_json(on_a2.to_dict() | {"a5": on_a5.to_dict(), "hbm": {"constants": of_hbm, "rows": reads}})
    else:
        _print_for_people(on_a2)
        print()
        _print_for_people(on_a5)
        print()
        _print_reads(of_hbm, reads)
    if args.output is not None:
        own = {name: constants[name] for name in a5.FIGURES} | of_hbm[int(on_a5.arch)]
        text = dump_constants({**on_a2.constants, **of_hbm[int(on_a2.arch)]}, {on_a5.arch: own})
        remark = f"# The starting point {a5.STARTING_POINT} states its own {a5.CONSTANT} = {constants[a5.CONSTANT]}.\n"
        write_atomically(args.output, text + remark)
    return 0


def _print_for_people(fit: _Fit) -> None:
    rows = [row for row, _ in fit.compared]
    print(f"{rows[0].config.kernel} on arch {fit.arch}\n")
    units = {name: figure.unit for name, figure in Chip.figures().items()}
    values = ([name, f"{value:g}", units.get(name, "cycles")] for name, value in fit.constants.items())
    print_table(["constant", "value", "unit"], values)
    print()
    specs = rows[0].config.constants()
    varied = [name for name in specs if len({getattr(row.config, name) for row in rows}) > 1]
    titles = ["series", "use", "chip", *(specs[name].label for name in varied), "measured µs", "predicted µs", "error"]
    print_table(titles, (_cells(row, time, varied) for row, time in fit.compared))
    print()
    for use in (CALIBRATE, LOOSE):
        errors = [abs(row.error(time)) for row, time in fit.compared if row.use == use]
        print(f"{len(errors)} {use} rows: mean error {statistics.fmean(errors):.1%}, worst {max(errors):.1%}")


def _print_reads(fitted: Mapping[int, Mapping[str, float]], reads: Sequence[Mapping[str, Any]]) -> None:
    print("reads from HBM, by other people's kernels\n")
    values = ([arch, name, f"{value:g}"] for arch, figures in fitted.items() for name, value in figures.items())
    print_table(["arch", "constant", "value"], values)
    print()
    lines = []
    for read in reads:
        measured, predicted = read["measured_gb_s"], read["predicted_gb_s"]
        rates = f"{measured:,.0f}", f"{predicted:,.0f}", f"{predicted / measured - 1:+.1%}"
        lines.append([read["case"], read["use"], read["chip"], read["row_bytes"] or "", *rates])
    print_table(["case", "use", "chip", "bytes a row", "measured GB/s", "predicted GB/s", "error"], lines)


def _cells(row: PublishedRow, time: float, varied: Sequence[str]) -> list[object]:
    shape = (spell_value(getattr(row.config, name)) for name in varied)
    return [row.series, row.use, row.chip, *shape, f"{row.measured_us:.1f}", f"{time:.1f}", f"{row.error(time):+.1%}"]
