import pytest

from sim.board.hbm import FIGURES, calibrate, rates
from sim.board.published import CALIBRATE, LOOSE
from sim.chips import preset


def test_the_fit_follows_the_measurements_and_ignores_the_rows_held_out():
    truth = {"hbm_efficiency": 0.7, "miss_overhead_bytes": 60}
    rows = [row._replace(measured_gb_s=1 if row.use == LOOSE else row.predicted_gb_s(truth)) for row in rates()]
    assert {row.use for row in rows} == {CALIBRATE, LOOSE}
    assert calibrate(rows) == {2201: truth, 3510: truth}


def test_one_wild_row_hardly_moves_it():
    *rows, last = (row for row in rates() if row.use == CALIBRATE and preset(row.chip).arch == 3510)
    (fitted,) = calibrate([*rows, last._replace(measured_gb_s=300)]).values()
    assert fitted["hbm_efficiency"] == pytest.approx(preset("A5").hbm_efficiency, rel=0.03)


def test_an_arch_without_timings_inherits_the_figures_and_says_so():
    assert set(FIGURES) <= set(preset("310P3").marked("inherited"))
