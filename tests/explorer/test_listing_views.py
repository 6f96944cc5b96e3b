"""The views with a listing on show."""

import re

import pytest
from bokeh.document import Document

from explorer import Explorer
from explorer.charts.buffer_map import BufferMap
from explorer.charts.marks import marks
from explorer.dashboard import TABS
from explorer.links import Link, Setup, parameters, read_parameters
from explorer.markup.inspector import gap_inspection, inspection
from explorer.state import Store
from explorer.views import listings
from explorer.views.accuracy import AccuracyView
from explorer.views.sidebar import Sidebar
from explorer.views.summary import SummaryView
from sim import Attention, record, simulate
from sim.analysis.stalls import stalls
from sim.answers.run import setup_of
from sim.chips import preset
from sim.formats.listings import parse_listing
from tests.attention.shapes import A2, A5, small
from tests.checker.programs import Editor
from tests.explorer.page import Page
from tests.explorer.test_own_kernel import MINIMAL, TWICE, serve

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

CHIP = preset(A2)


def racing():
    return Editor(small(s0=32), block=1).without("cube", "set MTE1 M 0", "wait MTE1 M 0").listing


def rewritten(pattern, replacement=""):
    return parse_listing(re.sub(pattern, replacement, Editor(small()).text, flags=re.M), "<b>.txt")


@pytest.mark.thorough
def test_every_view_follows_every_kind_of_listing():
    store = Store(Setup(small(), CHIP))
    store.pin(store.setup)
    views = [kind(store) for kind in {*TABS.values(), Sidebar, SummaryView} - {AccuracyView}]
    for view in views:
        view.open().get_root(Document())
    cases = [
        (racing(), "wrong"),
        (rewritten(r" in=\S+|^#: (kernel|flag|ring|buffer .*\"(L|UB)).*"), "ok"),
        (rewritten(r"^[a-z].*"), "wrong"),
        (rewritten(r"^set .*"), "deadlock"),
        (small(), "ok"),
    ]
    for config, verdict in cases:
        store.load(setup_of(config, CHIP)[0])
        assert (store.result.verdict, store.message) == (verdict, "")


def test_the_timeline_marks_the_instructions_that_race():
    result = simulate(racing())
    labels = [mark["text"] for mark in marks(result, 10) if mark["text"]]
    assert labels == ["QK 0: extract races on left operand", "QK 0: mmad races on left operand"]


@pytest.mark.parametrize(
    ("pattern", "replacement", "label"),
    [(r"^store o@\d+", "store o@0", "o (shared tensor)"), (r"^(#: buffer .*L0A|.* MTE1 M ).*", "", "L0A")],
)
def test_the_buffer_map_marks_a_race_outside_any_buffer(pattern, replacement, label):
    chart = BufferMap()
    chart.show(simulate(rewritten(pattern, replacement)))
    clashes = chart.clashes.data
    assert (clashes["left"][0], clashes["right"][0]) == (0, 100)
    assert chart.figure.yaxis[0].major_label_overrides[clashes["row"][0]].startswith(label)


def test_the_inspector_names_barriers_and_lines():
    trace = simulate(rewritten(r"^wait MTE2 V 0", "barrier ALL")).trace
    idle = stalls(trace)
    assert "barrier ALL (the core" in gap_inspection(
        trace, idle.where(idle.cause == trace.launch.causes.index("barrier"))
    )
    assert re.search(r"&lt;b&gt;\.txt:\d+", inspection(trace, int(trace.work.row[0])))


def test_a_saved_listing_loads_and_compares_with_the_unedited_block():
    page = Page(small(s0=32), chip=CHIP)
    page.enter("Block (0–1)", 1)
    page.show("files").upload("Load a full listing", {"mine.txt": page.save("Save full listing")})
    program = page.store.result.trace.program
    assert (program.file, program.first_block) == ("mine.txt", 1)
    assert (page.save("Save configuration"), page.widget("Reset constants")) == (None, None)
    assert "has no constants" in page.styled("fa-error")[0]
    page.show("compare").click("Pin the unedited block")
    assert page.store.baseline.time_us == page.store.result.time_us
    assert page.table("baseline") == [{"": "file", "baseline": "unedited", "current": "mine.txt"}]


def test_a_whole_program_has_its_blocks_and_no_unedited_one():
    page = Page(record(small(s0=32), CHIP))
    page.enter("Block (0–1)", 0)
    assert page.store.result.trace.block == 0
    assert page.show("compare").widget("Pin the unedited block") is None
    assert "has no constants" in page.show("board").text
    page.enter("Kernel", "matmul")
    assert page.widget("Measurements")


def test_a_link_claims_only_the_listing_that_the_server_opens_on():
    default, listed = Setup(Attention(), CHIP), Setup(*setup_of(racing(), CHIP))
    assert parameters(Link(listed, listed), default) == {"listing": "upload"}
    link, (message,) = read_parameters({"listing": "a.txt"}, default, ["timeline"])
    assert (link.setup, "cannot hold a listing" in message) == (default, True)
    for link in (Link(listed), Link(default, listed)):
        assert read_parameters(parameters(link, listed), listed, ["timeline"]) == (link, [])


def test_a_listing_brings_its_chip():
    assert Explorer(Editor(small(), A5).listing).result.chip == preset(A5)


def reloaded(page):
    assert page.show("files").upload("Load a full listing", {"mine.txt": page.save("Save full listing")}) == ""
    assert page.store.result.config.kernel == "listing"
    return page


def test_an_unedited_listing_of_the_served_kernel_keeps_its_verdict(tmp_path):
    page = serve(tmp_path, MINIMAL.replace(TWICE, TWICE * 2)).page
    assert (page.verdict, reloaded(page).verdict) == ("wrong", "wrong")
    assert page.store.result.findings[0].rule == "replay-failed"
    page.upload("Load a full listing", {"ours.txt": Editor(small()).text})
    assert (page.verdict, page.store.result.config.origin, page.store.caveats) == ("ok", small(), [])


def test_a_listing_names_a_fault_of_its_launch_that_one_block_cannot_show(tmp_path):
    page = reloaded(serve(tmp_path, MINIMAL.replace("range(cfg.rows // cfg.block_rows)", "range(2)")).page)
    (caveat,) = page.store.caveats_of(page.store.setup.config)
    assert "has the verdict wrong (output-incomplete)" in caveat


@pytest.mark.parametrize(("limit", "cause"), [("MAX_LINES", "limit of 100 lines"), ("MAX_FILE_BYTES", "upload limit")])
def test_a_listing_that_could_not_be_loaded_is_not_saved(limit, cause, monkeypatch):
    monkeypatch.setattr(listings, limit, 100)
    page = Page(small(), "files")
    assert page.save("Save full listing") is None
    assert cause in page.styled("fa-error")[0]
