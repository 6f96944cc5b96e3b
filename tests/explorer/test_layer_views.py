import numpy as np
import pytest

from explorer.charts.items import ItemMap
from explorer.links import Setup
from explorer.state import Store
from sim import InputError, Layer, load_chip, simulate
from sim.formats.models import parse_lengths

THREE_TILES_AN_ITEM = Layer(heads=3, s1=1536, groups=1)


def test_an_item_stays_chosen_until_it_is_gone():
    store = Store(Setup(THREE_TILES_AN_ITEM, load_chip("910B2")))
    store.load(block=0, item=2)
    store.change({"qk_preload": 2})
    assert (store.item, store.result.trace.item) == (2, 2)
    store.change({"heads": 2})
    assert (store.block, store.item, store.result.trace.item) == (0, None, None)
    assert "no item 2" in store.message


def test_too_many_items_are_sampled_until_a_zoom_leaves_few():
    trace, chart = simulate(Layer(batch=100, heads=120, s1=512, groups=2)).trace, ItemMap()
    chart.show(trace)
    assert chart.is_sampled
    assert len(chart.source.data["text"]) < len(trace.items.end)
    assert chart.item_at(trace.items.end[7] - 0.01, 0) == (0, 7)
    chart.redraw((0, trace.launch.duration / 5))
    assert np.isin(chart.source.data["begin"], trace.items.start).all()


def test_typed_lengths():
    assert [(c.s0, c.s1) for c in parse_lengths("512, 1 × 4096;3000", Layer())] == [(512, 512), (1, 4096), (3000, 3000)]
    for text in ("", "1,024", "4k", "1x2x3", "0"):
        with pytest.raises(InputError):
            parse_lengths(text, Layer())
