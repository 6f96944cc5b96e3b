"""The page's table of a tuning says all that a click on a row would load."""

import dataclasses
import functools

import pytest

from sim import Attention
from sim.checker.findings import OK, Finding
from sim.search.tune import tune
from tests.explorer.page import Page

SMALL = Attention(s0=32, s1=256, head_size=32, cube_s0=32)
CHANGE = "against the defaults"

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")


@functools.cache
def small_tuning():
    return tune(SMALL, "910B2")


def tuned(config, chip="910B2"):
    page = Page(config, "search", chip)
    page.click("Tune this shape")
    return page


def winner_first(tuning):
    return [tuning.recommended, *(each for each in tuning.best if each is not tuning.recommended)]


def test_one_winner_stands_first_with_its_change_of_time(monkeypatch):
    tuning = dataclasses.replace(small_tuning(), default=small_tuning().simulated[-1])
    monkeypatch.setattr("explorer.views.search.tune", lambda *_, **__: tuning)
    page = tuned(SMALL)
    winner, rows = tuning.recommended, page.table(CHANGE)
    change = winner.time_us / tuning.default.time_us - 1
    assert change < 0
    assert f"Winner: {winner.time_us:.2f} µs, −{-change:.1%} time against the default constants" in page.text
    assert ["winner" in row[""] for row in rows] == [True] + [False] * (len(rows) - 1)
    page.click("Load the winner")
    assert page.store.setup.config == winner.config


def test_a_point_loads_itself_and_of_those_that_overlap_the_recommended_one():
    page = tuned(SMALL)
    rows, times = page.table(CHANGE), page.data("points")["y"]
    page.tap("points", 0)
    assert page.store.result.time_us == pytest.approx(times[0])
    page.tap("points", *range(len(times)))
    assert (page.store.setup.config, page.table(CHANGE)) == (small_tuning().recommended.config, rows)
    page.enter("CAUSAL_MASK", True)
    assert not page.table(CHANGE)


def test_the_rows_that_need_a_source_edit_are_marked():
    tuning, rows = small_tuning(), tuned(SMALL).table(CHANGE)
    assert [tuning.grid.edit_mark in row[""] for row in rows] == [found.needs_edit for found in winner_first(tuning)]
    assert any(found.needs_edit for found in tuning.best)


def test_on_a5_each_row_has_its_mode_and_its_warnings(monkeypatch):
    config, warning = SMALL.replace({"s1": 512, "fifo_mode": 1}), Finding("some-rule", OK, "It may <hang>.")
    tuning = tune(config, "A5")
    for modes in ({0, 1, 2}, {0}):
        first, *others = (each for each in tuning.simulated if each.config.fifo_mode in modes)
        shown = dataclasses.replace(tuning, simulated=[dataclasses.replace(first, warnings=(warning,)), *others])
        monkeypatch.setattr("explorer.views.search.tune", lambda *_, shown=shown, **__: shown)
        page = tuned(config, "A5")
        rows = page.table(CHANGE)
        assert [row["FIFO_MODE"] for row in rows] == [str(each.config.fifo_mode) for each in winner_first(shown)]
        assert ["warning: some-rule" in row[""] for row in rows] == [
            warning in each.warnings for each in winner_first(shown)
        ]
        assert warning.message in page.text
