import numpy as np
import pytest

from explorer.charts.detail import visible_bars


def pulses(count, duty, key_length):
    begin = np.arange(count, dtype=float)
    return np.zeros(count, int), begin, begin + duty, np.arange(count) // key_length


def test_a_few_bars_stay_single_and_only_the_visible_ones_are_sent():
    bars = visible_bars(*pulses(10_000, 1, 10), (100.5, 110.5), singles=50, most=100)
    assert bars.first.tolist() == list(range(100, 111))
    assert set(bars.size) == {1}


def test_many_bars_merge_by_key():
    bars = visible_bars(*pulses(1000, 1, 10), (0, 1000), singles=50, most=200)
    assert bars.size.tolist() == [10] * 100
    assert (bars.end - bars.begin).tolist() == [10] * 100


def test_a_gap_that_can_be_seen_is_never_painted_over():
    bars = visible_bars(*pulses(100, 0.5, 10), (0, 100), singles=50, most=200)
    assert (bars.end - bars.begin).sum() == 50


def test_sampling_keeps_the_limit_and_the_busy_share():
    bars = visible_bars(*pulses(100_000, 0.3, 1), (0, 100_000), singles=50, most=1000)
    assert len(bars.first) <= 1000
    assert (bars.end - bars.begin).sum() == pytest.approx(30_000, rel=0.1)
