"""What a Python user writes in place of each command."""

from pathlib import Path

import explorer.cli  # noqa: F401  # holds BLAS to one thread, as in the commands
from benchmarks.problems import Problem
from explorer.report import report_html
from sim import Attention, check, explain, load_kernel, record, simulate, sync, verify
from sim.board.compare import compare
from sim.board.fit import fit
from sim.checker.findings import OK
from sim.formats.measurements import parse_measurements
from sim.kernels.registry import config_class
from sim.search.sweep import grid, sweep
from sim.search.tune import tune


def warm_up() -> None:
    """Loads the compiled loops."""
    simulate(Attention(s1=512, qk_preload=2))


def call(problem: Problem, command: str, source: str, measurements: Path | None) -> None:
    """Results work out much only when asked, so each is asked for what the command prints."""
    kind = load_kernel(source) if problem.kernel.suffix else config_class(source)
    config, chip = kind().replace(problem.constants), problem.kernel.chip
    if measurements:
        rows = parse_measurements(measurements.read_text(), config, measurements.name)
        _ = fit(rows, chip).summary() if command == "fit" else [each.to_dict() for each in compare(rows, chip)]
    elif command == "sync --patch":
        sync(config, chip).patch.summary()
    elif command == "program":
        record(config, chip)
    elif command == "report":
        report_html(simulate(config, chip))
    elif command == "tune":
        tune(config, chip).summary()
    elif command == "sweep":
        list(sweep(grid(config, {problem.axis: problem.neighbours}), chip=chip))
    else:
        answer = {"run": simulate, "check": check, "verify": verify, "explain": explain, "sync": sync}[command]
        if (verdict := answer(config, chip).to_dict()["verdict"]) != OK:  # type: ignore[operator]
            raise ValueError(f"the verdict is {verdict}")
