"""The breakdown, the what-ifs and the change, on the page and in the report."""

import asyncio

import pytest

from sim import Attention, explain, simulate
from sim.chips import preset
from tests.explorer.page import Page

SMALL = Attention(s1=512)


def doublings(page):
    bars = page.data("what ifs")
    return dict(zip(bars["name"], bars["right"], strict=True))


def test_the_causes_end_at_the_time_and_each_what_if_is_drawn():
    page = Page(SMALL, "stalls")
    page.enter("S1", 1024)
    assert page.data("causes")["right"][-1] == pytest.approx(page.store.result.time_us)
    assert doublings(page) == {each.resource: each.time_us for each in explain(page.store.result.config).doublings}


def test_what_ifs_wait_for_their_tab_and_the_repaint_and_a_newer_change_drops_them():
    page = Page(SMALL)

    def is_asking():
        return "Simulating what-ifs" in map(str, page.store.jobs.running)

    async def steps():
        assert page.show("stalls").data("causes")["name"]
        assert (is_asking(), doublings(page)) == (False, {})
        while not is_asking():
            await asyncio.sleep(0)
        page.enter("S1", 768)
        assert not is_asking()
        while not doublings(page):
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(steps(), 60))
    expected = simulate(Attention(s1=768)).time_us - preset("910B2").launch_us / 2
    assert doublings(page)["launch"] == pytest.approx(expected)


def test_compare_and_the_report_attribute_the_change():
    page = Page(SMALL, "compare")
    page.click("Pin as baseline")
    page.enter("CUBE_S0", 64)
    store, (*parts, whole) = page.store, page.data("change")["right"]
    assert sum(parts) == pytest.approx(whole) == store.result.time_us - store.baseline.time_us
    report = page.show("files").save("Save report")
    assert explain(store.result.config, baseline=SMALL).attribution in report
    assert "no such chip was measured" in report


def test_a_prediction_does_not_read_as_a_measurement():
    page = Page(Attention())
    assert page.store.result.evidence == "measured"
    assert page.styled("fa-evidence") == ["within the measured range"]
