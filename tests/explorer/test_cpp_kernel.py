"""A user's C++ on the page, and its files saved again."""

import json
import shutil
from pathlib import Path

import pytest

from explorer.dashboard import TITLES
from explorer.links import Link, read_parameters
from explorer.markup.inspector import inspection
from explorer.views.player import Player
from sim import Attention, load_kernel
from sim.formats.saved import dump_config
from sim.program.instructions import CORES, LANE_NAMES
from tests.explorer.page import Page, words
from tests.explorer.served import Served
from tests.explorer.test_own_kernel import CASES

pytestmark = pytest.mark.usefixtures("compiler")

SOURCES = Path(__file__).parent / "cpp"
SCALE = "scale(x, out, 49152)"


@pytest.fixture
def served(tmp_path):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    return Served(tmp_path / "scale.cpp", call=SCALE, blocks=48)


def lanes_shown(chart):
    return LANE_NAMES[round(chart.y_range.end + 0.5) : round(chart.y_range.start + 0.5)]


@pytest.mark.thorough(one_in=2)
@pytest.mark.parametrize(
    ("name", "call", "core", "rows"),
    [("scale.cpp", SCALE, "vec0", 48), ("product.cpp", "product(x, out)", "cube", 24)],
)
def test_a_launch_on_one_kind_of_core_shows_only_that_core(name, call, core, rows):
    page = Page(load_kernel(SOURCES / name, call=call, blocks=48)())
    own = tuple(lane for lane in LANE_NAMES if lane.startswith(core))
    assert lanes_shown(*page.charts("Gantt")) == own
    drawn = page.parts(Player)[0].scene["html"]
    assert [each for number, each in enumerate(CORES) if f'data-unit="{number}.' in drawn] == [core]
    assert lanes_shown(*page.show("stalls").charts("Breakdown")) == own
    assert {LANE_NAMES[lane] for lane in page.data("breakdown")["lane"]} == set(own)
    assert len(page.charts("RooflineChart")) == (core == "cube")
    assert f"--call '{call}' --blocks 48" in page.text
    (overview,) = page.show("blocks").charts("Overview")
    assert overview.y_range.start + 0.5 == len(set(page.data("blocks")["group"])) == rows
    for view in TITLES.keys() - {"accuracy"}:
        assert (page.show(view).verdict, page.store.message) == ("ok", "")
    assert page.styled("fa-caveat") == ["only ordering was checked"]
    assert name in page.show("files").save("Save report")
    page.store.load(Attention())
    assert lanes_shown(*page.show("timeline").charts("Gantt")) == LANE_NAMES


def test_the_inspector_quotes_the_line_and_its_callers_as_text(served):
    trace = served.store.result.trace
    shown = {trace.instruction(row).op: inspection(trace, row) for row in trace.work.row.tolist()}
    calls = "TLOAD(row, piece);", "fetch(row, x);", "step(x + at, out + at);"
    frames = zip(calls, ("fetch", "step", "scale"), strict=True)
    quoted = "from".join(f"scale.cpp:{served.line_of(call)} in {function}{call}" for call, function in frames)
    assert quoted in words(shown["load"])
    assert "// &lt;b&gt;twice" in shown["muls"]


def test_a_save_of_a_header_pins_the_version_before_which_still_runs(served):
    store, before = served.store, served.store.result
    served.save("256", "1024", "settings.h")
    assert store.baseline is before
    assert store.result.instructions * 4 == before.instructions
    assert f"against version 1: {before.time_us:.2f} µs" in served.page.text
    store.pin(store.pinned._replace(config=before.config.replace({"revision": "2026-03"})))
    assert store.baseline.instructions == before.instructions
    served.save("1024", "16384", "settings.h")
    assert served.page.verdict == "rejected"
    assert "a row is too wide" in served.page.text


def test_a_broken_save_keeps_the_result_until_a_missing_header_is_written(served, tmp_path):
    store, before = served.store, served.store.result
    assert not served.save("constexpr int WIDTH = 256;", '#include "later.h"', "settings.h")
    assert served.file.reload()  # a new file to watch takes a second turn
    assert "settings.h:1" in store.broken_save
    (tmp_path / "later.h").write_text("\nconstexpr int WIDTH = slip;\n")
    served.file.reload()
    assert "later.h:2" in store.broken_save
    assert (store.result, store.pinned) == (before, None)
    served.save("slip", "512", "later.h")
    assert (store.broken_save, store.baseline, store.result.instructions * 2) == ("", before, before.instructions)


def test_no_link_upload_or_saved_configuration_builds_a_file(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store, page = served.store, served.page.show("files")
    for name in ("product.cpp", str(tmp_path / "product.cpp"), "PRODUCT.CC"):
        for key in ("kernel", "baseline.kernel"):
            link, (message,) = read_parameters({key: name}, store.start, ["timeline"])
            assert "is not served" in message
            assert (link.baseline or link.setup) == store.start
    link, messages = read_parameters(
        {"call": "other(x)", "defines": "A", "include_dirs": "."}, store.start, ["timeline"]
    )
    assert (link, len(messages)) == (Link(store.start), 3)
    assert read_parameters({"kernel": "scale.cpp"}, store.start, ["timeline"]) == (Link(store.start), [])

    store.load(Attention())
    saved = json.loads(dump_config(*store.start)) | {"kernel": "product.cpp"}
    page.upload(CASES, {"saved.json": json.dumps(saved)})
    assert "runs only if the server was started on it" in page.text
    for label in (CASES, "Load a full listing"):
        page.upload(label, {"product.cpp": (tmp_path / "product.cpp").read_bytes()})
    assert ["product.cpp" in error for error in page.styled("fa-error")] == [True, True]
    assert store.setup.config == Attention()
