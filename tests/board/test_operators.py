"""Our kernels beside the published timings of other people's."""

import csv

import pytest

from sim import check
from sim.board.operators import ABSORBED, LATENT, LONG_PREFILL, STREAMING, agreements, operator_rows, predictions


def agreement(group, chip):
    (found,) = (each for each in agreements(predictions()) if (each.group, each.chip) == (group, chip))
    assert len(found.ratios) == found.rows
    return found


@pytest.mark.parametrize(("chip", "limit"), [("910B2", 0.10), ("950PR_9579", 0.07)])
def test_decoding_that_streams_its_cache_takes_what_boards_take(chip, limit):
    assert agreement(STREAMING, chip).median_error <= limit


@pytest.mark.parametrize("chip", ["910B2", "950PR_9579"])
def test_latent_decoding_is_near_the_vendors(chip):
    assert all(0.5 <= ratio <= 1.4 for ratio in agreement(LATENT, chip).ratios)


def test_the_tuned_layer_is_near_the_vendors_on_a5():
    assert all(0.75 <= ratio <= 1.5 for ratio in agreement(LONG_PREFILL, "950PR_9579").ratios)
    rows = [row for row in operator_rows() if (row.group, row.chip.name) == (LONG_PREFILL, "950PR_9579")]
    assert {check(row.config, row.chip).verdict for row in rows} == {"ok"}


def test_only_prefill_in_the_absorbed_form_has_no_time():
    assert {each.row.group for each in predictions() if each.time_us is None} == {ABSORBED}


def test_no_published_row_is_left_out(shared):
    with (shared / "data" / "operator_timings.csv").open(encoding="utf-8") as file:
        published = [(float(row["time_us"]), int(row["batch"]), int(row["s1"])) for row in csv.DictReader(file)]
    assert [(row.measured_us, row.problem["batch"], row.problem["s1"]) for row in operator_rows()] == published
