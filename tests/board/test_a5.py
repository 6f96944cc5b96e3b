import csv

import pytest

from sim import Attention, Matmul, load_chip, simulate
from sim.board import a5
from sim.board.published import CALIBRATE, LOOSE

ROWS = a5.a5_rows()
Lite = type(ROWS[0].config)
SHORT = [row._replace(config=row.config.replace({"s0": 128, "s1": 4096})) for row in ROWS]


def test_the_calibrate_rows_are_within_3_percent():
    rows = [row for row in ROWS if row.use == CALIBRATE]
    assert [row.config.version for row in rows] == ["v3", "v5"]
    assert a5.predict(rows) == pytest.approx([row.measured_us for row in rows], rel=0.03)


def test_v1_is_within_5_percent_unfitted_and_v0_is_as_far_off_as_results_say():
    v0, v1 = rows = [row for row in ROWS if row.config.s0 == 32768]
    of_v0, of_v1 = a5.predict(rows)
    assert of_v1 == pytest.approx(v1.measured_us, rel=0.05)
    assert v0.measured_us / of_v0 == pytest.approx(1.6, abs=0.1)


def test_the_fit_follows_the_calibrate_rows_alone():
    truth = {"event_cycles": 120, "p_cycles": 1400}
    timed = zip(SHORT, a5.predict(SHORT, truth), strict=True)
    rows = [row._replace(measured_us=1.0 if row.use == LOOSE else time) for row, time in timed]
    assert a5.calibrate(rows) == pytest.approx(truth, rel=0.02)


def test_predictions_are_what_simulate_gives():
    assert a5.predict(SHORT[:2]).tolist() == [simulate(row.config, row.chip).time_us for row in SHORT[:2]]


def test_the_rows_are_those_of_the_reference_table(shared):
    with (shared / "data" / "lite_timings.csv").open(encoding="utf-8") as file:
        numbers = ("cores", "mhz", "s0", "s1", "time_us")
        expected = {(row["version"], row["use"], *(float(row[n]) for n in numbers)) for row in csv.DictReader(file)}
    shipped = set()
    for row in ROWS:
        config, chip = row.config, load_chip(row.chip)
        version = config.version + "_unfused" * config.unfused
        shipped.add((version, row.use, chip.cube_cores, chip.mhz, config.s0, config.s1, row.measured_us))
    assert shipped == expected


@pytest.mark.parametrize(
    ("config", "chip", "too_fast"),
    [
        (Lite(version="v0", s0=128, s1=256), "A5", True),
        (Lite(version="v1", s0=128, s1=256), "A5", False),
        (Attention(), load_chip("950DT").edited({"mhz": 1000}, name="mine"), True),
        (Attention(fifo_mode=2, tile_s1=128), "A5", False),
        (Attention(), "910B2", False),
        (Matmul(m=256, n=256, k=256, epilogue="gelu"), "A5", True),
        (Matmul(m=256, n=256, k=256, epilogue="none"), "A5", False),
    ],
)
def test_a_result_says_when_its_data_takes_the_route_that_we_time_too_fast(config, chip, too_fast):
    result = simulate(config, chip)
    assert (result.verdict, result.evidence == "unvalidated") == ("ok", chip != "910B2")
    for shown in (result.to_dict()["notes"], result.summary()):
        assert ("from L0C through global memory" in str(shown)) == too_fast
