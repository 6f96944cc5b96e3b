"""Upstream's revisions on the page."""

from explorer.links import Link, Setup, parameters, read_parameters
from explorer.report import report_html
from explorer.views.files import FilesView
from explorer.views.search import SearchView
from explorer.views.sidebar import Sidebar
from explorer.views.summary import SummaryView
from sim import Attention, Matmul, check
from sim.chips import preset
from tests.explorer.test_views import opened

AUGUST = Attention(revision="2026-08")


def test_one_click_compares_the_revisions_and_the_link_holds_both():
    sidebar = opened(Sidebar, Attention())
    store, buttons = sidebar.store, sidebar._forms["attention"].comparers["revision"]
    assert "Compare with 2026-08" in buttons.object
    buttons.click("2026-08")
    assert (store.baseline.config, store.result.config, store.tab) == (AUGUST, Attention(), "Compare")
    link = Link(Setup(AUGUST, preset("910B2")), store.setup)
    assert parameters(link, store.start)["revision"] == "2026-08"
    assert read_parameters(parameters(link, store.start), store.start, ["timeline"]) == (link, [])


def test_a_dead_period_shows_the_one_in_force():
    sidebar = opened(Sidebar, AUGUST.replace({"cons_sync_period": 3}))
    field = sidebar._forms["attention"]._fields["cons_sync_period"]
    assert field.text != "3"
    assert f"the period in force is {field.text}." in sidebar.store.notes[0]
    assert "the 3 that is set is ignored" in field.shown["fixed"]
    sidebar.store.change({"revision": "2026-03"})
    assert (field.text, field.shown["fixed"]) == ("3", "")


def test_the_page_and_the_report_name_the_revision_and_give_the_notes():
    view = opened(SummaryView, AUGUST.replace({"head_size": 200}))
    for shown in (view._answer.object, report_html(view.store.result)):
        assert "on 910B2, revision 2026-08" in shown
        assert "exact only with the old scale" in shown


def test_files_gives_upstreams_command_or_why_there_is_none():
    files = opened(FilesView, Attention())
    assert files._command.value == check(Attention()).upstream["run_sh"]
    files.store.change({"s0": 384, "s1": 384, "causal_mask": True})
    assert [each.visible for each in files._copies] == [True, False]
    assert "There is no run.sh command" in files._edits.object
    files.store.load(Matmul(m=256, n=256, k=256))
    assert "There is no template line" in files._edits.object


def test_search_marks_the_rows_that_need_a_source_edit():
    search = opened(SearchView, Attention(s0=32, s1=256, head_size=32, cube_s0=32))
    search._start_tuning()
    tuning, rows = search.tuned.value, search._tuning.object.split("<tr data-key")[1:]
    assert [tuning.grid.edit_mark in row for row in rows] == [found.needs_edit for found in tuning.best]
    assert any(found.needs_edit for found in tuning.best)
