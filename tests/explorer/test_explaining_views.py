"""The breakdown, the what-ifs and the change, on the page and in the report."""

import asyncio

import pytest

from explorer.links import Setup
from explorer.markup import summary
from explorer.report import report_html
from explorer.state import Store
from explorer.views.compare import CompareView
from explorer.views.stalls import StallsView
from sim import Attention, explain, simulate
from sim.chips import preset

SMALL = Attention(s1=512)


@pytest.fixture
def store():
    store = Store(Setup(SMALL, preset("910B2")))
    store.load()
    return store


def test_the_causes_end_at_the_time_and_what_ifs_wait_for_their_tab(store):
    view = StallsView(store)
    store.change({"s1": 1024})
    assert view.what_ifs.value is None
    view.open()
    assert view.causes.source.data["right"][-1] == pytest.approx(store.result.time_us)
    drawn = dict(zip(view.doublings.source.data["name"], view.doublings.source.data["right"], strict=True))
    assert drawn == {each.resource: each.time_us for each in explain(store.result.config).doublings}


def test_what_ifs_come_after_the_repaint_and_a_newer_change_drops_them(store):
    view = StallsView(store)

    async def steps():
        store.jobs.displayed = True
        view.open()
        assert view.causes.source.data["name"]
        assert not view.what_ifs.stands
        while view.what_ifs not in store.jobs.running:
            await asyncio.sleep(0)
        store.change({"s1": 768})
        assert view.what_ifs not in store.jobs.running
        while view.what_ifs.value is None:
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(steps(), 60))
    launch = next(each for each in view.what_ifs.value if each.resource == "launch")
    assert launch.time_us == pytest.approx(simulate(Attention(s1=768)).time_us - preset("910B2").launch_us / 2)


def test_compare_and_the_report_attribute_the_change(store):
    view = CompareView(store)
    view.open()
    store.pin(store.setup)
    store.change({"cube_s0": 64})
    *parts, whole = view.change.source.data["right"]
    assert sum(parts) == pytest.approx(whole) == store.result.time_us - store.baseline.time_us
    page = report_html(store.result, store.baseline)
    assert explain(store.result.config, baseline=SMALL).attribution in page
    assert "no such chip was measured" in page


def test_a_prediction_does_not_read_as_a_measurement():
    result = simulate(Attention())
    assert result.evidence == "measured"
    assert ">within the measured range<" in summary.headline(result)
