"""Upstream's revisions on the page."""

from explorer.links import Link, Setup, parameters, read_parameters
from sim import Attention, Matmul, check
from sim.chips import preset
from tests.explorer.page import Page

COMMAND = "As upstream's flags"
AUGUST = Attention(revision="2026-08")


def test_one_click_compares_the_revisions_and_the_link_holds_both():
    page = Page(Attention())
    store = page.store
    page.click("Compare with 2026-08")
    assert page.table("baseline") == [{"": "revision", "baseline": "2026-08", "current": "2026-03"}]
    link = Link(Setup(AUGUST, preset("910B2")), store.setup)
    assert parameters(link, store.start)["revision"] == "2026-08"
    assert read_parameters(parameters(link, store.start), store.start, ["timeline"]) == (link, [])


def test_a_dead_period_shows_the_one_in_force():
    page = Page(AUGUST.replace({"cons_sync_period": 3}))
    field = page.widget("CV_FIFO_CONS_SYNC_PERIOD")
    assert field.text != "3"
    assert f"the period in force is {field.text}." in page.text
    assert "the 3 that is set is ignored" in field.shown["fixed"]
    page.enter("revision", "2026-03")
    assert (field.text, field.shown["fixed"]) == ("3", "")


def test_the_page_and_the_report_name_the_revision_and_give_the_notes():
    page = Page(AUGUST.replace({"head_size": 200}), "files")
    for shown in (page.text, page.save("Save report")):
        assert "on 910B2, revision 2026-08" in shown
        assert "exact only with the old scale" in shown


def test_files_gives_upstreams_command_or_why_there_is_none():
    page = Page(Attention(), "files")
    assert page.widget(COMMAND).value == check(Attention()).upstream["run_sh"]
    page.store.change({"s0": 384, "s1": 384, "causal_mask": True})
    assert (page.widget(COMMAND), "<384, 128, 384" in page.widget("As a template line").value) == (None, True)
    assert "There is no run.sh command" in page.text
    page.store.load(Matmul(m=256, n=256, k=256))
    assert "There is no template line" in page.text
