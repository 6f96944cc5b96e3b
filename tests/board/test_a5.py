import csv

import pytest

from sim import Attention, Matmul, load_chip, simulate
from sim.board import a5
from sim.board.published import CALIBRATE, LOOSE

ROWS = a5.a5_rows()
SHORT = [row._replace(config=row.config.replace({"s0": 128, "s1": 4096, "causal_mask": False})) for row in ROWS]


@pytest.fixture(scope="module")
def errors():
    """By version, on the longest rows."""
    rows = [row for row in ROWS if row.config.s0 == 131072]
    return {row.config.version: (row.error(time), time) for row, time in zip(rows, a5.predict(rows), strict=True)}


def test_three_of_the_causal_steps_are_fitted_to():
    assert [row.config.version for row in ROWS if row.use == CALIBRATE] == ["v3", "v5", "v03", "v08", "v10"]


def test_each_causal_step_is_within_10_percent(errors):
    assert max(abs(errors[f"v{step:02}"][0]) for step in range(13)) < 0.1


def test_a_fourth_tile_ahead_pays_only_with_fused_functions_and_a_fifth_does_not(errors):
    v08, v09, v10, v11, v12 = (errors[f"v{step:02}"][1] for step in range(8, 13))
    assert v11 < 0.9 * v10
    assert (v09, v12) == pytest.approx((v08, v11), rel=0.01)


def test_the_first_versions_are_within_5_percent_but_for_v0(errors):
    assert max(abs(errors[version][0]) for version in ("v1", "v3", "v5", "v8")) < 0.05
    assert errors["v0"][0] == pytest.approx(-0.35, abs=0.03)  # as docs/reference/accuracy.md says


def test_starting_its_blocks_does_not_outlast_a_small_matmul():
    config = Matmul(m=512, n=512, k=512, tile_m=64, tile_n=64, single_core_m=64, single_core_n=64)
    assert simulate(config, "A5").time_us == pytest.approx(9.75, rel=0.15)


def test_the_fit_follows_the_calibrate_rows_alone():
    truth = {"event_cycles": 90, "flag_delivery_cycles": 320, "p_cycles": 1200}
    timed = zip(SHORT, a5.predict(SHORT, truth), strict=True)
    rows = [row._replace(measured_us=1.0 if row.use == LOOSE else time) for row, time in timed]
    assert a5.calibrate(rows) == pytest.approx(truth, rel=0.02)


def test_predictions_are_what_simulate_gives():
    assert a5.predict(SHORT[:2]).tolist() == [simulate(row.config, row.chip).time_us for row in SHORT[:2]]


def test_the_rows_are_those_of_the_reference_tables(shared):
    def table(name):
        return csv.DictReader((shared / "data" / name).read_text(encoding="utf-8").splitlines())

    expected = {(r["version"], int(r["cores"]), int(r["s0"]), float(r["time_us"])) for r in table("lite_timings.csv")}
    for row in table("lite_causal_timings.csv"):
        length = int(row["shape"].split()[2].partition("x")[0])
        expected.add((f"{row['step']} causal", int(row["cores"]), length, float(row["time_us"])))
    shipped = set()
    for row in ROWS:
        config, chip = row.config, load_chip(row.chip)
        version = config.version + "_unfused" * config.unfused + " causal" * config.causal_mask
        groups = 1 if config.version == "v00" else config.groups or chip.cube_cores
        shipped.add((version, groups, config.s0, row.measured_us))
        assert (chip.mhz, config.s1) == (1650, config.s0)
    assert shipped == expected


def test_the_route_through_global_memory_carries_no_caveat():
    result = simulate(Attention(), "A5")
    assert (result.verdict, result.evidence) == ("ok", "unvalidated")
    assert "too short" not in result.summary()
