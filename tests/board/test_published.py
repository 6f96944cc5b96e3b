import csv
import statistics

import pytest

from sim import Attention, InputError, load_chip, simulate
from sim.board.published import CALIBRATE, method_of, predicted_us, predictions, published_rows
from sim.kernels.attention.offers import MEASURED_CHIP, MEASURED_RANGES


def test_the_calibrate_rows_are_predicted_within_4_percent():
    errors = [abs(row.error(time)) for row, time in predictions() if row.use == CALIBRATE]
    assert len(errors) == 20
    assert statistics.fmean(errors) <= 0.04
    assert max(errors) <= 0.10


def test_the_rows_of_this_kernel_that_are_not_fitted_come_within_5_percent():
    others = [(row, time) for row, time in predictions() if row.use != CALIBRATE and row.series != "simplified"]
    assert len(others) == 24
    assert statistics.fmean(abs(row.error(time)) for row, time in others) <= 0.05


def test_predictions_are_what_simulate_gives():
    row, time = predictions()[0]
    assert time == simulate(row.config, row.chip).time_us


def test_a_configuration_without_a_time_is_bad_input():
    with pytest.raises(InputError, match=r"no time on 910B2: its verdict is deadlock"):
        predicted_us(Attention(s1=8192, qk_preload=13), load_chip("910B2"))


def test_the_measured_ranges_are_those_of_the_rows():
    rows = published_rows()
    assert {row.chip for row in rows} == {MEASURED_CHIP}
    varied = {name for row in rows for name in row.config.changes_from(Attention())}
    values = {name: [getattr(row.config, name) for row in rows] for name in varied}
    assert {name: (min(column), max(column)) for name, column in values.items()} == MEASURED_RANGES


@pytest.mark.parametrize(
    ("config", "chip", "evidence"),
    [
        (Attention(s0=1024, s1=4096), "910B2", "measured"),
        (Attention(tile_s1=512), "910B2", "extrapolated"),
        (Attention(s0=4096), "910B2", "extrapolated"),
        (Attention(causal_mask=True), "910B2", "extrapolated"),
        (Attention(), "A5", "unvalidated"),
    ],
)
def test_evidence_says_whether_a_board_has_run_anything_like_it(config, chip, evidence):
    assert simulate(config, chip).evidence == evidence


def test_every_row_has_a_source_and_plot_readings_say_so():
    for row in published_rows():
        assert "@" in row.source
        assert row.source.endswith(".png") == method_of(row.series).startswith("Model-read")


def test_the_rows_are_those_of_the_reference_table(shared):
    with (shared / "data" / "timings.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    names = Attention.constants().keys() & table[0].keys()
    expected = [(Attention().replace({n: r[n] for n in names}), r["soc"], float(r["time_us"]), r["use"]) for r in table]
    shipped = [(row.config, row.chip, row.measured_us, row.use) for row in published_rows()]
    assert sorted(shipped, key=repr) == sorted(expected, key=repr)
