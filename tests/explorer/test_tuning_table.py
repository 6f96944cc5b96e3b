"""The page's table of a tuning says all that a click on a row would load."""

import dataclasses
import re

from markupsafe import escape

from explorer.views.search import SearchView, _tuning_markup
from sim import Attention
from sim.checker.findings import OK, Finding
from tests.explorer.test_views import opened


def cells(markup, tag):
    return [re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", row) for row in re.findall("<tr.*?</tr>", markup)]


def test_on_a5_each_row_has_its_mode_and_its_warnings():
    search = opened(SearchView, Attention(s0=32, s1=512, head_size=32, cube_s0=32, fifo_mode=1), "A5")
    search._start_tuning()
    tuning, warning = search.tuned.value, Finding("some-rule", OK, "It may <hang>.")
    for modes in ({0, 1, 2}, {0}):
        first, *others = (each for each in tuning.simulated if each.config.fifo_mode in modes)
        shown = dataclasses.replace(tuning, simulated=[dataclasses.replace(first, warnings=(warning,)), *others])
        markup = _tuning_markup(shown)
        column, rows = cells(markup, "th")[0].index("FIFO_MODE"), cells(markup, "td")[1:]
        assert [row[column] for row in rows] == [str(each.config.fifo_mode) for each in shown.best]
        assert ["warning: some-rule" in row[-1] for row in rows] == [True] + [False] * (len(rows) - 1)
        assert escape(warning.message) in markup
